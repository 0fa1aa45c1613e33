"""Runs recover.yml on one Molecule host as an operator would, and makes something go wrong while Hermes is down.

outages.py HOST [OUTAGE] -- COMMAND...    prints the playbook's output, and exits with its status
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys

HOME, STOPPING = "/home/agent/.hermes", "/var/lib/testbed/stopping"
INCIDENTS = "/home/agent/.statedb/hermes/default/state-db-incidents"


class Outage:
    def __init__(self, host: str, command: list[str]) -> None:
        self.container, self.command = f"statedb-{host}", command
        self.playbook = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def wait_until(self, test: str) -> None:
        waiting = f"for _ in $(seq 2400); do {{ {test}; }} && exit 0; sleep 0.25; done; exit 1"
        assert not self.on_host(waiting), f"waited in vain for: {test}"

    def on_host(self, script: str) -> int:
        return subprocess.run(["podman", "exec", self.container, "sh", "-c", script], capture_output=True).returncode

    def controller_dies(self) -> int:
        os.killpg(self.playbook.pid, signal.SIGKILL)
        self.playbook.wait()
        self.on_host("pkill -KILL -f '^sshd: (ops|agent)'")
        self.wait_until("! systemctl list-units --state=running --no-legend 'session-*.scope' | grep .")
        self.on_host(f"rm {STOPPING}")
        self.wait_until(f"""grep -q '"outcome": "recovered"' {INCIDENTS}/*/journal.json""")
        return self.again()

    def connection_drops(self) -> int:
        """The sshd above the task that follows the stop is killed."""
        climb = 'while [ "$(ps -o comm= -p $pid)" != sshd ] && [ $pid -gt 1 ]; do pid=$(($(ps -o ppid= -p $pid))); done'
        follower = "pid=$(pgrep -n -f 'python.*AnsiballZ_statedb_incident_inf[o]')"
        self.wait_until(f"{follower} && {{ {climb}; }} && [ $pid -gt 1 ] && kill -KILL $pid")
        self.on_host(f"rm {STOPPING}")
        return self.playbook.wait()

    def host_dies(self) -> int:
        for verb in (["kill", "--signal=KILL"], ["wait"], ["--runtime=runc", "start"]):
            subprocess.run(["podman", *verb, self.container], stdout=subprocess.DEVNULL, check=True)
        assert self.playbook.wait() != 0
        self.wait_until(
            f"rm -f {STOPPING}; systemctl is-active ssh hermes-writer systemd-user-sessions && test -e "
            f"{HOME}/state.db-wal"
        )
        return self.again()

    def disk_fills(self) -> int:
        self.on_host(f"cat /dev/zero > {HOME}/ballast; rm {STOPPING}")
        status = self.playbook.wait()
        self.on_host(f"rm {HOME}/ballast")
        return status

    def again(self) -> int:
        return subprocess.run(self.command, stdin=subprocess.DEVNULL).returncode


def main() -> int:
    at = sys.argv.index("--")
    (host, *outages), command = sys.argv[1:at], sys.argv[at + 1 :]
    outage = Outage(host, command)
    if not outages:
        return outage.playbook.wait()
    outage.wait_until(f"test -e {STOPPING}")
    return getattr(outage, outages[0])()


if __name__ == "__main__":
    sys.exit(main())
