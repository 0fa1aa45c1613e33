"""Which databases of a profile have backups, or should have, beside its session store?"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from ..hermes import databases as on_disk
from ..hermes import homes
from ..hermes.store import Store
from ..host import files, holders

# In a database's folder of backups: the operator has accepted that it is gone.
_GIVEN_UP = "given-up"


def databases(
    store: Store, *, search: bool = True, known: Collection[str] = (), ignored: Sequence[str] = ()
) -> list[Store]:
    """Includes those that are gone but have backups, or are `known`. Without `search`, the home is not walked, so a
    plugin's new database is not seen."""
    main = store.main
    if os.path.basename(main.named_path) != homes.STORE:
        return []
    had = {*known, *with_backups(main)}
    with main.account.acting():
        there = on_disk.find(main.folder, had, ignored) if search else on_disk.of_hermes(main.folder)
    names = (each for each in {*there, *had} if on_disk.is_protected(each) and not on_disk.is_ignored(each, ignored))
    # Of two names for one file, the one that has the history counts.
    found: dict[object, Store] = {holders.identity(main.path) or main.path: main}
    for each in map(main.database, sorted(names, key=lambda name: (name not in had, name))):
        if not is_given_up(each):
            found.setdefault(holders.identity(each.path) or each.path, each)
    return sorted((each for each in found.values() if each is not main), key=lambda each: each.name)


def with_backups(store: Store) -> set[str]:
    names = set()
    for top in store.folders_of_databases:
        with store.account.acting(), suppress(OSError):  # whoever reads the store's own backups there says why
            for entry in files.names_in(top):
                if any(each.endswith(".gz") for each in files.names_in(os.path.join(top, entry))):
                    names.add(os.fsdecode(unquote_to_bytes(entry)))
    return {each for each in names - {homes.FILES} if not {"", ".", ".."} & set(each.split("/"))}


def is_given_up(database: Store) -> bool:
    """Whether it is gone, and that was meant."""
    with database.account.acting():
        if files.may_exist(database.path):
            return False
        is_accepted = files.may_exist(os.path.join(database.snapshots, _GIVEN_UP))
        return is_accepted or on_disk.is_archived(database.folder, database.name)


def give_up(database: Store) -> None:
    with database.account.acting():
        files.make_folder(database.snapshots)
        files.write(os.path.join(database.snapshots, _GIVEN_UP), b"")


def was_given_up(database: Store) -> bool:
    """Whether the file that is there now has come after one whose loss was meant."""
    with database.account.acting():
        return database.parent is not None and files.may_exist(os.path.join(database.snapshots, _GIVEN_UP))


def take_up(database: Store) -> None:
    with database.account.acting():
        files.remove(os.path.join(database.snapshots, _GIVEN_UP))
