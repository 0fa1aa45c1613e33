"""The catalogue has every copy, and calls none checked that is not."""

import json
import shutil

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing

from tests.support.conversations import hold, save
from tests.support.increments import files_of, increment
from tests.support.snapshots import store_at
from tests.support.stores import digests, statedb


def test_every_kind_of_copy_with_its_time_counts_and_size(chats):
    for place in ("state-snapshots/20260301", "state-db-incidents/20260302-1/replaced"):
        (chats.parent / place).mkdir(parents=True)
        shutil.copy(chats, chats.parent / place)
    (chats.parent / "state.db.bak").write_text("no database")
    full = save(chats)
    hold(chats, "new")
    until = increment(chats)["certain_until"]
    before = digests(chats.parent)
    result = json.loads(statedb("catalog", chats.parent, "--json").stdout)
    assert [(each["kind"], each["counts"].get("messages"), each["checked"]) for each in result["copies"]] == [
        ("hermes", 400, False),
        ("incident", 400, False),
        ("other", None, False),
        ("full", 400, True),
        ("increments", 410, True),
    ]
    *_, snapshot, span = result["copies"]
    assert (snapshot["size"], span["size"]) == (full.stat().st_size, files_of(chats)[0].stat().st_size)
    assert snapshot["at"] < span["since"] == span["at"] == result["restorable_at"] == until
    assert digests(chats.parent) == before and "not a SQLite database" in statedb("catalog", chats).stdout


def test_what_is_spoiled_is_named_and_not_checked(chats):
    full = save(chats)
    times = []
    for name in "abc":
        hold(chats, name)
        times.append(increment(chats)["certain_until"])
    files_of(chats)[1].unlink()
    result = listing.of(store_at(chats))
    spans = [(each["at"], each["checked"], each["problem"]) for each in result["copies"][1:]]
    assert spans[0] == (times[0], True, None) and spans[1][:2] == (times[2], False) and "2 is missing" in spans[1][2]
    assert result["restorable_at"] == times[0]
    full.write_bytes(full.read_bytes()[:-1])
    result = listing.of(store_at(chats))
    assert not any(each["checked"] for each in result["copies"]) and result["restorable_at"] is None


def test_a_list_that_may_be_incomplete_fails_and_so_does_a_mistyped_path(chats):
    assert "has no copy" in statedb("catalog", chats).stdout
    full = save(chats)
    full.with_name(f"{full.name}.manifest.json").write_text("{")
    done = statedb("catalog", chats)
    assert done.returncode == 3 and "Not checked:" in done.stdout
    assert statedb("catalog", chats.parent.parent / "stat.db").returncode == 3
