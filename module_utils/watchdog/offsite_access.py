"""The passwords that the jobs on this host have for a repository. A key may only go once none of them needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..backups.offsite.repository import Jobs
from ..catalog.offsite import place
from ..errors import StatedbError
from ..host import files
from ..host.accounts import Account
from ..host.restic import ResticSettings
from .config import Config, JobsFolder, visible_folders

_UNKNOWN = Jobs("", "")  # no password that the inventory could give


def jobs_of(settings: ResticSettings, home: str, user: Account) -> set[Jobs]:
    found = set()
    for usual in visible_folders(home, user, settings.watchdog_dir):
        try:
            for config in _beside(usual):
                theirs = config.repository
                if theirs and _place_of(theirs) == _place_of(settings) and _sends_for(config, user):
                    found.add(Jobs(config.home, theirs.password))
        except (StatedbError, OSError, TypeError):
            found.add(_UNKNOWN)
    return found


def with_held_keys(settings: ResticSettings, home: str, user: Account) -> ResticSettings:
    """The jobs of 0.2.0 have the inventory's own password, and their repository may have no other key yet."""
    own = settings.of_host(settings.host)
    derived = own.of_repository(place.name_of(own.host, user.name)).password
    held = {each.password for each in jobs_of(own, home, user) - {_UNKNOWN}} - {derived}
    return replace(own, former=(*own.former, *filter(own.comes_from, held)))


def _beside(folder: JobsFolder) -> Iterator[Config]:
    """Yields the config of every home whose jobs have the same runner."""
    parent = os.path.dirname(folder.path)
    with folder.runner.acting():
        others = list(filter(os.path.isdir, (os.path.join(parent, name) for name in files.names_in(parent))))
    yield from filter(None, (folder._replace(path=each).read() for each in others))


def _place_of(settings: ResticSettings) -> tuple[str, str]:
    return settings.shown.rstrip("/"), settings.host


def _sends_for(config: Config, user: Account) -> bool:
    """Root's jobs can be for the homes of several users, and each user has a repository."""
    with suppress(OSError):
        return config.user == user.name or os.stat(config.home).st_uid == user.uid
    return False
