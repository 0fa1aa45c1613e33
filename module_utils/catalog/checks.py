"""Passes on what a full check of the store has found, to the increments that were taken before it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..errors import StatedbError
from ..findings import DAMAGED, Finding
from ..hermes.store import Store
from ..host import files
from . import history, known
from .increments.chains import Chain
from .past import doubts, landmarks
from .past.formats import Doubt
from .past.lineage import SAME_LINE
from .points import Backup, Point, Points, points
from .sources import INCREMENTS

# These checks fail where every page is sound by itself, so an increment has taken the damage for an edit.
_CONTRADICTIONS = ("integrity", "lost_writes", "rows")


def last_increment(store: Store) -> Point | None:
    """Call this before the store is copied for its check. Returns the last increment that was taken of this file."""
    last = next((each for each in reversed(points(store).all) if each.kind == INCREMENTS), None)
    head = last.chain.head if last and last.chain else None
    with store.account.acting(), suppress(OSError):
        file = files.identity(store.path)
        return last if head and file and head["inode"] == file[1] else None
    return None


def note(store: Store, last: Point | None, found: Sequence[Finding]) -> None:
    """`found` are the findings on the store's file. If they cannot be noted, the increments stay unchecked."""
    with store.account.acting(), suppress(StatedbError, OSError):
        if last and found:
            _note_damage(last, found)
        elif last:
            _note_pass(store, last)


def altered(present: Points) -> list[Doubt]:
    """Returns the doubts about single messages. They hold for any file in which a message has that checksum."""
    return [each for backup in present.backups for each in backup.known["doubts"] if each["rows"]]


def with_earlier_text(present: Points) -> list[Backup]:
    """Returns the chains that saw a message change, for as long as the last point has it in doubt."""
    rows = {row for last in present.good[-1:] for each in last.backup.known["doubts"] for row in each["rows"].items()}
    return [
        each for each in present.backups if any(one["after"] >= 0 for one in doubts.only(each.known["doubts"], rows))
    ]


def still_in(store: Store, found: Iterable[Doubt]) -> list[Doubt]:
    """Cuts doubts down to the messages that the store is seen to have in that form."""
    found = list(found)
    ids = {each for doubt in found for each in doubt["rows"]}
    there = history.in_store(store, lambda database: doubts.checksums(database, ids)) if ids else {}
    return doubts.only(found, (there or {}).items())


def hand_back(chain: Chain, but: Iterable[int]) -> None:
    """A snapshot can be taken between an alteration and the increment that sees it. It has what a chain on it has
    inherited, `but` for the messages that differ from it."""
    inherited = [each for each in known.of_chain(chain)["doubts"] if each["after"] < 0]
    differing = set(map(str, but))
    with known.editing(chain.snapshot) as record:
        differing.update(key for each in record["doubts"] for key in each["rows"])
        rows = (row for each in inherited for row in each["rows"].items() if row[0] not in differing)
        record["doubts"] += doubts.only((each for each in inherited if each["kind"] != doubts.REWRITTEN), rows)


def is_contradicted(present: Points) -> bool:
    """Whether damage has been found that the last point may have, and no check has passed since."""
    return any(_is_open(doubt) for last in present.all[-1:] for doubt in last.backup.known["doubts"])


def _note_damage(last: Point, found: Sequence[Finding]) -> None:
    hidden = (each for each in found if each["check"] in _CONTRADICTIONS or each["code"] == "stray_pages")
    tables = {each.get("table") or "" for each in hidden if each["verdict"] == DAMAGED}
    with known.editing(last.source) as record:
        tables -= {each["table"] for each in record["doubts"] if _is_open(each)}
        since = record["passed_at"]
        record["doubts"] += [
            doubts.new(doubts.CONTRADICTED, table, record["passed"], since) for table in sorted(tables)
        ]


def _note_pass(store: Store, last: Point) -> None:
    # A store that has gone back is sound, but says nothing of the rows that it no longer has.
    seen = history.in_store(store, lambda database: landmarks.look(database, [last.landmarks]))
    if not (seen and last.landmarks and landmarks.relate(seen, last.landmarks).kind == SAME_LINE):
        return
    with known.editing(last.source) as record:
        record.update({"passed": last.number, "passed_at": last.at})
        for each in filter(_is_open, record["doubts"]):
            each["until"] = last.number
    # Their indexes have the new values too, so it was SQLite that changed them.
    edited = still_in(store, (each for each in last.backup.known["doubts"] if each["kind"] == doubts.REWRITTEN))
    cleared = {row for each in edited for row in each["rows"].items()}
    for backup in points(store).backups if cleared else ():
        with known.editing(backup.source) as record:
            kept = {row for each in record["doubts"] for row in each["rows"].items()} - cleared
            record["doubts"] = [each for each in record["doubts"] if not each["rows"]] + doubts.only(
                record["doubts"], kept
            )


def _is_open(doubt: Doubt) -> bool:
    return doubt["kind"] == doubts.CONTRADICTED and doubt["until"] is None
