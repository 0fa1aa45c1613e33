"""Reading what systemd says."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import processes, systemd
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.processes import Unit


@pytest.mark.parametrize(
    ("cgroups", "unit"),
    [
        ("0::/system.slice/hermes-gateway.service\n", Unit("hermes-gateway.service")),
        (
            "0::/user.slice/user-1000.slice/user@1000.service/app.slice/hermes-gateway.service/sub\n",
            Unit("hermes-gateway.service", 1000),
        ),
        ("1:name=systemd:/../../user.slice/user-5.slice/session-3.scope\n0::/\n", Unit("session-3.scope")),
        ("0::/\n", None),
    ],
)
def test_the_unit_of_a_process(cgroups, unit):
    assert processes.unit_of(cgroups) == unit


@pytest.mark.parametrize(("span", "seconds"), [("1min 30s", 90), ("500ms", 0.5), ("infinity", 3600), ("2h", 3600)])
def test_time_spans_of_systemd(span, seconds):
    assert systemd.seconds(span) == seconds
