"""Rows travel between the real Hermes 0.18.2 and a newer one. Layouts and migration marks stay with their file."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import marks

from testbed import external_layout, older_hermes
from testbed.hermes import hermes_python
from tests.support.conversations import said
from tests.support.host import Host
from tests.support.stores import column, destroy, query, run_sql, tree

pytestmark = pytest.mark.faces_hermes

_OPEN = "from hermes_state import SessionDB\ndb = SessionDB()\n"
_HOLD = """
for name in {names!r}:
    db.create_session(name, "cli", model="echo", system_prompt=f"You are {{name}}.")
    db.set_session_title(name, f"About {{name}}")
    db.set_meta(f"goal:{{name}}", "{{}}")
    for turn in range(6):
        db.append_message(name, "user", f"{{name}} says ladder {{turn}} " + "winter " * 100)
    db.update_token_counts(name, input_tokens=70, output_tokens=7, model="echo", api_call_count=1)
"""
_SINCE = """
db.append_message("kept", "assistant", "an answer days later")
db.delete_session("deleted")
db.set_session_title("kept", "A new title")
db.set_session_title("renamed", "About kept")
db.set_meta("a_future_backfill_done", "1")
"""


def hermes(python, home, code=""):
    environment = {**os.environ, "HERMES_HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
    script = f"{_OPEN}{code}\ndb.close()"
    return subprocess.run([python, "-c", script], env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def hold(*names):
    return _HOLD.format(names=names)


@pytest.fixture(scope="session")
def older(built_once):
    return os.environ.get("STATEDB_TEST_OLDER_PYTHON") or built_once("older-hermes", older_hermes.make) / "bin/python"


@pytest.fixture(scope="session")
def stores(built_once, older):
    """pinned.db is the older release's. newer.db is the same store, upgraded and used for some days."""

    def build(folder):
        hermes(older, folder, hold("kept", "deleted", "renamed"))
        shutil.copy(folder / "state.db", folder / "pinned.db")
        hermes(hermes_python(), folder, hold("since") + _SINCE)
        (folder / "state.db").rename(folder / "newer.db")
        assert layout(folder / "pinned.db") != layout(folder / "newer.db")

    return built_once("two-releases", build)


@pytest.fixture
def host(stores, tmp_path):
    (tmp_path / "home").mkdir()
    with Host(tmp_path / "home") as host:
        host.pinned, host.newer = (Path(shutil.copy(stores / name, host.outside)) for name in ("pinned.db", "newer.db"))
        yield host


def done(host, operation, python, source=None, **options):
    options.update(python=python, confirm=["one"], **({"restore_from": str(source)} if source else {}))
    result = host.recover(operation=operation, **options)
    assert result["outcome"] == "recovered", result["summary"]
    return result


def layout(path):
    # The counters of a newer release must never fall, so they stay, and mark nothing.
    definitions = "SELECT sql FROM sqlite_master WHERE sql NOTNULL AND name != 'conversation_generations' ORDER BY name"
    meta = query(
        path, "SELECT * FROM state_meta WHERE key NOT LIKE 'goal:%' AND key NOT LIKE 'fts_optimize%' ORDER BY 1"
    )
    return column(path, definitions), column(path, "SELECT version FROM schema_version"), meta


def prompts(python, home):
    code = "for row in db.export_all(): print(row['id'], db.get_session(row['id'])['system_prompt'])"
    return dict(line.split(" ", 1) for line in hermes(python, home, code).splitlines())


def has_uids(store):
    return "message_uid" in column(store, "SELECT name FROM pragma_table_info('messages')")


def in_the_latest_layout(store):
    """With prompts in a table of their own, an id for each message, and search that keeps no copy of the text."""
    if not has_uids(store):
        external_layout.convert(store)


def assert_migrated(store):
    """As the newer release leaves a store that it has migrated, or written itself."""
    usage = "SELECT session_id, sum(input_tokens) FROM session_model_usage GROUP BY 1"
    assert dict(query(store, usage)) == dict(query(store, "SELECT id, input_tokens FROM sessions WHERE input_tokens"))
    if has_uids(store):
        assert not query(store, "SELECT id FROM messages WHERE message_uid IS NULL")


def assert_is_older_and_upgrades_again(host, older):
    assert layout(host.store) == layout(host.pinned)
    assert prompts(older, host.home) == {
        name: f"You are {name}." for name in column(host.store, "SELECT id FROM sessions")
    }
    hermes(older, host.home, hold("between") + "db.update_token_counts('kept', input_tokens=5, model='echo')")
    before = said(host.store)
    hermes(hermes_python(), host.home)
    assert said(host.store) == before
    assert layout(host.store)[1] == layout(host.newer)[1]
    assert_migrated(host.store)


def test_going_back_days_later_keeps_what_was_written_changed_and_deleted_since(host, older):
    shutil.copy(host.newer, host.store)
    report = done(host, "go_back", older, host.pinned)["report"]
    assert report["complete"] and report["carried"]["messages"] == {"written": 7, "deleted": 6}
    assert any("Only the newer release has these tables and columns" in note for note in report["notes"])
    for rows in ("id, session_id, content, timestamp FROM messages", "id, title, message_count FROM sessions"):
        assert query(host.store, f"SELECT {rows} ORDER BY id") == query(host.newer, f"SELECT {rows} ORDER BY id")
    assert query(host.store, "SELECT 1 FROM state_meta WHERE key = 'goal:since'")
    assert hermes(older, host.home, "print(len(db.search_messages('answer')))").strip() == "1"
    assert_is_older_and_upgrades_again(host, older)


def test_rows_that_the_newer_release_writes_after_the_capture_bring_no_column(host, older):
    shutil.copy(host.newer, host.store)
    options = {"operation": "go_back", "restore_from": str(host.pinned), "python": older}
    prepared = host.prepare(**options)
    hermes(hermes_python(), host.home, hold("late"))
    expected = said(host.store)
    assert host.commit(prepared, **options)["outcome"] == "recovered"
    assert said(host.store) == expected and layout(host.store) == layout(host.pinned)


def test_undoing_the_way_back_migrates_what_the_older_release_wrote(host, older):
    shutil.copy(host.newer, host.store)
    done(host, "go_back", older, host.pinned)
    hermes(older, host.home, hold("between"))
    expected = said(host.store)
    done(host, "rollback", hermes_python())
    assert said(host.store) == expected and layout(host.store) == layout(host.newer)
    assert_migrated(host.store)


def _drops_and_rewrites(host):
    run_sql(
        host.store, "DELETE FROM messages WHERE session_id = 'renamed'; UPDATE messages SET content = '' WHERE id < 3"
    )
    return [row for row in said(host.newer) if row[0] == "since" or row[1] == "assistant"]


def _makes_it_anew(host):
    host.store.unlink()
    hermes(hermes_python(), host.home, hold("anew"))
    return said(host.store)


def _breaks_it(host):
    destroy(host.store, tree(host.store, "sessions").leaves)
    return [row for row in said(host.newer) if row[0] == "since" or row[1] == "assistant"]


def _leaves_nothing(host):
    host.store.write_bytes(b"\xff" * 8192)
    return []


def _removes_it(host):
    host.store.unlink()
    return []


@pytest.mark.parametrize("accident", [_drops_and_rewrites, _makes_it_anew, _breaks_it, _leaves_nothing, _removes_it])
def test_a_failed_upgrade_is_not_believed(host, older, accident):
    shutil.copy(host.newer, host.store)
    gained = accident(host)
    done(host, "undo_upgrade", older, host.pinned, accept_loss=-1)
    assert said(host.store) == sorted([*said(host.pinned), *gained], key=repr)
    assert layout(host.store) == layout(host.pinned)
    titles = "SELECT id, title FROM sessions WHERE id IN ('deleted', 'renamed') ORDER BY id"
    assert query(host.store, titles) == query(host.pinned, titles)


def test_a_merge_of_a_newer_store_brings_only_its_rows(host, older):
    shutil.copy(host.pinned, host.store)
    done(host, "merge", older, host.newer)
    assert set(said(host.store)) == {*said(host.pinned), *said(host.newer)}
    assert_is_older_and_upgrades_again(host, older)


@pytest.mark.parametrize("sessions", [[], ["since", "kept"]], ids=["whole", "some"])
def test_a_restore_of_a_newer_copy_keeps_the_older_layout(host, older, sessions):
    shutil.copy(host.pinned, host.store)
    options = {"sessions": sessions, "accept_loss": 6}
    operation = "restore_sessions" if sessions else "restore"
    done(host, operation, older, host.newer, **options)
    untouched = [row for row in said(host.pinned) if sessions and row[0] == "deleted"]
    assert said(host.store) == sorted([*said(host.newer), *untouched], key=repr)
    again = host.prepare(operation=operation, restore_from=str(host.newer), python=older, **options)
    assert again["outcome"] == "healthy", again["summary"]
    assert_is_older_and_upgrades_again(host, older)


@pytest.mark.parametrize("operation", ["go_back", "merge", "restore", "restore_sessions"])
def test_prompts_and_search_come_back_from_the_latest_layout(host, older, operation):
    in_the_latest_layout(host.newer)
    present, source = (host.newer, host.pinned) if operation == "go_back" else (host.pinned, host.newer)
    shutil.copy(present, host.store)
    done(host, operation, older, source, accept_loss=6, sessions=["since"] if operation == "restore_sessions" else [])
    assert layout(host.store) == layout(host.pinned)
    assert column(host.store, "SELECT system_prompt FROM sessions WHERE id = 'since'") == ["You are since."]
    assert hermes(older, host.home, "print(len(db.search_messages('since')))").strip() == "6"


def test_a_restore_keeps_the_newer_layout_if_hermes_is_upgraded_already(host):
    shutil.copy(host.pinned, host.store)
    done(host, "restore", hermes_python(), host.newer, accept_loss=6)
    assert layout(host.store)[1:] == layout(host.newer)[1:]
    assert_migrated(host.store)


@pytest.mark.parametrize("operation", ["merge", "restore_sessions"])
def test_a_conversation_from_before_the_upgrade_is_migrated(host, operation):
    in_the_latest_layout(host.newer)
    shutil.copy(host.newer, host.store)
    done(host, operation, hermes_python(), host.pinned, sessions=[] if operation == "merge" else ["deleted"])
    assert layout(host.store)[1:] == layout(host.newer)[1:]
    prompt = "SELECT ifnull(prompt, system_prompt) FROM sessions LEFT JOIN system_prompts ON hash = system_prompt_hash"
    assert column(host.store, f"{prompt} WHERE id = 'deleted'") == ["You are deleted."]
    assert_migrated(host.store)


def test_a_rollback_after_an_upgrade_leaves_the_old_file_to_be_migrated(host, older):
    shutil.copy(host.pinned, host.store)
    hermes(older, host.home, hold("only-in-the-old-file"))
    done(host, "restore", older, host.pinned, accept_loss=6)
    hermes(hermes_python(), host.home, hold("since"))
    done(host, "rollback", hermes_python())
    assert set(prompts(hermes_python(), host.home)) == {"kept", "deleted", "renamed", "only-in-the-old-file", "since"}
    assert_migrated(host.store)


def test_a_recovery_takes_no_mark_from_a_newer_copy(host, older):
    shutil.copy(host.pinned, host.store)
    lost = [*tree(host.store, "schema_version").leaves, *tree(host.store, "state_meta").leaves]
    destroy(host.store, lost)
    done(host, "recover", older, extra_sources=[str(host.newer)])
    assert query(host.store, "SELECT 1 FROM state_meta WHERE key = 'goal:kept'")
    hermes(older, host.home)
    assert_is_older_and_upgrades_again(host, older)


def test_a_whole_newer_store_under_the_older_release_is_told_of(host, older):
    shutil.copy(host.newer, host.store)
    destroy(host.store, tree(host.store, "idx_messages_session").leaves)
    report = done(host, "recover", older)["report"]
    assert layout(host.store)[1] == layout(host.newer)[1]
    assert any(note.startswith("A newer Hermes has migrated this store") for note in report["notes"])


@pytest.mark.parametrize(
    ("table", "key", "expected"),
    [
        ("schema_version", 1, True),
        ("state_meta", "message_uid_backfill", True),
        ("state_meta", "goal:one", False),
        ("_yoyo_migration", "0001", True),
        ("meta", "schema_version", True),
        ("meta", "owner", False),
        ("settings", "api_version_seen", False),
        ("versions", "version", False),
        ("tasks", "migrated", False),
    ],
)
def test_what_is_a_mark(table, key, expected):
    assert marks.is_mark(table, (key,)) is expected
