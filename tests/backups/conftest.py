import json
import time
from types import SimpleNamespace
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import extend
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import staging
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import fetch
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import selftest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.runtime import Runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import containers

_NEED_ONLY_SQLITE = (take.take, extend.hash_all, staging.make_base, fetch.as_of)


@pytest.fixture(autouse=True)
def _without_containers(monkeypatch):
    """Docker and podman would be asked about each store, and none is in a container."""
    monkeypatch.setattr(containers, "installed", list)


@pytest.fixture
def clock(monkeypatch):
    """The time of day in this process, which is `shift` seconds off."""
    real, clock = time.time, SimpleNamespace(shift=0)
    monkeypatch.setattr(time, "time", lambda: real() + clock.shift)
    return clock


@pytest.fixture
def in_process(monkeypatch):
    """Spares a worker for what needs Hermes' SQLite, which is this one, but not its code."""
    in_a_worker = Runtime.call

    def call(runtime, function, /, *arguments, **named):
        if function not in _NEED_ONLY_SQLITE:
            return in_a_worker(runtime, function, *arguments, **named)
        with mock.patch.object(selftest, "has_hermes", return_value=runtime.is_hermes):
            return json.loads(json.dumps(function(*arguments, **named)))

    monkeypatch.setattr(Runtime, "call", call)
