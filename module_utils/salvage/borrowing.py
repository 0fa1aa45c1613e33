"""Definitions for a source that has lost part of its schema, from an older copy or from Hermes."""

from __future__ import annotations

from collections.abc import Iterable

from ..hermes import search
from ..sqlitefile.database import Database
from ..sqlitefile.schema import Entry, Schema


def complete(database: Database, donors: Iterable[Schema]) -> tuple[Schema, set[str]]:
    """The schema with what it lacks, and the names of the trees whose root page is only a guess."""
    own = database.schema
    entries = [*own.entries.values()]
    # A garbled entry still tells where its tree is, and one whose table is lost may be sound itself.
    roots = {entry.name: entry.root for entry in own.rejected}
    guessed: set[str] = set()
    for donor in donors:
        known = {(entry.type, entry.name) for entry in entries}
        own_tables = {entry.table for entry in (*entries, *own.rejected)}
        if own_tables and own_tables.isdisjoint(donor.tables):
            continue  # another kind of database
        for entry in donor.entries.values():
            # While every entry is there, only the garbled are lost; a donor's other objects were dropped.
            lost = database.schema_has_holes or entry.name in roots
            if lost and (entry.type, entry.name) not in known and _can_be_lent(entry, donor):
                entries.append(entry._replace(root=roots.get(entry.name, entry.root)))
                if entry.name not in roots:
                    guessed.add(entry.name)
    return Schema([*entries, *own.rejected]), guessed


def _can_be_lent(entry: Entry, donor: Schema) -> bool:
    """Of search, only the shadow tables are borrowed, to recognise their pages; the rest is rebuilt."""
    return not search.is_search(entry.name, donor) or (entry.type == "table" and not entry.module)
