"""Checks the structure of a store by reading its pages, without SQLite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from ..catalog.past.formats import Message
from ..findings import DAMAGED, SEARCH_DAMAGED, WIPED, Evidence, Finding, finding
from ..hermes import search, selftest, tables
from ..hermes.tables import MESSAGES, META, SESSIONS
from ..sqlitefile import btree
from ..sqlitefile.database import Database
from ..sqlitefile.rows import IMPOSSIBLE, TORN, Row
from ..sqlitefile.schema import ABSURD_ID, Schema
from ..sqlitefile.search_blocks import FIRST_SEGMENT
from ..sqlitefile.sectors import SECTOR
from ..sqlitefile.survey import Fault
from ..text import counted
from ..writer.blueprint import buildable_families, is_derived, unbuildable_families
from . import foreign_wal
from .result import Facts

_PAGES_NAMED = 20
_FOREIGN = finding(DAMAGED, "wal", "the WAL or journal belongs to another database", code="foreign_wal")


def unreadable(length: int) -> list[Finding]:
    """Unreadable sectors are damage even if they hold no row: Hermes may need them later, so the store must move."""
    if not length:
        return []
    message = f"{counted(-(-length // SECTOR), 'sectors')} cannot be read, so the disk may be failing"
    return [finding(DAMAGED, "sectors", message, code="unreadable_sectors")]


def outline(database: Database) -> Iterator[Finding]:
    """Checks the header, sidecars, schema and search markers. This reads a few pages, however large the store is."""
    pages, schema = database.pages, database.schema
    if not pages.header.intact:
        yield finding(DAMAGED, "header", "the header is damaged", code="header_damaged")
    if pages.truncated:
        message = f"the file is cut short: {pages.count} of {pages.claimed_count} pages are there"
        yield finding(DAMAGED, "size", message, code="cut_short")
    if pages.log.damaged_frames:
        message = "the WAL has commits behind a damaged frame, which SQLite would drop"
        yield finding(DAMAGED, "wal", message, code="wal_damaged")
    elif pages.journal_has_gaps or (pages.log.unread_frames and pages.log.torn_commit):
        yield finding(DAMAGED, "wal", "part of the WAL or journal cannot be read", code="wal_damaged")
    if pages.foreign_sidecar:
        yield _FOREIGN
    names = [entry.name for entry in (*schema.rejected, *schema.duplicates)]
    if names or database.schema_has_holes:
        only_search = not database.schema_has_holes and all(is_derived(name, schema) for name in names)
        what = f"garbled or repeated entries: {', '.join(map(repr, names[:5]))}" if names else "lost entries"
        verdict = SEARCH_DAMAGED if only_search else DAMAGED
        yield finding(verdict, "schema", f"the schema has {what}", code="schema_damaged")
    if database.schema_intact and tables.lacks_messages(schema):
        yield finding(WIPED, "schema", "the table of messages is gone", code="table_missing")
    if not tables.is_store(schema):
        return
    if database.schema_intact and SESSIONS not in schema.tables:
        yield finding(DAMAGED, "schema", "the table of sessions is gone", code="table_missing")
    if (database.sequence(MESSAGES) or 0) >= ABSURD_ID:
        yield finding(DAMAGED, "sequence", "the counter of message ids holds garbage", code="counter_damaged")
    newest, counter = _edge_message(database, last=True), (database.counters() or {}).get(MESSAGES)
    if newest and counter is not None and counter < newest["id"]:
        message = f"the counter of message ids is at {counter}, below message {newest['id']}: a write was lost"
        yield finding(DAMAGED, "lost_writes", message, code="counter_damaged")
    markers = [key for key in tables.STALE_SEARCH_KEYS if key in (database.pairs(META) or {})]
    if markers:
        message = f"Hermes has marked search as stale ({', '.join(markers)})"
        yield finding(SEARCH_DAMAGED, "search_markers", message, code="search_stale")
    if not database.schema_intact:
        return
    # Hermes does without an index that its own SQLite cannot build.
    expected = buildable_families() if selftest.has_hermes() else buildable_families() + unbuildable_families(schema)
    for name in expected:
        shadows = (f"{name}_{suffix}" in schema.tables for suffix in search.SHADOWS)
        if not search.intact_family(name, schema) or not all(shadows):
            message = f"{name} is missing, or lacks a table or a trigger"
            yield finding(SEARCH_DAMAGED, "search_parts", message, code="search_incomplete")


def edges(database: Database) -> Iterator[Finding]:
    """Checks the path from each tree's root to its first and last leaf, and each table's newest rows."""
    for table in database.schema.tables.values():
        verdict = _verdict(table.name, database.schema)
        for name, root in ((table.name, table.root), *((index.name, index.root) for index in table.indexes)):
            if not (database.edge(root, last=False) and database.edge(root, last=True)):
                yield finding(verdict, "pages", f"{name} has damaged pages", code="pages_damaged", table=name)
        rows = database.edge_rows(table.name, last=True) if verdict == DAMAGED else None
        if any(row.flaw in (TORN, IMPOSSIBLE) for row in rows or ()):
            message = f"the newest rows of {table.name} are damaged"
            yield finding(verdict, "rows", message, code="rows_damaged", table=table.name)


def every_page(database: Database) -> Iterator[Finding]:
    """Checks every page, and reports the damaged ones by the table or index that they belong to."""
    if foreign_wal.judge(database):
        yield _FOREIGN
    yield from of_faults(database.survey.faults, database.schema)
    # Any fault cuts pages off from their tree, so unclaimed pages are reported only if there is no other fault.
    stray = [] if database.survey.faults or not database.schema_intact else list(database.survey.unclaimed())
    if stray:
        message = f"the file has {counted(len(stray), 'pages')} in no table and not free"
        yield finding(
            DAMAGED, "pages", message, code="stray_pages", table=None, page_count=len(stray), pages=stray[:_PAGES_NAMED]
        )
    else:
        yield from _lost_writes(database)


def _lost_writes(database: Database) -> Iterator[Finding]:
    """Finds pages that are newer than the header, which says where the file ends and which pages are free."""
    survey = database.survey
    if any(map(survey.owner, survey.past_the_header())) and database.pages.header.intact:
        message = "the header counts fewer pages than are in use: a write was lost"
        yield finding(DAMAGED, "lost_writes", message, code="header_damaged")
    elif ahead := sorted(unreachable_messages(database)):
        message = f"{counted(len(ahead), 'pages')} outside the table have newer messages: writes were lost"
        evidence = Evidence(table=None, page_count=len(ahead), pages=ahead[:_PAGES_NAMED])
        yield finding(DAMAGED, "lost_writes", message, code="stray_pages", **evidence)
    elif absent := counted_but_absent(database):
        message = f"the sessions count {counted(absent, 'messages')} more than have ever had an id: writes were lost"
        yield finding(DAMAGED, "lost_writes", message, code="counter_damaged")


def counted_but_absent(database: Database) -> int:
    """Returns by how many the sessions' counts exceed the ids that were given out. A count alone may just be wrong, so
    this needs a session that began after the newest message, and yet counts some."""
    counter = (database.counters() or {}).get(MESSAGES) if tables.is_store(database.schema) else None
    newest = _edge_message(database, last=True) if counter is not None else None
    if counter is None or not newest:
        return 0
    latest = _counts(database, database.edge_rows(SESSIONS, last=True) or ())
    is_ahead = any(count and began > newest["at"] for began, count in latest)
    return max(0, counted_messages(database) - counter) if is_ahead else 0


def counted_messages(database: Database) -> int:
    """Returns the sum of the sessions' message counts."""
    tree = database.survey.trees.get(SESSIONS)
    nodes = database.pages.nodes(tree.leaves.pages if tree else ())
    return sum(count for node in nodes for _, count in _counts(database, database.rows_on(node, SESSIONS)))


def _counts(database: Database, sessions: Iterable[Row]) -> Iterator[tuple[float, int]]:
    """Yields when each session began, and how many messages it counts."""
    for row in (each for each in sessions if not each.flaw):
        named = dict(zip(database.schema.tables[SESSIONS].position, row.values))
        began, count = named.get(tables.TIME_COLUMNS[SESSIONS]), named.get(tables.COUNT_COLUMN)
        if isinstance(began, (int, float)) and isinstance(count, int):
            yield began, count


def unreachable_messages(database: Database) -> dict[int, int]:
    """Returns the pages, free or past the file's end, whose messages cannot be explained as deleted, each with its
    highest id. Such a message was stored after the counter or the header was last written."""
    counter = (database.counters() or {}).get(MESSAGES) if tables.is_store(database.schema) else None
    oldest = _edge_message(database, last=False) if counter is not None else None
    if counter is None or not oldest:
        return {}
    survey, pages, found = database.survey, database.pages, {}
    at = database.schema.tables[MESSAGES].position[tables.TIME_COLUMNS[MESSAGES]]
    newest = _edge_message(database, last=True)
    # Without a WAL, a transaction that was rolled back leaves its rows on free pages.
    free = ((number, pages.page(number), counter) for number in survey.free if pages.header.wal_mode)
    uncounted = ((each, pages.page(each), newest["id"] if newest else counter) for each in survey.past_the_header())
    for number, data, limit in chain(free, uncounted, ((*each, counter) for each in pages.past_the_end())):
        node = btree.sound_table_leaf(data, number, pages.usable)
        if node and node.cells and limit < node.cells[-1].rowid < FIRST_SEGMENT:
            times = (row.values[at] for row in database.rows_on(node, MESSAGES) if row.values)
            # Older ones were deleted by someone who reset the counter too.
            if any(tables.is_plausible_time(when) and when >= oldest["at"] for when in times):
                found[number] = node.cells[-1].rowid
    return found


def of_faults(found: list[Fault], schema: Schema) -> Iterator[Finding]:
    by_owner: dict[str, list[Fault]] = {}
    for fault in found:
        by_owner.setdefault(fault.owner, []).append(fault)
    for owner, faults in by_owner.items():
        pages = sorted({fault.page for fault in faults})
        message = f"{owner} has {counted(len(pages), 'damaged pages')} (page {faults[0].page}: {faults[0].reason})"
        evidence = Evidence(table=owner, page_count=len(pages), pages=pages[:_PAGES_NAMED])
        yield finding(_verdict(owner, schema), "pages", message, code="pages_damaged", **evidence)


def facts(database: Database) -> Facts:
    store, header = tables.is_store(database.schema), database.pages.header
    mode = "wal" if header.wal_mode else "delete"
    return {
        "journal_mode": None if header.guessed else mode,
        "highest_message_id": database.sequence(MESSAGES) if store else None,
        "is_blank": database.schema_intact and not database.schema.entries,
        "first_message": _edge_message(database, last=False) if store else None,
        "last_message": _edge_message(database, last=True) if store else None,
    }


def row_counts(database: Database) -> dict[str, int]:
    """Counts the rows on the tables' own pages. A count from an index could include rows that are gone."""
    trees = database.survey.trees
    return {name: trees[name].cell_count for name in (SESSIONS, MESSAGES) if name in trees and not trees[name].holes}


def _edge_message(database: Database, *, last: bool) -> Message | None:
    rows = database.edge_rows(MESSAGES, last=last)
    row = rows[-last] if rows else None
    if not row or row.flaw:
        return None
    at = row.values[database.schema.tables[MESSAGES].position[tables.TIME_COLUMNS[MESSAGES]]]
    return {"id": row.rowid, "at": at} if tables.is_plausible_time(at) else None


def _verdict(name: str, schema: Schema) -> str:
    return SEARCH_DAMAGED if is_derived(name, schema) else DAMAGED
