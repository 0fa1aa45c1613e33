import json
import os
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import selftest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import worker

from testbed.hermes import fill, hermes_python


@pytest.fixture
def store(built_once, tmp_path):
    """Smaller than the usual one, since each run of the jobs checks and packs it."""
    built = built_once("watched", lambda folder: fill(folder, sessions=8, messages=120))
    (tmp_path / "home").mkdir()
    return shutil.copy(built / "state.db", tmp_path / "home" / "state.db")


@pytest.fixture(autouse=True)
def without_workers(request, monkeypatch):
    """A quick test does in its own process what the jobs would start Hermes' interpreter for."""
    if request.node.get_closest_marker("slow"):
        return
    call, can_import, hermes = worker.call, worker.can_import, str(hermes_python())

    def here(python, account, variables, work, folders=()):
        if python != hermes:
            return call(python, account, variables, work)
        return json.loads(json.dumps(work()))

    monkeypatch.setattr(worker, "call", here)
    monkeypatch.setattr(worker, "can_import", lambda python, *rest: python == hermes or can_import(python, *rest))
    monkeypatch.setattr(selftest, "has_hermes", lambda: True)
    monkeypatch.setattr(os, "fsync", lambda _: None)
