"""Work is counted, in calls and in SQLite's steps, so that no clock is needed."""

import shutil
import threading
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.read.index_evidence import IndexEvidence
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer import builder, indexing

from tests.support.oddities import NEW_MESSAGE, contents, small_store
from tests.support.stores import destroy, indexes_of, run_sql, salvage, tree

NUMBERS = "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {})"
CONVERSATIONS = """
{numbers} INSERT INTO sessions (id, source, started_at, message_count) SELECT '{name}' || i, 'cli', 1.7e9, 1 FROM n;
{numbers} INSERT INTO messages (session_id, role, content, timestamp) SELECT '{name}' || i, 'user', 'hi', 1.7e9 FROM n;
"""


@pytest.fixture
def store(built_once, tmp_path):
    return shutil.copy(small_store(built_once), tmp_path / "state.db")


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


def test_a_table_is_not_read_again_for_each_of_its_dangling_references(tmp_path, monkeypatch):
    path, count, steps, connect = tmp_path / "other.db", 600, [], builder.connect
    run_sql(
        path,
        "CREATE TABLE boards (id INTEGER PRIMARY KEY); CREATE TABLE cards (board REFERENCES boards);"
        f"{NUMBERS.format(count)} INSERT INTO cards SELECT i FROM n",
    )

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        return connection

    monkeypatch.setattr(builder, "connect", counting)
    assert contents(salvage(path)[0]) == contents(path)
    assert 100 * len(steps) < count * count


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
