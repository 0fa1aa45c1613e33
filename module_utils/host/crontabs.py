"""Reads and replaces a user's crontab, and reads what its lines run."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

from ..errors import StatedbError
from ..sqlitefile.pages import open_regular
from . import accounts, programs
from .accounts import Account

MARK = "# statedb:"  # ends the line of our own jobs

_SYSTEM_TABLES = ("/etc/crontab", "/etc/cron.d/*")
_PATH = re.compile(r"(?<![\w:/])(?:~|\$HOME|\$\{HOME\}|%h)?/[\w./+-]+")


class CrontabFailed(StatedbError):
    code = "service_command_failed"

    def __init__(self, user: str | None, errors: str) -> None:
        self.said = " ".join(errors.split())
        self.is_denied = "not allowed" in self.said or "cannot use" in self.said
        super().__init__(f"crontab failed for {user or 'this user'} ({self.said}). Check it with crontab -e.")


def read(user: str | None = None) -> list[str]:
    if not shutil.which("crontab"):
        return []
    listed = _crontab(user, "-l")
    # Treating any other failure as an empty crontab would erase the crontab.
    if listed.status and "no crontab" not in listed.errors and "No such file" not in listed.errors:
        raise CrontabFailed(user, listed.errors)
    return listed.output.removesuffix("\n").split("\n") if listed.output else []


def write(lines: Sequence[str], user: str | None = None) -> None:
    written = _crontab(user, "-", "".join(f"{line}\n" for line in lines))
    if written.status:
        raise CrontabFailed(user, written.errors)


def command(user: str | None) -> list[str]:
    """Only root may name a user, and any other user gets their own crontab."""
    return ["crontab", "-u", user] if user and accounts.is_root() else ["crontab"]


def of_the_system() -> dict[str, list[str]]:
    return {path: text_of(path).split("\n") for pattern in _SYSTEM_TABLES for path in sorted(glob.glob(pattern))}


def is_anothers_job(line: str) -> bool:
    return not line.lstrip().startswith("#") and MARK not in line


def scripts_in(line: str, account: Account) -> list[str]:
    """Returns the text of each script that the line names."""
    paths = (re.sub(r"^[^/]+", lambda _: account.home, path) for path in _PATH.findall(line))
    return [text for text in map(text_of, paths) if text.startswith("#!") or "import " in text[:2000]]


def text_of(path: str) -> str:
    with suppress(OSError, StatedbError), open(open_regular(path), "rb") as file:
        return file.read(1 << 16).decode(errors="replace")
    return ""


def _crontab(user: str | None, argument: str, text: str = "") -> programs.Done:
    return programs.run([*command(user), argument], 60, os.fsencode(text), env={**os.environ, "LC_ALL": "C"})
