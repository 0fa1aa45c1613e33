"""The errors an operator reads. Each message names the cause and the next step."""

from __future__ import annotations

import errno
import os
import sqlite3
import traceback
from typing import TypedDict

from . import next_step, sqlite_errors


class StatedbError(Exception):
    """An error that stopped the work without losing data. The message is for people and may change. `code` is for
    programs, including this one, and never changes: docs/reference/codes.md lists the codes."""

    code = "unexpected"

    def __init__(self, cause: str, *steps: next_step.Step, code: str | None = None) -> None:
        """A next step that is the same in every front end can be part of the cause."""
        super().__init__(cause)
        self.cause, self.steps, self.code = cause, steps, code or self.code

    def __str__(self) -> str:
        return f"{self.cause} {next_step.words(self.steps)}".rstrip()


class BadSetting(StatedbError):
    code = "bad_setting"


class Busy(StatedbError):
    """Another process is in the way; trying again later may work."""

    code = "busy"


class NoSpace(StatedbError):
    """A filesystem cannot hold what the work needs."""

    code = "no_space"


class Unreadable(StatedbError):
    """A file holds nothing that can be read as a database."""

    code = "no_database"


class NotBegun(StatedbError):
    """A prepared operation was refused before it stopped any service."""


class Reason(TypedDict):
    """Why the work was not done, for programs."""

    code: str
    cause: str
    next_steps: list[next_step.WordedStep]


def reason_of(*errors: StatedbError) -> Reason:
    """The first error gives the code."""
    steps = next_step.worded(step for error in errors for step in error.steps)
    return Reason(code=errors[0].code, cause=" ".join(dict.fromkeys(each.cause for each in errors)), next_steps=steps)


def explain(error: Exception) -> StatedbError:
    """Converts any exception to an error that an operator can act on."""
    if isinstance(error, StatedbError):
        return error
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or sqlite_errors.is_full(error):
        return NoSpace("Too little disk: it filled up during the work. Free some space, then try again.")
    if isinstance(error, sqlite3.OperationalError) and sqlite_errors.is_io(error):
        return StatedbError(
            "SQLite met a disk I/O error. Check the disk and its free space, then try again.", code="io_error"
        )
    if isinstance(error, sqlite3.OperationalError) and sqlite_errors.cannot_open(error):
        return StatedbError(
            "SQLite could not open a scratch file. Check the disk and the folder's permissions, then try again.",
            code="io_error",
        )
    if isinstance(error, PermissionError):
        return StatedbError(
            f"Permission denied on {error.filename}, as uid {os.geteuid()}. The work runs as the user who "
            "owns the store: give that user access, or choose another folder.",
            code="permission_denied",
        )
    if isinstance(error, OSError):
        return StatedbError(f"{error}. Check that path and its disk, then try again.", code="io_error")
    # The text of any other error could quote a conversation.
    detail = f" ({error})" if isinstance(error, sqlite3.Error) and not sqlite_errors.quotes_a_value(error) else ""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    place = ", ".join(f"{frame.filename.rpartition('module_utils')[2]}:{frame.lineno}" for frame in frames)
    if isinstance(error, sqlite3.DatabaseError) and sqlite_errors.is_malformed(error):
        return StatedbError(
            f"SQLite could not read back a scratch file, at {place}. Check the disk, then try "
            "again. If the disk is sound and this comes again, please report it.",
            code="io_error",
        )
    return StatedbError(f"Unexpected {type(error).__name__}{detail} at {place}. Please report it.", code="unexpected")
