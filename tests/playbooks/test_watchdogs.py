"""watchdogs.yml, drill.yml and the pull, on this machine. Molecule has the schedulers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile

import pytest
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import heartbeats
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results import routine
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results.told import Given

from testbed.receiver import Reply
from tests.support.host import UNREACHABLE, ansible, play
from tests.support.snapshots import snapshot
from tests.support.stores import digests
from tests.support.watchdog import append, log_line

SECRET = "s3cr3t-t0k3n"


@pytest.fixture
def roll_out(host, receiver, tmp_path):
    def play(*arguments, **variables):
        defaults = {
            "statedb_scheduler": "none",
            "statedb_watchdog_dir": str(tmp_path / "jobs 100% é"),
            "statedb_disk_reserve": "1MB",
            "statedb_alerts": {"type": "webhook", "url": f"{receiver.url}/{SECRET}"},
        }
        run = host.play("watchdogs", *arguments, **{**defaults, **variables})
        assert SECRET not in run.stdout
        return run

    return play


def changed(run):
    assert run.returncode == 0, run.stdout
    return not re.search(r"one +: .*changed=0", run.stdout)


def test_rollout_repeat_upgrade_and_removal(roll_out, host, receiver, tmp_path):
    check = roll_out("--check", statedb_alerts=None, statedb_alert=[{"url": SECRET}])
    assert changed(check) and not list(tmp_path.glob("jobs*")) and "WARNING: No alert channel is set" in check.stdout
    misspelt = re.findall(r"(\w+) is no variable .* The nearest is (\w+)", check.stdout)
    assert misspelt == [("statedb_alert", "statedb_alerts")]
    assert changed(roll_out("-vvv", statedb_test_alert=True))
    (program,) = tmp_path.glob("jobs*/*/statedb.pyz")
    assert [alert["event"] for alert in receiver.accepted] == ["test"]
    assert {path.stat().st_mode & 0o077 for path in (program.parent, *program.parent.iterdir())} == {0}

    append(host.home / "logs" / "errors.log", log_line("FTS indexes remain corrupt"))
    assert subprocess.run([program, "run", "--due"], capture_output=True, env={}).stdout == b""
    assert subprocess.run([program, "run", "watch"], capture_output=True).returncode == 1
    before = digests(program.parent)
    assert not changed(roll_out()) and digests(program.parent) == before

    with zipfile.ZipFile(program, "a") as earlier_release:
        earlier_release.writestr("since_removed.py", "")
    with program.open("rb") as in_use:
        old = program.read_bytes()
        # The old secret is no option of this run, so Ansible would not hide it.
        other = {"type": "webhook", "url": f"{receiver.url}/0th3r"}
        upgrade = roll_out("--diff", statedb_alerts=other, statedb_snapshot_keep=5)
        assert changed(upgrade) and "0th3r" not in upgrade.stdout
        assert (
            "-snapshot_keep: 7\n+snapshot_keep: 5\n" in upgrade.stdout
            and "url: (hidden, and changed)" in upgrade.stdout
        )
        assert in_use.read() == old != program.read_bytes()
    assert digests(program.parent)["memory.json"] == before["memory.json"]
    status = json.loads(subprocess.run([program, "run", "watch", "--json"], capture_output=True).stdout)
    assert [each["severity"] for each in status["problems"]] == ["warning"]
    assert [alert["event"] for alert in receiver.accepted] == ["test", "alert"]
    assert re.fullmatch(
        r"ansible-playbook -i \S+hosts.json hermes_ops.statedb.recover --limit one", receiver.accepted[1]["command"]
    )
    assert ansible(*shlex.split(receiver.accepted[1]["command"])).returncode == 0

    shutil.rmtree(host.home)  # the jobs outlive their home, and can still be removed
    assert changed(roll_out(statedb_watchdogs="absent")) and not program.parent.exists()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"statedb_alerts": [{"type": "slack", "webhook_url": f"https://h/{SECRET}"}]}, "must be a list of channels"),
        ({"statedb_alerts": f"https://h/{SECRET}?a=b"}, "must be a list of channels"),
        ({"statedb_alerts": [{"type": "slak", "url": f"https://h/{SECRET}"}]}, "needs a type"),
    ],
)
def test_a_wrong_setting_changes_nothing_and_shows_no_secret(roll_out, tmp_path, variables, words):
    run = roll_out("-vvv", **variables)
    assert run.returncode == 2 and words in run.stdout.rpartition("fatal:")[2] and not list(tmp_path.glob("jobs*"))


def test_a_refused_test_fails_the_host_and_the_proxy_is_used_and_not_shown(roll_out, receiver):
    receiver.replies.extend([Reply(404), Reply(403), Reply(404)])
    proxy = receiver.url.replace("//", f"//me:{SECRET}@")
    run = roll_out(
        "-vvv", statedb_test_alert=True, statedb_heartbeat_url=receiver.url + "/{host}", statedb_proxy_url=proxy
    )
    assert run.returncode == 2 and "did not reach webhook: HTTP 403" in run.stdout
    assert "did not reach heartbeat: HTTP 404" in run.stdout
    assert [each["path"] for each in receiver.requests[1:]] == [f"{receiver.url}/{SECRET}", f"{receiver.url}/one"]


@pytest.mark.parametrize(("path", "limit", "warnings"), [("same", "all", 1), ("same", "a", 1), ("{host}", "a,b", 0)])
def test_one_heartbeat_url_for_several_hosts_is_a_warning(tmp_path, path, limit, warnings):
    """It comes before any work on a host, so none is needed."""
    variables = {**UNREACHABLE, "statedb_heartbeat_url": f"http://127.0.0.1:1/{SECRET}/{path}"}
    run = play("watchdogs", dict.fromkeys("abc", variables), tmp_path, "--limit", limit)
    assert run.returncode == 4 and SECRET not in run.stdout
    assert run.stdout.count("Several hosts have the same statedb_heartbeat_url") == warnings


@pytest.mark.parametrize(
    ("path", "homes", "warns"), [("{host}", 2, True), ("{host}-{home}", 2, False), ("a", 1, False)]
)
def test_one_heartbeat_url_for_several_homes_is_a_warning(path, homes, warns):
    checked = {"has_one_heartbeat": heartbeats.is_one_for_all_homes(f"https://h/{path}")}
    found = {"stores": [], "homes": [{}] * homes, "problem": None, "not_checked": []}
    told = routine.watchdogs(Given("one", False, {"checked": checked, "results": {"as_login": found}}))
    assert ["Put {home} in it" in each for each in told.more.get("warnings", ())] == ([True] if warns else [])


def test_a_pull_even_from_a_damaged_store_and_a_drill(host, tmp_path):
    taken, pulled = snapshot(host.store), tmp_path / "pulled"
    host.damage_unseen()
    run = host.play("snapshot", statedb_pull_dir=str(pulled))
    assert run.returncode == 2 and "is damaged" in run.stdout and "pulled 1 of 1" in run.stdout
    (copy,) = pulled.glob("one/*/default/*.gz")
    of_the_store = {
        name: each for name, each in digests(os.path.dirname(taken["snapshot"])).items() if "databases" not in str(name)
    }
    assert digests(copy.parent) == of_the_store
    run = host.play("drill")
    assert not changed(run) and re.search(r"passed: .*\(full, \d+ \w+ old\).* in [\d.]+ s", run.stdout)
