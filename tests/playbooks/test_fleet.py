"""Several hosts and profiles in one run."""

import gzip
import json
import re
import shutil
from contextlib import ExitStack

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import locking

from testbed.host_state import kept_for, snapshots_of
from tests.support.host import UNREACHABLE, Host, ansible, play
from tests.support.stores import column, destroy, digests, tree


@pytest.fixture
def fleet(inline, tmp_path):
    with ExitStack() as stack:
        hosts = {}
        for name in ("first", "second", "third"):
            (tmp_path / name).mkdir()
            shutil.copy(inline.newest, tmp_path / name / "state.db")
            hosts[name] = stack.enter_context(Host(tmp_path / name))
        yield hosts


def inventory(fleet):
    return {name: host.variables() for name, host in fleet.items()}


def test_a_refusal_and_an_unreachable_host_are_reported_and_skipped(fleet, tmp_path):
    destroy(fleet["first"].store, tree(fleet["first"].store, "messages").leaves[:1])
    fleet["second"].damage_unseen()
    untouched = digests(fleet["third"].home)

    run = play("recover", {"gone": UNREACHABLE, **inventory(fleet)}, tmp_path)

    assert run.returncode != 0
    assert re.search(r"gone .*unreachable=1", run.stdout) and re.search(r"first .*failed=1", run.stdout)
    assert re.search(r"second .*failed=0", run.stdout) and re.search(r"third .*changed=0 .*failed=0", run.stdout)
    assert column(fleet["second"].store, "PRAGMA integrity_check") == ["ok"]
    assert digests(fleet["third"].home) == untouched


def test_a_failure_after_a_stop_halts_the_fleet(fleet, tmp_path):
    for host in fleet.values():
        host.damage_unseen()
        host.start()
    fleet["first"].start_command = "exit 7"

    run = play("recover", inventory(fleet), tmp_path)

    assert run.returncode != 0
    assert "did not start: statedb_start_command exited with status 7" in run.stdout
    for name in ("second", "third"):
        assert len(fleet[name].pids) == 1 and not fleet[name].incidents


def test_snapshot_saves_each_sound_profile_and_fails_for_the_damaged_one(host):
    work = host.home / "profiles" / "work"
    work.mkdir(parents=True)
    shutil.copy(host.store, work)
    host.damage_unseen()

    run = host.play("snapshot")

    assert run.returncode != 0 and f"{host.store} is damaged" in run.stdout
    (snapshot,) = kept_for(host.home).parent.rglob("state.db*.gz")
    assert snapshot.parent == snapshots_of(work)
    assert gzip.decompress(snapshot.read_bytes()) == (work / "state.db").read_bytes()
    again = host.play("snapshot", statedb_profiles=["work"])
    assert again.returncode == 0 and "changed=0" in again.stdout


def test_a_home_as_people_type_it(inline, tmp_path):
    home = tmp_path / "Zoë's home [1]"
    home.mkdir()
    shutil.copy(inline.newest, home / "state.db")
    shutil.copy(inline.older, home / "state.db.bak-1")
    (tmp_path / "link").symlink_to(home)
    destroy(home / "state.db", tree(inline.newest, "messages").leaves[:1])
    with Host(home) as host:
        host.start()
        run = host.play("recover", statedb_hermes_home=f"{tmp_path}/link/", statedb_accept_loss="false")
        assert run.returncode == 0 and "state.db.bak-1 (" in run.stdout, run.stdout
        host.assert_no_commit_lost()


def test_a_run_that_is_turned_away_before_its_stop_does_not_halt_the_fleet(fleet, tmp_path):
    for name in ("first", "second"):
        fleet[name].damage_unseen()
    with locking.as_operator(discovery.store_at(str(fleet["first"].store))):
        run = play("recover", inventory(fleet), tmp_path)
    assert run.returncode == 2 and "Another recovery is at work" in run.stdout
    assert column(fleet["second"].store, "PRAGMA integrity_check") == ["ok"]


@pytest.mark.parametrize(
    ("playbook", "groups", "arguments"),
    [
        ("health", "[agents]\none", ()),
        ("recover", "[hermes]\none\n[web]\ntwo", ("--limit", "two")),
        ("snapshot", "[hermes]\none", ("-e", "statedb_hosts=hermse")),
        ("drill", "", ()),
        # A play cannot see the inventory's variables.
        ("watchdogs", "[agents]\none statedb_hosts=agents", ()),
    ],
    ids=["other group", "outside the limit", "mistyped", "empty", "named in the inventory"],
)
def test_a_run_that_matches_no_host_fails(tmp_path, playbook, groups, arguments):
    (tmp_path / "hosts.ini").write_text(f"{groups}\n[all:vars]\nansible_connection=local\n")
    run = ansible("ansible-playbook", "-i", tmp_path / "hosts.ini", f"hermes_ops.statedb.{playbook}", *arguments)
    assert run.returncode == 2 and re.search(r"No host matches herm.*, so nothing was done", run.stdout)


def test_every_way_to_name_hosts_still_finds_them(tmp_path):
    (tmp_path / "hosts.ini").write_text("[agents]\none\ntwo\n")
    patterns = ["one,two", ["agents", "!one"], "t*", "localhost"]
    plays = [{"import_playbook": "hermes_ops.statedb._hosts", "vars": {"statedb_hosts": each}} for each in patterns]
    (tmp_path / "own.yml").write_text(json.dumps(plays))
    run = ansible("ansible-playbook", "-i", tmp_path / "hosts.ini", tmp_path / "own.yml")
    assert run.returncode == 0 and run.stdout.count("PLAY [Find the hosts]") == len(patterns), run.stdout
