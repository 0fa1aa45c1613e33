"""`statedb why`, the window in which the damage came, and the cause in a recovery and in an alert."""

import json
import time
from pathlib import Path
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take as increments
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import events, signature, window
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import causes, prepare, store_probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from tests.support.conversations import hold, leaves_with, save
from tests.support.puppets import Puppet, delete_sidecars
from tests.support.snapshots import backdate, store_at
from tests.support.stores import digests, page_size, run_sql, statedb, tree
from tests.support.watchdog import Watchdog

pytestmark = pytest.mark.slow


def zero(store, name="messages", at=2):
    """Returns a time just before the damage, and one just after."""
    leaves, size, before = tree(store, name).leaves, page_size(store), time.time()
    with open(store, "r+b") as file:
        file.seek((leaves[min(at, len(leaves) - 1)] - 1) * size)
        file.write(bytes(size))
    return before, time.time()


def increment(store):
    began = time.time()
    increments.increment(store_at(store))
    return began, time.time()


def cause_of(store):
    where = store_at(store)
    return causes.of_store(where, probe.examine(where.path, probe.FULL)["findings"])


def bounds(store):
    cause = cause_of(store)
    assert not [each for each in cause["not_read"] if each.startswith(("The backups", "The damaged", "The events"))]
    return cause["last_sound_at"], cause["first_damaged_at"]


def why(path, status=0):
    done = statedb("why", path, "--json")
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def heal(store, *options):
    done = statedb("heal", store, "--accept-loss", "true", "--json", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_a_healthy_store_without_an_incident_gets_a_plain_answer(chats):
    done = statedb("why", chats.parent)
    assert done.returncode == 0
    assert "nothing to explain" in done.stdout


def test_a_path_that_never_had_a_store_is_an_error(tmp_path):
    assert why(tmp_path / "nothing.db", status=3)["code"] == "bad_path"


def test_it_explains_damage_without_any_backup_and_changes_nothing(chats):
    _, after = zero(chats)
    before = digests(chats.parent.parent)
    answer = why(chats.parent)
    cause = answer["cause"]
    assert (answer["verdict"], answer["incident"], cause["signature"]) == ("damaged", None, "zeroed_pages")
    assert cause["last_sound_at"] is None
    assert after <= cause["first_damaged_at"] <= time.time()
    assert digests(chats.parent.parent) == before
    assert "ladder" not in json.dumps(answer)


def test_a_home_stands_for_its_other_databases_too(chats):
    board = chats.with_name("kanban.db")
    rows = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) SELECT i, hex(randomblob(99)) FROM n"
    run_sql(board, f"CREATE TABLE tasks (id INTEGER PRIMARY KEY, title); INSERT INTO tasks {rows}")
    zero(board, "tasks")
    answer = why(chats.parent)
    assert (answer["path"], answer["cause"]["signature"]) == (str(board), "zeroed_pages")


def test_the_increments_on_both_sides_bound_damage_to_a_table(chats):
    increment(chats)
    hold(chats, "later")
    looked, _ = increment(chats)
    before, after = zero(chats)
    _, seen = increment(chats)
    increment(chats)
    sound, damaged = bounds(chats)
    assert looked <= sound <= before
    assert after <= damaged <= seen


def test_a_file_that_was_cut_short_is_bounded_by_the_increments_too(chats):
    increment(chats)
    hold(chats, "later")
    looked, before = increment(chats)
    chats.write_bytes(chats.read_bytes()[: chats.stat().st_size // 2])
    after, seen = increment(chats)
    sound, damaged = bounds(chats)
    assert looked <= sound <= before <= after <= damaged <= seen


@pytest.mark.parametrize("name", ["idx_messages_session", "messages_fts_data"])
def test_a_look_that_did_not_read_the_damaged_page_proves_nothing(chats, name):
    began = time.time()
    save(chats)
    increment(chats)
    before, after = zero(chats, name, at=1)
    increment(chats)
    store_probe.examine(store_at(chats), probe.QUICK)
    if "fts" in name:
        save(chats, "lean")
        save(chats)  # with its search rebuilt
    sound, damaged = bounds(chats)
    assert began <= sound <= before
    assert after <= damaged


def test_silent_damage_can_be_older_than_the_increment_that_saved_it(chats):
    save(chats)
    increment(chats)
    image, before = bytearray(chats.read_bytes()), time.time()
    start = (leaves_with(chats, "old-3 turn 4")[0] - 1) * page_size(chats)
    image[image.index(b"old-3 turn 4", start) + 20] ^= 1
    chats.write_bytes(image)
    increment(chats)
    hold(chats, "later")
    increment(chats)
    assert bounds(chats)[0] <= before


def test_full_probes_narrow_the_window(chats):
    save(chats)
    where, began = store_at(chats), time.time()
    store_probe.examine(where, probe.FULL)
    before, after = zero(chats, "idx_messages_session")
    store_probe.examine(where, probe.FULL)
    seen = time.time()
    sound, damaged = bounds(chats)
    assert began <= sound <= before <= after <= damaged <= seen


def test_damage_that_was_mended_by_hand_does_not_date_the_next(chats):
    save(chats)
    image = chats.read_bytes()
    zero(chats)
    store_probe.examine(store_at(chats), probe.FULL)
    chats.write_bytes(image)
    _, after = zero(chats, at=5)
    assert after <= bounds(chats)[1]


def test_a_point_from_a_clock_that_was_ahead_gives_no_bound(chats):
    backdate(save(chats), hours=-5)
    zero(chats)
    assert bounds(chats) == (None, None)


def test_a_sighting_under_a_clock_that_was_behind_gives_no_bound(chats):
    increment(chats)
    before, after = zero(chats)
    with mock.patch("time.time", return_value=time.time() - 7200):
        increment(chats)
    sound, damaged = bounds(chats)
    assert sound is None or sound <= before
    assert damaged is None or after <= damaged


def test_deleted_files_are_bounded_by_the_last_increment(chats):
    with Puppet(chats.parent) as puppet:
        puppet.write("puppet", 2)
        looked, before = increment(chats)
        delete_sidecars(chats)
        after, seen = increment(chats)
        cause = why(chats)["cause"]
    assert cause["signature"] == "deleted_files"
    assert looked <= cause["last_sound_at"] <= before <= after <= cause["first_damaged_at"] <= seen


def test_a_recovery_tells_the_cause_and_keeps_it_for_later(chats):
    zero(chats)
    preview = heal(chats, "--check")
    assert preview["report"]["cause"]["signature"] == "zeroed_pages"
    assert set(preview["why"]) <= set(preview["summary"])
    began, result = time.time(), heal(chats)
    report = json.loads(Path(result["folder"], "report.json").read_text())
    assert set(result["why"]) <= set(result["summary"])
    later = why(chats.parent)
    assert (later["verdict"], later["incident"]["id"]) == ("healthy", result["incident"])
    assert later["why"] == report["why"] == result["why"]
    assert later["cause"] == report["cause"] == result["diagnosis"]

    # An earlier release stored none.
    journal = Path(result["folder"], "journal.json")
    journal.write_text(json.dumps({k: v for k, v in json.loads(journal.read_text()).items() if k != "diagnosis"}))
    assert why(chats)["cause"]["signature"] == "zeroed_pages"

    for snapshot in Path(store_at(chats).snapshots).glob("state.db*"):
        snapshot.unlink()
    before, _ = zero(chats)
    assert began <= bounds(chats)[0] <= before


def test_a_rollback_brings_the_old_damage_back_with_its_date(chats):
    began = time.time()
    save(chats)
    before, _ = zero(chats)
    heal(chats)
    done = statedb("rollback", chats, "--accept-loss", "true")
    assert done.returncode == 0, done.stdout
    assert began <= bounds(chats)[0] <= before


def test_a_salvage_into_a_new_file_tells_the_cause(chats, tmp_path):
    zero(chats)
    done = statedb("recover", "--source", chats, "--output", tmp_path / "new.db", "--allow-partial")
    report = json.loads((tmp_path / "new.db.recovery.json").read_text())
    assert report["cause"]["signature"] == "zeroed_pages"
    assert all(line in done.stdout for line in report["why"])


def test_a_diagnosis_that_fails_does_not_fail_the_recovery(chats):
    zero(chats)
    broken = mock.Mock(side_effect=ValueError("ladder winter"))
    with (
        mock.patch.object(signature, "of_copy", broken),
        mock.patch.object(window, "of", broken),
        mock.patch.object(events, "around", broken),
    ):
        result = prepare.prepare(store_at(chats), Settings(accept_loss=1000))
    assert (result["outcome"], result["diagnosis"]["signature"]) == ("ready", "unknown")
    assert len(result["diagnosis"]["not_read"]) == 3
    assert "ladder" not in str(result["why"])


def causes_in(alert):
    return [line for line in alert["evidence"] if line.startswith("Cause:")]


def test_the_alert_has_one_line_of_the_cause_which_is_worked_out_once(chats, receiver):
    jobs = Watchdog(chats.parent, receiver)
    jobs.run("watch", "increment")
    began = time.time()
    jobs.run("health")
    before, _ = zero(chats)
    with mock.patch.object(signature, "of_copy", wraps=signature.of_copy) as reading:
        (alert,) = jobs.run("increment")
        jobs.run("increment", "health")
    assert (len(causes_in(alert)), reading.call_count) == (1, 1)
    assert "zero" in causes_in(alert)[0]
    assert began <= bounds(chats)[0] <= before


def test_the_notice_of_a_healing_has_one_line_of_the_cause(chats, receiver):
    jobs = Watchdog(chats.parent, receiver, heal="lossless")
    jobs.run("watch", "increment")
    zero(chats)
    (healed,) = [each for each in jobs.run("increment", "heal") if "was healed" in each["headline"]]
    assert len(causes_in(healed)) == 1
    assert not set(why(chats)["why"][1:]) & set(healed["evidence"])
