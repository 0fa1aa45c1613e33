"""What SQLite can say about a copy of a store. Each check returns its problems, as ids and counts."""

from __future__ import annotations

import re
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from ..hermes import search
from ..hermes.search import Family
from ..hermes.tables import MESSAGES, SESSIONS, TIME_COLUMNS, stand_ins, time_range
from ..sqlitefile.schema import Schema, Table, quote
from ..text import counted
from .writer import TableWriter

# Before this release, integrity_check cannot be asked about one table.
CHECKS_SINGLE_TABLES = sqlite3.sqlite_version_info >= (3, 33)
# Before this one, a search index cannot be compared with its external content.
COMPARES_CONTENT = sqlite3.sqlite_version_info >= (3, 34)

_SEARCHES = 8


def integrity(connection: sqlite3.Connection, table: str | None = None) -> list[str]:
    """Of one table with its indexes, or of the whole file."""
    try:
        lines = [
            row[0] for row in connection.execute(f"PRAGMA integrity_check({quote(table) if table else 5})").fetchmany(5)
        ]
    except sqlite3.DatabaseError as error:
        return [said(error)]
    return [] if lines == ["ok"] else [" ".join(str(line).split())[:200] for line in lines]


def foreign_keys(connection: sqlite3.Connection, tables: Iterable[Table]) -> list[str]:
    problems = []
    for table in tables:
        try:
            rows = connection.execute(f"PRAGMA foreign_key_check({quote(table.name)})")
            orphans = Counter(row[2] for row in rows)
        except sqlite3.DatabaseError as error:
            # A key that the schema itself declares wrongly is the application's affair.
            if "mismatch" not in str(error):
                problems.append(f"{table.name}: {said(error)}")
            continue
        problems += [
            f"a row of {parent} is missing for {counted(count, 'rows')} of {table.name}"
            for parent, count in orphans.items()
        ]
    return problems


def search_index(connection: sqlite3.Connection, family: Family) -> list[str]:
    """The index's own check, whether it covers the messages, and real searches."""
    name = family.table.name
    try:
        rank = int(family.comparable and COMPARES_CONTENT)
        connection.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('integrity-check', {rank})")
        unindexed = _unindexed(connection, family)
        if unindexed:
            return [f"{name} lacks {counted(unindexed, 'messages')}"]
        lowest, highest = connection.execute(f"SELECT min(id), max(id) FROM {name}_docsize").fetchone()
        steps = range(_SEARCHES if highest is not None else 0)
        return searches(connection, family, [lowest + (highest - lowest) * step // (_SEARCHES - 1) for step in steps])
    except sqlite3.DatabaseError as error:
        return [f"{name}: {said(error)}"]


def searches(connection: sqlite3.Connection, family: Family, ids: Iterable[int]) -> list[str]:
    """Search for a word of the first indexed message at or after each id, and expect that message."""
    name = family.table.name
    query = (
        f"SELECT m.id, substr(m.content, 1, 2000) FROM {name}_docsize d JOIN {MESSAGES} m USING (id) "
        "WHERE d.id >= ? ORDER BY d.id LIMIT 1"
    )
    for start in ids:
        for rowid, content in connection.execute(query, (start,)).fetchall():
            word = re.search(r"(?:^| )([A-Za-z]{3,30}) ", content) if isinstance(content, str) else None
            if word and not _finds(connection, name, word[1], rowid):
                return [f"a search in {name} does not find message {rowid}"]
    return []


def unlike_their_copies(connection: sqlite3.Connection, family: str) -> Iterator[int]:
    """The messages whose text an inline index lacks, or has otherwise."""
    joined = " || ' ' || ".join(f"ifnull(m.{name}, '')" for name in search.TEXT_COLUMNS)
    names = ("role", *search.TEXT_COLUMNS)
    query = (
        f"SELECT m.id, c.c0, {', '.join(f'm.{name}' for name in names)} FROM {MESSAGES} m "
        f"LEFT JOIN {family}_content c USING (id) WHERE c.c0 IS NOT {joined}"
    )
    for rowid, text, *values in connection.execute(query):
        forms = search.inline_texts(dict(zip(names, values)))
        if forms and text not in forms:
            yield rowid


def write(connection: sqlite3.Connection, schema: Schema, families: Iterable[Family]) -> list[str]:
    """Commit a session and a message, change the message, and delete both. Only ever on a copy."""
    token = f"statedbcheck{secrets.token_hex(8)}"
    try:
        connection.execute("BEGIN IMMEDIATE")
        if SESSIONS in schema.tables:
            _insert(connection, schema.tables[SESSIONS], id=token, source="cli")
        rowid = _insert(connection, schema.tables[MESSAGES], id=None, session_id=token, role="user", content="draft")
        connection.execute(f"UPDATE {MESSAGES} SET content = ? WHERE id = ?", (token, rowid))
        connection.execute("COMMIT")
        missed = [each.table.name for each in families if not _finds(connection, each.table.name, token, rowid)]
        connection.execute(f"DELETE FROM {MESSAGES} WHERE id = ?", (rowid,))
        if SESSIONS in schema.tables:
            connection.execute(f"DELETE FROM {SESSIONS} WHERE id = ?", (token,))
    except sqlite3.DatabaseError as error:
        problem = said(error)
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        if "CHECK constraint" in problem:
            return []  # it refuses our made-up row, which says nothing against the store
        return [f"a write fails: {problem}"]
    return [f"a new message does not reach {name}" for name in missed]


def odd_times(connection: sqlite3.Connection, schema: Schema) -> list[str]:
    """Times that no conversation can have, such as 1970."""
    notes = []
    for table, column in TIME_COLUMNS.items():
        if table in schema.tables and column in schema.tables[table].position:
            query = f"SELECT count(*) FROM {table} WHERE {column} NOT BETWEEN ? AND ?"
            count = connection.execute(query, time_range()).fetchone()[0]
            notes += [f"{table} has {counted(count, 'rows')} with an implausible {column}"] * bool(count)
    return notes


def shifted_columns(connection: sqlite3.Connection, schema: Schema) -> list[str]:
    """Single rows can hold odd values. If most do, the table was read in the wrong column order."""
    problems = []
    for table in filter(None, map(schema.tables.get, TIME_COLUMNS)):
        numbers = [quote(column.name) for column in table.columns if column.affinity in ("INTEGER", "REAL")]
        odd = " OR ".join(f"typeof({name}) IN ('text', 'blob')" for name in numbers) or "0"
        shifted, rows = connection.execute(f"SELECT total({odd}), count(*) FROM {table.name}").fetchone()
        if shifted * 2 > rows > 1:
            problems.append(f"most rows of {table.name} hold text where a number belongs")
    return problems


def said(error: sqlite3.DatabaseError) -> str:
    """SQLite's words for a fault of the store. A fault of our own disk is no finding, and is raised."""
    if "disk is full" in str(error) or "disk I/O" in str(error):
        raise error
    return str(error)[:200]


def _finds(connection: sqlite3.Connection, name: str, word: str, rowid: int) -> bool:
    return bool(
        connection.execute(f"SELECT 1 FROM {name} WHERE {name} MATCH ? AND rowid = ?", (f'"{word}"', rowid)).fetchall()
    )


def _unindexed(connection: sqlite3.Connection, family: Family) -> int:
    name = family.table.name
    if (
        family.content in (None, MESSAGES)
        and name != search.BASE
        and " WHEN " in " ".join((family.triggers[0].sql or "").split()).partition("BEGIN")[0]
    ):
        return 0  # only its trigger knows which messages it leaves out
    source = quote(family.content or MESSAGES)
    return int(
        connection.execute(f"SELECT count(*) FROM {source} WHERE id NOT IN (SELECT id FROM {name}_docsize)").fetchone()[
            0
        ]
    )


def _insert(connection: sqlite3.Connection, table: Table, **known: object) -> int:
    given = {**stand_ins(table.name, known, time.time()), **known}
    values = [given.get(column.name, column.stand_in) for column in table.columns]
    return TableWriter(connection, table).insert(None, values)
