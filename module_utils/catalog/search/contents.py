"""What a search needs to know of one state of a store: its conversations, and which of the words each has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from .words import Words, as_text, said_in

SEARCHED = ("content", "tool_calls", "tool_name")
COLUMNS = frozenset({*SEARCHED, "session_id", "timestamp", "id", "title", "started_at"})

_MOST_EXCERPTS = 4
_YEAR_3000 = 32503680000

Values = Mapping[str, object]


class Heading(NamedTuple):
    """The part of a conversation's row that is shown."""

    id: str
    title: str | None
    started_at: float | None


class _Owned(NamedTuple):
    """A message's conversation, and the words in each of its `SEARCHED` columns."""

    id: str
    words: tuple[int, ...]


@dataclass
class Conversation:
    heading: Heading | None = None  # None if only its messages are there
    in_heading: int = 0
    messages: int = 0
    last_message_at: float | None = None
    matches: dict[int, int] = field(default_factory=dict)  # how many values have each set of words
    excerpts: dict[tuple[int, int], tuple[int, str]] = field(default_factory=dict)  # by message and column

    @property
    def words(self) -> int:
        return reduce(or_, self.matches, self.in_heading)

    @property
    def excerpt(self) -> str | None:
        """That of the message with the most words."""
        return max(self.excerpts.values(), key=lambda each: bin(each[0]).count("1"), default=(0, None))[1]

    def copy(self) -> Conversation:
        return replace(self, matches=dict(self.matches), excerpts=dict(self.excerpts))


class Contents:
    """It takes the same edits as a store. `before_change` gets the id of a conversation that is about to change, and
    whether it will lose a message."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self.conversations: dict[str, Conversation] = {}
        self.headings: dict[int, Heading] = {}
        self.messages: dict[int, _Owned] = {}
        self.before_change: Callable[[str, bool], None] = lambda *_: None
        self._shared = cache(_Owned)  # most messages of a conversation are alike

    def copy(self) -> Contents:
        other = Contents(self._words)
        other.conversations = {name: each.copy() for name, each in self.conversations.items()}
        other.headings, other.messages = dict(self.headings), dict(self.messages)
        return other

    def heading_after(self, rowid: int, values: Values, is_patch: bool) -> Heading | None:
        old = self.headings.get(rowid) if is_patch else None
        values = {**old._asdict(), **values} if old else values
        name, title = as_text(values.get("id")), as_text(values.get("title"))
        return Heading(name, title or None, _time(values.get("started_at"))) if name else None

    def set_heading(self, rowid: int, new: Heading | None) -> None:
        """A rowid is used again, so one edit can end a conversation and begin another."""
        old = self.headings.pop(rowid, None)
        if old and old != new and self.conversations[old.id].heading is old:
            ended = self._changing(old.id)
            ended.heading, ended.in_heading = None, 0
        if new:
            self.headings[rowid] = new
            conversation = self.conversations[new.id] if new == old else self._changing(new.id)
            conversation.heading = new
            conversation.in_heading = self._words.within(new.title or "") | self._words.equal_to(new.id)

    def put_message(self, rowid: int, values: Values, is_patch: bool = False) -> None:
        old = self.messages.get(rowid)
        if is_patch and not old:
            return
        kept = old if is_patch else None
        name = kept.id if kept and "session_id" not in values else as_text(values.get("session_id"))
        if old and old.id != name:
            self.delete_message(rowid)
            old = None
        conversation, found = self._changing(name), [0] * len(SEARCHED)
        for at, column in enumerate(SEARCHED if self._words.all else ()):
            if old and kept and column not in values:
                found[at] = old.words[at]
                continue
            if old:
                _forget(conversation, (rowid, at), old.words[at])
            text = said_in(values[column], is_json=column == "tool_calls") if values.get(column) else ""
            found[at] = words = self._words.within(text) if text else kept.words[at] if kept and not old else 0
            if text and words and (len(conversation.excerpts) < _MOST_EXCERPTS or words not in conversation.matches):
                conversation.excerpts[rowid, at] = words, self._words.excerpt(text)
            if words:
                conversation.matches[words] = conversation.matches.get(words, 0) + 1
        conversation.messages += not old
        if at_time := _time(values.get("timestamp")):
            conversation.last_message_at = max(at_time, conversation.last_message_at or 0)
        self.messages[rowid] = self._shared(name, tuple(found))

    def delete_message(self, rowid: int) -> None:
        if old := self.messages.pop(rowid, None):
            conversation = self._changing(old.id, loses=True)
            conversation.messages -= 1
            if not conversation.messages:
                conversation.last_message_at = None
            for at, words in enumerate(old.words):
                _forget(conversation, (rowid, at), words)

    def _changing(self, name: str, *, loses: bool = False) -> Conversation:
        if name not in self.conversations:
            self.conversations[name] = Conversation()
        self.before_change(name, loses)
        return self.conversations[name]


def _forget(conversation: Conversation, place: tuple[int, int], words: int) -> None:
    if words:
        conversation.excerpts.pop(place, None)
        conversation.matches[words] -= 1
        if not conversation.matches[words]:
            del conversation.matches[words]


def _time(value: object) -> float | None:
    return value if isinstance(value, (int, float)) and 0 < value < _YEAR_3000 else None
