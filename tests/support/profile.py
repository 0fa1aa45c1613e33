"""A profile with more than its store: Hermes' own files, and a board that Hermes has made."""

import json
import os
import shutil
import subprocess

from testbed.hermes import hermes_python

MEMORY, JOBS = "memories/MEMORY.md", "cron/jobs.json"
_BOARD = """
import sys
from hermes_cli import kanban_db
connection = kanban_db.connect()
for number in range(int(sys.argv[1])):
    kanban_db.create_task(connection, title=f"task {number}")
connection.close()
"""


def put(home, files):
    """None deletes a file."""
    for name, content in files.items():
        path = home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def jobs(count):
    return json.dumps({"jobs": [{"id": f"job{number}", "name": f"report {number}"} for number in range(count)]})


def board(built_once, target, tasks=30):
    def build(folder):
        folder.mkdir()
        environment = {**os.environ, "HERMES_HOME": str(folder)}
        subprocess.run([hermes_python(), "-c", _BOARD, str(tasks)], env=environment, check=True)

    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(built_once(f"board-of-{tasks}", build) / "kanban.db", target)


def tree_of(top):
    """Each file's mode and content, by its path below `top`."""
    found = (each for each in top.rglob("*") if each.is_file())
    return {str(each.relative_to(top)): (each.stat().st_mode & 0o7777, each.read_bytes()) for each in found}
