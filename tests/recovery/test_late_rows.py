"""What Hermes writes after the capture, of which most is carried over before the stop."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.runtime import Runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture, files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import late_rows, plan
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.diff import by_page
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile, needs_its_wal

from testbed.hermes import hermes_python
from tests.support.stores import column, destroy, run_sql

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


@pytest.mark.parametrize("is_checkpointed", [True, False])
def test_a_merge_of_search_before_the_stop_is_not_read_and_the_old_store_stays_whole(host, prepared, is_checkpointed):
    host.stop_command = host.stop_command.replace("kill", "kill -KILL", 1)
    subprocess.run(host.stop_command, shell=True, check=True)
    with closing(sqlite3.connect(host.store, isolation_level=None)) as db:
        db.execute(ADD, ("late in the WAL",))
        db.execute("INSERT INTO messages_fts_trigram (messages_fts_trigram) VALUES ('optimize')")
        db.execute("PRAGMA wal_checkpoint" if is_checkpointed else "SELECT 1")
        left = {each: each.read_bytes() for each in host.home.glob("state.db*") if each.suffix != ".db-shm"}
    for path, content in left.items():  # as if that connection had been killed
        path.write_bytes(content)
    with open(host.store, "rb") as main:
        assert needs_its_wal(str(host.store), main.fileno()) != is_checkpointed

    result = host.commit(prepared)

    assert result["outcome"] == "recovered" and not result["report"].get("rebuilt_after_stop")
    assert column(host.store, LATE)[-1] == "late in the WAL"
    assert all((host.incidents[0] / "replaced" / path.name).read_bytes() == content for path, content in left.items())


def test_a_wal_counts_as_checkpointed_only_if_the_main_file_has_every_byte(chats, tmp_path):
    with closing(sqlite3.connect(chats, isolation_level=None)) as db:
        db.execute("UPDATE messages SET content = content || ' and more'")
        db.execute("PRAGMA wal_checkpoint(RESTART)")
        db.execute("UPDATE messages SET content = 'the last word' WHERE id = 7")
        db.execute("PRAGMA wal_checkpoint")
        main, log = chats.read_bytes(), chats.with_name("state.db-wal").read_bytes()

    def needs(main, log):
        (tmp_path / "copy").write_bytes(main)
        (tmp_path / "copy-wal").write_bytes(log)
        with open(tmp_path / "copy", "rb") as file:
            return needs_its_wal(str(tmp_path / "copy"), file.fileno())

    last = log.rindex(log[16:24])
    assert last < len(log) / 2 and not needs(main, log)
    assert needs(main.replace(b"the last word", b"the lost word"), log) and needs(main + bytes(4096), log)
    for at in (0, 16, 32 + 8, last):  # the header's magic and salt, and the salts of the first frame and the last
        assert needs(main, log[:at] + bytes([log[at] ^ 0x40]) + log[at + 1 :])


def test_rows_that_go_to_new_leaves_below_a_destroyed_root_are_a_doubt(tmp_path):
    """The writer has the root in its cache. Its rows fill their pages, so no leaf that was there changes."""
    live, row = tmp_path / "live.db", "INSERT INTO notes (text) VALUES (hex(zeroblob(200)))"
    run_sql(live, "PRAGMA page_size = 512; CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT);" + f"{row};" * 200)
    root, before = column(live, "SELECT rootpage FROM sqlite_master")[0], shutil.copy(live, tmp_path / "before.db")
    run_sql(live, row)
    for each in (live, before):
        destroy(each, [root])
    with PageFile(str(before)) as old, PageFile(str(live)) as new:
        survey = by_page.survey_ahead(Database(old), ())
        assert survey.strays and by_page.between(Database(old), Database(new), (), survey).doubts


def test_a_long_copy_of_a_store_in_use_is_made_without_locks_and_brought_up_to_date_with_them(
    host, tmp_path, monkeypatch
):
    host.start()
    copy = files.copy

    def while_hermes_writes(source, target, **options):
        unread = copy(source, target, **options)
        if source == str(host.store):
            write(host, ADD, "late in the copy")
            run_sql(host.store, "PRAGMA wal_checkpoint(TRUNCATE)")
        return unread

    monkeypatch.setattr(capture, "_LONG_COPY", 0)
    monkeypatch.setattr(files, "copy", while_hermes_writes)
    assert not capture.capture(str(host.store), str(tmp_path / "copy.db"))
    assert column(tmp_path / "copy.db", LATE) == ["late in the copy"]
    assert column(tmp_path / "copy.db", "PRAGMA integrity_check") == ["ok"]
