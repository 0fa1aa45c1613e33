"""See which processes have a store's files open, without the engine's help."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def open_store_files(home: Path) -> dict[int, set[str]]:
    """Map each visible pid to the state.db files under a home that it has open or mapped.

    The kernel ends the name of an unlinked file with " (deleted)".
    """
    held = {}
    for process in Path("/proc").glob("[0-9]*"):
        names = set()
        # Processes and descriptors come and go while we look, and other users' are hidden.
        with contextlib.suppress(OSError):
            names.update(line.split(None, 5)[-1] for line in (process / "maps").read_text().splitlines())
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    names.add(os.readlink(descriptor))
        tops = (f"{home}/", f"{Path(home).parent}/.statedb/")
        ours = {name for name in names if name.startswith(tops) and "/state.db" in name}
        if ours:
            held[int(process.name)] = ours
    return held


def is_stale(name: str) -> bool:
    """Tell whether a held file is one that a recovery deleted or moved aside."""
    return name.endswith(" (deleted)") or "/state-db-incidents/" in name
