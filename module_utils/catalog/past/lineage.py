"""Decides how a store is related to a copy. The probe, the watchdogs and salvage all use this.

Hermes assigns each message id once, and pruning only removes rows. So within one line of descent an id always means the
same message, and the counter never falls. Nothing here reads the clock, or orders messages by their time.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

SAME_LINE = "same_line"  # the store is the copy, or a later state of it
WENT_BACK = "went_back"  # they share a past, but the copy has messages that the store never had
WIPED = "wiped"  # the store was started afresh after the copy was made
ANOTHER_STORE = "another_store"

_TEXT_START = 200


class Mark(NamedTuple):
    """A fingerprint that identifies a message without revealing its text. None means that a value is unknown."""

    id: int
    session: int | None = None
    at: float | None = None
    text: int | None = None


class Later(NamedTuple):
    identity: object  # the instance id that later Hermes releases give each new store
    counter: int | None  # the highest message id ever assigned
    find: Callable[[int], Mark | None]


class Earlier(NamedTuple):
    identity: object
    counter: int | None
    marks: Iterable[Mark]  # of all its messages or a sample, the highest id first


class Relation(NamedTuple):
    kind: str
    fork: int = 0  # the highest id of a message that both have


def relate(store: Later, copy: Earlier, is_own: Callable[[], bool] = lambda: True) -> Relation:
    """`is_own` says whether the copy was ever at this store's path. It is called only if they share no message."""
    strayed = False
    for mark in copy.marks:
        same = is_same(store.find(mark.id), mark)
        if same:
            return Relation(WENT_BACK if strayed else SAME_LINE, mark.id)
        strayed |= same is False or (store.counter is not None and mark.id > store.counter)
    strayed |= store.counter is not None and store.counter < (copy.counter or 0)
    if store.identity is not None and store.identity == copy.identity:
        return Relation(WENT_BACK if strayed else SAME_LINE)
    if not is_own():
        return Relation(ANOTHER_STORE)
    is_pruned = not strayed and None in (store.identity, copy.identity)  # of all the messages that they shared
    return Relation(SAME_LINE if is_pruned else WIPED)


def mark_of(rowid: int, message: Mapping[str, Any]) -> Mark:
    session, at, text = (message.get(name) for name in ("session_id", "timestamp", "content"))
    return Mark(
        rowid,
        _checksum(session) if isinstance(session, (str, bytes)) else None,
        at if isinstance(at, (int, float)) and math.isfinite(at) else None,
        # Sixteen bits, so that not even a short text can be guessed from it.
        _checksum((len(text), text[:_TEXT_START])) & 0xFFFF if text and isinstance(text, (str, bytes)) else None,
    )


def _checksum(value: object) -> int:
    return zlib.crc32(ascii(value).encode())


def is_same(ours: Mark | None, theirs: Mark) -> bool | None:
    if not ours:
        return None
    pairs = ((ours.session, theirs.session), (ours.at, theirs.at))
    agree = [one == other for one, other in pairs if one is not None and other is not None]
    if not agree:
        return None
    # If the text is the same, one differing value is damage or a correction, not another message.
    return all(agree) or (any(agree) and ours.text is not None and ours.text == theirs.text)
