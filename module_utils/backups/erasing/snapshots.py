"""Erases from one snapshot and the chains that begin at it. They name each other by checksum, so they change as one."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import cast

from ...catalog.increments import chains, parts
from ...catalog.increments.chains import Chain
from ...catalog.past import lineage
from ...catalog.past.formats import KNOWN_FORMAT, Known, Landmarks, Setback, StoredMark
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest, ManifestFields
from ...errors import Busy, StatedbError
from ...hermes.tables import MESSAGES, OWNER_COLUMN, TIME_COLUMNS
from ...host import capture, disk, files, locks, records, rewrites
from ...host.rewrites import Rewrite
from ...sqlitefile.schema import quote
from ...writer import lean
from ...writer.connection import connect
from ..snapshots import image
from . import databases, increments
from .task import Task
from .unpacking import SnapshotUnpacker

_PATIENCE = 60


def erase(manifest: Manifest, unpacker: SnapshotUnpacker, following: Sequence[Chain], task: Task) -> None:
    path, folder = manifest["snapshot"], os.path.dirname(manifest["snapshot"])
    with rewrites.together(folder) as rewrite:
        is_known = _digests(task) <= set(manifest.get("without", ()))
        new = None if is_known else _cleared(manifest, unpacker.copy() if following else unpacker.take(), task)
        facts: dict[str, object] = {"without": sorted(_digests(task).union(manifest.get("without", ())))}
        if new and not task.dry_run:
            facts.update(_packed(_only_rows(new), manifest, rewrite))
        follows = cast(str, facts.get("sha256", manifest["sha256"]))
        changed = [each for each in following if _sift(each, new, follows, task, rewrite, unpacker)]
        if not task.dry_run and (changed or not is_known):
            with locks.on_folder(folder, _PATIENCE) as is_alone:
                if not is_alone:
                    raise Busy(f"Another run is writing to {folder}.", code="busy")
                _describe(manifest, facts, task, rewrite)
                rewrite.commit()
    task.done(path, is_changed=bool(new))
    for chain in following:
        task.done(chain.folder, is_changed=chain in changed)


def _cleared(manifest: Manifest, copy: str, task: Task) -> str | None:
    """Returns the unpacked copy without their rows, or None if the snapshot can stay as it is."""
    if databases.is_a_store(copy):
        has_only_rows = manifest["kind"] == manifests.LEAN or manifest.get("has_only_rows")
        if databases.remove_rows(copy, task) or not (has_only_rows or _is_from_before(manifest, copy, task)):
            return copy
    files.remove(copy)
    return None


def _is_from_before(manifest: Manifest, copy: str, task: Task) -> bool:
    """Free pages can have text without its id, and a clock can be wrong. So the time, the ids of the messages and the
    file's bytes must all agree."""
    at, highest = manifests.taken_at(manifest), manifest.get("highest_message_id")
    began = [task.beginnings.get(each) for each in task.ids]
    is_older = highest is not None and all(each and at < each.at and highest < each.message_id for each in began)
    return is_older and not task.is_in_file(copy)


def _only_rows(copy: str) -> str:
    """Search would be most of the work, for each snapshot, and every restore builds it anyway."""
    disk.require(os.path.dirname(copy), files.size(copy), "a copy without those conversations")
    lean.build(copy, copy + ".new", for_increments=True)
    capture.replace_copy(copy + ".new", copy)
    return copy


def _packed(new: str, manifest: Manifest, rewrite: Rewrite) -> dict[str, object]:
    """Returns the fields of the manifest that change."""
    draft, column = rewrite.draft(), TIME_COLUMNS[MESSAGES]
    disk.require(os.path.dirname(draft), manifest["size"], "a snapshot")
    image.pack(new, draft)
    rewrite.put(draft, manifest["snapshot"])
    facts = {"size": files.size(draft), "sha256": files.sha256(draft), "state_sha256": files.sha256(new)}
    with closing(connect(new)) as connection:
        execute = connection.execute
        counts = {name: execute(f"SELECT count(*) FROM {quote(name)}").fetchone()[0] for name in manifest["counts"]}
        first, last = (
            execute(f"SELECT id, {column} FROM {MESSAGES} ORDER BY id {order} LIMIT 1").fetchone()
            for order in ("ASC", "DESC")
        )
    is_dated = [bool(each and isinstance(each[1], (int, float))) for each in (first, last)]
    return {
        **facts,
        "counts": counts,
        "first_message": {"id": first[0], "at": first[1]} if is_dated[0] else None,
        "newest_message_at": last[1] if is_dated[1] else None,
        "has_only_rows": True,
        "search": "none",
    }


def _sift(
    chain: Chain, new: str | None, follows: str, task: Task, rewrite: Rewrite, unpacker: SnapshotUnpacker
) -> bool:
    if chain.is_too_new:
        raise StatedbError(f"{chain.folder} is of a later release of statedb.", code="record_too_new")
    found = increments.intact(parts.in_folder(chain.folder), task)
    if not (new or increments.may_name_them(found, task)):
        return False
    old = unpacker.take()
    if not databases.is_a_store(old):
        return False
    mark = rewrite.mark()
    sifted = increments.sift(old, found, follows if new else None, task, rewrite)
    if task.dry_run or not sifted.is_changed:
        rewrite.back_to(mark)
        return sifted.is_changed
    if new:
        disk.require(unpacker.scratch, files.size(new), "a trial of the increments")
        files.copy(new, old)
    increments.read_back(old if new else unpacker.take(), follows, sifted)
    rewrite.remove(chain.path(chains.HASHES))  # the job makes them again
    if head := chain.head:
        seen = _without(head["landmarks"], task)
        rewrite.put_json(chain.path(chains.HEAD), {**head, "snapshot_sha256": follows, "landmarks": seen})
    try:
        record = records.read(chain.path(chains.KNOWN), Known, KNOWN_FORMAT)
    except records.BadRecord:  # it has no text
        record = None
    if record and record["setbacks"]:
        rewrite.put_json(chain.path(chains.KNOWN), {**record, "setbacks": _still_open(record["setbacks"], task)})
    return True


def _describe(old: Manifest, facts: dict[str, object], task: Task, rewrite: Rewrite) -> None:
    """The manifests are read again, under the lock. Those of 0.2.0 name earlier snapshots by their checksums."""
    for each in manifests.in_folder(os.path.dirname(old["snapshot"]), None)[0]:
        path = each["snapshot"] + manifests.SUFFIX
        before, after = manifests.read(path), manifests.read(path)
        assert after
        if each["snapshot"] == old["snapshot"]:
            after.update(cast(ManifestFields, facts))
            if "landmarks" in after:
                after["landmarks"] = _without(after["landmarks"], task)
            if "known" in after:
                after["known"]["setbacks"] = _still_open(after["known"]["setbacks"], task)
        for setback in (*after.get("setbacks", ()), *(after["known"]["setbacks"] if "known" in after else ())):
            if setback.get("sha256") == old["sha256"]:
                setback["sha256"] = cast(str, facts.get("sha256", old["sha256"]))
        if after != before:
            rewrite.put_json(path, after)


def _without(seen: Landmarks, task: Task) -> Landmarks:
    """A sampled message that is in neither the store nor the backup must not look lost."""
    found: Landmarks = {**seen, "marks": _of_others(seen["marks"], task)}
    return {**found, "earlier": _of_others(seen["earlier"], task)} if "earlier" in seen else found


def _still_open(setbacks: list[Setback], task: Task) -> list[Setback]:
    """An erased message never comes back, so a setback must not wait for it."""
    return [{**each, "marks": _of_others(each["marks"], task)} if "marks" in each else each for each in setbacks]


def _of_others(marks: Iterable[StoredMark], task: Task) -> list[StoredMark]:
    theirs = {lineage.mark_of(0, {OWNER_COLUMN: each}).session for each in task.ids}
    return [each for each in marks if each[1] not in theirs]


def _digests(task: Task) -> set[str]:
    return {hashlib.sha256(each.encode()).hexdigest()[:16] for each in task.ids}
