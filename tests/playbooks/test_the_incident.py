"""The incident at its real size, through recover.yml."""

import json
import shutil
import subprocess

import pytest

from testbed import compare, external_layout, gateway, incident, judge
from testbed.hermes import TESTBED, hermes_python, write_config
from testbed.host_state import incidents_of
from tests.support.host import play
from tests.support.stores import column, digests, query

SEARCH = (
    "from hermes_state import SessionDB; db = SessionDB(); db.create_session('s', 'cli'); "
    "db.append_message('s', 'user', 'zyzzyva'); "
    "assert db.search_messages('zyzzyva') and db.search_messages('the')"
)


@pytest.fixture
def home(incident_home, tmp_path):
    home = shutil.copytree(incident_home, tmp_path / "home")
    yield home
    gateway.stop(home)
    shutil.rmtree(tmp_path)


def recover(home, *arguments, **variables):
    variables = {"statedb_hermes_home": str(home), "statedb_hermes_python": str(hermes_python()), **variables}
    run = play("recover", {"one": variables}, home.parent, *arguments)
    assert run.returncode == 0, run.stdout
    return run.stdout


def report_of(home):
    (path,) = (home.parent / "reports" / "one").glob("*.json")
    return json.loads(path.read_text())


def older_copy(home):
    (path,) = home.glob("state.db.malformed-backup-*")
    return path


def assert_hermes_writes_and_searches(home):
    subprocess.run([hermes_python(), "-c", SEARCH], env={"HERMES_HOME": str(home)}, check=True)


def assert_equal_to(original, store):
    with compare.private_copy(store) as db:
        assert list(compare.problems(original, db)) == []
    assert query(store, "SELECT (SELECT count(*) FROM sessions), count(*) FROM messages") == [(307, 17_056)]


def test_under_the_real_gateway_every_row_comes_back_equal(home, incident_home):
    write_config(home)
    incident.damage(home / "state.db")
    gateway.start(home, str(hermes_python()))
    before = gateway.running_pid(home)
    control = f"{hermes_python()} {TESTBED / 'gateway.py'}"

    output = recover(
        home,
        statedb_hermes_python=None,
        statedb_stop_command=f"{control} stop",
        statedb_start_command=f"{control} start",
    )

    assert_equal_to(incident_home / "state.db", home / "state.db")
    assert gateway.running_pid(home) not in (None, before)
    assert_hermes_writes_and_searches(home)
    report = report_of(home)
    assert (report["verified"], report["complete"]) == (True, True)
    assert "Hermes' own open, write and search" in report["checks_passed"]
    for line in (
        "verdict: damaged",
        "Sources used: ",
        "307 sessions, 17,056 messages",
        "Lost: nothing",
        "Downtime: ",
        "Old files: ",
        "Report: ",
    ):
        assert line in output


def test_the_external_layout_with_stale_search_and_no_hermes_running(home):
    store, original = home / "state.db", home.parent / "original.db"
    for each in (store, older_copy(home)):
        external_layout.convert(each)
    shutil.copy(store, original)
    external_layout.mark_stale(store)
    incident.damage(store)
    store.chmod(0o640)
    (home / "pending_messages").mkdir()
    (home / "pending_messages" / "turn.json").write_text("{}")
    (home / "sessions").mkdir(exist_ok=True)
    (home / "sessions" / "abc.jsonl").write_text("{}\n{}\n{}\n")
    before = digests(home)

    assert "A real run would" in recover(home, "--check")
    assert digests(home) == before
    output = recover(home)

    assert_equal_to(original, store)
    for table in ("system_prompts", "gateway_routing", "conversation_generations", "state_meta"):
        assert sorted(query(store, f"SELECT * FROM {table}")) == sorted(query(original, f"SELECT * FROM {table}"))
    assert column(store, "PRAGMA application_id") == column(original, "PRAGMA application_id")
    assert (store.stat().st_mode & 0o777, column(store, "PRAGMA journal_mode")) == (0o640, ["wal"])
    assert "3 lines in 1 .jsonl file " in output and "1 file in" in output
    after = digests(home)
    (replaced,) = incidents_of(home).glob("*/replaced")
    assert digests(replaced)["state.db"] == before.pop("state.db")
    assert before.items() <= after.items()
    assert "changed=0" in recover(home)
    assert_hermes_writes_and_searches(home)


def test_with_every_page_destroyed_four_sessions_become_labelled_placeholders(home, incident_home):
    incident.damage(home / "state.db", every_page=True)

    output = recover(home)

    original, older, found = map(judge.read_rows, (incident_home / "state.db", older_copy(home), home / "state.db"))
    assert found["messages"] == original["messages"]
    assert len(older["sessions"]) == 303
    assert older["sessions"].items() <= found["sessions"].items()
    missing = sorted(key for (key,) in original["sessions"].keys() - older["sessions"].keys())
    labelled = column(
        home / "state.db", "SELECT id FROM sessions WHERE title GLOB '[[]recovered placeholder]*' ORDER BY id"
    )
    report = report_of(home)
    sessions = report["tables"]["sessions"]
    assert len(missing) == 4 and len(found["sessions"]) == 307
    assert labelled == sessions["placeholder_keys"] == sessions["partial_keys"] == missing
    assert sessions["rows_by_source"] == {str(older_copy(home)): 303, "placeholder": 4}
    assert (report["verified"], report["complete"]) == (True, False)
    assert all(key in output for key in missing)
    assert_hermes_writes_and_searches(home)
