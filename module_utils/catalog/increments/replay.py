"""Makes the store of an increment's time: it unpacks the chain's snapshot, and applies the increments to that."""

from __future__ import annotations

from collections.abc import Iterator

from ... import progress
from ...errors import Unreadable
from ...hermes import search
from ...hermes.tables import LAYOUT_KEY, META, is_store
from ...host.records import BadRecord
from ...sqlitefile.schema import SEQUENCE
from ...text import counted
from ...writer import apply, checks, edits
from ...writer.apply import NotApplicable, Target
from ...writer.connection import REFUSALS
from ...writer.table_writer import TableWriter
from .. import archives
from ..snapshots import manifests
from ..sources import Made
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


def make(name: str, scratch: str) -> Made | None:
    """Makes the file for a name that `Chain.source` gave. Returns None for any other name."""
    found = chains.named(name)
    if not found:
        return None
    chain, number = found
    with chains.reading(chain.snapshots):
        links = chain.links()
        if number is not None:
            return _as_of(chain, links, number, scratch)
        if links.whole and not links.gaps:
            try:
                made = _as_of(chain, links, links.whole[-1].last, scratch)
                return made._replace(certain_until=chain.certain_until(links))
            except BrokenChain as error:
                links = Links([], [Gap(1, 0, chain.ends_at, error.reason)], links.whole)
        return _past_gaps(chain, links, scratch)


def _as_of(chain: Chain, links: Links, number: int, scratch: str) -> Made:
    if links.gaps and links.gaps[0].first <= number:
        raise BrokenChain(chain.source(number), links.gaps[0].reason)
    if number > (links.whole[-1].last if links.whole else 0):
        raise BrokenChain(chain.source(number), "there is no such increment")
    path, _ = archives.fetch(chain.snapshot, scratch)
    applied = onto(path, _follows(chain), links.whole, number, chain.source(number))
    notes = [f"It is the snapshot {chain.snapshot} with {counted(len(applied), 'increments')}."]
    if applied and applied[-1]["state"] == parts.MIXED:
        notes.append("Hermes wrote while the last was taken, so a change to an old row just then may be missing.")
    sound = [each["taken_at"] for each in applied if each["state"] != parts.DAMAGED]
    return Made(path, notes, sound[-1] if sound else None)


def onto(path: str, follows: str, whole: list[ChainFile], last: int, name: str = "The chain") -> list[IncrementHeader]:
    """Applies increments up to the number `last` to the unpacked snapshot whose checksum is `follows`."""
    with apply.editing(path) as target:
        applied, misfit = _apply(follows, target, _increments(whole, last))
        if misfit:
            raise BrokenChain(name, misfit)
        _for_salvage(target)
    return applied


def all_onto(path: str, chain: Chain) -> None:
    """Applies the increments up to the first gap, and leaves the file as the live store was."""
    with apply.editing(path) as target:
        _, misfit = _apply(_follows(chain), target, _increments(chain.links().whole))
        if misfit:
            raise BrokenChain(chain.source(), misfit)


def _follows(chain: Chain) -> str:
    return chain.manifest["sha256"] if chain.manifest else ""


def _past_gaps(chain: Chain, links: Links, scratch: str) -> Made:
    """Gives all the rows that can be had. A snapshot from after the gap has those that the gap held."""
    gap = links.gaps[0] if links.gaps else Gap(1, 0, 0, "it has no increment yet")
    ours = manifests.read_all(chain.snapshots, chain.store)
    since = gap.since if gap.first else 0
    start = manifests.newest(each for each in ours if since <= manifests.taken_at(each) <= chain.ends_at)
    start = start or (chain.manifest if gap.first else None)
    if chain.is_too_new or not start:
        raise BrokenChain(chain.source(), gap.reason)
    path, _ = archives.fetch(start["snapshot"], scratch)
    since = manifests.taken_at(start) if start["snapshot"] != chain.snapshot else 0
    with apply.editing(path) as target:
        applied, misfit = _apply("", target, _increments(links.whole + links.beyond), since=since, gap=gap.first)
        _for_salvage(target)
    reasons = dict.fromkeys(filter(None, (*(each.reason for each in links.gaps), misfit)))
    notes = [f"Part of it cannot be used: {reason}." for reason in reasons]
    notes.append(
        f"It is the snapshot {start['snapshot']} with the {counted(len(applied), 'increments')} that are left."
    )
    return Made(path, notes, max(chain.certain_until(links) or 0, manifests.taken_at(start)))


def _apply(
    follows: str, target: Target, increments: _Increments, *, since: float = 0, gap: int | None = None
) -> tuple[list[IncrementHeader], str | None]:
    """Applies those taken after `since`. Returns their headers, and why it stopped early if it did. `gap` is the number
    of the first that is missing."""
    (connection, schema), is_exact, misfit = target, gap is None, None
    writers = {name: TableWriter(connection, edits.keyed_by_place(table)) for name, table in schema.tables.items()}
    has_counters, applied = SEQUENCE in schema.tables, []
    counters = dict(connection.execute(f"SELECT name, seq FROM {SEQUENCE}")) if has_counters else {}
    try:
        for header, lines in increments:
            if is_exact and not follows.startswith(header["snapshot"]):
                raise NotApplicable("it follows another snapshot")
            if header["taken_at"] > since:
                apply.write(
                    filter(None, (edits.from_line(line, schema) for line in lines)),
                    writers,
                    skip_misfits=not is_exact or header["state"] == parts.DAMAGED,
                )
                applied.append(header)
                # Salvage takes a row below the counter that a copy lacks for deleted. After a gap it may not be.
                if gap is None or header["number"] < gap:
                    counters.update(header["sequences"])
        if is_exact and applied and applied[-1]["state"] == parts.EXACT:
            _require_counts(applied[-1], writers)
    except (NotApplicable, BadRecord, *REFUSALS) as error:
        misfit = f"its increments do not fit together ({checks.said(error)})"
    if has_counters:
        connection.execute(f"DELETE FROM {SEQUENCE}")
        connection.executemany(f"INSERT INTO {SEQUENCE} VALUES (?, ?)", counters.items())
    return applied, misfit


def _increments(among: list[ChainFile], last: int | None = None) -> _Increments:
    for done, part in enumerate(among):
        progress.report("applying increments", done, len(among))
        for header, lines in part.increments():
            if last is not None and header["number"] > last:
                return
            yield header, lines


def _require_counts(header: IncrementHeader, writers: dict[str, TableWriter]) -> None:
    for name, count in header["counts"].items():
        if name not in writers or writers[name].count() != count:
            raise NotApplicable(f"{name} does not have the {counted(count, 'rows')} that it had")


def _for_salvage(target: Target) -> None:
    apply.mark_search_stale(target)
    if is_store(target.schema) and META in target.schema.tables and search.BASE not in target.schema.entries:
        # The key describes search indexes that a lean snapshot does not have.
        target.connection.execute(f"DELETE FROM {META} WHERE key = ?", (LAYOUT_KEY,))
