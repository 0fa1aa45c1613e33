"""A value is taken as it was typed, or refused."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ansible import constants
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.wording import extra_variable
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import misread, variables

from tests.support.host import REPO, play


def refusal(*arguments, **given):
    given = {"inventory_hostname": "one", **given}
    for each in arguments:
        given.update(yaml.safe_load(each) if each.startswith("{") else parse_kv(each))
    try:
        for role in variables.ROLES:
            misread.refuse(arguments, given, SimpleNamespace(template=lambda value: value), DataLoader(), role)
    except StatedbError as error:
        return str(error)
    return None


def test_every_variable_that_is_cut_is_refused_and_not_shown():
    for name in variables.every_option():
        message = refusal(f"{name}=hunter2 hunter3")
        assert message.startswith(f"{name} in -e is cut at a space") and "hunter" not in message
        flag, example = shlex.split(message.rpartition(" own: ")[2])
        assert flag == "-e" and list(yaml.safe_load(example)) == [name] and refusal(example) is None


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("statedb_offsite_exclude=hunter, b", "cut at a space"),
        ("statedb_offsite_exclude=[hunter, b]", "cut at a space"),
        ("statedb_depth=quick statedb_restore_from=hunter 14:00 statedb_merge=true", "cut at a space"),
        ("statedb_start_command=env hunter=1", "cut at a space"),
        ("statedb_stop_command=stop --hunter=1", "cut at a space"),
        ("statedb_restore_from=hunter, statedb_merge=true", "cut at a space"),
        ("statedb_restore_from= hunter", "cut at a space"),
        ("statedb_restore_from = hunter", "has no ="),
        ("statedb_restore_from: hunter", "has no ="),
        ("statedb_merge", "has no ="),
        ("statedb_snapshot_label==hunter", "second ="),
        ("statedb_snapshot_label=hunter,statedb_pull_keep=3", "second ="),
        (r"statedb_offsite_exclude=hunter\notes", "backslash"),
        ("statedb_sessions=", "is empty"),
        ("hunter.yml", "without @"),
        ("statedb_offsite_exclude=[hunter,b]", "brackets"),
        ("statedb_offsite_exclude=[hunter]", "brackets"),
        ("statedb_offsite_exclude='[hunter, b]'", "brackets"),
        ("statedb_offsite_exclude=*.{hunter,tmp}", "brackets"),
        ('statedb_offsite_exclude="hunter","b"', "quotes"),
        ("statedb_offsite_exclude=hunter statedb_offsite_exclude=b", "twice"),
        ("{statedb_offsite_exclude: a, hunter}", "cut at a comma"),
        ("{statedb_restore_from:hunter}", "no colon and space"),
        ("{statedb_snapshot_label: 1.10}", "read as a number"),
        ("{statedb_profiles: [hunter, no]}", "true or false"),
    ],
)
def test_what_would_be_misread(argument, cause):
    message = refusal(argument)
    assert cause in message and "hunter" not in message


@pytest.mark.parametrize(
    "argument",
    [
        "statedb_restore_from='2026-03-01 14:00'",
        "statedb_restore_from=latest statedb_merge=true ansible_user=ops",
        "statedb_depth=quick ticket=42",
        "statedb_stop_command='env A=1 stop' ticket=42",
        "statedb_heartbeat_url=https://example.org/ping?a=1&b=2",
        "statedb_offsite_exclude=[Tt]mp,*.[oa]",
        "statedb_offsite_exclude='a, b c'",
        "statedb_no_proxy=[::1],localhost",
        "statedb_hermes_home={{ base }}/hermes",
        "statedb_confirm=a statedb_confirm=b",
        "their_own=a b",
        '{"statedb_offsite_exclude": ["[a]", "b, c"], "statedb_work_dir": null}',
    ],
)
def test_what_arrives_as_typed(argument):
    assert refusal(argument) is None


@pytest.mark.filterwarnings("ignore:AnsibleCollectionFinder has already been configured")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("one statedb_offsite_exclude=a,hunter#2", "line 2 of .* is cut at a #"),
        ("one statedb_start_command=env hunter=1", "cut at a space"),
        ("one\n[hermes:vars]\nstatedb_offsite_exclude=a,b  # hunter", "line 4 of .* ends in a comment"),
        ("one\n[hermes:vars]\nstatedb_offsite_exclude=[hunter, b]", "brackets"),
        ("one statedb_snapshot_label=1.10", "read as a number"),
        ("one statedb_hermes_home=/srv/h rack=4 statedb_start_command='env A=1 go #now' x=1 # it's new", None),
        ("one\ntwo statedb_offsite_exclude=a#b", None),
        ("one\n[hermes:vars]\nstatedb_offsite_exclude=['a #1', 'b']\nstatedb_restore_from=2026-03-01 14:00", None),
    ],
)
def test_an_ini_inventory(tmp_path, text, cause):
    (tmp_path / "hosts").write_text(f"[hermes]\n{text}\n")
    inventory = InventoryManager(DataLoader(), [str(tmp_path)])
    given = {**inventory.groups["hermes"].vars, **inventory.get_host("one").vars}
    message = refusal(**given, ansible_inventory_sources=[str(tmp_path), "host," * 100])
    assert (re.search(cause, message) and "hunter" not in message) if cause else message is None


def test_an_inventory_is_read_once_for_all_its_hosts_and_leaves_no_value_behind(tmp_path):
    inventory = tmp_path / "hosts"
    inventory.write_text("[hermes]\none statedb_heartbeat_url=hunter\ntwo statedb_heartbeat_url=hunter#2\n")
    given = {"statedb_heartbeat_url": "hunter", "ansible_inventory_sources": [str(inventory)]}
    assert refusal(**given) is None
    inventory.unlink()
    assert "in line 3 of " in refusal(**given, inventory_hostname="two")
    notes = [path.read_text() for path in Path(constants.DEFAULT_LOCAL_TMP).glob("statedb-inventory-*")]
    assert notes and "hunter" not in "".join(notes)


@pytest.mark.parametrize("value", ["/srv/my home", "a, b", "a=b c=d", "it's", "old\\notes", "#1", "1.10", "a,"])
def test_the_arguments_that_we_print_arrive_whole(value):
    for name, given in (("statedb_hermes_home", value), ("statedb_offsite_exclude", [value, "[a]"])):
        _, argument = shlex.split(extra_variable(name, given))
        read = yaml.safe_load(argument) if argument.startswith("{") else parse_kv(argument)
        assert read == {name: given} and refusal(argument) is None


def test_the_commands_in_the_manual_are_not_refused():
    pages = [REPO / "README.md", *(REPO / "docs").rglob("*.md")]
    typed = re.findall(r""" -e ('[^']*'|"[^"]*"|statedb_[^\s`]+)""", " ".join(page.read_text() for page in pages))
    assert len(typed) > 10
    assert [each for each in typed if refusal(*shlex.split(each))] == []


def test_a_playbook_refuses_before_it_looks_at_the_host(tmp_path):
    hosts = {"one": {"statedb_hermes_home": str(tmp_path / "absent")}}
    run = play("restore", hosts, tmp_path, "-e", "statedb_restore_from=2026-03-01 14:00")
    assert run.returncode and "statedb_restore_from in -e is cut at a space" in run.stdout
    assert "No Hermes home" not in run.stdout
