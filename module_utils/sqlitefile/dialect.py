"""Handles valid definitions that this SQLite cannot run: it is too old, or lacks their collations or functions."""

from __future__ import annotations

import re
import sqlite3
from typing import NamedTuple

from ..sqlite_errors import COLLATION

# For each piece of syntax: the SQLite release that added it, its pattern, and older syntax that parses in its place.
NEWER_SYNTAX = (
    ((3, 30), r"\bNULLS\s+(?:FIRST|LAST)\b", ""),
    ((3, 35), r"\bAS\s+(?:NOT\s+)?MATERIALIZED\b", "AS"),
    ((3, 37), r",\s*STRICT\s*$|\bSTRICT\s*(?:$|,(?=\s*WITHOUT\s+ROWID))", ""),
    ((3, 38), r"->>?", "||"),
    ((3, 39), r"\bDISTINCT\s+FROM\b", ""),
    ((3, 39), r"\b(?:RIGHT|FULL)(?=\s+(?:OUTER\s+)?JOIN\b)", "LEFT"),
    ((3, 46), r"(?<=\d)_(?=\d)", ""),
)


class SqlExtension(NamedTuple):
    """A collation or function that a database's own program registers."""

    kind: str
    name: str

    def stand_in(self, connection: sqlite3.Connection) -> None:
        """Registers a dummy, so that definitions that name this extension can be parsed. Its results mean nothing."""
        if self.kind == COLLATION:
            connection.create_collation(self.name, lambda one, other: (one > other) - (one < other))
        else:
            connection.create_function(self.name, -1, lambda *_: 0, deterministic=True)


def in_older_words(sql: str) -> str:
    """A definition of the same shape, without the syntax that this SQLite is too old for."""
    for release, pattern, older in NEWER_SYNTAX:
        if sqlite3.sqlite_version_info < release:
            sql = re.sub(pattern, older, sql, flags=re.IGNORECASE)
    return sql


def without_collation(sql: str, name: str) -> str:
    return re.sub(rf"""\s*\bCOLLATE\s*["'`\[]?{re.escape(name)}(?:["'`\]]|\b)""", "", sql, flags=re.IGNORECASE)
