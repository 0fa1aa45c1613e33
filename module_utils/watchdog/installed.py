"""Finds the watchdogs of a home from its path alone, wherever they were installed."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from ..errors import StatedbError
from ..hermes import homes
from ..hermes.store import Store
from ..host import accounts, files
from . import config as configs
from .config import Config, JobsFolder

SIGNPOST = "state-db-watchdogs.json"


class Watchdogs(NamedTuple):
    folder: JobsFolder
    config: Config

    @property
    def is_ours(self) -> bool:
        """False if root has found a user's. Those settings are that user's words, and must not steer root."""
        return self.folder.runner.uid == os.geteuid()


def find(store: Store, parent: str | None = None, config_path: str | None = None) -> Watchdogs | None:
    """Looks at `config_path`, below `parent`, where the last installation went, and in the usual place. Raises if
    there are settings that cannot be read."""
    own = (store.folder, homes.split_profile(store.folder)[0])
    if config_path and os.access(config_path, os.R_OK):
        named = configs.read(config_path)
        if named and named.home in own:
            is_users = os.stat(config_path).st_uid == store.account.uid
            return Watchdogs(JobsFolder(named.folder, store.account if is_users else accounts.current()), named)
    for home in map(store.sibling, dict.fromkeys(own)):
        for above in dict.fromkeys((*filter(None, (parent, last_parent(home))), None)):
            for folder in configs.visible_folders(home.folder, store.account, above):
                config = folder.read()
                if config and config.home == home.folder:
                    return Watchdogs(folder, config)
    return None


def if_readable(store: Store, config_path: str | None) -> Watchdogs | None:
    """For a command that has to work whatever has become of the watchdogs."""
    with suppress(StatedbError, OSError):
        return find(store, config_path=config_path)
    return None


def config_for(store: Store, config_path: str | None) -> Config | None:
    found = if_readable(store, config_path)
    return found.config if found else None


def set_up(store: Store, found: Watchdogs | None) -> Store:
    """Returns the store with what the watchdogs know of it, where the operator has not said otherwise."""
    if not found:
        return store
    config, wanted = found.config, store.wanted
    # An upgrade of Hermes can move its interpreter, which is then looked for again.
    with store.account.acting():
        python = config.hermes_python if os.path.isabs(config.hermes_python or "") else None
        python = python if python and os.path.exists(python) else None
    work_dir = config.work_dir if config.work_dir and store.account.may_write(config.work_dir) else None
    return store.given(
        wanted._replace(
            offsite=config.repository,
            snapshot_dir=config.snapshot_dir,
            work_dir=wanted.work_dir or work_dir,
            python=wanted.python or python,
            last_python=config.hermes_python if found.is_ours else None,
        )
    )


def signpost(home: Store) -> str:
    """The file that names the folder of watchdogs that are not in the usual one. It lies with the incident folders,
    whose place no setting changes."""
    return os.path.join(os.path.dirname(home.incident_folders[0]), SIGNPOST)


def last_parent(home: Store) -> str | None:
    with home.account.acting():
        parent = files.read_json(signpost(home)).get("watchdog_dir")
    return parent if isinstance(parent, str) and os.path.isabs(parent) and parent.isprintable() else None
