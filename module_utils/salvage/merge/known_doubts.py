"""Applies what the backups know of their own rows. A row in doubt is taken from before its suspect change where that
can be told, and is named otherwise."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from ...catalog.past import doubts
from ...catalog.past.formats import Doubt
from ...hermes import search
from ...hermes.tables import MESSAGES, WHAT_WAS_SAID
from ...sqlitefile.record import Named
from ...sqlitefile.rows import Row
from ...writer.table_writer import Key
from ..read.source import Source
from ..sources.source_set import SourceSet
from .table_output import TableOutput

SUSPECT = "a backup has an earlier version, and the change to this one looks like damage"


def settle(outputs: dict[str, TableOutput], sources: SourceSet, *, is_searched: bool) -> list[str]:
    """`is_searched` means that the live store's search vouches for its text. Returns the doubts that remain."""
    remaining, said = list[Doubt](), []
    for source in sources.opened():
        is_authority = source is sources.base or sources.is_past(source) or sources.is_branch(source)
        for doubt in (each for each in source.earlier.doubts if not each["rows"]):
            concerned = [
                each for name, each in outputs.items() if doubt["table"] in ("", name) and not each.account.dropped
            ]
            if doubt["kind"] == doubts.CONTRADICTED:
                flagged = [_settle_changes(each, source, doubt, is_authority=is_authority) for each in concerned]
                remaining += [doubt] if any(flagged) else []
            elif doubt["kind"] == doubts.MISMATCHED:
                for each in (each for each in concerned if each.account.rows_by_source[source.label]):
                    each.account.unnamed = None
                    said.append(f"{source.label} {doubts.in_words(doubt)}")
            elif is_authority:
                remaining.append(doubt)
                for each in concerned:
                    each.account.unnamed = None
    if sources.base.is_store:
        remaining += _settle_altered(outputs[MESSAGES], sources, is_searched)
    return list(dict.fromkeys([*said, *map(doubts.in_words, remaining)]))


def _settle_changes(output: TableOutput, source: Source, doubt: Doubt, *, is_authority: bool) -> bool:
    """A row that has become just what it was before is the mark of a lost write. Returns True if any row is named."""
    name, account, is_flagged = output.table.name, output.account, False
    for place in source.earlier.changed(name, doubt) if name in source.schema.tables else ():
        rowid = 0 if output.table.without_rowid else place[0]
        versions = [_laid_out(output, each) for each in _versions(source, name, place)]
        key = output.table.key_of(rowid, versions[-1])
        current = output.writer.get(key)
        own = [each for each in versions if output.table.key_of(rowid, each) == key]
        sound = [each for each in own if not any(map(doubts.has_zeros, each))] or own
        best = sound[1] if sound[0] in sound[2:] else sound[0]
        if current and current != best and current in own and not _is_mended(output, rowid, current, best):
            _replace(output, source, Row(rowid, current, b""), best)
            account.partial.discard(key)
        elif not is_authority:
            continue
        is_flagged = True
        (account.outdated if current else account.lost).add(key)
    return is_flagged


def _is_mended(output: TableOutput, rowid: int, current: list[object], newest: list[object]) -> bool:
    """Whether an index has chosen this earlier version, and the newest differs by one flipped letter."""
    pairs = [(ours, theirs) for ours, theirs in zip(current, newest) if ours != theirs]
    ours, theirs = pairs[0]
    if not (rowid in output.account.from_older and len(pairs) == 1 and isinstance(ours, str)):
        return False
    return isinstance(theirs, str) and len(ours) == len(theirs) and sum(map(str.__ne__, ours, theirs)) == 1


def _settle_altered(messages: TableOutput, sources: SourceSet, is_searched: bool) -> list[Doubt]:
    """Returns the doubts about the messages that are named."""
    origins = (each.origin.get("altered", ()) for each in sources.candidates if each.origin)
    known = [each for found in (*origins, *(source.earlier.doubts for source in sources.opened())) for each in found]
    kinds = {row: each["kind"] for each in known for row in each["rows"].items()}
    account, named = messages.account, {}
    for text in dict.fromkeys(text for text, _ in kinds):
        rowid = int(text)
        current = messages.writer.get((rowid,))
        if not current:
            continue
        is_live, version = is_searched and rowid not in account.from_older, messages.named(current)
        suspect = {checksum: kind for (each, checksum), kind in kinds.items() if each == text}
        source, is_certain, is_undone = None, True, True
        while kind := suspect.pop(doubts.checksum(version), None):
            found, before = next(_before(sources, rowid, doubts.checksum(version)), (None, None))
            if is_live and _was_an_edit(kind, version, before):
                break
            # Hermes never makes a change of this kind, so the earlier version is then the true one.
            is_certain &= kind == doubts.ALTERED
            if not before:
                is_undone = False
                break
            said = {name: before[name] for name in WHAT_WAS_SAID if name in before and name in version}
            source, version = found, {**version, **said}
        if source:
            _replace(messages, source, Row(rowid, current, b""), list(version.values()))
        if not (is_certain and is_undone):
            (account.outdated if is_undone else account.partial).add((rowid,))
            named[text] = doubts.checksum(messages.named(current))
    return doubts.only(known, named.items())


def _was_an_edit(kind: str, message: Named, before: Named | None) -> bool:
    """For a message that search vouches for. A change that search has too was made by SQLite."""
    if kind != doubts.CHANGED or not before:
        return kind == doubts.REWRITTEN
    shared = (name for name in search.TEXT_COLUMNS if name in message and name in before)
    return any(search.indexed_words(message, name) != search.indexed_words(before, name) for name in shared)


def _before(sources: SourceSet, rowid: int, checksum: str) -> Iterator[tuple[Source, Named]]:
    """Yields what a message was before it got this checksum, from the backup that saw the change."""
    wanted = sources.older(
        lambda origin: any(str(rowid) in each["rows"] and each["after"] >= 0 for each in origin.get("altered", ()))
    )
    for source in (each for found in (sources.opened(), (source for source, _ in wanted)) for each in found):
        versions = _versions(source, MESSAGES, (rowid,)) if source.is_store else []
        for later, earlier in zip(versions, versions[1:]):
            if doubts.checksum(later) == checksum != doubts.checksum(earlier):
                yield source, earlier


def _versions(source: Source, name: str, place: Key) -> list[Named]:
    """Returns the row as the source has it, if it does, and then its earlier versions."""
    table = source.schema.tables[name]
    row = None if table.without_rowid else source.database.row(name, place[0])
    present = [dict(zip(table.position, row.values))] if row and row.values else []
    return present + source.earlier.of(source.schema, name, place)


def _laid_out(output: TableOutput, values: Named) -> list[object]:
    return [values.get(column.name, column.stand_in) for column in output.table.columns]


def _replace(output: TableOutput, source: Source, row: Row, values: list[object]) -> None:
    with suppress(sqlite3.IntegrityError):  # another row has its title now
        output.writer.update(output.table.key_of(row.rowid, row.values), values)
        output.set_aside(source.label, row, SUSPECT)
        output.account.from_older.add(row.rowid)
