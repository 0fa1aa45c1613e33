"""Puts the old host's backups where this host looks for them. It waits until Hermes serves, and overwrites nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from ...backups import moving
from ...hermes import homes, places
from ...host import files
from .. import install
from .formats import BACKUPS, NAMED
from .site import Site


def settle(site: Site, roots: Mapping[str, str], tag: str) -> list[str]:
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
        source, target = os.path.join(roots[NAMED], store.location.name), store.named_snapshots
        with home.account.acting():
            if os.path.isdir(source):
                target = target or _free_place(os.path.join(top, store.location.name, homes.SNAPSHOTS))
                files.make_folder(target)
                install.put_in_place(source, target, os.path.join(aside, NAMED, store.location.name), ())
                os.sync()
                folders += [target] if store.named_snapshots else []
    with home.account.acting():
        has_any = any(name.endswith((".gz", ".db")) for _, _, names in os.walk(aside) for name in names)
    lines = [f"The backups are in {', '.join(folders)}."]
    return [*lines, f"The backups that this host had before are in {aside}."] if has_any else lines


def _free_place(usual: str) -> str:
    with suppress(OSError):
        os.rmdir(usual)
    if not files.exists(usual):
        return usual
    return os.path.join(usual, f"{places.MOVED}{len(places.moved_into(usual)) + 1}")
