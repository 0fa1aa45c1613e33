"""Looks at the session stores of a home that has arrived. Hermes and SQLite open only copies of them."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing

from ... import findings
from ...errors import StatedbError, Unreadable
from ...health import probe
from ...hermes import homes, runtime, selftest
from ...hermes.store import Store
from ...hermes.tables import MESSAGES
from ...host import capture, disk, files
from ...host.accounts import Account
from ...next_step import advice, step
from ...text import printable

UNKNOWN = -1


def keys_in(top: str, account: Account) -> list[str]:
    with account.acting():
        paths = (os.path.join(each, homes.STORE) for each in homes.profiles(top).values())
        return [os.path.relpath(each, top) for each in paths if files.size(each)]


def require_usable(home: Store, top: str, key: str) -> None:
    with home.scratch(home.work_dir or os.path.dirname(top)) as scratch:
        damage, problem = home.runtime.call(try_a_copy, os.path.join(top, key), scratch)
    if damage:
        cause = f"{key} is not fit to be moved: {damage.rstrip('.')}."
        raise StatedbError(cause, step("Run {recover} on the old host first."), code="recover_first")
    if problem:
        raise StatedbError(
            f"The new host's Hermes cannot use {key}: {problem.rstrip('.')}. Install the release there that the old "
            "host has.",
            code="not_verified",
        )


def try_a_copy(path: str, scratch: str) -> tuple[str | None, str | None]:
    """Runs under Hermes' interpreter. Returns the store's damage, and Hermes' trouble with it."""
    disk.require(scratch, disk.database_size(path), "a trial of the store")
    copy = capture.whole_copy(path, os.path.join(scratch, "tried.db"))
    result = probe.examine_copy(copy)
    faults = [each for each in findings.settled(result["findings"]) if each["verdict"] != findings.HEALTHY]
    if faults:
        return faults[0]["message"], None
    hermes = runtime.here().in_home(scratch)
    too_new = hermes.call(selftest.if_too_new, path=copy)
    return None, too_new or hermes.call(selftest.read_and_search, path=copy, counts=result["counts"])


def highest_id(home: Store, path: str) -> int:
    with home.account.acting():
        return probe.examine(path, probe.QUICK)["highest_message_id"] or 0


def count_after(home: Store, path: str, highest: int) -> int:
    """A store that cannot be read may have some."""
    try:
        return sum(stored_after(home, path, highest).values())
    except (StatedbError, OSError):
        return UNKNOWN


def stored_after(home: Store, path: str, highest: int) -> dict[str, int]:
    """Returns the conversations that have messages after that id, and how many."""
    with home.scratch(home.work_dir or os.path.dirname(path)) as scratch:
        return dict(home.runtime.call(count_in_a_copy, path, scratch, highest))


def how_to_merge(path: str, host: str) -> str:
    profile = homes.split_profile(os.path.dirname(path))[1]
    sentence = advice(
        "To add them, with --limit {}, run {restore}.",
        host,
        merge=True,
        restore_from=path,
        profiles=[profile],
        confirm=host,
    )
    return printable(sentence)


def count_in_a_copy(path: str, scratch: str, highest: int) -> list[tuple[str, int]]:
    query = f"SELECT CAST(session_id AS TEXT), count(*) FROM {MESSAGES} WHERE id > ? GROUP BY 1"
    try:
        with closing(sqlite3.connect(capture.whole_copy(path, os.path.join(scratch, "counted.db")))) as database:
            return database.execute(query, (highest,)).fetchall()
    except sqlite3.Error as error:
        raise Unreadable(f"{path} cannot be read: {error}.") from None
