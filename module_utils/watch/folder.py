"""Where the jobs of a home keep their program, their configuration and their memory."""

from __future__ import annotations

import os

from ..hermes import homes
from ..host.accounts import Account

DEFAULT_PARENT = "~/.local/state/statedb"
CONFIG = "config.json"


def of(home: str, account: Account, parent: str | None) -> str:
    return os.path.join(
        os.path.normpath(account.expand((parent or DEFAULT_PARENT).strip())), homes.label(home, account)
    )
