"""What the new store is made of: which tables are data, and what is derived from them."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..errors import StatedbError
from ..hermes import search, selftest
from ..hermes.tables import is_store
from ..next_step import step, words
from ..sqlite_errors import COLLATION, FUNCTION
from ..sqlitefile import dialect
from ..sqlitefile.schema import Schema, SchemaEntry, Table, quote
from .connection import can_create

USE_HERMES_PYTHON = step("Name the interpreter that Hermes runs on, with {hermes_python}.")

_CJK_LEFT_OUT = f"{search.CJK} was left out: it needs Hermes' own tokenizer, and Hermes builds it again."
_DERIVED_SHADOWS = ("_data", "_idx", "_docsize")


class Unbuildable(StatedbError):
    """The source is intact, but this SQLite cannot create a database with its schema."""

    code = "cannot_build"


@dataclass
class Blueprint:
    schema: Schema
    families: list[search.Family] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, schema: Schema, donors: Callable[[], Iterable[Schema]]) -> Blueprint:
        """`donors` supplies other copies' schemas. They are used only if a search index lacks a part."""
        blueprint = cls(schema)
        if is_store(schema):
            blueprint.families = search.families_for(buildable_families(), schema, donors)
            blueprint.notes += [_left_out(name) for name in search.FAMILIES if name not in buildable_families()]
            if search.CJK in schema.entries:
                blueprint.notes.append(_CJK_LEFT_OUT)
        blueprint.notes += [
            f"{name!r} was carried over as it is, unchecked: this SQLite lacks its tokenizer, an option or its content."
            for name in opaque_search_tables(schema)
        ]
        for name, extensions in schema.extensions.items():
            needs = ", ".join(f"the {each.kind} {each.name!r}" for each in extensions)
            if name in schema.tables:
                outcome = "It was carried over"
                if _is_keyed_by_extension(schema, name):
                    outcome = "Its rows are kept, and its key is compared byte for byte"
                blueprint.notes.append(f"The table {name!r} needs {needs} of its own program. {outcome}.")
            elif schema.entries[name].sql:
                blueprint.notes.append(
                    f"The index {name!r} was left out: it needs {needs}, so only its own program can create it again."
                )
        return blueprint

    @property
    def has_external_search(self) -> bool:
        return any(family.content for family in self.families)

    def require_buildable(self) -> None:
        """Fails before any work is done if this SQLite cannot create everything, since leaving it out would lose it."""
        schema = self.schema
        if schema.too_new:
            raise Unbuildable(f"{too_old(schema)}, so it cannot make a store that has them all.", USE_HERMES_PYTHON)
        for name, extensions in schema.extensions.items():
            computed = name in schema.tables and any(column.generated for column in schema.tables[name].columns)
            for each in extensions:
                if computed and each.kind == FUNCTION:
                    raise Unbuildable(
                        f"The table {name!r} stores computed columns and needs the function {each.name!r}, which "
                        "only its own program has. Drop those columns in a copy, and name that as the source."
                    )

    def entries(self, kind: str) -> list[SchemaEntry]:
        """Returns the schema entries of this kind that are carried over to the new store."""
        schema = self.schema
        return [
            _in_plain_order(entry, schema)
            for entry in schema.of_type(kind)
            if not (search.is_search(entry.name, schema) and kind != "index")
            and not search.is_search(entry.table, schema)
            and not entry.name.startswith("sqlite_")
            and not (kind == "index" and entry.name in schema.extensions)
        ]

    def triggers(self) -> list[SchemaEntry]:
        """All triggers, in the source's order, which decides the order in which they fire."""
        ours = {trigger.name: trigger for family in self.families for trigger in family.triggers}
        kept = {entry.name: entry for entry in self.entries("trigger")}
        names = [entry.name for entry in self.schema.of_type("trigger")]
        chosen = {**kept, **ours}
        return [chosen[name] for name in dict.fromkeys((*names, *ours)) if name in chosen]


def buildable_families() -> list[str]:
    trial = "CREATE VIRTUAL TABLE trial USING fts5(text, tokenize='{}')"
    return [name for name in search.FAMILIES if can_create(trial.format(search.TOKENIZERS[name]))]


def unbuildable_families(schema: Schema) -> list[str]:
    """Returns the store's search indexes that this SQLite can neither check nor build."""
    lacking = [name for name in search.FAMILIES if name not in buildable_families()]
    return [name for name in lacking if name in schema.entries and is_store(schema)]


def too_old(schema: Schema) -> str:
    names = ", ".join(map(repr, schema.too_new[:5]))
    return f"SQLite {sqlite3.sqlite_version} is too old for some definitions ({names})"


def other_search_tables(schema: Schema) -> list[str]:
    """Returns the FTS5 tables, other than Hermes' message search, that can be rebuilt from their content."""
    return [entry.name for entry in _with_content(schema) if _can_be_indexed(entry, schema)]


def opaque_search_tables(schema: Schema) -> list[str]:
    """Returns the FTS5 tables that have content but cannot be rebuilt here. Their shadow tables count as data."""
    return [entry.name for entry in _with_content(schema) if not _can_be_indexed(entry, schema)]


def is_derived(name: str, schema: Schema) -> bool:
    shadows = (table + suffix for table in other_search_tables(schema) for suffix in _DERIVED_SHADOWS)
    return search.is_search(name, schema) or name in shadows


def is_shadow(table: Table, schema: Schema) -> bool:
    """Whether this is a shadow table of a virtual table. Shadow tables are only usable as a set."""
    return any(table.name.startswith(each.name + "_") for each in schema.of_type("table") if each.module)


def data_tables(schema: Schema) -> list[Table]:
    """The tables whose rows are salvaged, parents before their children."""
    names = (name for name in schema.tables if not name.startswith("sqlite_") and not is_derived(name, schema))
    tables = {name.lower(): schema.tables[name] for name in names}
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


def intact_families(schema: Schema) -> list[search.Family]:
    """The search indexes that have all their parts, and that this SQLite can work on."""
    names = buildable_families() if is_store(schema) else []
    return list(filter(None, (search.intact_family(name, schema) for name in names)))


def _left_out(name: str) -> str:
    cause = f"{name} was left out: SQLite {sqlite3.sqlite_version} cannot build it"
    if selftest.has_hermes():
        return f"{cause}, and that is Hermes' own. Hermes adds it once it has a newer one."
    return f"{cause}, and Hermes 0.19 or later builds it on opening the store. {words([USE_HERMES_PYTHON])}"


def _with_content(schema: Schema) -> list[SchemaEntry]:
    fts5 = (entry for entry in schema.of_type("table") if entry.module == "fts5")
    return [entry for entry in fts5 if not search.is_search(entry.name, schema) and search.content_source(entry) != ""]


def _can_be_indexed(entry: SchemaEntry, schema: Schema) -> bool:
    if search.content_source(entry) is None:
        return can_create(entry.sql or "")
    shadows = [f"{entry.name}_{suffix}" for suffix in search.SHADOWS]
    others = (each for each in (*schema.of_type("table"), *schema.of_type("view")) if not each.module)
    definitions = tuple(each.sql or "" for each in others if each.name not in shadows)
    # The content table may be gone or lack a column, which only a rebuild shows.
    name = quote(entry.name)
    return can_create(entry.sql or "", definitions, f"INSERT INTO {name} ({name}) VALUES ('rebuild')")


def _is_keyed_by_extension(schema: Schema, name: str) -> bool:
    """Whether the table, or an index that its own definition makes, is sorted by a collation that we lack."""
    table = schema.tables[name]
    own = (index.name for index in table.indexes if index.name.startswith("sqlite_"))
    collated = any(each.kind == COLLATION for each in schema.extensions.get(name, ()))
    return collated and (table.without_rowid or any(index in schema.extensions for index in own))


def _in_plain_order(entry: SchemaEntry, schema: Schema) -> SchemaEntry:
    """Drops missing collations from a key. A tree sorted by our stand-in would be corrupt under the real collation."""
    if entry.type == "table" and entry.name in schema.extensions and _is_keyed_by_extension(schema, entry.name):
        for each in schema.extensions[entry.name]:
            entry = entry._replace(sql=dialect.without_collation(entry.sql or "", each.name))
    return entry
