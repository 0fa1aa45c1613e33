"""The steps of Molecule's move scenario on a host. Run there as root, as `python -m testbed.moved_host STEP`."""

from __future__ import annotations

import hashlib
import json
import shutil
import subprocess
import sys
import uuid
import zlib
from pathlib import Path

from testbed import fake_services
from testbed import host_state as state
from testbed.hermes import TESTBED
from testbed.lost_host import MEMORY, PROGRAM, STEADY, as_hermes, messages, select, wait_for

NOTE = state.RECORDS / "left.json"
RUNS = state.RECORDS / "gateway-runs"
GATEWAY = state.gateway_unit("default")
STORE = state.store("default")
SIZE = 100_000_000

_FURNITURE = {
    "auth.json": '{"key": "s3cr3t-key"}',
    "memories/MEMORY.md": "Likes marmalade.\n",
    "scripts/run.sh": "true",
}
_ACKS = "SELECT content FROM messages WHERE session_id = 'testbed-writer' AND content GLOB 'ack*'"
# Hermes' own triggers index each copy, which is many times quicker than as many calls of Hermes.
_GROW = f"""
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], 60, isolation_level=None)
columns = ", ".join(name for _, name, *_ in db.execute("PRAGMA table_info(messages)") if name != "id")
while os.path.getsize(sys.argv[1]) < {SIZE}:
    db.execute(f"INSERT INTO messages ({{columns}}) SELECT {{columns}} FROM messages WHERE id <= 400")
"""


def furnish() -> None:
    for name, text in _FURNITURE.items():
        as_hermes(
            "sh", "-c", 'mkdir -p "${1%/*}"; printf %s "$2" >"$1"', "-", state.HOME / name, text
        ).check_returncode()
    (state.HOME / "scripts/run.sh").chmod(0o750)
    fake_services.say("marmalade")
    as_hermes(sys.executable, "-c", _GROW, STORE).check_returncode()


def note_the_gateways_runs() -> None:
    """The hosts share a clock."""
    RUNS.write_text("start 0\n" if _is_active(GATEWAY) else "")
    shutil.chown(RUNS, state.USER)
    note = f"/bin/sh -c 'echo {{}} $(date +%%s.%%N) >> {RUNS}'"
    _drop_in("runs", f"ExecStartPre={note.format('start')}\nExecStopPost={note.format('stop')}")


def enable_the_units() -> None:
    _systemctl("enable", *state.Host().units).check_returncode()


def break_the_gateway() -> None:
    _drop_in("broken", "ExecStart=\nExecStart=/bin/false -m hermes_cli.main gateway run")


def mend_the_gateway() -> None:
    _drop_in("broken", "")


def start_the_fake_services() -> None:
    subprocess.run(["systemd-run", "--uid=nobody", "/usr/bin/python3", TESTBED / "fake_services.py"], check=True)


def back_up() -> None:
    wait_for(lambda: as_hermes(PROGRAM, "run", "snapshot") and _snapshots(), "a snapshot")


def serves() -> None:
    word, count = f"word{uuid.uuid4().hex}", len(state.acknowledged())
    fake_services.say(word)
    answers = f"SELECT id FROM messages WHERE content LIKE '%echo {word}%'"
    wait_for(lambda: select(STORE, answers) and len(state.acknowledged()) > count, "the answer and a commit")


def is_not_fenced() -> None:
    assert not [each for unit in state.Host().units for each in _drop_ins_of(unit) if "fence" in each]


def stays_down() -> None:
    """After a boot, and also when somebody starts it."""
    subprocess.run(["systemctl", "is-system-running", "--wait"], stdout=subprocess.DEVNULL)
    _systemctl("is-system-running", "--wait")
    for unit in state.Host().units:
        assert state.Host().unit(unit)["UnitFileState"] == "enabled" and not _is_active(unit), unit
        assert _systemctl("start", unit).returncode and not _is_active(unit), unit


def note_the_home() -> None:
    acks = state.acknowledged()
    # The writer ran before the first attempt, and again after it and after any merge.
    assert len({each.rpartition("n")[0] for each in acks}) in (2, 3) and STORE.stat().st_size >= SIZE
    note = {"acks": acks, "messages": _messages(), "files": _files(*STEADY), "snapshots": _snapshots()}
    NOTE.write_text(json.dumps({**note, "runs": RUNS.read_text(), "home": _files("**/*")}))
    subprocess.run(["sync", "--file-system", NOTE], check=True)


def is_left_as_it_was() -> None:
    assert "has moved to new-host" in as_hermes(PROGRAM, "run").stdout
    noted = json.loads(NOTE.read_text())
    assert noted["home"] == _files("**/*") and noted["runs"] == RUNS.read_text()
    assert all((state.HOME / name).read_text() == text for name, text in _FURNITURE.items())
    assert not list(state.HOME.glob("state-db-*")), "the move has left something in the home"


def has_everything() -> None:
    noted = json.loads(NOTE.read_text())
    own, stored = state.acknowledged(), select(STORE, _ACKS)
    # What this host's writer stored during the failed attempt has come back by way of the old host.
    assert own and not set(own) - set(stored), "a message of the new host is lost"
    assert noted["acks"] and not set(noted["acks"]) - set(stored), "an acknowledged message is lost"
    assert not set(noted["messages"]) - set(_messages())
    assert noted["files"] == _files(*STEADY) and len(noted["files"]) >= 4
    assert not subprocess.check_output(["find", state.HOME, state.kept_for(state.HOME), "!", "-user", state.USER])
    assert select(STORE, "PRAGMA quick_check") == ["ok"]


def never_ran_at_once() -> None:
    logs = {"old": json.loads(NOTE.read_text())["runs"], "new": RUNS.read_text()}
    events = sorted(
        (float(at), host, word) for host, log in logs.items() for word, at in map(str.split, log.splitlines())
    )
    running: set[str] = set()
    for _, host, word in events:
        (running.add if word == "start" else running.discard)(host)
        assert len(running) <= 1, events
    starts = [host for _, host, word in events if word == "start"]
    assert running == {"new"} and starts.count("old") in (2, 3), events  # a merge restarts it too


def is_protected() -> None:
    assert set(json.loads(NOTE.read_text())["snapshots"]) <= set(_snapshots())
    assert "statedb.pyz run --due" in as_hermes("crontab", "-l").stdout
    assert "18099/hook" in MEMORY.with_name("config.json").read_text()
    wait_for(lambda: as_hermes(PROGRAM, "run").stdout.startswith("No problem is known"), "a run of every job")
    listed, old = as_hermes(PROGRAM, "catalog", state.HOME), json.loads(NOTE.read_text())["snapshots"]
    assert not listed.returncode and all(each in listed.stdout for each in old) and len(_snapshots()) > len(old), listed


def _messages() -> list[int]:
    return [zlib.crc32(each.encode()) for each in messages("default")]


def _files(*patterns: str) -> dict[str, list[object]]:
    paths = (path for pattern in patterns for path in state.HOME.glob(pattern) if path.is_file())
    return {str(path): [hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mode] for path in paths}


def _snapshots() -> list[str]:
    return sorted(each.name for each in state.snapshots_of(state.HOME).glob("state.db-*.gz"))


def _is_active(unit: str) -> bool:
    return state.Host().unit(unit)["ActiveState"] not in ("inactive", "failed")


def _drop_ins_of(unit: str) -> list[str]:
    return state.Host().unit(unit)["DropInPaths"].split()


def _systemctl(*words: str) -> subprocess.CompletedProcess[bytes]:
    manager = ["--user", f"--machine={state.USER}@"] if state.Host().scope == "user" else []
    return subprocess.run(["systemctl", *manager, *words], capture_output=True)


def _drop_in(name: str, settings: str) -> None:
    is_users = state.Host().scope == "user"
    folder = Path(f"/home/{state.USER}/.config/systemd/user" if is_users else "/etc/systemd/system", f"{GATEWAY}.d")
    folder.mkdir(exist_ok=True)
    shutil.chown(folder, state.USER if is_users else "root")
    (folder / f"{name}.conf").write_text(f"[Service]\n{settings}\n")
    _systemctl("daemon-reload").check_returncode()


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
