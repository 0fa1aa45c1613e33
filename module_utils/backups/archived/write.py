"""Writes an archive, and rewrites one without some conversations. It runs as the Hermes user."""

from __future__ import annotations

import hashlib
import marshal
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from ... import progress
from ...catalog.archived import shelf
from ...catalog.archived.formats import FOLDER, FORMAT, RECORD, ArchivedConversation, ArchiveRecord
from ...catalog.archived.shelf import Archive
from ...errors import StatedbError
from ...hermes import tables
from ...host import disk, files
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import RawText
from ...writer import belonging, checks
from ...writer.apply import Target
from ...writer.blueprint import Blueprint
from ...writer.builder import Builder
from ...writer.connection import REFUSALS, attached, connect
from ...writer.table_writer import TableWriter
from ..snapshots.image import pack

Conversations = Mapping[str, ArchivedConversation]


def draft(source: str, wanted: Conversations, present: shelf.Shelf, store: str, before: float, folder: str) -> Archive:
    """Makes a new archive in `folder` of some conversations of `source`, which is a copy of ours."""
    number = max((each.record["number"] for each in present.all), default=0) + len(present.unread) + 1
    now = time.time()
    record = ArchiveRecord(
        format=FORMAT,
        name=f"{number:04d}-{time.strftime('%Y%m%d', time.gmtime(now))}-{os.urandom(3).hex()}",
        number=number,
        revision=1,
        store=store,
        archived_at=now,
        ended_before=before,
        size=0,
        sha256="",
        counts={},
        conversations=dict(wanted),
    )
    return _write(source, record, folder)


def shelve(drafted: Archive, snapshots: str) -> Archive:
    """Copies an archive to its place, where it appears whole or not at all. One of the same name gives way."""
    top = os.path.join(snapshots, FOLDER)
    placed = Archive(os.path.join(top, drafted.record["name"]), drafted.record)
    files.make_folder(top)
    disk.require(top, drafted.record["size"], "an archive")
    with disk.scratch(top) as scratch:
        copy = Archive(os.path.join(scratch, "new"), drafted.record)
        files.make_folder(copy.folder)
        files.copy(drafted.path, copy.path)
        files.write_json(os.path.join(copy.folder, RECORD), copy.record)
        files.sync_tree(copy.folder)
        _forget_cached(copy.path)
        if copy.problem() or files.json_bytes(shelf.read(copy.folder).record) != files.json_bytes(copy.record):
            raise _not_read_back()
        if not files.exists(placed.folder):
            files.rename(copy.folder, placed.folder)
            return placed
        files.rename(copy.path, placed.path)
        files.rename(os.path.join(copy.folder, RECORD), os.path.join(placed.folder, RECORD))
    _tidy(placed)
    return placed


def drop(archive: Archive, ids: Collection[str], scratch: str) -> bool:
    """Returns False if it has none of these conversations. An archive that is emptied stays, so that its copies
    elsewhere are seen to be outdated."""
    gone = set(ids)
    kept = {name: each for name, each in archive.record["conversations"].items() if name not in gone}
    is_needed = len(kept) < len(archive.record["conversations"])
    if is_needed:
        with disk.scratch(scratch) as work:
            source = archive.unpacked(work)
            with closing(connect(source, disposable=True)) as connection:
                belonging.remove(Target(connection, schema_of(source)), gone)
            kept = {name: (*each[:3], None if each[3] in gone else each[3]) for name, each in kept.items()}
            record: ArchiveRecord = {**archive.record, "conversations": kept}
            record["revision"] += 1
            archive = shelve(_write(source, record, work), archive.snapshots)
        archive.note_left(archive.left())
    disk.sweep(os.path.dirname(archive.folder))
    _tidy(archive)
    return is_needed


def has_the_same(archive: Archive, source: str, ids: Collection[str], scratch: str) -> bool:
    """Whether these conversations read back from the archive just as `source` has them."""
    with disk.scratch(scratch) as work:
        return not archive.problem() and _digest(archive.unpacked(work), ids) == _digest(source, ids)


def _write(source: str, record: ArchiveRecord, folder: str) -> Archive:
    ids, plain = record["conversations"].keys(), os.path.join(folder, "plain.db")
    progress.report("writing the archive")
    files.make_folder(folder)
    counts = _cut_out(source, ids, plain)
    pack(plain, plain + ".gz")  # this unpacks it again, and compares the bytes
    progress.report("reading the archive back")
    if _digest(plain, ids) != _digest(source, ids):
        raise _not_read_back()
    files.remove(plain)
    size, checksum = files.size(plain + ".gz"), files.sha256(plain + ".gz")
    made = Archive(folder, {**record, "counts": counts, "size": size, "sha256": checksum})
    files.publish(plain + ".gz", made.path)
    files.write_json(os.path.join(folder, RECORD), made.record)
    return made


def _cut_out(source: str, ids: Collection[str], target: str) -> dict[str, int]:
    """The result is a store without search, so that any SQLite, and any release of statedb, can read it."""
    with PageFile(source) as pages:
        database = Database(pages)
        schema, header, sequences = database.schema, pages.header, database.counters() or {}
    with closing(Builder(target, Blueprint(schema), header)) as builder:
        with attached(builder.connection, source) as other:
            wanted = _rows_of(Target(builder.connection, schema), ids, other)
            wanted.update({tables.VERSION: "1", tables.META: f"key = '{tables.IDENTITY_KEY}'"})
            counts = {name: each.copy_from(other, wanted.get(name, "0")) for name, each in builder.writers.items()}
        builder.index_rows()
        builder.finish(sequences, for_use=False)
        try:
            if checks.integrity_of_all(builder.connection, schema):
                raise _not_read_back()
        except REFUSALS:
            raise _not_read_back() from None
    return {name: count for name, count in counts.items() if count and name not in belonging.OF_THE_STORE}


def _rows_of(store: Target, ids: Collection[str], database: str = "main") -> belonging.Conditions:
    owned = {name: each for name, each in belonging.of(store, ids, database).items() if name not in tables.LEASES}
    return {**owned, **belonging.prompts(store.schema, owned[tables.SESSIONS], database)}


def _digest(path: str, ids: Collection[str]) -> int:
    """The same rows give the same number in any order."""
    with closing(connect(path)) as connection:
        hashed = (hashlib.sha256(each).digest() for each in _rows(Target(connection, schema_of(path)), ids))
        return sum(int.from_bytes(each, "big") for each in hashed)


def _rows(store: Target, ids: Collection[str]) -> Iterator[bytes]:
    for name, condition in _rows_of(store, ids).items():
        table = store.schema.tables[name]
        layout = ascii((name, list(table.position))).encode()
        for _, row in TableWriter(store.connection, table).where(condition):
            # Later versions of marshal write a value by how many references it has.
            yield layout + marshal.dumps([(bytes(each),) if type(each) is RawText else each for each in row], 2)


def _forget_cached(path: str) -> None:
    """The next read then comes from the disk."""
    if hasattr(os, "posix_fadvise"):
        with files.closing(os.open(path, os.O_RDONLY)) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def _tidy(archive: Archive) -> None:
    """Removes the file of an earlier revision."""
    for path in (os.path.join(archive.folder, each) for each in files.names_in(archive.folder)):
        if path.endswith(shelf.SUFFIX) and path != archive.path and not archive.problem():
            files.remove(path)


def _not_read_back() -> StatedbError:
    return StatedbError(
        "The archive does not read back as it was written, and was not kept. Check this host's disk and memory.",
        code="bad_write",
    )
