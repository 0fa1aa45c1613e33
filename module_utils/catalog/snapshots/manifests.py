"""Reads the manifest beside each snapshot. A snapshot counts as ours only if it has one."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from datetime import datetime

from ...hermes import places
from ...host import disk, files, records, rewrites
from ...host.records import BadRecord
from ..past.formats import Landmarks
from ..past.lineage import Mark
from .formats import Manifest, ManifestFields

FORMAT = 1
SUFFIX = ".manifest.json"
FULL, LEAN = "full", "lean"


def read(path: str) -> ManifestFields | None:
    """Returns None if the file is missing. Raises BadRecord if it cannot be read."""
    manifest = records.read(path, ManifestFields, FORMAT)
    if manifest and not is_valid(manifest):
        raise BadRecord(f"{path} has a kind or a time that is not known")
    return manifest


def write(manifest: Manifest) -> None:
    stored = {name: value for name, value in manifest.items() if name != "snapshot"}
    files.write_json(manifest["snapshot"] + SUFFIX, stored)


def in_folder(folder: str, store: str | None) -> tuple[list[Manifest], list[BadRecord]]:
    """Returns the store's manifests whose snapshot still exists, and why others cannot be read."""
    found, errors = list[Manifest](), []
    try:
        names = rewrites.names_in(folder)
    except BadRecord as error:
        return [], [error]
    except OSError as error:
        return [], [BadRecord(f"{folder} cannot be read ({error.strerror})")]
    for snapshot in (os.path.join(folder, name.removesuffix(SUFFIX)) for name in names if name.endswith(SUFFIX)):
        try:
            manifest = read(snapshot + SUFFIX) if files.may_exist(snapshot) else None
        except BadRecord as error:
            errors.append(error)
        else:
            if manifest and is_of(manifest["store"], store, folder):
                found.append({**manifest, "snapshot": snapshot})
    return found, errors


def without_a_snapshot(folder: str, store: str | None = None) -> list[Manifest]:
    """Returns the manifests that a crash has left, or someone who deleted the snapshot."""
    found = list[Manifest]()
    for path in glob.glob(os.path.join(glob.escape(folder), "*" + SUFFIX)):
        with suppress(BadRecord):  # an unreadable manifest may not be ours
            manifest = None if files.may_exist(path.removesuffix(SUFFIX)) else read(path)
            if manifest and is_of(manifest["store"], store, folder):
                found.append({**manifest, "snapshot": path.removesuffix(SUFFIX)})
    return found


def is_unpublished(manifest: Manifest) -> bool:
    """Whether its snapshot has not got its name yet, or never will because the run was killed."""
    drafts = os.path.join(glob.escape(os.path.dirname(manifest["snapshot"])), disk.SCRATCH_PREFIX + "*", "*.gz")
    return manifest["size"] in map(disk.file_size, glob.glob(drafts))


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


def is_intact(manifest: Manifest) -> bool:
    """False if the file is corrupt, or another job has written its own file under that name."""
    path = manifest["snapshot"]
    with suppress(OSError):
        return bool(disk.file_size(path) == manifest["size"] and files.sha256(path) == manifest["sha256"])
    return False


def landmarks(manifest: Manifest) -> Landmarks:
    """A manifest from 0.1.0 has no landmarks, so its first message stands in for them."""
    first = manifest.get("first_message")
    early: Landmarks = {
        "identity": None,
        "highest_id": highest_id(manifest),
        "marks": [Mark(first["id"], at=first["at"])] if first else [],
    }
    return manifest.get("landmarks", early)
