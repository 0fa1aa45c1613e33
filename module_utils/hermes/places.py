"""Where statedb keeps a store's backups and incident folders."""

from __future__ import annotations

import os

from .homes import SNAPSHOTS


def is_of(recorded: str, path: str, folder: str) -> bool:
    """Whether the path that a copy in `folder` has recorded means the store that is now at `path`."""
    if recorded == path:
        return True
    (was_in, was_named), (is_in, name) = os.path.split(recorded), os.path.split(path)
    return was_named == name and folder == os.path.join(is_in, SNAPSHOTS) and not os.path.lexists(was_in)
