"""Copies of a failing disk's files, in which what could not be read is marked."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.diff import by_page
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.sectors import MARK, SECTOR

from tests.support.stores import query, run_sql, salvage, tree

PAGE = 4096
FILL = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, body);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30)
INSERT INTO notes SELECT i, randomblob(100) FROM n;
"""


def mark(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset - offset % SECTOR)
        file.write(MARK * (SECTOR // len(MARK)))


def notes(path):
    return dict(query(path, "SELECT id, body FROM notes"))


@pytest.fixture
def database(tmp_path):
    """No index, and blobs, so that nothing but the mark can tell that a value is not the one that was stored."""
    run_sql(tmp_path / "notes.db", FILL)
    return tmp_path / "notes.db"


@pytest.mark.parametrize("sector", range(PAGE // SECTOR))
def test_the_rows_on_a_pages_other_sectors_are_exact(database, sector):
    before, rows = notes(database), tree(database, "notes").rows
    hit = {key for key, [(_, low, high)] in rows.items() if low < (sector + 1) * SECTOR and sector * SECTOR < high}
    mark(database, PAGE + sector * SECTOR)
    output, report = salvage(database)
    after = notes(output)
    assert {key for key in before if after.get(key) != before[key]} == hit
    assert set(report["tables"]["notes"]["partial_keys"]) == hit & after.keys()
    assert not (hit and report["complete"]) and not any(MARK in (body or b"") for body in after.values())


def test_a_long_value_is_partial_only_if_the_sector_held_part_of_it(database):
    run_sql(database, "INSERT INTO notes VALUES (31, randomblob(4060))")
    page, _, end = tree(database, "notes").rows[31][-1]
    assert page in tree(database, "notes").overflow and end <= PAGE - SECTOR
    mark(database, page * PAGE - 1)
    assert salvage(database)[1]["complete"]
    mark(database, (page - 1) * PAGE + end - 1)
    assert salvage(database)[1]["tables"]["notes"]["partial_keys"] == [31]


def test_rows_on_a_second_bad_sector_of_a_page_do_not_pass_for_deleted(database, tmp_path):
    mark(database, 2 * PAGE - 1)
    later = shutil.copy(database, tmp_path / "later.db")
    mark(later, 2 * PAGE - 3 * SECTOR)
    with PageFile(str(database)) as before, PageFile(str(later)) as after:
        assert "the damage changed" in by_page.between(Database(before), Database(after)).doubts


def test_a_wal_frame_with_a_bad_sector_keeps_its_other_rows(database, tmp_path):
    copy = tmp_path / "copy.db"
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; UPDATE notes SET body = randomblob(100); PRAGMA user_version = 1")
        for suffix in ("", "-wal"):
            shutil.copy(f"{database}{suffix}", f"{copy}{suffix}")
    mark(f"{copy}-wal", 4 * SECTOR)
    output, report = salvage(copy)
    exact = notes(output).items() & notes(database).items()
    assert 24 <= len(exact) < 30 and not report["complete"]


@pytest.mark.parametrize("offset", [0, 3 * SECTOR])
def test_a_hot_journal_with_a_bad_sector_is_damage(database, tmp_path, offset):
    copy = tmp_path / "copy.db"
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.executescript("PRAGMA synchronous = OFF; BEGIN; UPDATE notes SET body = 'never committed'")
        for suffix in ("", "-journal"):
            shutil.copy(f"{database}{suffix}", f"{copy}{suffix}")
    mark(f"{copy}-journal", offset)
    assert "wal_damaged" in [each["code"] for each in probe.examine(str(copy), probe.QUICK)["findings"]]
    assert not salvage(copy)[1]["complete"]
