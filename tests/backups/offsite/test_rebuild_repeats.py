"""A lost host leaves no newer state, so a rebuild says what may happen twice."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import steps

from tests.support.stores import run_sql

pytestmark = pytest.mark.root


def test_the_plan_warns_and_the_work_is_named_before_the_start(offsite, chats):
    run_sql(chats, "UPDATE sessions SET handoff_state = 'pending' WHERE id = 'old-1'")
    offsite.back_up()
    offsite.lose_the_home()

    assert any("may happen twice" in line for line in offsite.plan()["homes"][0]["summary"])
    assert "May happen twice: 1 handoff ('old-1')." in offsite.rebuild(upto=steps.INSTALL)
