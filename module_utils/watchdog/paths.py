"""Where a home's jobs keep their program, configuration and state."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..hermes import homes
from ..host import accounts
from ..host.accounts import Account
from . import config as configs
from .config import CONFIG, Config

DEFAULT_PARENT = "~/.local/state/statedb"


class JobsFolder(NamedTuple):
    path: str
    runner: Account  # runs the jobs, and may have written anything that is in the folder

    def read(self) -> Config | None:
        with self.runner.acting():
            return configs.read(os.path.join(self.path, CONFIG))


def of(home: str, account: Account, parent: str | None) -> JobsFolder:
    above = os.path.normpath(account.expand((parent or DEFAULT_PARENT).strip()))
    return JobsFolder(os.path.join(above, homes.label(home, account)), account)


def of_root(home: str, parent: str | None) -> JobsFolder:
    """Returns the folder for jobs run by root, as for a container. No other user may be able to write to it."""
    root = accounts.by_uid(0)
    wanted = of(home, root, parent)
    return wanted if accounts.is_roots_alone(wanted.path) else of(home, root, None)


def visible(home: str, account: Account, parent: str | None) -> list[JobsFolder]:
    """Returns each folder in which this process could find the jobs of an account's home."""
    own = of(home, account, parent)
    return [of_root(home, parent), own] if accounts.is_root() else [own]
