"""Hands snapshots to the workstation in pieces, so that neither side holds a whole file in memory."""

from __future__ import annotations

import base64
import os

from ...catalog.points import points
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...hermes.store import Store
from ...sqlitefile.pages import open_regular

PIECE = 8 << 20


def offer(store: Store) -> list[Manifest]:
    """Returns the manifests of the full snapshots, in the order in which they were taken."""
    return [each for each in points(store).manifests if each["kind"] == manifests.FULL]


def read_piece(store: Store, name: str, offset: int) -> str:
    """Reads with the Hermes user's rights, so that a symlink cannot make root read another file."""
    folder = next((each for each in store.snapshot_folders if each == os.path.dirname(name)), store.snapshots)
    with store.account.acting(), open(open_regular(os.path.join(folder, os.path.basename(name))), "rb") as file:
        return base64.b64encode(os.pread(file.fileno(), PIECE, offset)).decode()
