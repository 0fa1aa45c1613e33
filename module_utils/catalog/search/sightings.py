"""Follows conversations through increments, and keeps for each the best point to get it back from."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...hermes.tables import MESSAGES, SESSIONS
from ...writer import edits
from ..increments import parts
from ..increments.formats import IncrementHeader
from .contents import COLUMNS, Contents, Conversation, Values
from .words import Words

_TABLES = tuple(
    edits.to_line(edit).partition(b",[")[0] + b","
    for table in (MESSAGES, SESSIONS)
    for edit in (edits.Edit(table, (), None), edits.Edit(table, (), {}), edits.Edit(table, (), {}, is_patch=True))
)


class Whereabouts(NamedTuple):
    """A point, as a search knows it."""

    order: tuple[int, int]
    source: str  # by this name it is restored
    at: float
    problem: str | None = None  # why it cannot be restored


class Sighting(NamedTuple):
    conversation: Conversation
    point: Whereabouts
    is_torn: bool  # the point was taken while messages of it were being deleted

    @property
    def rank(self) -> tuple[object, ...]:
        """A later point is better, unless it has only what a deletion has left."""
        is_restorable = not self.point.problem and bool(self.conversation.heading)
        return is_restorable, bool(self.conversation.messages), not self.is_torn, self.point.order


class RowChange(NamedTuple):
    table: str
    rowid: int
    values: Values | None  # None deletes the row
    is_patch: bool


class Sightings:
    """The best one of each conversation that has all the words."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.best: dict[str, Sighting] = {}

    def note(self, name: str, conversation: Conversation, point: Whereabouts, is_torn: bool = False) -> None:
        if (conversation.heading or conversation.messages) and conversation.words == self.words.all:
            new, old = Sighting(conversation, point, is_torn), self.best.get(name)
            if not old or old.rank < new.rank:
                self.best[name] = new._replace(conversation=conversation.copy())

    def note_all(self, contents: Contents, point: Whereabouts) -> None:
        for name, conversation in contents.conversations.items():
            self.note(name, conversation, point)


class Follower:
    """Applies the increments of one chain. A conversation is noted just before it changes, and at the end."""

    def __init__(self, contents: Contents, sightings: Sightings) -> None:
        self.contents, self._sightings = contents, sightings
        self.header: IncrementHeader | None = None  # the last one
        self.renamed: dict[int, int] = {}  # by a conversation's rowid, the increment that last changed its heading
        self._number = 0
        self._changed: dict[str, int] = {}
        self._shrunk: dict[str, int] = {}
        self._last: Whereabouts | None = None
        self._last_exact: Whereabouts | None = None
        contents.before_change = self._before_change

    def follow(
        self,
        increments: Iterable[tuple[IncrementHeader, Iterable[bytes]]],
        point_of: Callable[[IncrementHeader], Whereabouts],
    ) -> None:
        for header, lines in increments:
            point = point_of(header)
            if point.problem and self._last and not self._last.problem:
                self.finish()
                self._last_exact = None
            self._number = header["number"]
            for change in changes_in(lines):
                self._apply(change)
            self.header, self._last = header, point
            if header["state"] == parts.EXACT:
                self._last_exact = point

    def finish(self) -> None:
        is_cut_short = self._last and self._last.order[1] != self._number
        for name in self.contents.conversations:
            if not (is_cut_short and self._changed.get(name) == self._number):
                self._note(name)

    def _apply(self, change: RowChange) -> None:
        contents, (table, rowid, values, is_patch) = self.contents, change
        if table == SESSIONS:
            heading = None if values is None else contents.heading_after(rowid, values, is_patch)
            if heading != contents.headings.get(rowid):
                self.renamed[rowid] = self._number
                contents.set_heading(rowid, heading)
        elif values is None:
            contents.delete_message(rowid)
        else:
            contents.put_message(rowid, values, is_patch)

    def _before_change(self, name: str, loses: bool) -> None:
        if self._changed.get(name) != self._number:
            self._note(name)
            self._changed[name] = self._number
        if loses:
            self._shrunk[name] = self._number

    def _note(self, name: str) -> None:
        """An increment that is not exact serves only for a conversation that no exact one has just so."""
        exact = self._last_exact.order[1] if self._last_exact else 0
        point = self._last_exact if exact and self._changed.get(name, 0) <= exact else self._last
        if point:
            self._sightings.note(name, self.contents.conversations[name], point, self._shrunk.get(name, 0) > exact)


def changes_in(lines: Iterable[bytes]) -> Iterator[RowChange]:
    for line in lines:
        if line.startswith(_TABLES):
            verb, table, key, *rest = json.loads(line)
            values = {name: _plain(rest[0][name]) for name in rest[0].keys() & COLUMNS} if rest else None
            yield RowChange(table, key[0], values, verb == "patch")


def _plain(value: object) -> object:
    return bytes.fromhex(*value.values()) if isinstance(value, dict) else value
