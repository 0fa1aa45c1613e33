"""Refuses a copy that is known, by its place or its label, to be that of another database."""

from __future__ import annotations

import os
from contextlib import suppress

from ..catalog import archives, members
from ..catalog.increments import chains
from ..catalog.snapshots import manifests
from ..errors import StatedbError
from ..hermes import homes, places
from ..hermes.store import Store
from ..host import mounts
from ..host.records import BadRecord
from ..next_step import step
from .journal import Journal


def checked(store: Store, name: str) -> str:
    """Returns the copy's name. For a zip archive, that then names this database's member."""
    path, member = archives.split(name)
    with store.account.acting():
        held = [] if store.has_sessions or member or not os.path.isfile(path) else archives.members(path)
    if held and path.endswith(".zip"):
        member = next((each for each in _names_in_a_zip(store) if each in held), store.name)
        name = f"{path}{archives.MEMBER_MARK}{member}"
    if owner := _by_member(store, member) if member else _by_label(store, name) or _by_place(store, path):
        cause = f"{name} belongs to {owner}, not to {store.path}, and was not used."
        raise StatedbError(cause, step("Name one of its own copies, which {catalog} lists."), code="unusable_copy")
    return name


def _names_in_a_zip(store: Store) -> list[str]:
    return [os.path.relpath(store.named_path, homes.split_profile(store.folder)[0]), store.name]


def _by_member(store: Store, member: str) -> str | None:
    """The rows of a session store show whose they are."""
    is_elsewhere = member.startswith("profiles/") or "kanban/boards/" in member
    has_other_name = os.path.basename(member) != os.path.basename(store.name)
    is_another = member not in _names_in_a_zip(store) and (is_elsewhere or has_other_name)
    return member if is_another and not store.has_sessions else None


def _by_label(store: Store, name: str) -> str | None:
    """A backup says which file it was taken of, wherever it has been moved since."""
    recorded = None
    with store.account.acting(), suppress(BadRecord, OSError):
        chain, manifest = chains.named(name), manifests.read(name + manifests.SUFFIX)
        recorded = chain[0].store if chain else manifest["store"] if manifest else None
        split = places.split_database(recorded) if recorded else None
        if split and split[1] != store.name and recorded != store.path:
            return recorded
    return None


def _by_place(store: Store, path: str) -> str | None:
    """Looks at the other databases of the home, at what lies beside them, and at their backups and incidents."""
    with store.account.acting():
        real, folders = os.path.realpath(path), homes.profiles(homes.split_profile(store.folder)[0]).values()
    if store.has_sessions or _is_beside(real, store) or mounts.is_within(real, store.snapshots):
        return None
    for main in map(store.sibling, folders):
        for journal in Journal.of_profile(main):
            if mounts.is_within(real, journal.folder):
                return journal.store.path if journal.store.path != store.path else None
        for other in (each for each in members.databases(main) if each.path != store.path):
            own_folders = set(other.snapshot_folders) - set(main.snapshot_folders)
            if _is_beside(real, other) or any(mounts.is_within(real, each) for each in own_folders):
                return other.path
    return None


def _is_beside(path: str, store: Store) -> bool:
    return path == store.path or path.startswith((f"{store.path}.", f"{store.path}-"))
