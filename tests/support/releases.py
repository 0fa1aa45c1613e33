"""Earlier releases, taken from the git history and really run."""

import json
import os
import subprocess
import sys

from testbed.hermes import REPO, hermes_python

COMMITS = {"0.1.0": "6b5d89d", "0.2.0": "20c1033"}


def modules_of(version, built_once):
    """Returns a function that calls a module of that release, as Ansible would."""

    def unpack(folder):
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", COMMITS[version]], cwd=REPO)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)

    release = built_once(f"release-{version}", unpack)

    def call(name, **arguments):
        done = subprocess.run(
            [sys.executable, release / "library" / f"{name}.py"],
            input=json.dumps({"ANSIBLE_MODULE_ARGS": {"hermes_python": str(hermes_python()), **arguments}}),
            env={**os.environ, "PYTHONPATH": str(release / ".collections")},
            capture_output=True,
            text=True,
        )
        assert done.stdout.strip() or done.returncode == -9, done.stderr
        return json.loads(done.stdout or "null")

    return call
