"""Hands snapshots to the workstation in pieces, so that neither side holds a whole file in memory."""

from __future__ import annotations

import base64
import os
from typing import TypedDict

from ...catalog.archived import shelf
from ...catalog.archived.formats import ArchiveRecord
from ...catalog.points import points
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...hermes.store import Store
from ...sqlitefile.pages import open_regular

PIECE = 8 << 20


class OfferedArchive(TypedDict):
    path: str
    record: ArchiveRecord


def offer_archives(store: Store) -> list[OfferedArchive]:
    return [OfferedArchive(path=each.path, record=each.record) for each in shelf.of(store).all]


def offer(store: Store) -> list[Manifest]:
    """Returns the manifests of the full snapshots, in the order in which they were taken."""
    return [each for each in points(store).manifests if each["kind"] == manifests.FULL]


def read_piece(store: Store, name: str, offset: int) -> str:
    """Reads with the Hermes user's rights, so that a symlink cannot make root read another file."""
    folders = [*store.snapshot_folders, *(each.folder for each in shelf.of(store).all if name.endswith(shelf.SUFFIX))]
    folder = next((each for each in folders if each == os.path.dirname(name)), store.snapshots)
    with store.account.acting(), open(open_regular(os.path.join(folder, os.path.basename(name))), "rb") as file:
        return base64.b64encode(os.pread(file.fileno(), PIECE, offset)).decode()
