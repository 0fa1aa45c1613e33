"""Checks the folders in which newer Hermes releases save a WAL that was deleted in use. Hermes never reads them."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from functools import partial

from ..catalog.past import landmarks, lineage
from ..catalog.past.formats import Landmarks
from ..errors import StatedbError, Unreadable, explain
from ..findings import STALE_HANDLES, UNKNOWN, Finding, finding
from ..hermes.store import Store
from ..hermes.tables import MESSAGES, is_plausible_time, is_store
from ..host import capture, files
from ..sqlitefile.btree import TABLE_LEAF
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from ..text import counted
from .journal import Journal

MARK = ".retired-wal-"


def findings(store: Store) -> list[Finding]:
    try:
        counts = pending(store)
    except (StatedbError, OSError) as error:
        failure = explain(error)
        message = f"a WAL that Hermes has saved beside the store could not be checked: {failure}"
        return [finding(UNKNOWN, "retired_wal", message, code=failure.code)]
    why = "that the store lacks; Hermes saved that WAL when it was deleted, and will not read it again"
    messages = (f"{folder} has {counted(count, 'messages')} {why}" for folder, count in counts.items())
    return [finding(STALE_HANDLES, "retired_wal", message, code="rows_set_aside") for message in messages]


def pending(store: Store) -> dict[str, int]:
    """Returns the folders that no recovery has merged, each with the number of messages that only it has."""
    with store.account.acting():
        folders = present(store)
        taken = {name for journal in Journal.all(store) for name in journal.data.get("retired", ())} if folders else ()
        counts = {each: _only_in(each, store.path) for each in folders if os.path.basename(each) not in taken}
    return {folder: count for folder, count in counts.items() if count}


def present(store: Store) -> list[str]:
    folder, name = os.path.split(store.path)
    names = [each for each in files.names_in(folder) if each.startswith(name + MARK) and not each.endswith(".partial")]
    return list(filter(files.is_folder, (os.path.join(folder, each) for each in names)))


def _only_in(folder: str, path: str) -> int:
    saved = os.path.join(folder, os.path.basename(path))
    # Hermes saves the database beside the WAL, unless it was over 512 MiB.
    has_file = files.exists(saved)
    if not (has_file or files.size(path)):
        return 0
    with ExitStack() as stack:
        seen = Database(stack.enter_context(PageFile(saved if has_file else path, sidecars_of=saved)))
        marks = _in_log(seen)
        if has_file:
            fork = _relate(Database(stack.enter_context(PageFile(saved, log="none"))), marks).fork
            marks = [mark for mark in marks if mark.id > fork]
    if not marks or not files.size(path):
        return len(marks)
    relation = capture.frozen(path, partial(_relate_live, path, marks))
    # A message that the store lacks may have been deleted, unless it is known never to have reached the file.
    if relation.kind == lineage.SAME_LINE and (relation.fork or not has_file):
        return 0
    return sum(mark.id > relation.fork for mark in marks)


def _in_log(seen: Database) -> list[lineage.Mark]:
    if not is_store(seen.schema):
        return []
    names = seen.schema.tables[MESSAGES].position
    leaves = (node for node in map(seen.pages.node, seen.pages.overlay.offsets) if node and node.kind == TABLE_LEAF)
    rows = (row for node in leaves for row in seen.rows_on(node, MESSAGES) if row.values)
    marks = {row.rowid: lineage.mark_of(row.rowid, dict(zip(names, row.values))) for row in rows}
    return [marks[rowid] for rowid in sorted(marks, reverse=True) if is_plausible_time(marks[rowid].at)]


def _relate(database: Database, marks: list[lineage.Mark]) -> lineage.Relation:
    theirs: Landmarks = {"identity": None, "highest_id": None, "marks": list(marks)}
    return landmarks.relate(landmarks.look(database, [theirs]), theirs)


def _relate_live(path: str, marks: list[lineage.Mark]) -> lineage.Relation:
    with suppress(Unreadable), capture.open_live(path) as pages:
        return _relate(Database(pages), marks)
    return lineage.Relation(lineage.WIPED)
