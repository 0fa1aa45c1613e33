"""Every next step works in the front end that shows it. These tests read each one from the engine's source."""

import ast
import re
import shlex

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import next_step, wording
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.next_step import step
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import metrics
from ansible_collections.hermes_ops.statedb.plugins.module_utils.wording import ForCommand, ForPlaybooks
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import variables

from testbed.hermes import REPO
from tests.support.engine import FILES, nodes_of, reached_from

OF_ANSIBLE = re.compile(r"hermes_ops|\bstatedb_[a-z]|(?i:ansible)|playbook|\w\.yml|inventory|(?<!\S)-e ")
OF_THE_COMMAND = sorted(reached_from("cli.main"))
COMMAND = ForCommand(store=["/home/h/.hermes"], again=["statedb", "heal", "/home/h/.hermes"], config="/config.json")


def calls(name, *functions):
    called = (node for node in nodes_of(name) if isinstance(node, ast.Call) and node.args)
    return [node for node in called if ast.unparse(node.func).removeprefix("next_step.") in functions]


def steps_in(names):
    """Each step by its place, with stand-ins for its values."""
    return {
        f"{name}:{call.lineno}": as_step(name, call)
        for name in set(names) - {"next_step"}
        for call in calls(name, "step", "advice")
    }


def as_step(name, call):
    if isinstance(call, ast.Name):
        assignments = (node for node in nodes_of(name) if isinstance(node, ast.Assign))
        (call,) = (node.value for node in assignments if ast.unparse(node.targets[0]) == call.id)
    given = {each.arg: each.value for each in call.keywords if each.arg}
    otherwise = given.pop("otherwise", None)
    options = {option: value.value if isinstance(value, ast.Constant) else "1" for option, value in given.items()}
    sentence = ast.literal_eval(call.args[0])
    assert sentence.count("{}") == len(call.args) - 1, sentence
    return step(sentence, *("x" for _ in call.args[1:]), otherwise=otherwise and as_step(name, otherwise), **options)


def texts(name):
    """The strings of a file, without its docstrings."""
    docstrings = {id(node.value) for node in nodes_of(name) if isinstance(node, ast.Expr)}
    strings = (node for node in nodes_of(name) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [node.value for node in strings if id(node) not in docstrings]


def test_the_command_can_word_each_step_that_it_may_show():
    steps = steps_in(OF_THE_COMMAND)
    assert len(steps) > 50
    worded = {place: next_step.words([each], COMMAND) for place, each in steps.items()}
    assert {place: text for place, text in worded.items() if OF_ANSIBLE.search(text)} == {}
    assert [steps[place]["sentence"] for place, text in worded.items() if not text] == []
    commands = {each for text in worded.values() for each in re.findall(r"`statedb (\w+ [^`]*)`", text)}
    assert len(commands) > 5
    for command in commands:
        assert main._parser(None).parse_args(shlex.split(command))


def test_each_flag_that_a_step_names_belongs_to_the_command_that_it_names(capsys):
    named = [ForCommand().option(name) for name in wording._OF_COMMAND]
    for flag, command in (re.fullmatch(r"(\S+) of `statedb (\w+)`", each).groups() for each in named):
        with pytest.raises(SystemExit):
            main.main([command, "--help"])
        assert re.search(rf"^  {flag}\b", capsys.readouterr().out, re.MULTILINE), flag


def test_no_other_text_of_the_command_needs_ansible():
    found = {
        (name, text)
        for name in OF_THE_COMMAND
        for text in texts(name)
        if name != "wording"
        and text not in (*metrics.HELP, *options._ORDERS, "playbook_command")
        and OF_ANSIBLE.search(text)
    }
    assert found == {("watchdog.config", "ansible-playbook")}  # it begins the command in an alert


def test_each_step_names_playbooks_and_variables_that_exist():
    steps = steps_in(FILES).values()
    named = [call.args[0] for name in FILES for call in calls(name, "name_of")]
    subjects = [each.value for each in named if isinstance(each, ast.Constant)]
    text = " ".join([next_step.words(steps, ForPlaybooks()), *map(ForPlaybooks().option, subjects)])
    assert set(re.findall(r"\bstatedb_\w+", text)) - variables.every_option().keys() == set()
    assert [name for name in wording.OPERATIONS if not (REPO / "playbooks" / f"{name}.yml").exists()] == []


def test_one_error_is_worded_for_each_front_end_and_its_values_stay_text():
    error = StatedbError("{recover} is lost.", step("Keep {}, and run {restore}.", "{reset}", restore_from="{{ a }} b"))
    assert str(error) == (
        "{recover} is lost. Keep {reset}, and run hermes_ops.statedb.restore with "
        """-e '{statedb_restore_from: !unsafe "{{ a }} b"}'."""
    )
    with next_step.worded_by(COMMAND):
        assert str(error).endswith("and run `statedb restore --in-place /home/h/.hermes --at '{{ a }} b'`.")
