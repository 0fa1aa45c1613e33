"""Finds Hermes' interpreter and runs work under it. Another SQLite build can misjudge Hermes' search indexes."""

from __future__ import annotations

import os
import shutil
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..errors import StatedbError
from ..host import accounts, containers, disk
from ..host.accounts import Account
from ..next_step import step
from ..process import worker
from . import homes, launchers, selftest
from .launchers import Interpreter

T = TypeVar("T")
if TYPE_CHECKING:
    P = typing.ParamSpec("P")

NOT_HERMES = (
    "Hermes' interpreter was not found, so another SQLite judged the search indexes and Hermes' own code was not tried"
)

_SHARED_CHECKOUT = "/usr/local/lib/hermes-agent"
_SHARED_INSTALLS = ("/opt/hermes/.venv", "/opt/hermes")


class Runtime(NamedTuple):
    account: Account
    python: str
    is_hermes: bool
    work_dir: str | None = None
    import_path: str | None = None
    launcher: str | None = None
    home: str | None = None  # HERMES_HOME, for work that runs Hermes' own code

    @property
    def hermes_python(self) -> str | None:
        """Returns what to give `named` to select this runtime again."""
        return (self.launcher or self.python) if self.is_hermes else None

    def in_home(self, home: str) -> Runtime:
        return self._replace(home=home)

    def call(self, function: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
        given = {"HERMES_HOME": self.home, disk.WORK_DIR: self.work_dir, "PYTHONPATH": self.import_path}
        variables = {name: value for name, value in given.items() if value}
        return worker.call(self.python, self.account, variables, partial(function, *arguments, **named))


def here() -> Runtime:
    return Runtime(accounts.current(), sys.executable, selftest.has_hermes())


def named(account: Account, home: str, program: str) -> Runtime:
    """Returns the runtime that the operator named: an interpreter, a launcher, or an interpreter in an image."""
    if containers.IN_IMAGE.fullmatch(program):
        return _tried(account, home, Interpreter(program))
    program = shutil.which(program) or program
    if "/" in program and not launchers.may_run(os.path.abspath(program), account, is_named=True):
        raise StatedbError(
            f"The work on {home} runs as root, but another user can change {program} or its packages, so it was not "
            "run.",
            step(
                "Name the user of that Hermes with {hermes_user}.",
                otherwise=step("Run this as the user of that Hermes."),
            ),
            step("Or name an interpreter that only root can write, with {hermes_python}."),
            code="no_interpreter",
        )
    found = launchers.behind(os.path.abspath(program), account, homes.split_profile(home)[0], is_named=True)
    first = next(found, Interpreter(program))
    plain = _tried(account, home, first)
    return plain if plain.is_hermes else _first_of_hermes(account, home, found) or plain


def find(account: Account, home: str, images: Iterable[str], programs: Iterable[str], others: Iterable[str]) -> Runtime:
    """`images` are interpreters in the images of Hermes' containers. `programs` are the executables that this account's
    Hermes services and this home's processes were started with. `others` run for another home of the account, perhaps
    from another release."""
    root = homes.split_profile(home)[0]
    candidates = _candidates(account, root, programs, others)
    native = (each for program in candidates for each in launchers.behind(program, account, root))
    found = _first_of_hermes(account, home, chain(map(Interpreter, images), native, _own(account)))
    return found or Runtime(account, next(_own(account), Interpreter(sys.executable)).python, False)


def _first_of_hermes(account: Account, home: str, interpreters: Iterable[Interpreter]) -> Runtime | None:
    seen = set()
    for interpreter in interpreters:
        if interpreter not in seen:
            seen.add(interpreter)
            with suppress(StatedbError):
                runtime = _tried(account, home, interpreter)
                if runtime.is_hermes:
                    return runtime
    return None


def _tried(account: Account, home: str, interpreter: Interpreter) -> Runtime:
    python, import_path, launcher = interpreter
    # In an image, the mount of the home could cover the interpreter.
    variables = {"HERMES_HOME": home, **({"PYTHONPATH": import_path} if import_path else {})}
    is_hermes = worker.can_import(python, account, variables, selftest.HERMES_MODULE)
    return Runtime(account, python, is_hermes, import_path=import_path, launcher=launcher)


def _own(account: Account) -> Iterator[Interpreter]:
    """Yields this process's Python, then the system's. Ours may be in a folder that only root can enter."""
    for python in (sys.executable, "/usr/bin/python3"):
        yield from launchers.behind(python, account, "", is_named=True)


def _candidates(account: Account, root: str, programs: Iterable[str], others: Iterable[str]) -> Iterator[str]:
    yield from programs
    checkouts = [os.path.join(folder, "hermes-agent") for folder in (root, os.path.join(account.home, ".hermes"))]
    for checkout in dict.fromkeys((*checkouts, _SHARED_CHECKOUT)):
        yield os.path.join(checkout, launchers.OWN_LAUNCHER)
        yield from (os.path.join(checkout, venv, "bin", "python") for venv in ("venv", ".venv"))
    yield from others
    yield os.path.join(account.home, ".local", "bin", "hermes")
    yield shutil.which("hermes") or "/usr/local/bin/hermes"
    yield from (os.path.join(folder, "bin", "python") for folder in _SHARED_INSTALLS)
