"""statedb_heal: lossless, with the jobs in this process and a writer that commands stop and start."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import prepare, stakes

from testbed import incident
from testbed.hermes import TESTBED, hermes_python
from tests.support.conversations import leaves_with, said
from tests.support.host import Host, wait_for
from tests.support.stores import STATEDB, destroy, salvage
from tests.support.watchdog import Healer

pytestmark = pytest.mark.slow

BEGINS, HEALED = "the store has a fault, and its healing begins", "the store was healed"
DAMAGED = "the store is damaged"


@pytest.fixture
def host(chats):
    with Host(chats.parent) as host:
        yield host


@pytest.fixture
def healer(host, receiver):
    healer = Healer(host, receiver)
    assert healer.tick() == []
    return healer


def lose_messages(store):
    for table in ("messages", "messages_fts_content", "messages_fts_trigram_content"):
        destroy(store, leaves_with(store, "old-3 turn 10", table))


def evidence(healer):
    return " ".join(healer.alerts[-1]["evidence"])


def test_it_heals_without_an_alert_and_leaves_the_second_fault_to_a_person(host, healer):
    wanted = said(host.store)
    lose_messages(host.store)  # only the copies have these
    host.start()
    healer.log("Session DB append_message failed: database disk image is malformed")

    assert healer.tick() == [BEGINS, HEALED]

    assert {alert["event"] for alert in healer.alerts} == {"notice"}
    assert all(words in evidence(healer) for words in ("Lost: nothing", "Downtime: ", "statedb.rollback --limit one"))
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert set(wanted) < set(said(host.store)) and len(host.pids) == 2
    healer.log("Session DB append_message failed: from before the healing")
    assert healer.tick() == [] and healer.run("health") == [] and not healer.memory.read()["problems"]

    host.stop()
    host.damage_unseen()
    host.start()
    healer.memory.forget()  # the journal knows of the attempt too
    inode = host.store.stat().st_ino
    assert healer.tick() == [DAMAGED] and healer.alerts[0]["event"] == "alert"
    assert all(words in evidence(healer) for words in ("already tried", "would lose nothing", "failing or full disk"))
    assert healer.tick() == [] and (host.store.stat().st_ino, len(host.pids)) == (inode, 3)

    healer.configure(heal_every="1s")
    with healer.memory.edit() as state:
        state["problems"]["store/default"]["healing"]["again_at"] = 0
    assert healer.tick() == [BEGINS, HEALED, "the store passes a full check"]


def test_a_snapshot_that_the_fault_has_prevented_is_no_second_alert(host, healer):
    host.damage_unseen()
    assert healer.run("watch", "health", "snapshot", "freshness") == []
    assert healer.tick() == [BEGINS, HEALED]
    for path in healer.snapshots.glob("state.db-*.gz"):  # the one that follows a recovery may come late, or fail
        path.unlink()
    assert healer.run("freshness") == []


def test_a_loss_is_told_once_and_nothing_changes(host, receiver):
    lose_messages(host.store)
    host.start()
    healer, inode = Healer(host, receiver, heal_every=0), host.store.stat().st_ino

    assert healer.tick() == [BEGINS, DAMAGED]

    assert "messages would be lost" in evidence(healer) and "old-3" in evidence(healer)
    assert healer.run("health") == [] and healer.tick() == []
    assert (host.store.stat().st_ino, len(host.pids), host.incidents) == (inode, 1, [])


def test_a_wipe_is_never_healed(host, healer):
    host.store.write_bytes(b"")
    assert healer.tick() == ["the store is missing or has been wiped"]
    assert "A wipe may be meant" in evidence(healer) and "may be lost" in evidence(healer)
    assert not host.store.stat().st_size and not host.incidents


def test_an_open_chat_is_waited_for(host, healer, tmp_path, capsys):
    host.damage_unseen()
    leader, terminal = os.openpty()
    command = ["setsid", "--ctty", "--wait", hermes_python(), TESTBED / "writer.py", "--acks", tmp_path / "acks"]
    chat = subprocess.Popen(command, stdin=terminal, env={**os.environ, "HERMES_HOME": str(host.home)})
    try:
        wait_for(lambda: (tmp_path / "acks").exists() and (tmp_path / "acks").stat().st_size)
        assert healer.tick() == [DAMAGED]
        assert "is no service of ours" in evidence(healer) and "would lose nothing" in evidence(healer)
        assert main.main(["status", "--config", str(healer.save())]) == 2 and "statedb_" in evidence(healer)
        status = capsys.readouterr().out
        assert "is no service of ours" in status and "statedb_" not in status and "ansible" not in status
        assert healer.tick() == [] and chat.poll() is None
    finally:
        chat.send_signal(signal.SIGTERM)
        chat.wait()
        os.close(leader)
        os.close(terminal)
    assert healer.tick()[:2] == [BEGINS, HEALED]


def test_errors_in_the_log_of_a_sound_store_are_an_alert_as_ever(host, healer):
    healer.log("Session DB append_message failed: disk I/O error")
    assert healer.events("watch") == [] and healer.events("heal") == [("alert", "store")]
    assert not host.incidents


def test_an_alert_does_not_wait_for_ever_for_a_heal_job_that_is_dead(host, healer):
    host.damage_unseen()
    assert healer.events("watch") == []
    with healer.memory.edit() as state:
        state["problems"]["store/default"]["since"] -= 151
    assert healer.events("watch") == [("alert", "store")]


def test_a_healing_that_is_killed_is_finished_at_the_next_tick_and_has_counted(host, healer):
    host.damage_unseen()
    host.start()
    stop, healer.config.stop_command = (
        host.stop_command,
        f"{host.stop_command}; kill -KILL $(cat {host.outside}/job) $PPID",
    )
    command = [STATEDB, "run", "watch", "heal", "--config", healer.save()]
    with subprocess.Popen(command) as job:
        (host.outside / "job").write_text(str(job.pid))
    assert job.returncode == -signal.SIGKILL
    wait_for(lambda: not host.is_running)
    healer.config.stop_command = stop

    assert healer.tick() == [BEGINS, "the healing did not succeed", DAMAGED]

    assert "already tried" in evidence(healer) and len(host.pids) == 2
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert not list(host.incidents[0].glob(".new.db*"))


def test_it_keeps_off_an_operators_prepared_store(host, healer):
    host.damage_unseen()
    healer.run("watch")
    prepared = host.prepare()
    os.utime(host.incidents[0] / "journal.json", (1, 1))  # as after slow statedb_pre_stop_tasks
    assert healer.run("heal") == [] and "a recovery is at work" in healer.remarks[0]
    assert host.commit(prepared)["outcome"] == "recovered"


def test_it_gives_way_to_an_operator_who_comes_while_it_builds(host, healer, monkeypatch):
    host.damage_unseen()
    operator, build = [], prepare.unattended

    def slowly(*arguments):
        command = [STATEDB, "heal", host.home, "--json", "--hermes-python", hermes_python()]
        operator.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        time.sleep(120)
        return build(*arguments)

    monkeypatch.setattr(prepare, "unattended", slowly)
    assert HEALED not in healer.tick() and "a recovery is at work" in healer.remarks[0]
    result = json.loads(operator[0].communicate()[0])
    assert result["outcome"] == "recovered" and not result["report"]["incident"]["unattended"]


def test_a_rollout_turns_it_on_and_the_next_playbook_fetches_the_report(host, tmp_path):
    variables = {"statedb_heal": "lossless", "statedb_watchdog_dir": str(tmp_path / "jobs")}
    rollout = host.play("watchdogs", statedb_scheduler="none", **variables)
    assert rollout.returncode == 0 and "watch every 60 s" in rollout.stdout, rollout.stdout
    (program,) = tmp_path.glob("jobs/*/statedb.pyz")
    subprocess.run([sys.executable, program, "run", "increment"], check=True)
    incident.damage(host.store)
    host.start(commits=False)

    subprocess.run([sys.executable, program, "run", "watch", "heal"], check=True)

    host.wait_for_commits()
    assert os.getpriority(os.PRIO_PROCESS, host.pids[-1]) == os.getpriority(os.PRIO_PROCESS, 0)
    assert "A healing by the watchdogs" in host.play("health", **variables).stdout
    assert (host.outside / "reports/one" / f"{host.incidents[0].name}.html").exists()
    assert "A healing by the watchdogs" not in host.play("recover", **variables).stdout


@pytest.mark.parametrize(
    "doubt",
    [
        {"uncertain_keys": ["old-1"]},
        {"partial_keys": ["old-1"]},
        {"outdated_keys": ["old-1"]},
        {"more_may_be_lost": True},
        {"quarantined": 1},
        {"renumbered": [{"source": None, "from": 1, "to": 2}]},
    ],
    ids=lambda doubt: next(iter(doubt)),
)
def test_a_doubt_in_any_table_needs_a_person(chats, doubt):
    report = {**salvage(chats)[1], "not_checked": []}
    assert stakes.beyond_lossless(report) is None
    for change in ({"complete": False}, {"not_checked": ["search"]}, {"history_lost": True}):
        assert stakes.beyond_lossless({**report, **change})
    report["tables"]["sessions"].update(doubt)
    assert "Rows of sessions" in stakes.beyond_lossless(report)
