"""The one entry in each scheduler, over those of release 0.2.0. These are stand-ins; Molecule has the real ones."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, programs
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.config import LANES
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import (
    cron,
    hermes_cron,
    install,
    systemd_timers,
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy.changes import HostChanges
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy.settings import parse

from tests.support.host import wait_for


@pytest.fixture
def config(tmp_path):
    return parse({}, home=str(tmp_path), user="agent", host="one", folder=str(tmp_path / "100% $odd" / "agent"))


def with_cron(config, home, monkeypatch):
    theirs = ["17 3 * * * mine", "* * * * * other run --due watch # statedb:agent-1234"]
    table = [*theirs, *(f"*/5 * * * * python3 statedb.pyz run --due {lane} # statedb:agent" for lane in LANES)]

    def crontab(_user, _argument, text):
        table[:] = text.splitlines()
        return SimpleNamespace(status=0)

    def entries():
        assert table[:2] == theirs
        return table[2:]

    monkeypatch.setattr(cron, "read", lambda: list(table))
    monkeypatch.setattr(cron.crontabs, "_crontab", crontab)
    line = f"* * * * * python3 -I '{home}/100\\% $odd/agent/statedb.pyz' run --due # statedb:agent"
    return cron, entries, [line]


def with_systemd(config, home, monkeypatch):
    units = home / ".config/systemd/user"
    (units / "timers.target.wants").mkdir(parents=True)
    active = set()

    def change(verb, names, _):
        for name in names:
            if verb == "enable":
                (units / "timers.target.wants" / name).symlink_to(units / name)
            (active.remove if verb == "stop" else active.add)(name)

    def show(names):
        return [SimpleNamespace(state="active", unit=SimpleNamespace(name=name)) for name in active & set(names)]

    for lane in LANES:
        for kind in ("timer", "service"):
            (units / f"statedb-agent-{lane}.{kind}").touch()
        change("enable", [f"statedb-agent-{lane}.timer"], 0)
    monkeypatch.setattr(systemd_timers, "Manager", lambda _: SimpleNamespace(change=change, show=show, available=True))
    monkeypatch.setattr(accounts, "current", lambda: SimpleNamespace(home=str(home)))
    # The timer runs, has a file, and is enabled.
    wanted = ["statedb-agent-jobs.service", *["statedb-agent-jobs.timer"] * 3]
    return systemd_timers, lambda: sorted([*active, *(path.name for path in units.rglob("statedb-*"))]), wanted


def with_hermes(config, home, monkeypatch):
    listed = home / "cron" / "jobs.json"
    for folder in ("cron", "scripts"):
        (home / folder).mkdir()

    def hermes(command, *_, **__):
        verb, first, *options = command[command.index("cron") + 1 :]
        jobs = [job for job in hermes_cron.jobs(str(home)) if job["id"] != first]
        if verb == "create":
            script = options[1].removeprefix("--script=")
            jobs.append(
                {"id": script, "script": script, "schedule": {"expr": first}, "enabled": True, "no_agent": True}
            )
        listed.write_text(json.dumps({"jobs": jobs}))

    def entries():
        return sorted([*(job["script"] for job in hermes_cron.jobs(str(home))), *os.listdir(home / "scripts")])

    for lane in LANES:
        (home / "scripts" / f"statedb-{lane}.py").touch()
        hermes(["cron", "create", "*/5 * * * *", "--name", f"--script=statedb-{lane}.py"])
    monkeypatch.setattr(programs, "output_of", hermes)
    return hermes_cron, entries, ["statedb-jobs.py"] * 2


@pytest.fixture(params=[with_cron, with_systemd, with_hermes])
def installed(request, config, tmp_path, monkeypatch):
    """Returns a scheduler, what lists our entries in it, and the list that a rollout should leave."""
    return request.param(config, tmp_path, monkeypatch)


def made(action, config, *, dry_run=False):
    changes = HostChanges(dry_run)
    action(config, changes)
    return changes.made


def test_a_rollout_leaves_one_entry_in_place_of_the_lanes(installed, config):
    scheduler, entries, wanted = installed
    before = entries()
    foreseen = made(scheduler.install, config, dry_run=True)
    assert entries() == before
    assert made(scheduler.install, config) == foreseen and entries() == wanted
    assert made(scheduler.install, config) == []
    assert made(scheduler.remove, config) and entries() == []


def test_a_removal_takes_the_lanes_too(installed, config):
    scheduler, entries, _ = installed
    assert made(scheduler.remove, config) and entries() == [] == made(scheduler.remove, config)


def test_hermes_is_not_kept_waiting_by_a_run(config, tmp_path, monkeypatch):
    python, gate = tmp_path / "python3", tmp_path / "gate"
    os.mkfifo(gate)
    python.write_text(f'#!/bin/sh\ncat {gate}\necho "$3 $4" > {tmp_path}/ran\n')
    python.chmod(0o755)
    with_hermes(config, tmp_path, monkeypatch)
    made(hermes_cron.install, config.changed(python=str(python)))
    try:
        subprocess.run([sys.executable, tmp_path / "scripts/statedb-jobs.py"], capture_output=True, timeout=60)
    finally:
        gate.write_text("")
    wait_for(lambda: (tmp_path / "ran").exists() and (tmp_path / "ran").read_text() == "run --due\n")


def test_without_increments_cron_wakes_every_five_minutes():
    assert cron.schedule(parse({"increment_every": "never"}, home="/h", user="u", host="one")) == "*/5 * * * *"


def test_a_move_to_cron_takes_the_job_out_of_hermes(config, tmp_path, monkeypatch):
    _, in_hermes, _ = with_hermes(config, tmp_path, monkeypatch)
    made(hermes_cron.install, config)
    assert in_hermes()
    _, in_cron, wanted = with_cron(config, tmp_path, monkeypatch)
    spared = (install, "_install_program"), (install, "_first_watch"), (cron, "require"), (systemd_timers, "remove")
    for module, name in spared:
        monkeypatch.setattr(module, name, lambda *_: None)
    install.install(config, "", False, False, None, False)
    assert in_hermes() == [] and in_cron() == wanted
