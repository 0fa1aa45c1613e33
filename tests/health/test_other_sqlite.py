"""Under a SQLite that is not Hermes' own, or is too old for the store.

No second SQLite is needed. A store here names a tokenizer or a table option that no release has, so this SQLite
fails on it just as an old one fails on `trigram` or STRICT, and the engine is told that those are the real names.
"""

import shutil
import sqlite3
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import runtime, search
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import compact
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations.request import BuildRequest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.report import summary
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import dialect
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.blueprint import Unbuildable

from tests.support.oddities import NEW_MESSAGE, contents, examined, found, redefine, small_store
from tests.support.snapshots import taken, unpacked
from tests.support.stores import column, destroy, run_sql, salvage, tree

# As by a SQLite whose trigram tokenizer reads on past a NUL, where this one stops, or the other way round.
INDEXED_OTHERWISE = """
UPDATE messages_fts_trigram SET content = 'other words' WHERE rowid = 3;
UPDATE messages_fts_trigram_content SET c0 = (SELECT c0 FROM messages_fts_content WHERE id = 3) WHERE id = 3;
"""


@pytest.fixture
def store(built_once, tmp_path):
    return shutil.copy(small_store(built_once), tmp_path / "state.db")


def limits(result):
    return " ".join(result["not_checked"])


def saved(store, kind="full"):
    return taken(store, store.parent / "kept", kind)


DOUBT = {("unknown", "release")}
ZEROED = "UPDATE messages_fts_trigram_data SET block = zeroblob(length(block)) WHERE id > 10;"
LATER_FUNCTION = "CREATE TRIGGER late AFTER INSERT ON messages BEGIN SELECT of_a_later_release(); END;"
NOTES = "CREATE VIRTUAL TABLE notes USING fts5(body{}); INSERT INTO notes VALUES ('one');"


def said(result):
    return " ".join(each["message"] for each in result["findings"])


def verdicts(result):
    return {verdict for verdict, _ in found(result)}


@pytest.mark.parametrize(
    ("script", "by_hermes", "doubt"),
    [
        (INDEXED_OTHERWISE, {("search_damaged", "search")}, "messages_fts_trigram: "),
        (
            INDEXED_OTHERWISE + NEW_MESSAGE.format("CAST(x'66ff6f' AS TEXT)"),
            {("search_damaged", "search"), ("damaged", "rows")},
            "1 row of messages: holds invalid text",
        ),
        (
            NOTES.format(", tokenize=trigram") + "UPDATE notes_content SET c0 = 'two'",
            {("search_damaged", "search")},
            "notes: ",
        ),
        (LATER_FUNCTION, {("damaged", "write")}, "a write fails: no such function"),
    ],
)
def test_what_depends_on_the_release_is_unknown_and_says_how_to_settle_it(store, script, by_hermes, doubt):
    run_sql(store, script)
    assert found(examined(store, as_hermes=True)) == by_hermes
    result = examined(store, as_hermes=False)
    assert found(result) == DOUBT and doubt in said(result) and "statedb_hermes_python" in said(result)
    assert result["not_checked"] == [runtime.NOT_HERMES]
    assert result["takes_writes"] is (None if "write" in doubt else True)


@pytest.mark.skipif(sqlite3.sqlite_version_info >= (3, 42), reason="this SQLite reads that format")
def test_an_index_in_the_format_of_a_later_release_is_unknown(store):
    run_sql(store, "UPDATE messages_fts_config SET v = 5 WHERE k = 'version'")
    assert found(examined(store, as_hermes=False)) == DOUBT


@pytest.mark.parametrize("index", search.FAMILIES)
@pytest.mark.parametrize(
    "script",
    [
        "UPDATE {0}_data SET block = zeroblob(length(block)) WHERE id > 10",
        "UPDATE {0}_data SET block = zeroblob(length(block)) WHERE id = 10",
        "UPDATE {0}_data SET block = zeroblob(length(block)) WHERE id = 1",
        "UPDATE {0}_data SET block = x'ffffffffffff' WHERE id = 10",
        "DELETE FROM {0}_data WHERE id = (SELECT max(id) FROM {0}_data)",
        "UPDATE {0}_docsize SET sz = x'ff' WHERE id = 3",
        "UPDATE {0}_config SET v = 99 WHERE k = 'version'",
        "DELETE FROM {0}_config",
    ],
)
def test_a_broken_index_is_damage_under_any_release(store, index, script):
    run_sql(store, script.format(index))
    result = examined(store, as_hermes=False)
    assert verdicts(result) == {"search_damaged"} and result["not_checked"] == [runtime.NOT_HERMES]


@pytest.mark.parametrize(
    "script",
    [
        INDEXED_OTHERWISE.replace("messages_fts_trigram SET", "messages_fts SET").replace(
            "messages_fts_trigram_content SET c0 = (SELECT c0 FROM messages_fts_content",
            "messages_fts_content SET c0 = (SELECT c0 FROM messages_fts_trigram_content",
        ),
        NOTES.format("") + "UPDATE notes_content SET c0 = 'two'",
        NOTES.format(", tokenize=trigram") + "DELETE FROM notes_data WHERE id > 10",
        NOTES.format(", tokenize=porter")
        + "DELETE FROM notes_data WHERE id > 10;"
        + redefine("notes", "porter", "own"),
        ZEROED + "INSERT INTO state_meta VALUES ('fts_rebuild_high_water', 1), ('fts_rebuild_progress', 0)",
        ZEROED + LATER_FUNCTION,
    ],
)
def test_nothing_that_cannot_be_checked_hides_a_broken_index(store, script):
    run_sql(store, script)
    assert ("search_damaged", "search") in found(examined(store, as_hermes=False))


def test_a_doubt_about_search_does_not_hide_an_altered_message(store):
    run_sql(store, INDEXED_OTHERWISE)
    run_sql(store, "UPDATE messages SET content = 'text to be altered' WHERE id = 5")
    data, size = bytearray(store.read_bytes()), 4096
    for page in tree(store, "messages").leaves:
        span = slice((page - 1) * size, page * size)
        data[span] = data[span].replace(b"to be altered", b"now different")
    store.write_bytes(data)
    assert found(examined(store, as_hermes=False)) == {("damaged", "rows"), *DOUBT}


@pytest.mark.parametrize("as_hermes", [True, False])
def test_an_index_with_hermes_own_tokenizer_hides_no_fault(store, as_hermes):
    run_sql(
        store,
        "CREATE VIRTUAL TABLE messages_fts_cjk USING fts5(content, tokenize=porter);"
        "INSERT INTO messages_fts_cjk VALUES ('one'); CREATE TRIGGER messages_fts_cjk_insert AFTER INSERT ON messages "
        "BEGIN INSERT INTO messages_fts_cjk VALUES (new.content); END;" + redefine("messages_fts_cjk", "porter", "own"),
    )
    assert found(examined(store, as_hermes=as_hermes)) == set()
    run_sql(store, "DELETE FROM messages_fts_cjk_data WHERE id > 10")
    assert found(examined(store, as_hermes=as_hermes)) == {("search_damaged", "search")}
    run_sql(store, "DELETE FROM messages_fts_config")
    assert ("search_damaged", "write") in found(examined(store, as_hermes=as_hermes))


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        ("DROP TRIGGER messages_fts_update", ("search_damaged", "search_parts")),
        ("INSERT INTO state_meta VALUES ('fts_stale', 1)", ("search_damaged", "search_markers")),
        ("DELETE FROM messages_fts WHERE rowid < 4", ("search_damaged", "search")),
        ("CREATE TRIGGER stray AFTER INSERT ON messages BEGIN DELETE FROM gone; END", ("damaged", "write")),
    ],
)
def test_what_every_release_would_see_is_a_finding(store, script, finding):
    run_sql(store, script)
    assert found(examined(store, as_hermes=False)) == {finding}


def test_a_write_that_fails_in_an_index_with_damaged_pages_fails_under_every_release(store):
    destroy(store, tree(store, "messages_fts_data").pages)
    result = examined(store, as_hermes=False)
    assert (
        found(result) == {("search_damaged", "pages"), ("search_damaged", "write")} and result["takes_writes"] is False
    )


def test_a_snapshot_keeps_an_index_that_is_only_in_doubt(store, tmp_path):
    run_sql(store, INDEXED_OTHERWISE)
    result = saved(store)
    (warning,) = result["warnings"]
    assert result["search"] == "kept" and "may be no fault" in warning and "statedb.recover" not in warning
    assert unpacked(result, tmp_path).read_bytes() == store.read_bytes()


def test_a_snapshot_gets_a_new_index_in_place_of_a_broken_one(store, tmp_path):
    run_sql(store, ZEROED)
    result = saved(store)
    assert result["search"] == "rebuilt" and found(examined(unpacked(result, tmp_path), as_hermes=True)) == set()


def test_a_new_store_on_which_a_write_fails_is_not_verified(store):
    run_sql(store, LATER_FUNCTION)
    report = recover.build([str(store)], [], str(store.parent))
    (problem,) = report["problems"]
    assert not report["verified"] and "no such function" in problem and "statedb_hermes_python" in problem


@pytest.fixture
def without_trigram(store, monkeypatch):
    run_sql(store, redefine("messages_fts_trigram", "''trigram''", "''tetragram''"))
    monkeypatch.setitem(search.TOKENIZERS, search.TRIGRAM, "tetragram")
    return store


def test_without_trigram_a_sound_store_is_not_called_damaged_and_is_saved(without_trigram, tmp_path):
    result = examined(without_trigram, as_hermes=False)
    assert (result["findings"], result["takes_writes"]) == ([], None)
    assert "has no tokenizer for messages_fts_trigram" in limits(result)
    assert unpacked(saved(without_trigram), tmp_path).read_bytes() == without_trigram.read_bytes()
    assert saved(without_trigram, "lean")["counts"]["messages"] == 40


def test_without_trigram_damage_to_that_index_is_found_and_no_snapshot_claims_to_have_rebuilt_it(without_trigram):
    destroy(without_trigram, tree(without_trigram, "messages_fts_trigram_data").leaves[:1])
    assert found(examined(without_trigram, as_hermes=False)) == {("search_damaged", "pages")}
    assert saved(without_trigram)["search"] == "none"


def test_without_trigram_blocks_that_cannot_be_read_are_found(without_trigram):
    run_sql(without_trigram, ZEROED)
    assert found(examined(without_trigram, as_hermes=False)) == {("search_damaged", "search")}


def test_without_trigram_a_lost_part_of_that_index_is_found(without_trigram):
    run_sql(without_trigram, "DROP TRIGGER messages_fts_trigram_update")
    assert found(examined(without_trigram, as_hermes=False)) == {("search_damaged", "search_parts")}


def test_without_trigram_a_recovery_says_what_it_left_out_and_a_compaction_refuses(without_trigram, tmp_path):
    output, report = salvage(without_trigram)
    assert contents(output)["messages"] == contents(without_trigram)["messages"]
    assert "messages_fts_trigram is not in the result" in limits(report)
    (note,) = (line for line in summary.describe(report) if "messages_fts_trigram was left out" in line)
    assert "statedb_hermes_python" in note
    with pytest.raises(Unbuildable, match="cannot build messages_fts_trigram"):
        compact.compact(str(without_trigram), BuildRequest(), str(tmp_path))


@pytest.fixture
def without_strict(store, monkeypatch):
    run_sql(store, "CREATE TABLE votes (n INT) STRICT; CREATE INDEX by_n ON votes (n); INSERT INTO votes VALUES (1)")
    leaf = tree(store, "votes").leaves
    run_sql(store, redefine("votes", "STRICT", "STERN"))
    later = [((9, 0), pattern.replace("STRICT", "STERN"), older) for _, pattern, older in dialect.NEWER_SYNTAX]
    monkeypatch.setattr(dialect, "NEWER_SYNTAX", later)
    return store, leaf


def test_without_strict_the_pages_are_still_checked_and_saved(without_strict):
    store, leaf = without_strict
    result = examined(store, as_hermes=False)
    assert found(result) == DOUBT and "too old for some definitions ('votes')" in limits(result)
    assert Path(saved(store)["snapshot"]).exists()
    with pytest.raises(take.StatedbError, match=r"too old for some definitions.*Full snapshots are not affected"):
        saved(store, "lean")
    assert found(examined(store, as_hermes=True)) == {("unknown", "engine")}
    destroy(store, leaf)
    assert found(examined(store, as_hermes=False)) == {("damaged", "pages"), *DOUBT}


def test_without_strict_a_recovery_refuses_rather_than_drop_the_table(without_strict):
    with pytest.raises(Unbuildable, match=r"too old for some definitions \('votes'\).*statedb_hermes_python"):
        salvage(without_strict[0])


def test_a_strict_table_that_is_garbled_is_damage(store):
    run_sql(store, "CREATE TABLE votes (n INT) STRICT;" + redefine("votes", "n INT", "n IMT"))
    assert ("damaged", "schema") in found(examined(store, as_hermes=False))


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE t (a INT PRIMARY KEY) STRICT",
        "CREATE TABLE t (a INT PRIMARY KEY) STRICT, WITHOUT ROWID",
        "CREATE TABLE t (a INT PRIMARY KEY) WITHOUT ROWID, strict",
        "CREATE TABLE t (a, b AS (a ->> '$.b') CHECK (a IS NOT DISTINCT FROM b))",
        "CREATE VIEW t AS WITH c AS MATERIALIZED (SELECT 1_000) SELECT * FROM c FULL JOIN c d ORDER BY 1 NULLS LAST",
    ],
)
def test_newer_syntax_has_older_words(statement, tmp_path, monkeypatch):
    monkeypatch.setattr(dialect.sqlite3, "sqlite_version_info", (3, 26, 0))
    run_sql(tmp_path / "old.db", dialect.in_older_words(statement))
    (older,) = column(tmp_path / "old.db", "SELECT upper(sql) FROM sqlite_master WHERE name = 't'")
    assert not [new for new in ("STRICT", "->", "DISTINCT", "MATERIALIZED", "1_0", "FULL", "NULLS") if new in older]
    assert ("WITHOUT ROWID" in older) == ("WITHOUT ROWID" in statement)
