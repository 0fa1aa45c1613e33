"""Hermes' search layouts: which objects make up each index, and the triggers that keep it current."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..sqlitefile.record import UNKNOWN, Named, RawText
from ..sqlitefile.schema import Schema, SchemaEntry, quote
from .tables import MESSAGES, STALE_SEARCH_KEYS, UNFINISHED_SEARCH_KEYS, is_store, lacks_messages

BASE, TRIGRAM, CJK = "messages_fts", "messages_fts_trigram", "messages_fts_cjk"
FAMILIES = (BASE, TRIGRAM)
INLINE_COPIES = tuple(f"{name}_content" for name in FAMILIES)
TOKENIZERS = {BASE: "unicode61", TRIGRAM: "trigram"}
SHADOWS = ("data", "idx", "docsize", "config")  # the tables that every index consists of
EVENTS = ("insert", "delete", "update")
TEXT_COLUMNS = ("content", "tool_name", "tool_calls")

_TOOL_CONTENT_LIMIT = 8192
_MEMBER = re.compile(
    rf"({CJK}|{TRIGRAM}|{BASE})(_(data|idx|content|docsize|config|src|insert|delete|update))?|fts_v22_trash_.*"
)
_CONTENT = re.compile(r"""\bcontent\s*=\s*["'\[`]?(\w*)""", re.IGNORECASE)
_REWRITES_MESSAGES = re.compile(rf"\bUPDATE\s+\W?{MESSAGES}\W?\s+SET\b", re.IGNORECASE)
_VIEW_BODY = re.compile(r"CREATE VIEW\s+\S+\s+AS\s+(.*)", re.IGNORECASE | re.DOTALL)


class Family(NamedTuple):
    """One search index, with all it needs to be built and to stay current."""

    table: SchemaEntry
    view: SchemaEntry | None
    triggers: tuple[SchemaEntry, ...]  # in the order of EVENTS

    @property
    def content(self) -> str | None:
        return content_source(self.table)

    @property
    def comparable(self) -> bool:
        """True if SQLite may compare the index with its content table. Before storage version 3, triggers could index
        less text than that table holds."""
        return self.content != MESSAGES or "substr" not in (self.triggers[0].sql or "").lower()


def is_search(name: str, schema: Schema) -> bool:
    """Whether an object is derived from the messages, and so rebuilt and never salvaged."""
    return bool(_MEMBER.fullmatch(name)) and (is_store(schema) or lacks_messages(schema))


def content_source(table: SchemaEntry) -> str | None:
    """Returns the table or view that an FTS table reads its text from, or None if it keeps its own copy."""
    match = _CONTENT.search(table.sql or "")
    return match[1] if match else None


def intact_family(name: str, schema: Schema) -> Family | None:
    """Returns the index as the schema defines it, or None if a part is missing or belongs to another layout."""
    table = schema.entries.get(name)
    triggers = tuple(filter(None, (schema.trigger(f"{name}_{event}") for event in EVENTS)))
    if not table or table.module != "fts5" or len(triggers) < len(EVENTS):
        return None
    content = content_source(table)
    view = schema.entries.get(content or "") if content != MESSAGES else None
    # An older Hermes puts its inline triggers on an external index, and they corrupt it.
    if bool(content) != ("'delete'" in (triggers[1].sql or "")) or (content not in (None, MESSAGES) and not view):
        return None
    return Family(table, view, triggers)


def families_for(names: Iterable[str], schema: Schema, donors: Callable[[], Iterable[Schema]]) -> list[Family]:
    """Hermes assumes that all its indexes have one layout. If replacing a lost one would mix two, all become inline."""
    families = [_family_for(name, schema, donors()) for name in names]
    is_mixed = len({family.content is None for family in families}) > 1
    if is_mixed and any(family.table != schema.entries.get(family.table.name) for family in families):
        return [inline_family(family.table.name) if family.content else family for family in families]
    return families


def _family_for(name: str, schema: Schema, donors: Iterable[Schema]) -> Family:
    """Returns the index to build: the store's own, else a donor schema's, else one with triggers that we write."""
    if own := intact_family(name, schema):
        return own
    table = schema.entries.get(name)
    table = table if table and table.module == "fts5" else None
    for donor in donors:
        lent = intact_family(name, donor)
        if lent and (not table or _words(lent.table) == _words(table)) and not _would_fire_early(lent, schema):
            own_view = schema.entries.get(lent.view.name) if lent.view else None
            if not own_view or _words(own_view) == _words(lent.view):
                return lent
    content = content_source(table) if table else None
    view = schema.entries.get(content or "") if content != MESSAGES else None
    if table and (content == MESSAGES or (view and _VIEW_BODY.match(view.sql or ""))):
        return Family(table, view, _external_triggers(table, view, schema))
    inline = inline_family(name)
    return inline._replace(table=table) if table and _words(table) == _words(inline.table) else inline


def inline_family(name: str) -> Family:
    """Returns an index that keeps its own copy of the text. Every Hermes release can use this layout."""
    tokenizer = ", tokenize='trigram'" if name == TRIGRAM else ""
    table = SchemaEntry("table", name, name, 0, f"CREATE VIRTUAL TABLE {name} USING fts5(content{tokenizer})")
    joined = " || ' ' || ".join(f"ifnull(new.{column}, '')" for column in TEXT_COLUMNS)
    add = f"INSERT INTO {name} (rowid, content) VALUES (new.id, {joined});"
    return Family(table, None, _triggers(name, add, f"DELETE FROM {name} WHERE rowid = old.id;", TEXT_COLUMNS))


def inline_copies() -> list[SchemaEntry]:
    """Returns the tables in which inline indexes keep their text, as FTS5 defines them."""
    columns = "(id INTEGER PRIMARY KEY, c0)"
    return [SchemaEntry("table", name, name, 0, f"CREATE TABLE '{name}'{columns}") for name in INLINE_COPIES]


def inline_texts(message: Named) -> list[str | RawText]:
    """Returns the texts that an inline index may hold for this message: whole, or with a tool's output truncated."""
    content, *tool = (message.get(column) or "" for column in TEXT_COLUMNS)
    if not all(isinstance(part, (str, RawText)) for part in (content, *tool)):
        return []
    if any(isinstance(part, RawText) for part in (content, *tool)):
        return [RawText(b" ".join(part.encode() if isinstance(part, str) else part for part in (content, *tool)))]
    forms = [content]
    if message.get("role") == "tool":
        forms.append(content.partition("\0")[0][:_TOOL_CONTENT_LIMIT])
    return [" ".join((form, *tool)) for form in forms]


def indexed_words(message: Named, column: str) -> list[str]:
    """Returns roughly the words that the base index keeps of a column: lower case, with long tool output truncated."""
    text = message[column] if isinstance(message[column], str) else ""
    cut = _TOOL_CONTENT_LIMIT if column == "content" and message.get("role") == "tool" else None
    return re.findall(r"[^\W_]+", text[:cut].lower())


def split_inline(text: str, message: Named) -> Named:
    """Splits an inline index's text back into its columns, as far as they can be told apart. The rest stays in
    `content`: a tool call without its id would break the conversation."""
    tool = [message.get(column, UNKNOWN) for column in TEXT_COLUMNS[1:]]
    if all(part is None or type(part) is str for part in tool):
        suffix = "".join(f" {part or ''}" for part in tool)
        if text.endswith(suffix):
            return {"content": text[: -len(suffix)]}
    return {"content": text.removesuffix("  "), **dict.fromkeys(TEXT_COLUMNS[1:])}


def is_current(schema: Schema, meta: dict[Any, Any] | None) -> bool:
    """True if the search index has followed every write, so that its contents are valid evidence about the messages."""
    markers = (*STALE_SEARCH_KEYS, *UNFINISHED_SEARCH_KEYS)
    return bool(intact_family(BASE, schema)) and not any(key in (meta or {}) for key in markers)


def _would_fire_early(lent: Family, schema: Schema) -> bool:
    """True if the donor's update trigger would index a new message twice. Later releases fill in columns of a new
    message with triggers, and an earlier release's index takes that for an edit."""
    rewrites = any(_REWRITES_MESSAGES.search(each.sql or "") for each in schema.of_type("trigger"))
    return rewrites and not re.search(r"\bUPDATE\s+OF\b", lent.triggers[2].sql or "", re.IGNORECASE)


def _external_triggers(table: SchemaEntry, view: SchemaEntry | None, schema: Schema) -> tuple[SchemaEntry, ...]:
    """Returns triggers that index exactly what the view shows, by running its query over the one changed row."""
    arguments = (table.sql or "").partition("(")[2].rpartition(")")[0].split(",")
    columns = ", ".join(argument.split()[0] for argument in arguments if "=" not in argument)
    match = _VIEW_BODY.match(view.sql or "") if view else None
    query = match[1] if match else f"SELECT id, {columns} FROM {MESSAGES}"
    mentioned = set(re.findall(r"\w+", query))
    used = [name for name in schema.tables[MESSAGES].position if name in mentioned]

    def shown(row: str) -> str:
        one_row = ", ".join(f"{row}.{quote(name)} AS {quote(name)}" for name in used)
        return f"id, {columns} FROM (WITH {MESSAGES} AS (SELECT {one_row}) {query}\n)"

    name = table.name
    add = f"INSERT INTO {name} (rowid, {columns}) SELECT {shown('new')};"
    drop = f"INSERT INTO {name} ({name}, rowid, {columns}) SELECT 'delete', {shown('old')};"
    return _triggers(name, add, drop, used)


def _triggers(name: str, add: str, drop: str, columns: Iterable[str]) -> tuple[SchemaEntry, ...]:
    # Hermes finds its triggers by name, so there must be these three and no others.
    events = (("INSERT", add), ("DELETE", drop), (f"UPDATE OF {', '.join(map(quote, columns))}", f"{drop} {add}"))
    triggers = []
    for suffix, (event, body) in zip(EVENTS, events):
        sql = f"CREATE TRIGGER {name}_{suffix} AFTER {event} ON {MESSAGES} BEGIN {body} END"
        triggers.append(SchemaEntry("trigger", f"{name}_{suffix}", MESSAGES, 0, sql))
    return tuple(triggers)


def same_layout(one: Schema, other: Schema) -> bool:
    names = [name + suffix for name in FAMILIES for suffix in ("", "_src")]
    return all(_words(one.entries.get(name)) == _words(other.entries.get(name)) for name in names)


def _words(entry: SchemaEntry | None) -> list[str]:
    return re.findall(r"\w+", (entry.sql or "").lower()) if entry else []
