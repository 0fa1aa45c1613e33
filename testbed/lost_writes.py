"""Set some of a store's changed pages back, as lost writes do, and judge the recovery with SQLite alone."""

from __future__ import annotations

import random
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from testbed import judge
from testbed.history import History
from testbed.scene import Scene

SHARES = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)


def continued(history: History, folder: Path, seed: int) -> History:
    """Go on from a history's newest state, whose free pages hold deleted rows, with random writes like Hermes' own."""
    later, rng = History(folder), random.Random(seed)
    later.newest.parent.mkdir(parents=True)
    for copy in (later.older, later.newest):
        shutil.copy(history.newest, copy)
    with closing(sqlite3.connect(later.newest, isolation_level=None)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF")
        childless = "SELECT id FROM sessions EXCEPT SELECT parent_session_id FROM sessions"
        for step in range(rng.choice((2, 6, 14))):
            session = rng.choice(db.execute(childless).fetchall())[0]
            action = rng.choice(("begin", "begin", "go on", "go on", "delete", "rewrite", "rewind", "note"))
            if action == "begin":
                session = f"later-{step}"
                db.execute(
                    "INSERT INTO sessions (id, source, started_at) SELECT ?, 'cli', max(timestamp) + 1 FROM messages",
                    (session,),
                )
            if action in ("delete", "rewrite"):
                db.execute("DELETE FROM messages WHERE session_id = ?", (session,))
                db.execute("UPDATE sessions SET message_count = 0 WHERE id = ?", (session,))
            if action == "delete":
                db.execute("DELETE FROM session_model_usage WHERE session_id = ?", (session,))
                db.execute("DELETE FROM sessions WHERE id = ?", (session,))
            elif action == "rewind":
                db.execute("UPDATE messages SET active = 0 WHERE session_id = ? AND id % 3 = 0", (session,))
            elif action == "note":
                notes = [(f"later note {step} {at}",) for at in range(120)]
                db.executemany('INSERT INTO "plugin notes" ("order", weight) VALUES (?, 1.5)', notes)
            else:
                _talk(db, session, rng)
    return later


def _talk(db: sqlite3.Connection, session: str, rng: random.Random) -> None:
    for _ in range(rng.choice((2, 10, 30))):
        text = " ".join(f"word{rng.randrange(500)}" for _ in range(rng.choice((5, 40, 40, 120, 700))))
        db.execute(
            "INSERT INTO messages (session_id, role, content, timestamp) "
            "SELECT ?, 'user', ?, max(max(timestamp), (SELECT max(started_at) FROM sessions)) + 1 FROM messages",
            (session, text),
        )
        db.execute("UPDATE sessions SET message_count = message_count + 1 WHERE id = ?", (session,))


def changed_pages(scene: Scene) -> list[int]:
    numbers = range(1, len(scene.pristine) // scene.page_size + 1)
    return [number for number in numbers if scene.page(number) != scene.page(number, scene.older_image)]


def set_back(scene: Scene, numbers: Iterable[int]) -> None:
    """A page that the older file did not have yet reads as zeros."""
    for number in numbers:
        scene.put(number, scene.page(number, scene.older_image) or bytes(scene.page_size))


def random_share(scene: Scene) -> None:
    """Of all changed pages alike, or with a share of its own for each tree, which is often none or all."""
    rng = scene.rng
    owners = {page: name for name in scene.roots for page in scene.tree(name).pages}
    share = rng.choice(SHARES)
    shares = dict.fromkeys((*scene.roots, None), share)
    if rng.random() < 0.5:
        shares = {name: rng.choice((0, 1, 1, share)) for name in shares}
    spares_new_pages = rng.random() < 0.3
    changed = [page for page in changed_pages(scene) if not spares_new_pages or scene.page(page, scene.older_image)]
    set_back(scene, [page for page in changed if rng.random() < shares[owners.get(page)]])


def has_trace(scene: Scene) -> bool:
    """Whether a page was written that holds one of the later messages, in the table or in search."""
    before = _last_older_id(scene)
    names = [name for name in scene.roots if name == "messages" or name.endswith(("_docsize", "_content"))]
    pages = {extents[0][0] for name in names for rowid, extents in scene.tree(name).rows.items() if rowid > before}
    return any(_was_written(scene, page) for page in pages)


def complaints(scene: Scene, found: dict[str, judge.Rows], report: dict[str, Any]) -> Iterator[str]:
    """What the recovery dropped, hid or brought back."""
    past, truths, is_traced = judge.read_rows(scene.history.older), judge.read_rows(scene.truth), has_trace(scene)
    for table, truth in truths.items():
        account, output, before = report["tables"][table], found[table], past.get(table, {})
        partial, lost = (judge.keys(account, f"{name}_keys") for name in ("partial", "lost"))
        for key, (rowid, row) in truth.items():
            if table == "state_meta" and key[0].startswith("fts_"):
                continue
            got, earlier = output.get(key, (0, None))[1], before.get(key, (0, None))[1]
            # Of two versions of a row, nothing may say which is the later. Then the row is to be marked.
            if scene.survives(table, rowid) and got != row and not (got and got == earlier and key in partial):
                if is_traced or not report["complete"]:
                    yield f"{table} {key} survives, and was {'altered' if got else 'not saved'}"
            elif got and got not in (row, earlier) and key not in partial:
                yield f"{table} {key} is altered, and passes as exact"
            elif not got and key not in lost and not account["more_may_be_lost"] and is_traced:
                yield f"{table} {key} is lost, and the report does not say so"
    witnesses = [name for name in scene.roots if "sessions" in name or name == "messages_fts_docsize"]
    is_provable = all(_was_written(scene, page) for name in witnesses for page in scene.tree(name).pages)
    uncertain = judge.keys(report["tables"]["messages"], "uncertain_keys")
    for key in found["messages"].keys() - truths["messages"].keys():
        session = found["messages"][key][1]["session_id"][1]
        if key not in past["messages"] and key[0] <= _last_older_id(scene):
            if key not in uncertain or (session,) not in past["sessions"]:
                yield f"message {key} is back, though it was deleted before any write was lost"
        elif is_provable and is_traced and (session,) in past["sessions"].keys() - truths["sessions"].keys():
            yield f"message {key} is back, though the sessions and search show that its conversation was deleted"
        elif is_traced and key not in uncertain and report["complete"]:
            yield f"message {key} is back from deletion, and the report calls the result complete"


def _last_older_id(scene: Scene) -> int:
    with closing(sqlite3.connect(f"{scene.history.older.as_uri()}?immutable=1", uri=True)) as db:
        return int(db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'messages'").fetchone()[0])


def _was_written(scene: Scene, page: int) -> bool:
    return scene.page(page, scene.image) == scene.page(page)
