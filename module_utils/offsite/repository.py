"""Makes the repository of a home."""

from __future__ import annotations

import os

from ..hermes.store import Store
from ..host import restic
from . import place
from .formats import SENT
from .place import Place


def make(home: Store, *, dry_run: bool) -> Place | None:
    """Returns the repository if it is new. One that has had copies is not made again: its disk may be unmounted."""
    assert home.offsite
    there, sent = Place(home.offsite, home.account), place.last_sent(home)
    if there.exists():
        return None
    if sent and sent["repository"] == str(there):
        raise restic.Missing(
            f"The repository {there} is gone, although copies were sent to it. Check that its disk is mounted. To "
            f"begin a new one there, delete {os.path.join(place.folder_of(home), SENT)}."
        )
    if not dry_run:
        there.create()
    return there
