"""Checks the store's surroundings: owner, mode, free space, filesystem and SQLite version."""

from __future__ import annotations

import os
import sqlite3
import stat
from collections.abc import Iterator

from ..findings import NOT_WRITABLE, Advisory, Evidence, Finding, finding
from ..host import accounts, disk
from ..quantities import size_text
from ..sqlitefile.pages import SIDECARS

_RISKY_FILESYSTEMS = ("nfs", "cifs", "smb", "9p", "v9fs", "virtiofs", "drvfs", "vboxsf", "fuse")


def owner_and_mode(path: str) -> tuple[str, str]:
    status = os.stat(path)
    return accounts.by_uid(status.st_uid).name, f"{stat.S_IMODE(status.st_mode):04o}"


def permissions(path: str) -> list[Finding]:
    """Runs as the Hermes user, so the kernel itself answers, ACLs and read-only mounts included."""
    found = []
    for name in (os.path.dirname(path), path, *(path + suffix for suffix in SIDECARS)):
        try:
            owner, mode = owner_and_mode(name)
        except OSError:
            continue
        # A sidecar can disappear between the stat and the access check.
        wanted = os.R_OK | os.W_OK | (os.X_OK if os.path.isdir(name) else 0)
        if not os.access(name, wanted, effective_ids=True) and os.path.exists(name):
            message = f"{accounts.current().name} cannot write {name} (owner {owner}, mode {mode})"
            evidence = Evidence(path=name, owner=owner, mode=mode)
            found.append(finding(NOT_WRITABLE, "permissions", message, code="not_writable", **evidence))
    return found


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    backported = (3, 44, 6) <= version < (3, 45) or (3, 50, 7) <= version < (3, 51)
    return (3, 7) <= version < (3, 51, 3) and not backported


def risky_filesystem(folder: str) -> str | None:
    filesystem = disk.filesystem_type(folder)
    return filesystem if filesystem.startswith(_RISKY_FILESYSTEMS) else None


def advisories(path: str, *, wal_mode: bool, is_hermes: bool) -> Iterator[Advisory]:
    folder = os.path.dirname(path)
    if wal_mode and is_hermes and has_wal_reset_bug(sqlite3.sqlite_version_info):
        bug = f"Hermes' SQLite {sqlite3.sqlite_version} has a rare bug that can corrupt a store (the WAL-reset bug)"
        yield Advisory(check="wal_reset_bug", message=f"{bug}. Upgrade it to 3.51.3 or later, or to 3.50.7 or 3.44.6")
    if filesystem := risky_filesystem(folder):
        message = f"the store is on {filesystem}, where locks are unreliable; move it to a local disk"
        yield Advisory(check="filesystem", message=message)
    work_dir = disk.work_folder(path) if os.environ.get(disk.WORK_DIR) else None
    free, needed = disk.free_bytes(folder), disk.recovery_needs(path, work_dir)[folder] + disk.reserve()
    if free < needed:
        message = f"{size_text(free)} is free, and a recovery would need {size_text(needed)}"
        yield Advisory(check="low_disk", message=message)
