"""What the command prints as a next step is a command that it accepts."""

import shlex

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import next_step, wording
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import invocation, main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import consent

HEAL = ["heal", "/a b", "--hermes-python=/p", "--dest=/d", "--service=one", "--service=two", "--work-dir=/w"]
PARSER = main._parser(None)


def of(*words):
    return invocation.wording(PARSER.parse_args(words))


def parsed(line):
    program, *words = shlex.split(line.strip("`"))
    assert program == "statedb"
    return PARSER.parse_args(words)


@pytest.mark.parametrize("operation", [name for name, command in wording.OPERATIONS.items() if command])
def test_another_operation_reaches_the_same_store_in_the_same_way(operation):
    required = {"sessions": ["one"]} if operation == "erase" else {}
    given, printed = vars(PARSER.parse_args(HEAL)), vars(parsed(of(*HEAL).operation(operation, required)))
    for name in printed.keys() & {"path", "hermes_python", "dest", "service", "work_dir"}:
        assert printed[name] == given[name]


def test_the_same_again_is_for_real_and_has_the_new_consent():
    again = of(*HEAL, "--check", "--json", "--accept-loss=1", "--import-unsaved").operation(
        "again", {"accept_loss": True}
    )
    assert again.endswith(" --accept-loss true")
    expected = PARSER.parse_args([*HEAL, "--import-unsaved", "--accept-loss=true"])
    assert vars(parsed(again)) == vars(expected)


def test_a_value_stays_a_value():
    printed = parsed(of(*HEAL).operation("restore", {"merge": True, "restore_from": "--check; $(x)"}))
    assert (printed.merge, printed.at, printed.check) == (True, "--check; $(x)", False)


def test_a_salvage_names_its_first_source_and_an_option_names_its_command():
    said = of("recover", "--source=/new.db", "--source=/old.db")
    assert said.operation("recover", {}) == "`statedb heal /new.db`"
    assert (said.option("work_dir"), said.option("hermes_python")) == (
        "--work-dir of `statedb heal`",
        "--hermes-python",
    )


@pytest.mark.parametrize(("options", "lines"), [({"accept_loss": 3}, 4), ({"stop_command": "x"}, 1)])
def test_only_consent_is_offered_for_pasting(options, lines):
    (asked,) = next_step.worded([next_step.step("Run: {again}", **options)])
    summary = consent.laid_out([f"Refused. {asked['text']} Later."], [asked], wording.ForPlaybooks(), "A hint.")
    assert len(summary) == lines and summary[-1].endswith("Later.")
