"""Finds other scheduled jobs that also look after the store. They are listed, but never changed or quoted, since a
job's command often holds a secret."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ...errors import StatedbError
from ...hermes import homes
from ...host import accounts, crontabs
from ...host.accounts import Account
from ...host.crontabs import text_of
from ...wording import COLLECTION
from . import hermes_cron

_SAME_WORK = re.compile(r"state\.db|state-db-snapshots|FTS repair|\bhermes\S* (backup|sessions repair)\b")
_SYSTEM_SCRIPTS = ("/etc/cron.hourly/*", "/etc/cron.daily/*", "/etc/cron.weekly/*")


def find(account: Account, home: str) -> list[str]:
    tables = crontabs.of_the_system()
    if accounts.is_root() and account.uid:
        tables["the crontab of root"] = _crontab("root")
    found = [line for name, lines in tables.items() for line in _lines(name, lines, account)]
    theirs = _crontab(account.name)
    found += [path for each in _SYSTEM_SCRIPTS for path in sorted(glob.glob(each)) if _SAME_WORK.search(text_of(path))]
    found += _timers("/etc/systemd/system", account)
    # The Hermes user controls the paths in these jobs, so read them with that user's rights.
    with account.acting():
        found += _lines(f"the crontab of {account.name}", theirs, account)
        found += _timers(os.path.join(account.home, ".config/systemd/user"), account)
        found += _of_hermes(home)
    return found


def _crontab(user: str) -> list[str]:
    with suppress(StatedbError):
        return crontabs.read(user)
    return []


def _lines(table: str, lines: list[str], account: Account) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if crontabs.is_anothers_job(line) and _does_the_same(line, account):
            yield f"line {number} of {table}"


def _timers(folder: str, account: Account) -> Iterator[str]:
    for timer in sorted(glob.glob(os.path.join(glob.escape(folder), "*.timer"))):
        service = text_of(timer.removesuffix("timer") + "service")
        if COLLECTION not in service and _does_the_same(service, account):
            yield timer


def _of_hermes(home: str) -> Iterator[str]:
    for profile, folder in homes.profiles(home).items():
        for job in hermes_cron.jobs(folder):
            script = text_of(os.path.join(folder, "scripts", str(job.get("script"))))
            if not hermes_cron.is_ours(job) and _SAME_WORK.search(f"{job.get('name')} {job.get('prompt')} {script}"):
                yield f"the Hermes job {job.get('id')} of profile {profile}"


def _does_the_same(command: str, account: Account) -> bool:
    """Whether the command, or a script that it names, looks like a backup or repair of the store."""
    return any(map(_SAME_WORK.search, (command, *crontabs.scripts_in(command, account))))
