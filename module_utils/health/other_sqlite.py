"""Tells a search index that another SQLite has written from one that is damaged.

The header names only the last SQLite that wrote the file. The index itself is better evidence: it records how many
tokens each message had, and the trigram tokenizer of older releases stops at a NUL, where later ones read on.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing

from ..findings import Advisory
from ..next_step import advice
from ..sqlite_errors import is_later_search_format
from ..sqlitefile.schema import SchemaEntry, quote
from ..text import counted
from ..writer import checks
from ..writer.connection import REFUSALS

CHECK = "search_sqlite"

_OURS = f"SQLite {sqlite3.sqlite_version}"


def evidence(connection: sqlite3.Connection, copy: str, index: SchemaEntry, problem: str, writer: int) -> str | None:
    """Says what shows that another SQLite wrote an index that fails its check. `writer` is the header's version."""
    if is_later_search_format(problem):
        return "it is in the format of a later release"
    if not checks.depends_on_the_release(index):
        return None
    try:
        seen = _traces(connection, index.name)
    except (IndexError, *REFUSALS) as error:
        checks.said(error)
        return None
    if not seen or checks.block_faults(copy, index):
        return None
    version = f"{writer // 1_000_000}.{writer // 1000 % 1000}.{writer % 1000}"
    is_named = writer // 1_000_000 == 3 and version != sqlite3.sqlite_version
    return f"{seen}, and SQLite {version} has written to the file" if is_named else seen


def cause(index: str) -> str:
    return f"{index} was written by another SQLite than Hermes now has ({_OURS})"


def advisory(index: str, seen: str) -> Advisory:
    remedy = advice("To build it anew, run {recover}. Then let only programs with that SQLite write to the store")
    return Advisory(check=CHECK, message=f"{cause(index)}: {seen}. That costs no conversation. {remedy}")


def _traces(connection: sqlite3.Connection, name: str) -> str | None:
    """Each row's recorded size must be what one kind of tokenizer gives. Any other size is damage."""
    columns = [quote(row[1]) for row in connection.execute(f"PRAGMA table_info({quote(name)})")]
    query = (
        f"SELECT CAST(d.sz AS BLOB), {', '.join(f'CAST(i.{each} AS TEXT)' for each in columns)} "
        f"FROM {quote(name)} i CROSS JOIN {quote(name + '_docsize')} d ON d.id = i.rowid"
    )
    stops, foreign, rows, tokens = _stops_at_nul(), 0, 0, 0
    for record, *values in connection.execute(query):
        sizes = list(checks.numbers(record))
        rows, tokens = rows + 1, tokens + sum(sizes)
        if any(isinstance(value, bytes) for value in values):
            continue  # invalid text has no certain length
        if sizes != [_trigrams(value or "", stops=stops) for value in values]:
            if sizes != [_trigrams(value or "", stops=not stops) for value in values]:
                return None
            foreign += 1
    release = "a later release" if stops else "an older release"
    if foreign:
        return f"it has {counted(foreign, 'messages')} with a NUL indexed as {release} does"
    # A migration rewrites every message. To remove one from the index, our SQLite subtracts its own count.
    totals = checks.totals(connection, name)
    excess = sum(totals[1:]) - tokens
    if totals[:1] == [rows] and (excess > 0 if stops else excess < 0):
        return f"its totals show that messages which {release} had indexed were since changed or deleted"
    return None


def _trigrams(text: str, *, stops: bool) -> int:
    return max(0, (len(text.partition("\0")[0]) if stops else len(text) - text.count("\0")) - 2)


def _stops_at_nul() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE VIRTUAL TABLE trial USING fts5(text, tokenize=trigram)")
        connection.execute("INSERT INTO trial VALUES (char(0) || 'word')")
        return not connection.execute("SELECT 1 FROM trial('word')").fetchall()
