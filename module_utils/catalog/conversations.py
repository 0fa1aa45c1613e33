"""Takes single conversations out of a copy: into a store of their own, or back into the present one."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence

from ..errors import StatedbError
from ..hermes import tables
from ..hermes.tables import DERIVED_ID_COLUMN, MESSAGES, PROMPT_COLUMNS, PROMPTS, SESSIONS
from ..host import capture, disk, files
from ..sqlitefile.record import Named
from ..sqlitefile.rows import Row
from ..sqlitefile.schema import Table, quote
from ..writer import apply, belonging, checks, migrating
from ..writer.apply import NotApplicable, Target
from ..writer.blueprint import data_tables
from ..writer.changes import Changes
from ..writer.connection import REFUSALS
from ..writer.edits import Edit
from ..writer.table_writer import Key, TableWriter
from .past import earlier
from .sources import Unpacked

Rows = dict[str, dict[Key, Row]]  # by table, parents first


def editable(made: Unpacked, name: str, scratch: str) -> Unpacked:
    """Copies it into `scratch`, unless it was unpacked there."""
    if made.path.startswith(os.path.join(scratch, "")):
        return made
    disk.require(scratch, disk.database_size(made.path), f"a copy of {name}")
    path = capture.whole_copy(made.path, os.path.join(tempfile.mkdtemp(dir=scratch), "copy.db"))
    if files.exists(made.path + earlier.SUFFIX):
        files.copy(made.path + earlier.SUFFIX, path + earlier.SUFFIX)
    return made._replace(path=path)


def cut_down(made: Unpacked, ids: Sequence[str], name: str, scratch: str) -> Unpacked:
    """Leaves only these conversations in the copy `name`, with what they refer to."""
    made = editable(made, name, scratch)
    try:
        with apply.editing(made.path) as copy:
            kept = _with_parents(_owned(copy, ids), copy)
            missing = [each for each in ids if (each,) not in kept.get(SESSIONS, ())]
            if missing:
                raise StatedbError(
                    f"{name} has no conversation {missing[0]!r}. Check its id, or choose a time when it existed.",
                    code="no_such_session",
                )
            for table in (each for each in data_tables(copy.schema) if each.name not in belonging.OF_THE_STORE):
                copy.connection.execute(f"DELETE FROM {quote(table.name)}")
                for row in kept.get(table.name, {}).values():
                    TableWriter(copy.connection, table).insert(row.rowid, row.values)
            apply.mark_search_stale(copy)
    except REFUSALS as error:
        raise StatedbError(
            f"{name} is damaged ({checks.said(error)}). Salvage it with statedb recover, and name the result.",
            code="unusable_copy",
        ) from None
    return made


def put_back(ids: Sequence[str], copy: Target, store: Target) -> bool:
    """Makes these conversations in `store` what they are in `copy`. Returns False if they are that already."""
    theirs, ours = _owned(copy, ids), _owned(store, ids)
    if SESSIONS in theirs and SESSIONS in ours:
        _fit_sessions(theirs[SESSIONS], copy, store.schema.tables[SESSIONS])
    if all(_are_alike(name, copy, rows, store, ours[name]) for name, rows in theirs.items() if name in ours):
        return False
    writers = {name: TableWriter(store.connection, table) for name, table in store.schema.tables.items()}
    edits = [Edit(name, key, None) for name, rows in ours.items() if name != SESSIONS for key in rows]
    for name, rows in _with_parents(theirs, copy).items():
        if name in writers:
            edits += _writes(copy.schema.tables[name], rows, theirs.get(name, {}), ours.get(name, {}), writers[name])
    try:
        apply.write(edits, writers)
        migrating.catch_up(store, copy.schema, ids)
    except (NotApplicable, *REFUSALS) as error:
        raise StatedbError(
            f"Those conversations do not fit into the store ({checks.said(error)}). Write them to a file of their "
            "own, with statedb restore --session.",
            code="unusable_copy",
        ) from None
    apply.mark_search_stale(store)
    return True


def _fit_sessions(rows: dict[Key, Row], copy: Target, table: Table) -> None:
    for row in rows.values():
        named = dict(zip(copy.schema.tables[SESSIONS].position, row.values))
        row.values = list({**named, **migrating.for_table(named, copy, table)}.values())


def _writes(
    table: Table, rows: dict[Key, Row], owned: dict[Key, Row], ours: dict[Key, Row], writer: TableWriter
) -> Iterator[Edit]:
    """A row that is only referred to is written if the store lacks it, and otherwise stays as it is."""
    wanted = {key: row for key, row in rows.items() if key in owned or writer.get(key) is None}
    # The store has gone its own way since the copy, and given these ids to other rows.
    is_displaced = table.keyed_by_rowid and any(key not in ours and writer.get(key) for key in wanted)
    rowid = max(writer.next_rowid(), _counter(writer) + 1)
    for key, row in sorted(wanted.items(), key=lambda pair: pair[1].rowid or 0):
        values = dict(zip(table.position, row.values))
        if is_displaced:
            values.update({table.rowid_column or "": rowid, DERIVED_ID_COLUMN: None})
            yield Edit(table.name, (rowid,), values, rowid)
            rowid += 1
        else:
            yield Edit(table.name, key, _with_a_free_title(values, writer), row.rowid)


def _counter(writer: TableWriter) -> int:
    query = "SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
    return int(writer.connection.execute(query, (writer.table.name,)).fetchone()[0])


def _with_a_free_title(values: Named, writer: TableWriter) -> Named:
    """Hermes allows each title once."""
    if writer.table.name == SESSIONS and values.get("title") and "title" in writer.table.position:
        holders = [row[writer.table.position["id"]] for _, row in writer.having(["title"], [values["title"]])]
        if any(each != values["id"] for each in holders):
            return {**values, "title": f"{values['title']} ({values['id']})"}
    return values


def _are_alike(name: str, copy: Target, theirs: dict[Key, Row], store: Target, ours: dict[Key, Row]) -> bool:
    """Compares the rows of one table, apart from the ids and titles that an earlier restore had to change."""
    source, table = copy.schema.tables[name], store.schema.tables[name]
    shared = sorted((source.position.keys() & table.position.keys()) - {table.rowid_column, DERIVED_ID_COLUMN})
    writer = TableWriter(store.connection, table)

    def compared(rows: dict[Key, Row], layout: Table) -> list[str]:
        in_order = sorted(rows.values(), key=lambda row: row.rowid or 0)
        named = (_with_a_free_title(dict(zip(layout.position, row.values)), writer) for row in in_order)
        texts = [ascii([each[column] for column in shared]) for each in named]
        return texts if name == MESSAGES else sorted(texts)

    return compared(theirs, source) == compared(ours, table)


def _owned(source: Target, ids: Sequence[str]) -> Rows:
    """Returns the sessions, and the rows that belong to them, such as their messages. A child session is not one."""
    found: Rows = {}
    for name, condition in belonging.of(source, ids).items():
        if name not in (*tables.LEASES, *tables.LEDGER):
            table = source.schema.tables[name]
            rows = TableWriter(source.connection, table).where(condition)
            found[name] = {table.key_of(rowid, values): Row(rowid, values, b"") for rowid, values in rows}
    return found


def _with_parents(owned: Rows, source: Target) -> Rows:
    found, schema = {name: dict(rows) for name, rows in owned.items()}, source.schema
    pending = [(name, row) for name, rows in owned.items() for row in rows.values()]
    while pending:
        name, row = pending.pop()
        parents, position = list(Changes(schema).parents(name, row)), schema.tables[name].position
        # A store that was upgraded to keep its prompts apart does not declare this reference.
        if name == SESSIONS and PROMPTS in schema.tables:
            hashes = (row.values[position[each]] for each in PROMPT_COLUMNS if each in position)
            parents += [(schema.tables[PROMPTS], (each,)) for each in hashes]
        for parent, key in parents:
            if key not in found.setdefault(parent.name, {}):
                for rowid, values in TableWriter(source.connection, parent).having(parent.key, key):
                    found[parent.name][key] = Row(rowid, values, b"")
                    pending.append((parent.name, found[parent.name][key]))
    return found
