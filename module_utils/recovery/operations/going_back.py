"""Going back after an upgrade: the new store is the pinned one, with what was written since.

It keeps the pinned tables, columns, triggers and migration marks, so the old Hermes knows it and the next upgrade is
whole.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from ...catalog.unpack import unpack
from ...errors import StatedbError, Unreadable
from ...hermes import marks, tables
from ...hermes.tables import MESSAGE_IDENTITY, MESSAGES, PROMPTS, SESSIONS, is_store
from ...host import capture, disk
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.merge.branch import left_out
from ...salvage.options import Options
from ...sqlite_errors import is_of_the_disk
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import Named
from ...writer import apply, belonging, checks, row_identity
from ...writer.apply import NotApplicable, Target
from ...writer.blueprint import data_tables, is_shadow
from ...writer.builder import raise_sequences
from ...writer.connection import REFUSALS, connect
from ...writer.edits import Edit
from ...writer.table_writer import Key, TableWriter
from ..diff import by_page
from . import finished_work, left_behind
from .request import BuildRequest, NothingToDo

_TEXT = set(tables.WHAT_WAS_SAID) - set(tables.SENT_COLUMNS)


def after_a_failure(state: str, request: BuildRequest, work: str) -> Report:
    return build(state, request.named[0], work, has_failed=True, labels=request.labels)


def days_later(state: str, request: BuildRequest, work: str) -> Report:
    with disk.scratch(work) as scratch:
        if request.database and not _is_migrated(state, unpack(request.named[0], scratch).path):
            raise NothingToDo("The upgrade has not changed the layout of this database, so it stays as it is.")
    return build(state, request.named[0], work, has_failed=False, labels=request.labels)


def build(present: str, pinned: str, work: str, *, has_failed: bool, labels: dict[str, str] | None = None) -> Report:
    """An upgrade that `has_failed` is not believed: what it removed or rewrote comes back, and its store may be in any
    state. Otherwise, what was deleted since stays deleted."""
    new, label = os.path.join(work, recover.BUILT), (labels or {}).get(pinned, pinned)
    with disk.scratch(work) as scratch:
        copy = capture.whole_copy(unpack(pinned, scratch).path, os.path.join(scratch, "pinned.db"))
        try:
            carried, notes = _carry(capture.whole_copy(present, os.path.join(scratch, "present.db")), copy, has_failed)
        except (NotApplicable, Unreadable, FileNotFoundError, *REFUSALS) as error:
            if is_of_the_disk(error):
                raise
            if not has_failed:
                cause = f"The pinned copy cannot take what was written since ({checks.said(error)})."
                raise StatedbError(cause, step("Run {health}."), code="cannot_roll_back") from None
            carried, notes = _carry_what_is_left(present, copy, scratch)
        report = recover.build([copy], [], work, labels={copy: label}, options=Options(is_sound=True))
    report["notes"] += notes
    if is_store(schema_of(new)):
        finished_work.carry_over(report, [present], new)
        report = left_behind.account_for(report, present, new, MESSAGE_IDENTITY)
    with ExitStack() as stack:
        left_behind.pass_on(by_page.opened(present, None, stack), new)
    return {**report, "carried": carried}


_Carried = tuple[dict[str, dict[str, int]], list[str]]  # the rows written and deleted in each table, and notes


def _carry_what_is_left(present: str, copy: str, scratch: str) -> _Carried:
    with suppress(Unreadable):
        if not recover.build([present], [], scratch)["sources"][0]["problem"]:
            return _carry(os.path.join(scratch, recover.BUILT), copy, has_failed=True)
    return {}, ["Nothing can be read of the file that the upgrade left."]


def _carry(present: str, copy: str, has_failed: bool) -> _Carried:
    with closing(connect(present)) as connection, PageFile(present) as pages, apply.editing(copy) as pinned:
        now = Database(pages)
        now.schema.register_stand_ins(connection)
        if is_store(pinned.schema) and not is_store(now.schema):
            raise NotApplicable("the store has no table of messages")
        carrier = _Carrier(Target(connection, now.schema), pinned, has_failed)
        carrier.run()
        raise_sequences(pinned.connection, now.counters() or {})
        apply.mark_search_stale(pinned)
    counts = {name: {"written": carrier.written[name], "deleted": carrier.deleted[name]} for name in carrier.changed}
    return counts, left_out(now.schema, schema_of(copy), "the file that was replaced")


class _Carrier:
    """Writes the present rows into the pinned copy, one at a time, in the columns that the copy has."""

    def __init__(self, present: Target, pinned: Target, has_failed: bool) -> None:
        self._present, self._pinned, self._has_failed = present, pinned, has_failed
        self._in_store = is_store(pinned.schema)
        self._theirs = {each.name: TableWriter(present.connection, each) for each in data_tables(present.schema)}
        self._continued: set[str] = set()  # the conversations that have gained a message
        self.written: Counter[str] = Counter()
        self.deleted: Counter[str] = Counter()

    @property
    def changed(self) -> list[str]:
        return list(self.written + self.deleted)

    def run(self) -> None:
        connection, schema = self._pinned
        first_used = (each.table for each in self._theirs.values() if marks.suits_any_release(each.table))
        made = [
            apply.made_fit(connection, schema, self._present.schema, each.name)
            for each in first_used
            if each.name not in schema.tables
        ]
        ours = {each.name: TableWriter(connection, each) for each in (*data_tables(schema), *made)}
        if self._in_store and not self._has_failed and SESSIONS in ours and SESSIONS in self._theirs:
            # This also reaches the tables that the newer release has given up.
            self.deleted += belonging.remove(self._pinned, [key[0] for key in self._gone(ours[SESSIONS])])
        writers = [each for each in ours.values() if self._is_carried(each)]
        if self._has_failed and self._in_store:
            apply.write(self._new_messages(ours[MESSAGES]), ours)
        for writer in writers:
            for key in [] if self._has_failed else self._gone(writer):
                self.deleted[writer.table.name] += writer.delete(key)
            apply.write(self._edits(writer), ours, skip_misfits=self._has_failed or writer.table.name != SESSIONS)

    def _is_carried(self, ours: TableWriter) -> bool:
        table, theirs = ours.table, self._theirs.get(ours.table.name)
        if not theirs or not set(table.key) <= theirs.table.position.keys():
            return False
        if self._in_store:
            return table.name not in tables.LEASES
        # Two states of a virtual table's inner tables cannot be mixed.
        is_inner = self._has_failed and is_shadow(table, self._pinned.schema) and not table.name.endswith("_content")
        return not (is_inner or row_identity.records_migrations(table))

    def _gone(self, ours: TableWriter) -> list[Key]:
        table, theirs = ours.table, self._theirs[ours.table.name]
        keys = (table.key_of(rowid, values) for rowid, values in ours.having())
        return [
            key
            for key in keys
            if not self._is_mark(table.name, key)
            and not (any(theirs.having(table.key, key)) if table.key else theirs.get(key))
        ]

    def _is_mark(self, name: str, key: Key) -> bool:
        return self._in_store and marks.is_mark(name, key)

    def _rows(self, ours: TableWriter) -> Iterator[tuple[int, Named]]:
        theirs = self._theirs[ours.table.name]
        for rowid, values in theirs.having():
            row = marks.with_its_prompt(dict(zip(theirs.table.position, values)), ours.table, self._prompt)
            yield rowid, {name: value for name, value in row.items() if name in ours.table.position}

    def _prompt(self, digest: str) -> object:
        prompts = self._theirs.get(PROMPTS)
        return dict(zip(prompts.table.position, prompts.get((digest,)) or ())).get("prompt") if prompts else None

    def _new_messages(self, ours: TableWriter) -> Iterator[Edit]:
        """A failed upgrade may have made the store anew, and given an old message's id to a new one."""
        highest, added = ours.next_rowid() - 1, set()
        for rowid, row in self._rows(ours):
            identity = [row[name] for name in MESSAGE_IDENTITY]
            if any(ours.having(["id", *MESSAGE_IDENTITY], [rowid, *identity])):
                continue
            same = [name for name in tables.SAME_MESSAGE if name in row]
            if rowid > highest or all(each in added for each, _ in ours.having(same, [row[name] for name in same])):
                highest = max(highest + 1, rowid)
                added.add(highest)
                self._continued.add(row["session_id"])
                self.written[MESSAGES] += 1
                moved = {} if highest == rowid else {"id": highest, tables.DERIVED_ID_COLUMN: None}
                yield Edit(MESSAGES, (highest,), {**row, **moved}, highest)

    def _edits(self, ours: TableWriter) -> Iterator[Edit]:
        table = ours.table
        for rowid, row in self._rows(ours):
            key = tuple(row[name] for name in table.key) or (rowid,)
            pinned = dict(zip(table.position, ours.get(key) or ()))
            values = self._believed(ours, row, pinned) if self._in_store else row
            if not self._is_mark(table.name, key) and not values.items() <= pinned.items():
                self.written[table.name] += 1
                yield Edit(table.name, key, values, rowid)

    def _believed(self, ours: TableWriter, row: Named, pinned: Named) -> Named:
        """Returns the values that replace those of the pinned row."""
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


def _is_migrated(present: str, pinned: str) -> bool:
    def layout(path: str) -> list[object]:
        with PageFile(path) as pages:
            database = Database(pages)
            records = filter(row_identity.records_migrations, data_tables(database.schema))
            rows = [row.values for table in records for row in database.small_table(table.name) or ()]
            definitions = {each.sql for name, each in database.schema.entries.items() if not name.startswith("sqlite_")}
            return [pages.header.user_version, definitions, rows]

    return layout(present) != layout(pinned)
