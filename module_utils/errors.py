"""The errors an operator reads. Each message names the cause and the next step."""

from __future__ import annotations

import errno
import os
import sqlite3
import traceback


class StatedbError(Exception):
    """Something stopped the work, and nothing was lost by it."""


class Busy(StatedbError):
    """Another process is in the way; trying again later may work."""


class NoSpace(StatedbError):
    """A filesystem cannot hold what the work needs."""


class Unreadable(StatedbError):
    """A file holds nothing that can be read as a database."""


class NotBegun(StatedbError):
    """A prepared operation was turned away before it stopped anything."""


def explain(error: Exception) -> StatedbError:
    """Any failure, as an error for the operator."""
    if isinstance(error, StatedbError):
        return error
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(error):
        return NoSpace("Too little disk: it filled up during the work. Free some space, then try again.")
    if isinstance(error, sqlite3.OperationalError) and "disk I/O error" in str(error):
        return StatedbError("SQLite met a disk I/O error. Check the disk and its free space, then try again.")
    if isinstance(error, PermissionError):
        return StatedbError(
            f"Permission denied on {error.filename}, as uid {os.geteuid()}. The work runs as the user who "
            "owns the store: give that user access, or choose another folder."
        )
    if isinstance(error, OSError):
        return StatedbError(f"{error}. Check that path and its disk, then try again.")
    # The text of any other error could quote a conversation.
    detail = f" ({error})" if isinstance(error, sqlite3.Error) and "decode" not in str(error) else ""
    places = [
        f"{frame.filename.rpartition('module_utils')[2]}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    return StatedbError(f"Unexpected {type(error).__name__}{detail} at {', '.join(places[-3:])}. Please report it.")
