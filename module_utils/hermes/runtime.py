"""Finds Hermes' interpreter and runs work under it. Another SQLite build can misjudge Hermes' search indexes."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import shutil
import sqlite3
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..errors import StatedbError, explain
from ..host import accounts, containers, disk, programs
from ..host.accounts import Account
from ..next_step import step
from ..process import worker
from ..sqlite_errors import is_of_the_disk
from . import homes, launches, selftest

# Relative to the checkout that Hermes' installer makes.
OWN_LAUNCHER = os.path.join(".hermes", "bin", "hermes")

_ASK = "--print-runtime-command"
_TELL = "\nimport json, sys; print(); print(json.dumps([each for each in sys.path if each]))"
_MOST_PROGRAMS = 20
_PATIENCE = 60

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
    is_hermes: bool = False
    work_dir: str | None = None
    # The installer's Python has no packages. It finds Hermes only on this path, which changes with each update.
    import_path: str | None = None
    launcher: str | None = None
    home: str | None = None  # HERMES_HOME, for work that runs Hermes' own code
    folders: tuple[str, ...] = ()  # those of the backups, in which one file leads to another
    in_process: bool = False  # for a database of our own, which any SQLite can work on

    @property
    def hermes_python(self) -> str | None:
        """Returns what to give `named` to select this runtime again."""
        return (self.launcher or self.python) if self.is_hermes else None

    def in_home(self, home: str) -> Runtime:
        return self._replace(home=home, in_process=False)

    def call(self, function: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
        work = partial(function, *arguments, **named)
        if not self.in_process:
            return worker.call(self.python, self.account, self._variables(), work, self.folders)
        try:
            with self.account.acting():
                return work()
        except sqlite3.OperationalError as error:
            if is_of_the_disk(error):
                raise explain(error) from None  # as a worker does
            raise

    def tried(self, home: str) -> Runtime:
        # In an image, the mount of the home could cover the interpreter.
        variables = self.in_home(home)._variables()
        return self._replace(is_hermes=worker.can_import(self.python, self.account, variables, selftest.HERMES_MODULE))

    def _variables(self) -> dict[str, str]:
        given = {"HERMES_HOME": self.home, disk.WORK_DIR: self.work_dir, "PYTHONPATH": self.import_path}
        return {name: value for name, value in given.items() if value}


def here() -> Runtime:
    return Runtime(accounts.current(), sys.executable, selftest.has_hermes())


def named(account: Account, home: str, program: str) -> Runtime:
    """Returns the runtime that the operator named: an interpreter, a launcher, or an interpreter in an image."""
    if containers.IN_IMAGE.fullmatch(program):
        return Runtime(account, program).tried(home)
    program = shutil.which(program) or program
    if "/" in program and not may_run(os.path.abspath(program), account, is_named=True):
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
    found = behind(os.path.abspath(program), account, homes.split_profile(home)[0], is_named=True)
    plain = next(found, Runtime(account, program)).tried(home)
    return plain if plain.is_hermes else _first_of_hermes(home, found) or plain


def find(account: Account, home: str, images: Iterable[str], started: Iterable[str], others: Iterable[str]) -> Runtime:
    """`images` are interpreters in the images of Hermes' containers. `started` are the executables that this account's
    Hermes services and this home's processes were started with. `others` run for another home of the account, perhaps
    from another release."""
    root = homes.split_profile(home)[0]
    candidates = _candidates(account, root, started, others)
    native = (each for program in candidates for each in behind(program, account, root))
    found = _first_of_hermes(home, chain((Runtime(account, each) for each in images), native, _own(account)))
    return found or Runtime(account, next(_own(account), Runtime(account, sys.executable)).python)


def _first_of_hermes(home: str, candidates: Iterable[Runtime]) -> Runtime | None:
    seen = set()
    for candidate in candidates:
        if candidate not in seen:
            seen.add(candidate)
            with suppress(StatedbError):
                if (runtime := candidate.tried(home)).is_hermes:
                    return runtime
    return None


def _own(account: Account) -> Iterator[Runtime]:
    """Yields this process's Python, then the system's. Ours may be in a folder that only root can enter."""
    for python in (sys.executable, "/usr/bin/python3"):
        yield from behind(python, account, "", is_named=True)


def _candidates(account: Account, root: str, started: Iterable[str], others: Iterable[str]) -> Iterator[str]:
    yield from started
    checkouts = [os.path.join(folder, "hermes-agent") for folder in (root, os.path.join(account.home, ".hermes"))]
    for checkout in dict.fromkeys((*checkouts, _SHARED_CHECKOUT)):
        yield os.path.join(checkout, OWN_LAUNCHER)
        yield from (os.path.join(checkout, venv, "bin", "python") for venv in ("venv", ".venv"))
    yield from others
    yield os.path.join(account.home, ".local", "bin", "hermes")
    yield shutil.which("hermes") or "/usr/local/bin/hermes"
    yield from (os.path.join(folder, "bin", "python") for folder in _SHARED_INSTALLS)


def may_run(program: str, account: Account, *, is_named: bool) -> bool:
    """Root runs nothing that another user can change. A program that was named may also be the operator's own."""
    if account.uid or program == sys.executable:
        return True
    # An interpreter runs what it finds in its environment, before any code of ours.
    top = glob.escape(os.path.dirname(os.path.dirname(program)))
    patterns = ("pyvenv.cfg", "lib*/python3*/site-packages", "lib*/python3*/site-packages/*.pth")
    loaded = [each for pattern in patterns for each in glob.glob(f"{top}/{pattern}") if launches.is_python(program)]
    return _are_trusted([program, *loaded], is_named)


def _are_trusted(paths: list[str], is_named: bool) -> bool:
    return all(map(accounts.is_roots_or_operators if is_named else accounts.is_roots_alone, paths))


def behind(program: str, account: Account, home: str, *, is_named: bool = False) -> Iterator[Runtime]:
    """Yields the interpreters behind a program that starts Hermes, likeliest first. They have not been tried yet."""
    chain = [program]
    for link in chain:
        script = _text_of(link, account)
        if script is None or not may_run(link, account, is_named=is_named):
            continue
        if launches.is_python(link):
            yield Runtime(account, link)
        elif _ASK in script:
            yield from _ask(link, account, home, is_named)
        elif script.startswith("#!"):
            # `#!/usr/bin/env python3` names no path, so also try the python3 beside the script, as in a venv.
            paths = [*_named_in(script, account), os.path.join(os.path.dirname(os.path.realpath(link)), "python3")]
            chain += [path for path in dict.fromkeys(paths) if path not in chain and len(chain) < _MOST_PROGRAMS]


def _named_in(script: str, account: Account) -> Iterator[str]:
    for line in script.removeprefix("#!").splitlines():
        with suppress(ValueError):  # a line inside a multi-line quoted string
            for word in shlex.split(line, comments=True):
                path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: account.home, re.sub(r"^\w+=", "", word))
                if os.path.isabs(path) and (launches.is_python(path) or os.path.basename(path) == "hermes"):
                    yield path


def _text_of(program: str, account: Account) -> str | None:
    """Returns the start of a script, "" for an interpreter, or None if this account cannot reach the file."""
    with account.acting(), suppress(OSError):
        if os.path.isabs(program) and os.path.isfile(os.path.realpath(program)) and os.path.isfile(program):
            if launches.is_python(program):
                return ""
            with open(program, "rb") as file:
                return os.fsdecode(file.read(1 << 16))
    return None


def _ask(launcher: str, account: Account, home: str, is_named: bool) -> Iterator[Runtime]:
    """Asks the launcher for the command that sets up Hermes and runs a module. The module `keyword` does nothing."""
    checkout = os.path.realpath(launcher).removesuffix(os.sep + OWN_LAUNCHER)
    # Hermes' packages are in the home that it was installed into, which need not be this home.
    for root in dict.fromkeys((home, os.path.dirname(checkout), os.path.join(account.home, ".hermes"))):
        if os.path.isdir(os.path.join(root, "installs")) or root.endswith("/.hermes"):
            with suppress(OSError, programs.TimedOut, ValueError, IndexError, TypeError):
                python, *flags, code = _answer([launcher, _ASK, "--module", "keyword"], account, root)
                if may_run(python, account, is_named=is_named):
                    path = _answer([python, "-B", *flags, code + _TELL], account, root)
                    if path and (account.uid or _are_trusted(path, is_named)):
                        yield Runtime(account, python, import_path=os.pathsep.join(path), launcher=launcher)


def _answer(command: list[str], account: Account, home: str) -> list[str]:
    # Without HERMES_DISABLE_LAZY_INSTALLS, Hermes would first finish a pending update.
    options = account.spawn_options(HERMES_HOME=home, HERMES_DISABLE_LAZY_INSTALLS="1")
    done = programs.run(command, _PATIENCE, **options)
    return [] if done.status else list(json.loads(done.output.splitlines()[-1]))
