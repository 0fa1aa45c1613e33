"""Pulls snapshots to the workstation, checks them, and rotates them there."""

from __future__ import annotations

import base64
import glob
import os
import re
import time
from collections.abc import Callable
from typing import TypedDict

from ..module_utils.backups import retention
from ..module_utils.catalog.points import Backup, Points, in_folders, of_snapshot
from ..module_utils.catalog.snapshots import manifests
from ..module_utils.catalog.snapshots.formats import Manifest
from ..module_utils.errors import StatedbError
from ..module_utils.host import disk, files
from ..module_utils.text import counted

_PARTIAL = ".partial"
_FILE_NAME = re.compile(r"[^./\0][^/\0]*\.gz")


class Pulled(TypedDict, total=False):
    changed: bool
    pulled: list[str]
    removed: list[str]
    summary: str
    failed: bool
    msg: str


def pull(offered: list[Manifest], dest: str, days: int, read: Callable[[str, int], str], *, dry_run: bool) -> Pulled:
    """`read` calls `transfer.read_piece` on the host. Nothing from the host is trusted."""
    policy = retention.Policy(days)
    for manifest in offered:
        name = os.path.basename(str(manifest.get("snapshot")))
        if not (manifests.is_valid(manifest) and _FILE_NAME.fullmatch(name) and manifest["sha256"].isalnum()):
            raise StatedbError(
                f"The host offers {name!r}, which is no snapshot of ours. Remove its manifest there.",
                code="unusable_copy",
            )
    held = in_folders([dest], None)
    # The workstation has a sequence of its own, since that of a rebuilt host begins again.
    first = held.next_position()[2]
    offered = [{**each, "position": (0, 0, first + index)} for index, each in enumerate(offered)]
    too_old, pulled, problems = _expired(held, offered, policy), [], []
    for manifest in reversed(offered):
        copies = [each for each in held.manifests if _is_same(each, manifest)]
        if any(map(manifests.is_intact, copies)) or manifest in too_old:
            continue
        target = copies[0]["snapshot"] if copies else _free_name(dest, manifest)
        try:
            if not dry_run:
                _fetch(manifest, target, read)
            pulled.append((target, manifest))
        except StatedbError as error:
            problems.append(str(error))
    removed = []
    if not dry_run:
        for copy, manifest in ((one, other) for one in held.manifests for other in offered if _is_same(one, other)):
            _update(copy, manifest, is_reordered=bool(pulled))
    if not dry_run and any(not manifest.get("suspect") for _, manifest in pulled):
        removed = retention.remove(retention.expired(in_folders([dest], None), policy))
        retention.sweep(dest)
        _drop_old_drafts(dest)
    summary = f"{'would pull' if dry_run else 'pulled'} {len(pulled)} of {counted(len(offered), 'snapshots')} to {dest}"
    if removed:
        summary += f", and removed {len(removed)} old ones there"
    result = Pulled(changed=bool(pulled), pulled=[target for target, _ in pulled], removed=removed, summary=summary)
    return {**result, "failed": True, "msg": " ".join(problems)} if problems else result


def _is_same(one: Manifest, other: Manifest) -> bool:
    return (one["sha256"], one["taken_at"]) == (other["sha256"], other["taken_at"])


def _expired(held: Points, offered: list[Manifest], policy: retention.Policy) -> list[Manifest | None]:
    """Returns the snapshots that retention would remove at once. They would be pulled again on every run."""
    others = [
        each for each in held.snapshots() if not any(each.snapshot and _is_same(each.snapshot, one) for one in offered)
    ]
    theirs = [of_snapshot(Backup(each)) for each in offered]
    for each in theirs:
        each.backup.is_intact = True  # until the transfer shows otherwise
    row = others + theirs
    return [each.manifest for each in retention.expired(Points(row, [each.backup for each in row], []), policy)]


def _update(copy: Manifest, offered: Manifest, *, is_reordered: bool) -> None:
    """Follows the host when it unpins a snapshot or learns more of it."""
    updated: Manifest = {**copy, "pinned": bool(offered.get("pinned"))} if "pinned" in copy else {**copy}
    if "known" in offered:
        updated["known"] = offered["known"]
    if is_reordered:
        updated["position"] = offered["position"]
    if updated != copy:
        manifests.write(updated)


def _free_name(dest: str, manifest: Manifest) -> str:
    """Add the checksum to a name that is taken, since a reinstalled host can use a name twice."""
    path = os.path.join(dest, os.path.basename(manifest["snapshot"]))
    return f"{path.removesuffix('.gz')}-{manifest['sha256'][:12]}.gz" if os.path.lexists(path) else path


def _fetch(manifest: Manifest, target: str, read: Callable[[str, int], str]) -> None:
    """Download one snapshot, resuming an interrupted transfer."""
    dest = os.path.dirname(target)
    files.make_folder(dest)
    draft = os.path.join(dest, f".{manifest['sha256']}{_PARTIAL}")
    disk.require(dest, manifest["size"] - disk.file_size(draft), f"a copy of {manifest['snapshot']}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "ab") as file:
        while file.tell() < manifest["size"] and file.write(base64.b64decode(read(manifest["snapshot"], file.tell()))):
            pass
    if not manifests.is_intact({**manifest, "snapshot": draft}):
        files.remove(draft)
        raise StatedbError(
            f"{manifest['snapshot']} does not match its checksum, and was not kept. If this happens again, it is "
            "spoiled on the host: remove it there, with its manifest.",
            code="bad_checksum",
        )
    files.sync(draft)
    manifests.write({**manifest, "snapshot": target})
    files.rename(draft, target)


def _drop_old_drafts(dest: str) -> None:
    for path in glob.glob(os.path.join(glob.escape(dest), f".{'[0-9a-f]' * 64}{_PARTIAL}")):
        if time.time() - os.path.getmtime(path) > 7 * 86400:
            files.remove(path)
