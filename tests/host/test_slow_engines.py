"""A container engine that is slow, or hangs, or whose daemon is off. The engine is a script."""

import json
import os
import shutil
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import stores
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, in_container
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, containers, processes
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import targets

from testbed.hermes import hermes_python
from tests.support.users import SYSTEM_PYTHON, open_folder

pytestmark = pytest.mark.root

UNLISTED = ["podman did not list its containers. Check `podman ps`."]


@pytest.fixture
def podman(tmp_path, monkeypatch):
    """Installs a podman that first runs a line of shell, and has a stopped container if it is given a home."""
    calls = tmp_path / "calls"

    def install(line, home=None):
        facts = {"Id": "1", "Name": "hermes", "Config": {"Env": ["HERMES_HOME=/opt/data"]}}
        facts["Mounts"] = [{"Source": str(home), "Destination": "/opt/data"}]
        answers = f"case $1 in ps) echo 1;; container) echo '{json.dumps([facts])}';; esac" if home else ""
        program = tmp_path / "bin" / "podman"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\necho $1 >>{calls}\n{line}\n{answers}\n")
        program.chmod(0o755)
        return lambda: calls.read_text().split()

    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for name, value in {
        "searches": containers.Searches(),
        "ENGINES": ("podman",),
        "_GLANCE": 0.2,
        "_PATIENCE": 1.0,
    }.items():
        monkeypatch.setattr(containers, name, value)
    # The other tests' processes and this machine's homes are no part of the host.
    monkeypatch.setattr(processes, "everything", list)
    monkeypatch.setattr(accounts, "everyone", list)
    monkeypatch.setattr(accounts, "current", lambda: accounts.by_uid(0)._replace(home=str(tmp_path / "root")))
    monkeypatch.setattr(in_container, "_USUAL_VOLUMES", (f"{tmp_path}/volumes/*/_data",))
    return install


def survey(home=None, python=None):
    wanted = Wanted(home=home and str(home), python=str(python or hermes_python()))
    return stores.survey(wanted, lambda found: [{}] * len(found))


@pytest.mark.parametrize("is_named", [True, False])
def test_a_native_hermes_is_neither_failed_nor_held_up(store, podman, monkeypatch, is_named):
    calls = podman("exec sleep 60")
    monkeypatch.setenv("HERMES_HOME", str(store.parent))
    found = survey(store.parent if is_named else None)
    assert [each["path"] for each in found["stores"]] == [str(store)] and not found["not_checked"]
    assert discovery.store_at(str(store), Wanted(python=str(hermes_python()))).installation is None
    assert calls() == ["ps"] and not containers.searches.unanswered
    assert ["podman was slow" in each for each in found["warnings"]] == ([] if is_named else [True])


@pytest.mark.parametrize("sign", ["no home", "no interpreter", "an owner without an account", "a volume", "a process"])
def test_a_hermes_that_may_be_in_a_container_is_never_passed_over(store, podman, tmp_path, monkeypatch, sign):
    calls, home, python = podman("exec sleep 60"), None, None
    if sign != "no home":
        monkeypatch.setenv("HERMES_HOME", str(store.parent))
    if sign == "no interpreter":
        python = sys.executable
    elif sign == "an owner without an account":
        home = tmp_path / "data"
        (home / "profiles").mkdir(parents=True)
        os.chown(home, 54321, 54321)
    elif sign == "a volume":
        shutil.copytree(store.parent, tmp_path / "volumes" / "data" / "_data")
    elif sign == "a process":
        gateway = processes.Process(1, 10000, "hermes", ["hermes", "gateway"], None, False, container="1")
        monkeypatch.setattr(in_container, "_inside", lambda: [gateway])
    if home:
        discovery.find_homes(None, str(home))
        assert containers.searches.unanswered == {"podman"}
    else:
        assert survey(python=python)["not_checked"] == UNLISTED
    assert calls() == ["ps", "ps"]


def test_a_slow_engine_is_waited_for_where_only_it_knows_the_home(podman):
    with open_folder() as home:
        (home / "config.yaml").touch()
        os.chown(home, 10000, 10000)
        podman("[ $1 = ps ] && sleep 0.3", home)
        found = survey(python=SYSTEM_PYTHON)
    assert [each["home"] for each in found["homes"]] == [str(home)] and not found["not_checked"]


@pytest.mark.parametrize("runs", [True, False])
def test_a_daemon_that_is_off_matters_only_if_a_hermes_runs_in_a_container(store, podman, monkeypatch, runs):
    podman("exit 1")
    monkeypatch.setattr(in_container, "may_use", lambda root: runs)
    assert survey(store.parent)["not_checked"] == (UNLISTED if runs else [])


def test_a_rebuild_waits_for_the_engine_unless_hermes_is_on_the_host(podman, tmp_path, monkeypatch):
    calls, home = podman("exec sleep 60"), str(tmp_path / "new")
    assert targets.find(Wanted("root", home, str(hermes_python())))[0].home == home and calls() == ["ps"]
    monkeypatch.setattr(targets, "_has_launcher", lambda named: False)
    with pytest.raises(StatedbError, match="podman did not list its containers"):
        targets.find(Wanted("root", home))
