"""Landmarks are a sample of a store's messages. A later probe compares against them to see what the store has lost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict, cast

from ...hermes import tables
from ...hermes.tables import IDENTITY_KEY, MESSAGES, META, SESSIONS
from ...sqlitefile.database import Database
from . import lineage, samples
from .formats import Landmarks, SampledRow, StoredMark

SEVERAL = 3  # so many conversations are not deleted one by one
_SPREAD = 16


class _Lacking(TypedDict, total=False):
    lacking: list[SampledRow]  # of the sampled rows that were asked for


class Look(Landmarks, _Lacking):
    found: list[StoredMark]  # the store's marks for the ids that were asked for
    ended: list[int]  # of the marks that it lacks, the conversations that it lacks too


def look(database: Database, asked: Iterable[Landmarks | None] = ()) -> Look:
    """Samples the store, and looks up the marks in `asked`. Reads a few pages per mark, however large the store."""
    if not tables.is_store(database.schema):
        is_blank = database.schema_intact and not database.schema.entries
        seen = Look(identity=None, highest_id=0 if is_blank else None, marks=[], found=[], ended=[])
        if database.schema_intact:
            rows = (row for each in asked if each and "sample" in each for row in each["sample"]["rows"])
            seen.update({"sample": samples.take(database), "lacking": samples.lacking(database, rows)})
        return seen
    identity = (database.pairs(META) or {}).get(IDENTITY_KEY)
    wanted = {mark[0]: mark[1] for each in asked if each for mark in each["marks"]}
    found = [mark for mark in _near(database, wanted) if mark.id in wanted]
    missed = {wanted[rowid] for rowid in wanted.keys() - {mark.id for mark in found}}
    return {
        "identity": identity if isinstance(identity, str) else None,
        "highest_id": database.sequence(MESSAGES),
        "marks": list(_near(database, _sample_ids(database))),
        "found": list(found),
        "ended": _not_among_sessions(database, missed) if len(missed) >= SEVERAL else [],
    }


def kept(seen: Landmarks, before: Landmarks | None = None) -> Landmarks:
    """Returns the part of a `Look` that is stored. Of the marks `before`, it remembers one for each doubling of ids."""
    found: Landmarks = {"identity": seen["identity"], "highest_id": seen["highest_id"], "marks": seen["marks"]}
    if "sample" in seen:
        found["sample"] = seen["sample"]
    elif before:
        found["earlier"] = list({mark[0].bit_length(): mark for mark in remembered(before)}.values())
    return found


def remembered(seen: Landmarks) -> list[StoredMark]:
    """Returns all the marks, the highest id first."""
    return sorted([*seen["marks"], *seen.get("earlier", ())], key=lambda mark: -mark[0])


def are_in(database: Database, marks: Iterable[StoredMark], *, renumbered: bool = False) -> bool:
    """Whether the store has all these messages. If they may be `renumbered`, all those with higher ids are read."""
    if not tables.is_store(database.schema):
        return False
    wanted = marks_of(marks)
    missing = {(each.session, each.at) for each in wanted}
    missing -= {(each.session, each.at) for each in _near(database, {each.id for each in wanted})}
    if missing and renumbered:
        names, lowest = database.schema.tables[MESSAGES].position, min(each.id for each in wanted)
        leaves = database.survey_with(database.schema, only={MESSAGES}).trees[MESSAGES].leaves
        for node in database.pages.nodes(leaf.page for leaf in leaves if leaf.last >= lowest):
            found = (
                lineage.mark_of(row.rowid, dict(zip(names, row.values))) for row in database.rows_on(node, MESSAGES)
            )
            missing -= {(each.session, each.at) for each in found}
    return not missing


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


def _not_among_sessions(database: Database, wanted: set[int | None]) -> list[int]:
    tree = database.survey_with(database.schema, only={SESSIONS}).trees.get(SESSIONS)
    if not (tree and tree.intact):
        return []
    at = database.schema.tables[SESSIONS].position.get("id", 0)
    rows = (row for node in database.pages.nodes(tree.leaves.pages) for row in database.rows_on(node, SESSIONS))
    there = {lineage.mark_of(0, {"session_id": row.values[at]}).session for row in rows if row.values}
    return [each for each in wanted - there if each is not None]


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
