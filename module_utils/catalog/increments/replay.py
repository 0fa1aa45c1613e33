"""Makes the store of an increment's time: it unpacks the chain's snapshot, and applies the increments to that."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from ... import progress
from ...errors import Unreadable
from ...hermes import search
from ...hermes.tables import LAYOUT_KEY, META, is_store
from ...host.records import BadRecord
from ...sqlitefile.schema import SEQUENCE, quote
from ...text import counted
from ...writer import apply, checks, edits
from ...writer.apply import NotApplicable, Target
from ...writer.connection import REFUSALS
from ...writer.edits import Edit
from ...writer.table_writer import TableWriter
from .. import archives
from ..past import doubts
from ..past.earlier import EarlierRows
from ..past.formats import Known
from ..snapshots import manifests
from ..snapshots.formats import Manifest
from ..sources import Unpacked
from . import chains, parts
from .chains import Chain, Gap, Links
from .formats import IncrementHeader
from .parts import ChainFile

_Increments = Iterator[tuple[IncrementHeader, Iterator[bytes]]]


class BrokenChain(Unreadable):
    """The increments do not lead to the moment that is wanted."""

    code = "broken_chain"

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(f"{source} cannot be used, because {reason}. Choose another copy from the catalog.")
        self.reason = reason


def of_chain(chain: Chain, number: int | None, known: Known, scratch: str) -> Unpacked:
    """Without a number, it gives all that a repair can use: the rows past a gap, and those before unchecked changes."""
    with chains.reading(chain.snapshots):
        links = chain.links()
        if number is not None:
            return _as_of(chain, links, number, known, scratch)
        if links.whole and not links.gaps:
            try:
                found = _as_of(chain, links, None, known, scratch)
                return found._replace(certain_until=chain.head["certain_until"] or None) if chain.head else found
            except BrokenChain as error:
                links = Links([], [Gap(1, 0, chain.ends_at, error.reason)], links.whole)
        return _past_gaps(chain, links, known, scratch)


def onto(
    path: str, follows: str, whole: list[ChainFile], last: int | None, known: Known, name: str = "The chain"
) -> list[IncrementHeader]:
    """Applies increments to the unpacked snapshot whose checksum is `follows`: up to the number `last`, or else all."""
    with apply.editing(path) as target, closing(EarlierRows(path)) as earlier:
        applied, misfit = _Replay(target, known, earlier, last is None).run(follows, _increments(whole, last))
        if misfit:
            raise BrokenChain(name, misfit)
        _for_salvage(target)
    return applied


def all_onto(path: str, chain: Chain) -> None:
    """Applies the increments up to the first gap, and leaves the file as the live store was."""
    with apply.editing(path) as target:
        _, misfit = _Replay(target).run(_follows(chain), _increments(chain.links().whole))
        if misfit:
            raise BrokenChain(chain.source(), misfit)


def last_exact(applied: Iterable[IncrementHeader]) -> float | None:
    return next((each["taken_at"] for each in reversed(list(applied)) if each["state"] != parts.DAMAGED), None)


def on_checks(known: Known, applied: list[IncrementHeader]) -> list[str]:
    is_unchecked = applied and applied[-1]["number"] > known["passed"]
    return ["It is unchecked: no full check of the store has passed since it was saved."] if is_unchecked else []


def _as_of(chain: Chain, links: Links, number: int | None, known: Known, scratch: str) -> Unpacked:
    if number is not None and links.gaps and links.gaps[0].first <= number:
        raise BrokenChain(chain.source(number), links.gaps[0].reason)
    if (number or 0) > (links.whole[-1].last if links.whole else 0):
        raise BrokenChain(chain.source(number), "there is no such increment")
    path, _ = archives.fetch(chain.snapshot, scratch)
    applied = onto(path, _follows(chain), links.whole, number, known, chain.source(number))
    notes = [f"It is the snapshot {chain.snapshot} with {counted(len(applied), 'increments')}."]
    if applied and applied[-1]["state"] == parts.MIXED:
        notes.append("Hermes wrote while the last was taken, so a change to an old row just then may be missing.")
    return Unpacked(path, notes + (on_checks(known, applied) if number else []), last_exact(applied))


def _follows(chain: Chain) -> str:
    return chain.manifest["sha256"] if chain.manifest else ""


def _past_gaps(chain: Chain, links: Links, known: Known, scratch: str) -> Unpacked:
    """Gives all the rows that can be had. A snapshot from after the gap has those that the gap held."""
    gap = links.gaps[0] if links.gaps else Gap(1, 0, 0, "it has no increment yet")
    placed = [(_increments_before(each, chain), each) for each in manifests.in_folder(chain.snapshots, chain.store)[0]]
    later = sorted(((count, each) for count, each in placed if count >= gap.first), key=lambda pair: -pair[0])
    usable = (pair for pair in later if not pair[1].get("suspect") and manifests.is_intact(pair[1]))
    skipped, start = next(usable, (0, chain.manifest if gap.first else None))
    if chain.is_too_new or not start:
        raise BrokenChain(chain.source(), gap.reason)
    path, _ = archives.fetch(start["snapshot"], scratch)
    increments = _increments(links.whole + links.beyond)
    with apply.editing(path) as target, closing(EarlierRows(path)) as earlier:
        applied, misfit = _Replay(target, known, earlier, True).run("", increments, skipped=skipped, gap=gap.first)
        _for_salvage(target)
    reasons = dict.fromkeys(filter(None, (*(each.reason for each in links.gaps), misfit)))
    notes = [f"Part of it cannot be used: {reason}." for reason in reasons]
    notes.append(
        f"It is the snapshot {start['snapshot']} with the {counted(len(applied), 'increments')} that are left."
    )
    return Unpacked(
        path, notes, last_exact(each for each in applied if each["number"] < gap.first) or manifests.taken_at(start)
    )


def _increments_before(manifest: Manifest, chain: Chain) -> int:
    """Returns how many the chain had when a snapshot was taken, or -1 if that was not during the chain."""
    if "position" in manifest:
        return manifest["position"][1] if manifest["position"][0] == chain.number else -1
    at = manifests.taken_at(manifest)
    before = (each.last for each in parts.in_folder(chain.folder) if each.taken_at <= at <= chain.ends_at)
    return max(before, default=-1)


@dataclass
class _Replay:
    target: Target
    known: Known | None = None
    earlier: EarlierRows | None = None
    is_for_a_repair: bool = False

    def __post_init__(self) -> None:
        connection, schema = self.target
        self._writers = {
            name: TableWriter(connection, edits.keyed_by_place(each)) for name, each in schema.tables.items()
        }

    def run(
        self, follows: str, increments: _Increments, *, skipped: int = 0, gap: int | None = None
    ) -> tuple[list[IncrementHeader], str | None]:
        """Applies those after the number `skipped`. Returns their headers, and why it stopped early if it did. `gap` is
        the number of the first that is missing."""
        (connection, schema), is_exact, misfit, orphans = self.target, gap is None, None, None
        has_counters, applied = SEQUENCE in schema.tables, list[IncrementHeader]()
        counters = dict(connection.execute(f"SELECT name, seq FROM {SEQUENCE}")) if has_counters else {}
        try:
            for header, lines in (each for each in increments if each[0]["number"] > skipped):
                if is_exact and not follows.startswith(header["snapshot"]):
                    raise NotApplicable("it follows another snapshot")
                if orphans is None and header["state"] == parts.DAMAGED:
                    orphans = self._orphans(schema.tables)
                changes = filter(None, (edits.from_line(line, schema) for line in lines))
                may_misfit = not is_exact or header["state"] == parts.DAMAGED
                apply.write(self._remembering(changes, header["number"]), self._writers, skip_misfits=may_misfit)
                applied.append(header)
                # Salvage takes a row below the counter that a copy lacks for deleted. After a gap it may not be.
                if gap is None or header["number"] < gap:
                    counters.update(header["sequences"])
            if orphans is not None:
                self._follow_deletions(applied[-1].get("held", {}).keys(), orphans)
            if is_exact and applied and applied[-1]["state"] != parts.MIXED:
                self._require_counts(applied[-1])
        except (NotApplicable, BadRecord, *REFUSALS) as error:
            misfit = f"its increments do not fit together ({checks.said(error)})"
        if orphans is not None and not self.is_for_a_repair:
            counters = {
                name: max(count, self._writers[name].next_rowid() - 1)
                for name, count in counters.items()
                if name in self._writers
            }
        if has_counters:
            connection.execute(f"DELETE FROM {SEQUENCE}")
            connection.executemany(f"INSERT INTO {SEQUENCE} VALUES (?, ?)", counters.items())
        if self.known and self.earlier:
            own = doubts.at(self.known["doubts"], applied[-1]["number"] if applied else 0)
            self.earlier.add_doubts(own + (parts.doubts_of(applied[-1]) if applied else []))
        return applied, misfit

    def _remembering(self, changes: Iterable[Edit], number: int) -> Iterable[Edit]:
        known, earlier = self.known, self.earlier
        if not (known and earlier):
            return changes
        is_unchecked = self.is_for_a_repair and number > known["passed"]
        names = {
            name
            for name in self._writers
            if is_unchecked or any(doubts.covers(each, name, number) for each in known["doubts"])
        }

        def remembered(edit: Edit) -> Edit:
            writer = self._writers[edit.table]
            if edit.table in names and (present := writer.get(edit.key)):
                earlier.add(writer.table, edit.key, number, present)
            return edit

        return map(remembered, changes) if names else changes

    def _orphans(self, names: Iterable[str]) -> set[tuple[str, int, str]]:
        found: set[tuple[str, int, str]] = set()
        for name in (each for each in names if each in self._writers and self._writers[each].table.foreign_keys):
            with suppress(sqlite3.OperationalError):  # a reference that SQLite cannot check
                found.update(
                    row[:3] for row in self.target.connection.execute(f"PRAGMA foreign_key_check({quote(name)})")
                )
        return found

    def _follow_deletions(self, held: Iterable[str], orphans: set[tuple[str, int, str]]) -> None:
        """A damaged table's deletions were not saved. Its rows go with their parent, if that table was sound."""
        for name, rowid, parent in self._orphans(held) - orphans:
            if parent not in held and rowid is not None:
                self._writers[name].delete((rowid,))

    def _require_counts(self, header: IncrementHeader) -> None:
        for name, count in header["counts"].items():
            if name not in self._writers or self._writers[name].count() != count:
                raise NotApplicable(f"{name} does not have the {counted(count, 'rows')} that it had")


def _increments(among: list[ChainFile], last: int | None = None) -> _Increments:
    for done, part in enumerate(among):
        progress.report("applying increments", done, len(among))
        for header, lines in part.increments():
            if last is not None and header["number"] > last:
                return
            yield header, lines


def _for_salvage(target: Target) -> None:
    apply.mark_search_stale(target)
    if is_store(target.schema) and META in target.schema.tables and search.BASE not in target.schema.entries:
        # The key describes search indexes that a lean snapshot does not have.
        target.connection.execute(f"DELETE FROM {META} WHERE key = ?", (LAYOUT_KEY,))
