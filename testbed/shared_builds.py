"""Lets the tests of one run share what Ansible builds and what the hosts compile.

python -m testbed.shared_builds COMMAND...    runs the command with that
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.hermes import REPO, TESTBED


@contextmanager
def for_this_run() -> Iterator[None]:
    """Sets the environment of this process, unless it is a part of a run that has done so."""
    if "STATEDB_TEST_BYTECODE" in os.environ:
        yield
        return
    # Unbuffered, Python reads a pipelined module from stdin one byte at a time.
    os.environ.pop("PYTHONUNBUFFERED", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    (REPO / ".cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="test-run-", dir=REPO / ".cache") as folder:
        bytecode = Path(folder, "bytecode")
        bytecode.mkdir()
        # Modules also run as other users.
        bytecode.parent.chmod(0o755)
        bytecode.chmod(0o1777)
        os.environ.update(
            STATEDB_TEST_BYTECODE=str(bytecode),
            STATEDB_TEST_PAYLOADS=str(Path(folder, "payloads")),
            ANSIBLE_CALLBACK_PLUGINS=str(TESTBED / "callbacks"),
            # Debian has a sitecustomize of its own, which would hide one in site-packages.
            PYTHONPATH=str(TESTBED / "compile_cache"),
        )
        yield


if __name__ == "__main__":
    with for_this_run():
        sys.exit(subprocess.call(sys.argv[1:]))
