"""Classifies SQLite's errors. Python 3.9 exposes only their text, and only this module parses that text."""

from __future__ import annotations

import re
from collections.abc import Callable

COLLATION, FUNCTION = "collation", "function"

_LACKS = re.compile(rf"no such (?:({COLLATION}) sequence|({FUNCTION})): (.+)")
_FULL, _IO, _CLOSED = "disk is full", "disk I/O error", "unable to open database file"
_BROUGHT = ("no such collation", "unknown function", "no such function", "no such module", "no such tokenizer")
# SQLite 3.42 added format 5 of FTS5, which earlier releases refuse. No release writes any other but 4.
_LATER_SEARCH = "invalid fts5 file format (found 5,"


def _says(*phrases: str) -> Callable[[object], bool]:
    return lambda error: any(phrase in str(error) for phrase in phrases)


is_full = _says(_FULL)
is_io = _says(_IO)
cannot_open = _says(_CLOSED)
# The disk caused the error, and not the contents of the file.
is_of_the_disk = _says(_FULL, _IO, _CLOSED)
# SQLite reports this for a damaged file, and also when a read of an intact file fails with EIO.
is_malformed = _says("malformed", "fts5: corrupt")
is_busy = _says("locked", "busy")
is_key_mismatch = _says("mismatch")
is_failed_check = _says("CHECK constraint")
quotes_a_value = _says("decode")
# SQLite only lacks a collation, function, module or tokenizer that the database's application supplies.
needs_application = _says(*_BROUGHT)
is_later_search_format = _says(_LATER_SEARCH)
# Another release or build of SQLite may well do what this one refused.
may_need_another_sqlite = _says(*_BROUGHT, _LATER_SEARCH, "wrong number of arguments")


def lacking(error: object) -> tuple[str, str] | None:
    """Returns the kind (collation or function) and the name of what SQLite is missing."""
    match = _LACKS.fullmatch(str(error))
    return (match[1] or match[2], match[3]) if match else None
