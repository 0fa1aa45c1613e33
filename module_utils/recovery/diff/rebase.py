"""Adapts changes to a store whose messages may have been renumbered, and which has extra rows."""

from __future__ import annotations

import dataclasses
from typing import Any

from ...hermes import marks
from ...hermes.tables import DERIVED_ID_COLUMN, MESSAGES, SAME_MESSAGE, VERSION, VISIBILITY_COLUMN, is_store
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import SEQUENCE
from ...writer import row_identity
from ...writer.apply import NotApplicable, Target
from ...writer.changes import Changes
from ...writer.table_writer import TableWriter


def rebase(changes: Changes, target: Target, origin: Target | None = None) -> Changes:
    """`origin` is the state after the changes. Missing parent rows are fetched from it."""
    fitted = dataclasses.replace(
        changes,
        written={name: dict(rows) for name, rows in changes.written.items()},
        deleted={name: list(keys) for name, keys in changes.deleted.items()},
    )
    if is_store(changes.schema):
        _leave_out_marks(fitted, target)
        _find_messages(fitted, target)
    else:
        _require_the_same_rows(fitted, target, origin)
        _make_room(fitted, target)
    _refuse_other_collisions(fitted, target)
    _keep_parents_in_use(fitted, target)
    if origin:
        _fetch_parents(fitted, target, origin)
    return fitted


def _leave_out_marks(changes: Changes, target: Target) -> None:
    """Hermes was upgraded meanwhile, and has yet to migrate the target's own rows. A table that it has given another
    key stays as it is too, or the new columns would pass for that migration."""
    ours, theirs = target.schema.tables, changes.schema.tables
    rekeyed = {name for name in ours.keys() & theirs.keys() if ours[name].key != theirs[name].key}
    is_upgraded = changes.written.get(VERSION) or marks.has_later_columns(changes.schema, target.schema)
    for name in changes.written if is_upgraded else ():
        for key in [each for each in changes.written[name] if name in rekeyed or marks.is_mark(name, each)]:
            del changes.written[name][key]
        changes.deleted[name] = [
            key for key in changes.deleted.get(name, ()) if not (name in rekeyed or marks.is_mark(name, key))
        ]


def _find_messages(changes: Changes, target: Target) -> None:
    if not is_store(target.schema):
        raise NotApplicable("it has no table of messages")
    table, earlier = changes.schema.tables[MESSAGES], changes.earlier.get(MESSAGES, {})
    writer = TableWriter(target.connection, target.schema.tables[MESSAGES])
    names = [name for name in SAME_MESSAGE if name in table.position and name in writer.table.position]
    claimed: set[int] = set()
    latest: dict[Any, int] = {}  # by conversation, the id of the last row that was placed

    def twin(row: Row, after: int = 0) -> int | None:
        """Returns the message's id in the target. Compacting a conversation can store a message several times."""
        message = dict(zip(table.position, row.values))
        found = []
        for rowid, values in writer.having(names, [message[name] for name in names]):
            shown = dict(zip(writer.table.position, values)).get(VISIBILITY_COLUMN)
            if rowid not in claimed and rowid > after:
                found.append((shown != message.get(VISIBILITY_COLUMN), rowid != row.rowid, rowid))
        best = min(found)[-1] if found else None
        claimed.update([] if best is None else [best])
        return best

    if any(key not in earlier for key in changes.deleted.get(MESSAGES, ())):
        raise NotApplicable("too many messages were deleted to find each one")
    changes.deleted[MESSAGES] = [(each,) for key in changes.deleted.get(MESSAGES, ()) if (each := twin(earlier[key]))]
    counter = target.connection.execute(f"SELECT max(seq) FROM {SEQUENCE} WHERE name = ?", (MESSAGES,)).fetchone()[0]
    highest, written = max(counter or 0, writer.next_rowid() - 1), {}
    for key, row in sorted(changes.written.get(MESSAGES, {}).items()):
        session = row.values[table.position["session_id"]]
        rowid = (twin(earlier[key]) if key in earlier else None) or twin(row, latest.get(session, 0))
        if not rowid:
            # The message is the latest of its conversation, so it goes after every existing id.
            rowid = highest = max(highest + 1, row.rowid)
        values, latest[session] = list(row.values), max(rowid, latest.get(session, 0))
        values[table.position["id"]] = rowid
        if rowid != row.rowid and DERIVED_ID_COLUMN in table.position:
            values[table.position[DERIVED_ID_COLUMN]] = None
        written[(rowid,)] = Row(rowid, values, b"")
    changes.written[MESSAGES] = written


def _require_the_same_rows(changes: Changes, target: Target, origin: Target | None) -> None:
    """In a database that was made anew, an id is another row's, and a change or a child must not go to that."""

    def require(name: str, row: Row | None) -> None:
        table, theirs = changes.schema.tables[name], target.schema.tables.get(name)
        if row and theirs and row_identity.is_numbered(changes.schema, table):
            present = TableWriter(target.connection, theirs).get((row.rowid,))
            pair = dict(zip(table.position, row.values)), dict(zip(theirs.position, present or ()))
            if present and not row_identity.are_alike(*pair):
                raise NotApplicable(f"the id {row.rowid} of {name} may be another row's there")

    for name, rows in changes.written.items():
        for key in (*rows, *changes.deleted[name]):
            require(name, changes.earlier[name].get(key))
        table = changes.schema.tables[name]
        for column, parent in row_identity.references(changes.schema, table).items() if origin else ():
            for key in {(row.values[table.position[column]],) for row in rows.values()}:
                if origin and parent and key not in changes.written.get(parent, ()):
                    found = TableWriter(origin.connection, changes.schema.tables[parent]).get(key)
                    require(parent, Row(key[0], found, b"") if found else None)


def _make_room(changes: Changes, target: Target) -> None:
    """Gives other ids to a table's new rows if the target has used one of them. What refers to them follows."""
    schema, moved = changes.schema, dict[str, dict[int, int]]()
    for name, rows in changes.written.items():
        if name in target.schema.tables and row_identity.is_numbered(schema, schema.tables[name]):
            writer, new = (
                TableWriter(target.connection, target.schema.tables[name]),
                rows.keys() - changes.earlier[name].keys(),
            )
            if any(map(writer.get, new)):
                moved[name] = {key[0]: key[0] + max(writer.next_rowid(), *max(rows)) for key in new}
    for name, rows in changes.written.items() if moved else ():
        table, placed = schema.tables[name], {}
        references = row_identity.references(schema, table)
        for row in rows.values():
            named = dict(zip(table.position, row.values))
            for column, parent in references.items():
                if parent == row_identity.ANY_TABLE and any(named[column] in each for each in moved.values()):
                    raise NotApplicable(f"a new row of {name} may refer to one whose id is taken")
                named[column] = moved.get(parent, {}).get(named[column], named[column])
            rowid = named[table.rowid_column] if table.rowid_column else row.rowid
            rowid = moved.get(name, {}).get(rowid, rowid)
            if table.rowid_column:
                named[table.rowid_column] = rowid
            placed[table.key_of(rowid, list(named.values()))] = Row(rowid, list(named.values()), b"")
        changes.written[name] = placed


def _refuse_other_collisions(changes: Changes, target: Target) -> None:
    for name, rows in changes.written.items():
        table = target.schema.tables.get(name)
        if table and table.keyed_by_rowid and not (name == MESSAGES and is_store(changes.schema)):
            for key, row in rows.items():
                present = None if key in changes.earlier[name] else TableWriter(target.connection, table).get(key)
                if present not in (None, table.laid_out(row.values, changes.schema.tables[name])):
                    raise NotApplicable(f"a new row of {name} has the id of another")


def _keep_parents_in_use(changes: Changes, target: Target) -> None:
    """Keep a deleted session that has more messages in the target. Whoever deleted it never saw those."""
    for child in reversed(list(target.schema.tables.values())):
        writer, going = TableWriter(target.connection, child), set(changes.deleted.get(child.name, ()))
        changed = changes.written.get(child.name, {})
        for reference in child.foreign_keys:
            changes.deleted.setdefault(reference.parent, [])[:] = [
                key
                for key in changes.deleted.get(reference.parent, ())
                if len(key) != len(reference.columns)
                or all(
                    child.key_of(*row) in going or child.key_of(*row) in changed
                    for row in writer.having(reference.columns, key)
                )
            ]
            changes.written.setdefault(reference.parent, {})


def _fetch_parents(changes: Changes, target: Target, origin: Target) -> None:
    pending = [(name, row) for name, rows in changes.written.items() for row in rows.values()]
    while pending:
        name, row = pending.pop()
        for parent, key in changes.parents(name, row):
            there, written = target.schema.tables.get(parent.name), changes.written[parent.name]
            if key not in written and not (there and TableWriter(target.connection, there).get(key)):
                for rowid, values in TableWriter(origin.connection, parent).having(parent.key, key):
                    written[key] = Row(rowid, values, b"")
                    pending.append((parent.name, written[key]))
