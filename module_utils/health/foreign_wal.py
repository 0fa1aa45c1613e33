"""Decides whether a WAL belongs to the database beside it. A WAL names no owner, so we judge what applying it does."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

from ..errors import Unreadable
from ..hermes.tables import MESSAGE_IDENTITY, MESSAGES, is_store
from ..sqlitefile.btree import TABLE_LEAF
from ..sqlitefile.database import Database
from ..sqlitefile.leaves import PageSet
from ..sqlitefile.pages import PageFile
from ..sqlitefile.resurvey import Entangled, Resurvey

FOREIGN = "foreign"  # the WAL is another database's, or from an earlier state of this one
DOUBTFUL = "doubtful"  # the WAL does not fit, but there is so much damage that it may still belong

_CONTRADICTIONS = ("a page of another tree", "keys out of order", "used twice", "free and in use")
_ROWS_COMPARED = 32


def judge(with_log: Database) -> str | None:
    """Returns FOREIGN, DOUBTFUL or None. A database's own WAL never breaks it, rewinds it or changes its identity."""
    log = with_log.pages.log
    if not log.committed.offsets:
        return None
    try:
        pages = PageFile(with_log.pages.path, log="none")
    except Unreadable:
        return None
    with pages:
        alone = Database(pages)
        if not alone.schema.tables:
            return None
        if _is_another_database(alone, with_log):
            return FOREIGN
        if _is_sound(with_log) or not alone.schema_intact:
            return None
        _survey_like(alone, with_log)
        if not log.damaged_frames and _is_sound(alone):
            return FOREIGN
        # A lost frame leaves one page out of date, and that page can contradict both its parent and a child.
        excused = 4 * log.damaged_frames if log.hides_pages else 0
        return DOUBTFUL if _contradictions(with_log) > _contradictions(alone) + excused else None


def _is_another_database(alone: Database, with_log: Database) -> bool:
    if len({each.pages.header.application_id for each in (alone, with_log)} - {0}) > 1:
        return True
    if alone.schema_intact and with_log.schema_intact and alone.schema.tables.keys().isdisjoint(with_log.schema.tables):
        return True
    if not (is_store(alone.schema) and is_store(with_log.schema)):
        return False
    before, after = alone.sequence(MESSAGES), with_log.sequence(MESSAGES)
    return (before is not None and after is not None and after < before) or _messages_differ(alone, with_log)


def _messages_differ(alone: Database, with_log: Database) -> bool:
    """True if the WAL and the main file have different messages under the same ids."""
    nodes = with_log.pages.nodes(with_log.pages.log.committed.offsets)
    leaves = (node for node in nodes if node.kind == TABLE_LEAF)
    first_rows = (row for leaf in leaves for row in islice(with_log.rows_on(leaf, MESSAGES), 1) if not row.flaw)
    same = []
    for row in islice(first_rows, _ROWS_COMPARED):
        twin = alone.row(MESSAGES, row.rowid)
        if twin and not twin.flaw:
            ours, theirs = (each.schema.tables[MESSAGES].position for each in (with_log, alone))
            same.append(any(row.values[ours[name]] == twin.values[theirs[name]] for name in MESSAGE_IDENTITY))
    return bool(same) and not any(same)


def _survey_like(alone: Database, with_log: Database) -> None:
    """Spares a second survey of every page, since the two differ only in those that the WAL has."""
    ours, theirs = alone.pages, with_log.pages
    if alone.schema.entries == with_log.schema.entries and with_log.schema_intact and ours.usable == theirs.usable:
        unlike = PageSet(theirs.count)
        unlike.update(each for each in theirs.overlay.offsets if each <= theirs.count)
        with suppress(Entangled):
            alone.survey = alone.survey_with(alone.schema, by=Resurvey(ours, with_log.survey, unlike))


def _is_sound(database: Database) -> bool:
    whole = database.schema_intact and not database.pages.truncated
    return whole and not database.survey.faults and not any(database.survey.unclaimed())


def _contradictions(database: Database) -> int:
    return sum(fault.reason in _CONTRADICTIONS for fault in database.survey.faults)
