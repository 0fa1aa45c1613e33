"""Finds messages whose bytes were altered on intact pages, by comparing them with search and with older copies."""

from __future__ import annotations

import heapq
import itertools
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from ...hermes import search
from ...hermes.search import Family
from ...hermes.tables import FIXED_COLUMNS, MESSAGE_IDENTITY, MESSAGES
from ...host import disk
from ...sqlitefile.record import UNKNOWN, Named, byte_length
from ...sqlitefile.rows import INVALID_TEXT, ZEROS, Row, rows_on
from ...writer import checks
from ...writer.builder import Builder
from ...writer.connection import connect, sqlite_name
from ...writer.table_writer import TableWriter
from ..read.rowids import RowidSet
from ..read.search_evidence import SearchEvidence
from ..read.source import Source
from ..sources.lineage import ANCESTOR, Lineage
from ..sources.source_set import SourceSet
from .table_output import TableOutput

NOT_AS_INDEXED = "differs from the words that search has indexed for it"
OLDER_DIFFERS = "the older version of a message that differs in a way that no edit explains"


def against_older_copies(messages: TableOutput, sources: SourceSet) -> None:
    """Mark a message as partial if an older copy has a different value of the same length. Damage keeps a value's
    length, which an edit rarely does. There is no way to tell which of the two copies is the altered one."""
    account, searched = messages.account, is_searched(sources.base)
    for source in sources.opened_ancestors():
        _compare(messages, source, [*FIXED_COLUMNS, *search.TEXT_COLUMNS], searched, account.from_older)
    # A lean snapshot may have been taken after the damage, and has no search index that would reveal it.
    for snapshot in sources.unsearched_snapshots():
        is_unchecked = account.rows_by_source[snapshot.label] and (not searched or sources.is_past(snapshot))
        if is_unchecked and (searched_copy := sources.searched_before(snapshot)):
            _compare(messages, searched_copy, search.TEXT_COLUMNS, False, RowidSet())


def is_searched(source: Source) -> bool:
    return source.is_store and search.is_current(source.schema, source.meta) and _intact(source, search.BASE)


def _compare(messages: TableOutput, source: Source, names: Sequence[str], searched: bool, skipped: RowidSet) -> None:
    reader = source.reader(MESSAGES)
    if not reader:
        return
    shared = [name for name in names if name in reader.table.position and name in messages.table.position]
    for older in reader.in_order():
        values = None if older.rowid in skipped else messages.writer.get((older.rowid,))
        if not values or (older.rowid,) in messages.account.partial:
            continue
        ours, theirs = messages.named(values), dict(zip(reader.table.position, older.values))
        same = all(ours[name] == theirs[name] for name in MESSAGE_IDENTITY) or not messages.account.renumbered
        if same and any(_is_altered(name, ours, theirs, searched) for name in shared):
            messages.account.partial.add((older.rowid,))
            messages.adapt(older, reader.table)
            messages.set_aside(source.label, older, OLDER_DIFFERS)


def _is_altered(name: str, ours: Named, theirs: Named, searched: bool) -> bool:
    length = byte_length(ours[name])
    if ours[name] == theirs[name] or length is None or length != byte_length(theirs[name]):
        return False
    # If the difference changes the indexed words, the search check decides whether it was an edit.
    is_indexed = searched and name in search.TEXT_COLUMNS
    return not is_indexed or search.indexed_words(ours, name) == search.indexed_words(theirs, name)


def can_use(family: Family, source: Source) -> bool:
    """Whether the source has a usable external-content index. Inline indexes are checked as each row is read."""
    own = family.table.name == search.BASE and family == search.intact_family(search.BASE, source.schema)
    usable = own and bool(family.content) and family.comparable
    return usable and search.is_current(source.schema, source.meta) and _intact(source, search.BASE)


def against_search(messages: TableOutput, sources: SourceSet, builder: Builder) -> None:
    """Replaced text is checked against the source's index too, and a row that still differs is marked as partial."""
    for family in builder.blueprint.families:
        if can_use(family, sources.base):
            builder.build_search([family])
            if replaced := _replace_altered(messages, sources, family):
                builder.connection.execute(f"DROP TABLE {family.table.name}")
                builder.build_search([family])
                unlike = _unlike_index(messages, sources.base, family, sources.scratch) or set()
                messages.account.partial.update((rowid,) for rowid in replaced & unlike)


def _replace_altered(messages: TableOutput, sources: SourceSet, family: Family) -> set[int]:
    """Compare the source's index with one built from the salvaged rows. Returns the ids whose text was replaced."""
    account, replaced = messages.account, set()
    moved = {each[end] for each in account.renumbered for end in ("to", "from") if end == "to" or not each["source"]}
    unlike = _unlike_index(messages, sources.base, family, sources.scratch) or set()
    doubted = {rowid for rowid in unlike - moved if (rowid,) not in account.partial and messages.writer.get((rowid,))}
    older = sources.older(lambda snapshot: min(doubted) <= snapshot["highest_id"]) if doubted else ()
    for source, lineage in older:
        same = set()
        for rowid, values, text in _twins(messages, source, lineage, sorted(doubted)):
            if text.items() <= messages.named(values).items():
                same.add(rowid)
            else:
                _replace_text(messages, sources.base.label, source.label, Row(rowid, values, b""), text)
                replaced.add(rowid)
        confirmed = _searchable(messages, source, family, same, sources.scratch)
        # The row matches its own copy's index, so it was right then and has been edited since.
        account.outdated.update((rowid,) for rowid in confirmed if rowid in account.from_older)
        doubted -= replaced | confirmed
        if not doubted:
            break
        sources.put_back(source, was_used=bool(account.rows_by_source[source.label]))
    for rowid in doubted:
        (account.outdated if rowid in account.from_older else account.partial).add((rowid,))
    return replaced


def _replace_text(messages: TableOutput, base: str, lender: str, row: Row, text: Named) -> None:
    """Replace only the text. The newer row's other columns were not in doubt."""
    account = messages.account
    messages.set_aside(base, row, NOT_AS_INDEXED)
    messages.writer.update((row.rowid,), list({**messages.named(row.values), **text}.values()))
    if row.rowid not in account.from_older:
        account.rows_by_source.update({base: -1, lender: 1})
        account.from_older.add(row.rowid)


def _searchable(messages: TableOutput, source: Source, family: Family, rowids: set[int], scratch: str) -> set[int]:
    """Returns the ids whose text this copy's own search confirms. A copy made after the damage is altered too."""
    reader = source.reader(MESSAGES)
    if not rowids or not reader:
        return set()
    if can_use(family, source):
        unlike = _unlike_index(messages, source, family, scratch, every_word=True)
        return set() if unlike is None else rowids - unlike
    copies, rows = SearchEvidence(source, reader), [row for row in map(reader.find, rowids) if row]
    for row in rows:
        copies.examine(row)
    return {row.rowid for row in rows if row.vouched >= set(search.TEXT_COLUMNS)}


def _unlike_index(
    messages: TableOutput, source: Source, family: Family, scratch: str, *, every_word: bool = False
) -> set[int] | None:
    """Returns the ids whose words differ from the source's index, or None if that index fails its own check."""
    with disk.scratch(scratch) as folder:
        try:
            with closing(_index_of(source, family, os.path.join(folder, "index.db"))) as theirs:
                return _differing(messages.writer.connection, theirs, family.table.name, every_word)
        except sqlite3.DatabaseError as error:
            checks.said(error)
            return None


def _intact(source: Source, name: str) -> bool:
    trees = (source.survey.trees.get(f"{name}_{shadow}") for shadow in search.SHADOWS)
    return all(tree and tree.intact and tree.name not in source.guessed for tree in trees)


def _twins(
    messages: TableOutput, source: Source, lineage: Lineage, rowids: list[int]
) -> Iterator[tuple[int, list[Any], Named]]:
    """Yields (id, our values, the copy's text) for each message that the copy has with text of the same size."""
    reader = source.reader(MESSAGES)
    for rowid in rowids:
        row = reader.find(rowid) if reader and (lineage.relation == ANCESTOR or rowid <= lineage.fork) else None
        values = messages.writer.get((rowid,))
        if reader and row and values:
            row = _before_a_change(source, row, messages.named(values))
        if reader and row and values and row.flaw in (None, ZEROS, INVALID_TEXT):
            ours, theirs = messages.named(values), messages.named(messages.table.laid_out(row.values, reader.table))
            text = {name: theirs[name] for name in search.TEXT_COLUMNS}
            same_size = all(byte_length(ours[name]) == byte_length(text[name]) for name in text)
            is_usable = same_size and (not row.flaw or text.items() <= ours.items())
            if is_usable and all(ours[name] == theirs[name] for name in MESSAGE_IDENTITY):
                yield rowid, values, text


def _before_a_change(source: Source, row: Row, ours: Named) -> Row:
    """If an increment has saved the text that is in doubt, returns the message as it was before."""
    for version in (
        dict(zip(source.schema.tables[MESSAGES].position, row.values)),
        *source.earlier.of(source.schema, MESSAGES, (row.rowid,)),
    ):
        if any(version.get(name) != ours.get(name) for name in search.TEXT_COLUMNS):
            return Row(row.rowid, list(version.values()), b"", row.flaw)
    return row


def _index_of(source: Source, family: Family, path: str) -> sqlite3.Connection:
    """Copy the source's search index into a database of its own, where SQLite can read it, and open that."""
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
            for node in source.pages.nodes(source.survey.trees[table.name].leaves.pages):
                for row in rows_on(source.survey, node, table):
                    if row.values and UNKNOWN not in row.values:
                        writer.insert(row.rowid, row.values)
        connection.execute("COMMIT")
        connection.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
    return connect(path, disposable=True)


def _differing(ours: sqlite3.Connection, theirs: sqlite3.Connection, name: str, every_word: bool) -> set[int]:
    """Returns the ids of the messages that both indexes hold, but with different words."""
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
            if len(ids) == 1 or every_word:
                altered.update(ids)
        return altered
    finally:
        for kind in ("row", "instance"):
            ours.execute(f"DROP TABLE temp.words_{kind}")


def _unmatched(listings: Iterator[sqlite3.Cursor]) -> Iterator[tuple[Any, list[Any]]]:
    """Compare two sorted listings of (key, value). Yields each key whose values differ or that only one has."""
    for key, pairs in itertools.groupby(heapq.merge(*listings, key=lambda pair: pair[0]), key=lambda pair: pair[0]):
        values = [value for _, value in pairs]
        if len(values) != 2 or values[0] != values[1]:
            yield key, values
