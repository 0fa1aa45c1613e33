"""The engine's imports point down one list, and reach nothing but the standard library."""

import ast
import re
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from testbed.hermes import REPO
from tests.support.engine import FILES, imports_of, nodes_of, reached_from

# From the top down. A file belongs to the longest of these that its name begins with.
LAYERS = (
    *("cli", "cli.host_info"),
    *("watchdog.deploy", "watchdog.idle", "watchdog.runner", "watchdog.jobs", "watchdog"),
    "alerts",
    *("rebuild.move", "rebuild"),
    "recovery.upgrade",
    *("recovery.cutover", "recovery.prepare", "recovery.targets", "recovery.plan", "recovery.files"),
    "recovery.erasure",
    *("recovery", "recovery.operations", "recovery.diff"),
    "diagnosis",
    "backups.erasing",
    *(
        "backups",
        "backups.offsite",
        "backups.archived",
        "backups.files",
        "backups.increments",
        "backups.snapshots",
        "backups.moving",
    ),
    *(
        "salvage.request",
        "salvage.recover",
        "salvage.report",
        "salvage.merge",
        "salvage.sources",
        "salvage.read",
        "salvage",
    ),
    "health",
    *(
        "catalog.search",
        "catalog.files",
        "catalog",
        "catalog.offsite",
        "catalog.erasures",
        "catalog.formats",
        "catalog.known",
        "catalog.archived",
        "catalog.conversations",
        "catalog.increments",
        "catalog.snapshots",
        "catalog.sources",
        "catalog.past",
    ),
    *("catalog.archives", "catalog.timeline"),
    "writer",
    "hermes",
    "process",
    "host",
    "sqlitefile",
    *("advisories", "findings", "setting", "progress", "dates", "quantities"),
    *("errors", "next_step", "wording", "text", "sqlite_errors", "release"),
)
# What each folder around the engine must not import.
WORKSTATION = {
    "library": ["plugin_utils"],
    "action_plugins": ["modules", "reports"],
    "plugin_utils/preflight": ["modules", "action", "relay", "results"],
    "plugin_utils/results": ["ansible", "modules", "relay", "preflight"],
    "plugin_utils": ["modules", "preflight", "results", "reports"],
    "plugin_utils/reports": ["ansible", "preflight", "results", "relay"],
}
# What ActionBase offers to its subclasses.
FOR_SUBCLASSES = {
    *("_task", "_connection", "_play_context", "_loader", "_templar"),
    *("_execute_module", "_low_level_execute_command", "_make_tmp_path", "_transfer_file", "_fixup_perms2"),
}


def layer_of(name):
    return max((layer for layer in LAYERS if f"{name}.".startswith(f"{layer}.")), key=len)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports(layer):
    names = [name for name in FILES if layer_of(name) == layer]
    assert names
    for name in names:
        ours, others = imports_of(name)
        assert others <= sys.stdlib_module_names, name
        assert [each for each in ours if LAYERS.index(layer_of(each)) < LAYERS.index(layer)] == [], name


def test_no_import_runs_in_a_circle():
    order = TopologicalSorter({name: imports_of(name)[0] for name in FILES}).static_order()
    assert set(order) >= FILES.keys()


@pytest.mark.parametrize("name", ["cli.host_info.health", "cli.host_info.plan"])
def test_a_look_at_a_host_does_not_bring_salvage_along(name):
    """A host compiles all that a module imports, in each call. That is most of what a healthy host costs."""
    reached = reached_from(name)
    assert "sqlitefile.survey" in reached
    assert [each for each in reached if each.startswith(("salvage.merge", "salvage.sources"))] == []


def test_outside_programs_run_through_one_function():
    """The others talk to a program while it runs, and each has a time limit of its own."""
    users = {name for name in FILES if "subprocess" in imports_of(name)[1]}
    of_the_operator = {"cli.hooks", "recovery.upgrade.commands"}
    assert users - of_the_operator == {"host.programs", "process.worker", "hermes.services", "watchdog.jobs.journald"}


@pytest.mark.parametrize(("folder", "unknown"), WORKSTATION.items())
def test_the_workstations_half(folder, unknown):
    paths = list((REPO / folder).glob("*.py"))
    assert paths
    for path in paths:
        imports = (
            each for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, (ast.Import, ast.ImportFrom))
        )
        words = {word for each in imports for word in re.findall(r"\w+", ast.unparse(each))}
        assert not words & set(unknown), path


def test_every_part_of_the_engine_has_a_layer():
    folders = {name.removesuffix(".__init__") for name in FILES if name.endswith(".__init__")}
    assert folders | {name for name in FILES if "." not in name} <= set(LAYERS)


def test_there_are_few_packages():
    assert len({name.partition(".")[0] for name in FILES if "." in name}) <= 15


def test_the_name_of_a_class_means_one_thing():
    classes = Counter(node.name for name in FILES for node in nodes_of(name) if isinstance(node, ast.ClassDef))
    assert [name for name, count in classes.items() if count > 1] == []


def test_one_function_makes_every_store():
    calls = ((name, node) for name in FILES for node in nodes_of(name) if isinstance(node, ast.Call))
    assert [name for name, call in calls if ast.unparse(call.func) == "Store"] == ["hermes.store"]


def test_few_files_outside_the_front_ends_name_a_playbook_or_a_variable():
    of_ansible = re.compile(r"hermes_ops|\bstatedb_[a-z]|ansible[_-]|\w\.yml")
    naming = {
        name for name, path in FILES.items() if not name.startswith("cli.") and of_ansible.search(path.read_text())
    }
    assert naming == {"wording", "watchdog.config", "watchdog.metrics"}


def test_no_private_attribute_of_ansible_is_read_or_set():
    paths = [*(REPO / "action_plugins").glob("*.py"), *(REPO / "plugin_utils").rglob("*.py")]
    assert paths
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        private = [each for each in nodes if isinstance(each, ast.Attribute) and re.match("_[a-z]", each.attr)]
        is_action = bool(re.search(r"class \w+\((ActionBase|Relay)\)", path.read_text()))
        methods = {each.name for each in nodes if isinstance(each, ast.FunctionDef)}
        for each in private:
            assert ast.unparse(each.value) == "self", f"{path}:{each.lineno}"
            is_offered = each.attr in FOR_SUBCLASSES | methods and isinstance(each.ctx, ast.Load)
            assert is_offered or not is_action, f"{path}:{each.lineno}"
