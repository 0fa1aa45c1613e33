"""Taking a snapshot: consistent under live writes, and checked before it gets its name."""

from __future__ import annotations

import gzip
import hashlib
import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from .. import progress
from ..errors import StatedbError, Unreadable
from ..health import findings, foreign_wal, handles, probe
from ..health.findings import HEALTHY, SEARCH_DAMAGED
from ..hermes.homes import SNAPSHOTS
from ..hermes.store import Store
from ..host import capture, disk, files, holders
from ..salvage import recover
from ..sqlitefile.database import Database
from ..sqlitefile.pages import SIDECARS, PageFile
from . import manifests
from .manifests import Manifest


def snapshot(store: Store, dest: str | None = None, *, dry_run: bool = False) -> dict[str, Any]:
    dest = os.path.abspath(store.account.expand(dest)) if dest else os.path.join(store.folder, SNAPSHOTS)
    stale = handles.judge(holders.scan(store.path))
    result = store.runtime.call(take, path=store.path, dest=dest, dry_run=dry_run)
    result["warnings"] += [
        f"{each['message']}, so its latest commits may be missing here"
        for each in stale
        if each["verdict"] == findings.STALE_HANDLES
    ]
    counts = ", ".join(f"{count:,} {name}" for name, count in result["counts"].items())
    verb = "unchanged since" if not result["changed"] else "would write" if dry_run else "wrote"
    result["summary"] = "; ".join([f"{verb} {result['snapshot']}" + f" ({counts})" * bool(counts), *result["warnings"]])
    return result


def take(path: str, dest: str, dry_run: bool) -> dict[str, Any]:
    """The part that runs as the Hermes user, under Hermes' interpreter."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        raise StatedbError(
            f"{path} is missing or empty, so no snapshot was taken. Check the path, or run statedb probe on it."
        )
    if os.path.lexists(dest) and not os.path.isdir(dest):
        raise StatedbError(f"{dest} is a file. Name a folder for the snapshots.")
    if not dry_run:
        files.make_folder(dest)
    work = disk.work_folder(path) if dry_run else dest
    disk.require(work, 3 * disk.database_size(path), "a snapshot")
    with disk.scratch(work) as scratch:
        copy = os.path.join(scratch, "snapshot.db")
        now = datetime.now(timezone.utc)
        _whole_copy(path, copy)
        state = files.sha256(copy)
        latest = manifests.read_all(dest, path)[-1:]
        if (
            latest
            and latest[0].get("state_sha256") == state
            and files.sha256(latest[0]["snapshot"]) == latest[0].get("sha256")
        ):
            return {**latest[0], "changed": False, "warnings": []}
        packed = os.path.join(scratch, "snapshot.gz")
        checked, warnings = _pack_and_check(path, copy, packed)
        manifest: Manifest = {
            "format": manifests.FORMAT,
            "store": path,
            "taken_at": now.isoformat(timespec="microseconds"),
            "size": os.path.getsize(packed),
            "sha256": files.sha256(packed),
            "state_sha256": state,
            "search_rebuilt": bool(warnings),
            **{name: checked[name] for name in ("counts", "highest_message_id", "sqlite_version", "not_checked")},
        }
        target = _free_name(dest, os.path.basename(path), now)
        if not dry_run:
            files.publish(packed, target)
            files.write_json(target + manifests.SUFFIX, manifest)
    return {**manifest, "snapshot": target, "changed": True, "warnings": warnings}


def _whole_copy(path: str, copy: str) -> None:
    capture.capture(path, copy)
    try:
        with PageFile(copy) as pages:
            if pages.log.damaged_frames or pages.foreign_sidecar or foreign_wal.judge(Database(pages)):
                raise _refusal(path, "its WAL is damaged or another database's")
            capture.fold(pages, copy)
    except Unreadable:
        raise _refusal(path, "it is not a database") from None
    for suffix in SIDECARS:
        files.remove(copy + suffix)


def _pack_and_check(path: str, copy: str, packed: str) -> tuple[dict[str, Any], list[str]]:
    """The checks write, so they get a twin of the bytes that are packed."""
    twin = copy + ".checked"
    files.copy(copy, twin)
    with ThreadPoolExecutor(1) as pool:
        packing = pool.submit(_pack, copy, packed)
        checked = probe.examine_copy(twin)
        progress.report("compressing")
        packing.result()
    files.remove(twin)
    found = findings.ranked(checked["findings"])
    if findings.verdict(found) == HEALTHY:
        return checked, []
    if findings.verdict(found) == SEARCH_DAMAGED:
        # The conversations are sound, and must not go unsaved for the sake of an index.
        scratch = os.path.dirname(copy)
        report = recover.build([copy], [], scratch)
        if report["verified"] and report["complete"]:
            _pack(os.path.join(scratch, recover.BUILT), packed)
            return checked, [
                f"search is damaged in the store ({found[0]['message']}) "
                "and was rebuilt in the snapshot; run recover.yml"
            ]
    raise _refusal(path, found[0]["message"])


def _pack(source: str, target: str) -> None:
    with open(source, "rb") as plain, files.create(target) as file, gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
        shutil.copyfileobj(plain, packed, files.CHUNK)
    digest = hashlib.sha256()
    with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(target) as unpacked:
        while chunk := unpacked.read(files.CHUNK):
            digest.update(chunk)
    if digest.hexdigest() != files.sha256(source):
        raise StatedbError(
            "The snapshot does not read back as it was written, and was not kept. Check this host's disk and memory."
        )


def _refusal(path: str, cause: str) -> StatedbError:
    return StatedbError(
        f"{path} is damaged: {cause}. No snapshot was taken, and the earlier ones are untouched. Run recover.yml."
    )


def _free_name(dest: str, name: str, now: datetime) -> str:
    """The day's first snapshot is named for the day; later ones add the time."""
    paths = [
        os.path.join(dest, f"{name}-{now:{stamp}}.gz") for stamp in ("%Y%m%d", "%Y%m%d-%H%M%S", "%Y%m%d-%H%M%S-%f")
    ]
    return next((path for path in paths if not os.path.lexists(path)), paths[-1])
