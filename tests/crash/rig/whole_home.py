"""The trials that concern Hermes' own files and a second database, and what must be true after each."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice, history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.files import states
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.unpack import unpack
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.files import planning
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from tests.support.host import Host
from tests.support.own_files import MEMORY, USUAL, FilesHome, tree
from tests.support.snapshots import store_at
from tests.support.stores import column, destroy, query, run_sql

BOARD = "kanban.db"

_NAMED = (MEMORY, ".env", "skills")
_TASKS = "SELECT * FROM tasks NOT INDEXED"


def before_a_restore(host: Host) -> None:
    """A file is to be replaced, one to get its mode back, a folder to come back, and another to go."""
    home = FilesHome(host.home)
    home.save()
    wanted = home.tree()
    shutil.rmtree(home / "skills/garden/prune")
    home.put({MEMORY: "", "skills/new/SKILL.md": "Written since.\n"})
    (home / ".env").chmod(0o644)
    host.expected = {"old": home.tree(), "new": wanted}


def restore(host: Host) -> dict[str, Any]:
    return dict(FilesHome(host.home, {}).restore("latest", *_NAMED))


def before_a_rollback(host: Host) -> None:
    before_a_restore(host)
    assert restore(host)["outcome"] == "recovered"
    FilesHome(host.home, {MEMORY: "An edit after the restore.\n"})
    host.expected = {"old": tree(host.home), "new": host.expected["old"]}


def roll_back(host: Host) -> dict[str, Any]:
    return dict(FilesHome(host.home, {}).roll_back())


def before_a_lost_home(host: Host) -> None:
    home = FilesHome(host.home)
    home.save()
    wanted = home.tree()
    shutil.rmtree(host.home)
    home.put({MEMORY: ""})
    host.expected = {"old": home.tree(), "new": wanted}


def recover(host: Host) -> dict[str, Any]:
    return dict(FilesHome(host.home, {}).recover())


def check_the_files(host: Host, answer: dict[str, Any], *, is_finished: bool) -> None:
    old, new, now, store = host.expected["old"], host.expected["new"], tree(host.home), store_at(host.store)
    assert not Journal.unfinished(store) + Journal.unfinished(store.files), "Hermes seems to be stopped"
    if is_finished or answer.get("outcome") in ("recovered", "healthy"):
        assert now == new and not planning.is_needed(store), answer
    elif answer.get("outcome") == "refused":
        assert now == old, "a refusal has changed the home"
    folders = (Path(each.folder, "replaced") for each in Journal.all(store.files))
    kept = {each.read_bytes() for folder in folders for each in folder.rglob("*") if each.is_file()}
    for name in old.keys() | new.keys():
        was, will_be, found = old.get(name), new.get(name), now.get(name)
        if (was or will_be)[1] is not None:
            assert found in (was, will_be), f"{name} is neither the old file nor the new one"
            assert not was or found == was or was[1] in kept, f"the old {name} is lost"
    if is_finished and not Journal.all(store.files)[-1].kind.undoes:
        roll_back(host)
        assert tree(host.home) == old, "a rollback does not give the old files back"


def before_an_increment(host: Host) -> None:
    home, board = FilesHome(host.home), _with_a_board(host)
    increment(host)
    tasks = query(board, _TASKS)
    home.put({MEMORY: "", "scripts/new.sh": "true\n"})
    run_sql(board, "UPDATE tasks SET title = 'renamed' WHERE rowid < 4")
    now = {**USUAL, MEMORY: "", "scripts/new.sh": "true\n"}
    host.expected = {"files": [USUAL, now], "tasks": [tasks, query(board, _TASKS)], "tree": _but_the_board(host)}


def increment(host: Host) -> dict[str, Any]:
    result = profile.increment(store_at(host.store), Journal.has_installed)
    return {"files": result["files"]["verdict"], "tasks": result["databases"][BOARD]["verdict"]}


def check_the_points(host: Host, answer: dict[str, Any], *, is_finished: bool) -> None:
    """The last point of each is the old state or the new one, and the new one if the increment has said so."""
    store = store_at(host.store)
    with tempfile.TemporaryDirectory() as scratch:
        state, board = states.state_at(store, "latest", scratch), choice.choose(store.database(BOARD), "latest")
        texts = {each.path: state.read(each).decode() for each in state.entries() if each.kind == states.FILE}
        found = {"files": texts, "tasks": query(Path(unpack(board.source, scratch).path), _TASKS)}
    assert not [*state.choice.gaps, *board.gaps]
    for name, last in found.items():
        assert answer.get(name) == "healthy" or not is_finished, answer
        assert last in host.expected[name][answer.get(name) == "healthy" :], f"the last point has other {name}"
    if texts != USUAL:
        assert [each["files"] for each in history.history(store.files)["setbacks"]] == [[MEMORY]]
    assert (
        _but_the_board(host) == host.expected["tree"] and query(host.home / BOARD, _TASKS) == host.expected["tasks"][1]
    )


def before_a_healing(host: Host) -> None:
    board = _with_a_board(host)
    host.expected = {"tasks": query(board, _TASKS)}
    destroy(board, column(board, "SELECT rootpage FROM sqlite_master WHERE name = 'idx_tasks_status'"))
    host.start()


def heal(host: Host) -> dict[str, Any]:
    board = store_at(host.store).database(BOARD)
    settings = Settings(Controls((), host.stop_command, host.start_command), settle_seconds=0)
    prepared = run.begin(board, settings)
    return dict(
        run.commit([(board, prepared["incident"])], settings)[0] if prepared["outcome"] == "ready" else prepared
    )


def check_the_board(host: Host, *, is_finished: bool) -> None:
    with closing(sqlite3.connect(f"{(host.home / BOARD).as_uri()}?mode=ro", uri=True)) as board:
        assert board.execute(_TASKS).fetchall() == host.expected["tasks"], "a task is gone"
        assert not is_finished or board.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def _with_a_board(host: Host) -> Path:
    return Path(shutil.copy(host.home.with_name("board.db"), host.home / BOARD))


def _but_the_board(host: Host) -> dict[str, Any]:
    return {name: each for name, each in tree(host.home).items() if not name.startswith(BOARD)}


# These stop nothing, so they need no writer.
WITHOUT_A_WRITER: dict[str, tuple[Callable[[Host], None], Callable[[Host], Any], Callable[..., None]]] = {
    "home-increment": (before_an_increment, increment, check_the_points),
    "files-restore": (before_a_restore, restore, check_the_files),
    "files-rollback": (before_a_rollback, roll_back, check_the_files),
    "files-lost-home": (before_a_lost_home, recover, check_the_files),
}
