"""Files that mix pages of two ages, because some writes never reached the disk."""

import os
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import findings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import consent, settings

from testbed import judge, lost_writes
from testbed.scene import Scene
from tests.support.conversations import delete, hold, said
from tests.support.host import Host
from tests.support.oddities import examined
from tests.support.stores import column, page_size, query, run_sql, salvage, statedb, tree

SEEDS = range(int(os.environ.get("STATEDB_SEEDS", "5")))
COUNTER = "SELECT seq FROM sqlite_sequence WHERE name = 'messages'"
OF_MESSAGES = "tbl_name IN ('messages', 'sqlite_sequence')"


def needs_consent(report, *, unattended=False):
    given = {"accept_loss": 0, "command": "heal", "unconfirmed": None, "unattended": unattended}
    return consent.objection(report, given) is not None


def verdict(store):
    return findings.verdict(examined(store, as_hermes=True)["findings"])


def copy_of(store):
    return shutil.copy(store, store.with_name("older.db"))


def pages_of(store, condition):
    names = column(store, f"SELECT name FROM sqlite_master WHERE rootpage AND ({condition})")
    return {page for name in names for page in tree(store, name).pages}


def set_back(store, older, pages):
    size, image, before = page_size(store), bytearray(store.read_bytes()), older.read_bytes()
    for page in pages:
        place = slice((page - 1) * size, page * size)
        image[place] = before[place] or bytes(size)
    store.write_bytes(image)


def every_page(store):
    return set(range(1, store.stat().st_size // page_size(store) + 1))


def delete_in_place(store, session):
    """As most builds of SQLite do: the rows stay on the free pages."""
    run_sql(
        store,
        f"PRAGMA secure_delete = OFF; DELETE FROM messages WHERE session_id GLOB '{session}';"
        f"DELETE FROM sessions WHERE id GLOB '{session}'",
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_share_of_the_writes_is_lost_no_row_goes_missing_unannounced(either, tmp_path, seed):
    history = lost_writes.continued(either, tmp_path / "later", seed) if seed % 3 else either
    scene = Scene(history, tmp_path, seed)
    lost_writes.random_share(scene)
    scene.save()

    output, report = salvage(scene.store, *[history.older] * (seed % 2))
    found = judge.read_rows(output)

    assert list(lost_writes.complaints(scene, found, report)) == []
    assert column(output, COUNTER)[0] >= max(found["messages"])[0]
    if judge.read_rows(scene.truth)["messages"].keys() - found["messages"].keys() and lost_writes.has_trace(scene):
        assert needs_consent(report) and needs_consent(report, unattended=True)
        assert verdict(scene.store) != "healthy"


@pytest.mark.parametrize("with_older", [False, True])
def test_messages_beyond_a_stale_tree_are_saved_and_a_deleted_conversation_is_not(chats, with_older):
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    delete_in_place(chats, "old-7")
    truth = said(chats)
    set_back(chats, older, pages_of(older, OF_MESSAGES))

    output, report = salvage(chats, *[older] * with_older)

    assert said(output) == truth and column(output, COUNTER) == [460]
    assert not query(output, "SELECT id FROM sessions WHERE id = 'old-7'")
    assert report["tables"]["messages"]["uncertain_keys"] == [] and not needs_consent(report)
    assert needs_consent(report, unattended=True) and report["united"]


@pytest.mark.parametrize("on_free_pages", [False, True])
def test_messages_that_nothing_else_knows_of_are_found_saved_and_not_called_complete(chats, on_free_pages):
    if on_free_pages:
        delete_in_place(chats, "old-1?")
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    new = tree(chats, "messages")
    written = set(new.leaves) - set(tree(older, "messages").leaves)
    surviving = {rowid for rowid, extents in new.rows.items() if extents[0][0] in written}
    set_back(chats, older, every_page(chats) - written)

    output, report = salvage(chats)

    assert verdict(chats) == "damaged"
    assert len(surviving) > 40
    assert set(column(output, "SELECT id FROM messages")) == {*column(older, "SELECT id FROM messages"), *surviving}
    on_the_freelist = {rowid for rowid in surviving if new.rows[rowid][0][0] in every_page(older)}
    uncertain = set(report["tables"]["messages"]["uncertain_keys"])
    assert uncertain <= on_the_freelist and (uncertain or not on_free_pages)
    assert report["message_loss"]["at_most"] is None
    assert verdict(output) == "healthy"


@pytest.mark.parametrize(
    "written",
    ["name = 'idx_messages_session'", "tbl_name = 'sessions'", "name GLOB '*_docsize'", "name GLOB '*_data'"],
)
def test_one_tree_that_knows_of_later_messages_is_enough_to_need_consent(chats, written):
    older = copy_of(chats)
    hold(chats, "late", 1, 3)
    set_back(chats, older, every_page(chats) - pages_of(chats, written))

    output, report = salvage(chats)

    assert verdict(chats) != "healthy" and needs_consent(report)
    assert verdict(output) == "healthy"


def test_heal_does_not_install_a_store_that_may_lack_messages(chats):
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    set_back(chats, older, every_page(older) - {1})
    older.unlink()
    before = chats.read_bytes()

    done = statedb("heal", chats)

    assert done.returncode and "may be lost" in done.stdout + done.stderr
    assert chats.read_bytes() == before


def test_messages_whose_ids_were_given_out_again_get_new_ones(chats):
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    late = tree(chats, "messages")
    stale = every_page(older) - {1}
    surviving = [rowid for rowid, extents in late.rows.items() if extents[0][0] not in stale]
    set_back(chats, older, stale)
    hold(chats, "after", 1, 70)

    output, report = salvage(chats)

    assert column(output, "SELECT count(*) FROM messages WHERE session_id = 'after-0'") == [70]
    assert column(output, "SELECT count(*) FROM messages WHERE session_id GLOB 'late-*'") == [len(surviving)]
    assert [each["from"] for each in report["tables"]["messages"]["renumbered"]] == surviving
    assert column(output, COUNTER) == column(output, "SELECT max(id) FROM messages") and needs_consent(report)


@pytest.mark.parametrize("stale", ["name = 'sqlite_sequence'", "name = 'idx_messages_session'", "header"])
def test_a_lost_write_that_cost_no_message_needs_no_consent(chats, stale):
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    delete_in_place(chats, "old-3")
    truth = said(chats)
    set_back(chats, older, [1] if stale == "header" else pages_of(older, stale))

    output, report = salvage(chats)

    assert verdict(chats) == "damaged"
    assert said(output) == truth and not needs_consent(report)
    assert report["complete"] == ("sqlite_sequence" not in stale)


@pytest.mark.parametrize(
    "stale", ["header", "name = 'messages'", OF_MESSAGES, "name = 'idx_messages_session'", "name = 'sessions'"]
)
def test_the_newest_conversation_stays_deleted(chats, stale):
    hold(chats, "late", 1, 60)
    older = copy_of(chats)
    delete_in_place(chats, "late-0")
    truth = said(chats)
    set_back(chats, older, [1] if stale == "header" else pages_of(older, stale))

    output, _ = salvage(chats, older)

    assert said(output) == truth and not query(output, "SELECT id FROM sessions WHERE id = 'late-0'")


def test_a_counter_that_someone_reset_is_no_lost_write(chats):
    delete_in_place(chats, "*")
    run_sql(chats, "DELETE FROM sqlite_sequence")
    hold(chats, "anew", 1, 3)

    output, report = salvage(chats)

    assert verdict(chats) == "healthy"
    assert report["complete"] and len(said(output)) == 3


def test_counts_that_are_wrong_in_a_sound_store_are_no_lost_write(chats):
    run_sql(chats, "UPDATE sessions SET message_count = 99")
    delete(chats, "old-19")

    assert verdict(chats) == "healthy" and salvage(chats)[1]["complete"]


@pytest.mark.slow
def test_a_message_stored_during_the_recovery_does_not_replace_a_saved_one(chats):
    older = copy_of(chats)
    hold(chats, "late", 2, 30)
    set_back(chats, older, every_page(older) - {1})
    older.unlink()
    saved = salvage(chats)[1]["tables"]["messages"]["rows"]
    with Host(chats.parent) as host:
        prepared = host.prepare(accept_loss=settings.ANY_LOSS)
        hold(chats, "after", 1, 5)
        host.commit(prepared, accept_loss=settings.ANY_LOSS)

    assert len(said(chats)) == saved + 5
