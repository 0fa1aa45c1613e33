"""Names the lost host, and tells whether it may still run. Two gateways must not answer for one bot."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..catalog.offsite import series, tags
from ..errors import BadSetting, StatedbError
from ..hermes import homes
from ..hermes.store import Store
from ..host import accounts, files
from ..next_step import name_of

_HOUR = 3600
_LATE = 15 * 60


class LostHost(NamedTuple):
    """The operator writes it as [USER@]HOST[:HOME]."""

    user: str | None
    host: str
    home: str | None

    @classmethod
    def parse(cls, text: str | None, own_host: str) -> LostHost:
        match = re.fullmatch(r"(?:([^@/]+)@)?([^@/]+?)(?::([/~].*))?", (text or "").strip() or own_host)
        if not match:
            raise BadSetting(
                f"{name_of('rebuild_from')} is {text!r}. Give the lost host's inventory name, or USER@HOST:HOME."
            )
        return cls(match[1], match[2], match[3] and match[3].rstrip("/"))


def has_just_sent(copies: Sequence[tags.SentCopy]) -> bool:
    """True until the next copy is overdue. A host where Hermes is idle sends only with its files, once an hour."""
    every = next((each.source.every for each in reversed(copies) if each.source.every), _HOUR)
    return time.time() - copies[-1].at < every + _LATE


def may_still_send(copies: Sequence[tags.SentCopy], new: Store, user: str) -> bool:
    """`user` ran Hermes on the old host."""
    last = copies[-1]
    if not has_just_sent(copies):
        return False
    if last.source.boot == series.this_boot():
        return _is_still_here(last, new, user)
    # A copy that 0.2.0 sent by hand may be from this very machine.
    return last.source.series != tags.UNNAMED or series.is_from_a_job(copies, last)


def _is_still_here(last: tags.SentCopy, new: Store, user: str) -> bool:
    with suppress(StatedbError):
        account = accounts.by_name(user)
        with account.acting():
            old = os.path.realpath(account.expand(last.home))
            return old != new.folder and any(
                files.may_exist(os.path.join(old, key)) for key in (*last.session_stores, homes.STORE)
            )
    return False
