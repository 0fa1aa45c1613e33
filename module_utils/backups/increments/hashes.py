"""Hashes of a store's leaves and rows. They stand in for an earlier state, of which no copy is at hand."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ...host import files
from ...sqlitefile.pages import PageFile
from ...writer.connection import connect, uri

# A value of this length gets a hash of its own, so that it need not be stored again when its neighbour changes.
LONG = 64

_DIGEST = 8
_TABLES = """
CREATE TABLE IF NOT EXISTS {0}.leaves (
    page INTEGER PRIMARY KEY, name TEXT, low INTEGER, high INTEGER, count INTEGER, overflow BLOB, digest BLOB);
CREATE TABLE IF NOT EXISTS {0}.rows (
    name TEXT, key, page INTEGER, digest BLOB, parts BLOB, {1} PRIMARY KEY (name, key)) {2};
CREATE INDEX IF NOT EXISTS {0}.rows_by_page ON rows (page);
"""
# Rows that were noted while their table was damaged. They are on no known leaf, so each sweep looks for them.
_NO_PAGE = 0


class KnownLeaf(NamedTuple):
    page: int
    name: str
    low: int  # the rowids that its parent assigns to it
    high: int
    rows: int
    overflow: bytes  # the numbers of its rows' overflow pages
    digest: bytes


class RowHash(NamedTuple):
    digest: bytes
    parts: bytes  # for each value with a hash of its own: its column, its length and that hash

    def by_column(self) -> dict[int, bytes]:
        size = 2 + 4 + _DIGEST
        parts = (self.parts[at : at + size] for at in range(0, len(self.parts), size))
        return {int.from_bytes(part[:2], "big"): part[2:] for part in parts}


def of_leaf(pages: PageFile, number: int, overflow: bytes) -> bytes:
    digest = hashlib.sha1(pages.page(number), usedforsecurity=False)
    for page in array("I", overflow):
        digest.update(pages.page(page))
    return digest.digest()[:_DIGEST]


def of_row(values: list[Any], watched: frozenset[int]) -> RowHash:
    """Hashes values and not the record, which can differ for equal rows. `watched` columns get their own hashes."""
    short, parts = list(values), b""
    for at, value in enumerate(values):
        if value is not None and (at in watched or (isinstance(value, (str, bytes)) and len(value) >= LONG)):
            raw = value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else b"%r" % value
            parts += at.to_bytes(2, "big") + len(raw).to_bytes(4, "big") + _digest(raw, type(value).__name__.encode())
            short[at] = None
        elif isinstance(value, bytes):
            short[at] = (type(value).__name__, value.hex())
    return RowHash(_digest(ascii(short).encode(), parts), parts)


def same_length(one: bytes, other: bytes) -> bool:
    """Compares two entries of `RowHash.by_column`."""
    return one[:4] == other[:4]


def _digest(data: bytes, more: bytes) -> bytes:
    digest = hashlib.sha1(data, usedforsecurity=False)
    digest.update(more)
    return digest.digest()[:_DIGEST]


class Hashes:
    """The hashes on disk, and beside them what a sweep has seen so far. Only `adopt` changes the former. It is not
    atomic, so whoever keeps the file must keep a checksum of it."""

    def __init__(self, path: str, scratch_file: str) -> None:
        files.create(scratch_file).close()
        if not files.exists(path):
            files.create(path).close()
        self._db = connect(path, disposable=True)
        self._db.execute("ATTACH ? AS seen", (uri(scratch_file),))
        for name in ("main", "seen"):
            self._db.executescript(
                f"PRAGMA {name}.journal_mode = OFF; PRAGMA {name}.synchronous = OFF; PRAGMA {name}.cache_size = -8192"
            )
        self._db.executescript(
            "PRAGMA main.page_size = 1024;"
            + _TABLES.format("main", "", "WITHOUT ROWID")
            + _TABLES.format("seen", "is_new, alteration, line BLOB,", "")
            + "CREATE TABLE seen.stale (page INTEGER PRIMARY KEY); BEGIN"
        )

    def close(self) -> None:
        self._db.close()

    def leaves(self, after: int) -> Iterator[tuple[int, str, int, int, bytes, bytes]]:
        """In the file's order, which is quickest to read."""
        query = "SELECT page, name, low, high, overflow, digest FROM main.leaves WHERE page > ? ORDER BY page"
        return self._db.execute(query, (after,))

    def row(self, name: str, key: int | str) -> RowHash | None:
        found = self._db.execute("SELECT digest, parts FROM main.rows WHERE name = ? AND key = ?", (name, key))
        return next((RowHash(*each) for each in found), None)

    def see_leaf(self, leaf: KnownLeaf) -> None:
        """Call this before `see_row` for its rows."""
        self._db.execute("DELETE FROM seen.rows WHERE page = ?", (leaf.page,))
        self._db.execute("REPLACE INTO seen.leaves VALUES (?, ?, ?, ?, ?, ?, ?)", leaf)

    def see_row(
        self, leaf: KnownLeaf, key: int | str, hashed: RowHash, is_new: bool, alteration: str | None, line: bytes | None
    ) -> None:
        """`line` is the row's edit, or None if the row is as it was."""
        row = (leaf.name, key, leaf.page, *hashed, is_new, alteration, line)
        self._db.execute("REPLACE INTO seen.rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def forget_seen(self) -> None:
        self._db.execute("DELETE FROM seen.leaves")
        self._db.execute("DELETE FROM seen.rows")

    def settle(self, in_use: bytearray) -> None:
        """Ends a sweep. `in_use` is true for each page that is a leaf of a table now."""

        def unused(schema: str) -> list[tuple[int]]:
            pages = self._db.execute(f"SELECT page FROM {schema}.leaves")
            return [each for each in pages if each[0] >= len(in_use) or not in_use[each[0]]]

        outdated = unused("seen")
        for table in ("rows", "leaves"):
            self._db.executemany(f"DELETE FROM seen.{table} WHERE page = ?", outdated)
        self._db.execute("DELETE FROM seen.stale")
        self._db.executemany("INSERT INTO seen.stale VALUES (?)", [(_NO_PAGE,), *unused("main")])
        self._db.execute("INSERT OR IGNORE INTO seen.stale SELECT page FROM seen.leaves")

    def counts(self) -> dict[str, int]:
        query = """SELECT name, sum(count) FROM (
            SELECT name, count FROM main.leaves WHERE page NOT IN seen.stale
            UNION ALL SELECT name, count FROM seen.leaves
        ) GROUP BY name"""
        return dict(self._db.execute(query))

    def gone(self) -> Iterator[tuple[str, int | str]]:
        """Yields the table and key of each row that was on a leaf that changed, and was not seen on any."""
        return self._db.execute(
            "SELECT name, key FROM main.rows AS old WHERE page IN seen.stale "
            "AND NOT EXISTS (SELECT 1 FROM seen.rows AS new WHERE new.name = old.name AND new.key = old.key)"
        )

    def lines(self, held: Collection[str]) -> Iterator[bytes]:
        """Of the `held` tables, only the new rows are given."""
        query = "SELECT name, is_new, line FROM seen.rows WHERE line NOTNULL ORDER BY rowid"
        return (line for name, is_new, line in self._db.execute(query) if is_new or name not in held)

    def has_new_rows_up_to(self, name: str, rowid: int) -> bool:
        query = "SELECT 1 FROM seen.rows WHERE name = ? AND key <= ? AND is_new"
        return bool(self._db.execute(query, (name, rowid)).fetchone())

    def alterations(self) -> Iterable[tuple[int, str]]:
        return self._db.execute("SELECT key, alteration FROM seen.rows WHERE alteration NOTNULL ORDER BY rowid")

    def adopt(self, held: Collection[str]) -> None:
        """Makes what was seen the earlier state. In a `held` table, only new rows are taken over."""
        execute, names = self._db.execute, tuple(held)
        is_held = f"name IN ({', '.join('?' * len(names))})"
        execute(f"DELETE FROM main.rows WHERE page IN seen.stale AND NOT {is_held}", names)
        execute(f"DELETE FROM main.leaves WHERE page IN seen.stale AND NOT {is_held}", names)
        execute(
            f"REPLACE INTO main.rows SELECT name, key, page, digest, parts FROM seen.rows WHERE NOT {is_held}", names
        )
        execute(f"REPLACE INTO main.leaves SELECT * FROM seen.leaves WHERE NOT {is_held}", names)
        if names:
            new = f"SELECT name, key, {_NO_PAGE}, digest, parts FROM seen.rows WHERE is_new AND {is_held}"
            execute(f"REPLACE INTO main.rows {new}", names)
        execute("COMMIT")
