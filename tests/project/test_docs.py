"""The manual names everything that a user can set or read."""

import re

import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watch import metrics

from testbed.hermes import REPO
from tests.support.snapshots import snapshot
from tests.support.stores import salvage


def page(name):
    return (REPO / "docs" / name).read_text()


def test_every_variable_has_a_default_a_spec_and_a_line():
    role = REPO / "roles" / "statedb"
    specs = yaml.safe_load((role / "meta" / "argument_specs.yml").read_text())["argument_specs"]
    specified = {name for entry in specs.values() for name in entry["options"]}
    assert specified == yaml.safe_load((role / "defaults" / "main.yml").read_text()).keys()
    documented = set(
        re.findall(
            r"^\| `(statedb_\w+)`", page("playbooks.md") + page("watchdogs.md") + page("alerts.md"), re.MULTILINE
        )
    )
    assert documented - metrics.HELP.keys() == specified | {"statedb_hosts", "statedb_batch"}


def test_every_flag_of_the_command():
    flags = set(re.findall(r'"(--[a-z-]+)"', (REPO / main.__file__).read_text()))
    assert flags == set(re.findall(r"--[a-z][a-z-]+", page("command.md")))


def test_every_field_of_the_report(store):
    report = salvage(store)[1]
    fields = {*report, *report["sources"][0], *report["tables"]["messages"], *report["message_loss"]}
    assert [name for name in fields if f"`{name}`" not in page("formats.md")] == []


def test_every_field_of_a_manifest_and_a_webhook_and_every_metric(store, watchdog):
    watchdog.log("file is not a database")
    fields = {*snapshot(store), *watchdog.run("watch")[0]} - {"snapshot", "changed", "warnings", "summary"}
    assert [name for name in fields if f"`{name}`" not in page("formats.md")] == []
    assert [name for name in metrics.HELP if f"`{name}`" not in page("alerts.md")] == []
