"""Coverage-guided fuzzing of the parsers: ./dev fuzz [libFuzzer options].

The first byte of an input picks the parser. Any exception but the two that mean "not readable" is a
crash, and so is an input that takes over 10 s or 512 MB.
"""

from __future__ import annotations

import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import atheris

from testbed.hermes import REPO

with atheris.instrument_imports():
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Unreadable
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import btree, record
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.rows import rows_on

PAGE_SIZE = 512
RECORD, PAGE, FILE, WAL, JOURNAL = range(5)
CONTENT = """
CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT, t TEXT NOT NULL, r REAL DEFAULT 1); CREATE INDEX i ON a (t);
CREATE TABLE w (k TEXT PRIMARY KEY, v) WITHOUT ROWID;
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 14)
INSERT INTO a SELECT i, hex(zeroblob(iif(i = 3, 600, 20))) || i, i / 3.0 FROM n;
INSERT INTO w SELECT id, x'00ff' FROM a; DELETE FROM a WHERE id BETWEEN 5 AND 9;
"""


def read_record(data: bytes) -> None:
    for encoding in ("utf-8", "utf-16-le"):
        with suppress(record.MalformedRecord):
            record.decode(data, encoding)
            record.has_zero_run(data)
        with suppress(record.MalformedRecord):
            record.decode_torn(data[: len(data) // 2], len(data), encoding)


def read_page(data: bytes) -> None:
    for node in (btree.parse(data, 1, PAGE_SIZE), btree.parse(data, 2, PAGE_SIZE), btree.carve(data, 2, PAGE_SIZE)):
        for cell in node.cells if node else ():
            read_record(node.local_payload(cell))


def read_file(path: Path) -> None:
    with suppress(Unreadable), PageFile(str(path)) as pages:
        database = Database(pages)
        list(database.survey.unclaimed())
        list(map(pages.version, pages.earlier_versions()))
        for table in database.schema.tables.values():
            database.edge_rows(table.name, last=True)
            for leaf in database.survey.trees[table.name].leaves:
                list(rows_on(database.survey, pages.node(leaf.page), table))


def seeds(folder: Path) -> tuple[bytes, list[bytes]]:
    """A sound database, and one sound input for each parser."""
    path = folder / "seed.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"PRAGMA page_size = {PAGE_SIZE}; {CONTENT}")
        main = path.read_bytes()
        # Without syncs a journal is hot from its first byte.
        db.executescript("PRAGMA synchronous = OFF; BEGIN; UPDATE a SET r = 0")
        journal = Path(f"{path}-journal").read_bytes()
        db.rollback()
        db.executescript("PRAGMA journal_mode = WAL; UPDATE a SET r = 2; DELETE FROM w; DELETE FROM a WHERE id = 3")
        log = Path(f"{path}-wal").read_bytes()
    pages = [bytes([PAGE]) + main[at : at + PAGE_SIZE] for at in range(0, len(main), PAGE_SIZE)]
    others = {RECORD: b"\x05\x01\x07\x13\x0e\x09" + bytes(8) + b"abc\xff", FILE: main, WAL: log, JOURNAL: journal}
    return main, [*pages, *(bytes([parser]) + data for parser, data in others.items())]


def main() -> None:
    corpus = REPO / ".cache" / "fuzz"
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sound, inputs = seeds(Path(scratch))
        for number, data in enumerate(inputs):
            (corpus / f"seed-{number}").write_bytes(data)

        def run(data: bytes) -> None:
            parser, data = sum(data[:1]) % 5, data[1:]
            if parser in (RECORD, PAGE):
                (read_record if parser == RECORD else read_page)(data[:PAGE_SIZE] if parser == PAGE else data)
                return
            path = Path(scratch, f"{parser}.db")
            path.write_bytes(data if parser == FILE else sound)
            if parser != FILE:
                Path(f"{path}{'-wal' if parser == WAL else '-journal'}").write_bytes(data)
            read_file(path)

        limits = [
            "-max_total_time=1200",
            "-timeout=10",
            "-rss_limit_mb=512",
            "-max_len=20000",
            f"-artifact_prefix={corpus}-",
        ]
        atheris.Setup([sys.argv[0], *limits, *sys.argv[1:], str(corpus)], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
