"""Takes deleted rows out of a new store whose source has lost writes, and decides whether every message is known. Any
one page may be stale, so a deletion needs two witnesses. What has only one stays, as uncertain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from ...hermes.tables import COUNT_COLUMN, MESSAGES, SESSIONS, TIME_COLUMNS, VISIBILITY_COLUMN
from ..read import rowids
from ..read.mixed_reader import MixedReader
from ..read.rowids import Span, highest_of, within
from ..read.source import Source
from .references import References
from .table_output import TableOutput

_TIME = TIME_COLUMNS[MESSAGES]


class DoubtfulMessages:
    def __init__(
        self, outputs: dict[str, TableOutput], readers: dict[str, MixedReader], base: Source, references: References
    ) -> None:
        assert base.lost_writes
        self.messages, self.sessions = outputs[MESSAGES], outputs[SESSIONS]
        self.reader, self.lost = readers[MESSAGES], base.lost_writes
        self._sessions_reader, self._references, self._label = readers[SESSIONS], references, base.label
        self.counter = self.lost.counters.get(MESSAGES, 0)

    def drop_the_deleted(self) -> None:
        self._drop_garbled_entries()
        self._drop_deleted_conversations()
        self._drop_replaced_messages()

    def by_session(self) -> dict[Any, list[int]]:
        """Returns the ids of the uncertain and the lost messages."""
        found: dict[Any, list[int]] = {}
        for (rowid,) in sorted({*self.messages.account.uncertain, *self.messages.account.lost}):
            saved = self._query(f"SELECT session_id FROM {MESSAGES} WHERE id = ?", rowid)
            session = saved[0][0] if saved else self.reader.evidence.known(rowid).get("session_id")
            found.setdefault(session, []).append(rowid)
        return found

    def counts(self) -> dict[Any, int]:
        """Returns how many messages each session says that it has."""
        found = self._query(f"SELECT id, {COUNT_COLUMN} FROM {SESSIONS}")
        return {session: count if isinstance(count, int) else 0 for session, count in found}

    def seems_deleted(self, rowid: int) -> bool:
        """Whether there is at least one witness of this message's deletion."""
        reader = self.reader
        is_unknown = not within(reader.listed, rowid) and rowid not in reader.off_the_freelist
        return reader.is_denied(rowid) or (is_unknown and rowid <= self.counter)

    def session_seems_deleted(self, session: Any) -> bool:
        """Whether a session is in doubt, although the indexes list one that began later."""
        if (session,) not in self.sessions.account.uncertain:
            return False
        ((when,),) = self._query(f"SELECT {TIME_COLUMNS[SESSIONS]} FROM {SESSIONS} WHERE id = ?", session)
        return self._is_before_the_last_session(when)

    def drop(self, ids: Iterable[int]) -> None:
        """Only uncertain and lost messages go."""
        for rowid in ids:
            self.messages.account.lost.discard((rowid,))
            if (rowid,) in self.messages.account.uncertain:
                self.messages.remove_uncertain((rowid,))

    def drop_emptied_sessions(self, *, none_is_missing: bool) -> None:
        """Drops the uncertain sessions that once had messages, of which no trace is left."""
        account, doubtful, counts = self.sessions.account, self.by_session(), self.counts()
        for (session,) in list(account.uncertain):
            if session in doubtful or self._saved(session) or not (counts[session] or (session,) in account.partial):
                continue
            rowid, _ = next(self.sessions.writer.having(["id"], [session]))
            is_listed = any(within(each, rowid) for each in self._sessions_reader.in_indexes)
            if none_is_missing or (not is_listed and self.session_seems_deleted(session)):
                self._references.remove(self.sessions, (session,))

    def _query(self, statement: str, *arguments: Any) -> list[Any]:
        return self.messages.writer.connection.execute(statement, arguments).fetchall()

    def _saved(self, session: Any) -> dict[int, Any]:
        """Returns the times of a session's messages, by id."""
        at = self.messages.table.position[_TIME]
        return {rowid: values[at] for rowid, values in self.messages.writer.having(["session_id"], [session])}

    def _drop_garbled_entries(self) -> None:
        """An index entry whose id is damaged names no lost message: it has the conversation and time of a saved one."""
        reader = self.reader
        for rowid, listing, denying in [each for each in reader.evidence.rowids() if each[0] in reader.missing]:
            if listing == 1 and denying and not within(self.lost.searchable.listed, rowid):
                values = [reader.missing[rowid].get(name) for name in ("session_id", _TIME)]
                twins = [twin for twin, _ in self.messages.writer.having(["session_id", _TIME], values)]
                last = highest_of(reader.in_tree.listed)
                if any(twin != rowid and (reader.is_denied(twin) or twin == last) for twin in twins):
                    self.drop([rowid])

    def _drop_deleted_conversations(self) -> None:
        """Hermes deletes a session together with its messages, so both must show it."""
        doubtful, uncertain = self.by_session(), self.sessions.account.uncertain
        orphans = self._query(f"SELECT session_id FROM {MESSAGES} EXCEPT SELECT id FROM {SESSIONS}")
        for session in {*doubtful, *self.reader.last_deleted, *(key[0] for key in (*orphans, *uncertain))} - {None}:
            is_absent = bool(self._sessions_reader.in_indexes) and self.sessions.writer.get((session,)) is None
            if not (is_absent or (session,) in uncertain):
                continue
            times = {rowid: self.reader.evidence.known(rowid).get(_TIME) for rowid in doubtful.get(session, ())}
            saved = self._saved(session)
            if self._was_deleted(session, {**times, **saved}, is_absent):
                for rowid in saved:
                    self.messages.account.uncertain.setdefault((rowid,), self._label)
                self.drop({*times, *saved})
                self._references.remove(self.sessions, (session,))

    def _was_deleted(self, session: Any, times: dict[int, Any], is_absent: bool) -> bool:
        """The last message decides, since a rewrite of the transcript deletes the earlier ones too."""
        lost, last = self.lost, max(times, default=0)
        if last < self.reader.last_deleted.get(session, 0):
            return True
        if not times:
            return False
        if within(lost.searchable.deleted, last) or lost.has_erased(times.keys()):
            return True
        # The session's absence counts only if the list of sessions is later than the message.
        is_older = (lost.counter_is_stale and last <= self.counter) or self._is_before_the_last_session(times[last])
        return is_absent and is_older and self.seems_deleted(last)

    def _is_before_the_last_session(self, when: Any) -> bool:
        return isinstance(when, (int, float)) and when < self._last_session_began

    @cached_property
    def _last_session_began(self) -> float:
        """Of the sessions that every index lists."""
        evidence = self._sessions_reader.evidence
        last = max((rowid for rowid, _, denying in evidence.rowids() if not denying), default=0)
        when = evidence.known(last).get(TIME_COLUMNS[SESSIONS])
        return when if isinstance(when, (int, float)) else 0

    def _drop_replaced_messages(self) -> None:
        """Drops the messages that search lacks, if their session's count shows that it does without them too."""
        counts, searchable = self.counts(), self.lost.searchable
        for session, ids in self.by_session().items():
            if session not in counts:
                continue
            known = {*ids, *self._saved(session)}
            kept = {rowid for rowid in known if within(searchable.listed, rowid)}
            deleted = {rowid for rowid in ids if within(searchable.deleted, rowid)}
            # A transcript that is rewritten gets new ids, and is counted afresh.
            is_rewritten = len(kept) == counts[session] and max(known - kept, default=0) < min(kept, default=0)
            if is_rewritten and searchable.is_whole:
                self.drop(known - kept)
            elif counts[session] <= len(known - deleted):
                self.drop(deleted)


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
