"""Processes that hold a file."""

import subprocess
import sys
from contextlib import contextmanager

CONNECTION = "import sqlite3; db = sqlite3.connect(path); db.execute('SELECT count(*) FROM sqlite_master').fetchall()"


@contextmanager
def holding(path, code=CONNECTION, python=sys.executable, **options):
    """A process that has run `code`, and stays until the block ends."""
    script = f"import sys; path = sys.argv[1]\n{code}\nprint(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [python, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    ) as child:
        try:
            assert child.stdout.readline() == b"\n"
            yield child
        finally:
            child.kill()
