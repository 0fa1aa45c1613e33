"""The changes between two states of one file, which may be damaged, found by comparing pages."""

from __future__ import annotations

import sqlite3
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, suppress

from ...errors import Unreadable
from ...hermes import search, tables
from ...host.lease import Lease
from ...process import threads
from ...salvage.read.index_evidence import IndexEvidence
from ...sqlitefile.btree import INDEX_INTERIOR, TABLE_INTERIOR, TABLE_LEAF, first_record
from ...sqlitefile.database import Database, fits_table
from ...sqlitefile.leaves import PageSet
from ...sqlitefile.pages import PageFile, needs_its_wal
from ...sqlitefile.resurvey import Entangled, Resurvey
from ...sqlitefile.rows import INVALID_TEXT, ZEROS, Row, rows_on
from ...sqlitefile.schema import SEQUENCE, Table
from ...sqlitefile.sectors import marked
from ...sqlitefile.survey import Survey
from ...writer.blueprint import data_tables
from ...writer.changes import Changes
from ...writer.table_writer import Key

_MOST_KEPT, _ROW_OVERHEAD = 24 << 20, 1024
_NEW_DAMAGE = "the damage changed"
_INTERIOR = (bytes([INDEX_INTERIOR]), bytes([TABLE_INTERIOR]))


def opened(path: str, lease: Lease | None, stack: ExitStack) -> Database | None:
    with suppress(Unreadable, FileNotFoundError):
        log = "none" if lease and not needs_its_wal(path, lease.fd) else "committed"
        return Database(stack.enter_context(PageFile(path, fd=lease.fd if lease else None, log=log)))
    return None


def survey_of(database: Database, left_out: Container[str]) -> Survey:
    return database.survey_with(database.schema, only={*_names(database, left_out), SEQUENCE})


def survey_ahead(database: Database, left_out: Container[str]) -> Survey:
    """Like `survey_of`, and slower. In return, `between` need not look at the pages of search that have changed."""
    survey = survey_of(database, left_out)
    if database.schema_intact and not any(tree.holes for tree in survey.trees.values()):
        survey.strays = set()
    elif database.schema_intact and database.survey.freelist_sound:
        survey.strays = set(database.survey.unclaimed())
    return survey


def between(before: Database, after: Database, left_out: Container[str] = (), old: Survey | None = None) -> Changes:
    """Returns the changed rows. Search pages, which are most of the file, are compared but never parsed. `old` is the
    `survey_of` the earlier state, if that was made beforehand."""
    changes, names = Changes(after.schema), _names(after, left_out)
    if _definitions(before) != _definitions(after):
        changes.doubts.append("the schema changed")
    if old:
        unlike = before.pages.unlike(after.pages)
    else:
        with threads.beside(lambda: before.pages.unlike(after.pages)) as comparing:
            old = survey_of(before, left_out)
        unlike = comparing.result()
    new = None
    if not changes.doubts and before.pages.usable == after.pages.usable:
        with suppress(Entangled):
            new = after.survey_with(after.schema, only={*names, SEQUENCE}, by=Resurvey(after.pages, old, unlike))
    new = changes.survey = new or survey_of(after, left_out)
    new.strays, changes.unlike = old.strays, unlike
    same_faults = _faults(old, names) == _faults(new, names)
    doubt = _doubt_from_pages(before, after, new, names, unlike) if same_faults else _NEW_DAMAGE
    if _log_damage(before) != _log_damage(after):
        doubt = _NEW_DAMAGE
    if doubt:
        changes.doubts.append(doubt)
    counters, changes.sequences = (each.counters() or {} for each in (before, after))
    changes.went_back = any(changes.sequences.get(name, value) < value for name, value in counters.items())
    if changes.went_back:
        changes.doubts.append("the store went back to an earlier state")
    for leaf in [leaf for page, leaf in new.overflow_pages() if page in unlike]:
        unlike.add(leaf)
    for name in names:
        _compare(changes, after, old, new, name, before.schema.tables.get(name), unlike)
    return changes


def _names(database: Database, left_out: Container[str]) -> list[str]:
    return [table.name for table in data_tables(database.schema) if table.name not in left_out]


def _definitions(database: Database) -> tuple[set[tuple[str, str | None]], int]:
    schema = database.schema
    entries = {(name, entry.sql) for name, entry in schema.entries.items() if not search.is_search(name, schema)}
    return entries, database.pages.header.user_version


def _faults(survey: Survey, names: list[str]) -> set[tuple[int, str]]:
    return {(fault.page, fault.owner) for fault in survey.faults if fault.owner in (*names, SEQUENCE)}


def _log_damage(database: Database) -> tuple[int, int, bool]:
    pages = database.pages
    return pages.log.damaged_frames, pages.log.unread_frames, pages.journal_has_gaps


def _doubt_from_pages(
    before: Database, after: Database, survey: Survey, names: list[str], pages: PageSet
) -> str | None:
    """Hermes' merge of its search indexes can change a third of the file, so as few pages are read as can be."""
    holed = [after.schema.tables[name] for name in names if survey.trees[name].holes]
    has_detached_pages, doubt, strays = holed or not before.schema_intact, None, survey.strays
    for number in pages if strays is None else (each for each in pages if each in strays or survey.is_in_a_tree(each)):
        was, now = before.pages.page(number), after.pages.page(number)
        # Rows in a newly lost sector of a damaged page were not deleted.
        if marked(was) != marked(now):
            return _NEW_DAMAGE
        if doubt or not has_detached_pages or number == 1 or survey.is_node(number):
            continue
        # A writer that still has a destroyed root page in its cache goes on writing to the leaves under it.
        is_stray = strays is not None and number in strays
        if (
            not before.schema_intact
            or (is_stray and was[:1] in _INTERIOR)  # it has got a new leaf, in a page that may have been search's
            or _could_be_leaf(was, before.pages.usable, holed)
            or _could_be_leaf(now, after.pages.usable, holed)
            or (
                _could_be_overwritten(was, now)
                and not survey.owner(number)
                and (is_stray or not before.survey.owner(number))
            )
        ):
            doubt = "a page outside the trees changed"
    return doubt


def _could_be_leaf(data: bytes, usable: int, among: list[Table]) -> bool:
    types = first_record(data, usable)
    return any(_could_hold(table, data[0], types) for table in among) if types else False


def _could_be_overwritten(was: bytes, now: bytes) -> bool:
    """An edit that keeps a long value's length is written over its overflow pages, and leaves the leaf alone."""
    # An overflow page starts with the next page's number, whose first byte is below every B-tree page type.
    return bool(was) and was[0] < INDEX_INTERIOR and was[:4] == now[:4]


def _could_hold(table: Table, kind: int, types: tuple[type, ...]) -> bool:
    # Search writes all the time, and its records begin with the NULL that stands for a rowid.
    if (kind == TABLE_LEAF) == table.without_rowid or (types[0] is type(None) and not table.rowid_column):
        return False
    return fits_table(table)(types)


def _compare(
    changes: Changes, after: Database, old: Survey, new: Survey, name: str, earlier: Table | None, unlike: PageSet
) -> None:
    table = after.schema.tables[name]
    leaves = [set(survey.trees[name].leaves.pages) if name in survey.trees else set() for survey in (old, new)]
    same = {page for page in leaves[0] & leaves[1] if page not in unlike}
    # Limit memory use: after a VACUUM every page differs, and after pruning most rows can be gone.
    gone: dict[Key, Row] = {}
    come: dict[Key, Row] = {}
    also_gone, room = [], _MOST_KEPT
    for was, now in _by_rowid(_rows(old, earlier or table, same), _rows(new, table, same)):
        if was and now and was.payload == now.payload:
            continue
        if was and was.values and not now and room < 0 and name == tables.MESSAGES:
            also_gone.append(_key(table, was))
        elif was:
            gone[_key(earlier or table, was)] = was
            room -= len(was.payload) + _ROW_OVERHEAD
        if now:
            come[_key(table, now)] = now
    written = changes.written[name] = {}
    changes.earlier[name] = dict(gone)
    for key, row in come.items():
        previous = gone.pop(key, None)
        if previous and previous.payload == row.payload:
            continue
        if row.flaw:
            changes.doubts.append(f"a changed row of {name} {row.flaw}")
        if row.flaw in (None, ZEROS, INVALID_TEXT) and not tables.is_bookkeeping(name, key):
            written[key] = row
    # In a tree with new damage, a missing row may be lost rather than deleted.
    trusted = _faults(old, [name]) == _faults(new, [name]) and not changes.went_back
    changes.deleted[name] = [
        key for key, row in gone.items() if trusted and row.values and not tables.is_bookkeeping(name, key)
    ]
    if trusted:
        changes.deleted[name] += [key for key in also_gone if key not in come]
    if changes.deleted[name] and _still_indexed(after, table, list(gone.values())):
        changes.deleted[name] = []
        changes.doubts.append(f"rows of {name} are gone, but not from its indexes")


def _rows(survey: Survey, table: Table, skipped: set[int]) -> Iterator[Row]:
    """Yields the table's rows in tree order, except those on the `skipped` pages."""
    pages = survey.trees[table.name].leaves.pages if table.name in survey.trees else ()
    nodes = (survey.pages.node(page) for page in pages if page not in skipped)
    return (row for node in nodes if node for row in rows_on(survey, node, table))


def _by_rowid(old: Iterator[Row], new: Iterator[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    """Yields (old row, new row) pairs by rowid, with None where a state lacks the row."""
    was, now = next(old, None), next(new, None)
    while was or now:
        lowest = min(row.rowid for row in (was, now) if row)
        pair = (was if was and was.rowid == lowest else None, now if now and now.rowid == lowest else None)
        yield pair
        was, now = next(old, None) if pair[0] else was, next(new, None) if pair[1] else now


def _key(table: Table, row: Row) -> Key:
    return table.key_of(row.rowid, row.values) if row.values else (None, row.rowid)


def _still_indexed(database: Database, table: Table, rows: list[Row]) -> bool:
    """Whether an index still lists any of these rows. If so, a stale page only made them look deleted."""
    full = [index for index in table.indexes if not index.partial]
    chosen = [index for index in full if index.columns == table.key][:1] or full[:1]
    narrowed = Table(table.name, table.root, table.columns, table.key, table.rowid_column, table.without_rowid, chosen)
    survey = database.survey_with(database.schema, only={index.name for index in chosen})
    with closing(sqlite3.connect("")) as scratch:
        evidence = IndexEvidence(survey, narrowed, scratch)
        return any(evidence.compare(row).agreeing for row in rows if row.values)
