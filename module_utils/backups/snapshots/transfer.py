"""Hands snapshots to the workstation in pieces, so that neither side holds a whole file in memory."""

from __future__ import annotations

import base64
import os

from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...hermes.store import Store
from ...sqlitefile.pages import open_regular

PIECE = 8 << 20


def offer(store: Store, folder: str) -> list[Manifest]:
    """Returns the manifests of the full snapshots."""
    with store.account.acting():
        return [each for each in manifests.read_all(folder, store.path) if each["kind"] == manifests.FULL]


def read_piece(store: Store, folder: str, name: str, offset: int) -> str:
    """Reads with the Hermes user's rights, so that a symlink cannot make root read another file."""
    with store.account.acting(), open(open_regular(os.path.join(folder, os.path.basename(name))), "rb") as file:
        return base64.b64encode(os.pread(file.fileno(), PIECE, offset)).decode()
