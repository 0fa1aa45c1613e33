"""The result of a search. It is never stored. docs/how-to/find-a-conversation.md describes it."""

from __future__ import annotations

from typing import TypedDict

FORMAT = 1


class LastPoint(TypedDict):
    name: str
    at: float
    problem: str | None  # why the conversation cannot be restored from it


class FoundConversation(TypedDict):
    id: str
    title: str | None
    excerpt: str | None
    started_at: float | None
    last_message_at: float | None
    messages: int
    in_store: bool | None  # None if the store cannot be read there
    archived: bool  # the store lacks it because it is in an archive
    words_in_store: bool | None
    last_point: LastPoint | None
    restore: str | None


class SearchResult(TypedDict):
    format: int
    path: str
    conversations: list[FoundConversation]
    total: int
    points: int
    not_checked: list[str]  # what should have been searched, and could not be
    not_searched: list[str]  # where else a conversation may be
    notes: list[str]
