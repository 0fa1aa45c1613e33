"""Restore, reset and rollback: the new store is a copy, an empty one, or the one that an operation replaced."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import partial

from ...catalog import conversations
from ...catalog.unpack import unpack
from ...errors import StatedbError, Unreadable
from ...health import probe
from ...hermes import marks, other_tables, runtime, selftest
from ...hermes.tables import LEASES, MESSAGES, OWNER_COLUMN, SESSIONS, is_store
from ...host import capture, disk, files
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.options import Options
from ...salvage.read.source import Source
from ...salvage.report import report as reports
from ...salvage.sources import kinship
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import PageFile
from ...writer import apply, erased, migrating
from ...writer.blueprint import data_tables
from ...writer.changes import Changes
from ...writer.connection import REFUSALS, commit, connect, drop_triggers
from ..diff import by_page, by_row, rebase
from . import finished_work, going_back, left_behind
from .request import BuildRequest, NothingToDo


def options(request: BuildRequest) -> Options:
    return request.options._replace(only=dict.fromkeys(request.named[:1], request.sessions))


def restore(state: str, request: BuildRequest, work: str) -> Report:
    require_own(state, request, work)
    report = _from_the_copy(request, work)
    if request.is_sound and not request.database:
        report = going_back.keep_the_layout(state, report, work)
    what = "database has the rows" if request.database else "store has the conversations"
    done_already = f"The {what} of {report['sources'][0]['path']}, and no others."
    return _succeed(state, report, request, work, done_already)


def require_own(state: str, request: BuildRequest, work: str) -> None:
    """A session store may come from another host, to replace all that is here. Another database's copy must have
    something in common with it, or with one of its backups, if any of them has rows."""
    copy, known = request.named[0], [state, *request.backups]
    if not request.database or copy in request.origins or copy in request.backups:
        return
    with disk.scratch(work) as scratch, ExitStack() as stack:

        def opened(name: str) -> Source | None:
            with suppress(Unreadable):
                return stack.enter_context(closing(Source(name, unpack(name, scratch).path, scratch)))
            return None

        theirs, is_doubted = opened(copy), False
        if not (theirs and theirs.schema.tables):
            return  # salvage says what is wrong with it
        is_misplaced = theirs.is_store or other_tables.is_of_another_kind(request.database, theirs.schema)
        for ours in (each for each in map(opened, known) if each and each.schema.tables):
            if kinship.is_kin(ours, theirs):
                return
            is_misplaced |= not kinship.are_of_a_kind(ours, theirs)
            is_doubted |= bool(kinship.progress(ours.database) and kinship.progress(theirs.database))
    label, other = request.labels.get(copy, copy), step("Name another copy in {restore_from}.")
    if is_misplaced:
        raise StatedbError(f"{label} is another kind of database than {request.database}.", other, code="unusable_copy")
    if is_doubted:
        cause = (
            f"{label} has no row in common with {request.database} or its backups, so it is taken for another database."
        )
        raise StatedbError(cause, other, code="unusable_copy")


def restore_sessions(state: str, request: BuildRequest, work: str) -> Report:
    """The store stays as it is, but for the conversations that are named."""
    with disk.scratch(work) as scratch:
        copy = _from_the_copy(request, scratch)
        present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        finished_work.carry_over(copy, [present], os.path.join(scratch, recover.BUILT))
        with apply.editing(os.path.join(scratch, recover.BUILT)) as theirs, apply.editing(present) as ours:
            if not conversations.put_back(request.sessions, theirs, ours):
                raise NothingToDo("The store has those conversations just as that copy has them.")
        report = recover.build([present], [], work, labels={present: request.labels[state]})
    source, doubted = copy["sources"][0], copy.get("in_doubt", [])
    report["notes"] += [
        f"These conversations are from {source['path']}: {', '.join(request.sessions)}.",
        *source["notes"],
        *doubted,
    ]
    if "already_done" in copy:
        report["already_done"] = copy["already_done"]
    if "may_repeat" in copy:
        report["may_repeat"] = copy["may_repeat"]
    if doubted:
        report.update({"complete": False, "in_doubt": doubted, "message_loss": copy["message_loss"]})
    return {**left_behind.account_for(report, state, os.path.join(work, recover.BUILT)), "united": True}


def reset(state: str, request: BuildRequest, work: str) -> Report:
    hermes = runtime.here()
    if not hermes.is_hermes:
        raise StatedbError(
            "Only Hermes can make an empty store, and its interpreter was not found.",
            step("Set {hermes_python}."),
            code="no_interpreter",
        )
    with disk.scratch(work) as home:
        empty = os.path.join(home, "state.db")
        hermes.in_home(home).call(selftest.create_store, path=empty)
        report = recover.build([empty], [], work, labels={empty: "an empty store of this Hermes"})
    return _succeed(state, report, request, work, "The store is empty already.")


def roll_back(state: str, request: BuildRequest, work: str) -> Report:
    """Put back the old file, with any damage that it had and what was written since. It must at least accept writes."""
    (old, as_built), new, tried = request.named, os.path.join(work, recover.BUILT), os.path.join(work, recover.TRIED)
    with disk.scratch(work) as scratch:
        present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        changes = by_row.between(as_built, present, LEASES)
        if not is_store(changes.schema) and marks.at(as_built) != marks.at(present):
            raise _cannot_go_back("its program has migrated the database since", old)
        try:
            capture.whole_copy(old, new)
            _require_no_erased(new, request, old)
            with closing(connect(present)) as connection:
                origin = apply.Target(connection, changes.schema)
                apply.apply(changes, new, is_sound=False, adapt=partial(rebase.rebase, origin=origin))
            _migrate_what_came(changes, new)
        except (apply.NotApplicable, Unreadable) as error:
            raise _cannot_go_back(f"it cannot take what was written since ({error})", old) from None
    files.copy(new, tried)
    checked = probe.examine_copy(tried)
    readable, has_messages = _readable(new), is_store(changes.schema)
    if checked["takes_writes"] is False or not (checked["counts"] if has_messages else readable):
        raise _cannot_go_back("Hermes could not write to it", old)
    rows = {name: Counter({old: count}) for name, count in {**readable, **checked["counts"]}.items()}
    report = reports.of_copy(old, rows, verified=not checked["findings"], counts_rows=not has_messages)
    try:
        # Work that only the old store has was out of Hermes' reach meanwhile, and so is still owed.
        finished_work.carry_over(report, [state, old], new)
    except REFUSALS:
        raise _cannot_go_back("it cannot record what Hermes has finished since", old) from None
    report["notes"] += [f"It has its old fault again: {each['message']}." for each in checked["findings"]]
    # An older version of a row came from a copy, which still has it.
    account_for = left_behind.account_for if has_messages else partial(left_behind.account_for_rows, any_version=True)
    return {**account_for(report, state, new), "united": True, "carried": changes.counts()}


def _require_no_erased(new: str, request: BuildRequest, old: str) -> None:
    """The old file goes back byte for byte, so nothing can be left out of it. Damage can hide its rows from SQLite."""
    if not request.erased:
        return
    try:
        with closing(connect(new)) as connection:
            connection.execute("BEGIN")  # it is never committed
            drop_triggers(connection, (each.name for each in schema_of(new).of_type("trigger")))
            has_them = bool(erased.drop(apply.Target(connection, schema_of(new)), request.erased))
    except REFUSALS:
        has_them = files.contains(new, [each.encode() for each in request.erased])
    if has_them:
        raise _cannot_go_back("it still has a conversation that was erased", old)


def _migrate_what_came(changes: Changes, new: str) -> None:
    """An old store that a newer Hermes has migrated claims that of all its rows."""
    if is_store(changes.schema):
        at = changes.schema.tables[MESSAGES].position[OWNER_COLUMN]
        ids = {row.values[at] for row in changes.written[MESSAGES].values()}
        ids.update(key[0] for key in changes.written.get(SESSIONS, ()))
        # The store may be damaged just there, and Hermes does without these values.
        with suppress(*REFUSALS), closing(connect(new)) as connection:
            connection.execute("BEGIN")
            migrating.catch_up(apply.Target(connection, schema_of(new)), changes.schema, ids)
            commit(connection)


def _from_the_copy(request: BuildRequest, work: str) -> Report:
    # Another database may well have had no tables yet. To empty the session store, there is a reset.
    wanted = options(request)._replace(is_sound=bool(request.database) and request.named[0] in request.origins)
    report = recover.build(request.named, request.found, work, labels=request.labels, options=wanted)
    # Otherwise salvage would silently use another copy that it found, in place of the requested one.
    if problem := report["sources"][0]["problem"]:
        raise StatedbError(problem, step("Name another copy in {restore_from}."), code="unusable_copy")
    return report


def _succeed(state: str, report: Report, request: BuildRequest, work: str, done_already: str) -> Report:
    new = os.path.join(work, recover.BUILT)
    has_messages = not report.get("counts_rows")
    if not (has_messages or request.database):
        return report
    report = left_behind.account_for(report, state, new)
    if has_messages:
        is_continued = not request.is_wiped and left_behind.shares_history(state, new)
        finished_work.carry_over(report, [state], new, is_continued=is_continued)
    else:
        finished_work.note_open_tasks(report, [state], new)
    if request.is_sound and not (report["left_behind"].get("messages") or report["left_behind"].get("rows")):
        with disk.scratch(work) as scratch:
            present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
            if by_row.are_alike(present, new, (MESSAGES, SESSIONS) if has_messages else report["tables"]):
                raise NothingToDo(done_already)
    with ExitStack() as stack:
        left_behind.pass_on(by_page.opened(state, None, stack), new, request.highest_id)
    return report


def _readable(path: str) -> dict[str, int]:
    """Counts the messages, or else each table's rows, from the pages. The probe does not count a damaged table."""
    with PageFile(path) as pages:
        database = Database(pages)
        names = [MESSAGES] if is_store(database.schema) else [each.name for each in data_tables(database.schema)]
        trees = database.survey_with(database.schema, only=set(names)).trees
    return {name: trees[name].cell_count for name in names if name in trees}


def _cannot_go_back(reason: str, old: str) -> StatedbError:
    merge = step("To take rows from it, run {restore}.", merge=True, restore_from=old)
    return StatedbError(f"The old store cannot go back, because {reason}.", merge, code="cannot_roll_back")
