"""Readies the repository of a home for an upload: it exists, and has a key for the present password."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, field

from ..hermes.store import Store
from ..host import restic
from . import keys, place
from .formats import SENT
from .place import Place


@dataclass
class Ready:
    there: Place
    is_new: bool = False
    old_keys: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def retire_old_keys(self, in_use: Collection[str]) -> None:
        """`in_use` has the passwords that jobs on this host send to the repository with."""
        if self.old_keys and set(in_use) - {self.there.settings.password}:
            self.warnings.append(
                f"The old password still opens {self.there}, because watchdogs on this host use it. A run of "
                "hermes_ops.statedb.watchdogs for all of the host's homes gives them the new one."
            )
        elif left := keys.remove(self.there, self.old_keys):
            self.warnings.append(left)
        elif self.old_keys:
            self.changes.append(f"remove the old key of {self.there}")


def ready(home: Store, *, dry_run: bool) -> Ready:
    """A repository that has had copies is not made again: its disk may be unmounted."""
    assert home.offsite
    there, sent = Place(home.offsite, home.account), place.last_sent(home)
    try:
        if dry_run:
            there.run("cat", "config", "--no-lock")
        present = [] if dry_run else _keys(there)
    except restic.Missing:
        if sent and sent["repository"] == str(there):
            raise restic.Missing(
                f"The repository {there} is gone, although copies were sent to it. Check that its disk is mounted. To "
                f"begin a new one there, delete {os.path.join(place.folder_of(home), SENT)}."
            ) from None
        if not dry_run:
            there.create()
        return Ready(there, is_new=True, changes=[f"make the repository {there}"])
    result = Ready(there)
    if keys.is_behind(there):
        result.changes.append(f"add a key for the new password to {there}")
        if not dry_run:
            keys.add(there, present or keys.listed(there))
            present = keys.listed(there)
    result.old_keys = keys.replaced(present) if present else []
    return result


def _keys(there: Place) -> list[keys.Key]:
    """A repository that is locked has taken the password, and its keys can wait."""
    try:
        return keys.listed(there)
    except restic.Locked:
        return []
