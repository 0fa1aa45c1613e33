"""When a store is replaced: counts the messages or rows left behind, and carries its counters over to the new store."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress

from ...errors import Unreadable
from ...hermes.tables import GENERATIONS, MESSAGES, SAME_MESSAGE, is_later_generation, is_plausible_time, is_store
from ...host import files
from ...next_step import advice
from ...salvage.formats import LeftBehind, Report
from ...salvage.merge.loss_span import session_ids
from ...salvage.merge.table_output import keys
from ...salvage.read.source import Source
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import CONTENT, PageFile
from ...sqlitefile.record import Named
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Table, create
from ...writer import row_identity
from ...writer.blueprint import data_tables
from ...writer.builder import raise_sequences
from ...writer.connection import commit, connect, exists
from ...writer.table_writer import Key, TableWriter

_KEYS_KEPT = 1000


def account_for(report: Report, state: str, new: str, same: Sequence[str] = SAME_MESSAGE) -> Report:
    """Returns the report with the loss added: the old store's readable messages that the new one lacks. `same`
    are the columns that tell."""
    if report.get("counts_rows"):
        return account_for_rows(report, state, new)
    sessions, times, count, read = set(), list[float](), 0, 0
    all_read = not any(files.size(state + suffix) for suffix in CONTENT)
    with PageFile(new) as pages:
        table = Database(pages).schema.tables[MESSAGES]
    with suppress(Unreadable), closing(Source("", state, os.path.dirname(new))) as old, closing(connect(new)) as kept:
        reader, writer = old.quick_reader(MESSAGES) if old.is_store else None, TableWriter(kept, table)
        if reader:
            for row in reader.in_order():
                read += 1
                message = dict(zip(reader.table.position, row.values))
                if not _has(writer, message, same):
                    count += 1
                    sessions.add(message["session_id"])
                    known = [*times, *filter(is_plausible_time, [message["timestamp"]])]
                    times = [min(known), max(known)] if known else []
        is_blank = old.database.schema_intact and not old.schema.entries
        all_read = is_blank or bool(reader and reader.tree.intact and read == reader.count() and not old.doubts)
    if not all_read:
        report["notes"].append(advice("Not all of the old store can be read; {recover} may save more of it."))
        report["complete"], report["message_loss"]["at_most"] = False, None
    first_at, last_at = times or (None, None)
    left = LeftBehind(messages=0, sessions=len(sessions), first_at=first_at, last_at=last_at)
    return add_loss({**report, "left_behind": {**left, "session_ids": session_ids(sessions)}}, count)


def account_for_rows(report: Report, state: str, new: str, *, any_version: bool = False) -> Report:
    """For a database without messages. A row counts if the new one has it otherwise, unless `any_version` will do."""
    left: dict[str, list[Key]] = {}
    all_read, tables = not any(files.size(state + suffix) for suffix in CONTENT), schema_of(new).tables
    with suppress(Unreadable), closing(Source("", state, os.path.dirname(new))) as old, closing(connect(new)) as kept:
        old.complete_schema([schema_of(new)])
        all_read = old.schema_is_whole and not old.doubts
        for table in data_tables(old.schema):
            reader, writer = (
                old.reader(table.name),
                TableWriter(kept, tables[table.name]) if table.name in tables else None,
            )
            assert reader
            for row in (each for each in reader.rows() if each.values):
                all_read &= not row.flaw
                if not (writer and _has_row(writer, table, row, any_version)):
                    left.setdefault(table.name, []).append(table.key_of(row.rowid, row.values))
            all_read &= not reader.has_holes
    if not all_read:
        report["notes"].append(advice("Not all of the old database can be read; {recover} may save more of it."))
        report["complete"], report["message_loss"]["at_most"] = False, None
    counts = {name: len(found) for name, found in left.items()}
    listed = LeftBehind(rows=counts, keys={name: keys(found[:_KEYS_KEPT]) for name, found in left.items()})
    return add_loss({**report, "left_behind": listed}, sum(counts.values()))


def _has_row(writer: TableWriter, origin: Table, row: Row, any_version: bool) -> bool:
    """A column that only the old database has counts unless it has its default."""
    ours, table = dict(zip(origin.position, row.values)), writer.table
    defaults = {column.name: column.default for column in origin.columns}
    with suppress(sqlite3.DatabaseError):  # after a rollback the new database may be a damaged one
        found = writer.get(table.key_of(row.rowid, table.laid_out(row.values, origin)))
        theirs = {**defaults, **dict(zip(table.position, found or ()))}
        if found and all(theirs[name] == value for name, value in ours.items()):
            return True
        if found and any_version and (not table.keyed_by_rowid or not row_identity.are_unlike(ours, theirs)):
            return True
        names = [name for name in ours if name in table.position and name != table.rowid_column]
        may_have_moved = table.keyed_by_rowid and (any_version or not table.key)
        return may_have_moved and any(writer.having(names, [ours[name] for name in names]))
    return False


def add_loss(report: Report, count: int) -> Report:
    loss, left = report["message_loss"], report["left_behind"]
    at_most = None if loss["at_most"] is None else loss["at_most"] + count
    return {
        **report,
        "complete": report["complete"] and not count,
        "left_behind": {**left, "messages": left["messages"] + count} if "messages" in left else left,
        "message_loss": {**loss, "lost": loss["lost"] + count, "at_most": at_most},
    }


def shares_history(state: str, new: str) -> bool:
    """Whether the old store begins with messages that the new one has. One that was wiped or reset since does not."""
    table = schema_of(new).tables[MESSAGES]
    with suppress(Unreadable, FileNotFoundError), PageFile(state) as pages, closing(connect(new)) as kept:
        old = Database(pages)
        first = (row for row in old.edge_rows(MESSAGES) or () if not row.flaw)
        messages = (dict(zip(old.schema.tables[MESSAGES].position, row.values)) for row in first)
        return is_store(old.schema) and any(_has(TableWriter(kept, table), each) for each in messages)
    return False


def pass_on(old: Database | None, new: str, highest_id: int = 0) -> None:
    """Copy the id counters and the journal mode to the new store. Since the ids continue, the smaller store does not
    look wiped, and rows that only older copies have count as deleted."""
    sequences = (old.counters() if old else None) or {}
    if is_store(schema_of(new)):
        newest = (old.edge_rows(MESSAGES, last=True) if old else None) or []
        sequences[MESSAGES] = max(
            [sequences.get(MESSAGES, 0), highest_id, *(row.rowid for row in newest if not row.flaw)]
        )
    with closing(connect(new)) as connection:
        connection.execute("BEGIN")
        raise_sequences(connection, sequences)
        if old:
            _pass_on_generations(old, connection)
        commit(connection)
        if old and not old.pages.header.guessed:
            connection.execute(f"PRAGMA journal_mode = {'WAL' if old.pages.header.wal_mode else 'DELETE'}")


def _pass_on_generations(old: Database, connection: sqlite3.Connection) -> None:
    rows, table = old.small_table(GENERATIONS), old.schema.tables.get(GENERATIONS)
    if not rows or not table:
        return
    if not exists(connection, GENERATIONS):
        create(connection, old.schema.entries[GENERATIONS].sql or "")
    writer = TableWriter(connection, table)
    for row in (each for each in rows if not each.flaw):
        key = table.key_of(row.rowid, row.values)
        if not is_later_generation(*(dict(zip(table.position, each)) for each in (writer.get(key) or [], row.values))):
            writer.delete(key)
            writer.insert(row.rowid, row.values)


def _has(writer: TableWriter, message: Named, same: Sequence[str] = SAME_MESSAGE) -> bool:
    names = [name for name in same if name in message and name in writer.table.position]
    # After a rollback the new store may be a damaged one.
    with suppress(sqlite3.DatabaseError):
        return any(writer.having(names, [message[name] for name in names]))
    return False
