"""Compresses a snapshot, names it and moves it into place."""

from __future__ import annotations

import gzip
import hashlib
import os
import shutil
import zlib
from contextlib import suppress
from datetime import datetime

from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import ManifestFields
from ...catalog.snapshots.manifests import FULL
from ...errors import Busy, StatedbError
from ...host import files, locks

_PATIENCE = 60


def pack(source: str, target: str) -> None:
    with open(source, "rb") as plain, files.create(target) as file, gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
        shutil.copyfileobj(plain, packed, files.CHUNK)
    digest = hashlib.sha256()
    with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(target) as unpacked:
        while chunk := unpacked.read(files.CHUNK):
            digest.update(chunk)
    if digest.hexdigest() != files.sha256(source):
        raise StatedbError(
            "The snapshot does not read back as it was written, and was not kept. Check this host's disk and memory.",
            code="bad_write",
        )


def free_name(dest: str, manifest: ManifestFields) -> str:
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
        target = free_name(dest, manifest)
        if not files.exists(target, follow=False):
            files.remove(target + manifests.SUFFIX)
        files.publish(packed + manifests.SUFFIX, target + manifests.SUFFIX)
        try:
            files.publish(packed, target)
        except (StatedbError, OSError):
            files.remove(target + manifests.SUFFIX)
            raise
    return target
