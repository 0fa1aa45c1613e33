"""Boards and memory stores that Hermes' own code has made. Each has a twin with other rows under the same ids."""

import os
import shutil
import subprocess

from testbed.hermes import hermes_python
from tests.support.stores import column, query

_FILL = """
import sys
from pathlib import Path
from hermes_cli import kanban_db as kanban
from plugins.memory.holographic.store import MemoryStore

for word, count in (("garden", 60), ("kitchen", 4)):
    board = kanban.connect(Path(sys.argv[1], f"{word}-kanban.db"))
    for number in range(count):
        task = kanban.create_task(board, title=f"{word} {number}", body=f"see to the {word} " * 20, assignee="default")
        kanban.add_comment(board, task, "me", f"about {word} {number}")
        if number < 3:
            kanban.claim_task(board, task)
            kanban.add_notify_sub(board, task_id=task, platform="irc", chat_id="me")
            latest = "(SELECT max(id) FROM task_events)"
            board.execute(f"UPDATE kanban_notify_subs SET last_event_id = {latest} WHERE task_id = ?", (task,))
    board.close()
    memory = MemoryStore(Path(sys.argv[1], f"{word}-memory_store.db"), hrr_dim=16)
    for number in range(count):
        memory.add_fact(f'the {word} has "{word} thing {number}" in it')
    memory.add_fact('both know "one fact"', tags=word)
    memory.close()
"""


def made(built_once, word, target):
    """`word` is garden, or kitchen for the small one. The target's name says which kind of database is meant."""

    def build(folder):
        folder.mkdir()
        environment = {**os.environ, "HERMES_HOME": str(folder / "home")}
        subprocess.run([hermes_python(), "-c", _FILL, folder], env=environment, check=True)

    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(built_once("other-databases", build) / f"{word}-{target.name}", target)


def rows(path):
    names = column(path, "SELECT name FROM sqlite_master WHERE rootpage AND type = 'table' AND name NOT LIKE '%_fts_%'")
    return {
        name: sorted(query(path, f'SELECT * FROM "{name}"'), key=repr) for name in names if name != "sqlite_sequence"
    }
