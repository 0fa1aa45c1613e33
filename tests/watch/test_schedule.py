"""When the jobs run, for how long, and what they are told."""

import calendar
import os
import re
import time

import pytest
import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watch import config, copies, metrics

from testbed import incident
from testbed.hermes import REPO
from tests.support.snapshots import names
from tests.support.stores import statedb


def parse(**settings):
    return config.parse(settings, home="/h", user="u", host="one")


@pytest.mark.parametrize("zone", ["UTC0", "NPT-5:45", "PST8PDT,M3.2.0,M11.1.0"])
def test_three_days_of_ticks_across_a_change_of_the_clocks(watchdog, monkeypatch, zone):
    now, runs = [calendar.timegm((2026, 3, 7, 2, 0, 1))], []
    watchdog.memory.forget()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        patch.setattr(time, "time", lambda: now[0])
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(
            copies, "run", lambda _, jobs, **__: runs.append((time.strftime("%H:%M", time.gmtime(now[0])), jobs))
        )
        for _ in range(3 * 288):
            watchdog.run("health", "lean", "snapshot", due=True)
            now[0] += 300
    time.tzset()
    day = [(f"{hour % 24:02}:00", ["health", "lean"] + ["snapshot"] * (hour == 2)) for hour in range(2, 26)]
    assert runs == day * 3


def test_a_job_does_not_overlap_itself_and_holds_up_no_other(watchdog):
    with locks.held(watchdog.memory.lock("copies")):
        watchdog.log("file is not a database")
        assert watchdog.events() == [("alert", "store")]
    assert "still at work" in watchdog.remarks[0] and not watchdog.snapshots.exists()


def test_a_job_is_ended_at_its_deadline_and_the_second_failure_alerts(watchdog, tmp_path):
    python, pids = tmp_path / "python3", tmp_path / "pids"
    python.write_text(f"#!/bin/sh\necho $$ >> {pids}\nexec sleep 999\n")
    python.chmod(0o755)
    watchdog.config.hermes_python, watchdog.config.job_deadline = str(python), 1
    assert watchdog.run("health", due=True) == []
    (alert,) = watchdog.run("health", due=True)
    assert "ended at its deadline of 1 s" in alert["text"] and alert["topic"] == "jobs"
    assert [os.path.exists(f"/proc/{pid}") for pid in pids.read_text().split()] == [False, False]
    assert os.listdir(watchdog.home) == ["state.db"]
    watchdog.configure()
    assert watchdog.events("health") == [("all_clear", "jobs")]


def test_a_large_store_gets_its_full_check_once_a_day(watchdog, store):
    watchdog.configure(quick_above="1kB", snapshot_at=f"{(time.gmtime().tm_hour + 12) % 24}:00")
    assert watchdog.run(due=True) == [] and len(names(watchdog.snapshots)) == 1
    incident.damage(store, tables=[])
    watchdog.age(3600, "health", "lean")
    assert watchdog.run(due=True) == [] and watchdog.job("health")["succeeded"] > time.time() - 600
    watchdog.age(86400, "health", "snapshot")
    assert watchdog.events(due=True) == [("alert", "store")]
    watchdog.age(3600, "health")
    assert watchdog.run(due=True) == []


def test_a_quick_check_does_not_hide_a_full_one_that_keeps_failing(watchdog):
    watchdog.configure(quick_above="1kB", snapshot_at="never")
    watchdog.config.hermes_python = "/bin/false"
    assert [watchdog.events("health", due=True) for _ in range(2)] == [[], [("alert", "jobs")]]
    watchdog.age(3600, "health")
    assert watchdog.run("health", due=True) == []


def test_a_memory_that_cannot_be_read_stops_nothing_and_a_later_one_is_left_alone(watchdog):
    (watchdog.folder / "memory.json").write_bytes(b"\0" * 99)
    assert watchdog.run("watch") == [] and watchdog.job("watch")["succeeded"]
    (watchdog.folder / "memory.json").write_text('{"format": 2}')
    run = statedb("run", "--due", "--config", watchdog.save())
    assert run.returncode == 3 and "later release" in run.stderr


def test_the_metrics_and_the_example_rules(watchdog, tmp_path):
    odd_name = 'a"b\\c'
    (watchdog.home / "profiles" / odd_name).mkdir(parents=True)
    watchdog.config.metrics_file = path = tmp_path / "statedb.prom"
    watchdog.log("FTS indexes remain corrupt")
    watchdog.config.quiet_period = 999
    watchdog.run()
    text = path.read_text()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    home = f'home="{watchdog.home}"'
    assert samples[f'statedb_problem{{{home},profile="default",topic="store"}}'] == "1"
    assert samples[f'statedb_problem{{{home},profile="a\\"b\\\\c",topic="store"}}'] == "0"
    taken = samples[f'statedb_snapshot_last_success_timestamp_seconds{{{home},profile="default",kind="full"}}']
    assert abs(float(taken) - time.time()) < 600 and text.endswith("\n") and path.stat().st_mode & 0o777 == 0o644
    assert {name.partition("{")[0] for name in samples} == metrics.HELP.keys()
    rules = yaml.safe_load((REPO / "examples" / "prometheus-rules.yml").read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"statedb_\w+", rule["expr"])} <= metrics.HELP.keys()


def test_the_roles_defaults_are_the_engines():
    role = yaml.safe_load((REPO / "roles/statedb/defaults/main.yml").read_text())
    assert {name: role[f"statedb_{name}"] for name in config.DEFAULTS} == config.DEFAULTS


@pytest.mark.parametrize(
    ("name", "typed", "field", "value"),
    [
        ("snapshot_at", "2:30", "snapshot_at", 9000),
        ("snapshot_at", yaml.safe_load("2:30"), "snapshot_at", 9000),
        ("snapshot_at", "00:00 UTC", "snapshot_at", 0),
        ("snapshot_at", "02:03", "tick", 60),
        ("watch_every", "Every 10 minutes", "tick", 300),
        ("snapshot_max_age", "1d 12h", "snapshot_max_age", 129600),
        ("remind_every", yaml.safe_load("off"), "remind_every", None),
        ("remind_every", "daily", "remind_every", 86400),
        ("quick_above", "1.5 GiB", "quick_above", 3 << 29),
        ("snapshot_max_size", 0, "snapshot_max_size", "100%"),
        ("snapshot_keep", "14", "snapshot_keep", 14),
    ],
)
def test_values_as_people_type_them(name, typed, field, value):
    assert getattr(parse(**{name: typed}), field) == value


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("watch_every", 5),
        ("watch_every", "*/5 * * * *"),
        ("watch_every", "90s"),
        ("health_every", "never"),
        ("snapshot_at", "25:00"),
        ("snapshot_at", 2),
        ("snapshot_keep", 0),
        ("lean_keep", -1),
        ("snapshot_max_age", "12h"),
        ("disk_reserve", "lots"),
        ("snapshot_max_size", 25),
        ("snapshot_max_size", "0GB"),
        ("snapshot_max_size", "150%"),
        ("heartbeat_url", "hc-ping.example/1"),
    ],
)
def test_a_wrong_value_is_named(name, typed):
    with pytest.raises(StatedbError, match=f"statedb_{name} "):
        parse(**{name: typed})
