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
from ...host import accounts
from ...host.accounts import Account
from ...sqlitefile.pages import open_regular
from ...wording import COLLECTION
from . import cron, hermes_cron

_SAME_WORK = re.compile(r"state\.db|state-db-snapshots|FTS repair|\bhermes\S* (backup|sessions repair)\b")
_PATH = re.compile(r"(?<![\w:/])(?:~|\$HOME|\$\{HOME\}|%h)?/[\w./+-]+")
_SYSTEM_TABLES = ("/etc/crontab", "/etc/cron.d/*")
_SYSTEM_SCRIPTS = ("/etc/cron.hourly/*", "/etc/cron.daily/*", "/etc/cron.weekly/*")


def find(account: Account, home: str) -> list[str]:
    tables = {path: _text(path).split("\n") for pattern in _SYSTEM_TABLES for path in sorted(glob.glob(pattern))}
    if accounts.is_root() and account.uid:
        tables["the crontab of root"] = _crontab("root")
    found = [line for name, lines in tables.items() for line in _lines(name, lines, account)]
    theirs = _crontab(account.name)
    found += [path for each in _SYSTEM_SCRIPTS for path in sorted(glob.glob(each)) if _SAME_WORK.search(_text(path))]
    found += _timers("/etc/systemd/system", account)
    # The Hermes user controls the paths in these jobs, so read them with that user's rights.
    with account.acting():
        found += _lines(f"the crontab of {account.name}", theirs, account)
        found += _timers(os.path.join(account.home, ".config/systemd/user"), account)
        found += _of_hermes(home)
    return found


def _crontab(user: str) -> list[str]:
    with suppress(StatedbError):
        return cron.read(user if accounts.is_root() else None)
    return []


def _lines(table: str, lines: list[str], account: Account) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if not line.lstrip().startswith("#") and cron.MARK not in line and _does_the_same(line, account):
            yield f"line {number} of {table}"


def _timers(folder: str, account: Account) -> Iterator[str]:
    for timer in sorted(glob.glob(os.path.join(glob.escape(folder), "*.timer"))):
        service = _text(timer.removesuffix("timer") + "service")
        if COLLECTION not in service and _does_the_same(service, account):
            yield timer


def _of_hermes(home: str) -> Iterator[str]:
    for profile, folder in homes.profiles(home).items():
        for job in hermes_cron.jobs(folder):
            script = _text(os.path.join(folder, "scripts", str(job.get("script"))))
            if not hermes_cron.is_ours(job) and _SAME_WORK.search(f"{job.get('name')} {job.get('prompt')} {script}"):
                yield f"the Hermes job {job.get('id')} of profile {profile}"


def _does_the_same(command: str, account: Account) -> bool:
    """Whether the command, or a script that it names, looks like a backup or repair of the store."""
    paths = (re.sub(r"^[^/]+", lambda _: account.home, path) for path in _PATH.findall(command))
    scripts = (text for text in map(_text, paths) if text.startswith("#!") or "import " in text[:2000])
    return any(map(_SAME_WORK.search, (command, *scripts)))


def _text(path: str) -> str:
    with suppress(OSError, StatedbError), open(open_regular(path), "rb") as file:
        return file.read(1 << 16).decode(errors="replace")
    return ""
