"""Three everyday accidents on a Molecule host whose watchdogs run from cron. Run there as root, as
`python -m testbed.accidents_host STEP`."""

from __future__ import annotations

import json
import math
import shlex
import sys
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from testbed import compare, fake_services, pages
from testbed import host_state as state
from testbed.watched_host import FILES, FOLDER, as_hermes, between_ticks, job, memory, messages, run, wait_for

BOARD, MEMORY = state.HOME / "kanban.db", state.HOME / "memories" / "MEMORY.md"
MOMENT, BEFORE = state.RECORDS / "moment", state.RECORDS / "before-the-accidents.json"
_OWN_FILES = ("config.yaml", "SOUL.md", ".env", "memories/*.md", "skills/**/*.md")
_MEMORIES = "from tools.memory_tool import MemoryStore; memory = MemoryStore(); memory.load_from_disk()"
_TASKS = "from hermes_cli import kanban_db; board = kanban_db.connect()"


def the_agent_works() -> None:
    """Only cron saves this work."""
    as_hermes(f"{_MEMORIES}; assert memory.add('memory', 'The ladder is in the shed.')['success']")
    task = "kanban_db.create_task(board, title=f'chore {n}', body='water the garden ' * 30, initial_status='blocked')"
    # Otherwise the gateway promotes them at some tick, perhaps between the last increment and the damage.
    settle = "kanban_db.recompute_ready(board); board.execute('PRAGMA wal_checkpoint(TRUNCATE)')"
    as_hermes(f"{_TASKS}; [{task} for n in range(40)]; {settle}")
    as_hermes("db.create_session('holiday', 'cli'); db.append_message('holiday', 'user', 'Book the ferry')")
    now = time.time()
    wait_for(lambda: min(_increments()) > now, "cron to save the store, the board and the files")
    moment = math.ceil(time.time())
    MOMENT.write_text(datetime.fromtimestamp(moment, timezone.utc).isoformat())
    wait_for(lambda: time.time() > moment + 1, "that second to pass")


def three_accidents_happen() -> None:
    """The later note about the user must survive the restore of the other memory file."""
    as_hermes(f"{_MEMORIES}; assert memory.add('user', 'She likes plums.')['success']")
    record = {"files": _files(), "tasks": _tasks(), "messages": messages("1"), "starts": _starts()}
    BEFORE.write_text(json.dumps(record))
    with between_ticks():
        MEMORY.write_text("I know nothing.\n")
        as_hermes("assert db.delete_session('holiday')")
        _destroy_some_tasks()


def the_memory_is_back_and_hermes_was_not_stopped() -> None:
    assert _files() == _before()["files"] and _starts() == _before()["starts"]


def the_conversation_is_found_and_restored() -> None:
    listed = json.loads(_as_agent(FOLDER / "statedb.pyz", "find", state.HOME, "--deleted", "--json"))
    (found,) = (each for each in listed["conversations"] if each["id"] == "holiday")
    _as_agent(*shlex.split(found["restore"]))


def all_is_as_it_was() -> None:
    before, now = _before(), messages("1")
    assert _files() == before["files"] and _tasks() == before["tasks"] and len(before["tasks"]) == 40
    assert set(before["messages"]) <= set(now) and len(set(now)) == len(now) and messages("session_id = 'holiday'")
    # One stop for the board, and one for the conversation.
    assert _starts() == before["starts"] + 2
    assert "compass" in fake_services.say("Remember compass")


def _increments() -> list[float]:
    others = memory()["profiles"]["default"].get("others", {})
    records = [others.get(name, {}).get("jobs", {}).get("increment", {}) for name in (BOARD.name, FILES)]
    return [each.get("succeeded", 0) for each in (job("increment"), *records)]


def _destroy_some_tasks() -> None:
    with compare.private_copy(BOARD) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'tasks'").fetchone()
    as_hermes(f"{_TASKS}\nwhile board.execute('PRAGMA wal_checkpoint(TRUNCATE)').fetchone()[0]: pass\nboard.close()")
    with BOARD.open("r+b") as file:
        leaf = pages.read_tree(file, size, root).leaves[1]
        file.seek((leaf - 1) * size)
        file.write(bytes(size))


def _tasks() -> list[str]:
    with compare.private_copy(BOARD) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return list(map(repr, db.execute("SELECT id, title, body FROM tasks ORDER BY id")))


def _files() -> dict[str, list[object]]:
    found = (path for pattern in _OWN_FILES for path in state.HOME.glob(pattern))
    return {str(path): [path.owner(), path.stat().st_mode, path.read_text(errors="replace")] for path in found}


def _starts() -> int:
    return state.starts(state.gateway_unit("default"))


def _before() -> Any:
    return json.loads(BEFORE.read_text())


def _as_agent(*command: str | Path) -> str:
    return run("runuser", "-u", state.USER, "--", *command)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
