"""Takes snapshots. Each is consistent under live writes, and is checked before it gets its final name."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime

from ... import findings
from ...catalog.past import history as past
from ...catalog.past import landmarks
from ...catalog.snapshots import labels, manifests
from ...catalog.snapshots.formats import Manifest, ManifestFields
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
from . import retention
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


def snapshot(store: Store, *, lean: bool = False, dry_run: bool = False, label: str | None = None) -> Summarised:
    dest, kind = store.snapshots, LEAN if lean else FULL
    label = None if label is None else labels.checked(label)
    if not dry_run and disk.file_size(store.path):
        moving.make_ready(store)
    history, stale = manifests.history(store), stale_handles(store)
    result = store.runtime.call(take, store.path, dest, dry_run, kind, history, stale, label=label)
    result.pop("landmarks", None)
    verb = "unchanged since" if not result["changed"] else "would write" if dry_run else "wrote"
    line = f"{verb} {result['snapshot']}"
    if result["counts"]:
        line += f" ({', '.join(counted(count, name) for name, count in result['counts'].items())})"
    if label:
        line += f", pinned as {label!r}"
    return {**result, "summary": "; ".join([line, *result["warnings"]])}


def stale_handles(store: Store) -> list[str]:
    """Returns a message for each process that writes to deleted files, which the store file alone cannot show."""
    return [each["message"] for each in handles.judge(holders.scan(store.path)) if each["verdict"] == STALE_HANDLES]


def take(
    path: str,
    dest: str,
    dry_run: bool,
    kind: str = FULL,
    history: past.History | None = None,
    stale: list[str] | None = None,
    after_operation: bool = False,
    label: str | None = None,
) -> Saved:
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
        image = Image(path, scratch, history, lean_only=kind == LEAN)
        series = Series(image, dest, kind, stale or [], dry_run, after_operation=after_operation, label=label)
        return series.prepare() or series.save()


@dataclass
class Series:
    """The snapshots of one kind in one folder, and the image that may become the next one."""

    image: Image
    dest: str
    kind: str
    stale: list[str]
    dry_run: bool = False
    max_bytes: int | None = None
    after_operation: bool = False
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
        namesakes = labels.named(self._present(), self.label) if self.label else []
        target = _free_name(self.dest, manifest) if self.dry_run else publish(packed, self.dest, manifest)
        warnings = _doubts(manifest["suspect"]) + [past.advisory(each)["message"] for each in manifest["setbacks"]]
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
        if self.label:
            return None
        for latest in [each for each in self._present() if each["kind"] == self.kind][-1:]:
            current = self.kind == LEAN or latest["taken_at"][:10] == self.image.taken_at.date().isoformat()
            # The reason why it was suspect may have gone away although the file is unchanged.
            cleared = latest.get("suspect") and not self.stale and not self._wiped()
            # Only a new manifest can record a setback, or that the operator has settled one.
            noted = [each["evidence"] for each in latest.get("setbacks", ())]
            cleared = cleared or noted != [each["evidence"] for each in self.image.against_history().setbacks]
            if current and not cleared and latest.get("state_sha256") == state and manifests.is_intact(latest):
                warnings = _doubts(latest.get("suspect") or "".join(self.stale[:1]))
                return {**latest, "changed": False, "warnings": warnings}
        return None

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
            "setbacks": self.image.against_history().setbacks,
            "after_operation": self.after_operation,
        }
        if self.label:
            manifest.update({"label": self.label, "pinned": True})
        if self.image.landmarks:
            manifest["landmarks"] = landmarks.kept(self.image.landmarks)
        return {**manifest, "suspect": next(iter(self._wiped() + self.stale), None)}

    def _require_room(self, manifest: ManifestFields) -> None:
        """A good snapshot makes its own room, by rotation. A suspect one may push nothing out."""
        total = retention.total_size(self._present()) + manifest["size"]
        if manifest["suspect"] and self.max_bytes is not None and total > self.max_bytes:
            raise NoSpace(
                f"The snapshots have reached their cap of {size_text(self.max_bytes)}, and none is rotated out "
                "until the store is sound.",
                step("Run {recover}."),
                code="snapshot_cap",
            )

    def _present(self) -> list[Manifest]:
        return manifests.read_all(self.dest, self.image.path)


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
        files.publish(packed + manifests.SUFFIX, target + manifests.SUFFIX)
        try:
            files.publish(packed, target)
        except (StatedbError, OSError):
            files.remove(target + manifests.SUFFIX)
            raise
    return target


def _doubts(cause: str | None) -> list[str]:
    return [_to_recover(f"{cause}, so messages may be missing from this snapshot")] if cause else []


def _to_recover(fault: str) -> str:
    return f"{fault}; {advice('run {recover}')}"
