"""Takes snapshots. Each is consistent under live writes, and is checked before it gets its final name."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ... import findings
from ...catalog import checks, history, known, labels, members
from ...catalog.archived import shelf
from ...catalog.past import landmarks, losses
from ...catalog.past.doubts import REWRITTEN
from ...catalog.past.formats import Doubt, Landmarks
from ...catalog.past.losses import History
from ...catalog.points import Points, in_folders, points
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest, ManifestFields, Position
from ...catalog.snapshots.manifests import FULL, LEAN
from ...errors import Busy, NoSpace, StatedbError
from ...findings import HEALTHY, RELEASE, SEARCH_DAMAGED, STALE_HANDLES, UNKNOWN
from ...health import handles
from ...hermes.store import Store
from ...host import disk, files, holders, locks
from ...next_step import advice, step
from ...quantities import size_text
from ...text import counted
from .. import moving
from .image import Image

_PATIENCE = 60


class Unsound(StatedbError):
    """The store failed its check, so it gets no snapshot."""

    code = "store_unsound"


class Saved(Manifest):
    changed: bool
    warnings: list[str]


class Summarised(Saved):
    summary: str


class Before(NamedTuple):
    """What a snapshot needs to know of the store's backups. It is read before the store is."""

    history: History | None
    position: Position
    altered: list[Doubt]
    stale: list[str]  # a message for each process that writes to deleted files, which the file alone cannot show
    remembered: Landmarks | None = None  # the marks of `history`, which outlast a new start
    after_operation: bool = False
    starts_over: bool = False
    archived: int = 0  # the messages that have been moved into archives


def before(store: Store) -> Before:
    present, found = points(store), handles.judge(holders.scan(store.path))
    stale = [each["message"] for each in found if each["verdict"] == STALE_HANDLES]
    past = history.history(store, present)
    remembered, archived = past and landmarks.kept(past, past), shelf.messages_left(store)
    return Before(past, present.next_position(), checks.altered(present), stale, remembered, archived=archived)


def snapshot(
    store: Store, *, lean: bool = False, dry_run: bool = False, label: str | None = None, accept: bool = False
) -> Summarised:
    """With `accept`, the store is taken for true as it is: what it has lost, and what has changed in it, was meant."""
    label = None if label is None else labels.checked(label)
    if not dry_run and disk.file_size(store.path):
        moving.make_ready(store)
    past, last = before(store), checks.last_increment(store)
    if accept:
        past = past._replace(history=None, altered=[], starts_over=True)
    result = store.runtime.call(take, store.path, store.snapshots, LEAN if lean else FULL, past, label, dry_run=dry_run)
    if not (dry_run or result.get("suspect")):
        result["warnings"] += [f"accepted: {each}" for each in history.accept(store)] if accept else []
        history.settle(store)
        if result["changed"] and members.was_given_up(store):
            members.take_up(store)
        # A full snapshot is made from a copy that has had every check.
        if result["changed"] and not (lean or result["warnings"]):
            checks.note(store, last, [])
    result.pop("landmarks", None)
    verb = "unchanged since" if not result["changed"] else "would write" if dry_run else "wrote"
    line = f"{verb} {result['snapshot']}"
    if result["counts"]:
        line += f" ({', '.join(counted(count, name) for name, count in result['counts'].items())})"
    if label:
        line += f", pinned as {label!r}"
    return {**result, "summary": "; ".join([line, *result["warnings"]])}


def after_an_operation(store: Store, *, starts_over: bool, has_other_rows: bool = True) -> None:
    """Begins a new history, since the operator knows what the new store lacks."""
    moving.make_ready(store)
    past = before(store)._replace(history=None, stale=[], after_operation=has_other_rows, starts_over=starts_over)
    store.runtime.call(take, store.path, store.snapshots, FULL, past)


def take(path: str, dest: str, kind: str, past: Before, label: str | None = None, *, dry_run: bool = False) -> Saved:
    """The part of `snapshot` that runs as the Hermes user, under Hermes' interpreter."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        raise StatedbError(
            f"{path} is missing or empty, so no snapshot was taken.",
            step("Check the path, or run {health}."),
            code="store_missing",
        )
    moving.require_no_file(dest)
    if not dry_run:
        files.make_folder(dest)
    with disk.scratch(disk.work_folder(path) if dry_run else dest) as scratch:
        image = Image(path, scratch, past.history, past.altered, lean_only=kind == LEAN)
        series = Series(image, dest, kind, past, dry_run, label=label)
        return series.prepare() or series.save()


@dataclass
class Series:
    """The snapshots of one kind in one folder, and the image that may become the next one."""

    image: Image
    dest: str
    kind: str
    past: Before
    dry_run: bool = False
    max_bytes: int | None = None
    label: str | None = None

    def prepare(self) -> Saved | None:
        """Call this before the image is checked. Returns the latest snapshot if no new one is needed."""
        if self.kind == LEAN:
            self.image.prepare_lean()
            return None
        same = self._same(self.image.state)
        if not same:
            self.image.prepare_full()
        return same

    def save(self) -> Saved:
        image, found = self.image, self.image.faults
        if findings.verdict(found) == UNKNOWN:
            raise Unsound(f"No snapshot of {image.path} was taken. {found[0]['message']}.")
        if findings.verdict(found) not in (HEALTHY, SEARCH_DAMAGED):
            raise Unsound(
                f"{image.path} is damaged: {found[0]['message']}. No snapshot was taken, and the earlier ones are "
                "untouched.",
                step("Run {recover}."),
            )
        if self.kind == FULL:
            state, (packed, search) = image.state, image.full()
        else:
            state = files.sha256(image.lean_database())
            same = self._same(state)
            if same:
                return same
            packed, search = image.pack_lean(), "none"
        manifest = self._describe(packed, state, search)
        self._require_room(manifest)
        namesakes = labels.named(self._present().manifests, self.label) if self.label else []
        _, setbacks, new = image.against_history()
        # Once this is the last point, nothing else shows the loss. One of Hermes' copies cannot keep the record.
        if new and not (self.dry_run or manifest["suspect"] or history.record(new)):
            manifest["known"]["setbacks"].append(new)
        target = _free_name(self.dest, manifest) if self.dry_run else publish(packed, self.dest, manifest)
        warnings = _doubts(manifest["suspect"]) + [losses.advisory(each)["message"] for each in setbacks]
        if namesakes:
            warnings.append(f"{namesakes[-1]['snapshot']} has the same label, which now means the new snapshot")
        if found:
            fate = "rebuilt in" if search == "rebuilt" else "left out of"
            cause = found[0]["message"]
            warnings.append(_to_recover(f"search is damaged in the store ({cause}) and was {fate} the snapshot"))
        warnings += [
            each["message"] if each["check"] == RELEASE else _to_recover(each["message"])
            for each in image.checked["findings"]
            if each not in found
        ]
        return {**manifest, "snapshot": target, "changed": True, "warnings": warnings}

    def _same(self, state: str) -> Saved | None:
        """Returns the latest snapshot if nothing changed. Each day still gets a full one, as its age is monitored."""
        if self.label or self.past.starts_over or self.past.after_operation:
            return None
        latest = next(reversed(self._present().snapshots(self.kind)), None)
        if not (latest and latest.snapshot) or self.image.against_history().new:
            return None
        manifest = latest.snapshot
        # If the store is back at that state after other points, this one has to follow them.
        reached = self.past.history["highest_id"] if self.past.history and not manifest.get("suspect") else None
        if reached not in (None, manifests.highest_id(manifest)):
            return None
        current = self.kind == LEAN or manifest["taken_at"][:10] == self.image.taken_at.date().isoformat()
        # The reason why it was suspect may have gone away although the file is unchanged.
        cleared = manifest.get("suspect") and not self.past.stale and not self._wiped()
        if current and not cleared and manifest.get("state_sha256") == state and not latest.gap:
            warnings = _doubts(manifest.get("suspect") or "".join(self.past.stale[:1]))
            return {**manifest, "changed": False, "warnings": warnings}
        return None

    @property
    def _has_passed(self) -> bool:
        return self.kind == FULL and not self.image.checked["findings"]

    def _wiped(self) -> list[str]:
        return [each["message"] for each in self.image.against_history().findings]

    def _describe(self, packed: str, state: str, search: str) -> ManifestFields:
        checked = self.image.checked
        manifest: ManifestFields = {
            "format": manifests.FORMAT,
            "kind": self.kind,
            "store": self.image.path,
            "taken_at": self.image.taken_at.isoformat(timespec="microseconds"),
            "size": os.path.getsize(packed),
            "sha256": files.sha256(packed),
            "state_sha256": state,
            "search": search,
            "newest_message_at": checked["last_message"]["at"] if checked["last_message"] else None,
            "counts": checked["counts"],
            "highest_message_id": checked["highest_message_id"],
            "first_message": checked["first_message"],
            "sqlite_version": checked["sqlite_version"],
            "not_checked": checked["not_checked"],
            "known": {
                **known.nothing(),
                "doubts": [each for each in self.image.altered if each["kind"] != REWRITTEN or not self._has_passed],
            },
            "position": self.past.position,
            "inode": self.image.inode,
            "generation": self.image.generation,
            "after_operation": self.past.after_operation,
            "starts_over": self.past.starts_over,
            "sizes": {
                "store": self.image.folded_size,
                "free": self.image.free,
                "backups": sum(each.size for each in self._present().backups),
                "free_for_backups": self.image.free_in_scratch,
            },
        }
        if self.past.archived:
            manifest["archived"] = self.past.archived
        if self.label:
            manifest.update({"label": self.label, "pinned": True})
        if self.image.landmarks:
            manifest["landmarks"] = landmarks.kept(self.image.landmarks, self.past.remembered)
        return {**manifest, "suspect": next(iter(self._wiped() + self.past.stale), None)}

    def _require_room(self, manifest: ManifestFields) -> None:
        """A good snapshot makes its own room, by rotation. A suspect one may push nothing out."""
        total = sum(each["size"] for each in self._present().manifests) + manifest["size"]
        if manifest["suspect"] and self.max_bytes is not None and total > self.max_bytes:
            raise NoSpace(
                f"The snapshots have reached their cap of {size_text(self.max_bytes)}, and none is rotated out "
                "until the store is sound.",
                step("Run {recover}."),
                code="snapshot_cap",
            )

    def _present(self) -> Points:
        return in_folders([self.dest], self.image.path)


def _free_name(dest: str, manifest: ManifestFields) -> str:
    """The day's first full snapshot is named for the day; later ones add the time."""
    name, now = os.path.basename(manifest["store"]), datetime.fromisoformat(manifest["taken_at"])
    stamps = ["-%Y%m%d", "-%Y%m%d-%H%M%S", "-%Y%m%d-%H%M%S-%f"]
    if manifest["kind"] != FULL:
        # Avoid the pattern state.db-*, which another job's rotation would count among its own files.
        stamps = [f".lean{stamp}" for stamp in stamps[1:]]
    paths = [os.path.join(dest, f"{name}{now:{stamp}}.gz") for stamp in stamps]
    return next((path for path in paths if not files.exists(path, follow=False)), paths[-1])


def publish(packed: str, dest: str, manifest: ManifestFields) -> str:
    """Returns the snapshot's path. The manifest comes first, so that a crash cannot leave a snapshot without one."""
    with files.create(packed + manifests.SUFFIX) as file:
        file.write(files.json_bytes(manifest))
    # Two jobs can finish in the same second, and would choose the same name.
    with locks.on_folder(dest, _PATIENCE) as is_alone:
        if not is_alone:
            raise Busy(f"Another run is writing to {dest}. Try again in a minute.", code="other_run")
        target = _free_name(dest, manifest)
        if not files.exists(target, follow=False):
            files.remove(target + manifests.SUFFIX)
        try:
            files.publish(packed + manifests.SUFFIX, target + manifests.SUFFIX)
            files.publish(packed, target)
        except (StatedbError, OSError):
            if not files.exists(target, follow=False):
                files.remove(target + manifests.SUFFIX)
            raise
    return target


def _doubts(cause: str | None) -> list[str]:
    return [_to_recover(f"{cause}, so messages may be missing from this snapshot")] if cause else []


def _to_recover(fault: str) -> str:
    return f"{fault}; {advice('run {recover}')}"
