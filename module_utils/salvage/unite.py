"""Adds the conversations of a source that diverged from the newest, as after a wipe or a restore."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator
from typing import Any

from ..hermes import tables
from ..hermes.tables import DERIVED_ID_COLUMN, LAYOUT_KEY, MESSAGES, SESSIONS
from ..sqlitefile.rows import Row
from .output import Output
from .reader import DENIED
from .rowids import RowidSet
from .search_copies import SEARCH, SearchCopies
from .source import Source

_SAME_MESSAGE = ("session_id", "timestamp", "role", "content", "tool_call_id")


class Union:
    """`fork` is the last message id that both have in common; `highest_id` the last that either gave out."""

    def __init__(self, outputs: dict[str, Output], source: Source, fork: int, highest_id: int) -> None:
        self._outputs, self._source, self._fork = outputs, source, fork
        self._messages = outputs[MESSAGES]
        self._added = RowidSet()
        self.highest_id = highest_id

    def run(self) -> None:
        # First which conversations gain messages, and whether their ids can stay.
        gaining: dict[Any, None] = {}
        crowded = set()
        for row, message in self._new_messages():
            gaining[message["session_id"]] = None
            if self._messages.writer.get((row.rowid,)) or (row.rowid,) in self._messages.account.lost:
                crowded.add(message["session_id"])
        # Hermes orders a conversation by id. Where both sides went on with one, all of that is renumbered by time.
        later = {
            session: [pair for pair in self._messages.writer.having(["session_id"], [session]) if pair[0] > self._fork]
            for session in gaining
        }
        moving: dict[Any, list[tuple[Row, bool]]] = {
            session: [] for session in gaining if later[session] or session in crowded
        }
        for row, message in self._new_messages():
            if message["session_id"] in moving:
                moving[message["session_id"]].append((row, True))
            else:
                self._add(self._messages, row)
        for session, rows in moving.items():
            self._renumber(rows + [(Row(rowid, values, b""), False) for rowid, values in later[session]])
        self._add_other_rows(set(gaining))
        reader = self._source.reader(MESSAGES)
        account = self._messages.account
        if reader and account.unnamed is not None:
            # Their ids mean nothing in the new store, so what this source lost can be counted but not named.
            lost = sum(rowid > self._fork for rowid in reader.missing)
            account.unnamed = None if any(high > self._fork for _, high in reader.gaps) else account.unnamed + lost

    def _new_messages(self) -> Iterator[tuple[Row, dict[str, Any]]]:
        reader = self._source.reader(MESSAGES)
        assert reader
        copies = SearchCopies(self._source, reader)
        for row in reader.rows():
            if row.values and row.rowid > self._fork and row.flaw != DENIED:
                copies.examine(row)
                self._messages.adapt(row, reader.table)
                message = self._messages.named(row.values)
                if row.flaw:
                    copies.restore_text(row.rowid, message, altered=SEARCH in row.disputed)
                    message = self._messages.completed(message, time.time())
                    row.values = list(message.values())
                # An earlier recovery may have brought it over already, under another id.
                names = [name for name in _SAME_MESSAGE if name in message]
                twins = self._messages.writer.having(names, [message[name] for name in names])
                if all(rowid in self._added for rowid, _ in twins):
                    yield row, message

    def _add(self, output: Output, row: Row) -> None:
        if output.add(self._source.label, row, older=True):
            if output is self._messages:
                self._added.add(row.rowid)
            if row.flaw:
                output.account.partial.add(output.table.key_of(row.rowid, row.values))

    def _renumber(self, rows: list[tuple[Row, bool]]) -> None:
        """The flag tells this source's rows from those that the new store holds already."""
        output, position = self._messages, self._messages.table.position
        sides = [[pair for pair in rows if pair[1] == side] for side in (True, False)]
        for row, theirs in heapq.merge(*sides, key=lambda pair: _time(pair[0].values[position["timestamp"]])):
            old = row.rowid
            self.highest_id += 1
            row.rowid = row.values[position["id"]] = self.highest_id
            if DERIVED_ID_COLUMN in position:
                row.values[position[DERIVED_ID_COLUMN]] = None
            if theirs:
                self._add(output, row)
            else:
                output.writer.update((old,), row.values)
                output.account.rename((old,), (row.rowid,))
            output.account.renumbered.append(
                {"source": self._source.label if theirs else None, "from": old, "to": row.rowid}
            )

    def _add_other_rows(self, sessions: set[Any]) -> None:
        """Rows that the new store lacks were either made after the fork or deleted after it."""
        messages = self._source.reader(MESSAGES)
        last_shared = messages.find(self._fork) if messages else None
        forked_at = (
            _time(last_shared.values[messages.table.position["timestamp"]])
            if last_shared and messages
            else float("-inf")
        )
        for name, output in self._outputs.items():
            reader = self._source.reader(name)
            if not reader or name == MESSAGES or output.account.dropped or name in tables.LEDGER:
                continue
            for row in reader.rows():
                if not row.values or row.flaw:
                    continue
                output.adapt(row, reader.table)
                key, values = output.table.key_of(row.rowid, row.values), output.named(row.values)
                if output.writer.get(key) or tables.is_search_bookkeeping(name, key) or key == (LAYOUT_KEY,):
                    continue
                if name == SESSIONS and _time(values.get("started_at")) > forked_at:
                    sessions.add(key[0])
                owner = key[0] if name == SESSIONS else values.get("session_id")
                if owner is None or owner in sessions:
                    row.uncertain = owner is None and bool(self._fork)
                    self._add(output, row)


def _time(value: Any) -> float:
    return value if isinstance(value, (int, float)) else 0.0
