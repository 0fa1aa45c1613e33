"""Work is counted, in calls and in SQLite's steps, so that no clock is needed."""

import shutil
import threading
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.options import Options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.read.index_evidence import IndexEvidence
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer import builder, indexing

from tests.support.oddities import NEW_MESSAGE, contents, small_store
from tests.support.stores import column, destroy, indexes_of, query, run_sql, salvage, tree

NUMBERS = "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {})"
CONVERSATIONS = """
{numbers} INSERT INTO sessions (id, source, started_at, message_count) SELECT '{name}' || i, 'cli', 1.7e9, 1 FROM n;
{numbers} INSERT INTO messages (session_id, role, content, timestamp) SELECT '{name}' || i, 'user', 'hi', 1.7e9 FROM n;
"""


@pytest.fixture
def store(built_once, tmp_path):
    return shutil.copy(small_store(built_once), tmp_path / "state.db")


@pytest.fixture
def steps(monkeypatch):
    """Gets an entry for every 100 steps that SQLite takes in a new store."""
    taken, connect = [], builder.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: taken.append(1), 100)
        return connection

    monkeypatch.setattr(builder, "connect", counting)
    return taken


def test_lost_messages_are_not_looked_up_again_for_each_doubtful_session(store, tmp_path):
    count = 80
    run_sql(store, CONVERSATIONS.format(numbers=NUMBERS.format(count), name="pruned"))
    older = shutil.copy(store, tmp_path / "older.db")
    run_sql(store, "DELETE FROM messages WHERE id > 40; DELETE FROM sessions WHERE id LIKE 'pruned%'")
    run_sql(store, CONVERSATIONS.format(numbers=NUMBERS.format(count), name="new"))
    names = ["sessions", *indexes_of(store, "sessions"), "messages", "messages_fts_content"]
    destroy(store, [page for name in (*names, "messages_fts_trigram_content") for page in tree(store, name).leaves])
    with mock.patch.object(IndexEvidence, "known", autospec=True, side_effect=IndexEvidence.known) as known:
        _, report = salvage(store, older)
    assert report["message_loss"]["lost"] == count
    assert not [key for key in report["tables"]["sessions"]["uncertain_keys"] if key.startswith("pruned")]
    assert known.call_count < 15 * count


def test_a_table_is_not_read_again_for_each_of_its_dangling_references(tmp_path, steps):
    path, count = tmp_path / "other.db", 600
    run_sql(
        path,
        "CREATE TABLE boards (id INTEGER PRIMARY KEY); CREATE TABLE cards (board REFERENCES boards);"
        f"{NUMBERS.format(count)} INSERT INTO cards SELECT i FROM n",
    )
    assert contents(salvage(path)[0]) == contents(path)
    assert 100 * len(steps) < count * count


def assert_linear(steps, work):
    taken = []
    for count in (200, 800):
        steps.clear()
        work(count)
        taken.append(len(steps))
    assert taken[1] < 5 * taken[0]


def united(new, past):
    """As after a wipe. Also checks that no index of ours is left behind."""
    folder, past = new.with_suffix(".built"), str(past)
    folder.mkdir()
    own = {"highest_id": 0, "has_search": True, "is_spare": False}
    known = {"origins": {past: own}, "backups": [past], "last_good": past, "after_wipe": True, "database": new.name}
    report = recover.build([str(new)], [past], str(folder), options=Options(**known))
    assert report["verified"], report["problems"]
    indexes = "SELECT name FROM sqlite_master WHERE type = 'index' ORDER BY 1"
    assert column(folder / recover.BUILT, indexes) == column(new, indexes)
    return folder / recover.BUILT, report


@pytest.mark.parametrize("lacks_indexes", [False, True])
def test_uniting_stores_with_equal_titles_takes_linear_work(store, tmp_path, steps, lacks_indexes):
    run_sql(store, "DELETE FROM messages; DELETE FROM sessions; DELETE FROM sqlite_sequence")
    for name in indexes_of(store, "messages") if lacks_indexes else ():
        run_sql(store, f"DROP INDEX {name}")

    def unite(count):
        pair = [shutil.copy(store, tmp_path / f"{name}{count}.db") for name in "ab"]
        for name, path in zip("xy", pair):
            run_sql(path, CONVERSATIONS.format(numbers=NUMBERS.format(count), name=f"{name}-"))
            run_sql(path, f"UPDATE messages SET timestamp = timestamp + id + {count * (name == 'x')}")
            run_sql(path, f"UPDATE sessions SET title = 'Plan ' || substr(id, 3) WHERE id LIKE '{name}-%'")
        built, report = united(*pair)
        assert query(built, "SELECT count(*), count(title) FROM sessions WHERE id GLOB '[xy]-*'") == [
            (2 * count, count)
        ]
        assert report["tables"]["sessions"]["quarantined"] == count

    assert_linear(steps, unite)


@pytest.mark.parametrize("unique", ["(name COLLATE NOCASE)", "(name) WHERE is_open", "(name) WHERE name IS NOT NULL"])
@pytest.mark.parametrize("key", ["id TEXT PRIMARY KEY", "id INTEGER PRIMARY KEY"])
def test_uniting_other_equal_unique_values_takes_linear_work(tmp_path, steps, key, unique):
    def unite(count):
        pair = [tmp_path / f"{name}{count}.db" for name in "ab"]
        for first, path in zip((0, count), pair):
            run_sql(
                path,
                f"CREATE TABLE notes ({key}, name, is_open); CREATE UNIQUE INDEX once ON notes {unique};"
                f"{NUMBERS.format(count)} INSERT INTO notes SELECT i + {first}, 'note ' || i, 1 + {first} FROM n",
            )
        built, report = united(*pair)
        assert column(built, "SELECT count(name) FROM notes") == [count] == [report["tables"]["notes"]["quarantined"]]

    assert_linear(steps, unite)


def test_a_missing_value_is_no_conflict_and_costs_no_other_value(tmp_path):
    pair = [tmp_path / f"{name}.db" for name in "ab"]
    for path in pair:
        run_sql(
            path,
            "CREATE TABLE notes (id TEXT PRIMARY KEY, name UNIQUE, shelf, place, UNIQUE (shelf, place));"
            f"INSERT INTO notes VALUES ('{path.stem}', 'same', 'top', NULL)",
        )
    assert column(united(*pair)[0], "SELECT shelf FROM notes") == ["top", "top"]


@pytest.mark.parametrize("layout", ["", "WITHOUT ROWID"])
def test_placeholders_take_linear_work(tmp_path, steps, layout):
    def mend(count):
        path = tmp_path / str(count) / "other.db"
        path.parent.mkdir()
        run_sql(
            path,
            f"CREATE TABLE boards (id TEXT PRIMARY KEY) {layout}; CREATE TABLE cards (board REFERENCES boards);"
            f"{NUMBERS.format(count)} INSERT INTO boards SELECT 'b' || i FROM n;"
            "INSERT INTO cards SELECT * FROM boards",
        )
        destroy(path, [page for name in ("boards", *indexes_of(path, "boards")) for page in tree(path, name).pages])
        assert len(salvage(path)[1]["tables"]["boards"]["placeholder_keys"]) == count

    assert_linear(steps, mend)


@pytest.mark.parametrize("is_large", [False, True])
def test_with_a_large_message_the_search_indexes_take_turns(store, monkeypatch, is_large):
    monkeypatch.setattr(indexing, "LARGE_MESSAGE", 200_000)
    run_sql(store, NEW_MESSAGE.format(f"printf('%.*c', {200_000 + is_large}, 'x')"))
    threads, build = [], indexing.IndexBuild._build

    def noting(*arguments):
        threads.append(threading.current_thread())
        build(*arguments)

    monkeypatch.setattr(indexing.IndexBuild, "_build", noting)
    assert contents(salvage(store)[0]) == contents(store)
    assert [each is threading.main_thread() for each in threads] == [is_large] * 2
