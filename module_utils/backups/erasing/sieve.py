"""Turns increments into those of a store that never had some conversations.

A line alone does not say whose row it changes: a patch leaves out long values, and SQLite gives a rowid out again. So
the increments are applied to a copy of their snapshot, and each row is judged as it then stands.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ...catalog.increments import parts
from ...catalog.increments.formats import IncrementHeader
from ...hermes.tables import MESSAGES, PARENT_COLUMN, PROMPTS, SESSIONS
from ...writer import apply, belonging, edits
from ...writer.apply import Target
from ...writer.edits import Edit
from ...writer.table_writer import Key, TableWriter
from .task import Task

# They are in the copy itself, so that they take no memory and none of the text reaches another folder.
_HIDDEN, _LINES, _PROMPTS = "erasure_hides", "erasure_lines", "erasure_prompts"
_TABLES = (
    f"{_HIDDEN} (name TEXT, key TEXT, PRIMARY KEY (name, key)) WITHOUT ROWID",
    f"{_LINES} (existed INTEGER, line BLOB)",
    f"{_PROMPTS} (used TEXT PRIMARY KEY)",
)


class IncrementSieve:
    def __init__(self, copy: Target, task: Task) -> None:
        self._execute, self._schema, self._task = copy.connection.execute, copy.schema, task
        self._writers = {
            name: TableWriter(copy.connection, edits.keyed_by_place(each)) for name, each in copy.schema.tables.items()
        }
        self.hidden: Counter[str] = Counter()  # the rows of theirs that the copy has now, by table
        self.changes = 0  # the lines that were left out, altered or added
        self.unknown = 0  # the changes to messages that the copy lacks, as after a gap
        for table in _TABLES:
            self._execute(f"CREATE TABLE {table}")
        self._theirs = belonging.of(copy, task.ids)
        for name, condition in belonging.mentions(copy.schema, "chosen").items():
            named = f"EXISTS (SELECT 1 FROM {belonging.CHOSEN} WHERE {condition})"
            self._theirs[name] = f"({self._theirs.get(name, 0)} OR {named})"
        sessions = self._theirs.get(SESSIONS, "0")
        self._their_prompts = belonging.prompts(copy.schema, sessions).get(PROMPTS)
        if self._their_prompts:
            shared = belonging.prompts(copy.schema, f"NOT {sessions}")[PROMPTS]
            self._theirs[PROMPTS] = f"(hash IN {_PROMPTS} AND NOT {shared})"
            self._note_prompts()
        for name, condition in self._theirs.items():
            for key in self._keys(name, condition):
                self._hide(name, key)

    def lines(self, header: IncrementHeader, lines: Iterable[bytes], follows: str | None) -> Iterator[bytes]:
        """Takes each increment in turn, and yields the new one. `follows` is the checksum of the new snapshot."""
        self._execute(f"DELETE FROM {_LINES}")
        tables = apply.write(self._noted(lines), self._writers, skip_misfits=True).keys()
        has_prompts = self._their_prompts and not {SESSIONS, PROMPTS}.isdisjoint(tables)
        if has_prompts:
            self._note_prompts()
        (last,) = self._execute(f"SELECT ifnull(max(rowid), 0) FROM {_LINES}").fetchone()
        for place in range(1, last + 1):
            existed, line = self._execute(f"SELECT * FROM {_LINES} WHERE rowid = ?", (place,)).fetchone()
            new = self._sifted(line, existed)
            if new != line:
                self.changes += 1
                self._execute(f"UPDATE {_LINES} SET line = ? WHERE rowid = ?", (new, place))
        # A prompt is theirs for as long as no other conversation uses it, which can change without a line of its own.
        for key in list(self._keys(PROMPTS, f"hash IN {_PROMPTS}")) if has_prompts else ():
            if added := self._judged(PROMPTS, key, None, existed=True):
                self.changes += 1
                self._execute(f"INSERT INTO {_LINES} VALUES (1, ?)", (added,))
        counts = {name: count - self.hidden[name] for name, count in header["counts"].items()}
        yield parts.header_line({**header, "counts": counts, "snapshot": (follows or header["snapshot"])[:16]})
        self.changes += counts != header["counts"]
        yield from (line for (line,) in self._execute(f"SELECT line FROM {_LINES} WHERE line NOTNULL ORDER BY rowid"))

    def counts(self) -> dict[str, int]:
        """Returns the rows that are left in the tables that can have theirs."""
        return {name: self._writers[name].count() - self.hidden[name] for name in self._theirs}

    def _noted(self, lines: Iterable[bytes]) -> Iterator[Edit]:
        for line in lines:
            edit = edits.from_line(line, self._schema)
            existed = bool(edit and self._writers[edit.table].meets(edit.key, "1"))
            self._execute(f"INSERT INTO {_LINES} VALUES (?, ?)", (existed, line))
            if edit:
                yield edit

    def _sifted(self, line: bytes, existed: bool) -> bytes | None:
        edit = edits.from_line(line, self._schema)
        if edit and edit.table not in self._theirs:
            return line
        if not edit or (edit.values is not None and not self._writers[edit.table].meets(edit.key, "1")):
            if self._task.is_in_line(line):
                return None
            self.unknown += bool(edit and edit.table == MESSAGES and edit.is_patch)
            return line
        if edit.values and edit.table == SESSIONS and edit.values.get(PARENT_COLUMN) in self._task.ids:
            line = edits.to_line(edit._replace(values={**edit.values, PARENT_COLUMN: None}))
        return self._judged(edit.table, edit.key, line, existed=existed)

    def _judged(self, name: str, key: Key, line: bytes | None, *, existed: bool) -> bytes | None:
        """Returns the line that brings the row of the new store up to date."""
        writer = self._writers[name]
        if writer.meets(key, self._theirs[name]):
            return edits.to_line(Edit(name, key, None)) if self._hide(name, key) and existed else None
        if not self._execute(f"DELETE FROM {_HIDDEN} WHERE name = ? AND key = ?", (name, edits.key_text(key))).rowcount:
            return line
        self.hidden[name] -= 1
        row = writer.get(key)
        if row is None:
            return None
        values = dict(zip(writer.table.position, row))
        if name == SESSIONS and values.get(PARENT_COLUMN) in self._task.ids:
            values[PARENT_COLUMN] = None
        return edits.to_line(Edit(name, key, values))

    def _hide(self, name: str, key: Key) -> bool:
        is_new = self._execute(f"INSERT OR IGNORE INTO {_HIDDEN} VALUES (?, ?)", (name, edits.key_text(key))).rowcount
        self.hidden[name] += is_new
        if name == SESSIONS and is_new and (row := self._writers[name].get(key)):
            self._task.met.add(row[self._writers[name].table.position["id"]])
        return bool(is_new)

    def _keys(self, name: str, condition: str) -> Iterator[Key]:
        writer = self._writers[name]
        return (writer.table.key_of(*row) for row in writer.where(condition))

    def _note_prompts(self) -> None:
        self._execute(f"INSERT OR IGNORE INTO {_PROMPTS} SELECT hash FROM {PROMPTS} WHERE {self._their_prompts}")
