"""The playbooks on 25 containers over SSH, against a playbook of one ping."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import Cost, compare, medians, row, run
from benchmarks.stores import Stores
from testbed import podman
from testbed.hermes import REPO, fill, write_config
from tests.support.host import wait_for

HOSTS = 25

_PING = [{"hosts": "hermes", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
_SET_UP = "cp -r /seed /home/agent/.hermes && chown -R agent: /home/agent/.hermes && systemctl is-system-running --wait"


def sweep(stores: Stores) -> None:
    folder = stores.scratch / "fleet"
    with containers(folder) as inventory:
        (folder / "ping.json").write_text(json.dumps(_PING))

        def playbook(name: str | Path, *arguments: str) -> Callable[[Path], Cost]:
            command = [Path(sys.executable).with_name("ansible-playbook"), "-i", inventory, name, *arguments]
            environment = {**os.environ, "ANSIBLE_CONFIG": str(REPO / "ansible.cfg"), "PWD": str(folder)}
            return lambda _: run(command, cwd=folder, env=environment)

        health, watchdogs = playbook("hermes_ops.statedb.health"), playbook("hermes_ops.statedb.watchdogs")
        with_sudo = playbook("hermes_ops.statedb.health", "-e", "ansible_user=ops")
        recover = playbook("hermes_ops.statedb.recover")
        ping, checked, as_ops, planned = medians(3, folder, playbook(folder / "ping.json"), health, with_sudo, recover)
        compare(f"`health.yml`, {HOSTS} containers", "one `ping`", ping.seconds, checked.seconds, 3)
        compare("The same, where the login needs sudo", "one `ping`", ping.seconds, as_ops.seconds, None)
        compare("`recover.yml`, all of them healthy", "`health.yml`", checked.seconds, planned.seconds, 1.5)
        watchdogs(folder)
        again, unchanged = medians(3, folder, playbook(folder / "ping.json"), watchdogs)
        compare("`watchdogs.yml`, nothing to change", "one `ping`", again.seconds, unchanged.seconds, 8)
    for name, cost, its_ping in (("health", checked, ping), ("watchdogs", unchanged, again)):
        work, baseline = f"`{name}.yml`, the workstation's CPU for a host", f"one `ping`: {its_ping.cpu / HOSTS:.2f} s"
        row(work, baseline, f"{cost.cpu / HOSTS:.2f} s", cost.cpu / its_ping.cpu, "", None)


@contextmanager
def containers(folder: Path) -> Iterator[Path]:
    """Yields their inventory. Each has systemd, cron and a store of 400 messages that nothing holds."""
    fill(folder / "seed", sessions=10, messages=400)
    write_config(folder / "seed")
    key, names = folder / "key", [f"statedb-bench-{os.getpid()}-{number}" for number in range(HOSTS)]
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    try:
        hosts = {f"agent-{number}": {"ansible_port": _start(name, folder)} for number, name in enumerate(names)}
        for name in names:
            wait_for(lambda name=name: _podman("exec", name, "test", "-S", "/run/systemd/private") is not None)
            _podman("exec", name, "sh", "-c", _SET_UP)
        login = {
            "ansible_host": "127.0.0.1",
            "ansible_user": "agent",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_host_key_checking": False,
            "ansible_ssh_private_key_file": str(key),
            "ansible_ssh_args": "-o ControlMaster=auto -o ControlPersist=10m -o UserKnownHostsFile=/dev/null",
        }
        (folder / "hosts.json").write_text(json.dumps({"hermes": {"hosts": hosts, "vars": login}}))
        yield folder / "hosts.json"
    finally:
        _podman("rm", "--force", "--time=0", "--ignore", *names)


def _start(name: str, folder: Path) -> int:
    volumes = [f"--volume={folder}/key.pub:/etc/ssh/operator.pub:ro", f"--volume={folder}/seed:/seed:ro"]
    rights = ["--systemd=always", "--cap-add=SYS_PTRACE,SYS_ADMIN", "--cgroupns=private", "--dns=none"]
    command = podman.run("--detach", f"--name={name}", "--publish=127.0.0.1::22", *rights, *volumes)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return int(str(_podman("port", name, "22")).rpartition(":")[2])


def _podman(*words: str) -> str | None:
    done = subprocess.run(["podman", *words], capture_output=True, text=True)
    return None if done.returncode else done.stdout
