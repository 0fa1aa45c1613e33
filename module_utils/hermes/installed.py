"""What the installed Hermes expects of a store. This needs Hermes' interpreter, and reads Hermes' source as text:
importing it takes longer than a quick probe, and can write to the home."""

from __future__ import annotations

import glob
import hashlib
import importlib.util
import os
import re
import sqlite3
import sys
from contextlib import closing, suppress
from functools import cache

from .formats import Release
from .selftest import HERMES_MODULE

# Later releases have spread the store's code over several modules.
_MODULES = (HERMES_MODULE, f"{HERMES_MODULE}_common", f"{HERMES_MODULE}_wal")
_CODE = (
    *("hermes_cli", "gateway", "agent", "cron", "tools", "plugins", "providers", "tui_gateway", "acp_adapter", "cli"),
    *("run_agent", "model_tools", "toolsets", "utils", "hermes_bootstrap", "hermes_constants", "hermes_logging"),
    *("hermes_time", "mcp_serve"),
)
_VERSION = re.compile(rb"""^__version__\s*=\s*["']([\w.+!-]{1,40})["']""", re.MULTILINE)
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


def release() -> Release:
    digest, version = hashlib.sha256(_source().encode()), None
    for spec in filter(None, map(importlib.util.find_spec, _CODE)):
        patterns = (os.path.join(glob.escape(each), "**", "*.py") for each in spec.submodule_search_locations or ())
        paths = {path for each in patterns for path in glob.glob(each, recursive=True)}
        for path in sorted(paths.union(filter(None, [spec.origin]))):
            with suppress(OSError), open(path, "rb") as file:
                digest.update(text := file.read())
                if spec.name == _CODE[0] and path == spec.origin:
                    version = _VERSION.search(text)
    return {"version": version[1].decode() if version else _packaged_version(), "build": digest.hexdigest()}


def programs() -> list[str]:
    """Returns files that an upgrade of this Python, its SQLite or Hermes replaces."""
    with open("/proc/self/maps", "rb") as maps:
        libraries = {os.fsdecode(line.split(None, 5)[-1].strip()) for line in maps if b"sqlite3" in line}
    specs = filter(None, map(importlib.util.find_spec, _MODULES))
    return [sys.executable, *sorted(libraries), *(each.origin for each in specs if each.origin)]


def _packaged_version() -> str:
    with suppress(ImportError):
        return str(importlib.import_module("importlib.metadata").version("hermes-agent"))
    return "(unknown version)"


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
