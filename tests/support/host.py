"""This machine as a Hermes host without systemd: a home, a writer as its service, and playbook runs."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import prepare
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed import incident
from testbed.hermes import REPO, TESTBED, hermes_python
from testbed.host_state import incidents_of
from tests.support.stores import column

# Nothing listens on port 1 of this machine.
UNREACHABLE = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": 1}


def wait_for(condition, patience=60):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def ansible(program, *arguments):
    environment = {**os.environ, "ANSIBLE_CONFIG": str(REPO / "ansible.cfg"), "ANSIBLE_NOCOLOR": "1"}
    return subprocess.run(
        [Path(os.environ.get("STATEDB_TEST_ANSIBLE") or Path(sys.executable).parent, program), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=REPO,
        env=environment,
    )


def printed(output):
    """The commands that stand on lines of their own, as a shell reads them."""
    return [shlex.split(line) for line in output.splitlines() if line.lstrip().startswith("ansible-playbook ")]


def play(playbook, hosts, folder, *arguments):
    inventory = folder / "hosts.json"
    shared = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    shared.update(statedb_report_dir=str(folder / "reports"), statedb_settle_seconds=0.5)
    inventory.write_text(json.dumps({"hermes": {"hosts": hosts, "vars": shared}}))
    return ansible("ansible-playbook", "-i", inventory, REPO / "playbooks" / f"{playbook}.yml", *arguments)


class Host:
    def __init__(self, home, *writer_options):
        self.home, self.store = home, home / "state.db"
        self.outside = home.with_name(f"{home.name}-outside")
        self.outside.mkdir()
        self._acks, self._pids = self.outside / "acks", self.outside / "pids"
        self._acks.touch()
        self._pids.touch()
        writer = shlex.join(
            map(
                str, (hermes_python(), TESTBED / "writer.py", "--acks", self._acks, "--interval", 0.05, *writer_options)
            )
        )
        pids = shlex.quote(str(self._pids))
        self.start_command = f"{{ setsid {writer} >/dev/null 2>&1 & echo $! >> {pids}; }}"
        self.stop_command = f'kill "$(tail -n 1 {pids})"'

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in filter(self._is_writer, self.pids):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    @property
    def pids(self):
        """Of each start."""
        return [int(line) for line in self._pids.read_text().split()]

    @property
    def is_running(self):
        return self._is_writer(self.pids[-1])

    @property
    def acked(self):
        return self._acks.read_text().split()

    @property
    def incidents(self):
        # An earlier release kept them in the home, as does a run that cannot link to the usual place.
        roots = (incidents_of(self.home), self.home / "state-db-incidents")
        journals = [path for root in roots for path in root.glob("*/journal.json")]
        return [
            path.parent for path in sorted(journals, key=lambda path: json.loads(path.read_text())["steps"][0]["at"])
        ]

    def damage_unseen(self):
        """Damage that the writer's commits never touch."""
        incident.damage(self.store, tables=["gateway_routing"], trigram_pages=0)

    def start(self, *, commits=True):
        subprocess.run(self.start_command, shell=True, check=True, env={**os.environ, "HERMES_HOME": str(self.home)})
        wait_for(lambda: self.store.with_name("state.db-shm").exists())
        if commits:
            self.wait_for_commits()

    def start_plainly(self):
        """A writer that leaves the journal mode alone, unlike Hermes. Like Hermes, it waits a second for a lock."""
        self.start_command = self.start_command.replace(str(hermes_python()), f"env PATIENCE=1 {sys.executable}")
        subprocess.run(self.start_command, shell=True, check=True, env={**os.environ, "HERMES_HOME": str(self.home)})
        self.wait_for_commits()

    def stop(self):
        subprocess.run(self.stop_command, shell=True, check=True)
        wait_for(lambda: not self._is_writer(self.pids[-1]))

    def wait_for_commits(self):
        """Proves that Hermes runs, and can write."""
        count = len(self.acked)
        wait_for(lambda: len(self.acked) > count + 2)

    def assert_no_commit_lost(self):
        acked = self.acked
        # Through the index, so that damage to other conversations is not in the way.
        stored = column(self.store, "SELECT content FROM messages WHERE session_id = 'testbed-writer'")
        assert acked and len(stored) == len(set(stored)) and not set(acked) - set(stored)

    def assert_healthy(self):
        assert self.prepare()["outcome"] == "healthy"

    def variables(self, **more):
        return {
            "statedb_hermes_home": str(self.home),
            "statedb_hermes_python": str(hermes_python()),
            "statedb_stop_command": self.stop_command,
            "statedb_start_command": self.start_command,
            **more,
        }

    def play(self, playbook, *arguments, **variables):
        return play(playbook, {"one": self.variables(**variables)}, self.outside, *arguments)

    # The engine's two calls, for tests that act between them.

    def prepare(self, **options):
        store, settings = self._arguments(options)
        return prepare.prepare(store, settings, run.resume(store, settings))

    def commit(self, prepared, **options):
        assert prepared["outcome"] == "ready", prepared["msg"]
        store, settings = self._arguments(options)
        return run.commit([(store, prepared["incident"])], settings)[0]

    def recover(self, **options):
        return self.commit(self.prepare(**options), **options)

    def _arguments(self, options):
        controls = Controls((), self.stop_command, self.start_command)
        wanted = Wanted(python=str(options.get("python") or hermes_python()))
        chosen = {name: value for name, value in options.items() if name != "python"}
        settings = Settings(**{"controls": controls, "settle_seconds": 0, "host_name": "one", **chosen})
        return discovery.store_at(str(self.store), wanted), settings

    def _is_writer(self, pid):
        with suppress(OSError):
            return os.fsencode(self._acks) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return False
