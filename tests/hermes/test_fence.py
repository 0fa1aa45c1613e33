"""What statedb itself does with a fenced home. tests/installs/test_docker.py has the units and the containers."""

import os
import re
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import fence, start_lines
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls, Services
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, crontabs, start_blocks, systemd
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.processes import Unit
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import fenced_home

from testbed.host_state import kept_for
from tests.installs.test_gateways import gateway_that
from tests.support.holders import CONNECTION, holding
from tests.support.own_files import tree
from tests.support.snapshots import store_at


@pytest.fixture(autouse=True)
def crontab(tmp_path, monkeypatch):
    """A script stands in for crontab, and a folder for /etc."""
    tools = tmp_path / "tools"
    tools.mkdir()
    table = tools / "table"
    table.touch()
    replace = f"cat >{table}.new && mv {table}.new {table}"
    (tools / "crontab").write_text(f'#!/bin/sh\ncase "$*" in *-l) cat {table} ;; *) {replace} ;; esac\n')
    (tools / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setattr(crontabs, "_SYSTEM_TABLES", (f"{tools}/cron.d-*",))
    monkeypatch.setattr(start_lines, "_BOOT_FILES", (f"{tools}/rc.local",))
    return table


def by_command(host):
    controls = Controls((), host.stop_command, host.start_command)
    return Services(store_at(host.store), controls, command_homes=[str(host.home)])


def test_nothing_of_ours_starts_a_fenced_home(host):
    services, before = by_command(host), tree(host.home)
    (gap,) = fence.gaps([services])
    assert "not a supervisor" in gap
    fence.put_up(services.store, [services], "a move to two")
    with pytest.raises(StatedbError, match="A move to two has not ended") as refusal:
        services.start()
    assert refusal.value.code == "fenced" and not host.pids and tree(host.home) == before
    assert fence.lift(services.store) and not fence.lift(services.store)
    services.start()
    host.wait_for_commits()


@pytest.mark.slow
def test_a_recovery_refuses_a_moved_home_and_says_how_to_use_it_again(host):
    fence.mark_moved(store_at(host.store), "two")
    host.damage_unseen()
    refused = host.prepare(python=sys.executable)
    assert (refused["outcome"], refused["code"]) == ("refused", "home_moved")
    subprocess.run(re.search(r"`(rm .*?)`", " ".join(refused["summary"]))[1], shell=True, check=True)
    assert host.prepare()["outcome"] == "ready"


def test_a_garbled_record_is_still_a_fence_and_holds_for_every_profile(store):
    home = store_at(store)
    fence.put_up(home, [], "an upgrade")
    (kept_for(store.parent).parent / fence.RECORD).write_text('{"form')
    (store.parent / "profiles" / "work").mkdir(parents=True)
    assert fence.refusal(home.sibling(f"{home.folder}/profiles/work")).code == "fenced"


def test_health_tells_of_the_move_and_of_a_second_gateway(store):
    fence.mark_moved(store_at(store), "two")
    assert "this home has moved to two" in probe.probe(store_at(store), probe.QUICK)["summary"]
    with gateway_that(store, CONNECTION):
        assert [each["code"] for each in probe.probe(store_at(store), probe.QUICK)["findings"]] == ["second_gateway"]


def test_the_jobs_of_a_moved_home_only_look_for_a_second_gateway(watchdog, store, receiver):
    watchdog.configure(heartbeat_url=receiver.url + "/beat")
    fence.mark_moved(store_at(store), "two")
    assert watchdog.run(due=True) == [] and not watchdog.snapshots.exists()
    with gateway_that(store, CONNECTION):
        assert [each["headline"] for each in watchdog.run(due=True)] == ["a second gateway runs on the old host"]
        assert watchdog.run(due=True) == []
    assert watchdog.events() == [("all_clear", "jobs")]
    assert "this home has moved to two" in watchdog.remarks[0]


def test_the_jobs_tell_of_a_move_that_has_left_hermes_stopped(watchdog, store, monkeypatch):
    fence.put_up(store_at(store), [], "a move to two")
    assert watchdog.run("watch") == []
    with holding(store, CONNECTION):
        assert watchdog.run("watch") == [] and watchdog.job("watch")["succeeded"]
    monkeypatch.setattr(fenced_home, "_PATIENCE", 0)
    assert [each["headline"] for each in watchdog.run("watch")] == ["Hermes was left stopped"]
    fence.lift(store_at(store))
    assert watchdog.events("watch") == [("all_clear", "jobs")]


def test_a_system_unit_cannot_be_fenced_without_root(store, monkeypatch):
    home = store_at(store)
    unit = systemd.Status(Unit("hermes-gateway.service", None), "active", "", 0, "agent", {}, [], 60, False, "")
    monkeypatch.setattr(accounts, "is_root", lambda: False)
    with pytest.raises(accounts.NeedsRoot, match=r"hermes-gateway\.service"):
        fence.put_up(home, [Services(home, Controls(), [unit])], "a move to two")
    assert not fence.read(home)


def test_the_units_of_a_user_who_is_logged_out_are_fenced(store, tmp_path, monkeypatch):
    units = tmp_path / "units"
    units.mkdir()
    monkeypatch.setattr(start_blocks, "unit_folder", lambda _: str(units))
    monkeypatch.setattr(systemd.Manager, "available", False)
    for name, home in (("hermes-gateway", store.parent), ("hermes-other", f"{store.parent}-other")):
        (units / f"{name}.service").write_text(f'[Service]\nEnvironment="HERMES_HOME={home}"\n')
    before = tree(units)
    assert fence.put_up(store_at(store), [], "a move to two") == ["hermes-gateway.service"]
    assert len(list(units.glob("hermes-gateway.service.d/*.conf"))) == 1
    fence.lift(store_at(store))
    assert tree(units) == before


@pytest.mark.parametrize(
    ("line", "starts"),
    [
        ("@reboot hermes gateway run", True),
        ("@reboot /home/agent/.local/bin/hermes gateway >>~/log 2>&1", True),
        ("@reboot tmux new -d 'hermes -p work gateway'", True),
        ("@reboot sleep 9; python3 -m hermes_cli.main --profile=work gateway run --replace", True),
        ("@reboot hermes dashboard --port 9119", True),
        ("*/5 * * * * pgrep hermes || HERMES_HOME=$HOME/.hermes/profiles/work hermes gateway start", True),
        ("@reboot HERMES_HOME=$WHERE hermes gateway run", True),
        ("@reboot supervisorctl start agent", True),
        ("@reboot HERMES_HOME='/srv/other home' hermes gateway run", False),
        ("HERMES_HOME = /srv/other\n@reboot hermes gateway run", False),
        ("# @reboot hermes gateway run", False),
        ("@hourly hermes gateway status", False),
        ("@daily gzip ~/.hermes/logs/gateway.log ~/.hermes/dashboard", False),
        ("@daily hermes backup", False),
        ("* * * * * supervisorctl start agent # statedb:agent", False),
    ],
)
def test_which_lines_start_hermes(line, starts):
    account = accounts.current()._replace(name="agent", home="/home/agent")
    ways = start_lines.Starts("/home/agent/.hermes", account, ["supervisorctl start agent"], [])
    assert bool(ways.in_table(line.split("\n"), is_the_users=True)) == starts


def test_a_line_of_roots_counts_only_if_it_is_about_the_user():
    ways = start_lines.Starts("/home/ag/.hermes", accounts.current()._replace(name="ag", home="/home/ag"), [], [])
    lines = [f"@reboot su {user} -c 'hermes gateway run'" for user in ("agent", "ag")]
    assert ways.in_table(lines, is_the_users=False) == [1]


@pytest.mark.parametrize("by_hand", [False, True])
def test_lines_of_a_crontab_are_barred_and_come_back_byte_for_byte(host, crontab, by_hand):
    services, script = by_command(host), host.outside / "up.sh"
    script.write_text(f"#!/bin/sh\nexport HERMES_HOME={host.home}\nexec hermes gateway run\n")
    before = f"# caf\xe9\n@daily mine\n  @reboot {script}\n\n@reboot {host.start_command}\n".encode("latin-1")
    crontab.write_bytes(before)
    for _ in range(2):
        barred = fence.put_up(services.store, [services], "a move to two")
    assert [each.split()[1] for each in barred] == ["3", "5"]
    assert [each for each in crontab.read_bytes().split(b"\n") if each and each[:1] != b"#"] == [b"@daily mine"]
    crontab.write_bytes(crontab.read_bytes() + b"@daily added since\n")
    if by_hand:
        subprocess.run(fence.how_to_lift(services.store), shell=True, check=True)
    else:
        fence.lift(services.store)
    assert crontab.read_bytes() == before + b"@daily added since\n" and not fence.read(services.store)


def test_what_cannot_be_barred_is_named_and_not_quoted(host, crontab):
    services = by_command(host)
    line = f"TOKEN=s3cr3t HERMES_HOME={host.home} hermes gateway run"
    crontab.with_name("cron.d-hermes").write_text(f"SHELL=/bin/sh\n@reboot agent {line}\n")
    crontab.with_name("rc.local").write_text(f"#!/bin/sh\n{line} &\n")
    crontab.with_name("crontab").write_text("#!/bin/sh\necho 'Input/output error' >&2; exit 1\n")
    said = " ".join(fence.gaps([services]))
    assert f"line 2 of {crontab.parent}/cron.d-hermes" in said and "rc.local" in said and "s3cr3t" not in said
    assert "may start Hermes: crontab failed" in said
    fence.put_up(services.store, [services], "a move to two")
    with pytest.raises(crontabs.CrontabFailed):
        fence.lift(services.store)
    assert fence.read(services.store)
