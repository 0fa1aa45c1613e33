"""Unites two lines of a database that has no messages, as after a wipe or in a merge. Where both have given an id to a
row, one of the rows gets another, and what refers to it follows."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Schema
from ...writer import row_identity
from ...writer.blueprint import is_shadow, other_search_tables
from ..read.source import Source
from ..sources.source_set import SourceSet
from .branch import rows_of
from .table_output import CONFLICT, TableOutput
from .unite import Found

UNSURE_PARENT = "it may refer to a row that was renumbered or left out"
WHOLE_ONLY = "the rows of this virtual table cannot be united with those of another"

# A larger id was not counted up, but given, like that of a chat.
_LARGEST_COUNTED = 1 << 20
_INCOMPLETE = "it was incomplete"


class Line(NamedTuple):
    rows: Callable[[TableOutput], Iterable[Found]]  # may be called several times
    counters: Mapping[str, int]
    is_later: bool = False  # its version of a row wins
    shares_past: bool = False  # it has a beginning in common with the rows that are there
    is_ancestor: bool = False  # so nothing is lost with its version of a row


@dataclass
class _NewIds:
    same: dict[int, int] = field(default_factory=dict)  # the rows that are there already, with the ids they have there
    above: int = 0
    offset: int = 0  # is added to the other ids that are higher than `above`
    moved: set[int] = field(default_factory=set)
    refused: set[int] = field(default_factory=set)

    def of(self, old: int) -> int:
        return self.same.get(old, old + self.offset if old > self.above else old)


def line_of(source: Source, sources: SourceSet, **standing: bool) -> Line:
    """Its own older copies fill its holes, but bring back nothing that it has deleted."""

    def rows(output: TableOutput) -> Iterator[Found]:
        reader, seen = source.reader(output.table.name), set()
        for label, row in rows_of(source, output, sources, 0.0):
            key = output.table.key_of(row.rowid, row.values)
            if reader and (None in key or key not in seen) and (label == source.label or reader.may_have_lost(key)):
                seen.add(key)
                yield label, row

    return Line(rows, source.sequences or {}, **standing)


class RowUnion:
    def __init__(self, outputs: dict[str, TableOutput], schema: Schema, sequences: dict[str, int]) -> None:
        self._outputs = {name: each for name, each in outputs.items() if not each.account.dropped}
        self._schema, self._sequences = schema, sequences
        self._references = {name: row_identity.references(schema, each.table) for name, each in outputs.items()}
        self._ids: dict[str, _NewIds] = {}
        texts = [f"{name}_content" for name in other_search_tables(schema)]
        self._virtual = [
            name for name, each in self._outputs.items() if is_shadow(each.table, schema) and name not in texts
        ]

    def take_out(self, label: str) -> Line:
        """Empties the tables, so that the past can have its ids again. Its older copies then still fit the result."""
        taken: dict[str, list[Row]] = {}
        for name, output in self._outputs.items():
            account, rows = output.account, taken.setdefault(name, [])
            for rowid, values in list(output.writer.having()):
                key = output.table.key_of(rowid, values)
                flaw = _INCOMPLETE if key in account.partial or key in account.outdated else None
                rows.append(Row(rowid, values, b"", flaw, uncertain=key in account.uncertain))
                output.writer.delete(key)
            account.rows_by_source[label] -= len(rows)
            account.partial, account.outdated, account.uncertain = set(), set(), {}
        counters = {name: self._sequences.pop(name) for name in list(self._sequences)}
        return Line(lambda output: ((label, row) for row in taken[output.table.name]), counters, is_later=True)

    def add(self, line: Line) -> None:
        self._ids = {}
        tables = [self._outputs[name] for name in self._parents_first() if name not in self._virtual]
        highest = {each.table.name: self._highest(each) for each in tables if self._is_numbered(each, line)}
        # With one offset for all, rows that belong together by having the same id still do.
        offset = max(highest.values(), default=0)
        for output in (each for each in tables if each.table.name in highest):
            self._ids[output.table.name] = self._choose_ids(output, line, offset if highest[output.table.name] else 0)
        for output in tables:
            for label, row in line.rows(output):
                self._place(output, line, label, row)
        self._add_virtual_tables(line)
        for name, counter in line.counters.items():
            if name in self._outputs:
                ids = self._ids.get(name, _NewIds())
                self._sequences[name] = max(self._sequences.get(name, 0), counter, ids.of(counter))

    def _parents_first(self) -> list[str]:
        waiting, ordered = dict.fromkeys(self._outputs), []

        def visit(name: str) -> None:
            if name in waiting:
                del waiting[name]
                for parent in self._references[name].values():
                    visit(parent)
                ordered.append(name)

        for name in self._outputs:
            visit(name)
        return ordered

    def _highest(self, output: TableOutput) -> int:
        return max(self._sequences.get(output.table.name, 0), output.writer.next_rowid() - 1)

    def _is_numbered(self, output: TableOutput, line: Line) -> bool:
        if not row_identity.is_numbered(self._schema, output.table):
            return False
        if not output.table.rowid_column or row_identity.counts_up(self._schema, output.table.name):
            return True
        return all(0 < row.rowid < _LARGEST_COUNTED for _, row in line.rows(output))

    def _choose_ids(self, output: TableOutput, line: Line, offset: int) -> _NewIds:
        def pairs() -> Iterator[tuple[int, list[Any], list[Any] | None]]:
            for _, row in line.rows(output):
                yield row.rowid, self._following(output, row.values), output.writer.get((row.rowid,))

        ids, is_taken = _NewIds(), False
        # Only the highest ids are ever given out again. VACUUM renumbers a table that has no key.
        if line.shares_past and output.table.key:
            ids.above = max((rowid for rowid, values, present in pairs() if present == values), default=0)
        for rowid, values, present in pairs():
            is_older_version = (
                present
                and line.shares_past
                and (rowid < ids.above or row_identity.are_alike(output.named(present), output.named(values)))
            )
            if present == values or is_older_version:
                ids.same[rowid] = rowid
        # An earlier recovery may have brought a row over already, under another id.
        unclaimed: dict[int, list[int]] = {}
        for rowid, values in output.writer.having() if not line.is_later else ():
            if rowid not in ids.same:
                unclaimed.setdefault(hash(_content(output, values)), []).append(rowid)
        for rowid, values, present in (each for each in pairs() if each[0] not in ids.same):
            twin = _unique_twin(output, values)
            if twin is None and rowid > ids.above:
                twin = _claim(output, unclaimed.get(hash(_content(output, values)), []), values)
            if twin is not None:
                ids.same[rowid] = twin
            is_taken |= twin is None and present is not None
        ids.offset = offset if is_taken or not line.shares_past else 0
        ids.moved = {row.rowid for _, row in line.rows(output) if ids.of(row.rowid) != row.rowid}
        return ids

    def _following(self, output: TableOutput, values: list[Any]) -> list[Any]:
        """Returns the values with the new ids of the rows that they refer to."""
        values = list(values)
        for column, parent in self._references[output.table.name].items():
            at, ids = output.table.position[column], self._ids_of(parent)
            if ids and isinstance(values[at], int):
                values[at] = ids.of(values[at])
        return values

    def _ids_of(self, name: str) -> _NewIds | None:
        """A table whose key is another table's id has the ids of that."""
        for _ in self._outputs:
            if name in self._ids or name not in self._outputs:
                break
            name = self._references[name].get(self._outputs[name].table.rowid_column or "", "")
        return self._ids.get(name)

    def _has_unsure_parent(self, output: TableOutput, values: list[Any]) -> bool:
        for column, parent in self._references[output.table.name].items():
            value = values[output.table.position[column]]
            if parent == row_identity.ANY_TABLE:
                named = (ids for name, ids in self._ids.items() if self._outputs[name].table.rowid_column)
                if any(value in ids.moved or value in ids.refused for ids in named):
                    return True
            elif (ids := self._ids_of(parent)) and value in ids.refused:
                return True
        return False

    def _place(self, output: TableOutput, line: Line, label: str, found: Row) -> None:
        table, account, ids = output.table, output.account, self._ids.get(output.table.name)
        row = Row(found.rowid, self._following(output, found.values), found.payload, uncertain=found.uncertain)
        if ids:
            row.rowid = ids.of(found.rowid)
            if table.rowid_column:
                row.values[table.position[table.rowid_column]] = row.rowid
        elif table.rowid_column:
            row.rowid = row.values[table.position[table.rowid_column]]
        key = table.key_of(row.rowid, row.values)
        present = output.writer.get(key)
        if present == row.values:
            return
        is_placed = present is not None
        if (present is None or line.is_later) and self._has_unsure_parent(output, found.values):
            self._withhold(output, label, found, UNSURE_PARENT)
        elif present is not None:
            self._settle(output, line._replace(is_later=line.is_later and not found.flaw), label, row, present)
        elif is_placed := output.add(label, row, older=not line.is_later):
            account.partial.update([key] if found.flaw else [])
            if table.rowid_column and row.rowid != found.rowid:
                account.renumbered.append({"source": label, "from": found.rowid, "to": row.rowid})
        if ids and not is_placed:
            ids.refused.add(found.rowid)

    def _settle(self, output: TableOutput, line: Line, label: str, row: Row, present: list[Any]) -> None:
        """Both lines have a version of one row. The later one counts, and the other goes to quarantine."""
        if line.is_later:
            try:
                output.writer.update(output.table.key_of(row.rowid, row.values), row.values)
            except sqlite3.IntegrityError:
                self._withhold(output, label, row, CONFLICT)
            else:
                self._withhold(output, "an older copy", Row(row.rowid, present, b""), CONFLICT)
        elif not line.is_ancestor:
            self._withhold(output, label, row, CONFLICT)

    def _withhold(self, output: TableOutput, label: str, row: Row, reason: str) -> None:
        output.set_aside(label, row, reason)
        output.account.withheld.add(output.table.key_of(row.rowid, row.values))

    def _add_virtual_tables(self, line: Line) -> None:
        """Only a virtual table's own module understands its rows, so the first line that has any keeps them all."""
        for name in (each.name for each in self._schema.of_type("table") if each.module):
            parts = [self._outputs[each] for each in self._virtual if each.startswith(f"{name}_")]
            is_free = not any(each.writer.count() for each in parts)
            for output in parts:
                for label, row in line.rows(output):
                    if is_free:
                        output.add(label, row)
                    elif output.writer.get(output.table.key_of(row.rowid, row.values)) != row.values:
                        self._withhold(output, label, row, WHOLE_ONLY)


def _content(output: TableOutput, values: list[Any]) -> tuple[Any, ...]:
    return tuple(value for name, value in output.named(values).items() if name != output.table.rowid_column)


def _claim(output: TableOutput, among: list[int], values: list[Any]) -> int | None:
    for at, rowid in enumerate(among):
        if _content(output, output.writer.get((rowid,)) or []) == _content(output, values):
            return among.pop(at)
    return None


def _unique_twin(output: TableOutput, values: list[Any]) -> int | None:
    """Returns the id of the row that has the same value in a unique column, as a fact that both lines have learnt."""
    named = output.named(values)
    for index in (each for each in output.table.indexes if each.unique and not each.partial):
        columns = [name for name in index.columns if name and named.get(name) is not None]
        if len(columns) == len(index.columns) and output.table.rowid_column not in columns:
            for rowid, _ in output.having(columns, [named[name] for name in columns]):
                return rowid
    return None
