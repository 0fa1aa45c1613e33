"""Programs go by codes. So everything has one, the manual has them all, and they cross from process to process."""

import ast
import re
import sys
from functools import partial

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import detach, worker
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import accepted_loss

from testbed.hermes import REPO

NODES = [
    (path.relative_to(REPO), node)
    for folder in ("module_utils", "library", "plugin_utils", "action_plugins")
    for path in (REPO / folder).rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]


def codes_in(value):
    if isinstance(value, ast.Constant) and isinstance(value.value, str):
        return [value.value]
    if isinstance(value, ast.IfExp):
        return codes_in(value.body) + codes_in(value.orelse)
    return [code for each in value.values for code in codes_in(each)] if isinstance(value, ast.Dict) else []


def given_as_codes(node):
    if isinstance(node, ast.keyword) and node.arg == "code":
        return [node.value]
    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in ("code", "_CODES"):
        return [node.value]
    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).startswith("(code, "):
        return node.value.elts[:1] if isinstance(node.value, ast.Tuple) else []
    if isinstance(node, ast.FunctionDef) and node.name.endswith("_code"):
        return [each.value for each in ast.walk(node) if isinstance(each, ast.Return)]
    return []


def test_the_manual_lists_each_code_once_and_no_other():
    used = {code for _, node in NODES for value in given_as_codes(node) for code in codes_in(value)}
    cells = re.findall(r"^\| (`.*?) \|", (REPO / "docs" / "reference" / "codes.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`([a-z_]+)`", " ".join(cells))) == sorted(used)


def test_no_error_of_the_engine_lacks_a_code():
    """The other classes have one of their own."""
    lacking = [
        f"{path}:{node.lineno}"
        for path, node in NODES
        if path.parts[0] == "module_utils"
        and isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] in ("StatedbError", "NotBegun")
        and not any(each.arg == "code" for each in node.keywords)
    ]
    assert lacking == []


def test_only_one_file_looks_into_the_text_of_an_error():
    looking = {
        path.name
        for path, node in NODES
        if isinstance(node, ast.Compare) and re.search(r" in str\((error|failure)\)", ast.unparse(node))
    }
    assert looking == {"sqlite_errors.py"}


def test_a_code_comes_back_from_the_worker():
    with pytest.raises(StatedbError) as raised:
        worker.call(sys.executable, accounts.current(), {}, partial(accepted_loss, "perhaps"))
    assert raised.value.code == "bad_setting"


def test_a_code_comes_back_from_an_errand():
    result = options._in_background(lambda: accepted_loss("perhaps"), 30)
    assert result["failed"] and result["code"] == "bad_setting"


def test_a_code_comes_back_from_detached_work():
    failure = detach.run(lambda: accepted_loss("perhaps"))
    assert failure.code == "bad_setting" and str(failure).startswith("statedb_accept_loss is 'perhaps'.")
    assert detach.run(lambda: None) is None
