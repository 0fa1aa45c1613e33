"""What an operator means by the path of a file, a folder or a database."""

from __future__ import annotations

import os

from ...errors import BadSetting
from ...hermes import databases, homes
from ...hermes.store import Store
from ...host import mounts
from ...next_step import name_of
from .. import members


def within(store: Store, typed: str) -> str:
    """Returns the path within the store's profile. A relative one is taken to be that already."""
    given, folder = store.account.expand(typed.strip()), store.folder
    path = os.path.normpath(os.path.join(folder, given))
    if not mounts.is_within(path, folder):
        # The home may have been named through a link. A link within it is part of the file's name.
        with store.account.acting():
            parts = path.split("/")
            ends = (at for at in range(2, len(parts) + 1) if os.path.realpath("/".join(parts[:at])) == folder)
            path = next((os.path.join(folder, *parts[at:]) for at in ends), path)
    if not given or path.rstrip("/") == folder or not mounts.is_within(path, folder):
        raise BadSetting(
            f"{name_of('files')} has {typed!r}, which is nothing inside {folder}. Name a file, a folder or a database "
            "there, such as memories/MEMORY.md."
        )
    inside = os.path.relpath(path, folder)
    if inside.split("/")[0] == "profiles":
        profile = os.path.join(folder, *inside.split("/")[:2])
        raise BadSetting(
            f"{name_of('files')} has {typed!r}, but each profile has a history of its own. Name {profile} as the home "
            "or the profile, and the file within that."
        )
    return inside


def database_of(store: Store, path: str) -> Store | None:
    """Returns None if the path means a plain file or a folder."""
    if path == homes.FILES:
        raise BadSetting(f"{name_of('files')} has {path!r}, which is no file of Hermes. Name one, such as config.yaml.")
    if path == homes.STORE or path in members.with_backups(store):
        return store.database(path)
    if not databases.is_protected(path):
        return None
    with store.account.acting():
        full = os.path.join(store.folder, path)
        # One that is gone may still have copies off the host.
        is_gone = path.endswith((".db", ".sqlite", ".sqlite3")) and not os.path.lexists(full)
        is_one = databases.is_database(full, path, False) or (is_gone and not _may_be_plain(path))
    return store.database(path) if is_one else None


def _may_be_plain(path: str) -> bool:
    return path.split("/")[0] in ("skills", "scripts", "hooks")
