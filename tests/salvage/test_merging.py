"""Which version of a row wins, and what stays deleted."""

import json
import shutil

import pytest

from testbed import judge
from testbed.hermes import fill
from tests.support.stores import column, destroy, indexes_of, query, rows_on, run_sql, salvage, tree

OLDER_MESSAGES = 200


def wipe_out(store, *names):
    destroy(store, [page for pages in [tree(store, name).pages for name in names] for page in pages])


def conversations(*stores):
    """Each session's messages in the order that Hermes shows them, whatever their ids."""
    found = {}
    for store in stores:
        for session, *message in query(store, "SELECT session_id, timestamp, role, content FROM messages ORDER BY id"):
            if message not in found.setdefault(session, []):
                found[session].append(message)
    return found


def quarantined(report):
    return [
        (table, json.loads(row))
        for table, row in query(report["quarantine"], "SELECT table_name, row_json FROM quarantine")
    ]


def deleted_sessions(history):
    return judge.read_rows(history.older)["sessions"].keys() - judge.read_rows(history.newest)["sessions"].keys()


def test_a_sound_store_takes_nothing_from_an_older_copy(store, inline):
    output, report = salvage(store, inline.older)
    assert judge.read_rows(output) == judge.read_rows(store)
    assert report["complete"] and [source["rows_used"] > 0 for source in report["sources"]] == [True, False]


@pytest.mark.parametrize("with_indexes", [False, True])
def test_deleted_sessions_stay_deleted_when_the_sessions_table_is_gone(store, inline, with_indexes):
    wipe_out(store, "sessions", *indexes_of(store, "sessions") * with_indexes)
    output, report = salvage(store, inline.older)
    found, truth = judge.read_rows(output), judge.read_rows(inline.newest)
    assert len(deleted_sessions(inline)) == 2
    assert found["sessions"].keys() == truth["sessions"].keys() and found["messages"] == truth["messages"]
    assert report["tables"]["sessions"]["uncertain_keys"] == [] and report["message_loss"]["at_most"] == 0


def test_a_renamed_session_from_an_older_copy_is_called_outdated(store, inline):
    (renamed,) = column(store, "SELECT id FROM sessions WHERE title = 'A title given later'")
    wipe_out(store, "sessions")
    assert salvage(store, inline.older)[1]["tables"]["sessions"]["outdated_keys"] == [renamed]


def test_rewritten_and_rewound_transcripts_do_not_come_back(store, inline):
    visible = "SELECT id FROM messages WHERE active"
    wipe_out(store, "messages")
    output, report = salvage(store, inline.older)
    assert column(output, visible + " ORDER BY id") == column(inline.newest, visible + " ORDER BY id")
    assert report["tables"]["messages"]["lost_keys"] == []


def test_where_deletion_cannot_be_told_from_loss_the_row_is_kept_as_uncertain(store, inline):
    search = [f"messages_fts_{name}" for name in ("content", "docsize", "trigram_content")]
    wipe_out(store, "messages", *indexes_of(store, "messages"), *search)
    output, report = salvage(store, inline.older)
    gone = ", ".join(f"'{key}'" for (key,) in deleted_sessions(inline))
    kept = column(inline.older, f"SELECT id FROM messages WHERE session_id NOT IN ({gone}) ORDER BY id")
    assert (
        column(output, "SELECT id FROM messages ORDER BY id") == report["tables"]["messages"]["uncertain_keys"] == kept
    )
    (given_out,) = column(inline.newest, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'")
    assert (
        report["message_loss"]["at_most"] == given_out - OLDER_MESSAGES
        and report["tables"]["messages"]["more_may_be_lost"]
    )
    assert column(output, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'") == [given_out]


def test_a_torn_row_loses_to_an_intact_older_one(store, inline):
    rowid, extents = next(pair for pair in tree(store, "messages").rows.items() if len(pair[1]) > 2)
    assert rowid <= OLDER_MESSAGES
    destroy(store, [extents[1][0]])
    assert salvage(store)[1]["tables"]["messages"]["partial_keys"] == [rowid]
    output, report = salvage(store, inline.older)
    assert judge.read_rows(output) == judge.read_rows(inline.newest) and report["complete"]
    assert [row["id"] for _, row in quarantined(report)] == [rowid]


def test_a_lost_message_is_rebuilt_from_search_and_the_indexes(store, inline):
    messages = tree(store, "messages")
    ids = [rowid for page in messages.leaves[:3] for rowid in rows_on(messages, page)]
    destroy(store, messages.leaves[:3])
    output, report = salvage(store)
    assert report["tables"]["messages"]["partial_keys"] == ids and not report["complete"]
    text = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"
    select = f"SELECT id, session_id, timestamp, active, rtrim({text}) FROM messages WHERE id <= {ids[-1]}"
    assert query(output, select) == query(inline.newest, select)


def test_the_newest_of_several_older_versions_wins_whatever_their_order(store, inline, tmp_path):
    middle = shutil.copy(store, tmp_path / "middle.db")
    wipe_out(store, "sessions")
    output, report = salvage(store, inline.older, middle)
    assert judge.read_rows(output) == judge.read_rows(inline.newest) and report["complete"]


def test_a_title_that_a_newer_session_has_taken_is_kept_in_quarantine(store, inline):
    sessions = tree(store, "sessions")
    lost = rows_on(sessions, sessions.leaves[0])[0]
    ((key, title),) = query(store, "SELECT id, title FROM sessions WHERE rowid = ?", lost)
    run_sql(
        store,
        f"UPDATE sessions SET title = upper(title) WHERE rowid = {lost}; "
        f"UPDATE sessions SET title = '{title}' WHERE rowid = (SELECT max(rowid) FROM sessions)",
    )
    destroy(store, tree(store, "sessions").leaves[:1])
    output, report = salvage(store, inline.older)
    assert query(output, "SELECT title FROM sessions WHERE id = ?", key) == [(None,)]
    assert key in report["tables"]["sessions"]["partial_keys"]
    assert [(table, row["title"]) for table, row in quarantined(report)] == [("sessions", title)]


def test_orphans_get_their_parent_from_an_older_copy_or_a_placeholder(store, inline):
    first, last = column(
        store, "SELECT id FROM sessions WHERE rowid IN (1, (SELECT max(rowid) FROM sessions)) ORDER BY rowid"
    )
    run_sql(store, f"DELETE FROM sessions WHERE id IN ('{first}', '{last}')")
    output, report = salvage(store, inline.older)
    assert judge.read_rows(output)["messages"] == judge.read_rows(store)["messages"]
    assert judge.read_rows(output)["sessions"][first,] == judge.read_rows(inline.older)["sessions"][first,]
    assert report["tables"]["sessions"]["placeholder_keys"] == [last]
    started = (
        "SELECT source, started_at = (SELECT min(timestamp) FROM messages WHERE session_id = ?1) "
        "FROM sessions WHERE id = ?1"
    )
    assert query(output, started, last) == [("recovered", 1)]


def test_a_copy_of_another_store_is_never_used(store, inline, tmp_path):
    fill(tmp_path / "other", sessions=8, messages=300, seed=9)
    destroy(store, tree(store, "messages").leaves[:5])
    output, report = salvage(store, tmp_path / "other" / "state.db")
    assert report["sources"][1]["relation"] == "foreign" and report["sources"][1]["rows_used"] == 0
    assert conversations(output).keys() == conversations(inline.newest).keys()


def test_after_a_wipe_both_histories_are_united(store, inline):
    history = shutil.copy(store, store.with_name("before-the-wipe.db"))
    (resumed,) = column(store, "SELECT id FROM sessions WHERE rowid = 1")
    run_sql(
        store,
        f"""
        DELETE FROM messages; DELETE FROM session_model_usage; DELETE FROM sessions;
        DELETE FROM sqlite_sequence WHERE name = 'messages';
        INSERT INTO sessions (id, source, started_at) VALUES ('since', 'cli', unixepoch()),
            ('{resumed}', 'cli', unixepoch());
        WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 90)
        INSERT INTO messages (session_id, role, content, timestamp)
            SELECT iif(i % 2, 'since', '{resumed}'), 'user', 'after the wipe ' || i, unixepoch() + i FROM n;
        """,
    )
    output, report = salvage(store, history)
    assert conversations(output) == conversations(history, store)
    assert column(output, "SELECT count(*) FROM messages") == [len(judge.read_rows(history)["messages"]) + 90]
    assert report["sources"][1]["relation"] == "diverged" and report["tables"]["messages"]["renumbered"]
    assert report["tables"]["sessions"]["placeholder_keys"] == [] and report["complete"]
    again, _ = salvage(output, history)
    assert judge.read_rows(again)["messages"] == judge.read_rows(output)["messages"]


def test_after_an_earlier_restore_ids_collide_and_no_conversation_is_mixed(inline, tmp_path):
    restored = tmp_path / "home" / "state.db"
    restored.parent.mkdir()
    shutil.copy(inline.older, restored)
    fill(restored.parent, sessions=26, messages=225, seed=5)
    expected = conversations(inline.newest, restored)

    output, report = salvage(restored, inline.newest)

    united = conversations(output)
    assert {session: sorted(rows, key=repr) for session, rows in united.items()} == {
        session: sorted(rows, key=repr) for session, rows in expected.items()
    }
    assert all(
        rows == sorted(rows, key=lambda row: row[0])
        for session, rows in united.items()
        if session not in conversations(inline.older)
    )
    assert report["tables"]["sessions"]["placeholder_keys"] == []
    moved = report["tables"]["messages"]["renumbered"]
    assert moved and all(
        query(output, "SELECT content FROM messages WHERE id = ?", each["to"])
        == query(each["source"] or restored, "SELECT content FROM messages WHERE id = ?", each["from"])
        for each in moved
    )


def test_a_diverged_copy_that_was_only_found_fills_holes_and_adds_nothing(inline, tmp_path):
    restored = shutil.copy(inline.older, tmp_path / "state.db")
    destroy(restored, tree(restored, "messages").leaves[:1])
    output, report = salvage(restored, found=[inline.newest])
    assert judge.read_rows(output)["messages"].keys() == judge.read_rows(inline.older)["messages"].keys()
    assert "name it as a source" in report["sources"][1]["notes"][0]
