"""Keeps Hermes from repeating work after older rows have come back, and lists the work of which nothing knows."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing, suppress

from ...errors import Unreadable
from ...hermes import other_tables
from ...hermes.ledgers import Ledger
from ...salvage.formats import Report
from ...salvage.read.source import Source
from ...salvage.report.summary import some
from ...sqlitefile.database import schema_of
from ...sqlitefile.record import Named
from ...text import counted
from ...writer import owed_work
from ...writer.changes import Changes
from ...writer.connection import connect
from ...writer.table_writer import Key

_Found = dict[Key, list["Named | None"]]


def carry_over(report: Report, states: Sequence[str], new: str, *, is_continued: bool = False) -> None:
    """Gives `new` what the `states` of the present store know. `is_continued` means that they descend from the source
    of its older rows, so that a row which they lack was finished and pruned. After a wipe, that would prove nothing."""
    owed = owed_work.find(new)
    if not owed:
        return
    versions: dict[Ledger, _Found] = {ledger: {} for ledger in owed}
    vouched: set[tuple[Ledger, Key]] = set()
    for state in states:
        with suppress(Unreadable, FileNotFoundError), closing(Source("", state, os.path.dirname(new))) as source:
            for ledger in (each for each in owed if each.table in source.schema.tables):
                for key, row in _read(source, ledger, owed[ledger]).items():
                    if row or (is_continued and not source.doubts):
                        versions[ledger].setdefault(key, []).append(row)
                        # Otherwise the commit that finished the work may be the one that is lost.
                        vouched.update([] if source.doubts else [(ledger, key)])
    unknown = {ledger: [key for key in keys if (ledger, key) not in vouched] for ledger, keys in owed.items()}
    _note(report, owed_work.settle(new, versions), owed_work.ids(unknown))


def catch_up(report: Report, changes: Changes, new: str) -> None:
    """Takes over what Hermes has finished since the capture, for an operation that discards its other writes."""
    versions: dict[Ledger, _Found] = {}
    for ledger, keys in owed_work.find(new).items():
        written, deleted = changes.written.get(ledger.table, {}), changes.deleted.get(ledger.table, ())
        for key in keys:
            if key in written and not written[key].flaw:
                row = dict(zip(changes.schema.tables[ledger.table].position, written[key].values))
                versions.setdefault(ledger, {})[key] = [row]
            elif key in deleted and not changes.doubts:
                versions.setdefault(ledger, {})[key] = [None]
    if versions:
        _note(report, owed_work.settle(new, versions), report.get("may_repeat", {}))


def note_open_tasks(report: Report, states: Sequence[str], new: str) -> None:
    """Names the tasks that an older board holds as open, unless the present one does too."""
    if not other_tables.is_board(schema_of(new)):
        return
    query = f"SELECT id FROM {other_tables.TASKS} WHERE status IN ({', '.join(map(repr, other_tables.OPEN_STATES))})"
    with closing(connect(new)) as connection:
        ids = {task for (task,) in connection.execute(query)}
    for state in states:
        with suppress(Unreadable, FileNotFoundError), closing(Source("", state, os.path.dirname(new))) as source:
            if other_tables.is_board(source.schema):
                reader = source.quick_reader(other_tables.TASKS)
                tasks = (dict(zip(reader.table.position, row.values)) for row in reader.in_order())
                ids -= {each.get("id") for each in tasks if each.get("status") in other_tables.OPEN_STATES}
    if ids:
        report["notes"].append(
            f"May happen twice: {counted(len(ids), 'tasks')} ({some(sorted(ids, key=str))}). The copy holds that work "
            "as open, so Hermes may take it up again."
        )


def _read(source: Source, ledger: Ledger, keys: list[Key]) -> dict[Key, Named | None]:
    """Returns what is known of each row, or None if it is known to be gone. Any other row is left out."""
    reader, wanted = source.quick_reader(ledger.table), set(keys)
    found: dict[Key, Named | None] = {}
    seen = set()
    for row in reader.rows():
        if row.values and (key := reader.table.key_of(row.rowid, row.values)) in wanted:
            seen.add(key)
            if not (row.flaw or row.uncertain):
                found.setdefault(key, dict(zip(reader.table.position, row.values)))
    for key in wanted - seen:
        indexed = reader.missing[reader.missing_keys[key]] if key in reader.missing_keys else {}
        if ledger.columns[0] in indexed:
            found[key] = indexed
        elif not reader.may_have_lost(key):
            found[key] = None
    return found


def _note(report: Report, finished: owed_work.Work, unknown: dict[str, list[str]]) -> None:
    for table, ids in owed_work.ids(finished).items():
        listed = report.setdefault("already_done", {})
        listed[table] = sorted({*listed.get(table, ()), *ids})
    done = report.get("already_done", {})
    left = {table: [each for each in ids if each not in done.get(table, ())] for table, ids in unknown.items()}
    report.pop("may_repeat", None)
    if any(left.values()):
        report["may_repeat"] = {table: ids for table, ids in left.items() if ids}
