"""Finds older copies of a store in the places where they usually are."""

from __future__ import annotations

import fnmatch
import glob
import os
from typing import Any

from ..findings import WIPED
from ..hermes import homes, places
from ..hermes.store import Store
from ..host import disk, files, holders
from . import archives, checks
from .increments import chains
from .past import landmarks
from .past.lineage import SAME_LINE
from .past.losses import highest_id
from .points import Backup, Point, Points, newest, points
from .snapshots import manifests
from .snapshots.formats import Position
from .sources import Origin

# `{store}` is the database's file name. A wide net is safe: a copy of another store is never used.
_BESIDE = (
    "{store}.*",
    "{store}-*",
    "{store}.*/{store}",
    ".retired-wal-*/{store}",
    "state-snapshots/*/{store}",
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


def of(store: Store) -> list[str]:
    """Returns the copies, our newest first. The order only breaks ties: salvage ranks by content."""
    present = points(store)
    ends = [each.backup for each in reversed(present.all) if each.is_last]
    wanted = {*_needed(present), *checks.with_earlier_text(present), *[each for each in ends if each.chain][:1]}
    return [each.source for each in ends if each in wanted or not each.chain] + others(store, present)


def since_a_new_start(store: Store, found: list[str], at: float, position: Position | None = None) -> list[str]:
    """Drops the copies from before the operator last chose another store. An incident says when that was, and at which
    `position`, which counts once the snapshot that marked it has expired."""
    row = points(store).all
    start = next((each for each in reversed(row) if each.snapshot and each.snapshot.get("starts_over")), None)
    first, since = (row.index(start), max(at, start.at)) if start else (0, at)
    is_later = {each.backup.source: index >= first for index, each in enumerate(row) if start}
    if position and not start:
        is_later = {each.backup.source: True for each in row if each.position and each.position >= position}
    # Only their times can place the copies of others.
    return [each for each in found if (is_later[each] if each in is_later else _modified_at(each) > since)]


def _modified_at(name: str) -> float:
    found = chains.named(name)
    return found[0].ends_at if found else os.path.getmtime(archives.split(name)[0])


def others(store: Store, present: Points) -> list[str]:
    """Returns the copies that are not among our backups: those of incidents, of Hermes and of anyone else."""
    path, folder, ours = store.path, store.folder, {each.path for each in present.backups}
    name = os.path.basename(path)
    patterns = [pattern.format(store=glob.escape(name)) for pattern in _BESIDE]
    beside = dict.fromkeys((os.path.dirname(store.named_path), os.path.dirname(path)))
    found = [match for place in beside for match in _matches(place, *patterns)]
    if store.parent:
        found += _matches(folder, f"state-snapshots/*/{glob.escape(store.name)}")
    # Two boards have files of the same name, and nothing in them shows which is which.
    for place in (
        each for each in store.snapshot_folders if homes.SNAPSHOTS in each.split("/")[-2:] and not store.parent
    ):
        there = _matches(place, f"{glob.escape(name)}*", *(["*.gz"] if name == homes.STORE else []))
        found += [each for each in there if not _is_of_another_database(each, name)]
    set_aside = (match for place in store.incident_folders for match in _matches(place, f"*/*/{glob.escape(name)}"))
    found += [each for each in set_aside if not store.parent or _was_set_aside_of(store, each)]
    live = holders.identity(path)
    copies = [
        match
        for match in dict.fromkeys(found)
        if match not in ours
        and holders.identity(match) != live
        and not any(fnmatch.fnmatch(os.path.relpath(match, folder), pattern) for pattern in _NO_COPY)
    ]
    return copies + _in_backups(store.name if store.parent else name, folder, store.account.home)


def _is_of_another_database(copy: str, name: str) -> bool:
    return os.path.basename(files.read_json(copy + manifests.SUFFIX).get("store") or name) != name


def _was_set_aside_of(store: Store, copy: str) -> bool:
    recorded = _journal_of(copy).get("store")
    return isinstance(recorded, str) and places.is_of(recorded, store.path, os.path.dirname(_incident_of(copy)))


def _incident_of(copy: str) -> str:
    return os.path.dirname(os.path.dirname(copy))


def _journal_of(copy: str) -> dict[str, Any]:
    return files.read_json(os.path.join(_incident_of(copy), "journal.json"))


def origins(store: Store, names: list[str]) -> dict[str, Origin]:
    """Returns an Origin for each of the named copies that we or Hermes took of this same store."""
    set_aside = [path for path in names if is_of_an_incident(store, path)]
    present = points(store)
    found = {
        path: Origin(highest_id=0, has_search=True, is_spare=path in set_aside and _is_taken_up(path, present))
        for path in (*homes.own_copies(store.path), *set_aside)
        if path in names
    }
    needed = _needed(present)
    # The newest full snapshot shows which kind of search the store had.
    if needed and not needed[0].has_search and (full := present.newest(manifests.FULL)):
        needed.append(full.backup)
    for point in (each for each in present.all if each.is_last):
        backup = point.backup
        for name in (each for each in names if each.partition("!")[0] == backup.source or each == backup.source):
            # If the size differs from the manifest's, another job wrote the file under our name.
            if (backup.chain and backup.chain.store) or disk.file_size(name) == backup.size:
                found[name] = Origin(
                    highest_id=highest_id(point.landmarks),
                    has_search=backup.has_search and not backup.chain,
                    is_spare=backup not in needed or name != backup.source,
                    altered=[each for each in backup.known["doubts"] if each["rows"]],
                )
    return found


def is_of_an_incident(store: Store, path: str) -> bool:
    """Hidden folders there do not count: they hold uploads from the workstation."""
    tops = (os.path.join(each, "") for each in store.incident_folders)
    return any(path.startswith(top) and "/." not in path[len(top) :] for top in tops)


def _is_taken_up(path: str, present: Points) -> bool:
    """Whether this is the new store of a wipe that was repaired before our last snapshot. The repair gave its messages
    other ids, so it would pass for one more store whose rows are missing."""
    journal = _journal_of(path)
    last = newest(present.snapshots()) if journal.get("installed") and journal.get("verdict") == WIPED else None
    if not last or os.path.basename(last.source) in map(os.path.basename, journal.get("found", ())):
        return False
    return os.path.getmtime(last.source) > os.path.getmtime(path)


def _needed(present: Points) -> list[Backup]:
    """Returns the last whole backup of each line of descent, the newest first. It holds every live row of the earlier
    ones, and unpacking them all would cost a recovery many times the time and disk space."""
    needed: list[Point] = []
    for point in (each for each in reversed(present.all) if each.is_last):
        if not any(_continues(later, point) for later in needed) and (point.chain or not point.gap):
            needed.append(point)
    return [each.backup for each in needed]


def _continues(later: Point, earlier: Point) -> bool:
    """Whether `later` makes `earlier` redundant. Only a good point can replace a good one."""
    if later.gap or not later.landmarks or (earlier.is_good and not later.is_good):
        return False
    if not earlier.landmarks or highest_id(later.landmarks) < highest_id(earlier.landmarks):
        return False
    return landmarks.relate(later.landmarks, earlier.landmarks).kind == SAME_LINE


def _in_backups(name: str, folder: str, user_home: str) -> list[str]:
    """Find the store in Hermes' zip backups. A backup of the whole home has each store under its profile's path."""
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
