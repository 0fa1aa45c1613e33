"""Earlier releases, taken from the git history and really run."""

import json
import os
import subprocess
import sys
import time

from testbed.hermes import REPO, hermes_python

COMMITS = {"0.1.0": "6b5d89d", "0.2.0": "20c1033"}

# A worker would have the real clock, so its work is done here. This SQLite is Hermes' own.
_AT_ANOTHER_TIME = """
import datetime, json, sys, time

real, shift = time.time, float(sys.argv[1])
time.time = lambda: real() + shift

class Shifted(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)

datetime.datetime = Shifted

from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import runtime, selftest

selftest.has_hermes = lambda: True
runtime.Runtime.call = lambda _, work, /, *given, **named: json.loads(json.dumps(work(*given, **named)))
sys.exit(main.main(sys.argv[2:]))
"""


def modules_of(version, built_once):
    """Returns a function that calls a module of that release, as Ansible would."""
    release = _unpacked(version, built_once)

    folder = os.environ.get("STATEDB_TEST_ANSIBLE")  # the oldest Python cannot have Ansible
    with_ansible = f"{folder}/python" if folder else sys.executable

    def call(name, **arguments):
        given = json.dumps({"ANSIBLE_MODULE_ARGS": {"hermes_python": str(hermes_python()), **arguments}})
        return _answer(release, [release / "library" / f"{name}.py"], given, with_ansible)

    return call


def command_of(version, built_once):
    """Returns a function that runs that release's statedb command with the clock `at` some time."""
    release = _unpacked(version, built_once)

    def call(*words, at):
        options = ("--json", "--hermes-python", hermes_python())
        return _answer(release, ["-c", _AT_ANOTHER_TIME, str(at - time.time()), *words, *options], "")

    return call


def _unpacked(version, built_once):
    def unpack(folder):
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", COMMITS[version]], cwd=REPO)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)

    return built_once(f"release-{version}", unpack)


def _answer(release, arguments, given, python=sys.executable):
    done = subprocess.run(
        [python, *arguments],
        input=given,
        env={**os.environ, "PYTHONPATH": str(release / ".collections")},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() or done.returncode == -9, done.stderr
    return json.loads(done.stdout or "null")
