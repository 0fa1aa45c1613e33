"""Archiving: moves old conversations out of the store, and brings one back."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing

from ... import dates
from ...backups.archived import age, write
from ...catalog import conversations
from ...catalog.archived import shelf
from ...catalog.archived.formats import FOLDER, RECORD
from ...errors import StatedbError
from ...hermes.tables import MESSAGES, PARENT_COLUMN, PROMPTS, SESSIONS
from ...host import capture, disk, files
from ...salvage import recover
from ...salvage.formats import Archived, Report
from ...sqlitefile.database import schema_of
from ...writer import apply, belonging, erased
from ...writer.changes import Changes
from ...writer.connection import connect
from . import compact, left_behind
from .request import BuildRequest, NothingToDo

_DRAFT, _LEAVING = "archive", "leaving.json"


def archive(state: str, request: BuildRequest, work: str) -> Report:
    """If no conversation is old enough, this is a compaction."""
    limit, store = request.cutoff, request.labels[state]
    if not limit:  # only the session store has conversations
        return compact.compact(state, request, work)
    present = shelf.in_folders(request.shelves, store)
    with compact.working_copy(state, work) as copy:
        before, remark = disk.file_size(copy), compact.optimize(state, copy, request)
        with closing(connect(copy)) as connection:
            source = apply.Target(connection, schema_of(copy))
            going, notes = age.select(source, limit, request.staying)
            prompts = belonging.prompts(source.schema, belonging.of(source, going)[SESSIONS]).get(PROMPTS)
            hashes = connection.execute(f"SELECT hash FROM {PROMPTS} WHERE {prompts}").fetchall() if prompts else []
        notes += filter(None, (limit["note"], remark, *(f"WARNING: {each}." for each in present.problems())))
        if not going:
            none = f"No conversation that ended before {dates.text_of(limit['at'])} is left to archive."
            return compact.if_worth_it(copy, before, store, work, [none, *notes])
        paths, lacking = _already_archived(present, copy, going, work)
        if lacking:
            made = write.draft(copy, lacking, present, store, limit["at"], os.path.join(work, _DRAFT))
            paths.append(os.path.join(request.shelves[0], FOLDER, made.record["name"]))
        report = compact.without(copy, going, store, work)
    with closing(connect(os.path.join(work, recover.BUILT))) as connection:
        kept = set(connection.execute(f"SELECT hash FROM {PROMPTS}")) if hashes else set()
    unused = [each[0] for each in hashes if each not in kept and isinstance(each[0], str)]
    files.write_json(os.path.join(work, _LEAVING), {SESSIONS: list(going), PROMPTS: unused})
    done = Archived(
        conversations=len(going),
        messages=sum(each[0] for each in going.values()),
        ended_before=limit["at"],
        folders=paths,
    )
    sizes = {**report["sizes"], "before": before}
    return {**report, "archived": done, "sizes": sizes, "notes": [*report["notes"], *notes]}


def shelve(work: str, request: BuildRequest) -> None:
    """Puts the archive that a builder has drafted in its place. The new store is not ready before that."""
    if files.exists(os.path.join(work, _DRAFT, RECORD)):
        write.shelve(shelf.read(os.path.join(work, _DRAFT)), request.shelves[0])


def objection(changes: Changes, report: Report, work: str, request: BuildRequest) -> str | None:
    """Says why the new store cannot be caught up, if Hermes has touched what it lacks. That then stays."""
    if "archived" not in report:
        return None
    leaving = files.read_json(os.path.join(work, _LEAVING))
    if not leaving:
        return "the list of the archived conversations could not be read"
    touched = {*leaving[SESSIONS], *leaving[PROMPTS]}.intersection(_names_in(changes))
    request.staying = sorted({*request.staying, *touched})
    return "Hermes used a conversation that was being archived" if touched else None


def require_whole(report: Report) -> None:
    """The last look before the swap. The checksum was compared when the archive was put there."""
    for found in map(shelf.read, report["archived"]["folders"] if "archived" in report else ()):
        if files.size(found.path) != found.record["size"]:
            raise StatedbError(f"The archive {found.path} is gone or cut short. Run this again.", code="bad_archive")


def bring_back(state: str, request: BuildRequest, work: str) -> Report:
    """A conversation comes with those that it descends from, since Hermes reads them as one."""
    present = shelf.in_folders(request.shelves, request.labels[state])
    holders, named = present.holders(), shelf.read(os.path.dirname(request.named[0]))
    parents = {name: each.record["conversations"][name][3] for name, each in holders.items()}
    holders.update(dict.fromkeys(named.record["conversations"].keys() & request.sessions, named))
    if unknown := [each for each in request.sessions if each not in holders]:
        raise StatedbError(f"No archive has a conversation {unknown[0]!r}. Check its id.", code="no_such_session")
    with disk.scratch(work) as scratch:
        edited, used = capture.whole_copy(state, os.path.join(scratch, "present.db")), []
        with apply.editing(edited) as ours:
            there = {name for (name,) in ours.connection.execute(f"SELECT id FROM {SESSIONS}")}
            ancestors = sorted(holders.keys() & belonging.ancestors(request.sessions, parents) - there)
            wanted = list(dict.fromkeys([*request.sessions, *ancestors]))
            for source in {holders[each].folder: holders[each] for each in wanted}.values():
                with disk.scratch(scratch) as folder, apply.editing(source.unpacked(folder)) as theirs:
                    ids = [each for each in wanted if holders[each].folder == source.folder]
                    ids = _not_erased(ids, theirs, request)
                    used += [source.path] * conversations.put_back(ids, theirs, ours)
            if not used:
                raise NothingToDo("The store has those conversations just as the archive has them.")
            # As Hermes would have done, had the conversation been in the store when its parent was deleted.
            orphaned = f"{belonging.of(ours, wanted)[SESSIONS]} AND {PARENT_COLUMN} NOT IN (SELECT id FROM {SESSIONS})"
            ours.connection.execute(f"UPDATE {SESSIONS} SET {PARENT_COLUMN} = NULL WHERE {orphaned}")
        report = compact.rebuilt(edited, request.labels[state], work)
    report["notes"].append(f"These conversations are from {', '.join(used)}: {', '.join(wanted)}.")
    return {**left_behind.account_for(report, state, os.path.join(work, recover.BUILT)), "united": True}


def _not_erased(ids: list[str], archived: apply.Target, request: BuildRequest) -> list[str]:
    """An archive that an erasure did not reach may have been copied back."""
    erased.drop(archived, request.erased)
    left = {name for (name,) in archived.connection.execute(f"SELECT id FROM {SESSIONS}")}
    for each in (request.erased.keys() & request.sessions & {*ids}) - left:
        raise erased.refusal(each)
    return [each for each in ids if each in left or each not in request.erased]


def _already_archived(
    present: shelf.Shelf, copy: str, going: write.Conversations, work: str
) -> tuple[list[str], write.Conversations]:
    """A run that was killed or rolled back has left its archive. Returns those that serve, and what they lack."""
    holders, lacking, paths = present.holders(), dict(going), []
    for earlier in present.all:
        known = earlier.record["conversations"]
        same = [name for name in going if holders.get(name) is earlier and tuple(known[name]) == going[name]]
        if same and write.has_the_same(earlier, copy, same, work):
            paths.append(earlier.folder)
            for name in same:
                del lacking[name]
    return paths, lacking


def _names_in(changes: Changes) -> Iterator[object]:
    for name in changes.counts():
        columns, earlier = changes.schema.tables[name].position, changes.earlier.get(name, {})
        keys = [*changes.written[name], *changes.deleted[name]]
        yield from (value for key in keys for value in key)
        for row in (*changes.written[name].values(), *(earlier[key] for key in keys if key in earlier)):
            for column, value in zip(columns, row.values):
                # What a message says is no reference, even if it is just an id.
                if (name, column) != (MESSAGES, "content"):
                    yield from age.named_in(name, column, value)
