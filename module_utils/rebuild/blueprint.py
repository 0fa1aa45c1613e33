"""What the new store is made of: which tables are data, and what is derived from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..hermes import search
from ..hermes.search import Family
from ..hermes.tables import is_store
from ..sqlitefile.schema import Entry, Schema, Table
from .connection import supports_search

_DERIVED_SHADOWS = ("_data", "_idx", "_docsize")


@dataclass
class Blueprint:
    schema: Schema
    families: list[Family] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, schema: Schema, donors: Callable[[], Iterable[Schema]]) -> Blueprint:
        """The donors are asked only where a search index lacks a part."""
        blueprint = cls(schema)
        for name in search.FAMILIES if is_store(schema) else ():
            if name not in buildable_families():
                blueprint.notes.append(f"{name} was left out: this SQLite cannot build it. Hermes adds it if it can.")
                continue
            blueprint.families.append(search.family_for(name, schema, donors()))
        if search.CJK in schema.entries and is_store(schema):
            blueprint.notes.append(
                f"{search.CJK} was left out: it needs Hermes' own tokenizer, and Hermes builds it again."
            )
        return blueprint

    def entries(self, kind: str) -> list[Entry]:
        """The objects that are carried over as they are."""
        return [
            entry
            for entry in self.schema.of_type(kind)
            if not search.is_search(entry.table if kind == "index" else entry.name, self.schema)
            and not entry.name.startswith("sqlite_")
        ]

    def triggers(self) -> list[Entry]:
        """All triggers, in the source's order, which decides the order in which they fire."""
        ours = {trigger.name: trigger for family in self.families for trigger in family.triggers}
        kept = {entry.name: entry for entry in self.entries("trigger")}
        names = [entry.name for entry in self.schema.of_type("trigger")]
        chosen = {**kept, **ours}
        return [chosen[name] for name in dict.fromkeys((*names, *ours)) if name in chosen]


def buildable_families() -> list[str]:
    tokenizers = {search.BASE: "unicode61", search.TRIGRAM: "trigram"}
    return [name for name in search.FAMILIES if supports_search(tokenizers[name])]


def other_search_tables(schema: Schema) -> list[str]:
    """FTS5 tables that are not Hermes' message search, and can be indexed again from their content."""
    return [
        entry.name
        for entry in schema.of_type("table")
        if entry.module == "fts5" and not search.is_search(entry.name, schema) and search.content_source(entry) != ""
    ]


def is_derived(name: str, schema: Schema) -> bool:
    """Whether a table holds only what can be computed again."""
    shadows = (table + suffix for table in other_search_tables(schema) for suffix in _DERIVED_SHADOWS)
    return search.is_search(name, schema) or name in shadows


def data_tables(schema: Schema) -> list[Table]:
    """The tables whose rows are salvaged, parents before their children."""
    tables = {
        name.lower(): table
        for name, table in schema.tables.items()
        if not name.startswith("sqlite_") and not is_derived(name, schema)
    }
    ordered: list[Table] = []

    def add(name: str) -> None:
        table = tables.pop(name.lower(), None)
        if table:
            for reference in table.foreign_keys:
                add(reference.parent)
            ordered.append(table)

    while tables:
        add(next(iter(tables)))
    return ordered


def intact_families(schema: Schema) -> list[Family]:
    """The search indexes that have all their parts, and that this SQLite can work on."""
    return list(filter(None, (search.intact_family(name, schema) for name in buildable_families())))
