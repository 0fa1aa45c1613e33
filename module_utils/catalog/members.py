"""Which databases of a profile have backups, or should have, beside its session store?"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from ..errors import StatedbError
from ..hermes import databases as on_disk
from ..hermes import homes, own_files, places
from ..hermes.store import Store
from ..hermes.tables import is_store
from ..host import disk, files, holders
from ..sqlitefile.database import schema_of

# Empty files in a database's folder of backups.
_SEEN = ".seen"  # it has been there, whether or not it has a backup
_GIVEN_UP = ".given-up"  # the operator has accepted that it is gone
_ARCHIVED = ".archived-"  # with the name of an archived board, after which this one was begun


def databases(
    store: Store, *, search: bool = True, known: Collection[str] = (), ignored: Sequence[str] = ()
) -> list[Store]:
    """Includes those that are gone but have backups, or are `known`. Without `search`, the home is not walked, so a
    plugin's new database is not seen."""
    main = store.main
    if not main.is_a_profile:
        return []
    saved = with_backups(main)
    had = {*known, *saved}
    with main.account.acting():
        there = on_disk.find(main.folder, had, ignored) if search else on_disk.of_hermes(main.folder)
    names = (each for each in {*there, *had} if on_disk.is_protected(each) and not on_disk.is_ignored(each, ignored))
    # Of two names for one file, the one that has the history counts.
    found: dict[object, Store] = {holders.identity(main.path) or main.path: main}
    for each in map(main.database, sorted(names, key=lambda name: (name not in saved, name))):
        if not is_given_up(each) and (each.name in saved or not _is_a_copy(each)):
            found.setdefault(holders.identity(each.path) or each.path, each)
    return sorted((each for each in found.values() if each is not main), key=lambda each: each.name)


def _is_a_copy(database: Store) -> bool:
    """Whether it is a session store, or a file that we wrote. Whoever put it there may delete it at any time."""
    with database.account.acting(), suppress(StatedbError, OSError):
        return files.exists(database.path + ".recovery.json") or is_store(schema_of(database.path))
    return False


def with_backups(store: Store) -> set[str]:
    names = set()
    for top in store.folders_of_databases:
        with store.account.acting(), suppress(OSError):  # whoever reads the store's own backups there says why
            for entry in files.names_in(top):
                if any(each.endswith((".gz", _SEEN)) for each in files.names_in(os.path.join(top, entry))):
                    names.add(places.database_kept_in(os.path.join(top, entry)) or "")
    return {each for each in names - {homes.FILES} if homes.is_plain_path(each)}


def has_had_files(store: Store) -> bool:
    """False for a profile with none of Hermes' own files, and no history of any."""
    with store.account.acting(), suppress(FileNotFoundError, NotADirectoryError):
        has_history = any(map(files.may_exist, store.files.snapshot_folders))
        return has_history or any(own_files.find(store.folder, (), follows_out=False))
    return False


def is_given_up(database: Store) -> bool:
    """Whether it is gone, and that was meant."""
    with database.account.acting():
        return was_given_up(database) and not disk.file_size(database.path)


def was_given_up(database: Store) -> bool:
    """Whether the file that its backups are of went on purpose. One that is there now is a new start."""
    if not database.parent:
        return False
    with database.account.acting():
        has_new_archive = any(not files.may_exist(each) for each in _archive_marks(database))
        return has_new_archive or files.may_exist(os.path.join(database.snapshots, _GIVEN_UP))


def remember(database: Store) -> None:
    """From now on it is missed if it is deleted, also before its first backup."""
    _mark(database, os.path.join(database.snapshots, _SEEN))


def give_up(database: Store) -> None:
    _mark(database, os.path.join(database.snapshots, _GIVEN_UP))


def take_up(database: Store) -> None:
    """Call this once the new file has a backup."""
    with database.account.acting():
        for path in _archive_marks(database):
            _mark(database, path)
        files.remove(os.path.join(database.snapshots, _GIVEN_UP))


def _archive_marks(database: Store) -> list[str]:
    return [
        os.path.join(database.snapshots, _ARCHIVED + each) for each in on_disk.archives(database.folder, database.name)
    ]


def _mark(database: Store, path: str) -> None:
    with database.account.acting():
        if not files.exists(path):
            files.make_folder(database.snapshots)
            files.write(path, b"")
