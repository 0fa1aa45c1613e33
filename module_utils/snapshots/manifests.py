"""The manifest beside each snapshot. It is what makes a snapshot ours."""

from __future__ import annotations

import glob
import os
from typing import Any

from ..hermes.homes import SNAPSHOTS
from ..hermes.store import Store
from ..host import files

FORMAT = 1
SUFFIX = ".manifest.json"

Manifest = dict[str, Any]


def read_all(folder: str, store: str) -> list[Manifest]:
    """Those of one store whose snapshot is still there, oldest first."""
    found = []
    for path in glob.glob(os.path.join(glob.escape(folder), "*" + SUFFIX)):
        manifest, snapshot = files.read_json(path), path.removesuffix(SUFFIX)
        if manifest.get("store") == store and os.path.isfile(snapshot):
            found.append({**manifest, "snapshot": snapshot})
    return sorted(found, key=lambda manifest: str(manifest.get("taken_at")))


def highest_id_ever(store: Store) -> int:
    """The store's history, against which a probe can tell that it was wiped."""
    with store.account.acting():
        ids = [
            manifest.get("highest_message_id")
            for manifest in read_all(os.path.join(store.folder, SNAPSHOTS), store.path)
        ]
    return max((each for each in ids if isinstance(each, int)), default=0)
