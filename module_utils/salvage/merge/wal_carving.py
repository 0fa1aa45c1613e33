"""Carves rows from a WAL generation whose pages no longer fit together because another wrote to the same file.

Its trees and indexes cannot be trusted, but a row that fits on one page is whole. So every leaf is read on its own:
leaves in the trees, detached leaves, and every version of a page in the WAL.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from ...hermes import search, tables
from ...hermes.tables import MESSAGE_IDENTITY, MESSAGES, SESSIONS
from ...sqlitefile import btree
from ...sqlitefile.database import Database
from ...sqlitefile.record import Named, is_lost
from ...sqlitefile.rows import Row, rows_on
from ...sqlitefile.schema import ABSURD_ID, Table
from .table_output import TableOutput
from .unite import Found, as_time

# A row that spans pages keeps a few hundred bytes on its leaf.
_LOCAL_TEXT = 64

SPLICED = "continues on a page that another generation may have overwritten"


class View:
    """One generation: the file as its processes saw it."""

    def __init__(self, label: str, database: Database) -> None:
        self.label, self.database = label, database
        counter = database.sequence(MESSAGES)
        self.sequence = counter if counter is not None and counter < ABSURD_ID else None

    def rows(self, table: Table, *, loose: bool) -> Iterator[Row]:
        """Yields the rows in the table's tree. With `loose`, also rows elsewhere that fit it, marked `uncertain`."""
        leaves = self.database.survey.trees[table.name].leaves
        for node in self.database.pages.nodes(leaves.pages):
            yield from self._on(node, table, in_tree=True)
        if loose:
            for node in self._loose_leaves():
                yield from self._on(node, table, in_tree=False)

    def confirms(self, rowid: int, message: Named) -> bool:
        """Whether inline search holds the same text. It is on other pages, so a splice would not alter both alike."""
        copies = (
            self.database.row(name, rowid) for name in search.INLINE_COPIES if name in self.database.schema.tables
        )
        return any(copy.values[1] in search.inline_texts(message) for copy in copies if copy and len(copy.values) == 2)

    def _loose_leaves(self) -> Iterator[btree.Node]:
        survey, pages = self.database.survey, self.database.pages
        cut_off = ((number, pages.page(number)) for number in survey.unclaimed())
        versions = ((place[0], pages.version(place)) for place in pages.earlier_versions())
        for number, data in chain(cut_off, versions, pages.leftovers()):
            if node := btree.sound_table_leaf(data, number, pages.usable):
                yield node

    def _on(self, node: btree.Node, table: Table, *, in_tree: bool) -> Iterator[Row]:
        survey, logged = self.database.survey, self.database.pages.overlay.offsets
        for cell, row in zip(node.cells, rows_on(survey, node, table)):
            if row.values and (in_tree or _could_be(table, row)):
                overflow = survey.overflow_of(cell)
                if overflow and not (in_tree and all(page in logged for page in (node.number, *overflow))):
                    row.flaw = row.flaw or SPLICED
                row.uncertain = not in_tree
                yield row


class WalCarving:
    """The rows carved from all the views, offered as one branch."""

    def __init__(self, views: Sequence[View], base: View | None, messages: TableOutput) -> None:
        self._output, self._base = messages, base
        self._views = [view for view in views if tables.is_store(view.database.schema)]
        self._found: dict[tuple[Any, ...], Found] = {}
        self._own_ids: dict[str, set[int]] = {}
        self.confirmed: set[int] = set()  # partial rows of the new store that a whole version has replaced
        shared, conflicts = array("q"), array("q")
        for view in self._views:
            self._read(view, shared, conflicts)
        self.first_conflict = min(conflicts, default=ABSURD_ID)
        self.fork = max((rowid for rowid in shared if rowid < self.first_conflict), default=0)
        self._found = {key: found for key, found in self._found.items() if found[1].rowid > self.fork}
        ids = [row.rowid for _, row in self._found.values()]
        self.highest_id = max([0, *ids, *(view.sequence or 0 for view in self._views)])
        last_shared = messages.writer.get((self.fork,))
        self.forked_at = as_time(messages.named(last_shared)["timestamp"]) if last_shared else float("-inf")
        self._base_highest = messages.writer.next_rowid() - 1

    def __bool__(self) -> bool:
        return bool(self._found)

    def messages(self) -> Iterator[Found]:
        for label, row in sorted(self._found.values(), key=lambda found: found[1].rowid):
            yield label, Row(row.rowid, list(row.values), row.payload, row.flaw, uncertain=row.uncertain)

    def rows(self, output: TableOutput) -> Iterator[Found]:
        name = output.table.name
        found: list[Found] = []
        if self._found:
            for view in self._views:
                if table := view.database.schema.tables.get(name):
                    for row in view.rows(table, loose=name == SESSIONS):
                        if row.flaw in (None, SPLICED):
                            output.adapt(row, table)
                            found.append((view.label, row))
        yield from sorted(found, key=lambda each: bool(each[1].flaw))

    def lost(self) -> int | None:
        """Returns 0, or None if messages may be lost. A generation's counter shows how many messages it wrote."""
        others = [view for view in self._views if view is not self._base]
        if self._found and (self._base or any(row.uncertain for _, row in self._found.values())):
            return None  # a generation has no tree or no counter left
        for view in others:
            own = {rowid for rowid in self._own_ids[view.label] if rowid > self.fork}
            went_on = own or view.sequence is None or view.sequence > self._base_highest
            if went_on and (view.sequence is None or len(own) < view.sequence - self.fork):
                return None
        return 0

    def _read(self, view: View, shared: array[int], conflicts: array[int]) -> None:
        output, table = self._output, view.database.schema.tables[MESSAGES]
        own = self._own_ids[view.label] = set()
        for row in view.rows(table, loose=True):
            output.adapt(row, table)
            message = output.named(row.values)
            if is_lost(message["session_id"]) or is_lost(message["role"]) or is_lost(message["timestamp"]):
                continue
            if row.flaw == SPLICED and view.confirms(row.rowid, message):
                row.flaw = None
            stored = output.writer.get((row.rowid,))
            # Same beginning but different values: one of the two versions is spliced.
            is_rival = stored and _is_long(message) and _beginning(output.named(stored)) == _beginning(message)
            if is_rival and stored != row.values:
                self._improve(row.rowid, row)
                shared.append(row.rowid)
                continue
            twin = self._twin(message)
            if twin == row.rowid:
                shared.append(twin)
            if twin is not None:
                self._improve(twin, row)
                continue
            if stored:
                conflicts.append(row.rowid)
            row.values = list(output.completed(message, 0).values())
            own.add(row.rowid)
            self._keep(_beginning(message), view.label, row)

    def _twin(self, message: Named) -> int | None:
        """Returns this message's id in the new store, if it is there. A partial row may have lost its role."""
        output = self._output
        rows = output.writer.having(MESSAGE_IDENTITY, [message[name] for name in MESSAGE_IDENTITY])
        partial = output.account.partial
        ids = [at for at, row in rows if output.named(row)["role"] == message["role"] or (at,) in partial]
        return message["id"] if message["id"] in ids else next(iter(ids), None)

    def _improve(self, rowid: int, row: Row) -> None:
        output = self._output
        if (rowid,) in output.account.partial and not row.flaw:
            output.writer.update((rowid,), list({**output.named(row.values), "id": rowid}.values()))
            output.account.partial.remove((rowid,))
            self.confirmed.add(rowid)

    def _keep(self, key: tuple[Any, ...], label: str, row: Row) -> None:
        """Keep the best version of a message: a whole one if possible, and then the newest, which is seen first."""
        held = self._found.get(key)
        certain = not row.uncertain or bool(held and not held[1].uncertain)
        if not held or (held[1].flaw and not row.flaw):
            held = self._found[key] = label, row
        held[1].uncertain = not certain


def _is_long(message: Named) -> bool:
    return isinstance(message["content"], str) and len(message["content"]) > _LOCAL_TEXT


def _beginning(message: Named) -> tuple[Any, ...]:
    """Returns a key shared by all spliced versions of a message. The timestamp follows the text, so is spliced too."""
    start = message["content"][:_LOCAL_TEXT] if _is_long(message) else message["timestamp"]
    return message["id"], message["session_id"], message["role"], start


def _could_be(table: Table, row: Row) -> bool:
    """Whether a loose row looks like one of this table. Nothing else ties its leaf to a table."""
    time = row.values[table.position[tables.TIME_COLUMNS[table.name]]]
    return tables.is_plausible_time(time) and isinstance(row.values[table.position[table.key[0]]], (int, str))


def doubt_long_rows(messages: TableOutput, base: View, after: int, confirmed: set[int]) -> None:
    """Where two generations wrote to the base, mark multi-page rows as partial unless their text is confirmed."""
    if table := base.database.schema.tables.get(MESSAGES):
        for row in base.rows(table, loose=True):
            stored = messages.writer.get((row.rowid,)) if row.flaw == SPLICED and row.rowid > after else None
            is_own = row.rowid not in messages.account.from_older and row.rowid not in confirmed
            if stored and is_own and not base.confirms(row.rowid, messages.named(stored)):
                messages.account.partial.add((row.rowid,))
