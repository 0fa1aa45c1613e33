"""Makes one database anew without some conversations. Only rows are carried over, since a conversation that was
deleted long ago can still be in free pages and in the search indexes."""

from __future__ import annotations

import math
import os
import tempfile
from contextlib import closing, suppress
from typing import NamedTuple

from ... import findings
from ...errors import StatedbError, Unreadable
from ...health import foreign_wal, probe
from ...health.contents import ORPHANS
from ...hermes import search
from ...hermes.tables import MESSAGES, OWNER_COLUMN, PARENT_COLUMN, SESSIONS, TIME_COLUMNS, UNKNOWN_SESSION, is_store
from ...host import capture, disk, files
from ...salvage import recover
from ...salvage.formats import QUARANTINED
from ...salvage.merge import erased_rows
from ...sqlitefile import sectors
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import CONTENT, PageFile
from ...writer import apply, belonging, lean
from ...writer.connection import REFUSALS, connect
from .task import Beginning, Task

_MAGIC, _EMPTY_START = b"SQLite format 3\0", 108  # the file's header, and that of its first page


class Cleared(NamedTuple):
    """Both files are in the scratch folder."""

    path: str | None  # None if the database can stay as it is
    quarantine: str | None = None  # the rows of a damaged one that fit into no table
    unknown: int = 0  # the rows that may be theirs, since damage has taken the id of their conversation


def remove_rows(copy: str, task: Task) -> bool:
    """Edits a scratch copy of a sound store. Returns whether it had anything of theirs."""
    with apply.editing(copy) as store:
        execute, has_sessions = store.connection.execute, SESSIONS in store.schema.tables
        for each in task.ids:
            first = f"SELECT min({TIME_COLUMNS[MESSAGES]}), min(id) FROM {MESSAGES} WHERE {OWNER_COLUMN} = ?"
            at, message_id = execute(first, (each,)).fetchone()
            began = f"SELECT {TIME_COLUMNS[SESSIONS]} FROM {SESSIONS} WHERE id = ?"
            started = execute(began, (each,)).fetchone() if has_sessions else None
            if started or message_id is not None:
                task.met.add(each)
            if started and isinstance(at, float) and isinstance(started[0], float):
                known = task.beginnings.get(each, Beginning(at, message_id))
                task.beginnings[each] = Beginning(min(at, started[0], known.at), min(message_id, known.message_id))
        is_a_parent = has_sessions and PARENT_COLUMN in store.schema.tables[SESSIONS].position
        children = f"SELECT 1 FROM {SESSIONS} WHERE {PARENT_COLUMN} = ? LIMIT 1"
        is_named = is_a_parent and any(execute(children, (each,)).fetchall() for each in task.ids)
        return bool(belonging.remove(store, task.ids, with_mentions=True) or is_named)


def rebuilt(copy: str) -> str:
    """Returns a checked file in the place of the copy, with the same rows and rowids, and with search if it had any."""
    disk.require(os.path.dirname(copy), 2 * files.size(copy), "a copy without those conversations")
    has_search = search.BASE in schema_of(copy).entries
    lean.build(copy, copy + ".new", for_increments=not has_search, with_search=has_search)
    capture.replace_copy(copy + ".new", copy)
    return copy


def cleared(path: str, task: Task, scratch: str, *, has_only_rows: bool = False) -> Cleared:
    """Takes a plain database in any state, with its sidecars, and leaves it as it is. Of a damaged one, the result has
    what salvage can read."""
    work = tempfile.mkdtemp(dir=scratch)
    if _is_blank(path):
        return Cleared(None)
    disk.require(work, disk.database_size(path), f"a copy of {path}")
    copy, quarantine, unknown = _sound_copy(path, work), None, 0
    if copy and not is_store(schema_of(copy)):
        if not any(task.is_in_file(path + each) for each in CONTENT if files.exists(path + each)):
            return Cleared(None)
        copy = None
    if not copy:
        copy, has_only_rows = _salvaged(path, work), False
        if files.exists(os.path.join(work, QUARANTINED)):
            quarantine = os.path.join(work, "sifted.db")
            sifted = erased_rows.sift(os.path.join(work, QUARANTINED), quarantine, for_all_time(task))
            quarantine, unknown = quarantine if sifted.kept else None, sifted.unknown
    had_rows = remove_rows(copy, task)
    unknown += _without_owner(copy)
    if had_rows and task.dry_run:
        return Cleared(copy, quarantine, unknown)
    if has_only_rows and not had_rows:
        return Cleared(None, None, unknown)
    rebuilt(copy)
    is_the_same = not any(files.size(path + each) for each in CONTENT[1:]) and files.sha256(path) == files.sha256(copy)
    return Cleared(None if is_the_same else copy, quarantine, unknown)


def for_all_time(task: Task) -> dict[str, float]:
    return dict.fromkeys(task.ids, math.inf)


def is_a_store(path: str) -> bool:
    try:
        return is_store(schema_of(path))
    except Unreadable:
        return False


def _is_blank(path: str) -> bool:
    """Whether it has only zeros after its header, as a file that was wiped or has just been made."""
    for each in (path + suffix for suffix in CONTENT if files.exists(path + suffix)):
        with sectors.Stream(each) as stream:
            if stream.read(len(_MAGIC)) == _MAGIC:
                stream.read(_EMPTY_START - len(_MAGIC))
            else:
                stream.seek(0)
            while chunk := stream.read(files.CHUNK):
                if chunk.strip(b"\0"):
                    return False
    return True


def _sound_copy(path: str, work: str) -> str | None:
    """Returns None if SQLite would not give all the rows that are in it. Search may be damaged, or missing."""
    with PageFile(path) as pages:
        if pages.foreign_sidecar or foreign_wal.judge(Database(pages)):
            raise StatedbError(
                "The WAL beside it is of another database, or of another state of this one.", code="unusable_copy"
            )
        if pages.log.damaged_frames or pages.log.torn_commit:
            return None
        copy = capture.copy_as_read(pages, os.path.join(work, "copy.db"))
    found = [each for each in probe.examine_copy(copy, rows_only=True)["findings"] if each["check"] != ORPHANS]
    if findings.verdict(findings.settled(found)) in (findings.HEALTHY, findings.SEARCH_DAMAGED):
        # A faulty definition of search keeps SQLite from opening the file.
        with suppress(*REFUSALS), closing(connect(copy)) as connection:
            connection.execute("SELECT 1 FROM sqlite_master LIMIT 1")
            return copy
    files.remove(copy)
    return None


def _salvaged(path: str, work: str) -> str:
    built = os.path.join(work, recover.BUILT)
    with suppress(Unreadable):
        if recover.build([path], [], work)["verified"] and is_a_store(built):
            files.remove(os.path.join(work, recover.TRIED))
            return built
    raise StatedbError("It is damaged, and its other conversations could not be saved.", code="not_verified")


def _without_owner(copy: str) -> int:
    with closing(connect(copy)) as connection:
        query = f"SELECT count(*) FROM {MESSAGES} WHERE {OWNER_COLUMN} = ? AND length(content)"
        return int(connection.execute(query, (UNKNOWN_SESSION,)).fetchone()[0])
