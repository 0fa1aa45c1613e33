"""The steps of Molecule's rebuild scenario on a host. Run there as root, as `python -m testbed.lost_host STEP`."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from testbed import fake_services
from testbed import host_state as state
from testbed.hermes import TESTBED

NOTE = state.RECORDS / "sent.json"
SENT = state.snapshots_of(state.HOME) / "offsite" / "sent.json"
MEMORY = Path("/home/agent/.local/state/statedb/agent/memory.json")
PROGRAM = MEMORY.with_name("statedb.pyz")
PROFILES = ("default", "work")
# A running gateway rewrites some of the other files.
STEADY = (".env", "auth.json", "config.yaml", "SOUL.md", "memories/*", "skills/mine/*", "scripts/*")
BOARD = "plugins/board.db"
INVENTORYS_PASSWORD = "s3cr3t-password"


def furnish() -> None:
    for home in map(state.home, PROFILES):
        for name in ("auth.json", "memories/MEMORY.md", "skills/mine/SKILL.md", "scripts/run.sh"):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text("{}" if name.endswith(".json") else f"# {home} {name}\n")
        (home / "scripts/run.sh").chmod(0o750)
        (home / BOARD).parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(home / BOARD)) as db, db:
            db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE cards (text)")
            db.executemany("INSERT INTO cards VALUES (?)", [(f"{home} {each}",) for each in range(500)])
        tops = ("auth.json", "memories", "skills", "scripts", "plugins")
        subprocess.run(["chown", "-R", "agent:", *(home / name for name in tops)], check=True)


def get_a_store() -> None:
    state.HOME.mkdir(mode=0o700)
    shutil.chown(state.HOME, state.USER, state.USER)
    as_hermes(
        "env", f"HERMES_HOME={state.HOME}", sys.executable, TESTBED / "filler.py", "--sessions=1", "--messages=2"
    ).check_returncode()


def note_what_is_sent() -> None:
    """Cron makes the first upload. The answer comes after that, so only an increment can carry it."""
    wait_for(lambda: len(sent_until()) == len(PROFILES), "the first upload")
    fake_services.say("marmalade")
    wait_for(lambda: any("echo marmalade" in each for each in messages("default")), "the answer to be stored")
    # A message gets its time a moment before it is committed.
    sure_at = time.time() + 5
    time.sleep(5)
    wait_for(lambda: send_now()["state.db"] > sure_at, "the upload of the increment")
    untils = dict(zip(PROFILES, (sent_until()[key] - 5 for key in ("state.db", "profiles/work/state.db"))))
    sent = {each: messages(each, untils[each]) for each in PROFILES}
    NOTE.write_text(json.dumps({"messages": sent, "first": snapshots()[0], "rest": rest()}))
    assert "s3cr3t" not in MEMORY.read_text()


def cannot_forget() -> None:
    first = snapshots()[0]

    def is_forbidden() -> bool:
        """The job's lock could be what refuses, so look for the server's answer. restic would retry for a minute."""
        command = ["restic", "--no-cache", "forget", first]
        with subprocess.Popen(command, env=access(), stderr=subprocess.PIPE, text=True) as forget:
            assert forget.stderr
            answer = any("403" in line for line in forget.stderr)
            forget.send_signal(signal.SIGINT)
        return answer

    wait_for(is_forbidden, "the server to refuse")
    assert first in snapshots()


def opens_only_its_own() -> None:
    """This is the neighbour. Its Hermes user can read the jobs' settings, and reach the other host's repository."""
    assert INVENTORYS_PASSWORD not in MEMORY.with_name("config.json").read_text()
    command = ["restic", "--no-cache", "--no-lock", "cat", "config"]
    own, other = (subprocess.run(command, env=access(each), capture_output=True) for each in ("neighbour", "mortal"))
    assert not own.returncode and other.returncode and b"wrong password" in other.stderr, (own, other)


def access(host: str = "mortal") -> dict[str, str]:
    """Returns the environment for that host's repository, with the secrets that this host has."""
    held = json.loads(MEMORY.with_name("config.json").read_text())["offsite"]
    return {**os.environ, "RESTIC_REPOSITORY": f"{held['repository']}agent@{host}", "RESTIC_PASSWORD": held["password"]}


def restic(*words: str) -> str:
    return subprocess.check_output(["restic", "--no-cache", *words], env=access(), text=True)


def snapshots() -> list[str]:
    return [each["id"] for each in json.loads(restic("snapshots", "--json", "--no-lock"))]


def all_is_back() -> None:
    noted = json.loads(NOTE.read_text())
    sent = noted["messages"]
    assert noted["rest"] == rest() and len(noted["rest"]["files"]) >= 10
    for profile in PROFILES:
        assert len(sent[profile]) >= 400 and not set(sent[profile]) - set(messages(profile))
    assert any("echo marmalade" in each for each in sent["default"])
    assert not subprocess.check_output(["find", state.HOME, "!", "-user", "agent"])
    assert all(state.Host().unit(state.gateway_unit(each))["ActiveState"] == "active" for each in PROFILES)
    fake_services.say("again")
    wait_for(lambda: any("echo again" in each for each in messages("default")), "the answer to be stored")
    wait_for(lambda: len(send_now()) == len(PROFILES), "the new host's first upload")
    # If the old host died during an upload, its lock would keep the workstation out for half an hour.
    restic("unlock", "--remove-all")


def only_old_copies_are_gone() -> None:
    assert json.loads(NOTE.read_text())["first"] not in snapshots()


def rest() -> dict[str, Any]:
    paths = (path for each in PROFILES for pattern in STEADY for path in state.home(each).glob(pattern))
    return {
        "files": {str(path): [hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mode] for path in paths},
        "cards": {each: select(state.home(each) / BOARD, "SELECT text FROM cards") for each in PROFILES},
    }


def messages(profile: str, until: float = 1e11) -> list[str]:
    query = f"SELECT id || ' ' || session_id || ' ' || ifnull(content, '') FROM messages WHERE timestamp <= {until}"
    return select(state.store(profile), query)


def select(path: Path, query: str) -> list[str]:
    """As the Hermes user, so that no sidecar of root's appears."""
    code = "import json, sqlite3, sys; print(json.dumps([*sqlite3.connect(sys.argv[1], 60).execute(sys.argv[2])]))"
    output = subprocess.check_output([sys.executable, "-c", code, path, query], user=state.USER, group=state.USER)
    return [each for (each,) in json.loads(output)]


def as_hermes(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["runuser", "-u", state.USER, "--", *command], stdout=subprocess.PIPE, text=True)


def send_now() -> Any:
    """Spares the wait for cron. It sends nothing if cron's own run is at work."""
    as_hermes(PROGRAM, "run", "increment")
    as_hermes(PROGRAM, "run", "offsite")
    return sent_until()


def sent_until() -> Any:
    """Of the session stores."""
    sent = json.loads(SENT.read_text())["stores"] if SENT.exists() else {}
    return {key: until for key, until in sent.items() if Path(key).name == "state.db"}


def wait_for(condition: Callable[[], Any], what: str) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}: {MEMORY.read_text()}"
        time.sleep(1)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
