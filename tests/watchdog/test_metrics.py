"""The file for Prometheus."""

import re
import time

import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import metrics

from testbed.hermes import REPO
from tests.support.stores import run_sql


def test_the_metrics_and_the_example_rules(watchdog, tmp_path):
    odd_name = 'a"b\\c'
    (watchdog.home / "profiles" / odd_name).mkdir(parents=True)
    run_sql(watchdog.home / "kanban.db", "CREATE TABLE tasks (title)")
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
    not_here = {"statedb_offsite_timestamp_seconds", "statedb_database_offsite_timestamp_seconds"}
    assert {name.partition("{")[0] for name in samples} == metrics.HELP.keys() - not_here
    rules = yaml.safe_load((REPO / "examples" / "prometheus-rules.yml").read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"statedb_\w+", rule["expr"])} <= metrics.HELP.keys()
