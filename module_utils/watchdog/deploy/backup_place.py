"""Makes the place for a home's backups, and moves there what is still in the home."""

from __future__ import annotations

import os

from ...backups import moving
from ...errors import StatedbError, explain
from ...hermes import homes
from ...hermes.store import Store
from ...host import containers, files
from ...next_step import advice
from ..config import Config
from .changes import HostChanges


def apply(home: Store, config: Config, changes: HostChanges) -> None:
    home = home.given(home.wanted._replace(snapshot_dir=config.snapshot_dir))
    with home.account.acting():
        folders = [each for name, each in homes.profiles(home.folder).items() if name in (config.profiles or [name])]
    for store in map(home.sibling, map(os.path.realpath, folders)):
        try:
            _settle(store, changes)
        except (StatedbError, OSError) as error:
            changes.warnings.append(f"The place for the backups of {store.folder} cannot be made. {explain(error)}")


def _settle(store: Store, changes: HostChanges) -> None:
    top, home = store.location.top, homes.split_profile(store.folder)[0]
    if not top and (warning := _stays_in(home, store)) not in changes.warnings:
        changes.warnings.append(warning)
    if top and not files.may_exist(top) and f"make {top}" not in changes.made:
        changes.wanted(f"make {top}")
    if not changes.dry_run:
        moving.make_place(store)
    due = moving.left_in_the_home(store)
    if due and not changes.dry_run:
        changes.warnings += moving.move_out(store, insist=True)
        due = [each for each in due if each not in moving.left_in_the_home(store)]
    for folder in due:
        changes.wanted(f"move {folder} to {store.location.folders(os.path.basename(folder))[0]}")


def _stays_in(home: str, store: Store) -> str:
    what = "incident folders" if store.named_snapshots else "backups and incident folders"
    cause = f"The {what} stay in {home}, and would be deleted with it: no other place lasts and can be written."
    if os.getuid() and (containers.is_on_a_volume(home) or not store.account.may_write(os.path.dirname(home))):
        return f"{cause} " + advice("Run {watchdogs} once as root, or set {snapshot_dir} to a folder that lasts.")
    return f"{cause} " + advice("In a container, set {snapshot_dir} to a folder on a second volume.")
