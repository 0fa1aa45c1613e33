"""Any SQLite file can be salvaged, such as Hermes' kanban.db."""

import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import findings

from testbed import pages
from tests.support.oddities import examined
from tests.support.stores import column, destroy, query, run_sql, salvage, tree

BOARD = """
CREATE TABLE "cards; DROP TABLE ""tags" (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL UNIQUE ON CONFLICT REPLACE, due REAL CHECK (due > 0)
);
CREATE TABLE tags (name TEXT NOT NULL, card INTEGER, note TEXT, PRIMARY KEY (card, name)) WITHOUT ROWID;
CREATE VIRTUAL TABLE notes USING fts5(body);
CREATE VIRTUAL TABLE places USING rtree(id, west, east);
CREATE VIEW due AS SELECT due FROM "cards; DROP TABLE ""tags";
CREATE TABLE log (entry);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 900)
INSERT INTO "cards; DROP TABLE ""tags" SELECT i, 'Karte Nr. ' || i || ' für später', i + 0.5 FROM n;
INSERT INTO tags SELECT 'tag ' || (id % 7), id, title FROM "cards; DROP TABLE ""tags";
INSERT INTO notes SELECT 'Notiz: ' || note FROM tags;
INSERT INTO places SELECT card, card, card + 1 FROM tags WHERE card < 20;
CREATE TRIGGER logged AFTER INSERT ON tags BEGIN INSERT INTO log VALUES (new.name); END;
"""
CARDS = 'cards; DROP TABLE "tags'
QUESTIONS = (
    'SELECT * FROM "cards; DROP TABLE ""tags"',
    "SELECT * FROM tags",
    "SELECT rowid, body FROM notes WHERE notes MATCH 'spater'",
    "SELECT id FROM places WHERE west > 5",
    "SELECT sum(due) FROM due",
    "SELECT * FROM log",
    "SELECT type, name, sql FROM sqlite_master ORDER BY name",
    "PRAGMA encoding",
)


@pytest.fixture(params=["UTF-8", "UTF-16le", "UTF-16be"])
def board(request, tmp_path):
    run_sql(tmp_path / "kanban.db", f"PRAGMA encoding = '{request.param}'; PRAGMA page_size = 2048; {BOARD}")
    return tmp_path / "kanban.db", shutil.copy(tmp_path / "kanban.db", tmp_path / "original.db")


def answers(path):
    return [query(path, question) for question in QUESTIONS]


def test_lost_header_roots_and_search_pages(board):
    damaged, original = board
    assert examined(damaged, as_hermes=True)["findings"] == []
    destroy(
        damaged,
        [
            tree(original, CARDS).interior[0],
            tree(original, "notes_content").interior[0],
            *tree(original, "notes_data").leaves[:2],
        ],
    )
    with open(damaged, "r+b") as file:
        file.write(bytes(100))
    assert findings.verdict(examined(damaged, as_hermes=True)["findings"]) == "damaged"
    assert answers(salvage(damaged)[0]) == answers(original)


def test_a_table_without_rowids_loses_only_the_rows_on_its_lost_page(board):
    damaged, original = board
    tags = tree(original, "tags")
    destroy(damaged, tags.interior)
    output, report = salvage(damaged)
    assert column(output, "SELECT count(*) FROM tags") == [900 - (len(tags.leaves) - 1)]
    assert report["tables"]["tags"]["more_may_be_lost"] and not report["complete"]
    assert answers(salvage(damaged, original)[0]) == answers(original)


def test_a_lost_schema_is_borrowed_from_an_older_copy_and_never_from_hermes(board):
    damaged, original = board
    with open(original, "rb") as file:
        destroy(damaged, pages.read_tree(file, 2048, 1).pages)
    assert answers(salvage(damaged, original, with_hermes=True)[0]) == answers(original)


@pytest.mark.slow
def test_a_file_over_one_gibibyte_is_read_around_its_lock_page(tmp_path):
    big = tmp_path / "big.db"
    run_sql(
        big,
        """
        PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
        CREATE TABLE late (id INTEGER PRIMARY KEY, note TEXT NOT NULL, data BLOB);
        CREATE TABLE big (id INTEGER PRIMARY KEY, data BLOB);
        WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 1085)
        INSERT INTO big SELECT i, zeroblob(1000000) FROM n;
        INSERT INTO late SELECT id, 'beyond the lock page ' || id, randomblob(500) FROM big;
        """,
    )
    try:
        assert big.stat().st_size > 2**30
        expected = query(big, "SELECT * FROM late")
        destroy(big, column(big, "SELECT rootpage FROM sqlite_master WHERE name = 'late'"))
        output, report = salvage(big)
        assert query(output, "SELECT * FROM late") == expected and report["complete"]
        assert query(output, "SELECT count(*), min(length(data)) FROM big") == [(1085, 1_000_000)]
    finally:
        shutil.rmtree(tmp_path)


def test_an_older_copy_tells_apart_the_leaves_of_two_tables_of_one_shape(tmp_path):
    path = tmp_path / "twins.db"
    numbers = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 600)"
    for name in "ab":
        run_sql(
            path,
            f"CREATE TABLE {name} (note TEXT); {numbers} INSERT INTO {name} SELECT '{name}: note ' || i FROM n",
        )
    older = shutil.copy(path, tmp_path / "older.db")
    run_sql(path, "INSERT INTO a VALUES ('new'); UPDATE b SET note = 'changed' WHERE rowid = 7")
    expected = [query(path, f"SELECT * FROM {name}") for name in "ab"]
    destroy(path, [tree(path, name).interior[0] for name in "ab"])
    assert column(salvage(path)[1]["quarantine"], "SELECT count(*) FROM quarantine") == [1201]
    output, _ = salvage(path, older)
    assert [query(output, f"SELECT * FROM {name}") for name in "ab"] == expected


def test_a_lost_schema_page_that_nothing_can_replace_is_never_complete(tmp_path):
    path = tmp_path / "views.db"
    views = "".join(f"CREATE VIEW v{number} AS SELECT '{'x' * 200}';" for number in range(60))
    run_sql(path, f"CREATE TABLE t (a); INSERT INTO t VALUES (1); {views}")
    with open(path, "rb") as file:
        destroy(path, pages.read_tree(file, 4096, 1).leaves[-1:])
    output, report = salvage(path)
    assert query(output, "SELECT * FROM t") == [(1,)]
    assert not report["complete"] and "Part of the schema is lost" in report["notes"][0]
