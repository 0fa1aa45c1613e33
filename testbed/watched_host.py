"""The steps of Molecule's watchdog scenario on a host. Run there as root, as `python -m testbed.watched_host STEP`.

Each fault gets a profile of its own, so that all are met within the same few minutes of the real schedulers.
"""

from __future__ import annotations

import fcntl
import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from testbed import fake_services, incident
from testbed import host_state as state

FOLDER = Path("/home/agent/.local/state/statedb/agent")
REQUESTS = state.RECORDS / "requests"
METRICS = Path("/var/lib/node-exporter/statedb-agent.prom")
PROMISED = state.RECORDS / "promised.json"
FILES = "statedb-files.db"  # the jobs keep their notes on Hermes' own files under this name
SECRET = "s3cr3t-path"
THEIR_JOB = "17 3 * * * gzip -c ~/.hermes/state.db > /tmp/mine.gz"
JOBS = ("watch", "health", "snapshot", "increment", "freshness")
# For each profile, what its alert must say.
FAULTS = {
    "search": "has damaged search",
    "logline": "Session DB append_message failed",
    "journal": "in the journal of hermes-noise.service",
    "sidecars": "a deleted state.db-wal",
    "wiped": "has been wiped",
    "stale": "is stale",
}


def furnish() -> None:
    """Before the rollout: a receiver, an odd time zone, somebody's own job and an old log line."""
    Path("/etc/localtime").unlink(missing_ok=True)
    Path("/etc/localtime").symlink_to("/usr/share/zoneinfo/Asia/Kathmandu")
    run("systemctl", "restart", "cron")
    run("systemd-run", "--unit=receiver", "/usr/bin/python3", Path(__file__).with_name("receiver.py"), 18099, REQUESTS)
    run("install", "--directory", "--owner=agent", METRICS.parent)
    run("crontab", "-u", "agent", "-", input=THEIR_JOB + "\n")
    log_failure("default")


def stop_the_writer() -> None:
    """It costs a host's share of the processor, and one host is enough to prove the jobs on a store in use."""
    run("systemctl", "stop", "hermes-writer")


def leave_lanes_in_cron() -> None:
    """As releases 0.1.0 and 0.2.0 did."""
    lanes = [f"*/5 * * * * true run --due {lane} # statedb:agent" for lane in ("watch", "freshness")]
    run("crontab", "-u", "agent", "-", input="\n".join([THEIR_JOB, *lanes, ""]))


def leave_a_lane_in_systemd() -> None:
    units = Path("/home/agent/.config/systemd/user")
    (units / "statedb-agent-copies.service").write_text("[Service]\nType=oneshot\nExecStart=true\n")
    (units / "statedb-agent-copies.timer").write_text("[Timer]\nOnCalendar=*:0/5\n[Install]\nWantedBy=timers.target\n")
    run("systemctl", "--user", "--machine=agent@", "enable", "--now", "statedb-agent-copies.timer")


def add_profiles() -> None:
    """After the rollout. One run by hand gives them their first snapshots."""
    stop_cron()
    for profile in FAULTS:
        state.home(profile).mkdir(parents=True)
        shutil.copy(state.original("default"), state.store(profile))
    run("chown", "-R", "agent:", state.HOME / "profiles")
    assert by_hand() == 0


def break_things() -> None:
    assert not alerts(), alerts()
    with between_ticks():
        incident.damage(state.store("search"), tables=[])
        log_failure("logline")
        start(
            "hermes-noise", "journal", "sh", "-c", "echo 'WARNING hermes_state: FTS repair remains blocked'; sleep 999"
        )
        start(
            "holder",
            "sidecars",
            sys.executable,
            Path(__file__).with_name("writer.py"),
            "--acks=/dev/null",
            "--interval=999",
        )
        log = Path(f"{state.store('sidecars')}-wal")
        wait_for(lambda: log.exists() and log.stat().st_size, "the holder's WAL")
        time.sleep(1)
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{state.store('sidecars')}{suffix}")
        state.store("wiped").write_bytes(b"")
        for path in state.snapshots_of(state.home("stale")).glob("*.json"):
            manifest = json.loads(path.read_text())
            taken = datetime.fromisoformat(manifest["taken_at"]) - timedelta(days=3)
            path.write_text(json.dumps({**manifest, "taken_at": taken.isoformat()}))
    wait_for(lambda: {each["profile"] for each in alerts()} >= FAULTS.keys(), "an alert for each fault")
    wait_for(lambda: 'profile="wiped",topic="store"} 2' in METRICS.read_text(), "the metrics")
    # From here on the jobs run by hand, and not on seven profiles each minute.
    stop_cron()
    assert by_hand() == 2, "every job meets the faults once more, and must keep quiet"


def mend_by_hand() -> None:
    """What the playbooks do not mend."""
    run("systemctl", "kill", "--signal=KILL", "holder")
    (snapshot,) = state.snapshots_of(state.home("wiped")).glob("state.db-*.gz")
    state.store("wiped").write_bytes(gzip.decompress(snapshot.read_bytes()))


def one_alert_and_one_all_clear_each() -> None:
    assert by_hand() == 0, memory()
    told = {profile: [each for each in alerts() if each["profile"] == profile] for profile in FAULTS}
    for profile, words in FAULTS.items():
        assert [each["event"] for each in told[profile]] == ["alert", "all_clear"], told[profile]
        text, playbook = told[profile][0]["text"], "snapshot" if profile == "stale" else "recover"
        assert words in text and f"hermes_ops.statedb.{playbook} --limit by-cron" in text and "-wal" in text, text
    assert len(alerts()) == 2 * len(FAULTS), alerts()
    assert sum(each["path"] == "/beat" for each in requests()) >= 3
    assert "statedb.pyz run --due" in run("journalctl", "--unit=cron")
    assert "write failed" not in run("journalctl") and SECRET not in run("journalctl") + run("ps", "axww")
    readable = run("find", "/home", "/etc", "/tmp", "/var", "-xdev", "-type", "f", "-perm", "-o=r", "-mmin", -60)
    leaks = [name for name in readable.splitlines() if name != str(REQUESTS) and SECRET.encode() in _bytes(name)]
    assert not leaks, leaks


def scheduler_runs_every_job() -> None:
    """The rollout itself runs only the watch job, so the scheduler has run the others."""
    wait_for(lambda: all(job(name).get("succeeded") for name in JOBS), "a run of each job")
    (snapshot,) = state.snapshots_of(state.HOME).glob("state.db-*.gz")
    assert snapshot.owner() == "agent" and memory()["problems"].keys() <= {"store/default"}, memory()
    copy = Path("/var/tmp/unpacked.db")
    copy.write_bytes(gzip.decompress(snapshot.read_bytes()))
    with closing(sqlite3.connect(copy)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def a_long_job_holds_up_no_finding() -> None:
    """An interpreter that does not start stands in for a snapshot of hours. It also leaves a process behind, as a
    healing does that starts Hermes with a command."""
    python, gate, left = (state.RECORDS / name for name in ("python3", "gate", "left-behind"))
    leave = f"sleep 999 </dev/null >/dev/null 2>&1 & echo $! >> {left}"
    python.write_text(f'#!/bin/sh\n{leave}\nflock {gate} true\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with gate.open("w") as closed:
        fcntl.flock(closed, fcntl.LOCK_EX)
        _set_hermes_python(python)
        began = wait_for(lambda: left.exists() and _start_of_the_open_check(), "a check")
        _set_hermes_python(sys.executable)
        log_failure("default")
        wait_for(lambda: job("watch").get("succeeded", 0) > began + 30, "the watch of a later tick")
        wait_for(lambda: "message failed" in run("journalctl", "--identifier=statedb", "--priority=crit"), "syslog")
        assert _start_of_the_open_check() == began
    wait_for(lambda: "statedb.pyz" not in run("ps", "axww"), "the jobs to end")
    time.sleep(1)
    assert all(Path(f"/proc/{pid}").exists() for pid in left.read_text().split())


def _start_of_the_open_check() -> float | None:
    """The health job takes the databases in turn, so any of them may be the one that waits."""
    notes = memory()["profiles"]["default"]
    others = (each for name, each in notes.get("others", {}).items() if name != FILES)
    checks = (each["jobs"].get("health", {}) for each in (notes, *others))
    return max((each["started"] for each in checks if each.get("started", 0) > each.get("finished", 0)), default=None)


def _set_hermes_python(python: object) -> None:
    config, draft = FOLDER / "config.json", FOLDER / "draft"
    draft.write_text(json.dumps({**json.loads(config.read_text()), "hermes_python": str(python)}))
    draft.chmod(0o600)
    shutil.chown(draft, "agent", "agent")
    draft.replace(config)


def talk_and_zero_the_store() -> None:
    """One conversation is stored by an increment and then deleted. The gateway's turn is only in a later increment."""
    store = state.store("default")
    as_hermes("db.create_session('unwanted', 'cli'); db.append_message('unwanted', 'user', 'forget me')")
    an_increment_is_taken()
    as_hermes("assert db.delete_session('unwanted')")
    fake_services.say("Remember lighthouse")
    wait_for(lambda: len(messages("content LIKE '%lighthouse%'")) == 2, "the gateway to store its turn")
    promised = messages("1")
    an_increment_is_taken()
    with between_ticks():
        PROMISED.write_text(json.dumps(promised))
        # Only the increments may have these rows: no lean snapshot, and not the WAL.
        for lean in state.snapshots_of(state.HOME).glob("state.db.lean-*"):
            if not list(state.snapshots_of(state.HOME).glob(f"increments/*-{lean.name.partition('.gz')[0]}")):
                lean.unlink()
        as_hermes("db._conn.execute('PRAGMA wal_checkpoint(TRUNCATE)')")
        with open(store, "r+b") as file:
            file.write(bytes(store.stat().st_size))


def every_message_up_to_the_last_tick_is_back() -> None:
    promised = json.loads(PROMISED.read_text())
    assert len(promised) > 400 and set(promised) <= set(messages("1"))
    assert not messages("session_id = 'unwanted'")
    (report,) = (json.loads(each.read_text()) for each in state.incidents_of(state.HOME).glob("*/report.json"))
    assert report["certain_until"] and any(each["rows_used"] for each in report["sources"] if "chain" in each["path"])
    assert "beacon" in fake_services.say("Remember beacon")


def an_increment_is_taken() -> None:
    """A scheduled one may be at work, and then this one is not run."""
    now = time.time()
    while job("increment").get("succeeded", 0) < now:
        assert time.time() < now + 300, memory()
        by_hand("increment")


def by_hand(*jobs: str) -> int:
    return subprocess.call(["runuser", "-u", "agent", "--", str(FOLDER / "statedb.pyz"), "run", *jobs])


def messages(condition: str) -> list[str]:
    query = f"SELECT session_id, role, content, timestamp FROM messages WHERE {condition}"
    code = f"print(json.dumps([repr(tuple(row)) for row in db._conn.execute({query!r})]))"
    return list(json.loads(as_hermes(code).splitlines()[-1]))


def as_hermes(code: str) -> str:
    script = f"import json; from hermes_state import SessionDB; db = SessionDB(); {code}; db._conn.close()"
    return run("runuser", "-u", "agent", "--", "env", f"HERMES_HOME={state.HOME}", sys.executable, "-c", script)


def scheduled_by(scheduler: str) -> None:
    table = run("crontab", "-u", "agent", "-l").splitlines()
    timers = run("systemctl", "--user", "--machine=agent@", "list-units", "--all", "--no-legend", "statedb-*.timer")
    files = list(Path("/home/agent/.config").rglob("statedb-*.timer"))
    listed = state.HOME / "cron/jobs.json"
    found = {
        "cron": len(table) - 1,
        "systemd": max(len(timers.splitlines()), (len(files) + 1) // 2),
        "hermes": len(json.loads(listed.read_text())["jobs"]) if listed.exists() else 0,
    }
    assert table[0] == THEIR_JOB and found == {name: int(name == scheduler) for name in found}, found
    assert FOLDER.exists() == METRICS.exists() == (scheduler != "none")
    assert list(state.snapshots_of(state.HOME).glob("state.db-*.gz"))


def stop_cron() -> None:
    """Running jobs outlive it."""
    run("systemctl", "stop", "cron")
    wait_for(lambda: "statedb.pyz" not in run("ps", "axww"), "the jobs to end")


@contextmanager
def between_ticks() -> Iterator[None]:
    """The test bed's own changes are not atomic, and no job must see one half made."""
    stop_cron()
    yield
    run("systemctl", "start", "cron")


def log_failure(profile: str) -> None:
    script = 'mkdir -p "$1/logs"; echo "$(date "+%F %T,000") WARNING run_agent: $2" >> "$1/logs/errors.log"'
    line = "Session DB append_message failed: disk I/O error"
    run("runuser", "-u", "agent", "--", "sh", "-c", script, "sh", state.home(profile), line)


def start(unit: str, profile: str, *command: object) -> None:
    run("systemd-run", f"--unit={unit}", "--uid=agent", f"--setenv=HERMES_HOME={state.home(profile)}", *command)


def requests() -> list[dict[str, Any]]:
    return [json.loads(line) for line in _bytes(REQUESTS).split(b"\n")[:-1]]


def alerts() -> list[dict[str, Any]]:
    return [each["body"] for each in requests() if each["body"]]


def memory() -> Any:
    return json.loads((FOLDER / "memory.json").read_text())


def job(name: str) -> Any:
    return memory()["profiles"]["default"]["jobs"].get(name, {})


def run(*command: object, **options: Any) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, errors="replace", **options)


def wait_for(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}: {alerts()} {memory()}"
        time.sleep(0.5)
    return result


def _bytes(path: str | Path) -> bytes:
    return Path(path).read_bytes() if Path(path).exists() else b""


if __name__ == "__main__":
    for step in sys.argv[1:]:
        name, *arguments = step.split("=")
        globals()[name](*arguments)
