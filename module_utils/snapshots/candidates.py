"""The places where older copies of a store turn up."""

from __future__ import annotations

import fnmatch
import glob
import os

from ..hermes import homes
from ..hermes.homes import INCIDENTS, SNAPSHOTS
from ..host import holders
from ..salvage import archives

# `{store}` is the database's file name. A wide net is safe: a copy of another store is never used.
_BESIDE = (
    "{store}.*",
    "{store}-*",
    "{store}.*/{store}",
    ".retired-wal-*/{store}",
    "state-snapshots/*/{store}",
    SNAPSHOTS + "/{store}*",
    INCIDENTS + "/*/*/{store}",
)
_BACKUPS = ("backups/*.zip",)
_NO_COPY = (
    "*-wal",
    "*-shm",
    "*-journal",
    "*.partial",
    "*.incomplete*",
    "*.backup-staging-*",
    "*.lock",
    "*.json",
    "*.sha256",
    "*.quarantine.db",
)


def find(path: str, folder: str, user_home: str) -> list[str]:
    """In no order that means anything: copies are ranked by what they hold."""
    name = os.path.basename(path)
    patterns = [pattern.format(store=glob.escape(name)) for pattern in _BESIDE]
    found = [match for place in dict.fromkeys((folder, os.path.dirname(path))) for match in _matches(place, *patterns)]
    if name == homes.STORE:
        found += _matches(folder, SNAPSHOTS + "/*.gz")
    live = holders.identity(path)
    copies = [
        match
        for match in dict.fromkeys(found)
        if holders.identity(match) != live
        and not any(fnmatch.fnmatch(os.path.relpath(match, folder), pattern) for pattern in _NO_COPY)
    ]
    return copies + _in_backups(name, folder, user_home)


def _in_backups(name: str, folder: str, user_home: str) -> list[str]:
    """A backup of the whole home holds each profile's store under that profile's path."""
    root = homes.split_profile(folder)[0]
    member = os.path.relpath(os.path.join(folder, name), root)
    wanted = dict.fromkeys((*_matches(root, *_BACKUPS), *_matches(user_home, "hermes-backup-*.zip")), member)
    wanted.update(dict.fromkeys(_matches(folder, *_BACKUPS), name))
    return [
        f"{archive}{archives.MEMBER_MARK}{member}"
        for archive, member in wanted.items()
        if member in archives.members(archive)
    ]


def _matches(folder: str, *patterns: str) -> list[str]:
    return [
        match
        for pattern in patterns
        for match in sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))
        if os.path.isfile(match)
    ]
