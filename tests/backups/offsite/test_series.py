"""Two homes of one name, and a lost host that may still run."""

import re
import shutil
import time
from contextlib import contextmanager
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import next_step
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import place, series
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.tags import SentBy, SentCopy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import origin, steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config

from tests.support.conversations import hold, said
from tests.support.offsite import put
from tests.support.watchdog import Watchdog

pytestmark = pytest.mark.root


@contextmanager
def on_machine(name):
    with mock.patch.object(series, "this_machine", return_value=name):
        yield


def heads(offsite):
    return series.heads(place.usable(offsite.place.copies(), str(offsite.home)))


def test_two_hosts_of_one_name_are_kept_apart_and_a_rebuild_asks_which(offsite, chats, tmp_path):
    staging = shutil.copytree(offsite.home, tmp_path / "staging")
    put(offsite.home, {".env": "production"})
    wanted = said(chats)
    offsite.back_up()
    offsite.lose_the_home()
    staging.rename(offsite.home)
    put(offsite.home, {".env": "staging"})
    hold(chats, "staging")
    with on_machine("staging"):
        with pytest.raises(StatedbError, match="only copies that another machine sent"):
            place.listed(offsite.store())
        assert "WARNING" in offsite.back_up()["summary"][-1]
        assert [each.stores["state.db"].messages for each in place.listed(offsite.store())[1]] == [410]
    shutil.rmtree(offsite.home)

    refused = offsite.plan(at="latest")

    assert refused["code"] == "several_series"
    offsite.variable["series"] = re.search(r"with 400 messages, add -e \w+=(\w+)", refused["problem"])[1]
    offsite.rebuild()
    assert said(chats) == wanted and (offsite.home / ".env").read_text() == "production"


def test_a_clone_that_has_all_the_records_gets_a_series_of_its_own(offsite, chats, tmp_path):
    offsite.back_up()
    clone = shutil.copytree(offsite.home, tmp_path / "clone")
    records = shutil.copytree(tmp_path / ".statedb", tmp_path / "its-records")
    offsite.back_up()
    offsite.lose_the_home()
    clone.rename(offsite.home)
    records.rename(tmp_path / ".statedb")
    hold(chats, "clone")

    assert "another home of this name" in offsite.back_up()["summary"][-1]

    assert [each.stores["state.db"].messages for each in heads(offsite)] == [400, 410]


def test_the_command_is_told_a_way_to_name_a_series(offsite, receiver):
    jobs = offsite.give_to(Watchdog(offsite.home, receiver))
    head = SentCopy("", "", "", 0, "", {}, True, source=SentBy("s1"))
    with next_step.worded_by(jobs.loaded.for_command()):
        assert str(series.undecided("Which?", [head])).endswith('add "series": "s1" to --offsite of `statedb protect`.')
    jobs.config.offsite["series"] = "s1"
    assert config.read(str(jobs.save())).repository.series == "s1"


def test_a_rebuild_waits_for_a_word_on_the_old_host_and_then_continues_its_copies(offsite, chats):
    with on_machine("old"):
        offsite.back_up()
    offsite.lose_the_home()

    refused = offsite.plan()
    with pytest.raises(StatedbError, match="may still run"):
        steps.take(steps.FETCH, offsite.request(), Settings(), refused["homes"][0]["copy_id"])

    assert refused["code"] == "needs_confirmation" and "-e statedb_confirm=one" in refused["problem"]
    assert not chats.exists() and "400 messages" in str(refused["homes"])
    offsite.rebuild(confirm=["one"])
    assert "WARNING" not in str(offsite.back_up()["summary"])
    offsite.lose_the_copies()
    assert "WARNING" not in str(offsite.back_up()["summary"])
    assert len(heads(offsite)) == 1 and len(place.listed(offsite.store())[1]) == 3


@pytest.mark.parametrize(
    ("minutes_ago", "source", "may"),
    [
        ([70], SentBy("a"), True),
        ([80], SentBy("a"), False),
        ([-600], SentBy("a"), True),
        ([600], SentBy("a", every=12 * 3600), True),
        ([62, 2], SentBy(), True),
        ([2], SentBy(), False),
    ],
)
def test_a_host_may_still_run_until_its_next_copy_is_overdue(minutes_ago, source, may):
    copies = [SentCopy("", "", "", time.time() - 60 * each, "", {}, True, source=source) for each in minutes_ago]
    assert origin.may_still_send(copies, None, "agent") == may
