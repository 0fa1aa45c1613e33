"""Decides whether every message of a store that has lost writes is known, as saved or as lost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ...hermes.tables import MESSAGES, VISIBILITY_COLUMN
from ..read import rowids
from ..read.rowids import Span, highest_of
from .doubtful_messages import DoubtfulMessages


def confirm(doubtful: DoubtfulMessages) -> bool:
    """True if independent lists agree on all the messages, or on all but those that seem deleted, which then go."""
    if not _Tally(doubtful, set()).balances():
        deleted = set(filter(doubtful.seems_deleted, chain.from_iterable(doubtful.by_session().values())))
        if not (deleted and _Tally(doubtful, deleted).balances()):
            return False
        doubtful.drop(deleted)
    doubtful.messages.account.uncertain.clear()
    return True


class _Tally:
    def __init__(self, doubtful: DoubtfulMessages, without: set[int]) -> None:
        self._doubtful, self._without = doubtful, without
        self._lost, self._reader = doubtful.lost, doubtful.reader
        self._all: Counter[Any] = Counter()  # by session
        self._shown: Counter[Any] = Counter()
        self._ids: list[Span] = rowids.runs(self._count())
        self._highest = max(highest_of(self._ids), doubtful.counter)

    def balances(self) -> bool:
        lost, reader, doubtful, ids = self._lost, self._reader, self._doubtful, self._ids
        counts = {
            session: count
            for session, count in doubtful.counts().items()
            if self._all[session] or not doubtful.session_seems_deleted(session)
        }
        # Hermes counts either all of a session's messages, or only those that it shows.
        if any(count > self._all[session] for session, count in counts.items()) or self._may_go_on():
            return False
        is_exact = all(counts.get(session, 0) >= count for session, count in self._shown.items())
        in_search, in_tree = (each.is_whole and each.listed == ids for each in (lost.searchable, reader.in_tree))
        if is_exact and in_search and lost.search_total() == sum(self._all.values()):
            return True
        has_counter = MESSAGES in lost.counters and self._highest == doubtful.counter
        # The indexes are one witness, since they tend to be stale in the same places.
        return has_counter and in_search + in_tree + (ids in reader.in_indexes) > 1 and (is_exact or not self._without)

    def _count(self) -> Iterator[int]:
        messages = self._doubtful.messages
        shown = VISIBILITY_COLUMN if VISIBILITY_COLUMN in messages.table.position else "1"
        by_session = self._doubtful.by_session().items()
        lost = [
            (rowid, session, 1) for session, ids in by_session for rowid in ids if (rowid,) in messages.account.lost
        ]
        saved = messages.writer.connection.execute(f"SELECT id, session_id, {shown} FROM {MESSAGES} ORDER BY id")
        for rowid, session, is_shown in chain(saved, lost):
            if rowid not in self._without:
                self._all[session] += 1
                self._shown[session] += is_shown != 0
                yield rowid

    def _may_go_on(self) -> bool:
        """Whether there may have been messages after the last one that is known."""
        lost, reader, survey = self._lost, self._reader, self._reader.survey
        if lost.ends_in_blank_pages or lost.highest_message > self._highest:
            return True
        if lost.search_knows_more_than(self._highest, chain(survey.unclaimed(), survey.past_the_header(), survey.free)):
            return True
        # Lists that agree may all be stale together, unless something else is older than they are.
        lists = [*reader.in_indexes, *(each.listed for each in (lost.searchable, reader.in_tree) if each.is_whole)]
        are_later = (
            lost.counter_is_stale
            or any(each != self._ids for each in lists)
            or any(leaf.page in survey.past_the_header() for leaf in reader.tree.leaves)
        )
        return not are_later and (lost.is_certain or highest_of(self._ids) < self._highest)
