"""Writes the rows of a newer release's database into an older one, which keeps its tables, columns and marks."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from ...hermes import marks, tables
from ...hermes.tables import MESSAGE_IDENTITY, MESSAGES, SESSIONS, is_store
from ...salvage.formats import ChangeCounts
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import Named
from ...sqlitefile.schema import Schema
from ...writer import apply, belonging, migrating, row_identity
from ...writer.apply import NotApplicable, Target
from ...writer.blueprint import data_tables, is_shadow
from ...writer.builder import raise_sequences
from ...writer.connection import connect
from ...writer.edits import Edit
from ...writer.table_writer import Key, TableWriter

_TEXT = set(tables.WHAT_WAS_SAID) - set(tables.SENT_COLUMNS)


@dataclass
class Carried:
    schema: Schema  # the newer one
    written: Counter[str] = field(default_factory=Counter)
    deleted: Counter[str] = field(default_factory=Counter)
    misfits: dict[str, list[Key]] = field(default_factory=dict)  # the rows that the older tables did not take

    @property
    def counts(self) -> ChangeCounts:
        changed = self.written + self.deleted
        return {name: {"written": self.written[name], "deleted": self.deleted[name]} for name in changed}


def carry(newer: str, older: str, *, has_failed: bool) -> Carried:
    """Both are scratch copies. If the upgrade `has_failed`, what it removed or rewrote stays as it is in `older`."""
    with closing(connect(newer)) as connection, PageFile(newer) as pages, apply.editing(older) as target:
        now = Database(pages)
        now.schema.register_stand_ins(connection)
        if is_store(target.schema) and not is_store(now.schema):
            raise NotApplicable("the store has no table of messages")
        carried = _Carrier(Target(connection, now.schema), target, has_failed).run()
        raise_sequences(target.connection, now.counters() or {})
        apply.mark_search_stale(target)
    return carried


class _Carrier:
    """It holds one row at a time."""

    def __init__(self, newer: Target, older: Target, has_failed: bool) -> None:
        self._newer, self._older, self._has_failed = newer, older, has_failed
        self._in_store = is_store(older.schema)
        self._theirs = {each.name: TableWriter(newer.connection, each) for each in data_tables(newer.schema)}
        self._continued: set[str] = set()  # the conversations that have gained a message
        self._done = Carried(newer.schema)

    def run(self) -> Carried:
        connection, schema = self._older
        first_used = (each.table for each in self._theirs.values() if marks.suits_any_release(each.table))
        made = [
            apply.made_fit(connection, schema, self._newer.schema, each.name)
            for each in first_used
            if each.name not in schema.tables
        ]
        ours = {each.name: TableWriter(connection, each) for each in (*data_tables(schema), *made)}
        if self._in_store and not self._has_failed and SESSIONS in ours and SESSIONS in self._theirs:
            # This also reaches the tables that the newer release has given up.
            self._done.deleted += belonging.remove(self._older, [key[0] for key in self._gone(ours[SESSIONS])])
        if self._in_store and self._has_failed:
            apply.write(self._new_messages(ours[MESSAGES]), ours)
        for writer in filter(self._is_carried, ours.values()):
            if not self._has_failed:
                self._done.deleted[writer.table.name] += sum(map(writer.delete, self._gone(writer)))
            self._write(writer)
        return self._done

    def _is_carried(self, ours: TableWriter) -> bool:
        table, theirs = ours.table, self._theirs.get(ours.table.name)
        if not theirs or not set(table.key) <= theirs.table.position.keys():
            return False
        if self._in_store and table.name in tables.LEASES:
            return False
        # Two states of a virtual table's inner tables cannot be mixed.
        return not (self._has_failed and is_shadow(table, self._older.schema) and not table.name.endswith("_content"))

    def _gone(self, ours: TableWriter) -> list[Key]:
        table, theirs = ours.table, self._theirs[ours.table.name]
        # An older key may be only part of the newer one, which no index then finds.
        if table.key != theirs.table.key and table.key:
            there = {tuple(row[name] for name in table.key) for _, row in self._rows(ours)}
            keys = (key for rowid, values in ours.having() if (key := table.key_of(rowid, values)) not in there)
        else:
            keys = (key for rowid, values in ours.having() if not theirs.get(key := table.key_of(rowid, values)))
        return [key for key in keys if not marks.is_mark(table.name, key)]

    def _rows(self, ours: TableWriter) -> Iterator[tuple[int, Named]]:
        theirs = self._theirs[ours.table.name]
        for rowid, values in theirs.having():
            yield rowid, migrating.for_table(dict(zip(theirs.table.position, values)), self._newer, ours.table)

    def _new_messages(self, ours: TableWriter) -> Iterator[Edit]:
        """A failed upgrade may have made the store anew, and given an old message's id to a new one."""
        highest, added = ours.next_rowid() - 1, set()
        for rowid, row in self._rows(ours):
            identity = [row[name] for name in MESSAGE_IDENTITY]
            if any(ours.having(["id", *MESSAGE_IDENTITY], [rowid, *identity])):
                continue
            same = [name for name in tables.SAME_MESSAGE if name in row]
            if all(each in added for each, _ in ours.having(same, [row[name] for name in same])) or (
                rowid > highest and self._has_the_same_ids(ours)
            ):
                highest = max(highest + 1, rowid)
                added.add(highest)
                self._continued.add(row["session_id"])
                self._done.written[MESSAGES] += 1
                moved = {} if highest == rowid else {"id": highest, tables.DERIVED_ID_COLUMN: None}
                yield Edit(MESSAGES, (highest,), {**row, **moved}, highest)

    def _has_the_same_ids(self, ours: TableWriter) -> bool:
        """Then a twin under a new id is a copy that Hermes has made, as when it compacts a conversation."""
        for rowid, values in ours.having():
            identity = [values[ours.table.position[name]] for name in MESSAGE_IDENTITY]
            return any(self._theirs[MESSAGES].having(["id", *MESSAGE_IDENTITY], [rowid, *identity]))
        return True

    def _write(self, ours: TableWriter) -> None:
        name = ours.table.name
        replaced: dict[Key, list[object] | None] = {}
        apply.write(self._edits(ours, replaced), {name: ours}, skip_misfits=True)
        for key, before in replaced.items():
            if ours.get(key) is None:
                self._done.written[name] -= 1
                self._done.misfits.setdefault(name, []).append(key)
                if before:
                    with suppress(sqlite3.IntegrityError):
                        ours.insert(key[0] if ours.table.keyed_by_rowid else None, before)

    def _edits(self, ours: TableWriter, replaced: dict[Key, list[object] | None]) -> Iterator[Edit]:
        """Notes in `replaced` each key that is written, with the row that it had. Messages are too large for that."""
        table = ours.table
        for rowid, row in self._rows(ours):
            key = tuple(row[name] for name in table.key) or (rowid,)
            before = ours.get(key)
            pinned = dict(zip(table.position, before or ()))
            values = self._believed(ours, row, pinned) if self._in_store else row
            if marks.is_mark(table.name, key) or values.items() <= pinned.items():
                continue
            if self._has_failed and table.keyed_by_rowid and row_identity.are_unlike(values, pinned):
                self._done.misfits.setdefault(table.name, []).append(key)  # it was made anew, and counts from 1 again
                continue
            replaced[key] = None if self._in_store and table.name == MESSAGES else before
            self._done.written[table.name] += 1
            yield Edit(table.name, key, values, rowid)

    def _believed(self, ours: TableWriter, row: Named, pinned: Named) -> Named:
        """Returns the values that replace those of the older row."""
        if ours.table.name == MESSAGES:
            is_same = all(pinned.get(name) == row[name] for name in MESSAGE_IDENTITY)
            if self._has_failed:
                is_continued = is_same and row["session_id"] in self._continued
                return {name: value for name, value in row.items() if is_continued and name not in _TEXT}
            # A text that is gone from a message was moved by a migration, to where the old Hermes does not look.
            return {name: value for name, value in row.items() if not (is_same and value is None and name in _TEXT)}
        if ours.table.name == SESSIONS and self._has_failed:
            if pinned and row["id"] not in self._continued:
                return {}
            if row.get("title") and row["title"] != pinned.get("title") and any(ours.having(["title"], [row["title"]])):
                return {**row, "title": None}  # Hermes allows each title once
        return row
