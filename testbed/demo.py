"""Replay the incident on a scratch Hermes, recover it with the playbooks, and prove the result."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from testbed import gateway, holders, incident
from testbed.hermes import REPO, TESTBED, hermes_python, write_config

SCRATCH = REPO / ".cache/demo"
HOME = SCRATCH / "hermes"
STORE = HOME / "state.db"
ORIGINAL = SCRATCH / "original.db"


def narrate(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def run(*command: str | Path, expected: int = 0) -> None:
    # HOME too is scratch, so that nothing can come across a real ~/.hermes.
    env = {
        **os.environ,
        "HOME": str(SCRATCH),
        "HERMES_HOME": str(HOME),
        "STATEDB_TEST_HERMES_PYTHON": str(hermes_python()),
    }
    status = subprocess.run(command, cwd=REPO, env=env, stdin=subprocess.DEVNULL).returncode
    if status != expected:
        sys.exit(f"\nThe demo failed: `{' '.join(map(str, command))}` exited with {status}.")


def play(name: str, expected: int = 0) -> None:
    ansible_playbook = Path(sys.executable).with_name("ansible-playbook")
    run(ansible_playbook, "-i", "inventories/demo/hosts.yml", f"playbooks/{name}.yml", expected=expected)


def stage_incident() -> None:
    narrate(f"Hermes writes {incident.SESSIONS} sessions and {incident.MESSAGES:,} messages (half a minute)")
    incident.build(HOME)
    write_config(HOME)
    shutil.copy(STORE, ORIGINAL)
    print(f"{STORE.relative_to(REPO)} has {STORE.stat().st_size / 1e6:.0f} MB.")
    print(f"An older copy beside it lacks the last {incident.MESSAGES - incident.OLDER_MESSAGES} messages.")

    narrate("Overwriting trigram index pages, and the root pages of sessions and gateway_routing")
    incident.damage(STORE)

    narrate("Starting the real gateway, offline, on the damaged store")
    run(hermes_python(), TESTBED / "gateway.py", "start")


def prove_recovery(old_pid: int | None) -> None:
    narrate("Comparing with the store as it was before the damage, column by column")
    run(hermes_python(), TESTBED / "compare.py", ORIGINAL, STORE)

    pid = gateway.running_pid(HOME)
    if pid is None or pid == old_pid:
        sys.exit("The demo failed: the gateway was not started again.")
    held = holders.open_store_files(HOME).get(pid, set())
    if str(STORE) not in held or any(map(holders.is_stale, held)):
        sys.exit(f"The demo failed: the gateway is not on the new store. It holds {sorted(held)}.")
    print(f"The gateway (pid {pid}, before {old_pid}) runs on the new store.")


def main() -> None:
    if sys.platform != "linux":
        sys.exit("The demo recovers the machine it runs on, which must be Linux (WSL2 will do).")
    # The gateway is detached, so it would outlive a demo that these signals simply killed.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    gateway.stop(HOME)
    if SCRATCH.exists():
        shutil.rmtree(SCRATCH)
    try:
        stage_incident()
        old_pid = gateway.running_pid(HOME)
        narrate("playbooks/health.yml: what is wrong?")
        play("health", expected=2)
        narrate("playbooks/recover.yml: mend it")
        play("recover")
        prove_recovery(old_pid)
    finally:
        gateway.stop(HOME)
    narrate(f"Nothing was lost. The gateway is stopped; the files are in {SCRATCH.relative_to(REPO)}.")


if __name__ == "__main__":
    main()
