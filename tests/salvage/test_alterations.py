"""Bytes that change without breaking any structure, and the witness that tells."""

import shutil

import pytest

from testbed import judge
from tests.support.stores import page_size, query, run_sql, salvage, statedb, tree


@pytest.fixture
def store(either, tmp_path):
    return shutil.copy(either.newest, tmp_path / "state.db")


def alter(store, table, rowid, old, new):
    page, start, end = tree(store, table).rows[rowid][0]
    image, offset = bytearray(store.read_bytes()), (page - 1) * page_size(store)
    at = image.index(old, offset + start, offset + end)
    image[at : at + len(old)] = new
    store.write_bytes(image)


def short_answer(store):
    return query(
        store,
        "SELECT id, content, session_id FROM messages WHERE finish_reason = 'stop' AND active "
        "AND id < 200 AND length(content) + ifnull(length(reasoning), 0) < 600",
    )[0]


@pytest.mark.parametrize("what", ["text", "session"])
def test_search_and_indexes_expose_it_and_an_older_copy_mends_it(store, either, what):
    rowid, content, session = short_answer(store)
    old = (content[:8] if what == "text" else session).encode()
    alter(store, "messages", rowid, old, b"Q" * len(old))

    assert salvage(store)[1]["tables"]["messages"]["partial_keys"] == [rowid]
    output, report = salvage(store, either.older)
    assert judge.read_rows(output) == judge.read_rows(either.newest) and report["complete"]


def test_only_an_older_copy_can_expose_an_altered_column_that_nothing_indexes(store, either):
    rowid, *_ = short_answer(store)
    alter(store, "messages", rowid, b"assistant", b"assistanx")
    assert salvage(store, either.older)[1]["tables"]["messages"]["partial_keys"] == [rowid]


def test_an_edit_is_no_alteration(store, either):
    rowid, *_ = short_answer(store)
    run_sql(store, f"UPDATE messages SET content = replace(content, 'e', 'o') WHERE id = {rowid}")
    output, report = salvage(store, either.older)
    assert judge.read_rows(output) == judge.read_rows(store) and report["complete"]


def test_stored_invalid_text_does_not_lose_to_an_older_copy(store, either):
    rowid, *_ = short_answer(store)
    run_sql(store, f"UPDATE messages SET content = CAST(x'61ff0062' AS TEXT) WHERE id = {rowid}")
    output, _ = salvage(store, either.older)
    assert query(output, f"SELECT typeof(content), hex(content) FROM messages WHERE id = {rowid}") == [
        ("text", "61FF0062")
    ]


def test_a_1970_date_that_hermes_stored_is_kept_and_noted(store):
    run_sql(store, "UPDATE messages SET timestamp = 5 WHERE id = (SELECT min(id) FROM messages)")
    output, report = salvage(store)
    assert judge.read_rows(output) == judge.read_rows(store)
    assert report["notes"] == ["messages has 1 row with an implausible timestamp"]


def test_an_older_copy_exposes_punctuation_that_no_word_index_sees(store, either):
    ((rowid,),) = query(store, "SELECT min(id) FROM messages WHERE tool_calls NOTNULL")
    alter(store, "messages", rowid, b'[{"id"', b'#{"id"')
    output, report = salvage(store, either.older)
    mended = judge.read_rows(output) == judge.read_rows(either.newest)
    assert report["tables"]["messages"]["partial_keys"] == ([] if mended else [rowid])


def test_a_prompt_is_held_to_its_hash(external, tmp_path):
    store = shutil.copy(external.newest, tmp_path / "state.db")
    alter(store, "system_prompts", 1, b"careful", b"cereful")
    assert len(salvage(store)[1]["tables"]["system_prompts"]["partial_keys"]) == 1
    assert judge.read_rows(salvage(store, external.older)[0]) == judge.read_rows(external.newest)


def test_rows_survive_a_cell_count_of_zero(store, either):
    page = tree(store, "messages").leaves[2]
    with open(store, "r+b") as file:
        file.seek((page - 1) * page_size(store) + 3)
        file.write(bytes(2))
    assert judge.read_rows(salvage(store)[0]) == judge.read_rows(either.newest)


def test_a_counter_that_holds_garbage_is_damage_and_not_a_full_disk(store):
    run_sql(store, "UPDATE sqlite_sequence SET seq = 9223372036854775807 WHERE name = 'messages'")
    assert statedb("probe", store).returncode == 2
    output, _ = salvage(store)
    assert query(output, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'") == query(
        store, "SELECT max(id) FROM messages"
    )
