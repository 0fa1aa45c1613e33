"""Databases without messages: whose copy a file is, and how two lines of one database become one."""

import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.options import Options

from tests.support.other_databases import made, rows
from tests.support.stores import column, destroy, query, run_sql, tree

OWN = {"highest_id": 0, "has_search": True, "is_spare": False}
RUNS = "SELECT title, r.task_id = t.id FROM tasks t JOIN task_runs r ON r.id = t.current_run_id"
EVENTS = "SELECT e.task_id, kind, r.task_id FROM task_events e LEFT JOIN task_runs r ON r.id = e.run_id"
CURSORS = "SELECT s.task_id, e.task_id, kind FROM kanban_notify_subs s JOIN task_events e ON e.id = last_event_id"
NAMES = "SELECT content, name FROM facts JOIN fact_entities USING (fact_id) JOIN entities USING (entity_id)"


@pytest.fixture
def build(tmp_path_factory):
    def build(*named, found=(), **options):
        folder = tmp_path_factory.mktemp("built")
        report = recover.build(list(map(str, named)), list(map(str, found)), str(folder), options=Options(**options))
        assert report["verified"], report["problems"]
        return folder / recover.BUILT, report

    return build


@pytest.fixture
def after_wipe(build):
    def unite(new, past):
        known = {"origins": {str(past): OWN}, "backups": [str(past)], "last_good": str(past)}
        return build(new, found=[past], after_wipe=True, database=new.name, **known)

    return unite


@pytest.fixture
def pair(built_once, tmp_path):
    return lambda name: [made(built_once, word, tmp_path / word / name) for word in ("garden", "kitchen")]


def plugin(tmp_path, schema, old, new):
    for name, script in (("old.db", old), ("new.db", new)):
        run_sql(tmp_path / name, f"{schema}; {script}")
    return tmp_path / "new.db", tmp_path / "old.db"


def test_a_board_that_was_made_anew_keeps_each_run_event_and_cursor_with_its_task(pair, after_wipe):
    past, new = pair("kanban.db")
    united, report = after_wipe(new, past)
    for question in (RUNS, EVENTS, CURSORS, "SELECT task_id, body FROM task_comments"):
        expected = query(past, question) + query(new, question)
        assert len(expected) >= 6 and sorted(query(united, question), key=repr) == sorted(expected, key=repr)
    assert all(set(old) <= set(rows(united)[name]) for name, old in rows(past).items())
    assert report["message_loss"] == {"lost": 0, "partial": 0, "at_most": None} and not report["complete"]


def test_a_fact_that_both_lines_have_learnt_is_kept_once(pair, after_wipe):
    past, new = pair("memory_store.db")
    united, report = after_wipe(new, past)
    assert set(query(united, NAMES)) == {*query(past, NAMES), *query(new, NAMES)}
    assert column(united, "SELECT tags FROM facts WHERE content LIKE 'both%'") == ["kitchen"]
    assert report["tables"]["facts"]["quarantined"] == 1 and report["message_loss"]["lost"]
    found = "SELECT f.content FROM facts_fts JOIN facts f ON fact_id = facts_fts.rowid WHERE facts_fts MATCH 'kitchen'"
    assert len(column(united, found)) == 5


def test_a_plugin_that_declares_no_references(tmp_path, after_wipe):
    schema = """
        CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE TABLE marks (note_id INTEGER, mark);
        CREATE TABLE note_sizes (note_id INTEGER PRIMARY KEY, size); CREATE TABLE links (owner_id INTEGER, link);
        CREATE TABLE schema_migrations (version INTEGER PRIMARY KEY, at);
        CREATE TABLE chats (id INTEGER PRIMARY KEY, mood)
    """
    fill = """
        INSERT INTO notes VALUES (1, '{0}'); INSERT INTO marks VALUES (1, '{0}');
        INSERT INTO note_sizes VALUES (1, '{0}');
        INSERT INTO links VALUES (1, '{0}'); INSERT INTO schema_migrations VALUES (1, '{0}');
        INSERT INTO chats VALUES (5550001234, '{0}')
    """
    united, report = after_wipe(*plugin(tmp_path, schema, fill.format("old"), fill.format("new")))
    assert rows(united) == {
        "notes": [(1, "old"), (2, "new")],
        "marks": [(1, "old"), (2, "new")],
        "note_sizes": [(1, "old"), (2, "new")],
        "links": [(1, "old")],
        "schema_migrations": [(1, "new")],
        "chats": [(5550001234, "new")],
    }
    set_aside = column(united.with_name("quarantine.db"), "SELECT table_name FROM quarantine ORDER BY 1")
    assert set_aside == ["chats", "links", "schema_migrations"] and report["message_loss"]["lost"] == 3


def test_search_tables_are_united_and_other_virtual_tables_are_kept_whole(tmp_path, after_wipe):
    schema = "CREATE VIRTUAL TABLE notes USING fts5(body); CREATE VIRTUAL TABLE places USING rtree(id, west, east)"
    fill = "INSERT INTO notes VALUES ('a {0} note'); INSERT INTO places VALUES ({1}, 1, 2)"
    united, report = after_wipe(*plugin(tmp_path, schema, fill.format("old", 1), fill.format("new", 2)))
    assert column(united, "SELECT body FROM notes WHERE notes MATCH 'note'") == ["a old note", "a new note"]
    assert column(united, "SELECT id FROM places") == [1] and report["message_loss"]["lost"]


def test_a_merge_brings_back_a_row_whose_id_was_given_again_and_only_once(tmp_path, build):
    schema = """
        CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE TABLE tags (note REFERENCES notes, tag);
        INSERT INTO notes VALUES (1, 'edited'), (2, 'deleted'), (3, 'kept'), (4, 'last');
        INSERT INTO tags VALUES (4, 'a')
    """
    since = """
        UPDATE notes SET body = 'as it is now' WHERE id = 1; DELETE FROM notes WHERE id IN (2, 4); DELETE FROM tags;
        INSERT INTO notes (body) VALUES ('later')
    """
    new, old = plugin(tmp_path, schema, "", since)
    merged, report = build(new, old, merge=True, origins={str(old): OWN})
    assert column(merged, "SELECT body FROM notes") == ["as it is now", "deleted", "kept", "later", "last"]
    assert query(merged, "SELECT body, tag FROM tags JOIN notes ON id = note") == [("last", "a")] and report["complete"]
    assert rows(build(merged, old, merge=True, origins={str(old): OWN})[0]) == rows(merged)


@pytest.mark.parametrize("name, table", [("kanban.db", "task_comments"), ("memory_store.db", "facts")])
def test_only_its_own_copy_fills_a_hole(pair, build, name, table):
    ours, theirs = pair(name)
    own = shutil.copy(ours, ours.with_name("copy.db"))
    destroy(ours, tree(ours, table).leaves[:1])
    _, report = build(ours, theirs)
    assert (report["sources"][1]["relation"], report["sources"][1]["rows_used"]) == ("foreign", 0)
    assert report["message_loss"]["at_most"] != 0 and report["counts_rows"]
    mended, report = build(ours, theirs, own)
    assert rows(mended) == rows(own) and report["complete"]


def test_lost_rows_are_taken_from_the_indexes_that_hold_them(pair, build):
    memory, _ = pair("memory_store.db")
    before = query(memory, NAMES + " ORDER BY 1, 2")
    destroy(memory, [*tree(memory, "facts").leaves[:1], *tree(memory, "fact_entities").leaves])
    mended, report = build(memory)
    assert query(mended, NAMES + " ORDER BY 1, 2") == before
    assert report["message_loss"]["partial"] == len(report["tables"]["facts"]["partial_keys"]) > 0


@pytest.mark.parametrize("kind", ["", "WITHOUT ROWID"])
def test_a_row_that_was_deleted_from_a_sound_page_stays_deleted_without_an_index_to_say_so(tmp_path, build, kind):
    schema = f"""
        CREATE TABLE notes (name TEXT PRIMARY KEY, body) {kind};
        WITH RECURSIVE n(i) AS (VALUES (100) UNION ALL SELECT i + 1 FROM n WHERE i < 300)
        INSERT INTO notes SELECT 'note ' || i, printf('%.90c', 'x') FROM n
    """
    new, old = plugin(tmp_path, schema, "", "DELETE FROM notes WHERE name IN ('note 250', 'note 300')")
    expected = rows(new)
    destroy(new, tree(new, "notes").leaves[:1] + ([] if kind else tree(new, "sqlite_autoindex_notes_1").leaves))
    assert rows(build(new, old)[0]) == expected


def test_the_settings_of_a_search_index_are_no_rows_to_lose(pair, build):
    memory, _ = pair("memory_store.db")
    destroy(memory, tree(memory, "facts_fts_config").leaves)
    mended, report = build(memory)
    assert report["complete"] and len(query(mended, "SELECT rowid FROM facts_fts WHERE facts_fts MATCH 'garden'")) == 61


def test_a_copy_from_before_a_wipe_fills_no_hole_in_the_new_database(pair, build):
    past, new = pair("kanban.db")
    destroy(new, tree(new, "task_events").leaves)
    _, report = build(new, found=[past], origins={str(past): OWN})
    assert report["sources"][1]["rows_used"] == 0 and report["tables"]["task_events"]["lost_keys"]


@pytest.mark.parametrize("damaged", ["idx_tasks_status", "task_events", "tasks"])
def test_what_was_deleted_stays_deleted(pair, build, damaged):
    board, _ = pair("kanban.db")
    older = shutil.copy(board, board.with_name("older.db"))
    gone = "(SELECT id FROM tasks WHERE title IN ('garden 7', 'garden 58'))"
    run_sql(board, f"DELETE FROM task_comments WHERE task_id IN {gone}; DELETE FROM tasks WHERE id IN {gone}")
    expected = rows(board)
    destroy(board, tree(board, damaged).leaves[:1])
    mended, report = build(board, found=[older])
    assert rows(mended) == expected and report["complete"]
