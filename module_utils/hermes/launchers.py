"""Finds the Python interpreter behind a program that starts Hermes."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..host import accounts, programs
from ..host.accounts import Account
from . import launches

# Relative to the checkout that Hermes' installer makes.
OWN_LAUNCHER = os.path.join(".hermes", "bin", "hermes")

_ASK = "--print-runtime-command"
_TELL = "\nimport json, sys; print(); print(json.dumps([each for each in sys.path if each]))"
_MOST_PROGRAMS = 20
_PATIENCE = 60


class Interpreter(NamedTuple):
    python: str
    # The installer's Python has no packages. It finds Hermes only on this path, which changes with each update.
    import_path: str | None = None
    launcher: str | None = None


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


def behind(program: str, account: Account, home: str, *, is_named: bool = False) -> Iterator[Interpreter]:
    """Yields interpreters, likeliest first."""
    chain = [program]
    for link in chain:
        script = _text_of(link, account)
        if script is None or not may_run(link, account, is_named=is_named):
            continue
        if launches.is_python(link):
            yield Interpreter(link)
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


def _ask(launcher: str, account: Account, home: str, is_named: bool) -> Iterator[Interpreter]:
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
                        yield Interpreter(python, os.pathsep.join(path), launcher)


def _answer(command: list[str], account: Account, home: str) -> list[str]:
    # Without HERMES_DISABLE_LAZY_INSTALLS, Hermes would first finish a pending update.
    options = account.spawn_options(HERMES_HOME=home, HERMES_DISABLE_LAZY_INSTALLS="1")
    done = programs.run(command, _PATIENCE, **options)
    return [] if done.status else list(json.loads(done.output.splitlines()[-1]))
