"""Start or stop the real gateway of $HERMES_HOME without a service manager.

Run it with Hermes' interpreter.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_SECONDS = 90


def running_pid(home: Path) -> int | None:
    """Return the pid of the gateway that this script started, if that very process still runs."""
    try:
        pid, born = (home / "testbed-gateway.pid").read_text().split()
    except FileNotFoundError:
        return None
    return int(pid) if _birth(int(pid)) == born else None


def start(home: Path, python: str) -> None:
    if running_pid(home):
        return
    # The gateway rewrites the systemd unit it finds under $HOME and picks up keys from its
    # environment, so it gets neither of the real user's.
    user_home = home / "testbed-user-home"
    user_home.mkdir(exist_ok=True)
    env = {"HERMES_HOME": str(home), "HOME": str(user_home), "PATH": os.defpath, "LANG": "C.UTF-8"}
    env["AWS_EC2_METADATA_DISABLED"] = "true"  # without a key, Hermes would ask a cloud's metadata address for one
    log_path = home / "testbed-gateway.log"
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            [python, "-m", "hermes_cli.main", "gateway", "run"],
            cwd=home,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (home / "testbed-gateway.pid").write_text(f"{process.pid} {_birth(process.pid)}\n")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not _reports_running(home, process.pid):
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            sys.exit(f"The gateway did not start. See {log_path}.")
        time.sleep(0.1)


def stop(home: Path) -> None:
    pid = running_pid(home)
    if pid is None:
        return
    os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while running_pid(home):
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
            sys.exit(f"The gateway (pid {pid}) ignored SIGTERM and was killed.")
        time.sleep(0.05)


def _birth(pid: int) -> str | None:
    """Return a live process's start time, which tells it from a later one with the same pid."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, started = fields[0], fields[17], fields[19]
    # A zombie's other threads may still hold its files.
    return None if state == "Z" and threads == "1" else started


def _reports_running(home: Path, pid: int) -> bool:
    try:
        state = json.loads((home / "gateway_state.json").read_text())
    except (FileNotFoundError, ValueError):
        return False
    return (state.get("pid"), state.get("gateway_state")) == (pid, "running")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("start", "stop"))
    args = parser.parse_args()
    if not os.environ.get("HERMES_HOME"):
        parser.error("set HERMES_HOME: this script never falls back on a real home")
    home = Path(os.environ["HERMES_HOME"]).resolve()
    if args.action == "start":
        start(home, sys.executable)
    else:
        stop(home)


if __name__ == "__main__":
    main()
