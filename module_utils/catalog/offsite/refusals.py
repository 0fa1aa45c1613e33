"""The repositories that have refused their password during this call.

Release 0.2.0 made them with the inventory's own password, which no host is given now. So the workstation is told of
them, gives each a key, and calls again. A refusal may have become a mere remark by then, so no error can carry it.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypedDict

from ...host import files
from ...host.accounts import Account
from ...host.restic import ResticSettings


class Refusal(TypedDict):
    user: str
    # The workstation cannot reach a folder on the host. It gets the config and the keys, which are encrypted, in hex.
    files: dict[str, str]


_collecting: ContextVar[dict[str, Refusal] | None] = ContextVar("refusals", default=None)


@contextmanager
def collected() -> Iterator[dict[str, Refusal]]:
    """Yields the refusals of the work within, by user. Outside of it, none is kept."""
    found: dict[str, Refusal] = {}
    token = _collecting.set(found)
    try:
        yield found
    finally:
        _collecting.reset(token)


def note(user: str, settings: ResticSettings, account: Account) -> None:
    found = _collecting.get()
    if found is None:
        return
    found[user] = {"user": user, "files": {}}
    if settings.is_folder:
        top = Path(settings.repository)
        with account.acting(), suppress(OSError):
            paths = [top / "config", *(top / "keys").glob("[0-9a-f]" * 64)]
            found[user]["files"] = {str(each.relative_to(top)): each.read_bytes().hex() for each in paths}


def install_key(repository: str, account: Account, key: str) -> None:
    """restic names a key's file for its checksum."""
    path = os.path.join(repository, "keys", hashlib.sha256(key.encode()).hexdigest())
    with account.acting():
        if not files.exists(path):
            files.write(path, key.encode(), os.stat(os.path.join(repository, "config")).st_mode & 0o660)
