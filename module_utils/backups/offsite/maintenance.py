"""Removes old copies and old keys with a login that may delete."""

from __future__ import annotations

import os
import re
import stat
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple, TypedDict
from urllib.parse import urlsplit

from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...errors import StatedbError
from ...host import programs
from ...host.restic_errors import Denied, Missing
from ...next_step import advice, step
from ...text import counted
from . import repository, upkeep

_UPLOAD_PATIENCE = 180
_TRIAL = ".statedb-trial"


class Expired(TypedDict):
    changed: bool
    removed: int
    summary: list[str]


class _Owner(NamedTuple):
    user: str
    group: str
    lets_the_group_read: bool = False


def run(there: Place, keep: int, *, dry_run: bool) -> Expired:
    try:
        present = there.as_its_owner().copies()
    except Missing as error:
        first = step("If the host has never sent a copy, run {backup}.")
        raise Missing(error.cause, *error.steps, first) from None
    going, lines = upkeep.expired(present, keep, time.time()), []
    if not dry_run:
        _require_the_same_owner(there)
        upkeep.remove(there, going, _UPLOAD_PATIENCE)
        lines = _retire_old_keys(there, present)
    line = f"{'would remove' if dry_run else 'removed'} {counted(len(going), 'snapshots')} from {there}"
    summary = [f"{line}; {len(present) - len(going):,} stay", *lines]
    return {"changed": bool(going or lines), "removed": len(going), "summary": summary}


def _retire_old_keys(there: Place, present: Sequence[SentCopy]) -> list[str]:
    """A key stays while jobs may still send with it."""
    old = [] if repository.is_behind(there) else repository.keys_of(there)[:-1]
    if not old:
        return []
    if repository.senders_behind(there, present):
        remedy = advice("Run {watchdogs}, and run this again after the next hourly copy.")
        return [
            f"WARNING: the old password still opens {there}, because the host's last copy was sent with it. {remedy}"
        ]
    left = repository.remove_keys(there, old)
    return [f"WARNING: {left}" if left else f"removed the old key of {there}"]


def _require_the_same_owner(there: Place) -> None:
    """restic writes new files as it frees space. If a server could not read them, the host could send no more."""
    if there.settings.is_folder:
        old, new = _owners_in_a_folder(there)
    elif there.settings.repository.startswith("sftp:"):
        old, new = _owners_over_sftp(there)
    else:
        return
    if old.user != new.user and not (old.lets_the_group_read and old.group == new.group):
        raise Denied(
            f"The files of {there} belong to the user {old.user}, who could not read those that this login would "
            "write. Nothing was removed.",
            step("In {offsite_maintenance}, log in as that user, or name a second server of theirs that may delete."),
        )


def _owners_in_a_folder(there: Place) -> tuple[_Owner, _Owner]:
    top = there.settings.repository
    with (there.restic.acting_as or there.restic.account).acting(), tempfile.TemporaryFile(dir=top) as trial:
        statuses = os.stat(os.path.join(top, "config")), os.fstat(trial.fileno())
    old, new = (_Owner(str(each.st_uid), str(each.st_gid), bool(each.st_mode & stat.S_IRGRP)) for each in statuses)
    return old, new


def _owners_over_sftp(there: Place) -> tuple[_Owner, _Owner]:
    address = there.settings.repository
    if address.startswith("sftp://"):
        url = urlsplit(address)
        login, top = [f"-P{url.port or 22}", "--", re.sub(r":\d+$", "", url.netloc)], url.path[1:]
    else:
        _, host, top = address.split(":", 2)
        login = ["--", host]
    quoted = re.sub(r"[^\w/.@-]", r"\\\g<0>", top)
    batch = f"cd {quoted}\n-mkdir {_TRIAL}\nls -lan\nrmdir {_TRIAL}\n"
    options = there.restic.account.spawn_options(**there.settings.env)
    done = programs.run(["sftp", "-S", "ssh", "-b", "-", *login], 60, batch.encode(), **options)
    rows = (line.split() for line in done.output.splitlines() if not line.startswith("sftp>"))
    found = {os.path.basename(row[-1]): _Owner(row[2], row[3], row[0][4] == "r") for row in rows if len(row) > 8}
    if not found.keys() >= {"config", _TRIAL}:
        raise StatedbError(
            f"sftp could not tell who owns the files of {there}, so nothing was removed. Check that this login may "
            f"write there. It said: {' '.join(done.errors.split())[-200:]}",
            code=Denied.code,
        )
    return found["config"], found[_TRIAL]
