"""What has happened to the rows of a store between two of its states."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..sqlitefile.leaves import PageSet
from ..sqlitefile.rows import Row
from ..sqlitefile.schema import Schema, Table
from ..sqlitefile.survey import Survey
from .edits import Edit
from .table_writer import Key


@dataclass
class Changes:
    schema: Schema
    written: dict[str, dict[Key, Row]] = field(default_factory=dict)
    deleted: dict[str, list[Key]] = field(default_factory=dict)
    # The rows before the change. May include unchanged rows. After a mass deletion, holds only the first messages.
    earlier: dict[str, dict[Key, Row]] = field(default_factory=dict)
    sequences: dict[str, int] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # why the changes may be incomplete or not real
    went_back: bool = False
    survey: Survey | None = field(default=None, repr=False)  # of the later state, if pages were compared
    unlike: PageSet | None = field(default=None, repr=False)  # and those that differ

    def counts(self) -> dict[str, dict[str, int]]:
        names = [name for name in self.written if self.written[name] or self.deleted[name]]
        return {name: {"written": len(self.written[name]), "deleted": len(self.deleted[name])} for name in names}

    def edits(self) -> Iterator[Edit]:
        """Deletes children first and writes them last, since the search triggers look up a message's session."""
        names = list(self.counts())
        for name in reversed(names):
            yield from (Edit(name, key, None) for key in self.deleted[name])
        for name in names:
            columns = self.schema.tables[name].position
            for key, row in self.written[name].items():
                yield Edit(name, key, dict(zip(columns, row.values)), row.rowid)

    def parents(self, name: str, row: Row) -> Iterator[tuple[Table, Key]]:
        """Yields the table and primary key of each row that this row refers to."""
        table = self.schema.tables[name]
        for reference in table.foreign_keys:
            parent = self.schema.tables.get(reference.parent)
            key = tuple(row.values[table.position[each]] for each in reference.columns if each in table.position)
            if (
                parent
                and reference.parent_columns in ((), parent.key)
                and len(key) == len(parent.key)
                and None not in key
            ):
                yield parent, key
