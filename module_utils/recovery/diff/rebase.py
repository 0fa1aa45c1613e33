"""Adapts changes to a store whose messages may have been renumbered, and which has extra rows."""

from __future__ import annotations

import dataclasses
from typing import Any

from ...hermes.tables import DERIVED_ID_COLUMN, MESSAGES, SAME_MESSAGE, VISIBILITY_COLUMN
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import SEQUENCE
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
    _find_messages(fitted, target)
    _refuse_other_collisions(fitted, target)
    _keep_parents_in_use(fitted, target)
    if origin:
        _fetch_parents(fitted, target, origin)
    return fitted


def _find_messages(changes: Changes, target: Target) -> None:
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


def _refuse_other_collisions(changes: Changes, target: Target) -> None:
    for name, rows in changes.written.items():
        table = target.schema.tables.get(name)
        if table and table.keyed_by_rowid and name != MESSAGES:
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
