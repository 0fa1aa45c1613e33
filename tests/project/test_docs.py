"""The manual names everything that a user can set or read."""

import re
import runpy
import shlex

import pytest
import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import metrics
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import variables
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.reports import fleet

from testbed.hermes import REPO
from tests.support.snapshots import snapshot
from tests.support.stores import salvage

MANUAL = sorted((REPO / "docs").rglob("*.md"))
PAGES = [*MANUAL, REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "roles").glob("*/README.md"))]
MODULES = [each.stem for each in (REPO / "library").glob("statedb_*.py")]
# The changelog says what became of them.
REMOVED = {"statedb_step", "statedb_lean_every", "statedb_lean_keep"}


def page(name):
    return (REPO / "docs" / "reference" / name).read_text()


def test_the_reference_is_what_the_specs_say():
    written = runpy.run_path(str(REPO / "docs" / "reference.py"))["files"]()
    assert [path.name for path, text in written.items() if path.read_text() != text] == [], "run ./dev docs"
    assert [name for name in variables.every_option() if f"| `{name}` |" not in page("variables.md")] == []
    assert [name for name in metrics.HELP if f"| `{name}` |" not in page("alerts.md")] == []
    assert [name for name in MODULES if f"| `{name}` |" not in page("modules.md")] == []


def test_the_readme_leads_to_every_page():
    readme = (REPO / "README.md").read_text()
    assert [path.name for path in MANUAL if f"]({path.relative_to(REPO)})" not in readme] == []


def test_the_specs_have_every_variable_with_the_default_that_it_has():
    specified = variables.every_option()
    defaults = {}
    for role in (variables.COMMON, *variables.ROLES):
        own = yaml.safe_load((REPO / "roles" / role / "defaults" / "main.yml").read_text())
        assert own.keys() | variables.options(variables.COMMON).keys() <= variables.options(role).keys()
        defaults.update(own)
    # A play needs these before it has a role.
    plays = "".join(path.read_text() for path in (REPO / "playbooks").iterdir())
    defaults.update(re.findall(r"(statedb_\w+) \| default\('(.*?)'\)", plays))
    assert specified.keys() == defaults.keys()
    for name, value in defaults.items():
        assert specified[name].get("default") == (None if value == [] or "{{" in str(value) else value), name


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(REPO)))
def test_links_lead_somewhere_and_variables_exist(path):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    known = {*variables.every_option(), *metrics.HELP, *MODULES, *(REMOVED if path.name == "CHANGELOG.md" else ())}
    # What the roles leave behind, and their tags.
    tasks = "".join(each.read_text() for each in (REPO / "roles").glob("*/tasks/*.yml"))
    known.update(re.findall(r"statedb_\w+", " ".join(re.findall(r"tags: .*|key: .*|statedb_results:", tasks))))
    assert set(re.findall(r"\bstatedb_\w+", path.read_text())) <= known


def test_the_command_takes_each_example_as_it_is_typed():
    text = "".join(path.read_text() for path in (*MANUAL, REPO / "README.md"))
    examples = re.findall(r"^(?:    |\$ )(?:statedb|\S*statedb\.pyz) (.*?)(?: &&)?$", text, re.MULTILINE)
    assert len(examples) > 10
    for example in examples:
        assert main._parser(None).parse_args(shlex.split(example)), example


def test_every_field_of_the_report(store):
    report = salvage(store)[1]
    fields = {
        *report,
        *report["sources"][0],
        *report["tables"]["messages"],
        *report["message_loss"],
        *report["page_map"],
    }
    assert [name for name in fields if f"`{name}`" not in page("formats.md")] == []


def test_every_field_of_a_manifest_and_a_webhook(store, watchdog):
    watchdog.log("file is not a database")
    fields = {*snapshot(store), *watchdog.run("watch")[0]} - {"snapshot", "changed", "warnings", "summary"}
    assert [name for name in fields if f"`{name}`" not in page("formats.md")] == []


def test_every_field_of_the_fleet_report():
    report = fleet.compile_report(
        {"gone": {"rows": [fleet.without_store(fleet.UNREACHABLE)], "databases": [], "command": ""}}
    )
    section = page("formats.md").partition("## Fleet report")[2].partition("\n## ")[0]
    assert [name for name in (*report, *report["stores"][0]) if f"`{name}`" not in section] == []
