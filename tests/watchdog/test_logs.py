import os
import shutil
import time
from resource import RLIMIT_DATA, setrlimit

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import logs, signatures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import log_files

from tests.support.stores import statedb
from tests.support.watchdog import append, log_line

FAILED = "Session DB append_message failed: database disk image is malformed"


class Reader:
    def __init__(self, home):
        self.home, self.log, self.cursors, self.since = home, home / "logs" / "errors.log", {}, None

    def count(self):
        now = time.time()
        hits, self.cursors = log_files.read(str(self.home), self.cursors, self.since)
        self.since = now
        return sum(hits.values())

    def rotate(self):
        for old, new in ((".1", ".2"), ("", ".1")):
            if os.path.exists(f"{self.log}{old}"):
                os.replace(f"{self.log}{old}", f"{self.log}{new}")


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    append(reader.log, log_line(FAILED) * 3)
    assert reader.count() == 0
    return reader


@pytest.mark.parametrize(
    "text",
    [
        "FTS repair remains blocked",
        "FTS indexes remain corrupt",
        "file is not a database",
        "Failed to create session row",
        "Session DB append_message failed",
        "Tool session_search returned error (0.1s): database disk image is malformed",
        "Oops\nTraceback (most recent call last):\nsqlite3.OperationalError: disk I/O error",
    ],
)
def test_a_new_line_counts_once(reader, text):
    append(reader.log, log_line(text))
    assert [reader.count(), reader.count()] == [1, 0]


@pytest.mark.parametrize(
    ("log", "text", "origin"),
    [
        ("agent.log", f"inbound message: why {FAILED}?", {"level": "INFO"}),
        ("agent.log", f"inbound message: look\n{FAILED}", {"level": "INFO"}),
        ("errors.log", f"Tool terminal returned error (1.0s): {FAILED}", {"logger": "agent.tool_executor"}),
        ("errors.log", "No space left on device", {"logger": "tools.terminal_tool"}),
        ("errors.log", "kanban tick failed\nTraceback:\nsqlite3.OperationalError: disk I/O error", {}),
        ("errors.log", "kanban dispatcher: file is not a database", {}),
        ("errors.log", "state.db: WAL journal_mode unsupported on this filesystem (disk I/O error)", {}),
        ("errors.log", "SQLite 3.40.1 has the WAL-reset corruption bug", {}),
    ],
)
def test_a_quotation_and_another_files_trouble_do_not_count(reader, log, text, origin):
    append(reader.log.with_name(log), log_line(text, **origin))
    assert reader.count() == 0


def judged(text):
    """The kind of a critical fault, `warning`, or None."""
    for hit in logs.hits(log_line(text, logger="hermes_state").encode(), "errors.log"):
        return signatures.SIGNATURES[hit.signature].fault or "warning"
    return None


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("state.db FAILED integrity check: page 78 is bad", "damaged"),
        ("state.db failed integrity check: page 78 is bad", "damaged"),
        ("state.db schema repair could not recover it", "damaged"),
        ("state.db repair aborted: no room", "damaged"),
        ("Failed to quarantine invalid /h/state.db: busy", "damaged"),
        ("a lookup failed: malformed database schema (messages)", "damaged"),
        ("state.db VACUUM failed: database disk image is malformed", "damaged"),
        ("Session DB append_message failed: it holds a deleted state.db-wal", "stale_handles"),
        ("Session DB refused further writes: state.db was replaced underneath it", "stale_handles"),
        ("Could not capture the retired WAL of /h/state.db", "stale_handles"),
        ("TUI session store unavailable", "not_writable"),
        ("Incremental tool-call persistence failed: database is locked", "not_writable"),
        ("Could not detach corrupt FTS indexes", "not_writable"),
        ("Transcript read failed for a_1", "unreadable"),
        ("WAL checkpoint failed: database or disk is full", "disk_full"),
        ("FTS rebuild failed for messages_fts: database disk image is malformed", "warning"),
        ("Deferred startup FTS rebuild", "warning"),
        ("sessions.title is behind SCHEMA_SQL", "warning"),
        ("Spooled transcript row of a_1 was rejected", "warning"),
        ("state.db FAILED integrity check: check-failed: database is locked", None),
        ("state.db: WAL and DELETE journal_mode failed (disk I/O error)", None),
        ("state.db: could not verify the on-disk journal mode (database is locked)", None),
        ("state.db VACUUM failed: database or disk is full", None),
        ("state.db auto-archive failed\nTraceback:\nsqlite3.OperationalError: database is locked", None),
        ("Refusing SQLite restore from /old/state.db: file is not a database", None),
        ("Rebuilt stale state.db FTS indexes", None),
        ("state.db FTS indexes rebuilt in place", None),
        ("state.db repaired via 'reindex'", None),
        ("Deferred in-place FTS rebuild", None),
    ],
)
def test_faults_are_told_from_routine_and_healing(text, kind):
    assert judged(text) == kind


def test_the_combined_pattern_finds_each_signature_and_no_part_of_one():
    for text in signatures.SIGNATURES:
        assert signatures.ANY.fullmatch(text.encode()) and not signatures.ANY.search(text[:-1].encode()), text


def test_the_reason_for_a_failed_write_is_a_fault_too_but_not_that_for_broken_search():
    malformed = "database disk image is malformed"
    assert signatures.faults([("Session DB creation failed", malformed)]).keys() == {"not_writable", "damaged"}
    assert signatures.faults([("FTS rebuild failed", malformed), ("database is locked", None)]) == {}


def test_lines_on_both_sides_of_two_rotations(reader):
    for number in (1, 2):
        append(reader.log, log_line(f"{FAILED} {number}") * number)
        reader.rotate()
    append(reader.log, log_line(FAILED) * 4)
    assert [reader.count(), reader.count()] == [7, 0]
    reader.rotate()
    assert reader.count() == 0


def test_rotation_by_copy_and_truncation(reader):
    append(reader.log, log_line(FAILED))
    shutil.copy(reader.log, f"{reader.log}.1")
    reader.log.write_text(log_line(f"{FAILED} again") * 9)
    assert [reader.count(), reader.count()] == [10, 0]


def test_old_logs_that_are_copied_in_stay_old(reader):
    reader.log.write_text(log_line(f"{FAILED}\nfile is not a database", at=time.time() - 5000) * 9)
    assert reader.count() == 0


@pytest.mark.parametrize("hours", [-9.5, 5.75])
def test_a_new_file_in_another_time_zone(reader, hours):
    reader.rotate()
    append(reader.log, "".join(log_line(FAILED, at=time.time() + hours * 3600 - age) for age in (600, 0)))
    assert reader.count() == 1


def test_half_a_line_waits_for_its_end_and_binary_junk_is_passed(reader):
    line = log_line(FAILED)
    with reader.log.open("ab") as file:
        file.write(b"\0\xff" * (3 << 20) + b"\n" + line[:60].encode())
    assert reader.count() == 0
    append(reader.log, line[60:])
    assert reader.count() == 1


@pytest.mark.slow
def test_100000_matching_lines_are_one_alert_in_bounded_memory(watchdog):
    """The job may have less memory than the log is long."""
    log = watchdog.home / "logs" / "errors.log"
    append(log, log_line(f"{FAILED}, writing 'my private words'".ljust(900)) * 100_000)
    limit = 80 << 20
    assert log.stat().st_size > limit
    run = statedb(
        "run", "watch", "--config", watchdog.save(), preexec_fn=lambda: setrlimit(RLIMIT_DATA, (limit, limit))
    )
    (alert,) = watchdog.run("watch")
    assert run.returncode == 2 and "100,000 new lines in logs/errors.log" in alert["text"]
    assert "private" not in str(alert) + run.stdout and (watchdog.folder / "memory.json").stat().st_size < 5000
