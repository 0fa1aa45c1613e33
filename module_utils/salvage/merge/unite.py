"""Merges in a branch: the conversations that the store held on another timeline, as before a wipe or a restore."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

from ...hermes import tables
from ...hermes.tables import COUNT_COLUMN, DERIVED_ID_COLUMN, MESSAGE_IDENTITY, MESSAGES, SAME_MESSAGE, SESSIONS
from ...sqlitefile.rows import Row
from ...writer.table_writer import Rows
from ..read.rowids import RowidSet
from .table_output import CONFLICT, TableOutput

Found = tuple[str, Row]  # a source's label, and its row in the new store's layout


class Branch(Protocol):
    fork: int  # the last message id that the branch shares with the store
    forked_at: float
    highest_id: int

    def messages(self) -> Iterator[Found]:
        """Yields the messages that the store may lack. May be called twice."""

    def rows(self, output: TableOutput) -> Iterator[Found]:
        """Yields the branch's rows of a table other than messages."""

    def lost(self) -> int | None:
        """Returns how many of its own messages the branch has lost, or None if there is no bound."""


class Union:
    """Merges one branch into the new store. `highest_id` is the highest message id that either side has used."""

    def __init__(self, outputs: dict[str, TableOutput], branch: Branch, highest_id: int) -> None:
        self._outputs, self._branch, self._fork = outputs, branch, branch.fork
        self._messages = outputs[MESSAGES]
        self._session_at = self._messages.table.position["session_id"]
        self._added = RowidSet()
        self._gained: Counter[Any] = Counter()
        self.highest_id = max(highest_id, branch.highest_id)

    def run(self, *, is_past: bool = False) -> None:
        """`is_past` means that the branch is known to be older than the store, whatever the timestamps say."""
        places = [(row.rowid, self._time(row.values), row.values[self._session_at]) for _, row in self._new()]
        places.sort(key=lambda place: place[:2])
        if places and not self._fork:
            self._make_way_for_the_past(float("-inf") if is_past else places[0][1])
        moving: dict[Any, list[Found]] = {session: [] for session in self._out_of_place(places)}
        for label, row in self._new():
            session = row.values[self._session_at]
            self._gained[session] += 1
            if session in moving:
                moving[session].append((label, row))
            else:
                self._add(self._messages, label, row)
        for session, rows in moving.items():
            # Order by id, or by time if ids repeat because two WAL generations used them.
            rows.sort(key=lambda found: found[1].rowid)
            lowest = rows[0][1].rowid
            if len({row.rowid for _, row in rows}) < len(rows):
                rows.sort(key=lambda found: self._time(found[1].values))
            self._renumber(rows, self._ours(session, min(self._fork, lowest)))
        self._count_gains()
        self._add_other_rows(set(self._gained))
        # The branch's ids mean nothing in the new store, so its lost messages can be counted but not listed.
        account, lost = self._messages.account, self._branch.lost()
        account.unnamed = None if lost is None or account.unnamed is None else account.unnamed + lost

    def _new(self) -> Iterator[Found]:
        for label, row in self._branch.messages():
            message = self._messages.named(row.values)
            # An earlier recovery may have brought it over already, under another id.
            names = [name for name in (MESSAGE_IDENTITY if row.flaw else SAME_MESSAGE) if name in message]
            twins = self._messages.having(names, [message[name] for name in names])
            if all(rowid in self._added for rowid, _ in twins):
                yield label, row

    def _make_way_for_the_past(self, began: float) -> None:
        """After a wipe, renumber the new messages. The history keeps its ids, so older copies are ancestors again."""
        first = next(self._messages.writer.having(), None)
        if first and self._time(first[1]) > began:
            for rowid in self._messages.writer.rowids():
                self._move(rowid, self._messages.writer.get((rowid,)) or [])

    def _out_of_place(self, places: list[tuple[int, float, Any]]) -> Iterator[Any]:
        """Yields the sessions whose ids are taken or would be out of time order. Hermes sorts messages by id."""
        writer, account = self._messages.writer, self._messages.account
        by_session: dict[Any, list[tuple[int, float]]] = {}
        uses = Counter(rowid for rowid, _, _ in places)
        for rowid, when, session in places:
            by_session.setdefault(session, []).append((rowid, when))
        for session, theirs in by_session.items():
            ours = [(rowid, self._time(values)) for rowid, values in self._ours(session, self._fork)]
            by_time = list(heapq.merge(theirs, ours, key=lambda place: place[1]))
            taken = (uses[rowid] > 1 or writer.get((rowid,)) or (rowid,) in account.lost for rowid, _ in theirs)
            if by_time != sorted(by_time) or any(taken):
                yield session

    def _ours(self, session: Any, after: int) -> Rows:
        rows = self._messages.having(["session_id"], [session])
        return sorted((pair for pair in rows if pair[0] > after), key=lambda pair: pair[0])

    def _add(self, output: TableOutput, label: str, row: Row) -> None:
        if output.add(label, row, older=True):
            if output is self._messages:
                self._added.add(row.rowid)
            if row.flaw:
                output.account.partial.add(output.table.key_of(row.rowid, row.values))

    def _renumber(self, theirs: list[Found], ours: Rows) -> None:
        held = [("", Row(rowid, values, b"")) for rowid, values in ours]
        for label, row in heapq.merge(theirs, held, key=lambda found: self._time(found[1].values)):
            if label:
                old, row.rowid = row.rowid, self._next_id(row.values)
                self._add(self._messages, label, row)
                self._messages.account.renumbered.append({"source": label, "from": old, "to": row.rowid})
            else:
                self._move(row.rowid, row.values)

    def _move(self, old: int, values: list[Any]) -> None:
        new = self._next_id(values)
        self._messages.writer.update((old,), values)
        self._messages.account.move(old, new)

    def _next_id(self, values: list[Any]) -> int:
        position = self._messages.table.position
        self.highest_id = values[position["id"]] = self.highest_id + 1
        if DERIVED_ID_COLUMN in position:
            values[position[DERIVED_ID_COLUMN]] = None
        return self.highest_id

    def _count_gains(self) -> None:
        """Add the branch's messages to the message count of each shared session. Hermes displays that count."""
        sessions = self._outputs.get(SESSIONS)
        at = sessions.table.position.get(COUNT_COLUMN) if sessions else None
        for session, gained in self._gained.items():
            values = sessions.writer.get((session,)) if sessions and at is not None else None
            if sessions and values and at is not None and isinstance(values[at], int):
                values[at] = min(values[at] + gained, max(values[at], len(self._ours(session, 0))))
                sessions.writer.update((session,), values)

    def _add_other_rows(self, sessions: set[Any]) -> None:
        """Add the branch's rows of other tables, except those of sessions that the store deleted after the fork."""
        for name, output in self._outputs.items():
            if name == MESSAGES or output.account.dropped or name in tables.LEDGER:
                continue
            for label, row in self._branch.rows(output):
                key, values = output.table.key_of(row.rowid, row.values), output.named(row.values)
                present = output.writer.get(key)
                if present and present != row.values and not row.flaw:
                    self._settle(output, label, row, present)
                if present or tables.is_bookkeeping(name, key):
                    continue
                if name == SESSIONS and as_time(values.get("started_at")) > self._branch.forked_at:
                    sessions.add(key[0])
                owner = key[0] if name == SESSIONS else values.get("session_id")
                if owner is None or owner in sessions:
                    row.uncertain = owner is None and bool(self._fork)
                    self._add(output, label, row)

    def _settle(self, output: TableOutput, label: str, row: Row, present: list[Any]) -> None:
        """Resolve a key that both sides have. The store's row is newer, but equal rowids may be different rows."""
        name, key = output.table.name, output.table.key_of(row.rowid, row.values)
        if name == tables.GENERATIONS and tables.is_later_generation(output.named(row.values), output.named(present)):
            output.writer.update(key, row.values)
        elif output.table.keyed_by_rowid and name != tables.VERSION:
            output.set_aside(label, row, CONFLICT)
            output.account.withheld.add(key)

    def _time(self, values: list[Any]) -> float:
        return as_time(values[self._messages.table.position["timestamp"]])


def as_time(value: Any) -> float:
    return value if isinstance(value, (int, float)) else 0.0
