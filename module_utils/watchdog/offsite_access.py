"""The passwords that the jobs on this host have for a repository. A key may only go once none of them needs it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from ..backups.offsite.repository import Jobs
from ..catalog.offsite import place
from ..errors import StatedbError
from ..hermes.store import Store
from ..host import accounts, files
from ..host.restic import Settings
from . import config as configs
from . import paths

_UNKNOWN = Jobs("", "")  # no password that the inventory could give


def jobs_of(store: Store, settings: Settings) -> set[Jobs]:
    home = place.home_of(store).folder
    parents = [(os.path.dirname(paths.of(home, store.account, settings.watchdog_dir)), store.account)]
    if accounts.is_root():
        parents.append((os.path.dirname(paths.of_root(home, settings.watchdog_dir)), accounts.current()))
    found = set()
    for parent, account in parents:
        with account.acting():
            try:
                folders = [os.path.join(parent, name) for name in files.names_in(parent)]
                for folder in filter(os.path.isdir, folders):
                    config = configs.read(os.path.join(folder, paths.CONFIG))
                    theirs = config and config.repository
                    is_same = theirs and (theirs.shown.rstrip("/"), theirs.host) == _place_of(settings)
                    if config and theirs and is_same and _is_of(config, store):
                        found.add(Jobs(config.home, theirs.password))
            except (StatedbError, OSError, TypeError):
                found.add(_UNKNOWN)
    return found


def with_the_key_of_the_jobs(store: Store) -> Store:
    """The jobs of 0.2.0 have the inventory's own password, and their repository may have no other key yet."""
    if settings := store.offsite:
        own = settings.of_host(settings.host)
        derived = own.of_repository(place.name_of(own.host, store.account.name)).password
        held = {each.password for each in jobs_of(store, own) - {_UNKNOWN}} - {derived}
        store.offsite = replace(own, former=(*own.former, *filter(own.comes_from, held)))
    return store


def _place_of(settings: Settings) -> tuple[str, str]:
    return settings.shown.rstrip("/"), settings.host


def _is_of(config: configs.Config, store: Store) -> bool:
    """Root's jobs can be for the homes of several users, and each user has a repository."""
    with suppress(OSError):
        return config.user == store.account.name or os.stat(config.home).st_uid == store.account.uid
    return False
