"""Which archives should a store have, and where were they last seen? It runs with the Hermes user's rights."""

from __future__ import annotations

import os
from contextlib import suppress

from ...hermes.store import Store
from ...host import files, records
from .formats import FORMAT, REGISTER, RegisteredArchive

_SUFFIX = ".json"


def read(store: Store) -> dict[str, tuple[str, str]]:
    """Returns, by an archive's name, the file that registers it and its folder of snapshots, if that can be read."""
    found = {}
    for folder in reversed(_folders(store)):
        for path in (os.path.join(folder, each) for each in files.names_in(folder) if each.endswith(_SUFFIX)):
            entry = None
            with suppress(records.BadRecord):
                entry = records.read(path, RegisteredArchive, FORMAT)
            found[os.path.basename(path).removesuffix(_SUFFIX)] = path, entry["snapshots"] if entry else ""
    return found


def add(store: Store, seen: dict[str, str]) -> None:
    """Takes the folder of snapshots of each archive, by its name."""
    known = {name: snapshots for name, (_, snapshots) in read(store).items()}
    for folder in _folders(store)[:1]:
        for name, snapshots in seen.items() - known.items():
            files.make_folder(folder)
            entry = RegisteredArchive(format=FORMAT, snapshots=snapshots)
            files.write_alone(os.path.join(folder, name + _SUFFIX), files.json_bytes(entry), ".draft-")


def _folders(store: Store) -> list[str]:
    """Never in the home, where a clone of the profile would get it too."""
    named = [os.path.join(store.snapshots, REGISTER)] if store.wanted.snapshot_dir and not store.wanted.dest else []
    return [*store.location.folders(REGISTER), *named]
