"""Compares a profile's store with what the installed Hermes and its configuration expect of it. All of this runs as
the Hermes user, under Hermes' interpreter."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from ..errors import StatedbError, Unreadable
from ..findings import Advisory
from ..hermes import config_file, installed, selftest, tables
from ..host import capture
from ..sqlitefile.database import Database
from ..sqlitefile.schema import Schema
from ..text import counted, first_of
from . import environment

JOURNAL_MODE, UNMIGRATED = "journal_mode", "unmigrated"
WAL, DELETE = "wal", "delete"

_MIGRATE = (
    "Its history may look empty, but nothing is lost, and it needs no recovery. Restart this profile's gateway, or "
    "start a chat in the profile, and Hermes will migrate the store"
)
_SETTING = "database.journal_mode in config.yaml"
_NAMES_SHOWN = 3


def compare(path: str, folder: str) -> tuple[list[Advisory], list[str]]:
    """Returns the advisories, and what could not be checked. Whatever is wrong with the file, the probe says."""

    def look() -> tuple[bool, Schema] | None:
        with capture.open_live(path) as pages:
            database = Database(pages)
            is_whole = pages.header.intact and database.schema_intact and tables.is_store(database.schema)
            return (pages.header.wal_mode, database.schema) if is_whole else None

    try:
        seen = capture.frozen(path, look) if selftest.has_hermes() else None
    except (StatedbError, OSError):
        seen = None
    if not seen:
        return [], []
    found = list(_of_the_schema(seen[1]))
    try:
        drift = _drift(WAL if seen[0] else DELETE, path, folder)
    except (StatedbError, OSError) as error:
        return found, [f"The journal mode was not compared with Hermes' configuration: {str(error).rstrip('.')}"]
    return [*found, *([Advisory(check=JOURNAL_MODE, message=drift)] if drift else [])], []


def obstacles(connection: sqlite3.Connection, schema: Schema) -> Iterator[str]:
    """Yields what makes Hermes' own code fail on a copy, although our test write succeeds. No recovery mends it."""
    for name in (each for each in (tables.SESSIONS, tables.MESSAGES) if each in schema.tables):
        known = installed.columns().get(name)
        for _, column, _, is_required, default, _ in connection.execute(f"PRAGMA table_info({name})").fetchall():
            if known and is_required and default is None and column not in known:
                yield f"{name} requires a value for {column!r}, which Hermes does not know. Drop that column"
    odd_version = f"SELECT 1 FROM {tables.VERSION} WHERE typeof(version) IN ('text', 'blob')"
    if _has(schema, tables.VERSION, "version") and connection.execute(odd_version).fetchone():
        yield f"{tables.VERSION} holds something other than a number. Put the number back"


def of_hidden_messages(connection: sqlite3.Connection, schema: Schema) -> Iterator[Advisory]:
    """Some upgrades added the column without its default. Hermes shows no such message until it has filled that in."""
    column = tables.VISIBILITY_COLUMN
    if _has(schema, tables.MESSAGES, column) and column in installed.columns().get(tables.MESSAGES, ()):
        (count,) = connection.execute(f"SELECT count(*) FROM {tables.MESSAGES} WHERE {column} IS NULL").fetchone()
        if count:
            message = f"an upgrade has not yet migrated {counted(count, 'messages')} of the store. {_MIGRATE}"
            yield Advisory(check=UNMIGRATED, message=message)


def _has(schema: Schema, table: str, column: str) -> bool:
    return table in schema.tables and column in schema.tables[table].position


def rules_out_wal(path: str, folder: str, *, was_wal: bool) -> bool:
    """Whether a new store at `path` must not be in WAL mode. Hermes turns that mode on by itself, but never off."""
    with suppress(StatedbError, OSError):
        if selftest.has_hermes():
            return (not was_wal and _falls_back(path)) or _configured(folder) == DELETE
    return False


def _of_the_schema(schema: Schema) -> Iterator[Advisory]:
    """The number in schema_version is no guide: Hermes adds tables and columns without raising it."""
    lacking: list[str] = []
    for name, columns in installed.columns().items():
        table = schema.tables.get(name)
        lacking += [f"{name}.{each}" for each in columns if each not in table.position] if table else [name]
    if lacking:
        names = ", ".join(first_of(lacking, _NAMES_SHOWN))
        message = f"the store is not yet migrated to the installed Hermes: it lacks {names}. {_MIGRATE}"
        yield Advisory(check=UNMIGRATED, message=message)


def _drift(mode: str, path: str, folder: str) -> str | None:
    wanted, now = _configured(folder), f"the store's journal mode is {mode.upper()}"
    if wanted not in (WAL, DELETE):
        return f"{now}, and {_SETTING} is neither wal nor delete, so Hermes ignores it. Correct or remove that setting"
    if wanted == mode or (mode == DELETE and _falls_back(path)):
        return None
    if wanted == WAL:
        return (
            f"{now}, but Hermes is configured for WAL. As it is, readers and writers block each other. Restart Hermes, "
            "which sets WAL again. If the mode stays, its errors.log says why"
        )
    if not installed.reads_journal_mode():
        return (
            f"{now}, although {_SETTING} says delete. This release of Hermes ignores that setting. Upgrade Hermes, "
            "or remove the setting and keep the store on a local disk"
        )
    return (
        f"{now}, although {_SETTING} says delete. Hermes never leaves WAL by itself. Stop Hermes, run "
        "`hermes sessions set-journal-mode delete` for this profile, and start it again"
    )


def _configured(folder: str) -> str:
    value = config_file.setting(folder, "database", "journal_mode")
    if "${" in str(value):
        raise Unreadable(f"{_SETTING} comes from a variable of Hermes' environment.")
    return WAL if value is None else str(value).strip().lower() or WAL


def _falls_back(path: str) -> bool:
    """Whether Hermes has a reason of its own to stay in DELETE mode."""
    has_bug = environment.has_wal_reset_bug(sqlite3.sqlite_version_info)
    return bool(environment.risky_filesystem(os.path.dirname(path))) or (has_bug and installed.avoids_wal_reset_bug())
