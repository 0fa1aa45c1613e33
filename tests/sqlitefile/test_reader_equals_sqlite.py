"""On sound databases of any shape, the page reader and a salvage give just what SQLite gives."""

import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.record import RawText
from hypothesis import given
from hypothesis import strategies as st

from tests.support.oddities import examined
from tests.support.stores import salvage

TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
VALUES = st.one_of(
    st.none(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-300, 300),
    st.floats(allow_nan=False),
    TEXT,
    st.binary(max_size=12),
    st.tuples(st.sampled_from(("a", "é😀", b"\0\1")), st.integers(100, 9000)).map(lambda pair: pair[0] * pair[1]),
)
TABLES = st.fixed_dictionaries(
    {
        "types": st.lists(
            st.sampled_from(("", "TEXT", "INTEGER", "REAL", "BLOB", "DECIMAL(9, 2)")), min_size=3, max_size=3
        ),
        "key": st.sampled_from(
            (
                ")",
                ", PRIMARY KEY (c2, c0))",
                ", PRIMARY KEY (c2 DESC, c0)) WITHOUT ROWID",
                ", id INTEGER PRIMARY KEY)",
                ", twice AS (c0 || c0), kept AS (typeof(c1)) STORED)",
            )
        ),
        "index": st.sampled_from((None, "(c1)", "(c2 DESC, c0)", "(length(c0), c1) WHERE c1 NOTNULL")),
        "rows": st.lists(st.tuples(VALUES, VALUES, VALUES), max_size=12),
        "doublings": st.integers(0, 5),
        "added": st.sampled_from((None, "TEXT DEFAULT 5", "REAL NOT NULL DEFAULT -1", "")),
    }
)
FILES = st.fixed_dictionaries(
    {
        "page_size": st.sampled_from((512, 1024, 4096, 65536)),
        "encoding": st.sampled_from(("'UTF-8'", "'UTF-16le'", "'UTF-16be'")),
        "auto_vacuum": st.sampled_from((0, 1, 2)),
        "journal_mode": st.sampled_from(("DELETE", "WAL")),
    }
)


def fill(db, name, table):
    columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(table["types"]))
    db.execute(f"CREATE TABLE {name} ({columns}{table['key']}")
    if table["index"]:
        db.execute(f"CREATE INDEX {name}_index ON {name} {table['index']}")
    db.executemany(f"INSERT OR IGNORE INTO {name} (c0, c1, c2) VALUES (?, ?, ?)", table["rows"])
    for step in range(table["doublings"]):
        db.execute(
            f"INSERT OR IGNORE INTO {name} (c0, c1, c2) SELECT c0, c1, hex(c2 || {step}) FROM {name} "
            "WHERE length(hex(c2)) < 900"
        )
    db.execute(f"DELETE FROM {name} WHERE length(hex(c2)) % 7 = 3")
    if table["added"] is not None:
        db.execute(f"ALTER TABLE {name} ADD later {table['added']}")


def exactly(db, name, columns):
    """Each value's type and bytes."""
    selected = ", ".join(
        f"typeof({column}), iif(typeof({column}) = 'real', {column}, hex({column}))" for column in columns
    )
    return sorted(db.execute(f"SELECT {selected} FROM {name}").fetchall(), key=repr)


def comparable(value, encoding):
    if isinstance(value, RawText):
        return value.decode(encoding, "replace")
    return float(value) if isinstance(value, int) else value


@pytest.mark.slow
@given(FILES, st.lists(TABLES, min_size=1, max_size=3))
def test_sound_databases(pragmas, tables):
    with tempfile.TemporaryDirectory() as folder:
        original, path = Path(folder, "original.db"), Path(folder, "copy.db")
        with closing(sqlite3.connect(original, isolation_level=None)) as db:
            db.executescript(
                "".join(f"PRAGMA {name} = {value};" for name, value in {**pragmas, "synchronous": 0}.items())
            )
            for number, table in enumerate(tables):
                fill(db, f"t{number}", table)
            # While it is open, so that in WAL mode the rows are in the WAL.
            for suffix in ("", "-wal") if pragmas["journal_mode"] == "WAL" else ("",):
                shutil.copy(f"{original}{suffix}", f"{path}{suffix}")
        output, report = salvage(path)
        with (
            closing(sqlite3.connect(original)) as db,
            closing(sqlite3.connect(output)) as new,
            PageFile(str(path)) as pages,
        ):
            database = Database(pages)
            assert (database.schema_intact, database.survey.faults, list(database.survey.unclaimed())) == (True, [], [])
            for name, table in database.schema.tables.items():
                read = [
                    tuple(comparable(value, pages.header.encoding) for value in row.values)
                    for row in database.small_table(name)
                ]
                expected = [
                    tuple(comparable(value, "") for value in row)
                    for row in db.execute(f"SELECT {', '.join(table.position)} FROM {name}")
                ]
                assert Counter(read) == Counter(expected)
                assert exactly(new, name, table.position) == exactly(db, name, table.position)
                assert report["tables"][name]["lost_keys"] == []
            for name in pragmas:
                assert new.execute(f"PRAGMA {name}").fetchall() == db.execute(f"PRAGMA {name}").fetchall()
        assert examined(path, as_hermes=True)["findings"] == []
