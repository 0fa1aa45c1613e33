"""Uses the search tables as evidence: they show which messages exist, and inline search also holds their text."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ...hermes import search
from ...hermes.tables import MESSAGES, TIME_COLUMNS
from ...sqlitefile.record import UNKNOWN, CutText, Named, RawText, is_lost
from ...sqlitefile.rows import BESIDE_DAMAGE, INVALID_TEXT, ZEROS, Row
from .source import Source
from .table_reader import REMNANT, TableReader

ALTERED = "differs from its copy in the search tables"
# The key in Row.disputed for the texts that the search tables hold. No column can have this name.
SEARCH = "\0search"

_ZERO_RUN = "\0" * 8


class SearchEvidence:
    def __init__(self, source: Source, messages: TableReader) -> None:
        self._source, self._messages = source, messages
        self._names = list(messages.table.position)
        self._copies = list(filter(None, (source.reader(f"{name}_content") for name in search.FAMILIES)))
        self._current = search.is_current(source.schema, source.meta)
        self._sizes = source.survey.trees.get(f"{search.BASE}_docsize")
        if self._current:
            messages.also_listed = self._indexed_ids
            messages.search_lists_all = bool(self._sizes and self._sizes.intact and self._sizes.leaves)

    def examine(self, row: Row) -> None:
        """Compare a message with its copies in the search tables, and clear or set its flaw."""
        message = dict(zip(self._names, row.values))
        forms = search.inline_texts(message) if self._credible else []
        copies, texts = self._found(row.rowid) if forms else (), []
        for copy in copies:
            if copy.values[1] in forms:
                row.vouched |= frozenset(search.TEXT_COLUMNS)
                if row.flaw and self._explains(row, message):
                    row.flaw = None
                return
            if not copy.flaw:
                texts.append(copy.values[1])
        if texts:
            row.flaw, row.disputed = row.flaw or ALTERED, {**row.disputed, SEARCH: texts}

    def restore_text(self, rowid: int, message: Named, *, altered: bool) -> bool:
        """Restore lost or `altered` text from the search tables. Returns whether the message has any text now."""
        lost = any(is_lost(message.get(name, UNKNOWN)) for name in search.TEXT_COLUMNS)
        copies = sorted(self._found(rowid), key=lambda copy: (bool(copy.flaw), -len(copy.values[1])))
        texts = [copy.values[1] for copy in copies if isinstance(copy.values[1], str)]
        # One copy against the row is a tie. Two copies outvote the row.
        if texts and (lost or (altered and len(texts) > 1 and texts[0] == texts[1])):
            content = message.get("content")
            if not (lost and isinstance(content, CutText) and len(content) > len(texts[0])):
                message.update(search.split_inline(texts[0], message))
        return message.get("content", UNKNOWN) is not UNKNOWN or bool(texts)

    @cached_property
    def _credible(self) -> bool:
        """Whether the search tables store text in a form that we know: most sampled messages must match."""
        if not (self._current and self._copies):
            return False
        votes = [
            any(copy.values[1] in search.inline_texts(dict(zip(self._names, row.values))) for copy in copies)
            for row in self._messages.sample()
            if (copies := list(self._found(row.rowid)))
        ]
        return sum(votes) * 2 > len(votes)

    def _found(self, rowid: int) -> Iterator[Row]:
        for reader in self._copies:
            row = reader.find(rowid)
            if row and len(row.values) == 2 and isinstance(row.values[1], (str, RawText)):
                yield row

    def _explains(self, row: Row, message: Named) -> bool:
        """Whether the confirmed columns cover everything that the row's flaw could affect."""
        others = [value for name, value in message.items() if name not in row.vouched]
        if row.flaw in (ZEROS, INVALID_TEXT):
            odd = (isinstance(value, RawText) or (isinstance(value, str) and _ZERO_RUN in value) for value in others)
            return TIME_COLUMNS[MESSAGES] in row.vouched and not any(odd)
        if row.flaw == BESIDE_DAMAGE:
            # The damage would run to the row's end. NULL, 0 and 1 take no bytes there.
            return [name for name, value in message.items() if value not in (None, 0, 1, "")][-1] in row.vouched
        return row.flaw == REMNANT

    def _indexed_ids(self) -> Iterator[int]:
        if self._sizes:
            nodes = self._source.pages.nodes(leaf.page for leaf in self._sizes.leaves if leaf.sound)
            yield from (cell.rowid for node in nodes for cell in node.cells)
        for reader in self._copies:
            yield from reader.rowids()
