"""Copies a store's data with SQLite, without the search indexes. Their pages are never read."""

from __future__ import annotations

from contextlib import closing

from .. import progress
from ..errors import StatedbError
from ..hermes import tables
from ..next_step import step
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from . import checks
from .blueprint import Blueprint
from .builder import Builder
from .connection import attached


def build(source: str, target: str, *, for_increments: bool = False, with_search: bool = False) -> dict[str, int]:
    """`source` is our own copy and needs no sidecar. The same rows give the same bytes. Returns the row counts.

    With `for_increments`, the rows that describe search stay, so that the source's increments fit the result.
    `with_search` gives the result new search indexes.
    """
    progress.report("copying the data")
    with PageFile(source) as pages:
        database = Database(pages)
        schema, header = database.schema, pages.header
        sequences = database.counters() or {}
        settings = (database.pairs(tables.META) or {}) if tables.is_store(schema) else {}
    blueprint = Blueprint.of(schema, tuple) if with_search else Blueprint(schema)
    with closing(Builder(target, blueprint, header)) as builder:
        with attached(builder.connection, source) as other:
            # With the messages first, new rows leave most of the file as it was, and a backup stores little of it.
            # A snapshot keeps the schema's order, since its bytes are compared with those of earlier releases.
            first = tables.MESSAGES if for_increments else None
            for name, writer in sorted(builder.writers.items(), key=lambda each: each[0] != first):
                # Leases are worthless in a copy, and change all the time.
                if name not in tables.LEASES or not tables.is_store(schema):
                    writer.copy_from(other)
        for key in settings:
            if tables.is_search_bookkeeping(tables.META, (key,)) and not for_increments:
                builder.writers[tables.META].delete((key,))
        builder.index_rows()
        builder.finish(sequences, for_use=False, keep_layout=for_increments)
        problems = checks.integrity_of_all(builder.connection, schema)
        if problems:
            cause = f"The copy without search fails its checks: {problems[0]}."
            raise StatedbError(cause, step("Run {health} to check the store itself."), code="not_verified")
        return {name: writer.count() for name, writer in builder.writers.items()}
