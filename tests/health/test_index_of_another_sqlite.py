"""The index is given the text that the other kind of tokenizer would have seen, and so is what that one writes."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.oddities import NEW_MESSAGE, contents, examined, found, small_store
from tests.support.stores import run_sql, salvage

PICTURE = '\0json:[{"type": "text", "text": "a picture of the garden"}]'
MIGRATION = "UPDATE messages SET content = content WHERE id = 41"
SEARCH_ONLY = {("search_damaged", "search")}


@pytest.fixture
def store(built_once, tmp_path):
    path = shutil.copy(small_store(built_once), tmp_path / "state.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(NEW_MESSAGE.format("?"), (PICTURE,))
        (reads_on,) = db.execute("SELECT sz != x'00' FROM messages_fts_trigram_docsize WHERE id = 41").fetchone()
        db.execute(
            "UPDATE messages_fts_trigram SET content = ? WHERE rowid = 41", ("" if reads_on else PICTURE[1:] + "  ",)
        )
        db.execute("UPDATE messages_fts_trigram_content SET c0 = ? WHERE id = 41", (PICTURE + "  ",))
    return path


def blamed(result):
    return " ".join(each["message"] for each in result["advisories"] if each["check"] == "search_sqlite")


@pytest.mark.parametrize(
    ("since", "evidence"),
    [
        (NEW_MESSAGE.format("char(0) || 'json: another'"), "1 message with a NUL"),
        (MIGRATION, "its totals"),
        ("DELETE FROM messages WHERE id = 41", "its totals"),
    ],
)
def test_the_cause_is_named_after_our_sqlite_has_written_and_a_recovery_keeps_every_row(store, since, evidence):
    run_sql(store, since)
    result = examined(store, as_hermes=True)
    assert found(result) == SEARCH_ONLY and "another SQLite" in result["findings"][0]["message"]
    assert evidence in blamed(result) and "garden" not in blamed(result)
    output, report = salvage(store)
    assert report["complete"] and contents(output) == contents(store)
    after = examined(output, as_hermes=True)
    assert not found(after) and not blamed(after)


def test_the_header_adds_the_release_but_is_no_evidence_alone(store):
    sound, _ = salvage(store)
    for path in (store, sound):
        data = path.read_bytes()
        path.write_bytes(data[:96] + (3_034_001).to_bytes(4, "big") + data[100:])
    assert "SQLite 3.34.1 has written" in blamed(examined(store, as_hermes=True))
    assert not blamed(examined(sound, as_hermes=True))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE messages_fts_trigram_data SET block = zeroblob(length(block)) WHERE id > 10",
        "UPDATE messages_fts_trigram_docsize SET sz = x'01' WHERE id = 3",
        "UPDATE messages_fts_trigram_content SET c0 = 'other words' WHERE id = 3",
    ],
)
def test_real_damage_is_not_blamed_on_sqlite(store, damage):
    run_sql(store, damage)
    result = examined(store, as_hermes=True)
    assert ("search_damaged", "search") in found(result) and not blamed(result)


def test_it_does_not_make_odd_text_look_damaged(store):
    run_sql(store, NEW_MESSAGE.format("CAST(x'66ff6f' AS TEXT)"))
    assert found(examined(store, as_hermes=True)) == SEARCH_ONLY


def test_it_does_not_hide_an_altered_message(store):
    run_sql(store, "UPDATE messages SET content = 'as it was said' WHERE id = 5")
    run_sql(store, "PRAGMA secure_delete = ON; VACUUM")
    store.write_bytes(
        store.read_bytes()
        .replace(b"as it was said  ", b"\1" * 16)
        .replace(b"it was said", b"nobody said")
        .replace(b"\1" * 16, b"as it was said  ")
    )
    assert found(examined(store, as_hermes=True)) == {*SEARCH_ONLY, ("damaged", "rows")}
