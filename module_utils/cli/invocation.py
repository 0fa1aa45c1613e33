"""How this command was started, so that a command in a message reaches the same store in the same way."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable

from ..process.worker import PROGRAM
from ..wording import ForCommand, flag_of

_NO_FLAGS = ("command", "run", "path", "jobs", "words")
# The command that runs this again is for real, and adds its own consent.
_NOT_REPEATED = (*_NO_FLAGS, "json", "check", "accept_loss")


def wording(arguments: argparse.Namespace, path: str | None = None) -> ForCommand:
    """`path` is for another store than the one that was named."""
    given = {name: value for name, value in vars(arguments).items() if name != "path" or value is not None}

    def typed(names: Iterable[str]) -> list[str]:
        return [word for name in names for word in _words(flag_of(name), given.get(name))]

    stores = [absolute(each) for each in ([given["path"]] if "path" in given else given.get("source", ())[:1])]
    positional = stores if "path" in given else given.get("jobs", ())
    # Only the commands of the jobs, which name no store, have --config.
    repeated = (name for name in given if name not in _NOT_REPEATED and not (stores and name == "config"))
    return ForCommand(
        program(),
        [path or stores[0], *typed(["hermes_python"])] if stores else (),
        again=[*program(), arguments.command, *positional, *typed(repeated)],
        flags=[flag_of(name) for name in given if name not in _NO_FLAGS],
        config=arguments.config and os.path.abspath(arguments.config),
        copies=() if path else typed(["dest"]),
        in_place=typed(["work_dir", "service", "stop_command", "start_command"]),
    )


def program() -> list[str]:
    """The python3 of the zipapp's first line may be too old, or not on this user's PATH."""
    return [sys.executable, os.path.abspath(sys.argv[0])] if os.path.basename(sys.argv[0]) == PROGRAM else ["statedb"]


def absolute(path: str) -> str:
    """A ~ that the shell has left stands for the Hermes user's home, which the engine knows."""
    return os.path.abspath(path) if path.strip() and not path.startswith("~") else path


def _words(flag: str, value: bool | float | str | list[str] | None) -> list[str]:
    if isinstance(value, list):
        return [f"{flag}={each}" for each in value]
    if not value:
        return []
    return [flag if value is True else f"{flag}={value}"]
