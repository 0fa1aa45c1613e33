"""Reads every block of a search index without its text or its tokenizer, so that every SQLite judges it alike."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing

from ..sqlite_errors import is_later_search_format
from ..sqlitefile.record import varint
from ..sqlitefile.schema import SchemaEntry, quote
from ..sqlitefile.search_blocks import TOTALS
from ..writer import checks
from ..writer.connection import REFUSALS, can_create, connect, exists

_VALUE = r"""\s*=\s*(?:'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^]]*\]|\w+)"""
_TOKENIZER = re.compile(rf"\btokenize{_VALUE}", re.IGNORECASE)
_CONTENT = re.compile(rf"\bcontent{_VALUE}", re.IGNORECASE)


def faults(copy: str, index: SchemaEntry) -> list[str]:
    """Declares the index as one that has no text, which leaves FTS5's check only the blocks. Nothing is committed."""
    definition, name = _without_text(index.sql or ""), quote(index.name)
    if not can_create(definition):
        return []
    with closing(connect(copy, disposable=True)) as connection:
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("BEGIN")
        connection.execute(
            "UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ?", (definition, index.name)
        )
        # Undoing a change of the schema makes every release read the definitions again.
        for statement in ("SAVEPOINT reread", "CREATE TABLE statedbreread (a)", "ROLLBACK TO reread"):
            connection.execute(statement)
        try:
            connection.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
        except REFUSALS as error:
            return [] if is_later_search_format(error) else [f"{index.name} cannot be read: {checks.said(error)}"]
    return []


def miscounts(copy: str, index: SchemaEntry) -> list[str]:
    """Compares the index's totals of rows and tokens with the sizes that it recorded for each row."""
    sizes, blocks = quote(f"{index.name}_docsize"), quote(f"{index.name}_data")
    rows, tokens = 0, 0
    with closing(connect(copy, disposable=True)) as connection:
        if not exists(connection, f"{index.name}_docsize"):
            return []
        try:
            for (size,) in connection.execute(f"SELECT CAST(sz AS BLOB) FROM {sizes}"):
                rows, tokens = rows + 1, tokens + sum(_numbers(size))
            record = connection.execute(f"SELECT CAST(block AS BLOB) FROM {blocks} WHERE id = {TOTALS}").fetchone()
            totals = list(_numbers(record[0])) if record else []
        except (IndexError, *REFUSALS) as error:
            checks.said(error)
            return [f"{index.name} has a count that cannot be read"]
    agree = (sum(totals[:1]), sum(totals[1:])) == (rows, tokens)
    return [] if agree else [f"the totals of {index.name} are not those of its rows"]


def depends_on_the_release(index: SchemaEntry) -> bool:
    """Of SQLite's tokenizers only trigram has changed: older releases stop at a NUL, and later ones read on."""
    tokenizer = _TOKENIZER.search(index.sql or "")
    return bool(tokenizer and "trigram" in tokenizer[0].lower())


def _numbers(data: bytes | None) -> Iterator[int]:
    at = 0
    while data and at < len(data):
        number, at = varint(data, at)
        yield number


def _without_text(definition: str) -> str:
    definition, had_content = _CONTENT.subn("content=''", _TOKENIZER.sub("tokenize=ascii", definition))
    return definition if had_content else f"{definition.rpartition(')')[0]}\n, content='')"
