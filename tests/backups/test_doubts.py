"""What is known of each point: sound, unchecked or in doubt, by table and row. Damage must not pass as an edit."""

import gzip
import json
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import checks, listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from testbed.external_layout import convert_search
from tests.support.conversations import delete, hold, leaves_with, said, salvage_with_copies, save
from tests.support.host import Host
from tests.support.increments import chains_of, files_of, increment, restored_with_report, rows
from tests.support.offsite import Offsite
from tests.support.snapshots import store_at
from tests.support.stores import column, destroy, indexes_of, page_size, query, run_sql, tree

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def begun(chats):
    run_sql(chats, "UPDATE messages SET reasoning = 'the limit is 100 euros' WHERE id = 7")
    save(chats)
    increment(chats)
    return chats


def states(store):
    return [each.state for each in points(store_at(store)).all]


def check(store):
    where = store_at(store)
    last = checks.last_increment(where)
    found = probe.examine(str(store), "full")["findings"]
    checks.note(where, last, found)
    return found


def flip(store, old, new):
    store.write_bytes(store.read_bytes().replace(old, new))


def kept_page(store, number):
    """Returns a function that puts the page back as it is now."""
    size = page_size(store)
    page = store.read_bytes()[(number - 1) * size : number * size]

    def put_back():
        with open(store, "r+b") as file:
            file.seek((number - 1) * size)
            file.write(page)

    return put_back


def lose_a_write(store, title):
    run_sql(store, "UPDATE sessions SET title = 'first title' WHERE id = 'old-7'")
    increment(store)
    check(store)
    put_back = kept_page(store, leaves_with(store, "first title", "sessions")[0])
    run_sql(store, f"UPDATE sessions SET title = '{title}' WHERE id = 'old-7'")
    run_sql(store, "UPDATE sessions SET input_tokens = 5 WHERE id IN ('old-7', 'old-8')")
    increment(store)
    truth = rows(store)
    put_back()
    increment(store)
    return truth


def test_an_increment_is_unchecked_until_a_check_has_passed_after_it(begun):
    assert states(begun) == ["sound", "unchecked"]
    assert "unchecked" in str(restored_with_report(begun, "latest")[1]["sources"])
    assert store_probe.examine(store_at(begun), "full", dry_run=True) and states(begun)[-1] == "unchecked"
    store_probe.examine(store_at(begun), "full")
    hold(begun, "new")
    increment(begun)
    assert states(begun) == ["sound", "sound", "unchecked"]


def test_a_check_of_a_store_that_went_back_vouches_for_nothing(begun):
    earlier = begun.read_bytes()
    hold(begun, "new")
    increment(begun)
    begun.write_bytes(earlier)
    assert not check(begun) and states(begun)[1:] == ["unchecked"] * 2


@pytest.mark.parametrize("title", ["later title", "a longer and later title"])
def test_a_lost_write_is_put_in_doubt_by_the_next_check_and_undone(begun, title):
    truth = lose_a_write(begun, title)
    assert check(begun) and states(begun) == ["sound", "sound", "sound", "in_doubt", "in_doubt"]
    for output, report in (salvage_with_copies(begun), restored_with_report(begun, "latest")):
        assert rows(output)["sessions"] == truth["sessions"] and not report["complete"]
        assert report["tables"]["sessions"]["outdated_keys"] == ["old-7", "old-8"]
    assert report["message_loss"]["at_most"] == 0 and "damage in sessions" in report["in_doubt"][0]


def test_an_index_that_lost_a_write_does_not_change_a_row_unnoticed(begun):
    run_sql(begun, "UPDATE sessions SET title = 'first title' WHERE id = 'old-7'")
    increment(begun)
    put_back = kept_page(begun, tree(begun, "idx_sessions_title_unique").leaves[0])
    run_sql(begun, "UPDATE sessions SET title = 'later title' WHERE id = 'old-7'")
    increment(begun)
    put_back()
    output, report = salvage_with_copies(begun)
    named = report["tables"]["sessions"]["outdated_keys"] + report["tables"]["sessions"]["partial_keys"]
    assert column(output, "SELECT title FROM sessions WHERE id = 'old-7'") == ["later title"] or named == ["old-7"]


@pytest.mark.parametrize("spoiled", [0, 1, None], ids=["no index", "the first index", "every index"])
def test_a_stale_leaf_is_no_deletion_whichever_indexes_are_damaged(chats, spoiled):
    put_back = kept_page(chats, tree(chats, "messages").leaves[-1])
    run_sql(chats, "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', 'hi', 1.8e9)")
    increment(chats)
    truth = said(chats)
    destroy(chats, [tree(chats, name).leaves[0] for name in indexes_of(chats, "messages")[:spoiled]])
    put_back()
    increment(chats, "damaged")
    assert said(restored_with_report(chats, "latest")[0]) == truth


def test_a_stale_leaf_brings_no_deleted_message_back(begun):
    put_back = kept_page(begun, leaves_with(begun, "old-1 turn 4:")[0])
    run_sql(begun, "DELETE FROM messages WHERE id = 25")
    increment(begun)
    put_back()
    assert "lacks some rows" in increment(begun, "damaged")["findings"][0]["message"]
    assert states(begun)[-1] == "in_doubt"


@pytest.mark.parametrize("table", ["async_delegations", "messages"])
def test_damage_in_one_table_brings_back_no_deletion_in_another(begun, table):
    victims = leaves_with(begun, "old-12 turn")[:1] if table == "messages" else tree(begun, table).leaves
    delete(begun, "old-3")
    hold(begun, "new")
    truth = said(begun)
    destroy(begun, victims)
    increment(begun, "damaged")
    output, report = restored_with_report(begun, "latest")
    assert said(output) == truth and not query(output, "SELECT 1 FROM sessions WHERE id = 'old-3'")
    assert [name for name, each in report["tables"].items() if each["more_may_be_lost"]] == [table]
    (span,) = (each for each in listing.of(store_at(begun))["copies"] if each["kind"] == "increments")
    assert span["state"] == "in_doubt" and [each["table"] for each in span["doubts"]] == [table]


def test_an_altered_text_is_restored_as_it_was_and_named(begun, tmp_path):
    truth = said(begun)
    flip(begun, b"userold-1 turn 4:", b"userold-1 burn 4:")
    increment(begun)
    result = to_file.restore(store_at(begun), "latest", str(tmp_path / "then.db"))
    assert said(tmp_path / "then.db") == truth and result["report"]["tables"]["messages"]["outdated_keys"] == [25]
    assert "Message 25 changed" in result["gaps"][0] and "Lost: nothing" not in str(result["summary"])
    assert listing.of(store_at(begun))["copies"][-1]["doubts"][0]["keys"] == [25]
    output, report = salvage_with_copies(begun)
    assert said(output) == truth and report["complete"]


def test_an_edit_of_the_same_length_is_cleared_by_the_next_check(begun):
    run_sql(begun, "UPDATE messages SET content = replace(content, 'turn', 'burn') WHERE id = 25")
    increment(begun)
    assert states(begun)[-1] == "in_doubt" and said(salvage_with_copies(begun)[0]) == said(begun)
    assert not check(begun) and states(begun)[-1] == "sound"
    output, report = restored_with_report(begun, "latest")
    assert said(output) == said(begun) and report["complete"]


@pytest.fixture
def unseen(begun, clock):
    """An alteration that no check can see, and then some days of snapshots."""
    flip(begun, b"limit is 100", b"limit is 900")
    increment(begun)
    for clock.shift in (86400, 2 * 86400, 3 * 86400):
        assert not check(begun)
        save(begun)
        increment(begun)
        retention.rotate(store_at(begun), retention.Policy(1, increments=0))
    return begun


def reasoning(store):
    return column(store, "SELECT reasoning FROM messages WHERE id = 7")[0]


def test_an_alteration_that_no_check_sees_stays_in_doubt_and_keeps_its_earlier_version(unseen):
    assert states(unseen)[-2:] == ["in_doubt"] * 2 and len(chains_of(unseen)) == 2
    for output, report in (restored_with_report(unseen, "latest"), salvage_with_copies(unseen)):
        assert reasoning(output) == "the limit is 100 euros" and report["tables"]["messages"]["quarantined"] == 1
    shutil.rmtree(chains_of(unseen)[0])
    output, report = restored_with_report(unseen, "latest")
    assert report["tables"]["messages"]["partial_keys"] == [7] and not report["complete"]


def test_the_operator_can_accept_it(unseen):
    take.snapshot(store_at(unseen), accept=True)
    increment(unseen)
    output, report = restored_with_report(unseen, "latest")
    assert reasoning(output) == "the limit is 900 euros" and report["complete"] and "in_doubt" not in states(unseen)


@pytest.mark.slow
def test_a_single_conversation_is_not_put_back_altered(begun):
    truth = said(begun)
    flip(begun, b"userold-1 turn 4:", b"userold-1 burn 4:")
    at = increment(begun)["certain_until"]
    flip(begun, b"userold-1 burn 4:", b"userold-1 turn 4:")
    delete(begun, "old-1")
    with Host(begun.parent) as host:
        options = {"operation": "restore_sessions", "restore_from": repr(at), "sessions": ["old-1"]}
        assert host.prepare(**options)["code"] == "needs_consent"
        assert host.recover(**options, accept_loss=1)["outcome"] == "recovered"
    assert said(begun) == truth


@pytest.mark.parametrize("content", ["{", json.dumps({"format": 99}), None])
def test_a_record_of_checks_that_cannot_be_read_vouches_for_nothing_and_keeps_its_chain(begun, content):
    check(begun)
    record = chains_of(begun)[0] / "known.json"
    record.write_text(content) if content else record.unlink()
    assert "unread" in [each["check"] for each in store_probe.examine(store_at(begun), "full")["advisories"]]
    assert not content or record.read_text() == content
    assert states(begun)[-1] == "in_doubt" and not restored_with_report(begun, "latest")[1]["complete"]
    hold(begun, "new")
    save(begun)
    increment(begun)
    assert not retention.rotate(store_at(begun), retention.Policy(1, 1, 0))
    take.snapshot(store_at(begun), accept=True)
    assert str(record.parent) in retention.rotate(store_at(begun), retention.Policy(1, 1, 0))


def test_an_alteration_is_seen_when_a_chain_begins_after_a_broken_one(begun):
    hold(begun, "new")
    save(begun)
    files_of(begun)[0].unlink()
    flip(begun, b"userold-1 turn 4:", b"userold-1 burn 4:")
    assert increment(begun)["altered"] == [25] and states(begun)[-1] == "in_doubt"


@pytest.mark.root
def test_a_doubt_that_a_repair_raises_follows_its_chain_off_the_host(begun):
    offsite = Offsite(begun.parent).make_repository()
    truth, at = lose_a_write(begun, "later title"), time.time()
    offsite.back_up()
    with Host(begun.parent) as host:
        assert host.recover()["outcome"] == "recovered"
    offsite.back_up()
    offsite.lose_the_home()
    assert "WARNING: A check has found damage in sessions" in offsite.rebuild(at=repr(at))
    assert rows(begun)["sessions"] == truth["sessions"]


def test_a_message_that_is_altered_again_and_again_comes_back_as_it_first_was(begun):
    for before, after in zip(
        steps := [b"is 100 eu", b"is 900 eu", b"is 990 eu", b"is 999 eu", b"is 999 xu"], steps[1:]
    ):
        flip(begun, before, after)
        increment(begun)
    output, report = restored_with_report(begun, "latest")
    assert reasoning(output) == "the limit is 100 euros" and report["complete"]


def test_no_check_vouches_for_the_text_that_is_sent_to_the_model(begun):
    for text in ("pay", "pay 100 euros"):
        run_sql(begun, f"UPDATE messages SET api_content = '{text}' WHERE id = 7")
        assert not increment(begun)["altered"]
    flip(begun, b"pay 100", b"pay 900")
    assert increment(begun)["altered"] == [7] and not check(begun) and states(begun)[-1] == "in_doubt"
    output, report = salvage_with_copies(begun)
    assert column(output, "SELECT api_content FROM messages WHERE id = 7") == ["pay 100 euros"]
    assert report["tables"]["messages"]["outdated_keys"] == [7]


def test_an_index_of_words_vouches_for_an_edit_but_not_for_a_change_of_case(chats):
    convert_search(chats)
    increment(chats)
    run_sql(chats, "UPDATE messages SET content = replace(content, 'turn', 'burn') WHERE id = 26")
    truth = said(chats)
    flip(chats, b"userold-1 turn 4:", b"userold-1 TURN 4:")
    assert increment(chats)["altered"] == [25, 26] and not check(chats) and states(chats)[-1] == "in_doubt"
    output, report = salvage_with_copies(chats)
    assert said(output) == truth and report["tables"]["messages"]["outdated_keys"] == [25]


def test_zeros_in_a_system_prompt_are_not_saved_as_an_edit(begun):
    run_sql(begun, f"UPDATE sessions SET system_prompt = '{'You are Hermes. ' * 9}' WHERE id = 'old-7'")
    increment(begun)
    truth = rows(begun)["sessions"]
    flip(begun, b"Hermes. You are Hermes. ", bytes(24))
    increment(begun)
    assert states(begun)[-1] == "in_doubt"
    assert not retention.rotate(store_at(begun), retention.Policy(1, 1, 0))
    for output, _ in (salvage_with_copies(begun), restored_with_report(begun, "latest")):
        assert rows(output)["sessions"] == truth


def test_a_snapshot_between_an_alteration_and_its_increment_is_in_doubt_too(begun):
    flip(begun, b"limit is 100", b"limit is 900")
    save(begun)
    increment(begun)
    assert [each.state for each in points(store_at(begun)).snapshots()] == ["sound", "in_doubt"]


def test_a_snapshot_just_before_an_alteration_is_sound(begun):
    hold(begun, "new")
    save(begun)
    flip(begun, b"limit is 100", b"limit is 900")
    increment(begun)
    assert [each.state for each in points(store_at(begun)).snapshots()] == ["sound", "sound"]


def test_rows_from_a_snapshot_that_does_not_match_its_manifest_are_in_doubt(chats):
    snapshot = save(chats)
    snapshot.write_bytes(gzip.compress(gzip.decompress(snapshot.read_bytes()).replace(b"3 turn 5:", b"3 turn X:")))
    destroy(chats, leaves_with(chats, "old-3 turn 5:"))
    destroy(chats, leaves_with(chats, "old-3 turn 5:", "messages_fts_content"))
    destroy(chats, leaves_with(chats, "old-3 turn 5:", "messages_fts_trigram_content"))
    _, report = salvage_with_copies(chats)
    assert not report["complete"] and f"{snapshot} does not match the checksum" in report["in_doubt"][0]
