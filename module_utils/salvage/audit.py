"""Finds messages that were altered without breaking any structure, by asking others what they held."""

from __future__ import annotations

import heapq
import itertools
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from ..hermes import search
from ..hermes.search import Family
from ..hermes.tables import FIXED_COLUMNS, MESSAGE_IDENTITY, MESSAGES
from ..host import disk
from ..rebuild import checks
from ..rebuild.connection import connect, sqlite_name
from ..rebuild.writer import TableWriter
from ..sqlitefile.record import UNKNOWN, byte_length
from ..sqlitefile.rows import Row, rows_on
from .lineage import ANCESTOR
from .output import Output
from .source import Source
from .sources import Sources

NOT_AS_INDEXED = "differs from the words that search has indexed for it"
OLDER_DIFFERS = "the older version of a message that differs in a way that no edit explains"


def against_older_copies(messages: Output, sources: Sources) -> None:
    """Damage changes bytes but never their number, which an edit nearly always does. Which of the two
    copies is the altered one, nothing can tell."""
    base = sources.base
    searched = search.is_current(base.schema, base.meta) and _intact(base, search.BASE)
    names = [*FIXED_COLUMNS, *search.TEXT_COLUMNS]
    for source in sources.opened_ancestors():
        reader = source.reader(MESSAGES)
        shared = [
            name for name in names if reader and name in reader.table.position and name in messages.table.position
        ]
        for older in reader.in_order() if reader else ():
            assert reader
            values = None if older.rowid in messages.account.from_older else messages.writer.get((older.rowid,))
            if not values or (older.rowid,) in messages.account.partial:
                continue
            ours, theirs = messages.named(values), dict(zip(reader.table.position, older.values))
            same = all(ours[name] == theirs[name] for name in MESSAGE_IDENTITY) or not messages.account.renumbered
            if same and any(_is_altered(name, ours, theirs, searched) for name in shared):
                messages.account.partial.add((older.rowid,))
                messages.adapt(older, reader.table)
                messages.set_aside(source.label, older, OLDER_DIFFERS)


def _is_altered(name: str, ours: dict[str, Any], theirs: dict[str, Any], searched: bool) -> bool:
    if ours[name] == theirs[name] or byte_length(ours[name]) != byte_length(theirs[name]):
        return False
    # Where search would have seen the difference, it has said already whether that was an edit.
    seen = (
        searched
        and name in search.TEXT_COLUMNS
        and search.indexed_words(ours, name) != search.indexed_words(theirs, name)
    )
    return not seen and byte_length(ours[name]) is not None


def can_use(family: Family, source: Source) -> bool:
    """An inline index is asked as each row is read. An external one has no text, only words."""
    own = family.table.name == search.BASE and family == search.intact_family(search.BASE, source.schema)
    usable = own and bool(family.content) and family.comparable
    return usable and search.is_current(source.schema, source.meta) and _intact(source, search.BASE)


def against_search(messages: Output, sources: Sources, family: Family) -> bool:
    """Compare the source's index with the one built from the salvaged rows. Returns whether a row was replaced."""
    with disk.scratch(sources.scratch) as scratch:
        try:
            with closing(_index_of(sources.base, family, os.path.join(scratch, "index.db"))) as theirs:
                altered = _differing(messages.writer.connection, theirs, family.table.name)
        except sqlite3.DatabaseError as error:
            checks.said(error)
            return False  # an index that fails its own check is no witness
    account, replaced = messages.account, False
    moved = {each[end] for each in account.renumbered for end in ("to", "from") if end == "to" or not each["source"]}
    for rowid in sorted(altered - moved):
        values = messages.writer.get((rowid,))
        if not values or (rowid,) in account.partial:
            continue
        if rowid in account.from_older:
            account.outdated.add((rowid,))
            continue
        label, twin = next(_older_twins(messages, sources, rowid, values), (None, None))
        if not twin or not label:
            account.partial.add((rowid,))
        elif any(messages.named(twin)[name] != messages.named(values)[name] for name in search.TEXT_COLUMNS):
            messages.set_aside(sources.base.label, Row(rowid, values, b""), NOT_AS_INDEXED)
            # Only its text was in doubt; the rest of the newer row stands.
            text = {name: messages.named(twin)[name] for name in search.TEXT_COLUMNS}
            messages.writer.update((rowid,), list({**messages.named(values), **text}.values()))
            account.rows_by_source.update({sources.base.label: -1, label: 1})
            account.from_older.add(rowid)
            replaced = True
    return replaced


def _intact(source: Source, name: str) -> bool:
    trees = (source.survey.trees.get(f"{name}_{shadow}") for shadow in search.SHADOWS)
    return all(tree and tree.intact and tree.name not in source.guessed for tree in trees)


def _older_twins(messages: Output, sources: Sources, rowid: int, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """The same message, with text of the same size, from each older copy."""
    ours = messages.named(values)
    for source, lineage in sources.older():
        reader = source.reader(MESSAGES)
        row = reader.find(rowid) if reader and (lineage.relation == ANCESTOR or rowid <= lineage.fork) else None
        if reader and row and not row.flaw:
            theirs = messages.named(messages.table.laid_out(row.values, reader.table))
            same_size = all(byte_length(ours[name]) == byte_length(theirs[name]) for name in search.TEXT_COLUMNS)
            if same_size and all(ours[name] == theirs[name] for name in MESSAGE_IDENTITY):
                yield source.label, list(theirs.values())


def _index_of(source: Source, family: Family, path: str) -> sqlite3.Connection:
    """The source's index alone, in a database of its own where SQLite can read it."""
    name = family.table.name
    options = (family.table.sql or "").partition("(")[2].rpartition(")")[0].split(",")
    kept = [option for option in options if not re.match(r"\s*content(_rowid)?\s*=", option)]
    with closing(connect(path, disposable=True)) as connection:
        connection.execute(f"PRAGMA encoding = '{sqlite_name(source.pages.header.encoding)}'")
        connection.execute(f"CREATE VIRTUAL TABLE {name} USING fts5({','.join(kept)}, content='')")
    with closing(connect(path, disposable=True)) as connection:
        connection.execute("BEGIN")
        for table in (source.schema.tables[f"{name}_{shadow}"] for shadow in search.SHADOWS):
            connection.execute(f"DELETE FROM {table.name}")
            writer = TableWriter(connection, table)
            for node in filter(None, (source.pages.node(leaf.page) for leaf in source.survey.trees[table.name].leaves)):
                for row in rows_on(source.survey, node, table):
                    if row.values and UNKNOWN not in row.values:
                        writer.insert(row.rowid, row.values)
        connection.execute("COMMIT")
        connection.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
    return connect(path, disposable=True)


def _differing(ours: sqlite3.Connection, theirs: sqlite3.Connection, name: str) -> set[int]:
    """The messages that both indexes hold, with other words."""
    sides = (ours, theirs)
    for side in sides:
        for kind in ("row", "instance"):
            side.execute(f"CREATE VIRTUAL TABLE temp.words_{kind} USING fts5vocab(main, {name}, {kind})")
    try:
        sizes = _unmatched(side.execute(f"SELECT id, sz FROM {name}_docsize ORDER BY id") for side in sides)
        altered = {rowid for rowid, entries in sizes if len(entries) == 2}
        query = "SELECT doc, count(*) FROM temp.words_instance WHERE term = CAST(? AS TEXT) GROUP BY doc ORDER BY doc"
        in_both = f"SELECT 1 FROM {name}_docsize WHERE id = ?"
        totals = (side.execute("SELECT CAST(term AS BLOB), doc || ' ' || cnt FROM temp.words_row") for side in sides)
        for term, _ in list(_unmatched(totals)):
            ids = [rowid for rowid, _ in _unmatched(side.execute(query, (term,)) for side in sides)]
            ids = [rowid for rowid in ids if all(side.execute(in_both, (rowid,)).fetchall() for side in sides)]
            # A word that differs in many messages at once was damaged in the index, not in all of them.
            if len(ids) == 1:
                altered.update(ids)
        return altered
    finally:
        for kind in ("row", "instance"):
            ours.execute(f"DROP TABLE temp.words_{kind}")


def _unmatched(listings: Iterator[sqlite3.Cursor]) -> Iterator[tuple[Any, list[Any]]]:
    """Of two sorted listings of (key, value), the keys whose values differ or that only one has."""
    for key, pairs in itertools.groupby(heapq.merge(*listings, key=lambda pair: pair[0]), key=lambda pair: pair[0]):
        values = [value for _, value in pairs]
        if len(values) != 2 or values[0] != values[1]:
            yield key, values
