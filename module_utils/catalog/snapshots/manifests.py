"""Reads the manifest beside each snapshot. A snapshot counts as ours only if it has one."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from ...findings import UNKNOWN, Finding, finding
from ...hermes import places
from ...hermes.homes import STORE
from ...hermes.store import Store
from ...host import disk, files, records
from ...host.records import BadRecord
from ...next_step import advice
from ..past.formats import Landmarks, Setback
from ..past.history import History, of_hermes_copies
from ..past.lineage import Mark
from .formats import Manifest, ManifestFields

FORMAT = 1
SUFFIX = ".manifest.json"
FULL, LEAN = "full", "lean"
CLOCK_SLACK = 3600


def folders_of(store: Store) -> list[str]:
    return store.snapshot_folders


def of_store(store: Store) -> list[Manifest]:
    """Returns the store's manifests, oldest first."""
    with store.account.acting():
        return sorted((each for folder in folders_of(store) for each in read_all(folder, store.path)), key=taken_at)


def good_of(store: Store) -> list[Manifest]:
    return list(filter(is_good, of_store(store)))


def read_all(folder: str, store: str | None) -> list[Manifest]:
    """Returns the readable manifests whose snapshot still exists, oldest first. With `store` None, for any store."""
    return sorted((each for each in _read_folder(folder)[0] if is_of(each["store"], store, folder)), key=taken_at)


def read(path: str) -> ManifestFields | None:
    """Returns None if the file is missing. Raises BadRecord if it cannot be read."""
    manifest = records.read(path, ManifestFields, FORMAT)
    if manifest and not is_valid(manifest):
        raise BadRecord(f"{path} has a kind or a time that is not known")
    return manifest


def write(manifest: Manifest) -> None:
    stored = {name: value for name, value in manifest.items() if name != "snapshot"}
    files.write_json(manifest["snapshot"] + SUFFIX, stored)


def doubts(store: Store) -> list[Finding]:
    """Returns a finding if there are manifests but none can be read. Detecting a wipe needs at least one."""
    with store.account.acting():
        errors = [error for folder in folders_of(store) for error in unreadable_in(folder)]
    if not errors or os.path.basename(store.path) != STORE or of_store(store):
        return []
    remedy = advice("If the store has its conversations, run {snapshot}")
    message = f"{errors[0]}, so a wipe would not be seen. {remedy}"
    return [finding(UNKNOWN, "snapshots", message, code="record_unreadable")]


def unreadable_in(folder: str) -> list[BadRecord]:
    return _read_folder(folder)[1]


def _read_folder(folder: str) -> tuple[list[Manifest], list[BadRecord]]:
    found, errors = list[Manifest](), []
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return [], []
    except OSError as error:
        return [], [BadRecord(f"{folder} cannot be read ({error.strerror})")]
    for snapshot in (os.path.join(folder, name.removesuffix(SUFFIX)) for name in names if name.endswith(SUFFIX)):
        try:
            manifest = read(snapshot + SUFFIX) if files.may_exist(snapshot) else None
        except BadRecord as error:
            errors.append(error)
        else:
            if manifest:
                found.append({**manifest, "snapshot": snapshot})
    return found, errors


def is_of(recorded: str, store: str | None, folder: str) -> bool:
    """Whether a recorded path means this store, also after its profile was renamed or its home moved."""
    return store is None or places.is_of(recorded, store, folder)


def is_valid(manifest: ManifestFields) -> bool:
    with suppress(KeyError, TypeError, ValueError):
        taken_at(manifest)
        known = manifest["format"] == FORMAT and manifest["kind"] in (FULL, LEAN)
        return known and records.fits(manifest, ManifestFields)
    return False


def taken_at(manifest: ManifestFields) -> float:
    return datetime.fromisoformat(manifest["taken_at"]).timestamp()


def highest_id(manifest: Manifest) -> int:
    value = manifest.get("highest_message_id")
    return value if isinstance(value, int) else 0


def is_good(manifest: Manifest) -> bool:
    """Whether the snapshot is neither suspect nor dated in the future, where it would always be the newest."""
    return not manifest.get("suspect") and taken_at(manifest) < time.time() + CLOCK_SLACK


def is_intact(manifest: Manifest) -> bool:
    """False if the file is corrupt, or another job has written its own file under that name."""
    path = manifest["snapshot"]
    with suppress(OSError):
        return bool(disk.file_size(path) == manifest["size"] and files.sha256(path) == manifest["sha256"])
    return False


def newest(among: Iterable[Manifest], kind: str | None = None) -> Manifest | None:
    """Returns the newest snapshot that is good and intact."""
    good = [each for each in among if is_good(each) and kind in (None, each["kind"])]
    return next(filter(is_intact, sorted(good, key=taken_at, reverse=True)), None)


def landmarks(manifest: Manifest) -> Landmarks:
    """A manifest from 0.1.0 has no landmarks, so its first message stands in for them."""
    first = manifest.get("first_message")
    early: Landmarks = {
        "identity": None,
        "highest_id": highest_id(manifest),
        "marks": [Mark(first["id"], at=first["at"])] if first else [],
    }
    return manifest.get("landmarks", early)


def furthest(among: list[Manifest]) -> Manifest | None:
    """Returns the non-suspect snapshot with the highest id, to compare the store with. `among` is oldest first."""
    return max(reversed([each for each in among if not each.get("suspect")]), key=highest_id, default=None)


def kept_for_setbacks(among: list[Manifest]) -> list[Manifest]:
    """Returns the snapshots with messages that the store lost by going back to an older state or being emptied."""
    last = furthest(among)
    sums = {each["sha256"] for each in last.get("setbacks", ())} if last else set()
    return [each for each in among if each["sha256"] in sums]


def history(store: Store) -> History | None:
    """Returns the store's history according to our snapshots or, without any, to Hermes' own copies."""
    with store.account.acting():
        present = of_store(store)
        last = furthest(present)
        if not last:
            return of_hermes_copies(store.path)
        paths = {each["sha256"]: each["snapshot"] for each in present}
        # An operator accepts a setback by removing the copy that holds the lost messages.
        setbacks: list[Setback] = [
            {**each, "copy": paths.get(each["sha256"] or "", each["copy"])}
            for each in last.get("setbacks", ())
            if (each["sha256"] in paths if each["sha256"] else files.may_exist(each["copy"]))
        ]
    return {
        **landmarks(last),
        "copy": last["snapshot"],
        "sha256": last["sha256"],
        "newest_at": None if "landmarks" in last else last.get("newest_message_at"),
        "setbacks": setbacks,
    }
