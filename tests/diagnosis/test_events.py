"""What else happened around damage: the host's logs, Hermes' logs, and the watchdogs' record."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import observed
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import events, system_logs
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk, holders

from testbed import gateway
from testbed.hermes import hermes_python, write_config
from tests.support.holders import holding
from tests.support.snapshots import snapshot, store_at
from tests.support.watchdog import append, log_line

THEN = 1_700_000_000  # long before this machine's boot
SECRET = "my-bank-password"
OOM = "Out of memory: Killed process 812 (hermes) total-vm:2097152kB, anon-rss:1048576kB, file-rss:0kB, UID:1000"
TIMEOUT = "hermes-gateway.service: State 'stop-sigterm' timed out. Killing."
BOOT = "kernel: [    0.000000] Linux version 6.1.0-18-amd64"


@pytest.fixture(autouse=True)
def var_log(tmp_path, monkeypatch):
    """The host has no journal, and these files of syslog."""
    folder = tmp_path / "log"
    folder.mkdir()
    monkeypatch.setattr(system_logs, "LOG_FOLDER", str(folder))
    monkeypatch.setattr(system_logs, "_disks", lambda path: {"sda", "sda1"})
    monkeypatch.setenv("PATH", str(folder))
    return folder


def syslog(path, *lines):
    """Each line is its seconds after THEN, and its text."""
    for after, text in [(-9000, "kernel: eth0: link up"), *lines]:
        at = datetime.fromtimestamp(THEN + after, timezone.utc).isoformat(timespec="microseconds")
        append(path, f"{at} one {text}\n")


def then(store):
    return events.around(store_at(store), THEN, THEN + 600)


def lately(store, **options):
    found, _ = events.around(store_at(store), time.time() - 600, None, **options)
    return [each for each in found if each["kind"] != "reboot"]  # this machine may have just started


def kinds(found):
    return [each["kind"] for each in found]


def note(store, **options):
    Path(observed.path_of(store_at(store))).parent.mkdir(parents=True, exist_ok=True)
    observed.note(store_at(store), holders.scan(str(store)), **options)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"kernel: [ 99.1] {OOM}", ["oom_kill"]),
        ("kernel: Memory cgroup out of memory: Killed process 9 (python3) total-vm:1kB", ["oom_kill"]),
        ("kernel: I/O error, dev sda, sector 1314944 op 0x1:(WRITE) flags 0x0", ["io_error"]),
        ("kernel: blk_update_request: critical medium error, dev sda, sector 0", ["io_error"]),
        ("kernel: Buffer I/O error on dev sda1, logical block 0, lost async page write", ["io_error"]),
        ("kernel: EXT4-fs error (device sda1): ext4_put_super:1193: comm umount", ["io_error"]),
        ("kernel: EXT4-fs (sda1): Remounting filesystem read-only", ["io_error"]),
        ("kernel: I/O error, dev sr0, sector 0 op 0x0:(READ)", ["other_disk"]),
        (f"systemd[1]: {TIMEOUT}", ["killed"]),
        ("systemd[77]: hermes-gateway.service: Main process exited, code=killed, status=9/KILL", ["killed"]),
        ("systemd[1]: hermes-gateway.service: A process of this unit has been killed by the OOM killer.", ["oom_kill"]),
        ("systemd[1]: nginx.service: State 'stop-sigterm' timed out. Killing.", []),
        ("systemd[1]: hermes-gateway.service: Main process exited, code=exited, status=75/TEMPFAIL", []),
        ("kernel: EXT4-fs (sda1): mounted filesystem with ordered data mode", []),
        (f"python[5]: the user pasted: kernel: {OOM}", []),
    ],
)
def test_lines_of_the_system(store, var_log, line, expected):
    syslog(var_log / "syslog", (-8000, line), (60, f"{line} {SECRET}"), (8000, line))
    found, not_read = then(store)
    assert [(each["kind"], each["at"]) for each in found] == [(kind, THEN + 60) for kind in expected]
    assert SECRET not in json.dumps(found)
    assert not any("journal" in each or "syslog" in each for each in not_read)


@pytest.mark.parametrize(
    ("before", "after", "kind", "words"),
    [
        (["systemd[1]: Reached target shutdown.target - System Shutdown."], [], "reboot", "clean shutdown"),
        (["systemd-journald[9]: Journal stopped"], [], "reboot", "clean shutdown"),
        (["systemd[1]: Started cron.service."], [], "unclean_reboot", "no shutdown"),
        (["systemd[1]: Started x.", "systemd[77]: Reached target Shutdown."], [], "unclean_reboot", "no shutdown"),
        (["systemd-journald[9]: Journal stopped", "systemd-journald[8]: Journal started"], [], "unclean_reboot", "no"),
        ([], ["kernel: EXT4-fs (sda1): recovery complete"], "unclean_reboot", "not been shut down"),
        ([], [], "reboot", "no log shows"),
    ],
)
def test_whether_a_reboot_was_clean(store, var_log, before, after, kind, words):
    syslog(var_log / "syslog", *((10, each) for each in before), (60, BOOT), *((61, each) for each in after))
    (event,), _ = then(store)
    assert (event["kind"], event["at"]) == (kind, THEN + 60)
    assert words in event["message"]


def test_the_last_boot_needs_no_log(store):
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    found, _ = events.around(store_at(store), booted - 10, booted + 10)
    assert [round(each["at"] - booted) for each in found if each["kind"] == "reboot"] in ([0], [1], [-1])


def test_a_rotated_file_with_stamps_that_lack_the_year(store, var_log):
    at = int(time.time()) - 30
    append(var_log / "kern.log.1", f"{time.strftime('%b %e %H:%M:%S', time.localtime(at))} one kernel: {OOM}\n")
    append(var_log / "kern.log", "")
    assert [(each["at"], each["subject"]) for each in lately(store)] == [(at, "hermes")]


def test_a_flood_is_cut_short_and_told_once(store, var_log, monkeypatch):
    monkeypatch.setattr(system_logs, "_MOST_BYTES", 20_000)
    syslog(var_log / "syslog", *((at / 10, "kernel: I/O error, dev sda, sector 8 op") for at in range(3000)))
    (event,), not_read = then(store)
    assert "and again until" in event["message"]
    assert any("too far from its end" in each for each in not_read)


def test_each_source_that_was_not_read_is_named(store):
    note(store)
    Path(observed.path_of(store_at(store))).write_text("{")
    found, not_read = then(store)
    assert found == []
    for words in ("no journalctl", "syslog", "Hermes' logs", "garbled"):
        assert any(words in each for each in not_read), words


def test_a_record_with_an_absurd_time(store):
    note(store)
    record = Path(observed.path_of(store_at(store)))
    record.write_text(json.dumps({**json.loads(record.read_text()), "since": 1e300}))
    assert "what the watchdogs have seen: it has a value that cannot be right" in then(store)[1]


def test_a_journalctl_that_hangs(store, var_log, monkeypatch):
    (var_log / "journalctl").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    (var_log / "journalctl").chmod(0o755)
    monkeypatch.setattr(system_logs, "_PATIENCE", 0.1)
    assert any("did not answer" in each for each in then(store)[1])


_JOURNALD = """
mount -t tmpfs none /run; mount --bind "$1" /var/log
printf %032d 1 > /run/id; mount --bind /run/id /etc/machine-id
mkdir -p /run/systemd/journald.conf.d
printf '[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\n' > /run/systemd/journald.conf.d/a.conf
/lib/systemd/systemd-journald & trap "kill $!; wait" EXIT
until [ -S /run/systemd/journal/io.systemd.journal ]; do sleep 0.05; done
say() { printf 'SYSLOG_IDENTIFIER=%s\nMESSAGE=%s\n' "$1" "$2" | logger --journald; }
say kernel "$2"; say systemd "$3"; say python "$2"; journalctl --flush
"""


@pytest.mark.root
def test_a_real_journal(store, var_log):
    """journald runs in namespaces of its own, and leaves its files in a folder."""
    command = ["unshare", "--mount", "--net", "sh", "-ec", _JOURNALD, "sh", var_log, OOM, TIMEOUT]
    subprocess.run(command, check=True, timeout=30, env={"PATH": os.defpath})
    (var_log / "journalctl").write_text(f'#!/bin/sh\nexec /bin/journalctl --directory={var_log}/journal "$@"\n')
    (var_log / "journalctl").chmod(0o755)
    assert [(each["kind"], each["subject"]) for each in lately(store)] == [
        ("oom_kill", "hermes"),
        ("killed", "hermes-gateway.service"),
    ]
    assert "journal of the kernel and of systemd: it has nothing from that time" in then(store)[1][1]
    later = time.time() + 7200
    assert not any("systemd" in each for each in events.around(store_at(store), later, later)[1])


@pytest.mark.parametrize(
    ("log", "line", "expected"),
    [
        ("errors.log", {"text": "Session DB append_message failed: database or disk is full"}, ["disk_full"]),
        ("errors.log", {"text": "Session DB append_message failed: disk I/O error"}, ["io_error"]),
        ("errors.log", {"text": "state.db is corrupt"}, ["complaint"]),
        (
            "errors.log",
            {"text": "Old gateway (PID 7) did not exit after SIGTERM", "logger": "gateway.run"},
            ["killed"],
        ),
        ("errors.log", {"text": "Tool terminal returned error: No space left on device"}, []),
        ("errors.log", {"text": "database is locked"}, []),
        ("update.log", None, ["upgrade"]),
    ],
)
def test_lines_of_hermes(store, log, line, expected):
    update = f"=== hermes update started {datetime.fromtimestamp(THEN + 5).isoformat()} ===\n"
    text = log_line(**line, at=THEN + 5) if line else update
    append(store.parent / "logs" / log, f"{text.rstrip()} {SECRET}\n")
    found, _ = then(store)
    assert [(each["kind"], each["at"]) for each in found] == [(kind, THEN + 5) for kind in expected]
    assert SECRET not in json.dumps(found)


def test_floods_in_hermes_log_before_and_in_the_window(store):
    for after, text in ((-9000, "state.db is corrupt"), (5, "database or disk is full")):
        append(store.parent / "logs" / "errors.log", log_line(text, at=THEN + after) * 1500)
    found, not_read = then(store)
    assert kinds(found) == ["disk_full"]
    assert any("the rest of it was skipped" in each for each in not_read)


def test_hermes_log_that_is_rotated_away(store):
    for name in ("errors.log", "errors.log.1"):
        append(store.parent / "logs" / name, log_line("Nothing", at=THEN + 9000))
    assert any("errors.log: lines from before" in each for each in then(store)[1])


@pytest.mark.slow
@pytest.mark.faces_hermes
def test_a_real_gateway_that_is_stopped_and_then_killed(store, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    home, python = store.parent, str(hermes_python())
    write_config(home)
    try:
        gateway.start(home, python)
        note(store)
        gateway.stop(home)
        gateway.start(home, python)
        note(store)
        assert not {"killed", "new_holder"} & set(kinds(lately(store)))
        os.kill(gateway.running_pid(home), signal.SIGKILL)
        while gateway.running_pid(home):
            time.sleep(0.05)
        gateway.start(home, python)
        assert kinds(lately(store)).count("killed") == 1
        assert observed.read(store_at(store))["versions"]["Hermes"][0].isdigit()
    finally:
        gateway.stop(home)


@pytest.mark.slow
def test_the_watchdogs_note_a_new_holder_once_and_write_nothing_when_idle(store, watchdog):
    record = Path(observed.path_of(store_at(store)))
    watchdog.run("snapshot")
    watchdog.run("watch")
    with holding(store):
        watchdog.run("watch")
    written = record.stat().st_ino, record.stat().st_mtime_ns
    watchdog.run("watch")
    with holding(store):
        watchdog.run("watch")
    assert (record.stat().st_ino, record.stat().st_mtime_ns) == written
    (event,) = (each for each in lately(store) if each["kind"] == "new_holder")
    assert event["subject"].startswith("python")


def test_a_holder_is_seen_without_watchdogs(store):
    with holding(store):
        assert kinds(lately(store)) == ["new_holder"]


def test_a_script_is_named_without_its_arguments(store, tmp_path):
    script = tmp_path / "export_chats.py"
    script.write_text("import sys; held = open(sys.argv[1]); print(flush=True); sys.stdin.read()")
    command = [sys.executable, script, store, "--token=secret"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        (event,) = lately(store)
    assert event["subject"].startswith("export_chats.py (user ")
    assert "secret" not in event["message"]


def test_the_record_has_a_change_of_sqlite_a_full_disk_and_lost_locks(store, monkeypatch):
    with holding(store):
        note(store)
        with monkeypatch.context() as patch:
            patch.setattr(disk, "free_bytes", lambda folder: 4096)
            for _ in range(2):
                note(store, without_locks=holders.scan(str(store)).holders)
    for number in range(32):
        with store.open("r+b") as file:
            file.seek(96)
            file.write((3_099_000 + number).to_bytes(4, "big"))
        note(store)
    changes = observed.read(store_at(store))["changes"]
    assert kinds(changes) == ["lost_locks", "disk_full", *["upgrade"] * 30]
    assert changes[-1]["message"].endswith("from 3.99.30 to 3.99.31")
    assert set(kinds(lately(store))) == {"lost_locks", "disk_full", "upgrade"}


def test_a_garbled_record_is_begun_anew_and_that_of_a_later_release_is_kept(store):
    note(store)
    record = Path(observed.path_of(store_at(store)))
    record.write_text("[")
    note(store)
    assert observed.read(store_at(store))["changes"] == []
    record.write_text('{"format": 99}')
    note(store)
    assert record.read_text() == '{"format": 99}'


@pytest.mark.slow
def test_a_manifest_shows_that_sqlite_has_changed(store):
    snapshot(store)
    (event,) = lately(store, sqlite_version="3.99.0")
    assert event["kind"] == "upgrade"
    assert "to 3.99.0" in event["message"]
