"""The jobs' settings."""

import json

import pytest
import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config

from testbed.hermes import REPO


def parse(**settings):
    return config.parse(settings, home="/h", user="u", host="one")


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
    assert getattr(parse(**{name: typed}), field) == value


@pytest.mark.parametrize(
    ("settings", "ticks"),
    [
        ({"snapshot_at": "02:03"}, (60, 60)),
        ({"watch_every": "Every 10 minutes"}, (300, 60)),
        ({"increment_every": "15m"}, (300, 300)),
    ],
)
def test_the_scheduler_ticks_no_more_often_than_the_times_need(settings, ticks):
    assert (parse(**settings).tick("watch"), parse(**settings).tick("increment")) == ticks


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
    parsed = config.parse(settings, home="/h", user="u", host="Web1.example.org", folder="/jobs/agent")
    assert parsed.heartbeat_url == "https://h/key/web1-example-org-agent?create=1"


def test_a_configuration_without_the_later_settings_still_loads(tmp_path):
    earlier = {name: value for name, value in parse().as_dict().items() if name not in ("route", "scheduler")}
    (tmp_path / "config.json").write_text(json.dumps(earlier))
    loaded = config.load(str(tmp_path / "config.json"))
    assert (loaded.route, loaded.scheduler, loaded.host) == ({}, "cron", "one")
