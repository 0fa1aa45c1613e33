"""The record of a profile's erased conversations. It has only their ids, and lies with the backups, since it has to
outlive the store and the home."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ..hermes import homes
from ..hermes.store import Store
from ..host import files, records
from ..next_step import step
from .formats import FORMAT, Erasures

FILE = "erasures.json"

_PATIENCE = 30.0


def ids(store: Store) -> frozenset[str]:
    return frozenset(times(store))


def times(store: Store) -> dict[str, float]:
    """Returns when each was erased: what Hermes stores under the same id later is not. Raises if a record cannot be
    read, since what it names would then come back."""
    main = store.main
    folders = dict.fromkeys((*_beside_the_backups(main), *main.snapshot_folders))
    with main.account.acting():
        return united(map(in_folder, folders))


def united(every: Iterable[Mapping[str, float]]) -> dict[str, float]:
    return dict(sorted(pair for each in every for pair in each.items()))


def in_folder(folder: str) -> dict[str, float]:
    try:
        record = records.read(os.path.join(folder, FILE), Erasures, FORMAT)
    except records.TooNew:
        raise
    except records.BadRecord as error:
        if not os.path.isdir(folder):
            return {}
        remedy = step(
            "Move that file away, and run {erase} again for each conversation that you have erased.", sessions="ID"
        )
        raise records.BadRecord(f"{error}, so erased conversations could come back.", remedy) from None
    return record["sessions"] if record else {}


def add(store: Store, erased: Mapping[str, float]) -> bool:
    """Returns whether that has changed anything. The place for the store's backups has been made ready."""
    main, is_changed = store.main, False
    wanted = united((times(main), erased))
    # A folder that the operator has named may outlast the usual place, and a run without that setting must see it too.
    named = [main.snapshots] if main.wanted.snapshot_dir else []
    for folder in dict.fromkeys((*(_beside_the_backups(main)[:1] or [main.snapshots]), *named)) if wanted else ():
        refusal = f"Another run is writing to {folder}. Wait for it, then run this again."
        with main.locked(folder, _PATIENCE, refusal), main.account.acting():
            is_changed |= add_in(folder, wanted)
    return is_changed


def add_in(folder: str, erased: Mapping[str, float]) -> bool:
    before = in_folder(folder)
    after = united((before, erased))
    if after != before:
        files.write_json(os.path.join(folder, FILE), Erasures(format=FORMAT, sessions=after))
    return after != before


def _beside_the_backups(store: Store) -> list[str]:
    return [os.path.dirname(each) for each in store.location.folders(homes.SNAPSHOTS)]
