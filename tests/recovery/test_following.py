"""A failure shows at the step that it belongs to."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import journal_progress, locking
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run


def steps(host, prepared):
    (found,) = journal_progress.wait([(discovery.store_at(str(host.store)), prepared["incident"])], None, 0)
    return list(found["steps"].values()), found["outcome"]


@pytest.fixture
def prepared(host):
    host.damage_unseen()
    host.start()
    return host.prepare()


@pytest.mark.parametrize(
    ("fault", "done"), [("none", 5), ("stop", 0), ("catch_up", 1), ("start", 3), ("verify", 4)], ids=str
)
def test_the_steps_before_a_failure_are_done_and_those_after_it_not_reached(host, prepared, fault, done):
    if fault == "stop":
        host.stop_command += "; exit 1"
    if fault == "catch_up":
        host.stop_command += f"; rm {prepared['folder']}/.new.db"
    if fault in ("start", "verify"):
        host.start_command = "exit 7" if fault == "start" else "true"

    result = host.commit(prepared, **({"start_timeout": 1} if fault == "verify" else {}))

    expected = [*["done"] * done, "failed", *["not_reached"] * 4][:5]
    assert steps(host, prepared) == (expected, result["outcome"]), result["msg"]


def test_an_incident_waits_only_while_someone_is_at_work_and_can_be_withdrawn(host, prepared):
    store = discovery.store_at(str(host.store))
    with locking.as_operator(store):
        assert steps(host, prepared) == (["waiting"] * 5, None)
    assert steps(host, prepared) == (["not_reached"] * 5, None)

    (result,) = run.withdraw([(store, prepared["incident"])], "Not today.")

    assert "Not today." in result["msg"] and steps(host, prepared) == (["not_reached"] * 5, "refused")
    assert not list(host.incidents[0].glob(".new.db*")) and len(host.pids) == 1 and not locking.owner(store)
