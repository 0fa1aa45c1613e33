"""Checks that SQLite runs on a copy of a store. Each returns its problems, which name only ids and counts."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

from ..hermes import search
from ..hermes.search import Family
from ..hermes.tables import MESSAGES, TIME_COLUMNS, time_range
from ..sqlite_errors import is_key_mismatch, is_later_search_format, is_of_the_disk, needs_application
from ..sqlitefile.record import varint
from ..sqlitefile.schema import Schema, SchemaEntry, Table, quote
from ..sqlitefile.search_blocks import TOTALS
from ..text import counted
from .connection import REFUSALS, can_create, connect, exists, words

# Before this release, integrity_check cannot be asked about one table.
CHECKS_SINGLE_TABLES = sqlite3.sqlite_version_info >= (3, 33)
# Before this release, a search index cannot be compared with its external content.
COMPARES_CONTENT = sqlite3.sqlite_version_info >= (3, 34)

_SEARCHES = 8

# (child table, parent table) -> the number of rows that refer to a missing parent row.
Dangling = Counter[tuple[str, str]]

_VALUE = r"""\s*=\s*(?:'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^]]*\]|\w+)"""
_TOKENIZER = re.compile(rf"\btokenize{_VALUE}", re.IGNORECASE)
_CONTENT = re.compile(rf"\bcontent{_VALUE}", re.IGNORECASE)


def integrity(connection: sqlite3.Connection, table: str | None = None) -> list[str]:
    try:
        rows = connection.execute(f"PRAGMA integrity_check({quote(table) if table else 5})").fetchmany(5)
    except REFUSALS as error:
        return [said(error)]
    return [] if rows == [("ok",)] else [" ".join(str(line).split())[:200] for (line,) in rows]


def integrity_of_all(connection: sqlite3.Connection, schema: Schema) -> list[str]:
    """Checks the whole file, or each table in turn if one needs a collation or function that this SQLite lacks."""
    problems = integrity(connection)
    if CHECKS_SINGLE_TABLES and any(map(needs_application, problems)):
        made = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        problems = [problem for name in schema.tables if name in made for problem in integrity(connection, name)]
    return [problem for problem in problems if not needs_application(problem)]


def dangling(connection: sqlite3.Connection, tables: Iterable[Table]) -> Dangling:
    found: Dangling = Counter()
    for table in tables:
        try:
            rows = connection.execute(f"PRAGMA foreign_key_check({quote(table.name)})")
            found += Counter((table.name, row[2].lower()) for row in rows)
        except sqlite3.OperationalError as error:
            # A foreign key that the schema itself declares wrongly is the application's problem.
            if not is_key_mismatch(error) and not needs_application(error):
                raise
    return found


def in_words(references: Dangling) -> list[str]:
    return [
        f"a row of {parent} is missing for {counted(count, 'rows')} of {child}"
        for (child, parent), count in references.items()
    ]


def search_index(connection: sqlite3.Connection, family: Family) -> list[str]:
    """Checks that the index covers every message, passes FTS5's own check, and answers real searches."""
    return coverage(connection, family) or agreement(connection, family) or answers(connection, family)


def coverage(connection: sqlite3.Connection, family: Family) -> list[str]:
    """Counts unindexed messages, which any SQLite does alike. If counting fails, `agreement` reports the cause."""
    name, source = family.table.name, quote(family.content or MESSAGES)
    is_conditional = " WHEN " in " ".join((family.triggers[0].sql or "").split()).partition("BEGIN")[0]
    if is_conditional and name != search.BASE and family.content in (None, MESSAGES):
        return []  # only the index's trigger knows which messages it leaves out
    query = f"SELECT count(*) FROM {source} WHERE id NOT IN (SELECT id FROM {name}_docsize)"
    try:
        (unindexed,) = connection.execute(query).fetchone()
    except REFUSALS as error:
        said(error)
        return []
    return [f"{name} lacks {counted(unindexed, 'messages')}"] if unindexed else []


def agreement(connection: sqlite3.Connection, family: Family) -> list[str]:
    """Runs FTS5's check. It tokenizes the text again, so it can fail on a sound index that another release wrote."""
    name = family.table.name
    try:
        rank = int(family.comparable and COMPARES_CONTENT)
        connection.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('integrity-check', {rank})")
    except REFUSALS as error:
        return [f"{name}: {said(error)}"]
    return []


def answers(connection: sqlite3.Connection, family: Family) -> list[str]:
    """Searches for some plain words, which every release indexes alike."""
    name = family.table.name
    try:
        connection.execute(f"SELECT id FROM {quote(family.content or MESSAGES)} LIMIT 1").fetchall()
        lowest, highest = connection.execute(f"SELECT min(id), max(id) FROM {name}_docsize").fetchone()
        steps = range(_SEARCHES if highest is not None else 0)
        return searches(connection, family, [lowest + (highest - lowest) * step // (_SEARCHES - 1) for step in steps])
    except REFUSALS as error:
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
            if word and not finds(connection, name, word[1], rowid):
                return [f"a search in {name} does not find message {rowid}"]
    return []


def unlike_their_copies(connection: sqlite3.Connection, family: str) -> Iterator[int]:
    """Yields the ids of messages whose text is missing from an inline index, or differs there."""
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


def odd_times(connection: sqlite3.Connection, schema: Schema) -> list[str]:
    """Returns a note for each table with implausible timestamps, such as 1970."""
    notes = []
    for table, column in TIME_COLUMNS.items():
        if table in schema.tables and column in schema.tables[table].position:
            query = f"SELECT count(*) FROM {table} WHERE {column} NOT BETWEEN ? AND ?"
            count = connection.execute(query, time_range()).fetchone()[0]
            if count:
                notes.append(f"{table} has {counted(count, 'rows')} with an implausible {column}")
    return notes


def shifted_columns(connection: sqlite3.Connection, table: Table) -> list[str]:
    """Detects a wrongly guessed column order: a few rows can have text in a numeric column, but not most of them."""
    numbers = [quote(column.name) for column in table.columns if column.affinity in ("INTEGER", "REAL")]
    odd = " OR ".join(f"typeof({name}) IN ('text', 'blob')" for name in numbers) or "0"
    shifted, rows = connection.execute(f"SELECT total({odd}), count(*) FROM {table.name}").fetchone()
    return [f"most rows of {table.name} hold text where a number belongs"] if shifted * 2 > rows > 1 else []


def said(error: Exception) -> str:
    """Returns SQLite's message for a fault of the store. An error of our own disk is not a finding, and is raised."""
    if is_of_the_disk(error):
        raise error
    return words(error)[:200]


def finds(connection: sqlite3.Connection, name: str, word: str, rowid: int) -> bool:
    query = f"SELECT 1 FROM {name} WHERE {name} MATCH ? AND rowid = ?"
    return bool(connection.execute(query, (f'"{word}"', rowid)).fetchall())


def block_faults(copy: str, index: SchemaEntry) -> list[str]:
    """Reads every block of a search index without its text or its tokenizer, so that every SQLite judges it alike.
    Declaring it as one that has no text leaves FTS5's check only the blocks. Nothing is committed."""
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
            return [] if is_later_search_format(error) else [f"{index.name} cannot be read: {said(error)}"]
    return []


def miscounted_tokens(copy: str, index: SchemaEntry) -> list[str]:
    """Compares the index's totals of rows and tokens with the sizes that it recorded for each row."""
    sizes = quote(f"{index.name}_docsize")
    rows, tokens = 0, 0
    with closing(connect(copy, disposable=True)) as connection:
        if not exists(connection, f"{index.name}_docsize"):
            return []
        try:
            for (size,) in connection.execute(f"SELECT CAST(sz AS BLOB) FROM {sizes}"):
                rows, tokens = rows + 1, tokens + sum(numbers(size))
            recorded = totals(connection, index.name)
        except (IndexError, *REFUSALS) as error:
            said(error)
            return [f"{index.name} has a count that cannot be read"]
    agree = (sum(recorded[:1]), sum(recorded[1:])) == (rows, tokens)
    return [] if agree else [f"the totals of {index.name} are not those of its rows"]


def totals(connection: sqlite3.Connection, name: str) -> list[int]:
    """Returns the index's own count of its rows, and then of the tokens in each column."""
    query = f"SELECT CAST(block AS BLOB) FROM {quote(name + '_data')} WHERE id = {TOTALS}"
    record = connection.execute(query).fetchone()
    return list(numbers(record[0])) if record else []


def depends_on_the_release(index: SchemaEntry) -> bool:
    """Of SQLite's tokenizers only trigram has changed: older releases stop at a NUL, and later ones read on."""
    tokenizer = _TOKENIZER.search(index.sql or "")
    return bool(tokenizer and "trigram" in tokenizer[0].lower())


def numbers(data: bytes | None) -> Iterator[int]:
    at = 0
    while data and at < len(data):
        number, at = varint(data, at)
        yield number


def _without_text(definition: str) -> str:
    definition, had_content = _CONTENT.subn("content=''", _TOKENIZER.sub("tokenize=ascii", definition))
    return definition if had_content else f"{definition.rpartition(')')[0]}\n, content='')"
