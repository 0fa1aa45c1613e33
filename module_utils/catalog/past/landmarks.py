"""Landmarks are a sample of a store's messages. A later probe compares against them to see what the store has lost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from ...hermes import tables
from ...hermes.tables import IDENTITY_KEY, MESSAGES, META
from ...sqlitefile.database import Database
from . import lineage
from .formats import Landmarks, StoredMark

_SPREAD = 16


class Look(Landmarks):
    found: list[StoredMark]  # the store's marks for the ids that were asked for


def look(database: Database, asked: Iterable[Landmarks | None] = ()) -> Look:
    """Samples the store, and looks up the marks in `asked`. Reads a few pages per mark, however large the store."""
    if not tables.is_store(database.schema):
        is_blank = database.schema_intact and not database.schema.entries
        return {"identity": None, "highest_id": 0 if is_blank else None, "marks": [], "found": []}
    identity = (database.pairs(META) or {}).get(IDENTITY_KEY)
    wanted = {mark[0] for each in asked if each for mark in each["marks"]}
    return {
        "identity": identity if isinstance(identity, str) else None,
        "highest_id": database.sequence(MESSAGES),
        "marks": list(_near(database, _sample_ids(database))),
        "found": [mark for mark in _near(database, wanted) if mark.id in wanted],
    }


def kept(seen: Landmarks) -> Landmarks:
    """Returns the part of a `Look` that is stored."""
    return {"identity": seen["identity"], "highest_id": seen["highest_id"], "marks": seen["marks"]}


def marks_of(fields: Iterable[StoredMark]) -> list[lineage.Mark]:
    return [lineage.Mark(*each) for each in fields]


def relate(store: Landmarks, copy: Landmarks) -> lineage.Relation:
    """Compares only the ids in both samples, unless `store` is a `Look` that was asked for the copy's marks."""
    found = cast(Look, store).get("found", [])
    known = {mark.id: mark for mark in marks_of([*store["marks"], *found])}
    return lineage.relate(
        lineage.Later(store["identity"], store["highest_id"], known.get),
        lineage.Earlier(copy["identity"], copy["highest_id"], marks_of(copy["marks"])),
    )


def _sample_ids(database: Database) -> set[int]:
    """Returns evenly spread ids, with more near the end, where a store that went back in time differs."""
    root = database.schema.tables[MESSAGES].root
    ends = [database.edge(root, last=last) for last in (False, True)]
    ids = [cell.rowid for node in ends if node for cell in node.cells]
    if not ids:
        return set()
    first, last = min(ids), max(ids)
    spread = (first + (last - first) * step // _SPREAD for step in range(_SPREAD + 1))
    return {*spread, *(last - (1 << power) for power in range(((last - first) // _SPREAD).bit_length()))}


def _near(database: Database, ids: Iterable[int]) -> list[lineage.Mark]:
    names = database.schema.tables[MESSAGES].position
    rows = (row for each in ids if (row := database.row_near(MESSAGES, each)) and not row.flaw)
    marks = {row.rowid: lineage.mark_of(row.rowid, dict(zip(names, row.values))) for row in rows}
    return [marks[rowid] for rowid in sorted(marks, reverse=True)]
