"""What has the store lost since its last point? A loss that may be meant is a setback, which stays on record until the
messages are back or the operator accepts it."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ..errors import StatedbError
from ..findings import UNKNOWN, Finding, finding
from ..hermes.store import Store
from ..host import capture, files, holders
from ..next_step import advice
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from . import known, members
from .archived import shelf
from .increments import chains, parts
from .increments.chains import Chain
from .past import landmarks, losses, samples
from .past.doubts import UNREAD
from .past.formats import Landmarks, Setback, StoredMark
from .past.lineage import WENT_BACK, mark_of
from .past.losses import History
from .points import Backup, Points, points
from .snapshots import manifests

T = TypeVar("T")

_MARKS_OF_A_COPY = 3


def history(store: Store, present: Points | None = None) -> History | None:
    """Returns the store as of its last good point or, without any, as Hermes' own copies have it."""
    present = present or points(store)
    last = next((each for each in reversed(present.good) if each.landmarks), None)
    with store.account.acting():
        if not (last and last.landmarks) or members.was_given_up(store):
            return losses.of_hermes_copies(store.path) if store.has_sessions else None
        setbacks = [each for _, each in open_setbacks(present)]
        end = present.good[-1]
        seen = past_the_head(last.landmarks, end.chain) if end.chain else last.landmarks
        last = last if seen == last.landmarks else end
    head, manifest = last.chain and last.chain.head, last.snapshot
    found: History = {
        **seen,
        "copy": last.source,
        "at": min(last.until, time.time()),
        "inode": head["inode"] if head else manifest.get("inode") if manifest else None,
        "newest_at": manifest.get("newest_message_at") if manifest and "landmarks" not in manifest else None,
        "setbacks": setbacks,
        "is_replaced": False,
    }
    if store.is_files:
        found.pop("sample", None)  # its table is ours, and may be made anew at any time
    elif store.parent:
        with store.account.acting():
            inode = (holders.identity(store.path) or (0, None))[1]
            before = head.get("generation") if head else manifest.get("generation") if manifest else None
            generations = {before, files.generation(store.path)} - {None}
            is_noted = files.may_exist(_wipe_note(store, last.source))
        found["is_replaced"] = is_noted or found["inode"] not in (None, inode) or len(generations) > 1
        found["setbacks"] = [{**each, "files": [store.name]} for each in setbacks]
    else:
        found["marks"] = _without_archived(store, found)
    return found


def _without_archived(store: Store, past: History) -> list[StoredMark]:
    """Until the new file has a point of its own, the last one still has what was moved into an archive."""
    with store.account.acting():
        if past["inode"] == (holders.identity(store.path) or (0, None))[1]:
            return past["marks"]
        gone = {mark_of(0, {"session_id": name}).session: each[1] for name, each in shelf.of(store).left().items()}
    return [mark for mark in past["marks"] if mark[0] > gone.get(mark[1], 0)]


def note_wipe(store: Store, past: History) -> None:
    """A file that was emptied keeps its inode, and its counters catch up in time. Then only this note shows it."""
    with store.account.acting(), suppress(OSError):
        if not files.exists(_wipe_note(store, past["copy"])):
            files.create(_wipe_note(store, past["copy"])).close()


def _wipe_note(store: Store, copy: str) -> str:
    return os.path.join(
        store.snapshots, f".wiped-after-{zlib.crc32(os.fsencode(copy.removeprefix(store.snapshots))):08x}"
    )


def past_the_head(seen: Landmarks, chain: Chain) -> Landmarks:
    """Where a chain's head is spoiled or outdated, its increments show how far the store had come."""
    mark = parts.last_message(chain.folder, after=chain.head["last"] if chain.head else 0)
    is_further = mark and mark.id > losses.highest_id(seen)
    return {**seen, "highest_id": mark.id, "marks": [mark, *seen["marks"]]} if mark and is_further else seen


def doubts(store: Store) -> list[Finding]:
    """Returns a finding if a loss would not be seen, because the backups cannot be read."""
    present = points(store)
    is_stray = store.has_sessions and not store.is_a_profile
    if not present.unread or is_stray or (present.all and not present.hides_chains):
        return []
    remedy = advice("If the store has its conversations, run {snapshot}")
    message = f"{present.unread[-1].rstrip('.')}, so a wipe would not be seen. {remedy}"
    return [finding(UNKNOWN, "increments" if present.hides_chains else "snapshots", message, code="record_unreadable")]


def open_setbacks(present: Points) -> list[tuple[Backup, Setback]]:
    """Returns each with the backup that has it on record. Removing its copy accepts a setback too."""
    # Each manifest of 0.2.0 repeats those before it, so only the last in its folder counts.
    earlier = [each.backup for each in present.snapshots() if each.is_good and not each.position]
    outdated = set(earlier) - set({os.path.dirname(each.path): each for each in earlier}.values())
    paths, found = {each["sha256"]: each["snapshot"] for each in present.manifests}, {}
    for backup in (each for each in present.backups if each not in outdated or "known" in (each.manifest or ())):
        for setback in backup.setbacks:
            setback["copy"] = paths.get(setback.get("sha256") or "", setback["copy"])
            found[(setback["copy"], *setback.get("files", ()))] = backup, setback
    return [pair for (copy, *_), pair in found.items() if chains.named(copy) or files.may_exist(copy)]


def record(setback: Setback) -> bool:
    """Notes a setback in the backup that has the messages. Returns False if that copy is not one of ours."""
    copy = setback["copy"]
    if not (chains.named(copy) or files.exists(copy + manifests.SUFFIX)):
        return False
    with known.editing(copy) as noted:
        same = (each for each in noted["setbacks"] if each.get("files") == setback.get("files") or "traces" not in each)
        if all(each["copy"] != os.path.basename(copy) for each in same):
            noted["setbacks"].append({**setback, "copy": os.path.basename(copy)})
    return True


def settle(store: Store, built: str | None = None) -> None:
    """Ends the setbacks whose messages are in the store again. `built` is a copy of the store that an operation has
    just installed, and may have given them other ids."""
    present = points(store)
    with store.account.acting():
        for backup, setback in open_setbacks(present):
            copy = next((each.landmarks for each in present.all if each.source == setback["copy"]), None)
            marks = setback.get("marks") or (copy["marks"][:_MARKS_OF_A_COPY] if copy else [])
            if "rows" in setback:
                is_back = in_store(store, partial(samples.lacking, wanted=setback["rows"])) == []
            else:
                is_back = bool(marks) and _are_back(store, marks, built if setback["kind"] == WENT_BACK else None)
            if is_back:
                with known.editing(backup.source) as noted:
                    ended = os.path.basename(setback["copy"])
                    noted["setbacks"] = [each for each in noted["setbacks"] if os.path.basename(each["copy"]) != ended]


def _are_back(store: Store, marks: list[StoredMark], built: str | None) -> bool:
    if not (built and files.exists(built)):
        return bool(in_store(store, partial(landmarks.are_in, marks=marks)))
    with PageFile(built) as pages:
        return landmarks.are_in(Database(pages), marks, renumbered=True)


def accept(store: Store) -> list[str]:
    """Takes the store for true as it is. Returns what was open."""
    present = points(store)
    with store.account.acting():
        found = [each["evidence"] for _, each in open_setbacks(present)]
        for backup in present.backups:
            with known.editing(backup.source) as noted:
                noted["setbacks"] = []
                noted["doubts"] = [each for each in noted["doubts"] if not each["rows"] and each["kind"] != UNREAD]
    return found


def in_store(store: Store, read: Callable[[Database], T]) -> T | None:
    """Reads a few rows of the live store, under a reader's locks. Returns None if that fails."""

    def opened() -> T:
        with capture.open_live(store.path) as pages:
            return read(Database(pages))

    with store.account.acting(), suppress(StatedbError, OSError):
        return capture.frozen(store.path, opened)
    return None
