"""Compares a store with its earlier state, to detect that it was wiped, went back in time or was emptied."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypedDict

from ...errors import Unreadable
from ...findings import DAMAGED, WIPED, Advisory, Finding, finding
from ...hermes import homes
from ...next_step import advice
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from . import doubts, landmarks, lineage, samples
from .formats import Landmarks, Setback, StoredMark

EMPTIED = "emptied"
MEMORY_EMPTIED, JOBS_VANISHED, HOME_LOST = "memory_emptied", "cron_jobs_vanished", "files_lost"
HEADLINES = {
    doubts.UNREAD: "a loss may have gone unreported",
    lineage.WENT_BACK: "the store has gone back",
    EMPTIED: "many recent messages have been deleted",
    MEMORY_EMPTIED: "a memory file has been emptied",
    JOBS_VANISHED: "cron jobs have vanished",
    HOME_LOST: "Hermes' files went with the home",
}

_COPIES_READ = 3
# Hermes prunes conversations that have been idle for 90 days, or for the period that it is configured with.
_TOO_YOUNG_TO_PRUNE = 28 * 86400
_NEARLY_ALL = 0.9


class _Replaced(TypedDict, total=False):
    is_replaced: bool  # another file has been seen in its place since


class History(Landmarks, _Replaced):
    """The landmarks of a store's last point."""

    copy: str
    at: float
    inode: int | None
    newest_at: float | None  # set only from a manifest that has no landmarks
    setbacks: list[Setback]  # those that are on record and still open


class Judgement(NamedTuple):
    findings: list[Finding]
    setbacks: list[Setback]
    new: Setback | None = None  # the last of them, if it has happened since the last point


def of_hermes_copies(path: str) -> History | None:
    """Returns the history shown by the newest few copies that Hermes itself made of this store."""
    found = []
    for copy in homes.own_copies(path)[-_COPIES_READ:]:
        with suppress(OSError, Unreadable), PageFile(copy) as pages:
            # Without its first page, finding the schema would mean reading the whole file.
            seen = landmarks.look(Database(pages)) if pages.node(1) else None
            if seen and seen["marks"]:
                seen["highest_id"] = max(seen["highest_id"] or 0, seen["marks"][0][0])
                found.append(of_landmarks(seen, copy, os.path.getmtime(copy)))
    return max(found, key=highest_id, default=None)


def of_landmarks(seen: Landmarks, copy: str, at: float) -> History:
    return History(**landmarks.kept(seen), copy=copy, at=at, inode=None, newest_at=None, setbacks=[], is_replaced=False)


def highest_id(history: Landmarks | None) -> int:
    return (history["highest_id"] or 0) if history else 0


def judge(seen: landmarks.Look | None, history: History | None, found: Sequence[Finding] = ()) -> Judgement:
    """A store that has lost its whole past, or most of its ids, is wiped. A smaller loss may be intended, so it is only
    a setback. `found` holds the store's other findings."""
    if not history or not seen:
        return Judgement([], history["setbacks"] if history else [])
    if "sample" in history:
        return _judge_another(seen, history, found)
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
    if kind == lineage.SAME_LINE and not is_damaged and (deleted := _deleted_in_bulk(seen, history)):
        kind, evidence = EMPTIED, f"{deleted}, and Hermes prunes only old ones"
    if kind == lineage.SAME_LINE or any(each["copy"] == history["copy"] for each in history["setbacks"]):
        return Judgement([], history["setbacks"])
    there = set(landmarks.marks_of(seen["found"]))
    lost = [each for each in landmarks.marks_of(history["marks"]) if each not in there]
    marks: list[StoredMark] = [each for each in lost if kind == EMPTIED or each.id > relation.fork]
    new = Setback(kind=kind, evidence=evidence, copy=history["copy"], marks=marks)
    return Judgement([], [*history["setbacks"], new], new)


def _judge_another(seen: landmarks.Look, history: History, found: Sequence[Finding]) -> Judgement:
    """Any row of another database may be changed or deleted, so a loss also needs a sign of a fresh start."""
    before, now, is_damaged = history["sample"], seen.get("sample"), any(each["verdict"] == DAMAGED for each in found)
    sampled = {(name, rowid, checksum) for name, rowid, checksum in before["rows"]}
    lost = sampled & {(name, rowid, checksum) for name, rowid, checksum in seen.get("lacking", ())}
    if not (now and lost) or is_damaged:
        return Judgement([], history["setbacks"])
    fallen = samples.fallen(now, before)
    has_restarted = fallen or now["commits"] < before["commits"] or history.get("is_replaced")
    # A new file can have rows that its program always begins with, in tables of their own.
    bare = {each[0] for each in lost} - {each[0] for each in sampled - lost}
    if has_restarted and 2 * sum(each[0] in bare for each in lost) >= len(sampled):
        evidence = f"it was made anew, and lacks the rows that it had in {', '.join(sorted(bare))}"
        return Judgement([finding(WIPED, "history", evidence, code="history_replaced")], history["setbacks"])
    if not fallen or any(each["copy"] == history["copy"] for each in history["setbacks"]):
        return Judgement([], history["setbacks"])
    rows = [each for each in sorted(lost) if each[0] in fallen and each[1] > now["counters"].get(each[0], 0)]
    new = Setback(
        kind=lineage.WENT_BACK, evidence=f"the ids of {', '.join(fallen)} have fallen", copy=history["copy"], rows=rows
    )
    return Judgement([], [*history["setbacks"], new], new) if rows else Judgement([], history["setbacks"])


def advisory(setback: Setback) -> Advisory:
    return {"check": setback["kind"], "message": f"{HEADLINES[setback['kind']]}: {explain(setback)}"}


def explain(setback: Setback) -> str:
    merge = advice("To bring them back, run {restore}.", merge=True, restore_from=setback["copy"])
    if setback["kind"] == HOME_LOST:
        merge = advice("To bring them back, run {recover}.")
    elif "traces" in setback:
        merge = advice("To bring it back, run {restore}.", files=setback["files"], restore_from=setback["copy"])
    elif "files" in setback:
        merge = advice(
            "To bring them back, run {restore}.", merge=True, files=setback["files"], restore_from=setback["copy"]
        )
    accept = advice("If this was meant, run {snapshot}", snapshot_accept=True)
    if setback["kind"] == doubts.UNREAD:
        return f"{setback['evidence']}, so its increments are kept. " + advice(
            "If the store lacks nothing, run {snapshot}", snapshot_accept=True
        )
    what = "it" if setback["kind"] == MEMORY_EMPTIED else "them"
    return f"{setback['evidence']}. {setback['copy']} has {what}, and is kept. {merge} {accept}"


def _deleted_in_bulk(seen: landmarks.Look, history: History) -> str | None:
    """Says what is gone, if that includes several recent conversations. Pruning or deleting one does not count."""
    if seen["highest_id"] is None:
        return None
    ours, theirs = landmarks.marks_of([*seen["marks"], *seen["found"]]), landmarks.marks_of(history["marks"])
    young_since, reached = history["at"] - _TOO_YOUNG_TO_PRUNE, highest_id(history)
    nearly_all = f"nearly all messages up to id {reached} are gone"
    if history["newest_at"] is not None:
        return nearly_all if history["newest_at"] > young_since and all(mark.id > reached for mark in ours) else None
    # Compare conversations, not ids, since Hermes can store a conversation again under new ids.
    left = {mark.session for mark in ours}
    # Each mark stands for all the ids between it and the next lower mark.
    shares = {mark: mark.id - below.id for mark, below in zip(theirs, theirs[1:])}
    gone = [mark for mark in shares if mark.session not in left]
    young = {mark.session for mark in gone if (mark.at or 0) > young_since}
    if len(young) > 1 and sum(shares[mark] for mark in gone) >= _NEARLY_ALL * sum(shares.values()):
        return nearly_all
    ended = young.intersection(seen["ended"])
    return f"at least {len(ended)} recent conversations are gone" if len(ended) >= landmarks.SEVERAL else None
