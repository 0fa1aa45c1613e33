"""Applies what the backups know of their own rows. A row in doubt is taken from before its suspect change where that
can be told, and is named otherwise."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from ...catalog.past import doubts
from ...catalog.past.formats import Doubt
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
    remaining: list[Doubt] = []
    for source in sources.opened():
        is_authority = source is sources.base or sources.is_past(source) or sources.is_branch(source)
        for doubt in (each for each in source.earlier.doubts if not each["rows"]):
            concerned = [
                each for name, each in outputs.items() if doubt["table"] in ("", name) and not each.account.dropped
            ]
            if doubt["kind"] == doubts.CONTRADICTED:
                flagged = [_settle_changes(each, source, doubt, is_authority=is_authority) for each in concerned]
                remaining += [doubt] if any(flagged) else []
            elif is_authority:
                remaining.append(doubt)
                for each in concerned:
                    each.account.unnamed = None
    if sources.base.is_store:
        remaining += _settle_altered(outputs[MESSAGES], sources, is_searched)
    return list(dict.fromkeys(map(doubts.in_words, remaining)))


def _settle_changes(output: TableOutput, source: Source, doubt: Doubt, *, is_authority: bool) -> bool:
    """A row that has become just what it was before is the mark of a lost write. Returns True if any row is named."""
    name, account, is_flagged = output.table.name, output.account, False
    for place in source.earlier.changed(name, doubt) if name in source.schema.tables else ():
        rowid = 0 if output.table.without_rowid else place[0]
        versions = [_laid_out(output, each) for each in _versions(source, name, place)]
        key = output.table.key_of(rowid, versions[-1])
        current = output.writer.get(key)
        own = [each for each in versions if output.table.key_of(rowid, each) == key]
        best = own[1] if own[0] in own[2:] else own[0]
        if current and current != best and current in own:
            _replace(output, source, Row(rowid, current, b""), best)
            account.partial.discard(key)
        elif not is_authority:
            continue
        is_flagged = True
        (account.outdated if current else account.lost).add(key)
    return is_flagged


def _settle_altered(messages: TableOutput, sources: SourceSet, is_searched: bool) -> list[Doubt]:
    """Returns the doubts about the messages that are named."""
    origins = (each.origin.get("altered", ()) for each in sources.candidates if each.origin)
    known = [each for found in (*origins, *(source.earlier.doubts for source in sources.opened())) for each in found]
    account, named = messages.account, {}
    for doubt in known:
        for text, checksum in doubt["rows"].items():
            rowid = int(text)
            current = messages.writer.get((rowid,))
            # Search has judged the live store's text, and a change that search has too was an edit.
            is_judged = is_searched and doubt["kind"] == doubts.REWRITTEN and rowid not in account.from_older
            if not current or is_judged or doubts.checksum(messages.named(current)) != checksum:
                continue
            source, before = next(_before(sources, rowid, checksum), (None, None))
            if source and before:
                said = {
                    name: before[name] for name in WHAT_WAS_SAID if name in before and name in messages.table.position
                }
                _replace(messages, source, Row(rowid, current, b""), list({**messages.named(current), **said}.values()))
            # Hermes never makes such a change, so the earlier version is then the true one.
            if not (before and doubt["kind"] == doubts.ALTERED):
                (account.outdated if before else account.partial).add((rowid,))
                named[text] = checksum
    return doubts.only(known, named.items())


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
