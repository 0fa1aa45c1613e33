"""Compares a store with its earlier state, to detect that it was wiped, went back in time or was emptied."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ...errors import Unreadable
from ...findings import DAMAGED, WIPED, Advisory, Finding, finding
from ...hermes import homes
from ...next_step import advice
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from . import landmarks, lineage
from .formats import Landmarks, Setback

EMPTIED = "emptied"
HEADLINES = {lineage.WENT_BACK: "the store has gone back", EMPTIED: "most messages have been deleted"}

_COPIES_READ = 3
# Hermes prunes conversations that have been idle for 90 days, or for the period that it is configured with.
_TOO_YOUNG_TO_PRUNE = 28 * 86400
_NEARLY_ALL = 0.9


class History(Landmarks):
    """The landmarks of the copy of a store that has the highest message id."""

    copy: str
    sha256: str | None
    newest_at: float | None  # set only from a manifest that has no landmarks
    setbacks: list[Setback]  # setbacks that happened before that copy was made


class Judgement(NamedTuple):
    findings: list[Finding]
    setbacks: list[Setback]


def of_hermes_copies(path: str) -> History | None:
    """Returns the history shown by the newest few copies that Hermes itself made of this store."""
    found = []
    for copy in homes.own_copies(path)[-_COPIES_READ:]:
        with suppress(OSError, Unreadable), PageFile(copy) as pages:
            # Without its first page, finding the schema would mean reading the whole file.
            seen = landmarks.look(Database(pages)) if pages.node(1) else None
            if seen and seen["marks"]:
                seen["highest_id"] = max(seen["highest_id"] or 0, seen["marks"][0][0])
                found.append(of_landmarks(seen, copy))
    return max(found, key=highest_id, default=None)


def of_landmarks(seen: Landmarks, copy: str) -> History:
    return {**landmarks.kept(seen), "copy": copy, "sha256": None, "newest_at": None, "setbacks": []}


def highest_id(history: Landmarks | None) -> int:
    return (history["highest_id"] or 0) if history else 0


def judge(seen: landmarks.Look | None, history: History | None, found: Sequence[Finding] = ()) -> Judgement:
    """A store that has lost its whole past, or most of its ids, is wiped. A smaller loss may be intended, so it is only
    a setback. `found` holds the store's other findings."""
    if not history or not seen:
        return Judgement([], history["setbacks"] if history else [])
    relation, ours, theirs = landmarks.relate(seen, history), seen["highest_id"], highest_id(history)
    has_fallen = ours is not None and ours < theirs
    if has_fallen:
        evidence = f"message ids have fallen to {ours}; they had reached {theirs}"
    elif relation.fork:
        evidence = f"after message {relation.fork}, it has other messages than it had"
    else:
        evidence = f"it has none of the messages that it had up to id {theirs}, and is a new store"
    if relation.kind == lineage.WIPED or (ours is not None and ours * 2 < theirs):
        wiped = finding(WIPED, "history", evidence, code="ids_fell" if has_fallen else "history_replaced")
        return Judgement([wiped], history["setbacks"])
    kind = relation.kind
    # In a damaged store, a message that cannot be found may still be there.
    is_damaged = any(each["verdict"] in (DAMAGED, WIPED) for each in found)
    if kind == lineage.SAME_LINE and not is_damaged and _was_emptied(seen, history):
        kind, evidence = EMPTIED, f"nearly all messages up to id {theirs} are gone, and Hermes prunes only old ones"
    if kind == lineage.SAME_LINE:
        return Judgement([], history["setbacks"])
    new = Setback(kind=kind, evidence=evidence, copy=history["copy"], sha256=history["sha256"])
    return Judgement([], [*history["setbacks"], new])


def advisory(setback: Setback) -> Advisory:
    return {"check": setback["kind"], "message": f"{HEADLINES[setback['kind']]}: {explain(setback)}"}


def explain(setback: Setback) -> str:
    copy = setback["copy"]
    kept, name = (" and is kept out of rotation", os.path.basename(copy)) if setback["sha256"] else ("", copy)
    remedy = advice("To bring them back, run {restore}.", merge=True, restore_from=name)
    return f"{setback['evidence']}. {copy} has them{kept}. {remedy} If this was meant, remove that file"


def _was_emptied(seen: landmarks.Look, history: History) -> bool:
    """True if nearly all messages are gone, recent ones too. Pruning or deleting one conversation does not count."""
    if seen["highest_id"] is None:
        return False
    ours, theirs = landmarks.marks_of([*seen["marks"], *seen["found"]]), landmarks.marks_of(history["marks"])
    young_since = time.time() - _TOO_YOUNG_TO_PRUNE
    if history["newest_at"] is not None:
        return history["newest_at"] > young_since and all(mark.id > highest_id(history) for mark in ours)
    # Compare conversations, not ids, since Hermes can store a conversation again under new ids.
    left = {mark.session for mark in ours}
    # Each mark stands for all the ids between it and the next lower mark.
    shares = {mark: mark.id - below.id for mark, below in zip(theirs, theirs[1:])}
    gone = [mark for mark in shares if mark.session not in left]
    young = {mark.session for mark in gone if (mark.at or 0) > young_since}
    return len(young) > 1 and sum(shares[mark] for mark in gone) >= _NEARLY_ALL * sum(shares.values())
