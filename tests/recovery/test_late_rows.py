"""What Hermes writes after the capture, of which most is carried over before the stop."""

import json
import os
import sqlite3
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.runtime import Runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import late_rows, plan
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed.hermes import hermes_python
from tests.support.stores import column

ADD = "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('testbed-writer', 'user', ?, 1)"
LATE = "SELECT content FROM messages WHERE content GLOB 'late *' ORDER BY id"


def write(host, statement, *values):
    with closing(sqlite3.connect(host.store, timeout=30)) as db, db:
        db.execute(statement, values)


@pytest.fixture
def prepared(host, monkeypatch):
    """Three messages come between the two captures."""
    call = Runtime.call

    def calling(self, function, *arguments, **named):
        for text in ("late kept", "late edited", "late deleted") if function is late_rows.get_ahead else ():
            write(host, ADD, text)
        return call(self, function, *arguments, **named)

    host.damage_unseen()
    host.start()
    monkeypatch.setattr(Runtime, "call", calling)
    return host.prepare()


@pytest.mark.parametrize("lacking", [None, ".work/survey", late_rows.SECOND])
def test_rows_that_were_carried_over_early_can_still_change(host, prepared, lacking):
    (folder,) = host.incidents
    assert column(folder / ".new.db", LATE) == ["late kept", "late edited", "late deleted"]
    write(host, "UPDATE messages SET content = 'late and edited' WHERE content = 'late edited'")
    write(host, "DELETE FROM messages WHERE content = 'late deleted'")
    if lacking:
        (folder / lacking).unlink()

    result = host.commit(prepared)

    assert result["outcome"] == "recovered" and column(host.store, LATE) == ["late kept", "late and edited"]
    assert result["report"].get("rebuilt_after_stop", False) == (lacking == late_rows.SECOND)
    assert not list(folder.glob(".new.db*"))
    host.stop()
    host.assert_no_commit_lost()
    started_again = column(host.store, "SELECT count(*) FROM messages WHERE content GLOB ?", f"{host.acked[-1][:15]}*")
    stored = column(host.store, "SELECT count(*) FROM messages")[0] - started_again[0] * (len(host.pids) > 1)
    assert result["report"]["tables"]["messages"]["rows"] == stored


def test_a_hermes_that_is_killed_leaves_its_wal_and_loses_nothing(host, prepared):
    host.stop_command = host.stop_command.replace("kill", "kill -KILL", 1)
    write(host, ADD, "late in the WAL")
    result = host.commit(prepared)
    assert result["outcome"] == "recovered" and not result["report"].get("rebuilt_after_stop")
    assert (host.incidents[0] / "replaced/state.db-wal").stat().st_size and "late in the WAL" in column(
        host.store, LATE
    )
    host.assert_no_commit_lost()


@pytest.mark.parametrize("size", [0, 1000, 400_000, 900_000])
def test_an_outdated_copy_is_made_equal(tmp_path, size):
    wanted = os.urandom(400_000)
    (tmp_path / "live").write_bytes(wanted)
    (tmp_path / "copy").write_bytes((wanted[:200_000] + b"other" + wanted[200_005:] + wanted + wanted)[:size])
    with open(tmp_path / "live", "rb") as live:
        files.refresh(live.fileno(), str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == wanted


def test_the_damage_that_a_plan_found_counts_only_for_that_file(host):
    sound = host.store.read_bytes()
    host.damage_unseen()
    store = discovery.store_at(str(host.store), Wanted(python=str(hermes_python())))
    first = plan.make(store, Settings())
    settings = Settings(damage=json.loads(json.dumps(first["damage"])))

    again = plan.make(store, settings)
    assert again["depth"] == "quick" and (again["findings"], again["plan"]) == (first["findings"], first["plan"])

    host.store.with_name("other").write_bytes(sound)
    host.store.with_name("other").replace(host.store)
    other = plan.make(store, settings)
    assert (other["depth"], other["action"], other["damage"]) == ("full", "none", None)
