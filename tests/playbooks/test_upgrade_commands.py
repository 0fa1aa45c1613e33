"""The two commands of an upgrade are taken as they were typed, or refused before anything is touched."""

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, is_trusted_as_template, trust_as_template
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import commands


def read(**given):
    given = {name: trust_as_template(each) if isinstance(each, str) else each for name, each in given.items()}
    return commands.read(given, Templar(DataLoader(), {**given, "release": "0.19.0"}))


@pytest.mark.parametrize(
    "typed",
    [
        "hermes update",
        """pip install 'hermes-agent[all]>=0.19' 2>&1 | tee "$HOME/it's a log" && echo ${A:-b} \\n é # why""",
        "docker inspect -f '{{.Id}}' hermes",
        "docker inspect -f '{{json .State}}' hermes",
        "docker ps --format '{{ json . }}' | jq '{a: {b: .ID}}'",
        "docker inspect -f '{{range .Mounts}}{{ .Source }}{{println}}{{end}}' hermes",
        """docker inspect -f '{{- index .Config.Labels "a.b" -}}' hermes\necho "${#PATH}"\n""",
        "find . -name '*.pyc' -exec rm {} +; awk '{print $1}' x; { true; }",
    ],
)
def test_shell_stays_as_it_is_also_beside_a_variable(typed):
    for given, meant in ((typed, typed), ("V={{ release }}; " + typed, f"V=0.19.0; {typed}")):
        found = read(statedb_upgrade_command=given, statedb_downgrade_command=given)
        assert found == dict.fromkeys(commands.NAMES, meant)


def test_jinja_is_still_jinja_and_is_evaluated_once():
    typed = "{% raw %}echo {{ release }} {{.Id}}{% endraw %} {{ release | replace('.0', ' .x') }} {{ '${#a}' }}"
    command = read(statedb_upgrade_command=typed)[commands.UPGRADE]
    assert command == "echo {{ release }} {{.Id}} 0.19 .x ${#a}" and not is_trusted_as_template(command)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("install {{ relaese }} hunter2", "'relaese' is undefined"),
        ("install {{ relaese }} -f '{{.Id}}' hunter2", "'relaese' is undefined"),
        ("install {{ release } hunter2", "cannot fill in"),
        ("install {{ release | }} -f '{{.Id}}' hunter2", "cannot fill in"),
        (["install", "hunter2"], "is a list"),
    ],
)
@pytest.mark.parametrize("name", commands.NAMES)
def test_a_mistake_is_refused_and_not_shown(name, typed, cause):
    with pytest.raises(StatedbError, match=f"^{name} .*{cause}") as refused:
        read(**{commands.UPGRADE: "hermes update", name: typed})
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("empty", [None, "", " \n"])
def test_each_direction_needs_its_own_command_only(empty):
    with pytest.raises(StatedbError, match=r"^statedb_upgrade_command is not set"):
        read(statedb_upgrade_command=empty, statedb_downgrade_command="back")
    with pytest.raises(StatedbError, match=r"^statedb_downgrade_command is not set"):
        read(statedb_go_back="yes", statedb_upgrade_command="on", statedb_downgrade_command=empty)
    assert read(statedb_upgrade_command="on", statedb_downgrade_command=empty)[commands.DOWNGRADE] is None
    found = read(statedb_go_back="yes", statedb_upgrade_command="{{ unset }}", statedb_downgrade_command="back")
    assert found == {commands.UPGRADE: None, commands.DOWNGRADE: "back"}
