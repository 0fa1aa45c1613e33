"""Builds the shim, and runs trials in a process that has it preloaded."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from testbed.hermes import REPO, fill
from tests.support.own_files import in_hermes

OPERATIONS = (
    *("snapshot", "recover", "rollback", "deleted-wal", "increment", "first-increment"),
    *("increment-setback", "increment-altered", "retention"),
    *("backups-out", "backups-out-across", "recover-across"),
    *("archive", "restore-archived", "erase"),
    *("upgrade", "upgrade-fails", "upgrade-back"),
    *("home-increment", "files-restore", "files-rollback", "files-lost-home", "board-heal"),
)
FAULTS = ("kill", "ENOSPC", "EIO")

_TASKS = """
from hermes_cli import kanban_db
board = kanban_db.connect()
for number in range(20):
    kanban_db.create_task(board, title=f"task {number}")
board.close()
"""


class Harness:
    program = "tests.crash.rig.trials"

    def __init__(self, folder: Path, *, with_hermes: bool = True, like: Harness | None = None) -> None:
        """Without Hermes, a plain interpreter does its part and its writer's, which is several times quicker. One
        that is `like` another has the very same store."""
        folder.mkdir(exist_ok=True)
        if like:
            shutil.copytree(like.home.with_name("seed"), folder / "seed")
            shutil.copy(like.home.with_name("board.db"), folder)
        else:
            fill(folder / "seed", sessions=3, messages=20)
            in_hermes(folder / "board", _TASKS)
            shutil.copy(folder / "board" / "kanban.db", folder / "board.db")
        shutil.copy(folder / "seed" / "state.db", folder / "original.db")
        shim, self.home = folder / "shim.so", folder / "home"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-O1", "-o", shim, Path(__file__).with_name("shim.c"), "-ldl"], check=True
        )
        (folder / "state").write_bytes(bytes(1024))
        self._across = tempfile.TemporaryDirectory(dir="/dev/shm")
        variables = {
            "LD_PRELOAD": shim,
            "CRASH_STATE": folder / "state",
            "CRASH_STEPS": folder / "steps",
            "CRASH_BELOW": self.home,
            "CRASH_BESIDE": folder / ".statedb",
            "CRASH_ACROSS": Path(self._across.name, "place"),
        }
        if not with_hermes:
            variables["STATEDB_TEST_HERMES_PYTHON"] = Path(sys.executable).resolve()
        self._process = subprocess.Popen(
            [sys.executable, "-m", self.program, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=REPO,
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        )

    def __enter__(self) -> Harness:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._across.cleanup()

    def trial(self, operation: str, step: int = 0, fault: str = "kill") -> dict[str, Any]:
        """The `steps` that were begun, as call, path and source, and the `problem` or None."""
        return self._ask(operation, step, fault)

    def _ask(self, *words: object) -> dict[str, Any]:
        print(*words, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())
