"""What the installed Hermes expects of a store. This needs Hermes' interpreter, and reads Hermes' source as text:
importing it takes longer than a quick probe, and can write to the home."""

from __future__ import annotations

import importlib.util
import re
import sqlite3
from contextlib import closing, suppress
from functools import cache

from .selftest import HERMES_MODULE

# Later releases have spread the store's code over several modules.
_MODULES = (HERMES_MODULE, f"{HERMES_MODULE}_common", f"{HERMES_MODULE}_wal")
_SCHEMA = re.compile(r'^SCHEMA_SQL\b[^=\n]*= *"""(.*?)"""', re.MULTILINE | re.DOTALL)
_COLUMNS = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"


@cache
def columns() -> dict[str, list[str]]:
    """Returns the tables and columns that Hermes adds to any store that it opens for writing. Empty if unknown."""
    found: dict[str, list[str]] = {}
    if declared := _SCHEMA.search(_source()):
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.Error):
            connection.executescript(declared[1])
            for table, column in connection.execute(f"{_COLUMNS} AND t.name NOT LIKE 'sqlite%'").fetchall():
                found.setdefault(table, []).append(column)
    return found


def reads_journal_mode() -> bool:
    """Earlier releases ignore that setting, and always ask for WAL."""
    return "def resolve_journal_mode(" in _source()


def avoids_wal_reset_bug() -> bool:
    """Whether Hermes keeps a store out of WAL mode if its SQLite has that bug."""
    return "is_sqlite_wal_reset_vulnerable(" in _source()


@cache
def _source() -> str:
    texts = []
    for spec in map(importlib.util.find_spec, _MODULES):
        if spec and spec.origin:
            with suppress(OSError), open(spec.origin, encoding="utf-8", errors="replace") as file:
                texts.append(file.read())
    return "\n".join(texts)
