"""Finds older copies of a store in the places where they usually are."""

from __future__ import annotations

import fnmatch
import glob
import os

from ..hermes import homes
from ..hermes.store import Store
from ..host import disk, holders
from . import archives
from .increments import chains
from .past import landmarks
from .past.history import highest_id
from .past.lineage import SAME_LINE
from .snapshots import manifests
from .snapshots.formats import Manifest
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
    found = find(store)
    last_snapshot = max(map(manifests.taken_at, manifests.of_store(store)), default=0)
    for chain in _chains(store):
        numbers = reversed(chain.head["before_alterations"]) if chain.head else ()
        found.insert(0 if chain.ends_at >= last_snapshot else len(found), chain.source())
        # If a message was altered, its earlier text may be only in the increments before that.
        found += [chain.source(number) for number in numbers if number]
    return found


def _chains(store: Store) -> list[chains.Chain]:
    """Returns the newest chain, after those before it as far back as one that is whole."""
    found: list[chains.Chain] = []
    for chain in reversed(chains.of_store(store)):
        links = chain.links()
        if links.whole or links.beyond:
            found.insert(0, chain)
            if not links.gaps:
                break
    return found


def modified_at(name: str) -> float:
    found = chains.named(name)
    return found[0].ends_at if found else os.path.getmtime(archives.split(name)[0])


def find(store: Store) -> list[str]:
    """Returns the copies, our newest snapshots first. The order only breaks ties: salvage ranks by content."""
    path, folder, ours = store.path, store.folder, manifests.of_store(store)
    name = os.path.basename(path)
    patterns = [pattern.format(store=glob.escape(name)) for pattern in _BESIDE]
    found = [each["snapshot"] for each in reversed(ours)]
    found += [match for place in dict.fromkeys((folder, os.path.dirname(path))) for match in _matches(place, *patterns)]
    for place in (each for each in store.snapshot_folders if os.path.basename(each) == homes.SNAPSHOTS):
        found += _matches(place, f"{glob.escape(name)}*", *(["*.gz"] if name == homes.STORE else []))
    found += [match for place in store.incident_folders for match in _matches(place, f"*/*/{glob.escape(name)}")]
    live = holders.identity(path)
    copies = [
        match
        for match in dict.fromkeys(found)
        if holders.identity(match) != live
        and not any(fnmatch.fnmatch(os.path.relpath(match, folder), pattern) for pattern in _NO_COPY)
    ]
    return copies + _in_backups(name, folder, store.account.home)


def origins(store: Store, names: list[str]) -> dict[str, Origin]:
    """Returns an Origin for each of the named copies that we or Hermes took of this same store."""
    set_aside = [path for path in names if is_of_an_incident(store, path)]
    found = {
        path: Origin(highest_id=0, has_search=True, is_spare=False)
        for path in (*homes.own_copies(store.path), *set_aside)
        if path in names
    }
    # If the size differs from the manifest's, another job wrote the file under our name.
    ours = [
        each
        for each in manifests.of_store(store)
        if each["snapshot"] in names and disk.file_size(each["snapshot"]) == each["size"]
    ]
    needed = _needed(ours)
    for name in names:
        chain, number = chains.named(name) or (None, None)
        if chain and chain.store and manifests.is_of(chain.store, store.path, chain.snapshots):
            highest = highest_id(chain.head["landmarks"]) if chain.head else 0
            found[name] = Origin(highest_id=highest, has_search=False, is_spare=number is not None)
            if number is None:
                needed = _beside_a_chain(needed, chain, ours)
    for each in ours:
        found[each["snapshot"]] = Origin(
            highest_id=manifests.highest_id(each), has_search=each.get("search") != "none", is_spare=each not in needed
        )
    return found


def is_of_an_incident(store: Store, path: str) -> bool:
    """Hidden folders there do not count: they hold uploads from the workstation."""
    tops = (os.path.join(each, "") for each in store.incident_folders)
    return any(path.startswith(top) and "/." not in path[len(top) :] for top in tops)


def _needed(ours: list[Manifest]) -> list[Manifest]:
    """Returns the last intact snapshot of each lineage. It was checked in full, so it holds every live row of the
    earlier ones. Unpacking them all would cost a recovery many times the time and disk space."""
    needed: list[Manifest] = []
    for each in reversed(ours):
        if not any(_continues(later, each) for later in needed) and manifests.is_intact(each):
            needed.append(each)
    # The newest full snapshot is also needed, for its search schema.
    full = manifests.newest(ours, manifests.FULL)
    return needed + manifests.kept_for_setbacks(ours) + ([full] if full else [])


def _beside_a_chain(needed: list[Manifest], chain: chains.Chain, ours: list[Manifest]) -> list[Manifest]:
    """A whole chain has every live row of the snapshots that it continues, so they need not be unpacked."""
    links, head = chain.links(), chain.head
    if not head or not chain.manifest or links.gaps or not links.whole:
        return needed
    kept = manifests.kept_for_setbacks(ours)
    if chain.manifest.get("search") == "none":
        kept += [each for each in needed if each["kind"] == manifests.FULL]
    return [
        each
        for each in needed
        if each in kept
        or manifests.taken_at(each) > head["certain_until"]
        or landmarks.relate(head["landmarks"], manifests.landmarks(each)).kind != SAME_LINE
    ]


def _continues(later: Manifest, earlier: Manifest) -> bool:
    """Whether `later` makes `earlier` redundant. Only a good snapshot can replace a good one."""
    if manifests.is_good(earlier) and not manifests.is_good(later):
        return False
    if manifests.highest_id(later) < manifests.highest_id(earlier):
        return False
    return landmarks.relate(manifests.landmarks(later), manifests.landmarks(earlier)).kind == SAME_LINE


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
