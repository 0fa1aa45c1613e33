"""Puts the old host's backups where this host looks for them. It waits until Hermes serves, and overwrites nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from ...backups import moving
from ...backups.offsite import outside
from ...hermes import homes, places
from ...host import files
from .. import install
from .formats import BACKUPS, NAMED
from .site import Site


def settle(site: Site, roots: Mapping[str, str], tag: str, old_home: str) -> list[str]:
    """Returns the lines for the operator. Each folder is renamed whole, so a second run does what is left."""
    home, top, aside = site.home, site.home.location.top, site.path(f"set-aside-{tag}")
    assert top
    with home.account.acting():
        for name in files.names_in(roots[BACKUPS]):
            # Backups of another store under the same name would make this one look wiped, or be restored over it.
            install.set_aside(top, aside, name)
            files.rename(os.path.join(roots[BACKUPS], name), os.path.join(top, name))
    home.locate_again()
    folders = [top]
    for store in site.stores():
        moving.make_place(store)
        # A folder that the operator has named may serve several homes, so only the same path makes a copy this one's.
        named = store.named_snapshots if old_home == home.folder else None
        source, name = os.path.join(roots[NAMED], store.location.name), store.location.name
        with home.account.acting():
            if os.path.isdir(source):
                of_databases = places.of_databases(source, old_home, name, is_usual=False)
                if not named and os.path.isdir(of_databases):
                    install.put_in_place(of_databases, _made(os.path.join(source, places.DATABASES)), aside, ())
                target = named or _free_place(os.path.join(top, name, homes.SNAPSHOTS))
                install.put_in_place(source, _made(target), os.path.join(aside, NAMED, name), ())
                outside.remove_tree(source)
                os.sync()
                folders += [named] if named else []
    with home.account.acting():
        has_any = any(name.endswith((".gz", ".db")) for _, _, names in os.walk(aside) for name in names)
    lines = [f"The backups are in {', '.join(folders)}."]
    return [*lines, f"The backups that this host had before are in {aside}."] if has_any else lines


def _made(folder: str) -> str:
    files.make_folder(folder)
    return folder


def _free_place(usual: str) -> str:
    with suppress(OSError):
        os.rmdir(usual)
    if not files.exists(usual):
        return usual
    return os.path.join(usual, f"{places.MOVED}{len(places.moved_into(usual)) + 1}")
