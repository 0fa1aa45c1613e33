"""A store that Hermes works on gets snapshots, and whatever is published can be restored."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import archives
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.oddities import ODDITIES, contents, examined, found, small_store
from tests.support.snapshots import snapshot, store_at, taken
from tests.support.stores import column, destroy, run_sql, salvage

NOT_UTF_8 = os.fsdecode(b"h\xf6me ?#%41")


def odd_store(built_once, home, names, reserved=0):
    home.mkdir()
    store = shutil.copy(small_store(built_once, reserved), home / "state.db")
    for name in names:
        run_sql(store, ODDITIES[name].script)
    return store


@pytest.mark.slow
@settings(max_examples=max(6, settings().max_examples // 10))
@given(
    names=st.lists(st.sampled_from(list(ODDITIES)), unique=True, min_size=1),
    reserved=st.sampled_from([0, 32]),
    folder=st.sampled_from(["home", NOT_UTF_8]),
)
@example(names=[name for name in ODDITIES if not ODDITIES[name].looks_torn], reserved=32, folder=NOT_UTF_8)
@example(names=list(ODDITIES), reserved=0, folder="home")
def test_snapshots_and_recoveries_give_the_store_as_it_is(built_once, names, reserved, folder):
    with tempfile.TemporaryDirectory() as scratch:
        store = odd_store(built_once, Path(scratch, folder), names, reserved)
        truth = contents(store)
        assert examined(store, as_hermes=True)["findings"] == []
        saved = [taken(store, store.parent / "kept", kind) for kind in ("full", "lean")]
        assert [(each["suspect"], each["warnings"]) for each in saved] == [(None, [])] * 2
        destroy(store, column(store, "SELECT rootpage FROM sqlite_master WHERE name = 'messages'"))
        full, lean = (Path(each["snapshot"]) for each in saved)
        for source in (full, lean, store):
            output, report = salvage(source, found=[full])
            assert contents(output) == truth
            # A second copy confirms what looks torn.
            assert report["complete"] == (source != full or not any(ODDITIES[name].looks_torn for name in names))
            assert report["message_loss"]["at_most"] == 0
            assert [name for name in names if ODDITIES[name].mentioned not in " ".join(report["notes"])] == []


@pytest.mark.slow
def test_hermes_opens_both_kinds_of_snapshot_of_a_store_with_every_oddity(built_once, tmp_path):
    store = odd_store(built_once, tmp_path / NOT_UTF_8, ODDITIES, 32)
    snapshot(store), snapshot(store, lean=True)
    drills = drill.drill(store_at(store))["drills"]
    assert [(each["kind"], each["problem"]) for each in drills] == [("full", None), ("lean", None)]


def test_an_archive_may_expand_to_the_size_that_its_database_states(built_once, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "SMALL_ARCHIVE", 1 << 20)
    store, packed = tmp_path / "plain.db", tmp_path / "plain.db.gz"
    run_sql(store, "PRAGMA page_size = 65536; CREATE TABLE t AS SELECT printf('%.*c', 6000000, '=')")
    packed.write_bytes(gzip.compress(store.read_bytes()))
    assert store.stat().st_size > archives.MAX_EXPANSION * packed.stat().st_size
    assert Path(archives.fetch(str(packed), str(tmp_path))[0]).read_bytes() == store.read_bytes()
    packed.write_bytes(gzip.compress(store.read_bytes() + bytes(9 << 20)))
    with pytest.raises(StatedbError, match="expands to more than"):
        archives.fetch(str(packed), str(tmp_path))


@pytest.mark.parametrize("kind", ["full", "lean"])
def test_messages_without_their_session_are_a_finding_and_are_still_saved(built_once, tmp_path, kind):
    store = odd_store(built_once, tmp_path / "home", [])
    (session,) = column(store, "SELECT session_id FROM messages WHERE id = 1")
    run_sql(store, f"DELETE FROM sessions WHERE id = '{session}'")
    assert found(examined(store, as_hermes=True)) == {("damaged", "foreign_keys")}
    saved = taken(store, tmp_path / "kept", kind)
    assert not saved["suspect"] and "a row of sessions is missing" in saved["warnings"][0]
    output, report = salvage(Path(saved["snapshot"]))
    assert report["tables"]["sessions"]["placeholder_keys"] == [session]
    assert contents(output)["messages"] == contents(store)["messages"]
