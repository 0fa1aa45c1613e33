"""move.yml between two homes on this machine. The scenario `move` of Molecule has SSH, systemd and reboots."""

import json
import re
import shlex

import pytest

from testbed.host_state import snapshots_of
from tests.move.conftest import SECRET
from tests.support.host import UNREACHABLE, play, printed
from tests.support.moves import Move, play_move
from tests.support.snapshots import names, snapshot
from tests.support.stores import column

pytestmark = pytest.mark.slow


def hook(host, name, *, fails=False):
    """Notes the host, and the outcome if there is one."""
    note = "{{ inventory_hostname }} {{ statedb_results[0].outcome }}"
    command = f"echo {name} {note} >> {shlex.quote(str(host.outside / 'hooks'))}; exit {int(fails)}"
    (host.outside / f"{name}.yml").write_text(json.dumps([{"ansible.builtin.raw": command}]))
    return f"-e statedb_{name}_tasks={host.outside / name}.yml".split(" ", 1)


def test_a_home_moves_with_its_backups_and_watchdogs_and_the_workstation_keeps_nothing(old, new, tmp_path, monkeypatch):
    snapshot(old.store)
    (old.home / "config.yaml").write_text(f"terminal:\n  cwd: {old.home}/scripts\n")
    jobs = {"statedb_watchdog_dir": str(old.outside / "jobs"), "statedb_scheduler": "none"}
    alerts = [{"type": "webhook", "url": "http://127.0.0.1:1/token-of-the-hook"}]
    assert not old.play("watchdogs", statedb_alerts=alerts, **jobs).returncode
    checked = play_move(old, new, "--check")
    assert not checked.returncode and "config.yaml, line 2, cwd" in checked.stdout, checked.stdout
    assert not list(new.home.parent.glob(".*")) and not new.home.exists() and len(old.pids) == 1

    workstation = tmp_path / "workstation"
    workstation.mkdir()
    monkeypatch.setenv("ANSIBLE_LOCAL_TEMP", str(workstation))
    monkeypatch.setenv("ANSIBLE_LOG_PATH", str(workstation / "log"))
    monkeypatch.setenv("ANSIBLE_PIPELINING", "false")
    moved = play_move(old, new, "-vvvv", *hook(old, "pre_stop"), *hook(old, "post_start"))
    assert not moved.returncode, moved.stdout[-5000:]
    assert re.search(r"Hermes was offline for [\d.]+ s", moved.stdout) and not old.is_running
    assert (old.outside / "hooks").read_text() == "pre_stop old planned\npost_start new moved\n"
    new.wait_for_commits()
    assert set(old.acked) <= set(column(new.store, "SELECT content FROM messages"))
    assert names(snapshots_of(new.home)) == names(snapshots_of(old.home))
    (config,) = (new.outside / "jobs").glob("*/config.json")
    assert "token-of-the-hook" in config.read_text() and json.loads(config.read_text())["home"] == str(new.home)
    kept = [each for top in (workstation, old.outside / "reports") for each in top.rglob("*") if each.is_file()]
    for text in (moved.stdout, *(each.read_text(errors="replace") for each in kept)):
        assert not re.search(rf"{SECRET}|token-of-the-hook|marmalade|[\w+/]{{300}}", text)
    (report,) = (old.outside / "reports").glob("move-*.json")
    assert (
        json.loads(report.read_text())["outcome"] == "moved" and json.loads(report.read_text())["offline_seconds"] > 0
    )


def test_the_old_host_serves_again_and_gets_what_the_new_one_stored(old, new):
    new.start_command += f"; until [ -s {new.outside}/acks ]; do sleep 0.1; done; exit 3"
    failed = play_move(old, new)
    assert failed.returncode and "Hermes serves again on old" in failed.stdout, failed.stdout
    assert f"stored {len(new.acked)} message" in failed.stdout and not new.is_running
    assert ["-e", "statedb_move_to=new"] in [words[at : at + 2] for words in printed(failed.stdout) for at in range(12)]
    old.wait_for_commits()
    assert f"They were added to {old.store} on old" in failed.stdout, failed.stdout
    assert {*old.acked, *new.acked} <= set(column(old.store, "SELECT content FROM messages"))


def test_a_run_that_cannot_reach_the_new_host_starts_what_an_earlier_run_has_stopped(old, new):
    earlier = Move(old, new)
    earlier.plan()
    earlier.take("prepare", new)
    earlier.take("stop", old)
    failed = play_move(old, new, of_new=UNREACHABLE)
    assert failed.returncode and "Connection refused" in failed.stdout, failed.stdout
    assert "Hermes serves again on old" in failed.stdout and not new.pids
    old.wait_for_commits()


def test_settings_of_the_watchdogs_that_cannot_be_read_are_a_failure(old, new):
    jobs = {"statedb_watchdog_dir": str(old.outside / "jobs"), "statedb_scheduler": "none"}
    assert not old.play("watchdogs", **jobs).returncode and Move(old, new).run()
    (config,) = (old.outside / "jobs").glob("*/config.json")
    config.write_text("garbled")
    failed = play_move(old, new)
    assert failed.returncode and re.search(rf"^ *old: .*{config}", failed.stdout, re.MULTILINE), failed.stdout


def test_a_hook_that_fails_stops_nothing(old, new):
    failed = play_move(old, new, *hook(old, "pre_stop", fails=True), *hook(old, "post_start"))
    assert failed.returncode and "Hermes on old was not stopped" in failed.stdout, failed.stdout
    assert (old.outside / "hooks").read_text() == "pre_stop old planned\npost_start old refused\n"
    assert old.is_running and len(old.pids) == 1 and not new.pids


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "statedb_move_from is not set"),
        (["-e", "statedb_move_from=a statedb_move_to=c"], "which is no host of the inventory"),
        (["-e", "statedb_move_from=a statedb_move_to=a"], "Name two hosts"),
        (["-e", "statedb_move_from=a statedb_move_to=b", "--limit", "a"], "Leave out --limit"),
        (["-e", "statedb_move_from=a statedb_move_to=b", "--forks", "1"], "Add --forks 2"),
    ],
)
def test_the_two_hosts_are_checked_before_either_is_called(tmp_path, arguments, said):
    refused = play("move", {"a": UNREACHABLE, "b": UNREACHABLE}, tmp_path, *arguments)
    assert refused.returncode and said in refused.stdout and "Connection refused" not in refused.stdout, refused.stdout
