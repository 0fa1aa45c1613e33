"""The passwords that the jobs on this host have for a repository. A key may only go once none of them needs it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from ..backups.offsite.repository import Jobs
from ..catalog.offsite import place
from ..errors import StatedbError
from ..host import accounts, files
from ..host.accounts import Account
from ..host.restic import Settings
from . import config as configs
from . import paths

_UNKNOWN = Jobs("", "")  # no password that the inventory could give


def jobs_of(settings: Settings, home: str, user: Account) -> set[Jobs]:
    parents = [(os.path.dirname(paths.of(home, user, settings.watchdog_dir)), user)]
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
                    if config and theirs and is_same and _is_of(config, user):
                        found.add(Jobs(config.home, theirs.password))
            except (StatedbError, OSError, TypeError):
                found.add(_UNKNOWN)
    return found


def with_held_keys(settings: Settings, home: str, user: Account) -> Settings:
    """The jobs of 0.2.0 have the inventory's own password, and their repository may have no other key yet."""
    own = settings.of_host(settings.host)
    derived = own.of_repository(place.name_of(own.host, user.name)).password
    held = {each.password for each in jobs_of(own, home, user) - {_UNKNOWN}} - {derived}
    return replace(own, former=(*own.former, *filter(own.comes_from, held)))


def _place_of(settings: Settings) -> tuple[str, str]:
    return settings.shown.rstrip("/"), settings.host


def _is_of(config: configs.Config, user: Account) -> bool:
    """Root's jobs can be for the homes of several users, and each user has a repository."""
    with suppress(OSError):
        return config.user == user.name or os.stat(config.home).st_uid == user.uid
    return False
