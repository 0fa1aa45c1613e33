"""Each kind of damage in a store that an incident has set aside."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.erasing import folders
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.erasing.task import Task
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Unreadable
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover

from testbed.damage import KINDS
from testbed.scene import Scene
from tests.support.stores import column, query

# STATEDB_SEEDS asks for all.
SOME = ("leaf scrambled", "search schema row repeated", "WAL frame damaged", "WAL of another database")
# Without Hermes, nothing can lend a schema.
BEYOND_REACH = ("WAL of another database", "file of zeros", "first 64 KiB lost")
LONGEST = "SELECT session_id FROM messages GROUP BY 1 ORDER BY count(*) DESC LIMIT 1"


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def own_passages(truth, name):
    """A passage of each of its messages that no other conversation has."""
    texts = {is_own: [] for is_own in (0, 1)}
    with closing(sqlite3.connect(f"{truth.as_uri()}?immutable=1", uri=True)) as db:
        for is_own, text in db.execute("SELECT session_id = ?, CAST(content AS BLOB) FROM messages", (name,)):
            texts[is_own].append(text or b"")
    others = b"".join(texts[0])
    return [each[:80] for each in texts[1] if len(each) >= 80 and each[:80] not in others]


@pytest.mark.parametrize("kind", KINDS if "STATEDB_SEEDS" in os.environ else SOME)
def test_it_loses_the_conversation_and_no_row_that_salvage_could_read_or_else_is_named(either, tmp_path, kind):
    incident, work = tmp_path / "incidents" / "one", tmp_path / "work"
    (incident / "replaced").mkdir(parents=True)
    work.mkdir()
    (incident / "journal.json").write_text(json.dumps({"state": "end"}))
    scene = Scene(either, work, 0)
    KINDS[kind].apply(scene)
    scene.save()
    for path in work.glob("state.db*"):
        (incident / "replaced" / path.name).write_bytes(path.read_bytes())
    (name,) = column(shutil.copy(scene.truth, tmp_path), LONGEST)
    others = f"SELECT id, session_id, CAST(content AS BLOB) FROM messages WHERE session_id != '{name}' ORDER BY id"
    try:
        recover.build([str(scene.store)], [], str(work))
        readable = query(work / recover.BUILT, others)
    except Unreadable:
        readable = None
    passages, before = own_passages(scene.truth, name), all_bytes(incident)
    assert kind == "file of zeros" or any(each in before for each in passages)

    task = Task([name], dry_run=False)
    folders.of_incidents(str(incident.parent), "", task)

    after = all_bytes(incident)
    assert task.swept["rewritten"] or kind in BEYOND_REACH, task.swept
    assert task.swept["not_reached"] or not [each for each in passages if each in after]
    assert query(incident / "replaced" / "state.db", others) == readable if task.swept["rewritten"] else after == before
