"""Processes of real Hermes code that write when a test says so."""

import json
import subprocess

from testbed.hermes import TESTBED, hermes_python
from tests.support.stores import query


class Puppet:
    def __init__(self, home):
        command = [hermes_python(), TESTBED / "puppet.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        self.process = subprocess.Popen(command, env={"HERMES_HOME": str(home)}, **pipes)
        self.process.stdout.readline()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def write(self, session, count, length=40):
        print(session, count, length, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        """Cleanly, with a checkpoint."""
        self.process.stdin.close()
        self.process.stdin = None
        self.process.wait()


def say(host, session="puppet", count=3):
    with Puppet(host.home) as puppet:
        texts = puppet.write(session, count)
        puppet.close()
    return texts


def delete_sidecars(store):
    for suffix in ("-wal", "-shm"):
        store.with_name(store.name + suffix).unlink()


def written(store):
    """The puppets' messages by id."""
    return dict(query(store, "SELECT id, content FROM messages WHERE session_id GLOB 'puppet*' ORDER BY id"))
