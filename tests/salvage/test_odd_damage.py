"""What is in the way of Hermes' writes, and damage to a store that was odd to begin with."""

import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.diff import by_row
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer import apply

from tests.support.oddities import NEW_MESSAGE, ODDITIES, contents, examined, found, redefine, small_store
from tests.support.stores import column, destroy, run_sql, salvage, tree


@pytest.fixture
def store(built_once, tmp_path):
    return shutil.copy(small_store(built_once), tmp_path / "state.db")


@pytest.mark.parametrize(
    ("trigger", "cause"),
    [
        ("AFTER INSERT ON messages BEGIN INSERT INTO gone VALUES (1); END", "no such table"),
        ("AFTER UPDATE OF title ON Sessions BEGIN SELECT new.gone; END", "no such column"),
        ("AFTER DELETE ON gateway_routing BEGIN DELETE FROM gone; END", "no such table"),
        ("BEFORE UPDATE ON sessions BEGIN SELECT raise(ROLLBACK, 'read only'); END", "read only"),
        ("BEFORE INSERT ON messages BEGIN SELECT raise(IGNORE); END", "a trigger discards it"),
    ],
)
def test_only_the_trigger_that_stops_writes_is_left_out(store, trigger, cause):
    run_sql(store, ODDITIES["harmless trigger"].script)
    truth = contents(store)
    run_sql(store, f"CREATE TRIGGER stray {trigger}")
    assert found(examined(store, as_hermes=True)) == {("damaged", "write")}
    output, report = salvage(store)
    (note,) = report["notes"]
    assert report["complete"] and "'stray' was left out" in note and cause in note
    assert contents(output) == truth


def test_a_blocking_trigger_is_found_beside_an_index_that_only_hermes_can_write_to(store):
    run_sql(
        store,
        "CREATE VIRTUAL TABLE messages_fts_cjk USING fts5(content, tokenize=ascii);"
        "CREATE TRIGGER messages_fts_cjk_insert AFTER INSERT ON messages "
        "BEGIN INSERT INTO messages_fts_cjk VALUES (new.content); END;" + redefine("messages_fts_cjk", "ascii", "cjk"),
    )
    assert found(examined(store, as_hermes=True)) == set()
    run_sql(store, "CREATE TRIGGER stray AFTER INSERT ON messages BEGIN DELETE FROM gone; END")
    assert found(examined(store, as_hermes=True)) == {("damaged", "write")}


def test_search_that_only_blocks_writes_is_no_damage_to_the_data(store):
    truth = contents(store)
    run_sql(store, "INSERT INTO messages_fts (rowid, content) SELECT max(id) + 1, 'left over' FROM messages")
    result = examined(store, as_hermes=True)
    assert (found(result), result["takes_writes"]) == ({("search_damaged", "write")}, False)
    assert contents(salvage(store)[0]) == truth


def test_an_index_that_hermes_cannot_compute_is_left_out(store):
    truth = contents(store)
    run_sql(store, "CREATE INDEX loud ON messages (upper(role));" + redefine("loud", "upper", "shout"))
    assert found(examined(store, as_hermes=True)) == {("damaged", "write")}
    output, report = salvage(store)
    assert contents(output) == truth and "'loud' was left out" in report["notes"][0]


@pytest.mark.parametrize("part", ["name", "tbl_name", "sql"])
def test_bytes_that_are_no_text_in_the_schema_are_damage(store, tmp_path, part):
    older, truth = shutil.copy(store, tmp_path / "older.db"), contents(store)
    spoiled = f"substr({part}, 1, 4) || CAST(x'ff' AS TEXT) || substr({part}, 6)"
    run_sql(
        store,
        f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET {part} = {spoiled} WHERE name = 'idx_sessions_source'",
    )
    assert ("damaged", "schema") in found(examined(store, as_hermes=True))
    assert contents(salvage(store, older)[0]) == truth


def test_a_dropped_table_of_sessions_comes_back(store, tmp_path):
    older = shutil.copy(store, tmp_path / "older.db")
    run_sql(store, "DROP TABLE sessions")
    assert ("damaged", "schema") in found(examined(store, as_hermes=True))
    output, _ = salvage(store, older)
    assert sorted(contents(output)["sessions"][1], key=repr) == sorted(contents(older)["sessions"][1], key=repr)


def test_a_parent_that_damage_took_is_not_mistaken_for_one_that_was_deleted(store):
    run_sql(
        store,
        "CREATE TABLE boards (id INTEGER PRIMARY KEY); CREATE TABLE cards (board REFERENCES boards);"
        "INSERT INTO boards VALUES (1); INSERT INTO cards VALUES (1)",
    )
    destroy(store, tree(store, "boards").leaves)
    _, report = salvage(store)
    assert report["tables"]["boards"]["placeholder_keys"] == [1] and not report["complete"]


def test_a_dangling_reference_stays_as_it_is_in_a_row_from_an_older_copy(store, tmp_path):
    run_sql(store, ODDITIES["dangling parent"].script)
    older = shutil.copy(store, tmp_path / "older.db")
    destroy(store, tree(store, "sessions").leaves)
    output, report = salvage(store, older)
    assert report["complete"] and contents(output) == contents(older)


def test_a_catch_up_fails_only_on_a_reference_that_it_breaks_itself(store, tmp_path):
    run_sql(store, ODDITIES["dangling parent"].script)
    live = shutil.copy(store, tmp_path / "live.db")
    run_sql(live, "UPDATE sessions SET title = 'new' WHERE rowid = 2;" + NEW_MESSAGE.format("'new'"))
    apply.apply(by_row.between(str(store), str(live)), str(store))
    assert contents(store) == contents(live)
    for script in (
        "UPDATE sessions SET parent_session_id = 'another' WHERE rowid = 2",
        "DELETE FROM sessions WHERE id = (SELECT session_id FROM messages)",
    ):
        shutil.copy(store, live)
        run_sql(live, script)
        with pytest.raises(apply.NotApplicable, match="row of sessions"):
            apply.apply(by_row.between(str(store), str(live)), str(store))


@pytest.mark.parametrize(
    ("offset", "data"), [(16, b"\x20"), (20, b"\x10"), (30, b"\x7f"), (31, b"\x09"), (39, b"\x55"), (59, b"\x02")]
)
def test_a_header_field_that_is_possible_but_wrong_costs_nothing(store, offset, data):
    truth = contents(store)
    with open(store, "r+b") as file:
        file.seek(offset)
        file.write(data)
    assert "damaged" in dict(found(examined(store, as_hermes=True)))
    output, report = salvage(store)
    assert contents(output) == truth and report["complete"]


@pytest.mark.parametrize("level", ["leaves", "interior"])
@pytest.mark.parametrize("order", [(1, 0), (1, 1)])
def test_keys_out_of_order_cost_nothing(store, level, order):
    truth, image = contents(store), bytearray(store.read_bytes())
    starts = ((page - 1) * 4096 for page in getattr(tree(store, "messages"), level))
    at = next(start for start in starts if image[start + 4] > 2) + (8 if level == "leaves" else 12)
    image[at : at + 4] = b"".join(image[at + 2 * each : at + 2 * each + 2] for each in order)
    store.write_bytes(image)
    assert found(examined(store, as_hermes=True)) == {("damaged", "pages")}
    output, report = salvage(store)
    assert contents(output) == truth and report["complete"]


@pytest.mark.parametrize("reserved", [0, 32])
def test_reserved_bytes_are_inferred_with_the_rest_of_a_lost_header(built_once, tmp_path, reserved):
    store = shutil.copy(small_store(built_once, reserved), tmp_path / "state.db")
    run_sql(store, ODDITIES["compressible text"].script)
    truth = contents(store)
    with open(store, "r+b") as file:
        file.write(bytes(100))
    output, report = salvage(store)
    assert contents(output) == truth and report["complete"]
    assert ("keeps 32 bytes of each page" in " ".join(report["notes"])) == bool(reserved)
    assert column(output, "PRAGMA page_size") == [4096]
