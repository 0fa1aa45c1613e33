"""One change to one row, and the line of JSON that stands for it. docs/reference/formats.md describes the lines."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..sqlitefile.record import Named, RawText
from ..sqlitefile.schema import Schema, Table
from .table_writer import Key

_PUT, _PATCH, _DELETE = "put", "patch", "delete"


class Edit(NamedTuple):
    table: str
    key: Key
    values: Named | None  # None deletes the row. A column that is not named keeps its value.
    rowid: int | None = None
    is_patch: bool = False  # it leaves out values that did not change, so it cannot create the row


def keyed_by_place(table: Table) -> Table:
    """Returns the table with its rowid as its key. Unlike a primary key, a rowid is never NULL or repeated, and VACUUM
    keeps it in every table that has a primary key."""
    return table if table.without_rowid or table.rowid_column else dataclasses.replace(table, key=())


def key_text(key: Key) -> str:
    return _ENCODER.encode(key)


def key_of(text: str) -> Key:
    return tuple(map(_value, json.loads(text)))


def to_line(edit: Edit) -> bytes:
    fields: list[object] = [_DELETE, edit.table, edit.key]
    if edit.values is not None and edit.is_patch:
        fields = [_PATCH, edit.table, edit.key, edit.values]
    elif edit.values is not None:
        fields = [_PUT, edit.table, edit.key, {name: value for name, value in edit.values.items() if value is not None}]
    return _ENCODER.encode(fields).encode() + b"\n"


def from_line(line: bytes, schema: Schema) -> Edit | None:
    """Returns None for a table that the schema lacks."""
    verb, name, stored_key, *rest = json.loads(line)
    table, key = schema.tables.get(name), tuple(map(_value, stored_key))
    if not table:
        return None
    if verb == _DELETE:
        return Edit(name, key, None)
    values = {column: _value(value) for column, value in rest[0].items()}
    if verb == _PUT:
        values = {**dict.fromkeys(table.position), **values}
    return Edit(name, key, values, None if table.without_rowid else key[0], verb == _PATCH)


def put_rows(lines: Iterable[bytes], table: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields the rowid and the values of each row that these lines write whole to a table."""
    start = _ENCODER.encode([_PUT, table]).encode()[:-1]
    for _, _, (rowid,), values in (json.loads(line) for line in lines if line.startswith(start)):
        yield rowid, {column: _value(value) for column, value in values.items()}


def bytes_as_json(value: bytes) -> dict[str, str]:
    return {"text_hex" if isinstance(value, RawText) else "blob_hex": value.hex()}


def _value(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return RawText.fromhex(stored["text_hex"]) if "text_hex" in stored else bytes.fromhex(stored["blob_hex"])


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=bytes_as_json)
