"""Upgrades under a live writer, and each way back."""

import json
import os
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import BadSetting, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import journal_progress
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.upgrade import comparing, planning, run

from testbed import incident
from testbed.hermes import TESTBED, hermes_python
from tests.support.host import Host
from tests.support.own_files import MEMORY, USUAL, FilesHome, said
from tests.support.snapshots import store_at
from tests.support.stores import column, digests, query, run_sql, statedb
from tests.support.upgrades import NEWER, OLDER, Installed
from tests.support.watchdog import Healer

JOBS = "cron/jobs.json"
FILES = {**USUAL, JOBS: json.dumps({"jobs": [{"id": "a1", "name": "Water the plants"}]}), "auth.json": "first"}
MESSAGES = "SELECT id, session_id, hex(content) FROM messages"
REAL = pytest.mark.parametrize("hermes", [True], ids=["real Hermes"], indirect=True)


@pytest.fixture
def hermes(host, request):
    FilesHome(host.home, FILES)
    return Installed(host, is_real=getattr(request, "param", False))


def pinned(store):
    return {each["label"] for each in points(store_at(store)).manifests if each.get("pinned")}


def steps(host, result):
    (found,) = journal_progress.wait([(store_at(host.store), result["incident"])], None, 0)
    return " ".join(found["steps"].values())


def assert_serves(host, history):
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert set(history) <= set(query(host.store, MESSAGES))
    assert sum(map(host._is_writer, host.pids)) == 1


def with_more_databases(host):
    work = host.home / "profiles" / "work"
    work.mkdir(parents=True)
    run_sql(host.home / "kanban.db", "CREATE TABLE tasks (id TEXT PRIMARY KEY); INSERT INTO tasks VALUES ('a'), ('b')")
    return shutil.copy(host.store, work / "state.db")


@REAL
def test_an_upgrade_its_repeat_and_going_back_later(hermes, host, receiver):
    other, history = with_more_databases(host), query(host.store, MESSAGES)
    host.start()
    jobs = Healer(host, receiver)
    jobs.run()
    # As `hermes update` does, it migrates the settings and starts Hermes.
    command = f"{hermes.command()} && echo '_config_version: 9' >> $HERMES_HOME/config.yaml && {host.start_command}"

    ready = hermes.pin(command)
    assert not jobs.run() and "left alone" in jobs.remarks[0]
    done = hermes.conclude(ready, command)

    assert done["outcome"] == "recovered" and done["msg"].startswith("Hermes was upgraded"), said(done)
    assert hermes.state == NEWER and "has_tempers" in column(other, "SELECT key FROM state_meta")
    assert steps(host, done) == "done done done done done not_reached"
    assert pinned(host.store) == pinned(other) == pinned(host.home / "kanban.db") == {done["pin"]}
    assert_serves(host, history)
    assert not jobs.run() and len(host.pids) == 3

    again = hermes.upgrade("true")
    assert again["msg"].startswith("Hermes is still") and pinned(host.store) == {done["pin"]}, said(again)
    # The downgrade command would undo the first upgrade too.
    failed = hermes.upgrade("false")
    assert (failed["outcome"], hermes.state) == ("rolled_back", NEWER), said(failed)

    FilesHome(host.home, {MEMORY: "Learned since.\n"})
    back = hermes.upgrade(go_back=True)

    assert back["outcome"] == "recovered" and hermes.state == OLDER, said(back)
    assert steps(host, back) == "done not_reached not_reached not_reached not_reached done"
    assert "has_tempers" not in column(other, "SELECT key FROM state_meta")
    assert (host.home / "config.yaml").read_text() == USUAL["config.yaml"]
    assert (host.home / MEMORY).read_text() == "Learned since.\n"
    assert_serves(host, history)
    assert not jobs.run() and not pinned(host.store)
    assert hermes.upgrade(go_back=True)["outcome"] == "healthy"


@REAL
def test_a_command_that_wrecks_the_home_costs_nothing_that_was_written_after_the_pin(hermes, host):
    other, history = with_more_databases(host), query(host.store, MESSAGES)
    host.start()
    wreck = r"printf '\033[31m{{ 7*7 }}\377\n'; cd $HERMES_HOME; rm -r state.db* kanban.db profiles skills; : > .env"
    command = f"{hermes.command()}; {wreck}; echo renewed > auth.json; exit 7"
    ready = hermes.pin(command)
    host.wait_for_commits()
    FilesHome(host.home, {MEMORY: "After the pin.\n"})

    result = hermes.conclude(ready, f"{command.removesuffix('exit 7')} rm {MEMORY}; exit 7")

    assert (result["outcome"], result["code"], hermes.state) == ("rolled_back", "command_failed", OLDER), said(result)
    assert "exited with status 7" in result["msg"] and "The old Hermes serves again" in result["msg"]
    assert [(each["status"], each["output"]) for each in result["commands"]] == [(7, "{{ 7*7 }}\ufffd"), (0, "")]
    assert steps(host, result) == "done failed not_reached not_reached not_reached done"
    wanted = {**FILES, MEMORY: "After the pin.\n", "auth.json": "renewed\n"}
    assert {name: (host.home / name).read_text() for name in FILES} == wanted
    assert query(other, MESSAGES) == history and column(host.home / "kanban.db", "SELECT id FROM tasks") == ["a", "b"]
    assert_serves(host, history)
    host.assert_healthy()


@pytest.mark.parametrize(
    ("fault", "words", "was_started"),
    [
        ({"migration": "db.execute('DELETE FROM messages WHERE id < 4')"}, "lacks 3 messages", False),
        ({"as_a_service": "os.remove(os.environ['HERMES_HOME'] + '/cron/jobs.json')"}, '"Water the plants"', True),
    ],
    ids=["the migration drops messages", "the service drops a cron job"],
)
def test_a_release_that_loses_something_is_taken_back(hermes, host, fault, words, was_started):
    history = query(host.store, MESSAGES)
    host.start()

    result = hermes.upgrade(hermes.command(**fault), settle_seconds=0.5)

    assert (result["outcome"], result["code"], hermes.state) == ("rolled_back", "upgrade_lost_data", OLDER), said(
        result
    )
    assert words in result["msg"] and (host.home / JOBS).read_text() == FILES[JOBS]
    assert_serves(host, history)
    refused = statedb("rollback", host.home)
    assert refused.returncode and "which a rollback cannot undo" in refused.stderr, refused
    # Each process that has acknowledged a message has a prefix of its own.
    assert len({token[:15] for token in host.acked}) == 2 + was_started


@pytest.mark.parametrize("then", ["go back", "try again"])
def test_without_a_downgrade_command_it_says_where_the_host_stands(hermes, host, then):
    history = query(host.store, MESSAGES)
    host.start()

    failed = hermes.upgrade(f"{hermes.command()}; exit 1", downgrade_command="")

    assert (failed["outcome"], failed["code"]) == ("failed", "command_failed") and not host.is_running, said(failed)
    for words in ("statedb_downgrade_command is not set", "is installed", "Hermes is stopped", "statedb_go_back=true"):
        assert words in failed["msg"]
    if then == "go back":
        useless = hermes.upgrade(go_back=True, downgrade_command="true")
        assert (useless["outcome"], useless["code"]) == ("failed", "wrong_release") and not host.is_running
    result = hermes.upgrade(go_back=True) if then == "go back" else hermes.upgrade(hermes.command())
    assert (result["outcome"], result["pin"]) == ("recovered", failed["pin"]), said(result)
    assert hermes.state == (OLDER if then == "go back" else NEWER)
    assert_serves(host, history)


@pytest.mark.parametrize(("comment", "next_day"), [("==0.19.0", "healthy"), ("==0.19.0.1", "ready")])
def test_a_home_that_the_command_has_upgraded_is_left_alone(hermes, host, monkeypatch, comment, next_day):
    (packages,) = hermes.python.parents[1].glob("lib/*/site-packages")
    (packages / "hermes_cli.py").write_text("__version__ = '0.19.0'")
    command, now = f"{hermes.command()} # {comment}", time.time()
    assert hermes.upgrade(command)["outcome"] == "recovered"

    def foreseen(command, **options):
        return run.predict(*hermes.arguments(command, **options))["outcome"]

    again = hermes.upgrade(command, downgrade_command="corrected")
    assert (again["outcome"], again["changed"], len(host.incidents)) == ("healthy", False, 1), said(again)
    assert "statedb_upgrade_again=true" in again["msg"]
    assert foreseen(command, upgrade_again=True) == foreseen("another") == "ready"
    with monkeypatch.context() as patched:
        patched.setattr(planning, "time", SimpleNamespace(time=lambda: now + 86400))
        assert foreseen(command) == next_day
    subprocess.run(hermes.downgrade, shell=True, check=True)
    assert foreseen(command) == "ready"


def test_a_later_upgrade_that_breaks_only_what_hermes_needs_is_taken_back(hermes, host):
    library = host.outside / "library"
    library.touch()
    host.start_command = f"test -e {library} && {{ {host.start_command}\n}}"
    host.start()
    assert hermes.upgrade(hermes.command())["outcome"] == "recovered"

    result = hermes.upgrade(f"rm {library}; exit 1", downgrade_command=f"touch {library}")

    assert (result["outcome"], hermes.state) == ("rolled_back", NEWER), said(result)
    assert_serves(host, [])


@pytest.mark.parametrize("fails", [True, False])
def test_what_a_hermes_that_the_command_started_has_learned_outlasts_the_way_back(hermes, host, fails):
    host.start()
    jobs = json.dumps({"jobs": [{"id": "a1", "name": "Water the plants"}, {"id": "b2"}]})
    writes = f"echo Learned. > {MEMORY}; echo '{jobs}' > {JOBS}; echo NEW=1 >> .env"
    is_up = "for _ in $(seq 600); do test -e state.db-wal && break; sleep 0.05; done"
    command = f"{hermes.command()}; ({host.start_command}); cd $HERMES_HOME; {is_up}; {writes}; exit {fails:d}"

    result = hermes.upgrade(command)
    if not fails:
        result = hermes.upgrade(go_back=True)

    assert hermes.state == OLDER and f"and stay: {JOBS}, {MEMORY}." in said(result), said(result)
    found = [(host.home / name).read_text() for name in (MEMORY, JOBS, ".env")]
    assert found == ["Learned.\n", f"{jobs}\n", FILES[".env"]]


def test_a_loss_is_seen_even_if_the_copy_from_the_stop_is_gone(hermes, host):
    history = query(host.store, MESSAGES)
    host.start()
    command = hermes.command(migration="db.execute('DELETE FROM messages WHERE id < 4')")
    ready = hermes.pin(command)

    # A work folder in /tmp does not outlast a reboot.
    result = hermes.conclude(ready, f"{command}; rm -r {ready['folder']}/capture")

    assert result["outcome"] == "rolled_back" and "lacks 3 messages" in result["msg"], said(result)
    assert_serves(host, history)


@pytest.mark.parametrize("name", ["tools/terminal.py", "run_agent.py"])
def test_a_change_anywhere_in_hermes_code_can_be_gone_back_from(hermes, host, name):
    (packages,) = hermes.python.parents[1].glob("lib/*/site-packages")

    done = hermes.upgrade(f"mkdir {packages}/tools; echo mended = True > {packages}/{name}")

    assert "to another build of it" in done["msg"] and pinned(host.store) == {done["pin"]}, said(done)


def test_a_command_that_hangs_is_ended_with_all_that_it_started(hermes, host):
    host.start()
    child = host.outside / "child"

    result = hermes.upgrade(f"sleep 600 & echo $! > {child}; wait", upgrade_timeout=1, downgrade_command="")

    assert result["outcome"] == "rolled_back" and "did not end within" in result["msg"], said(result)
    assert not os.path.exists(f"/proc/{child.read_text().strip()}/cwd") and not result["kept"]
    assert_serves(host, [])


@pytest.mark.parametrize("at_once", [True, False])
def test_a_command_that_removes_the_interpreter(hermes, host, at_once):
    host.start()
    venv = hermes.python.parents[1]
    back = f"mv {venv}.old {venv}"

    result = hermes.upgrade(f"mv {venv} {venv}.old", downgrade_command=back if at_once else "")

    assert result["code"] == "no_interpreter", said(result)
    if not at_once:
        assert "No Hermes that works can be found" in result["msg"]
        result = hermes.upgrade(go_back=True, downgrade_command=back)
    assert "The old Hermes serves again" in result["msg"], said(result)
    assert_serves(host, [])


def test_a_run_that_is_killed_in_its_command_is_finished_only_by_an_upgrade(hermes, host, receiver):
    history, go, runs = query(host.store, MESSAGES), host.outside / "go", host.outside / "runs"
    host.start()
    waits = f"for _ in $(seq 2400); do test -e {go} && break; sleep 0.05; done"
    command = f"echo begins >> {runs}; test -e {go} || kill -{signal.SIGKILL:d} $PPID; {waits}; echo ends >> {runs}"
    command += f"; {hermes.command()}"

    killed = hermes.upgrade(command)

    assert (killed["outcome"], killed["code"]) == ("failed", "upgrade_unfinished"), said(killed)
    assert "To finish it, run hermes_ops.statedb.upgrade" in run_recovery(host)
    Healer(host, receiver).tick()
    assert len(host.pids) == 1
    assert "still runs, as pid" in hermes.upgrade(command, upgrade_timeout=1)["msg"]
    go.touch()
    done = hermes.upgrade(command)
    assert (done["outcome"], done["incident"], hermes.state) == ("recovered", killed["incident"], NEWER), said(done)
    assert runs.read_text().split() == ["begins", "ends"] * 2
    assert_serves(host, history)


def run_recovery(host):
    with pytest.raises(StatedbError) as refusal:
        host.prepare()
    return str(refusal.value)


def test_refusals_change_nothing(hermes, host):
    other = with_more_databases(host)
    with pytest.raises(BadSetting, match="Set statedb_upgrade_command"):
        hermes.pin("")
    before = digests(host.home)
    assert "Plan: pin 3 databases" in said(run.predict(*hermes.arguments("false")))
    assert digests(host.home) == before and not host.incidents

    (host.outside / "second").mkdir()
    shutil.copy(host.store, host.outside / "second")
    with Host(host.outside / "second") as second:
        second.start_command = second.start_command.replace(str(hermes_python()), str(hermes.python))
        # Only the name of its program makes a process one of Hermes'.
        shutil.copy(TESTBED / "writer.py", hermes.python.with_name("hermes"))
        second.start_command = second.start_command.replace(
            str(TESTBED / "writer.py"), str(hermes.python.with_name("hermes"))
        )
        second.start()
        assert hermes.pin("false")["code"] == "shared_install"
        second.stop()

    host.start()
    incident.damage(other, tables=["gateway_routing"], trigram_pages=0)
    refused = hermes.pin("false")
    assert (refused["outcome"], refused["code"]) == ("refused", "recover_first") and str(other) in refused["msg"]
    assert len(host.pids) == 1 and not host.incidents and not pinned(host.store)


def test_the_command_with_its_hooks(hermes, host):
    host.start()
    heard = host.outside / "heard"
    words = [
        "upgrade",
        host.home,
        "--command",
        hermes.command(),
        "--hermes-python",
        hermes.python,
        "--settle-seconds=0",
    ]
    words += [f"--stop-command={host.stop_command}", f"--start-command={host.start_command}"]
    words += [f"--after-start=echo $STATEDB_OUTCOME | tee {heard}"]

    stopped = statedb(*words, "--before-stop=exit 4")
    assert stopped.returncode == 1 and "--before-stop exited with status 4" in stopped.stdout, stopped
    assert len(host.pids) == 1 and not pinned(host.store) and not heard.exists()
    done = statedb(*words, "--json")

    assert done.returncode == 0 and heard.read_text() == "recovered\n" and hermes.state == NEWER, done
    assert "--go-back" in json.loads(done.stdout)["summary"][-1]
    unheard = statedb(*words, "--json", "--command=true", "--after-start=exit 5")
    result = json.loads(unheard.stdout)
    assert (unheard.returncode, result["outcome"], result["code"]) == (2, "recovered", "hook_failed"), unheard


@pytest.mark.parametrize(
    ("change", "prunes", "gone"),
    [
        ("UPDATE messages SET id = id + 100000", False, 0),
        ("UPDATE messages SET content = 'cut' WHERE id = 2", False, 1),
        ("DELETE FROM sessions WHERE id = 'old-1'", False, 20),
        ("DELETE FROM sessions WHERE id = 'old-1'", True, 0),
        ("DELETE FROM sessions WHERE id = 'old-2'", True, 20),
    ],
)
def test_which_messages_count_as_gone(chats, tmp_path, change, prunes, gone):
    run_sql(chats, "UPDATE sessions SET ended_at = CASE id WHEN 'old-1' THEN 1 END")
    earlier = shutil.copy(chats, tmp_path / "earlier.db")
    run_sql(chats, change)
    assert comparing.messages(str(chats), str(earlier), prunes)["gone"] == gone
