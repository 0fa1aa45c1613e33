"""Holders that have lost their locks, and readers that pin the WAL."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import profile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.main import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles, locking, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture, holders, sqlite_locks

from testbed.hermes import TESTBED, hermes_python, write_config
from tests.support.holders import CONNECTION, holding
from tests.support.host import Host
from tests.support.offsite import Offsite
from tests.support.snapshots import store_at
from tests.support.stores import column
from tests.support.users import NOBODY, SYSTEM_PYTHON, as_nobody, home_of_nobody
from tests.support.watchdog import Healer

READING = f"{CONNECTION}; db.execute('BEGIN'); db.execute('SELECT count(*) FROM messages').fetchall()"
# Commits each line that it is sent, and closes the store at the end of its input.
HERMES = """
import hermes_state, pathlib
db = hermes_state.SessionDB(pathlib.Path(path))
db.append_message("old-1", "user", "before the loss")
for suffix in ("", "-shm"):
    open(path + suffix, "rb").close()
print(flush=True)
for line in sys.stdin:
    db.append_message("old-1", "user", line.strip())
    print(flush=True)
db.close()
sys.exit()
"""
CARELESS_WRITER = """
import sys; sys.path.insert(0, {testbed!r})
import writer
usual = writer.open_store
writer.open_store = lambda: (usual(), open({store!r}).close(), open({store!r} + "-shm").close())[0]
writer.main()
"""


def lockless(*suffixes):
    return CONNECTION + "".join(f"; open(path + {each!r}, 'rb').close()" for each in suffixes or ("", "-shm"))


def warnings(path):
    return locking.advisories(str(path), holders.scan(str(path)))


def write(path, megabytes, commits):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE IF NOT EXISTS filler (id INTEGER PRIMARY KEY, bytes)")
        for _ in range(commits):
            db.execute("REPLACE INTO filler VALUES (1, randomblob(?))", (int(megabytes * 2**20),))


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(locking, "_LONG_WAL", 1 << 20)
    monkeypatch.setattr(locking, "_LONG_READ", 0)


@pytest.mark.parametrize("closed", ["", "-shm"])
def test_closing_either_file_loses_a_lock(chats, closed):
    with holding(chats), holding(chats, lockless(closed)) as careless:
        result = handles.check(str(chats))
    (warning,) = result["advisories"]
    assert (result["verdict"], warning["check"]) == ("healthy", "lost_locks")
    assert f"pid {careless.pid} " in warning["message"] and "Restart the process" in warning["message"]


@pytest.mark.slow
def test_both_depths_and_the_command_tell_of_lost_locks(chats, capsys):
    with holding(chats, lockless()):
        for depth in probe.DEPTHS:
            result = probe.probe(store_at(chats), depth)
            assert (result["verdict"], result["advisories"][0]["check"]) == ("healthy", "lost_locks")
        assert main(["fd-check", str(chats)]) == 0
    assert "has lost its locks on state.db" in capsys.readouterr().out


@pytest.mark.slow
def test_lost_locks_on_another_database_of_the_profile(chats):
    board, store = chats.with_name("kanban.db"), store_at(chats)
    write(board, 0, 1)
    with holding(board, lockless()):
        (other,) = profile.others(store, profile.watched(store), probe.QUICK)
    assert [each["check"] for each in other["advisories"]] == ["lost_locks"]


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(lockless("-wal"), id="closed the WAL, which has no locks"),
        pytest.param(f"{CONNECTION}; sqlite3.connect(path).execute('PRAGMA schema_version').close()", id="second one"),
        pytest.param("import sqlite3; db = sqlite3.connect(path)", id="not read yet"),
        pytest.param(CONNECTION.replace("(path)", "(f'file:{path}?mode=ro', uri=True)"), id="read-only"),
        pytest.param("held = [open(path + each, 'rb') for each in ('', '-wal', '-shm')]", id="plain reader"),
        pytest.param(f"{CONNECTION}; import os; os.fork() or os._exit(len(sys.stdin.read()))", id="forked child"),
    ],
)
def test_sound_holders_get_no_warning(chats, code):
    with holding(chats), holding(chats, code):
        assert len(holders.scan(str(chats)).holders) >= 2 and not warnings(chats)


def test_delete_mode_has_no_lasting_locks_to_lose(chats):
    with holding(chats, f"{CONNECTION}; db.execute('PRAGMA journal_mode = DELETE'); open(path).close()"):
        assert holders.scan(str(chats)).holders and not warnings(chats)


@pytest.mark.slow
def test_a_process_that_keeps_opening_and_closing_gets_no_warning(chats):
    with holding(chats, f"print(flush=True)\nwhile True: {CONNECTION}; db.close()"):
        assert not [each for _ in range(60) for each in warnings(chats)]


def test_locks_that_cannot_be_seen_are_unknown(chats, monkeypatch):
    monkeypatch.setattr(sqlite_locks, "_lock_lines", lambda *_: [])
    monkeypatch.setattr(sqlite_locks, "_kernel_shows_locks", sqlite_locks._kernel_shows_locks.__wrapped__)
    with holding(chats) as holder:
        result = handles.check(str(chats))
    assert not result["advisories"] and f"The locks of pid {holder.pid} " in result["not_checked"][-1]


@pytest.mark.root
@pytest.mark.parametrize(("code", "expected"), [(CONNECTION, []), (lockless(), ["lost_locks"])], ids=["kept", "lost"])
def test_a_holder_in_another_pid_namespace_on_overlayfs(chats, tmp_path, code, expected):
    for name in ("upper", "work", "merged"):
        (tmp_path / name).mkdir()
    layers = f"lowerdir={chats.parent},upperdir={tmp_path}/upper,workdir={tmp_path}/work"
    contained = tmp_path / "python"
    contained.write_text(f'#!/bin/sh\nexec unshare --pid --kill-child --mount-proc {sys.executable} "$@"\n')
    contained.chmod(0o755)
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", tmp_path / "merged"], check=True)
    try:
        with holding(path := tmp_path / "merged" / "state.db", code, python=contained):
            assert holders.scan(str(path)).holders and [each["check"] for each in warnings(path)] == expected
    finally:
        subprocess.run(["umount", "--lazy", tmp_path / "merged"], check=True)


@pytest.mark.root
def test_without_root_the_users_own_holder_is_judged(chats):
    options = {"python": SYSTEM_PYTHON, "user": NOBODY.uid, "group": NOBODY.gid}
    with home_of_nobody(chats) as store, holding(store, lockless(), **options) as own, holding(store):
        (warning,) = as_nobody(handles.check, path=str(store))["advisories"]
    assert f"pid {own.pid} " in warning["message"]


def test_a_visitor_deletes_the_wal_unless_we_stand_in(chats):
    with holding(chats, lockless()):
        with sqlite_locks.standing_in(str(chats)):
            write(chats, 0, 1)
        assert not holders.scan(str(chats)).stale
        write(chats, 0, 1)
        assert holders.scan(str(chats)).stale and not warnings(chats)


@pytest.mark.root
@pytest.mark.slow
def test_no_job_is_the_visitor_and_a_restart_loses_nothing(chats, receiver, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HERMES_HOME", str(chats.parent))
    home, offsite = chats.parent, Offsite(chats.parent).make_repository()
    write_config(home)
    (home / ".env").write_text(f"NTFY_SERVER_URL={receiver.url}\nNTFY_TOPIC=t\nNTFY_HOME_CHANNEL=t\n")
    with Host(home) as host, holding(chats, HERMES, python=hermes_python()) as hermes:
        jobs = offsite.give_to(Healer(host, receiver, alerts=[{"type": "hermes", "target": "ntfy"}]))
        for word in (b"first\n", b"second\n"):
            hermes.stdin.write(word), hermes.stdin.flush(), hermes.stdout.readline()
            jobs.run()
        assert any("has lost its locks" in str(each) for each in receiver.accepted), "hermes send has run"
        assert all(jobs.job(each).get("succeeded") for each in ("health", "snapshot", "increment", "offsite"))
        assert drill.drill(store_at(chats))["passed"]
        assert main(["find", str(chats), "second"]) == 0
        assert not holders.scan(str(chats)).stale and not host.incidents
        hermes.stdin.write(b"third\n"), hermes.stdin.close()
        assert hermes.wait() == 0
    newest = column(chats, "SELECT content FROM messages WHERE session_id = 'old-1' ORDER BY id")[-4:]
    assert newest == ["before the loss", "first", "second", "third"]
    assert column(chats, "PRAGMA integrity_check") == ["ok"]


@pytest.mark.slow
def test_a_recovery_and_health_yml_beside_a_hermes_that_loses_its_locks_at_each_start(host):
    careless = host.outside / "writer.py"
    careless.write_text(CARELESS_WRITER.format(testbed=str(TESTBED), store=str(host.store)))
    host.start_command = host.start_command.replace(str(TESTBED / "writer.py"), str(careless))
    host.damage_unseen()
    host.start()
    assert host.recover(settle_seconds=0.5)["outcome"] == "recovered"
    host.wait_for_commits()
    assert f"pid {host.pids[-1]} (python, user " in (said := host.play("health").stdout) and "lost its locks" in said
    assert not holders.scan(str(host.store)).stale
    host.stop()
    host.assert_no_commit_lost()


@pytest.mark.parametrize("commits_before", [0, 1], ids=["of the main file", "of the WAL"])
def test_the_reader_that_pins_the_wal_is_named_until_it_ends(chats, small_limits, commits_before):
    wal = Path(f"{chats}-wal")
    with holding(chats) as idle:
        write(chats, 0.1, commits_before)
        with holding(chats, READING) as reader:
            write(chats, 0.5, 12)
            with holding(chats, READING) as recent:
                (warning,) = warnings(chats)
        assert warning["check"] == "pinned_wal" and f"pid {reader.pid} " in warning["message"]
        assert not any(f"pid {each.pid} " in warning["message"] for each in (idle, recent))
        assert not warnings(chats), "nobody pins the large WAL now"
        write(chats, 0, 1)
        size = wal.stat().st_size
        write(chats, 0.5, 12)
        assert wal.stat().st_size == size


def test_a_reader_that_cannot_be_seen_is_still_told(chats, small_limits):
    with holding(chats, READING):
        write(chats, 0.5, 4)
        (warning,) = locking.of_the_wal(str(chats), holders.Scan([], complete=False))
    assert "cannot be seen from here" in warning["message"]


@pytest.mark.root
def test_without_root_the_lock_table_names_the_reader(chats, small_limits):
    with home_of_nobody(chats) as store, holding(store, READING) as reader:
        write(store, 0.5, 4)
        by_lock = holders.Handle("state.db-shm", "lock", "current", os.stat(f"{store}-shm").st_ino)
        assert by_lock._asdict() in as_nobody(handles.check, path=str(store))["holders"][0]["handles"]
        (holder,) = holders.scan(str(store)).holders
        (warning,) = locking.of_the_wal(str(store), holders.Scan([holders.Holder(holder.process, [by_lock])], False))
    assert f"pid {reader.pid} " in warning["message"]


def test_a_read_that_ends_meanwhile_is_no_pin(chats, small_limits, monkeypatch):
    with holding(chats), holding(chats, READING) as reader:
        write(chats, 0.5, 4)
        monkeypatch.setattr(
            locking.time, "sleep", lambda _: (reader.kill(), os.waitid(os.P_PID, reader.pid, os.WEXITED | os.WNOWAIT))
        )
        assert not warnings(chats) and reader.poll()


def test_one_vacuum_beside_a_read_is_no_pin(chats, small_limits):
    write(chats, 3, 1)
    with holding(chats, READING), closing(sqlite3.connect(chats)) as db:
        db.execute("VACUUM")
        assert Path(f"{chats}-wal").stat().st_size > 3 << 20 and not warnings(chats)
        db.execute("VACUUM")
        assert warnings(chats)


def test_our_own_copy_is_no_pin(chats, small_limits):
    spans = f"('', {capture.SHARED_BYTES}), ('-shm', {capture.READER_BYTES})"
    copying = f"from {capture.__name__} import share\nheld = {{open(path + end): span for end, span in ({spans})}}\n"
    copying += "assert all(share(file.fileno(), *span) for file, span in held.items())"
    with holding(chats), holding(chats, copying, env={"PYTHONPATH": os.pathsep.join(sys.path)}):
        write(chats, 0.5, 12)
        assert Path(f"{chats}-wal").stat().st_size > 6 << 20 and not warnings(chats)
