"""Hermes' other databases and its own files go off the host with each upload, and come back from there."""

import gzip
import json
import os
import shutil
import time
from datetime import datetime, timedelta, timezone

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill, profile, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing, members
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.files import states
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.history import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import fetch
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe

from testbed.hermes import fill
from testbed.host_state import snapshots_of
from tests.support import releases
from tests.support.conversations import said
from tests.support.offsite import files_in, make_database, put
from tests.support.stores import column, run_sql

pytestmark = pytest.mark.root

CARDS = "SELECT count(*) FROM cards"


def board(path, cards=50):
    with make_database(path, cards):
        return path


def tick(offsite, *excluded):
    """What the jobs do between two hourly copies."""
    profile.increment(offsite.store(), lambda _: False)
    result = send.send(offsite.store(), {"state.db": offsite.store()}, excluded, every=10**10)
    assert not result["problems"]
    return result


def cron_jobs(*names):
    due = (datetime.now(timezone.utc) - timedelta(seconds=30)).isoformat()
    once = {"schedule": {"kind": "once", "run_at": due}, "next_run_at": due, "repeat": {"times": 1, "completed": 0}}
    return json.dumps({"jobs": [{"id": name, "name": name, **once} for name in names]})


def test_a_rebuild_has_what_changed_since_the_hourly_copy(offsite, tmp_path):
    home, kanban = offsite.home, board(offsite.home / "kanban.db")
    first = ("memories/MEMORY.md", "skills/old/SKILL.md", "skills/kept/.git/HEAD", "scripts/a", "hooks/b", "SOUL.md")
    put(home, {**dict.fromkeys((*first, "workspace/notes.md"), "first"), "cron/jobs.json": cron_jobs("rent", "tax")})
    put(home, {"skills/v1/SKILL.md": "one", "skills/v2/SKILL.md": "two"})
    put(tmp_path, {"dotfiles/env": "first"})
    for name, target in {"skills/now": "v1", "NOTES.md": "workspace/notes.md", ".env": "../dotfiles/env"}.items():
        (home / name).symlink_to(target)
    offsite.back_up()
    run_sql(kanban, "DELETE FROM cards WHERE id > 20")
    put(home, {"memories/MEMORY.md": "second"})
    tick(offsite)
    then = dates.exactly(time.time())

    run_sql(kanban, "DELETE FROM cards WHERE id > 7")
    board(home / "plugins/a/data.db", 3)
    shutil.rmtree(home / "skills/old")
    for name in ("SOUL.md", "hooks/b", "skills/now"):
        (home / name).unlink()
    (home / "skills/now").symlink_to("v2")
    (home / "scripts/a").chmod(0o750)
    put(home, dict.fromkeys(("memories/MEMORY.md", "hooks/b/c", "NOTES.md", ".env", "skills/caf\udce9"), "last"))
    put(home, {"cron/jobs.json": cron_jobs("tax")})
    assert tick(offsite)["changed"] and not tick(offsite)["changed"]
    assert [each.kind for each in offsite.place.copies()].count("files") == 1
    wanted = files_in(offsite.lose_the_home())
    put(tmp_path, {"dotfiles/env": "of the new host"})

    told = offsite.rebuild()

    back, databases = files_in(home), ("kanban.db", "plugins/a/data.db")
    differing = {name for name in {*back, *wanted} if back.get(name) != wanted.get(name)}
    assert {each for each in differing if not each.startswith(databases)} == {
        ".env",
        "skills/now",
        "skills/now/SKILL.md",
    }
    assert [(home / name).read_text() for name in (".env", "skills/now/SKILL.md")] == ["last", "two"]
    assert (tmp_path / "dotfiles/env").read_text() == "of the new host"
    assert [column(home / name, CARDS) for name in databases] == [[7], [3]]
    assert '"tax"' in told and "rent" not in told and "WARNING" not in told and not list(home.rglob("statedb-files*"))

    shutil.rmtree(home)
    offsite.rebuild(at=then)
    assert column(kanban, CARDS) == [20] and (home / "memories/MEMORY.md").read_text() == "second"
    assert (home / "skills/old/SKILL.md").exists() and not (home / "plugins/a/data.db").exists()


def test_an_hourly_copy_with_a_wrong_clock_does_not_outrank_later_points(offsite, clock):
    home, kanban = offsite.home, board(offsite.home / "kanban.db")
    put(home, {"SOUL.md": "first"})
    profile.increment(offsite.store(), lambda _: False)
    run_sql(kanban, "DELETE FROM cards WHERE id > 20")
    clock.shift = 30 * 86400
    send.send(offsite.store(), {"state.db": offsite.store()}, [])
    clock.shift = 0
    run_sql(kanban, "DELETE FROM cards WHERE id > 7")
    put(home, {"SOUL.md": "second"})
    tick(offsite)
    offsite.lose_the_home()

    offsite.rebuild()

    assert column(kanban, CARDS) == [7] and (home / "SOUL.md").read_text() == "second"


def test_what_is_excluded_is_in_no_snapshot_and_no_increment(offsite, tmp_path):
    home, excluded = offsite.home, (".env", "skills/private", "vault.db", "keys", str(tmp_path / "elsewhere"))
    put(home, {".env": "s3cr3t 1", "skills/private/s3cr3t": "s3cr3t 2", "keys/a": "s3cr3t 3", "SOUL.md": "first"})
    put(tmp_path, {"elsewhere/a": "s3cr3t 4"})
    run_sql(board(home / "vault.db"), "UPDATE cards SET text = 's3cr3t 5'")
    (home / "auth.json").symlink_to("keys/a")
    offsite.back_up(*excluded, "SOUL.md")
    (home / "scripts").symlink_to(tmp_path / "elsewhere")
    put(home, {".env": "s3cr3t 6", "skills/private/b": "s3cr3t 7", "keys/a": "s3cr3t 8"})
    profile.increment(offsite.store(), lambda _: False)
    (home / "scripts").unlink()
    tick(offsite, *excluded)
    put(home, {".env": "s3cr3t 9", "SOUL.md": "last"})
    tick(offsite, *excluded)

    for copy in offsite.place.copies():
        offsite.place.download(copy.id, str(tmp_path / "sent" / copy.id))
    sent = [each for each in (tmp_path / "sent").rglob("*") if each.is_file()]
    content = b"".join(
        gzip.decompress(each.read_bytes()) if each.suffix == ".gz" else each.read_bytes() for each in sent
    )
    assert b"last".hex().encode() in content and b"s3cr3t" not in content and b"s3cr3t".hex().encode() not in content
    offsite.lose_the_home()
    assert "not complete" not in offsite.rebuild()
    assert (home / "SOUL.md").read_text() == "last" and os.readlink(home / "auth.json") == "keys/a"
    assert not (home / ".env").exists() and not (home / "vault.db").exists()


def test_each_database_and_the_files_are_fetched_as_themselves(offsite, tmp_path):
    board(offsite.home / "kanban.db", 5)
    board(offsite.home / "cron/executions.db", 6)
    put(offsite.home, {"memories/MEMORY.md": "shed"})
    offsite.back_up()
    offsite.lose_the_copies()
    store = offsite.store()

    for name, cards in (("kanban.db", 5), ("cron/executions.db", 6)):
        to_file.restore(store.database(name), "latest", str(tmp_path / f"{cards}.db"))
        assert column(tmp_path / f"{cards}.db", CARDS) == [cards]
    with pytest.raises(StatedbError, match="no good snapshot"):
        to_file.restore(store.database("projects.db"), "latest", str(tmp_path / "none.db"))
    state = states.state_at(store, "latest", str(tmp_path))
    assert [state.read(each) for each in state.entries("memories/MEMORY.md")] == [b"shed"]
    assert [each.name for each in fetch.other_databases(store)] == ["cron/executions.db", "kanban.db"]


def test_a_database_without_new_points_goes_whole_and_is_found_after_it_was_deleted(offsite, tmp_path):
    """That is also how release 0.2.0 sent every one."""
    store, kanban, projects = offsite.store(), board(offsite.home / "kanban.db"), offsite.home / "projects.db"
    offsite.back_up()
    run_sql(kanban, "DELETE FROM cards WHERE id > 9")
    for step in range(5):
        projects.unlink(missing_ok=True)
        if step < 2:
            board(projects, step + 1)
        take.increment(store)
        send.send(store, {"state.db": store}, [])

    to_file.restore(store.database("projects.db"), "latest", str(tmp_path / "out.db"))
    assert column(tmp_path / "out.db", CARDS) == [2] and fetch.has_a_copy(store.database("projects.db"))
    assert [each["kind"] for each in listing.of(store.database("projects.db"))["copies"]] == ["offsite"]
    offsite.lose_the_home()
    offsite.rebuild()
    assert column(kanban, CARDS) == [9] and not projects.exists()


def test_a_lost_database_comes_back_unless_that_was_accepted(offsite):
    home, names = offsite.home, ("kanban.db", "projects.db", "memory_store.db")
    for name in names:
        board(home / name)
    offsite.back_up()
    for path in (each for name in names for each in home.glob(f"{name}*")):
        path.unlink()
    members.give_up(offsite.store().database("projects.db"))
    board(home / "memory_store.db", 0)

    failure = offsite.back_up(complete=False)["msg"]
    offsite.lose_the_home()
    offsite.rebuild()

    assert [name in failure for name in names] == [True, False, True]
    assert column(home / names[0], CARDS) == column(home / names[2], CARDS) == [50] and not (home / names[1]).exists()


def test_the_files_of_a_deleted_home_are_sent_as_they_were_and_a_rebuild_raises_no_alarm(offsite, chats):
    home, wanted, kanban = offsite.home, said(chats), board(offsite.home / "kanban.db")
    put(home, {"memories/MEMORY.md": "shed", "SOUL.md": "mine"})
    offsite.back_up()
    shutil.rmtree(home)
    fill(home, sessions=0, messages=0)
    put(home, {"SOUL.md": "new"})
    offsite.back_up(complete=False)
    shutil.rmtree(home)

    offsite.rebuild()

    names = ("memories/MEMORY.md", "SOUL.md", "state-db-rebuild/after-the-loss/SOUL.md")
    assert [(home / name).read_text() for name in names] == ["shed", "mine", "new"] and said(chats) == wanted
    assert "WARNING" not in "\n".join(offsite.back_up()["summary"])
    store = offsite.store()
    assert not probe.examine(str(kanban), probe.QUICK, history(store.database("kanban.db")))["findings"]
    assert not history(store.files)["setbacks"]


def test_a_spoiled_database_is_named_fails_the_drill_and_stops_no_rebuild(offsite, chats):
    home, wanted = offsite.home, said(chats)
    board(home / "projects.db")
    put(home, {"SOUL.md": "mine"})
    offsite.back_up()
    packs = set(offsite.folder.glob("*/data/*/*"))
    run_sql(board(home / "kanban.db"), "UPDATE cards SET text = randomblob(4000)")
    tick(offsite)
    result = drill.drill(offsite.store())
    assert result["passed"] and "Hermes' own files, kanban.db, projects.db" in result["summary"][0]

    pack = max(set(offsite.folder.glob("*/data/*/*")) - packs, key=lambda path: path.stat().st_size)
    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 1
    pack.write_bytes(content)
    for name in ("projects.db", "statedb-files.db"):
        next((snapshots_of(home) / "databases" / name).glob("*.gz")).write_bytes(b"spoiled")

    failed = {each["database"]: each["problem"] for each in drill.drill(offsite.store())["drills"] if each["problem"]}
    assert sorted(failed) == ["projects.db", "state.db", "statedb-files.db"] and "kanban.db" in failed["state.db"]
    offsite.lose_the_home()
    assert "kanban.db could not be brought back" in offsite.rebuild()
    assert said(chats) == wanted and column(home / "projects.db", CARDS) == [50] and (home / "SOUL.md").exists()


def test_a_copy_that_release_0_2_0_sent_gives_a_database_and_rebuilds(offsite, chats, built_once, tmp_path):
    home, wanted, kanban = offsite.home, said(chats), board(offsite.home / "kanban.db", 5)
    put(home, {"SOUL.md": "mine"})
    shutil.rmtree(offsite.folder)  # that release makes its own, with another password
    address = json.dumps({**offsite.variable, "host": "one"})
    sent = releases.modules_of("0.2.0", built_once)("statedb_backup", path=str(home), offsite=address)
    assert sent["changed"], sent
    offsite.lose_the_home()
    home.mkdir()

    to_file.restore(offsite.store().database("kanban.db"), "latest", str(tmp_path / "out.db"))
    with pytest.raises(StatedbError, match=r"statedb\.rebuild"):
        states.state_at(offsite.store(), "latest", str(tmp_path))
    offsite.rebuild()

    assert column(tmp_path / "out.db", CARDS) == column(kanban, CARDS) == [5]
    assert said(chats) == wanted and (home / "SOUL.md").read_text() == "mine"
