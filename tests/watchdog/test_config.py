"""The jobs' settings."""

import json

import pytest
import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import settings as variables

from testbed.hermes import REPO


def parse(**settings):
    return variables.parse(settings, home="/h", user="u", host="one")


def test_the_roles_defaults_are_the_engines():
    common, own = (
        yaml.safe_load((REPO / f"roles/{each}/defaults/main.yml").read_text()) for each in ("common", "watchdog")
    )
    role = {**common, **own}
    assert {name: role[f"statedb_{name}"] for name in config.OPTIONS} == {
        name: option["default"] for name, option in config.OPTIONS.items()
    }


@pytest.mark.parametrize(
    ("name", "typed", "field", "value"),
    [
        ("snapshot_at", "2:30", "snapshot_at", 9000),
        ("snapshot_at", yaml.safe_load("2:30"), "snapshot_at", 9000),
        ("snapshot_at", "00:00 UTC", "snapshot_at", 0),
        ("snapshot_max_age", "1d 12h", "snapshot_max_age", 129600),
        ("remind_every", yaml.safe_load("off"), "remind_every", None),
        ("remind_every", "daily", "remind_every", 86400),
        ("quick_above", "1.5 GiB", "quick_above", 3 << 29),
        ("snapshot_max_size", 0, "snapshot_max_size", "100%"),
        ("snapshot_keep", "14", "snapshot_keep", 14),
    ],
)
def test_values_as_people_type_them(name, typed, field, value):
    assert parse(**{name: typed}).as_stored()[field] == value


@pytest.mark.parametrize(
    ("settings", "tick", "pace"),
    [
        ({"snapshot_at": "02:03", "increment_every": "never"}, 60, 60),
        ({"watch_every": "Every 10 minutes"}, 60, 300),
        ({"increment_every": "15m"}, 300, 300),
        ({"increment_every": "never"}, 300, 300),
        ({"increment_every": "never", "heal": "lossless"}, 60, 60),
    ],
)
def test_the_scheduler_ticks_no_more_often_than_the_times_need(settings, tick, pace):
    schedule = parse(**settings).schedule
    assert (schedule.tick, schedule.pace("watch")) == (tick, pace)


@pytest.mark.parametrize(
    ("given", "every"),
    [({}, None), ({"heal": False}, None), ({"heal": " Lossless"}, 86400), ({"heal": "lossless", "heal_every": 0}, 0)],
)
def test_healing_as_people_type_it(given, every):
    parsed = parse(**given, stop_command="stop")
    assert (parsed.healing.heal_every if "heal" in parsed.schedule.every else None) == every
    assert (parsed.schedule.every["watch"], parsed.controls.stop_command) == (300 if every is None else 60, "stop")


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
        ("snapshot_keep", -1),
        ("snapshot_max_age", "12h"),
        ("heal", True),
        ("heal", "always"),
        ("heal_every", "never"),
        ("heal_every", 24),
        ("disk_reserve", "lots"),
        ("snapshot_max_size", 25),
        ("snapshot_max_size", "0GB"),
        ("snapshot_max_size", "150%"),
        ("heartbeat_url", "hc-ping.example/1"),
        ("heartbeat_url", "https://hc-ping.example/{hostname}"),
        ("proxy_url", "proxy.example:3128"),
        ("proxy_url", "socks5://proxy.example"),
        ("ca_file", "ca.pem"),
        ("ca_file", "/nowhere/ca.pem"),
        ("ca_file", "/dev/null"),
    ],
)
def test_a_wrong_value_is_named(name, typed):
    with pytest.raises(StatedbError, match=f"statedb_{name} "):
        parse(**{name: typed})


def test_one_heartbeat_url_gives_each_host_and_home_its_own():
    settings = {"heartbeat_url": "https://h/key/{host}-{home}?create=1"}
    parsed = variables.parse(settings, home="/h", user="u", host="Web1.example.org", folder="/jobs/agent")
    assert parsed.alerting.heartbeat_url == "https://h/key/web1-example-org-agent?create=1"


# The fields that release 0.1.0 stored, and those that have been added.
FIRST = (
    *("format", "home", "user", "host", "every", "snapshot_at", "snapshot_keep", "snapshot_max_age"),
    *("snapshot_max_size", "disk_reserve", "quick_above", "watch_deadline", "job_deadline", "remind_every"),
    *("quiet_period", "playbook_command", "profiles", "units", "ignored", "channels", "heartbeat_url", "metrics_file"),
    *("hermes_python", "python"),
)
LATER = (
    *("increment_keep", "offsite", "offsite_home_every", "offsite_max_age", "offsite_keep", "offsite_exclude", "heal"),
    *("heal_every", "granted", "stop_command", "start_command", "route", "scheduler", "snapshot_dir", "work_dir"),
    *("release", "program", "acknowledged"),
)


def test_the_file_is_flat_and_opens_without_the_later_settings(tmp_path):
    parsed = parse(snapshot_keep=5).changed(folder=str(tmp_path))
    stored = parsed.as_stored()
    assert stored.keys() == {*FIRST, *LATER} and stored["format"] == 1
    (tmp_path / "config.json").write_text(json.dumps({name: stored[name] for name in FIRST}))
    assert config.read(parsed.path) == parsed
