"""Repairs foreign keys. No row is dropped for a missing parent, and no deleted parent comes back."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...hermes.tables import MESSAGES, SESSIONS, TIME_COLUMNS
from ...sqlitefile.record import Named
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import ForeignKey, quote
from ...writer import checks
from ...writer.table_writer import Key, Rows
from ..sources.source_set import SourceSet
from .table_output import TableOutput


class References:
    def __init__(self, outputs: dict[str, TableOutput], sources: SourceSet) -> None:
        self._outputs, self._sources = outputs, sources
        self._by_lower_name = {name.lower(): output for name, output in outputs.items()}
        self._older_rows: dict[tuple[str, tuple[str, ...]], dict[Key, tuple[str, Row]]] = {}
        self._left: set[tuple[str, ForeignKey, Key]] = set()
        self.inherited: checks.Dangling = Counter()  # foreign keys that already dangled in their source

    def parent_is_gone(self, child: TableOutput, known: Named) -> bool:
        """Whether the row's parent was provably deleted, which means that the row was deleted too."""
        required = {column.name for column in child.table.columns if column.not_null and column.name in known}
        return any(
            self._was_deleted(parent, columns, tuple(known[name] for name in reference.columns))
            for reference, parent, columns in self._of(child)
            if parent is not child and all(name in required for name in reference.columns)
        )

    def settle_uncertain_sessions(self) -> None:
        """Use the messages to decide whether a session that only an older copy has was deleted or lost."""
        sessions, messages = self._outputs.get(SESSIONS), self._outputs[MESSAGES]
        if not sessions or self._sources.authority_lost:
            return
        losers = self._sessions_that_lost_messages() if sessions.account.uncertain else set()
        for key in list(sessions.account.uncertain):
            ids = [(rowid,) for rowid, _ in messages.having(["session_id"], key)]
            had_messages = sessions.named(sessions.writer.get(key) or []).get("message_count")
            if any(each not in messages.account.uncertain for each in ids):
                del sessions.account.uncertain[key]
            elif had_messages and not ids and losers.isdisjoint((None, key[0])):
                self.remove(sessions, key)

    def mend(self) -> None:
        for child in self._outputs.values():
            self._count_unmendable(child)
        # A parent that is brought back can lack a parent of its own.
        for _ in range(len(self._outputs) + 8):
            orphans = [
                (child, reference, parent, columns, values)
                for child in self._outputs.values()
                for reference, parent, columns in self._of(child)
                for values in self._orphans(child, reference, parent, columns)
                if (child.table.name, reference, values) not in self._left
            ]
            for child, reference, parent, columns, values in orphans:
                if not any(parent.having(columns, values)):
                    self._mend(child, reference, parent, columns, values)
            if not orphans:
                break

    def _is_vital(self, child: str, parent: str) -> bool:
        """Whether a missing parent must always be supplied: Hermes shows no message without its session."""
        return self._sources.base.is_store and (child, parent) == (MESSAGES, SESSIONS)

    def _count_unmendable(self, child: TableOutput) -> None:
        """Count the dangling references to a missing table, or from a column that is not stored in the record."""
        mendable = [reference for reference, _, _ in self._of(child)]
        parents = {each.parent.lower() for each in child.table.foreign_keys if each not in mendable}
        if parents:
            for pair, count in checks.dangling(child.writer.connection, [child.table]).items():
                if pair[1] in parents and not self._is_vital(*pair):
                    self.inherited[pair] = count

    def _of(self, child: TableOutput) -> Iterator[tuple[ForeignKey, TableOutput, tuple[str, ...]]]:
        for reference in child.table.foreign_keys:
            parent = self._by_lower_name.get(reference.parent.lower())
            if parent and set(reference.columns) <= child.table.position.keys():
                spelled = {name.lower(): name for name in parent.table.position}
                columns = tuple(spelled.get(name.lower(), "") for name in reference.parent_columns) or parent.table.key
                if len(columns) == len(reference.columns) and all(columns):
                    yield reference, parent, columns

    def _was_deleted(self, parent: TableOutput, columns: tuple[str, ...], values: Key) -> bool:
        account = parent.account
        accounted = account.unnamed == 0 and values not in account.lost and values not in account.withheld
        return accounted and not any(parent.having(columns, values))

    def _sessions_that_lost_messages(self) -> set[Any]:
        """Returns their ids. If the set contains None, any session may have lost messages."""
        account, reader = self._outputs[MESSAGES].account, self._sources.base.reader(MESSAGES)
        if account.unnamed != 0:
            return {None}
        return {reader.evidence.known(key[0]).get("session_id") for key in account.lost if reader}

    def remove(self, parent: TableOutput, key: Key) -> None:
        """Take a deleted row out, if it is there, and with it the uncertain rows that refer to it."""
        if key in parent.account.uncertain:
            parent.remove_uncertain(key)
        for child in self._outputs.values():
            for reference, target, _ in self._of(child):
                if target is parent and child is not parent:
                    for rowid, values in list(child.having(reference.columns, key)):
                        if child.table.key_of(rowid, values) in child.account.uncertain:
                            child.remove_uncertain(child.table.key_of(rowid, values))

    def _orphans(
        self, child: TableOutput, reference: ForeignKey, parent: TableOutput, columns: tuple[str, ...]
    ) -> list[Key]:
        own = [f"c.{quote(name)}" for name in reference.columns]
        same = " AND ".join(f"p.{quote(name)} = {column}" for name, column in zip(columns, own))
        query = (
            f"SELECT DISTINCT {', '.join(own)} FROM {quote(child.table.name)} c "
            f"WHERE {' AND '.join(f'{column} IS NOT NULL' for column in own)} "
            f"AND NOT EXISTS (SELECT 1 FROM {quote(parent.table.name)} p WHERE {same})"
        )
        return child.writer.connection.execute(query).fetchall()

    def _mend(
        self, child: TableOutput, reference: ForeignKey, parent: TableOutput, columns: tuple[str, ...], values: Key
    ) -> None:
        children = list(child.having(reference.columns, values))
        places = [child.table.position[name] for name in reference.columns]
        optional = not any(child.table.columns[at].not_null for at in places)
        keys = [child.table.key_of(rowid, row) for rowid, row in children]
        deleted = self._was_deleted(parent, columns, values)
        if deleted and not optional and all(key in child.account.uncertain for key in keys):
            for key in keys:
                child.remove_uncertain(key)
            return
        if children and self._dangled_already(child, parent, columns, values, children):
            self._leave(child, reference, parent, values, children)
            return
        outlived = parent is child and optional and _are_older(child, children)
        if outlived and (deleted or self._from_older(parent, columns, values)):
            # An older row still names a parent that was deleted since; deleting it cleared such links.
            for rowid, row in children:
                key = child.table.key_of(rowid, row)
                child.writer.update(key, [None if at in places else value for at, value in enumerate(row)])
                child.account.partial.add(key)
            return
        if found := self._from_older(parent, columns, values):
            found[1].uncertain = deleted
            if parent.add(*found, older=True):
                parent.account.lost.discard(values)
                return
        times = [child.named(row).get(TIME_COLUMNS.get(child.table.name, "")) for _, row in children]
        when = min((each for each in times if isinstance(each, float)), default=time.time())
        known = dict(zip(columns, values))
        rowid = known.get(parent.table.rowid_column or "", parent.writer.next_rowid())
        # In another database a placeholder only keeps the id from going to another row, and may break a constraint.
        base, name = self._sources.base, parent.table.name
        if base.is_store or not (name in base.schema.tables and base.counts_up(name)):
            parent.add_placeholder(rowid, known, when)
        if not (base.is_store or any(parent.having(columns, values))):
            parent.account.placeholders.discard(values)
            self._leave(child, reference, parent, values, children)

    def _leave(
        self, child: TableOutput, reference: ForeignKey, parent: TableOutput, values: Key, children: Rows
    ) -> None:
        self._left.add((child.table.name, reference, values))
        self.inherited[child.table.name, parent.table.name.lower()] += len(children)

    def _dangled_already(
        self, child: TableOutput, parent: TableOutput, columns: tuple[str, ...], values: Key, children: Rows
    ) -> bool:
        """Whether the parent was already missing in these rows' source, with no damage to explain it."""
        base, account, name = self._sources.base, parent.account, parent.table.name
        if self._is_vital(child.table.name, name) or account.dropped:
            return False
        # Damage may have altered the key at either end.
        altered = any(child.table.key_of(*each) in child.account.partial for each in children)
        if (altered and child.table.name not in base.consistent) or values in account.lost or account.withheld:
            return False
        if name not in base.consistent and len(account.partial) > len(account.placeholders):
            return False
        if not _are_older(child, children):
            reader = base.reader(name)
            if not reader or not reader.has_holes:
                return bool(reader)
            return columns == parent.table.key and not reader.may_have_lost(values)
        trees = (source.survey.trees.get(name) for source, _ in self._sources.older())
        return not self._from_older(parent, columns, values) and any(tree and tree.intact for tree in trees)

    def _from_older(self, parent: TableOutput, columns: tuple[str, ...], values: Key) -> tuple[str, Row] | None:
        wanted = parent.table.name, columns
        if wanted not in self._older_rows:
            rows = self._older_rows[wanted] = {}
            for source, _ in self._sources.older():
                if reader := source.reader(parent.table.name):
                    for row in reader.in_order():
                        parent.adapt(row, reader.table)
                        key = tuple(row.values[parent.table.position[name]] for name in columns)
                        if key not in rows and not any(parent.having(columns, key)):
                            rows[key] = source.label, row
        return self._older_rows[wanted].get(values)


def _are_older(child: TableOutput, rows: Rows) -> bool:
    """Whether all these rows came from an older copy. That is tracked by rowid only."""
    return not child.table.without_rowid and all(rowid in child.account.from_older for rowid, _ in rows)
