"""recover, restore, catalog and drill see the repository, and fetch only what the host lacks."""

import shutil
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice, listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import Place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import stores
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import prepare
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import ANY_LOSS, Settings

from testbed import incident
from testbed.host_state import incidents_of
from tests.support.conversations import delete, hold, leaves_with, said
from tests.support.increments import increment
from tests.support.offsite import Offsite
from tests.support.stores import destroy, digests

pytestmark = pytest.mark.root


@pytest.fixture
def downloads():
    with mock.patch.object(Place, "download", autospec=True, side_effect=Place.download) as spy:
        yield spy


def operate(offsite, **options):
    store, settings = offsite.store(), Settings(settle_seconds=0, host_name="one", **options)
    result = prepare.prepare(store, settings)
    return run.commit([(store, result["incident"])], settings)[0] if result["outcome"] == "ready" else result


def test_a_recovery_fetches_only_when_it_would_lose_messages(offsite, chats, downloads):
    hold(chats, "new")
    wanted = said(chats)
    offsite.back_up()
    destroy(chats, leaves_with(chats, "old-3 turn")[:1])
    assert operate(offsite)["outcome"] == "recovered"

    offsite.lose_the_copies()
    shutil.rmtree(incidents_of(offsite.home))
    incident.damage(chats, tables=[])
    assert operate(offsite)["outcome"] == "recovered" and not downloads.called

    shutil.rmtree(incidents_of(offsite.home))
    destroy(chats, leaves_with(chats, "old-4 turn"))
    incident.damage(chats, tables=["sessions"])
    result = operate(offsite)

    assert result["outcome"] == "recovered" and downloads.called, result["msg"]
    assert said(chats) == wanted and "It drew on the copy" in "\n".join(result["summary"])


def test_a_store_of_which_nothing_is_left_on_the_host(offsite, chats):
    wanted = said(chats)
    offsite.back_up()
    offsite.lose_the_copies()
    chats.unlink()
    assert stores.ever_had_a_store(offsite.store())

    offsite.variable["password"], password = "wrong", offsite.variable["password"]
    refused = operate(offsite, accept_loss=ANY_LOSS)
    assert refused["outcome"] == "refused" and "does not take the password" in refused["msg"]
    assert "does not take the password" in listing.of(offsite.store())["not_checked"][0]

    offsite.variable["password"] = password
    assert operate(offsite, accept_loss=ANY_LOSS)["outcome"] == "recovered" and said(chats) == wanted


def test_a_refusal_says_that_the_repository_could_not_be_asked(offsite, chats):
    offsite.variable["repository"] = "rest:http://127.0.0.1:1/"
    destroy(chats, leaves_with(chats, "old-4 turn"))

    refused = operate(offsite)

    assert refused["code"] == "needs_consent" and "cannot be reached" in "\n".join(refused["summary"])


def test_a_restore_of_a_minute_that_only_the_repository_has(empty_repository, chats, tmp_path, downloads):
    offsite = Offsite(chats.parent)
    increment(chats)
    hold(chats, "new")
    wanted, then = said(chats), dates.exactly(increment(chats)["certain_until"])
    delete(chats, "old-1")
    offsite.back_up()
    to_file.restore(offsite.store(), then, str(tmp_path / "near.db"))
    assert not downloads.called
    offsite.lose_the_copies()

    (copy,) = listing.of(offsite.store())["copies"]
    assert (copy["kind"], copy["counts"]["messages"], downloads.called) == ("offsite", 390, False)
    to_file.restore(offsite.store(), then, str(tmp_path / "far.db"))
    assert operate(offsite, operation="restore", restore_from=then, accept_loss=ANY_LOSS)["outcome"] == "recovered"

    assert said(tmp_path / "near.db") == said(tmp_path / "far.db") == said(chats) == wanted


def test_latest_after_a_reset_is_not_the_empty_store_that_was_sent(offsite, chats, monkeypatch):
    offsite.back_up()
    assert operate(offsite, operation="reset", confirm=["one"])["outcome"] == "recovered"
    increment(chats)
    send.send(offsite.store(), {"state.db": offsite.store()}, [])
    assert offsite.place.copies()[-1].stores["state.db"].messages == 0
    monkeypatch.setattr(choice.timeline, "SLACK", 0)

    assert not choice.choose(offsite.store(), "latest").remote


def test_a_drill_proves_the_copy_and_fails_on_a_spoiled_one(offsite, chats):
    (offsite.home / "profiles" / "work").mkdir(parents=True)
    shutil.copy(chats, offsite.home / "profiles" / "work")
    offsite.back_up()
    offsite.lose_the_copies()
    before = digests(offsite.home)

    for profile in ("", "profiles/work"):
        result = drill.drill(offsite.store(profile))
        assert result["passed"] and "(offsite, " in result["summary"][-1] and "400 messages" in result["summary"][-1]
    assert digests(offsite.home) == before

    pack = max(offsite.folder.glob("*/data/*/*"), key=lambda path: path.stat().st_size)
    pack.write_bytes(bytes(pack.stat().st_size))
    assert not drill.drill(offsite.store())["passed"]
