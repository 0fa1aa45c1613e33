"""The modules, called as a playbook of someone else's would."""

import importlib
import json
import sys

import pytest
import yaml

from testbed import incident
from testbed.hermes import REPO, hermes_python
from tests.support.holders import holding
from tests.support.host import ansible
from tests.support.stores import column, destroy, digests, tree

# These are actions alone.
ACTIONS = {"statedb_preflight", "statedb_report"}
MODULES = sorted({path.stem for path in (REPO / "library").glob("*.py")} - ACTIONS)


@pytest.fixture
def call(tmp_path):
    def run(module, *flags, **arguments):
        if module != "statedb_fd_check":
            arguments["hermes_python"] = str(hermes_python())
        task = {f"hermes_ops.statedb.{module}": arguments, "vars": {"ansible_python_interpreter": sys.executable}}
        (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
        done = ansible("ansible-playbook", "-v", tmp_path / "own.yml", *flags)
        result, _ = json.JSONDecoder().raw_decode(done.stdout.partition(" => ")[2])
        return {"failed": done.returncode != 0, **result}

    return run


def essentials(options):
    fields = ("type", "default", "choices", "required", "elements")
    return {
        option: (
            {field: facts[field] for field in fields if field in facts},
            essentials(facts.get("options") or facts.get("suboptions") or {}),
        )
        for option, facts in options.items()
    }


@pytest.fixture(scope="module")
def documentation():
    run = ansible("ansible-doc", "--json", *(f"hermes_ops.statedb.{name}" for name in MODULES))
    return {name.rpartition(".")[2]: page for name, page in json.loads(run.stdout).items()}


@pytest.mark.parametrize("name", MODULES)
def test_ansible_doc_shows_the_options_that_the_module_has(name, documentation, monkeypatch):
    module = importlib.import_module(f"ansible_collections.hermes_ops.statedb.plugins.modules.{name}")
    declared = {}
    monkeypatch.setattr(module.AnsibleModule, "__init__", lambda _, spec, **flags: declared.update(spec=spec, **flags))
    monkeypatch.setattr(module.options, "answer", lambda *_: None)
    module.main()

    page = documentation[name]
    assert essentials(page["doc"]["options"]) == essentials(declared["spec"])
    assert declared["supports_check_mode"] and page["return"] and yaml.safe_load(page["examples"])


def test_probe_and_fd_check_never_report_a_change(call, store, documentation):
    incident.damage(store)
    with holding(store) as holder:
        probe, handles = call("statedb_probe", path=str(store)), call("statedb_fd_check", "--check", path=str(store))
    assert (probe["verdict"], probe["changed"], probe["failed"]) == ("damaged", False, False)
    assert (handles["verdict"], handles["changed"]) == ("healthy", False)
    assert [each["pid"] for each in handles["holders"]] == [holder.pid]
    assert documentation["statedb_probe"]["return"].keys() <= probe.keys()
    assert documentation["statedb_fd_check"]["return"].keys() <= handles.keys()


def test_snapshot_predicts_then_changes_once(call, store, documentation):
    before = digests(store.parent)
    assert call("statedb_snapshot", "--check", path=str(store))["changed"]
    assert digests(store.parent) == before
    first = call("statedb_snapshot", path=str(store))
    again = call("statedb_snapshot", "--check", path=str(store))
    assert (first["changed"], again["changed"], again["snapshot"]) == (True, False, first["snapshot"])
    assert documentation["statedb_snapshot"]["return"].keys() - (first.keys() & again.keys()) == {"unpinned"}


def test_recover_predicts_then_changes_once(call, store, inline):
    destroy(store, tree(store, "messages").leaves[:1])
    output = store.with_name("new.db")
    arguments = {"sources": [str(store), str(inline.older)], "output": str(output)}
    before = digests(store.parent)

    predicted = call("statedb_recover", "--check", **arguments)
    assert predicted["changed"] and digests(store.parent) == before
    done = call("statedb_recover", **arguments)
    assert (done["changed"], done["verified"], done["complete"], done["output"]) == (True, True, True, str(output))
    assert done["report"]["tables"] == predicted["report"]["tables"]
    assert column(output, "PRAGMA integrity_check") == ["ok"]
    again = call("statedb_recover", **arguments)
    assert not again["changed"] and [line.partition(" UTC  ")[2] for line in again["summary"]] == done["summary"]

    other = call("statedb_recover", sources=[str(store)], output=str(output))
    assert other["failed"] and "is never overwritten" in other["msg"]
    partial = call("statedb_recover", sources=[str(store)], output=str(store.with_name("partial.db")))
    assert partial["failed"] and "allow_partial" in partial["msg"] and not store.with_name("partial.db").exists()
