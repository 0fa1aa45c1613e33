"""The reasons why rows of a point can be in doubt. Damage can look just like an edit, so a change is not true until a
full check of the store has passed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping

from ... import dates
from ...hermes.tables import MESSAGES, WHAT_WAS_SAID, is_store
from ...sqlitefile.database import Database
from ...sqlitefile.record import RawText
from ...text import first_of
from .formats import Doubt

SOUND, UNCHECKED, IN_DOUBT = "sound", "unchecked", "in_doubt"

HELD = "held"  # the table was damaged, so only its new rows were saved
CONTRADICTED = "contradicted"  # a later check found that the table's rows do not fit their indexes
# An old message has changed and kept its length, as it does when a disk alters it.
ALTERED = "altered"  # in a column that Hermes writes only once
REWRITTEN = "rewritten"  # only where an index has the value too, so that a check can show that it was an edit
CHANGED = "changed"  # in a value that Hermes may edit, and that no index has letter for letter
ABOUT_MESSAGES = (ALTERED, CHANGED, REWRITTEN)
MISMATCHED = "mismatched"  # the file is not the one that its manifest describes
UNREAD = "unread"  # the record of what was known cannot be read

_IDS_SHOWN = 10


def new(kind: str, table: str, after: int, since: float, rows: Mapping[str, str] | None = None) -> Doubt:
    return Doubt(kind=kind, table=table, after=after, until=None, since=since, rows=dict(rows or {}))


def at(found: Iterable[Doubt], number: int) -> list[Doubt]:
    """Returns those of a backup's doubts that concern one increment, or its snapshot."""
    return [each for each in found if each["after"] < number < (each["until"] or number + 1)]


def covers(doubt: Doubt, table: str, number: int) -> bool:
    """Whether what this increment did to the table is suspect."""
    last = doubt["after"] + 1 if doubt["rows"] else doubt["until"]
    is_in_time = doubt["after"] < number and (last is None or number <= last)
    return is_in_time and doubt["kind"] not in (HELD, UNREAD) and doubt["table"] in ("", table)


def has_zeros(value: object) -> bool:
    """Whether a text has a run of zeros, as a write that never reached the disk leaves."""
    return "\0" * 16 in value if isinstance(value, str) else isinstance(value, RawText) and value.find(bytes(16)) >= 0


def checksum(message: Mapping[str, object]) -> str:
    """Sixteen bits, so that not even a short text can be guessed from it."""
    return hashlib.sha256(ascii([message.get(name) for name in WHAT_WAS_SAID]).encode()).hexdigest()[:4]


def checksums(database: Database, ids: Iterable[int | str]) -> dict[str, str]:
    """Returns the checksum of each of these messages that the store has."""
    rows = (database.row(MESSAGES, int(each)) for each in ids) if is_store(database.schema) else ()
    return {
        str(row.rowid): checksum(dict(zip(database.schema.tables[MESSAGES].position, row.values)))
        for row in rows
        if row
    }


def only(found: Iterable[Doubt], rows: Iterable[tuple[str, str]]) -> list[Doubt]:
    """Returns the doubts about single messages, cut down to those ids and checksums."""
    wanted = set(rows)
    cut: list[Doubt] = [{**each, "rows": dict(sorted(each["rows"].items() & wanted))} for each in found]
    return [each for each in cut if each["rows"]]


def inherited(found: Iterable[Doubt], rows: Mapping[str, str]) -> list[Doubt]:
    """Returns the doubts for a new backup that has these checksums from its beginning."""
    taken: list[Doubt] = []
    for doubt in found:
        left = rows.items() - {row for each in taken for row in each["rows"].items()}
        taken += [{**each, "after": -1} for each in only([doubt], left)]
    return taken


def in_words(doubt: Doubt) -> str:
    table, since = doubt["table"] or "the store", dates.text_of(doubt["since"])
    if doubt["kind"] == HELD:
        return f"After {since}, {table} was damaged, so only those of its new rows that could be read were saved."
    if doubt["kind"] == UNREAD:
        return "The record of its checks cannot be read, so nothing shows that its rows are sound."
    if doubt["kind"] == MISMATCHED:
        return "does not match the checksum in its manifest, so the rows that it gave may be altered."
    if not doubt["rows"]:
        return f"A check has found damage in {table}, so any change to it after {since} may be that damage."
    ids = ", ".join(first_of(sorted(doubt["rows"], key=int), _IDS_SHOWN))
    what = f"Message {ids}" if len(doubt["rows"]) == 1 else f"Messages {ids}"
    return f"{what} changed after {since} in the way that a failing disk changes text."
