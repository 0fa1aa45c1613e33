"""Classifies SQLite's errors. Python 3.9 exposes only their text, and only this module parses that text."""

from __future__ import annotations

import re

COLLATION, FUNCTION = "collation", "function"

_LACKS = re.compile(rf"no such (?:({COLLATION}) sequence|({FUNCTION})): (.+)")
_BROUGHT = ("no such collation", "unknown function", "no such function", "no such module", "no such tokenizer")


def is_full(error: object) -> bool:
    return "disk is full" in str(error)


def is_io(error: object) -> bool:
    return "disk I/O error" in str(error)


def cannot_open(error: object) -> bool:
    return "unable to open database file" in str(error)


def is_of_the_disk(error: object) -> bool:
    """True if the disk caused the error, and not the contents of the file."""
    return is_full(error) or is_io(error) or cannot_open(error)


def is_malformed(error: object) -> bool:
    """SQLite reports this for a damaged file, and also when a read of an intact file fails with EIO."""
    return "malformed" in str(error) or "fts5: corrupt" in str(error)


def is_busy(error: object) -> bool:
    return "locked" in str(error) or "busy" in str(error)


def is_key_mismatch(error: object) -> bool:
    return "mismatch" in str(error)


def is_failed_check(error: object) -> bool:
    return "CHECK constraint" in str(error)


def quotes_a_value(error: object) -> bool:
    return "decode" in str(error)


def needs_application(error: object) -> bool:
    """True if SQLite only lacks a collation, function, module or tokenizer that the database's application supplies."""
    return any(words in str(error) for words in _BROUGHT)


def is_later_search_format(error: object) -> bool:
    """SQLite 3.42 added format 5 of FTS5, which earlier releases refuse. No release writes any other but 4."""
    return "invalid fts5 file format (found 5," in str(error)


def may_need_another_sqlite(error: object) -> bool:
    """True if another release or build of SQLite may well do what this one refused."""
    return needs_application(error) or is_later_search_format(error) or "wrong number of arguments" in str(error)


def lacking(error: object) -> tuple[str, str] | None:
    """Returns the kind (collation or function) and the name of what SQLite is missing."""
    match = _LACKS.fullmatch(str(error))
    return (match[1] or match[2], match[3]) if match else None
