"""Hermes' interpreter: finding it, and working under it. Another SQLite misjudges its search indexes."""

from __future__ import annotations

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..errors import StatedbError
from ..host import accounts, containers, disk, worker
from ..host.accounts import Account
from . import homes, in_container, selftest

T = TypeVar("T")

NOT_HERMES = (
    "Hermes' interpreter was not found, so another SQLite judged the search indexes and Hermes' own code was not tried"
)

_SHARED_INSTALLS = ("/usr/local/lib/hermes-agent/venv", "/opt/hermes/.venv", "/opt/hermes")


class Runtime(NamedTuple):
    """Who does the work on a store, and with which Python."""

    account: Account
    python: str
    is_hermes: bool
    work_dir: str | None = None

    def call(self, function: Callable[..., T], /, *, hermes_home: str | None = None, **arguments: Any) -> T:
        variables = {"HERMES_HOME": hermes_home} if hermes_home else {}
        variables.update({disk.WORK_DIR: self.work_dir} if self.work_dir else {})
        return worker.call(self.python, self.account, variables, function, **arguments)


def here() -> Runtime:
    """The runtime that this process is in."""
    return Runtime(accounts.current(), sys.executable, selftest.has_hermes())


def find(account: Account, home: str, named: str | None, programs: Iterable[str] = ()) -> Runtime:
    """`programs` are what the Hermes services and processes of this account were started with."""
    if named and containers.IN_IMAGE.fullmatch(named):
        return _runtime(account, named)
    if named:
        python = shutil.which(named) or named
        return _runtime(account, _interpreter_of(account, os.path.abspath(python)) or python)
    installation = in_container.serving(home)
    for python in installation.interpreters() if installation else ():
        with suppress(StatedbError):
            if _runtime(account, python).is_hermes:
                return Runtime(account, python, True)
    tried = set()
    for program in _candidates(account, home, programs):
        python = _interpreter_of(account, program) or ""
        if python and python not in tried and (account.uid or all(map(_only_roots, {program, python}))):
            tried.add(python)
            with suppress(StatedbError):
                if _runtime(account, python).is_hermes:
                    return Runtime(account, python, True)
    # Ours may lie in a folder that only root can enter.
    own = _interpreter_of(account, sys.executable) or _interpreter_of(account, "/usr/bin/python3")
    return Runtime(account, own or sys.executable, False)


def _runtime(account: Account, python: str) -> Runtime:
    return Runtime(account, python, worker.can_import(python, account, selftest.HERMES_MODULE))


def _candidates(account: Account, home: str, programs: Iterable[str]) -> Iterator[str]:
    yield from programs
    for folder in (homes.split_profile(home)[0], os.path.join(account.home, ".hermes")):
        yield from (os.path.join(folder, "hermes-agent", venv, "bin", "python") for venv in ("venv", ".venv"))
    yield os.path.join(account.home, ".local", "bin", "hermes")
    yield shutil.which("hermes") or "/usr/local/bin/hermes"
    yield from (os.path.join(folder, "bin", "python") for folder in _SHARED_INSTALLS)
    yield sys.executable


def _interpreter_of(account: Account, program: str) -> str | None:
    """The program if it is a Python, or the Python that a launcher script names."""
    with account.acting():
        if not os.path.isabs(program) or not os.path.isfile(os.path.realpath(program)) or not os.path.isfile(program):
            return None
        if re.fullmatch(r"python[\d.]*", os.path.basename(program)):
            return program
        try:
            with open(program, "rb") as file:
                script = os.fsdecode(file.read(1024))
        except OSError:
            return None
        named = re.search(r"(/[^\n\"']*/bin)/(?:python[\d.]*|hermes)\b", script) if script.startswith("#!") else None
        python = os.path.join(named[1], "python3") if named else ""
        return python if os.path.isfile(python) else None


def _only_roots(path: str) -> bool:
    """Whether nobody but root can have put this program there."""
    if path == sys.executable:
        return True
    for place in (Path(path), Path(path).resolve()):
        for status in map(os.stat, (place, *place.parents)):
            if status.st_uid or (status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX):
                return False
    return not any(os.lstat(place).st_uid for place in (Path(path), *Path(path).parents))
