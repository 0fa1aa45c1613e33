"""Hermes' other databases have a history of their own, from the same code as the store's."""

import os
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import candidates, choice, history, members
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import files

from testbed.host_state import snapshots_of
from tests.support.increments import restored, rows
from tests.support.profile import board
from tests.support.snapshots import store_at, taken
from tests.support.stores import destroy, run_sql, tree

pytestmark = pytest.mark.usefixtures("in_process")

GARDEN = "kanban/boards/garden/kanban.db"


@pytest.fixture
def kanban(chats, built_once):
    return board(built_once, chats.parent / "kanban.db")


def verdicts(home):
    result = profile.increment(store_at(home), lambda _: False)
    assert result["verdict"] == "healthy"
    return {name: each["verdict"] for name, each in result["databases"].items()}


def test_each_gives_back_its_own_rows_and_no_other_s(chats, kanban, built_once):
    home = chats.parent
    garden, plugin = board(built_once, home / GARDEN, 3), home / "plugins/notes/data.sqlite"
    plugin.parent.mkdir(parents=True)
    (plugin.parent / "config.yaml").touch()
    run_sql(plugin, "CREATE TABLE notes (body); INSERT INTO notes VALUES ('one')")
    for unprotected in ("kanban/workspaces/t_1/kanban.db", "browser-profile/History", "kanban.db.bak", "kanban.db.1"):
        board(built_once, home / unprotected, 3)
    shutil.copy(chats, home / "old")
    assert verdicts(home) == dict.fromkeys(("kanban.db", GARDEN, "plugins/notes/data.sqlite"), "healthy")
    run_sql(kanban, "UPDATE tasks SET title = 'done' WHERE title = 'task 7'")
    verdicts(home)
    then, truth = time.time(), {each: rows(each) for each in (kanban, garden, plugin)}
    run_sql(kanban, "DELETE FROM tasks WHERE title = 'done'")
    verdicts(home)
    shutil.rmtree(home / "kanban")

    for number, (path, expected) in enumerate(truth.items()):
        output = home.parent / f"{number}.db"
        assert not to_file.restore(store_at(path), dates.exactly(then), str(output))["gaps"]
        assert rows(output) == expected
    of_garden = points(store_at(garden)).all[-1].source
    for other in (kanban, chats):
        assert of_garden.partition("!")[0] not in candidates.of(store_at(other))
        with pytest.raises(StatedbError, match=f"is no copy of {other.name}"):
            choice.choose(store_at(other), of_garden)


def test_two_homes_can_share_a_named_folder(chats, kanban, built_once, tmp_path):
    other = tmp_path / "other"
    shutil.copy(chats, board(built_once, other / "kanban.db", 3).parent)
    stores = [store_at(each) for each in (chats.parent, other)]
    stores = [each.given(each.wanted._replace(dest=str(tmp_path / "state-db-snapshots"))) for each in stores]
    for each in stores:
        profile.increment(each, lambda _: False)
    for number, each in enumerate(stores):
        to_file.restore(each.database("kanban.db"), "latest", str(tmp_path / f"{number}.db"))
        assert rows(tmp_path / f"{number}.db") == rows(f"{each.folder}/kanban.db")


def test_a_snapshot_that_an_earlier_release_put_among_the_store_s_is_found(chats, kanban):
    path = taken(kanban, snapshots_of(chats.parent))["snapshot"]
    assert choice.choose(store_at(kanban), "latest").source == path and path not in candidates.of(store_at(chats))


def test_the_backups_follow_a_renamed_profile(chats, built_once):
    folder = chats.parent / "profiles/work"
    truth = rows(board(built_once, folder / GARDEN, 3))
    shutil.copy(chats, folder)
    verdicts(folder)
    folder = folder.rename(folder.with_name("job"))
    assert verdicts(folder) == {GARDEN: "healthy"} and len(points(store_at(folder / GARDEN)).chains) == 1
    assert rows(restored(folder / GARDEN, "latest")[0]) == truth


@pytest.mark.parametrize("fate", ["deleted", "made anew", "made anew in place"])
def test_a_loss_is_a_wipe_until_it_is_accepted(chats, kanban, built_once, fate):
    home, truth = chats.parent, rows(kanban)
    verdicts(home)
    if fate != "made anew in place":
        kanban.unlink()
    if fate != "deleted":
        board(built_once, kanban, 3)
    assert verdicts(home) == {"kanban.db": "wiped"}
    if fate != "deleted":
        # Its counters overtake those of the old board.
        for _ in range(60):
            run_sql(kanban, "INSERT INTO task_events (task_id, kind, created_at) VALUES ('t', 'made', 1)")
    assert verdicts(home) == {"kanban.db": "wiped"} and rows(restored(kanban, "latest")[0]) == truth

    profile.snapshot(store_at(home), accept=True)
    assert verdicts(home) == ({} if fate == "deleted" else {"kanban.db": "healthy"})
    if fate == "deleted":
        board(built_once, kanban, 3)
        assert verdicts(home) == {"kanban.db": "healthy"}
        kanban.unlink()
        assert verdicts(home) == {"kanban.db": "wiped"}


@pytest.mark.parametrize("fate", ["deleted", "emptied"])
def test_a_plugin_s_small_database_is_missed_though_the_new_one_has_its_inode(chats, fate):
    name, notes = "plugins/notes/state.db", "CREATE TABLE notes (body); INSERT INTO notes VALUES ('{}')"
    home, plugin = chats.parent, chats.parent / name
    plugin.parent.mkdir(parents=True)
    run_sql(plugin, notes.format("one"))
    assert verdicts(home) == {name: "healthy"}
    assert (store_at(plugin).folder, store_at(plugin).name) == (str(home), name)
    assert store_at(plugin.with_name("other.db")).name == "plugins/notes/other.db"
    run_sql(plugin, "UPDATE notes SET body = 'two'")
    assert verdicts(home) == {name: "healthy"}
    if fate == "emptied":
        plugin.write_bytes(b"")
        assert verdicts(home) == {name: "wiped"}
    else:
        if not files.generation(str(plugin)):
            os.link(plugin, home.parent / "kept")  # on such a filesystem, only another inode shows it
        plugin.unlink()
    run_sql(plugin, notes.format("three") + "; UPDATE notes SET body = 'four'")
    assert verdicts(home) == {name: "wiped"}


def test_what_a_program_does_to_its_own_database_is_no_wipe(chats, kanban):
    verdicts(chats.parent)
    changes = (
        "ALTER TABLE tasks ADD colour",
        "UPDATE tasks SET title = 'x'",
        "ALTER TABLE task_events RENAME TO events",
        "DELETE FROM tasks; DELETE FROM events",
    )
    for change in changes:
        run_sql(kanban, f"{change}; VACUUM")
        assert verdicts(chats.parent) == {"kanban.db": "healthy"}
        assert rows(restored(kanban, "latest")[0]) == rows(kanban) and not history.history(store_at(kanban))["setbacks"]


def test_an_older_copy_in_its_place_is_a_setback(chats, kanban, tmp_path):
    older = shutil.copy(kanban, tmp_path / "older.db")
    run_sql(kanban, "INSERT INTO task_events (task_id, kind, created_at) VALUES ('t', 'made', 1)")
    verdicts(chats.parent)
    shutil.copy(older, kanban)
    said = profile.increment(store_at(chats), lambda _: False)["databases"]["kanban.db"]["went_back"]
    assert "the ids of task_events have fallen" in said and "statedb_files=kanban.db" in said


def test_a_board_that_hermes_has_archived_is_not_missed(chats, built_once):
    home = chats.parent
    board(built_once, home / GARDEN)
    verdicts(home)
    (home / "kanban/boards/_archived").mkdir()
    (home / GARDEN).parent.rename(home / "kanban/boards/_archived/garden-1790000000")
    assert verdicts(home) == {}
    board(built_once, home / GARDEN, 3)
    assert verdicts(home) == {GARDEN: "healthy"}
    (home / GARDEN).unlink()
    assert verdicts(home) == {GARDEN: "wiped"}


def test_a_damaged_one_holds_up_no_other(chats, kanban):
    destroy(kanban, tree(kanban, "tasks").leaves)
    result = profile.snapshot(store_at(chats), label="before")
    assert result["changed"] and "kanban.db got no snapshot" in result["problems"][0]
    assert verdicts(chats.parent) == {"kanban.db": "damaged"}
    assert [each.name for each in members.databases(store_at(chats), ignored=["kanban*"])] == []


def test_a_label_pins_and_unpins_them_all(chats, kanban):
    store = store_at(chats)
    profile.snapshot(store, label="before")
    everything = (store, store.files, store.database("kanban.db"))
    assert [sum(bool(one.get("pinned")) for one in points(each).manifests) for each in everything] == [1, 1, 1]
    profile.unpin(store, "before")
    assert not [one for each in everything for one in points(each).manifests if one.get("pinned")]


def test_an_operator_s_folder_named_databases_is_no_database_s(chats, tmp_path):
    path = taken(chats, tmp_path / "databases/hermes")["snapshot"]
    assert choice.choose(store_at(chats), path).source == path
