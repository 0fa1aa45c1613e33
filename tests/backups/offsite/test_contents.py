"""What a copy off the host holds, what it names as left out, and where a rebuild puts it."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import (
    outside,
    rules,
    selection,
    send,
    staging,
    whole_home,
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite.trees import Amount, Walker
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import fetch, place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.formats import USER_HOME
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import NoSpace, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import databases
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted, make
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, disk
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import user_home

from testbed.hermes import hermes_python
from tests.support.conversations import said
from tests.support.offsite import Offsite, make_database, put
from tests.support.stores import column
from tests.support.users import NOBODY, home_of_nobody

CARDS = "SELECT count(*) FROM cards"
HONCHO = "memory:\n  provider: honcho\n"
INSTALLED = {
    "tools/facts.json": json.dumps({"schema": 1, "packages": {"python": {"entry": "python-3.14.1-linux-x64"}}}),
    "tools/python-3.14.1-linux-x64/bin/python3": "",
    "tools/python-3.14.0-linux-x64/bin/python3": "",
    **dict.fromkeys(("hermes-agent/run.py", "installs/a/facts.json", "bin/uv", "cache/web/page", "gateway.pid"), ""),
}
VENV = {
    "pyvenv.cfg": "",
    "bin/activate": "",
    "bin/flask": "",
    "lib/python3.11/site-packages/flask-3.dist-info/RECORD": "../../../bin/flask,sha256=a,1\nflask/app.py,,\n",
}
PROVIDER = """
from plugins.memory.honcho import HonchoMemoryProvider

class Mine(HonchoMemoryProvider):
    def backup_paths(self):
        import os
        return os.environ["MINE"].split(":")

def register(context):
    context.register_memory_provider(Mine())
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    return tmp_path / "home"


def link(home, links):
    for name, target in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)


def store_in(home, python=None, container=None, account=None):
    wanted, inside = Wanted(python=str(python or hermes_python())), container and SimpleNamespace(container=container)
    return make(str(home), account or accounts.current(), wanted, container=inside)


def chosen(home, *excluded, known=(), **options):
    store = store_in(home, **options)
    patterns = rules.as_patterns(excluded, str(home), os.environ["HOME"])
    return selection.of(store, {"state.db": store}, known, patterns, [])


def left_out(found):
    return rules.left_out({"links_out": found.links_out, "left_out": found.left_out})


def plain_files(home):
    tree = Walker(str(home), [], [], [], []).walk("", str(home), selection.LIMIT)
    return sorted(name for name, path in tree.plain.items() if os.path.isfile(path))


def copied(home, with_a_copy=()):
    """Returns the result, and the path of each new copy."""
    result = staging.copy_all(chosen(home).databases, list(with_a_copy), f"{home}-sent", str(home.parent))
    return result, {name: f"{home}-sent/{each['sha256']}" for name, each in result["staged"].items()}


@contextmanager
def another_program(path, script):
    code = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None); db.executescript(sys.argv[2])"
    command = [sys.executable, "-c", f"{code}; print(flush=True); sys.stdin.read()", path, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdout.readline()
        yield


@pytest.mark.root
def test_all_that_hermes_own_backup_keeps_comes_back_for_another_path(offsite, chats, user, tmp_path, monkeypatch):
    home, dotfiles, work = offsite.home, user / "dotfiles", tmp_path / "disk" / "work"
    own = ("tools/invoice.py", "models/mine.gguf", "state.db.notes.md", "workspace/motor.pid", "cache/images/a.png")
    put(home, {"config.yaml": HONCHO, **INSTALLED, "backups/a.zip": "", **{name: name for name in own}})
    put(home / "workspace/shop", {**VENV, "app.py": "app", "bin/run": "run", "lib/prices.py": "prices"})
    put(user, {".honcho/config.json": "ada", "dotfiles/env": "KEY=1", "dotfiles/memories/MEMORY.md": "shed"})
    put(work, {"SOUL.md": "work", "cache/web/page": ""})
    shutil.copy(chats, work)
    (dotfiles / "env").chmod(0o640)
    link(home, {".env": dotfiles / "env", "memories": "../user/dotfiles/memories", "profiles/work": work})
    link(home, {"workspace/data": dotfiles, "scripts/invoice": home / "tools/invoice.py"})
    link(work, {"memories": dotfiles / "memories"})
    with make_database(work / "kanban.db", 7), make_database(user / ".honcho/peers.db", 9):
        sent = offsite.back_up()
    again = send.send(
        offsite.store(), {key: offsite.store(os.path.dirname(key)) for key in sent["stores"]}, [], every=10**9
    )
    command = [hermes_python(), "-m", "hermes_cli.main", "backup", "--output", tmp_path / "own.zip"]
    shutil.copytree(home, tmp_path / "twin", symlinks=True, ignore=shutil.ignore_patterns("state-db-*"))
    subprocess.run(command, env={**os.environ, "HERMES_HOME": str(tmp_path / "twin")}, check=True, capture_output=True)
    with zipfile.ZipFile(tmp_path / "own.zip") as archive:
        # The command's start makes a log and a SOUL.md in the twin.
        hermes_keeps = [name for name in archive.namelist() if name.startswith("_ext") or (home / name).exists()]
    wanted, (there, copies) = said(chats), place.listed(offsite.store())
    for folder in (home, user, work):
        shutil.rmtree(folder)
    new, new_user = Offsite(tmp_path / "new"), tmp_path / "another"
    put(new.home, {"tools/facts.json": "the new install's"})
    new_user.mkdir()
    monkeypatch.setenv("HOME", str(new_user))

    (tmp_path / "drill").mkdir()
    before = set(tmp_path.rglob("*"))
    whole_home.make(new.store(), there, whole_home.Chosen(copies[-1], {}, fetch.FOREVER), str(tmp_path / "drill"))
    assert {each.relative_to(tmp_path).parts[0] for each in set(tmp_path.rglob("*")) - before} == {"drill"}
    told = new.rebuild()

    def is_back(name):
        return (new_user / name.removeprefix("_external/") if name.startswith("_ext") else new.home / name).exists()

    programs = {*INSTALLED, *(f"workspace/shop/{name}" for name in VENV)}
    assert {"_external/.honcho/config.json", "workspace/shop/bin/run", *own} <= set(hermes_keeps)
    assert [name for name in hermes_keeps if not is_back(name) and name not in programs] == []
    assert list(filter(is_back, programs)) == ["tools/facts.json"]
    names = (".env", "memories/MEMORY.md", "profiles/work/memories/MEMORY.md", "profiles/work/SOUL.md")
    assert [(new.home / name).read_text() for name in names] == ["KEY=1", "shed", "shed", "work"]
    assert (new.home / "scripts/invoice").read_text() == "tools/invoice.py"
    assert (new.home / "tools/facts.json").read_text() == "the new install's"
    assert (new.home / "profiles/work/memories").is_symlink() and (new.home / ".env").stat().st_mode & 0o777 == 0o640
    assert column(new.home / "profiles/work/kanban.db", CARDS) + column(new_user / ".honcho/peers.db", CARDS) == [7, 9]
    assert said(new.home / "profiles/work/state.db") == wanted and not (user.exists() or work.exists())
    assert [each.partition(":")[0] for each in sent["left_out"]] == ["backups", "workspace/data"]
    assert again["left_out"] == sent["left_out"] and not again["changed"]
    assert all(each in told and each in "\n".join(sent["summary"]) for each in sent["left_out"])
    assert f".env (to {dotfiles}/env)" in told and "hermes-agent" in "\n".join(sent["summary"])


@pytest.mark.root
def test_a_drill_asks_for_room_for_the_store_with_its_search(offsite, chats, tmp_path, monkeypatch):
    offsite.back_up()
    there, copies = place.listed(offsite.store())
    folder = tmp_path / "fetched"
    staged = fetch.one_store(offsite.store(), there, copies[-1], str(folder))
    monkeypatch.setattr(disk, "free_bytes", lambda _: disk.RESERVE + chats.stat().st_size * 3 // 2)

    with pytest.raises(NoSpace, match=r"the store state\.db"):
        whole_home.build_store(str(folder), str(folder), staged, fetch.FOREVER, "state.db", "state.db")


def test_an_ordinary_home_has_nothing_to_tell(home, user):
    put(home, {**INSTALLED, "config.yaml": "memory:\n  provider: ''\n", "logs/a": "", "state-db-incidents/a": ""})
    put(home / "skills/a/.venv", {**VENV, ".gitignore": "*"})
    put(user, {"data/a": ""})
    link(home, {"skills/a/.venv/bin/python": sys.executable, "bin/sh": "/bin/sh", "workspace/null": "/dev/null"})
    link(home, {"workspace/data": user / "data", "workspace/gone": "/nowhere", "skills/b": "../hermes-agent"})
    before = sorted(home.rglob("*"))

    found = chosen(home, "logs", "~/data")

    assert left_out(found) == [] and not found.outside and sorted(home.rglob("*")) == before
    assert found.omitted["excluded"] == ["logs"] and "skills/a/.venv" in found.omitted["programs"]


@pytest.mark.parametrize("folder", ["", "workspace/shop", "plugins/a/venv", "profiles/work/tools"])
def test_only_the_parts_of_a_virtual_environment_stay_out(home, folder):
    own = ["app.py", "bin/python_report.sh", "include/a.h", "lib/prices.py", "share/a.csv"]
    put(home / folder, {**VENV, **dict.fromkeys(own, "")})
    assert plain_files(home) == [os.path.join(folder, name) for name in own]


@pytest.mark.parametrize("facts", [INSTALLED["tools/facts.json"], "{garbled"])
def test_only_the_installers_tools_stay_out(home, facts):
    own = ["models/a.gguf", "profiles/work/tools/facts.json", "profiles/work/tools/a-1-linux-x64", "tools/python-a.py"]
    put(home, {**INSTALLED, "tools/facts.json": facts, **dict.fromkeys(own, '{"packages": {"a": 1}}')})
    assert plain_files(home) == sorted(own)


def test_what_is_over_the_limit_is_named_and_costs_a_linked_profile_nothing_else(home, user, monkeypatch):
    monkeypatch.setattr(selection, "LIMIT", Amount(1000, 20))
    put(user / "all/work", {".env": "", "workspace/a": "x" * 2000, **{f"logs/{each}": "" for each in range(30)}})
    put(user, {"one": "x" * 600, "two": "x" * 700})
    link(home, {"profiles": user / "all", "SOUL.md": user / "two", "auth.json": user / "one"})

    found = chosen(home)

    assert sorted(found.outside) == ["auth.json", "profiles", "profiles/work", "profiles/work/.env"]
    over = [each.partition(":")[0] for each in left_out(found) if "over the limit of 1.0 kB and 20 files" in each]
    assert over == ["SOUL.md", "profiles/work/logs", "profiles/work/workspace"]


def test_links_in_circles_to_a_whole_home_to_nothing_and_to_what_is_left_out(home, user):
    put(user, {"memories/a": "a", "notes/b": "b", "notes/c.iso": ""})
    put(home, {"backups/config.yaml": ""})
    link(user, {"memories/again": ".", "memories/notes": "../notes", "notes/back": user / "memories"})
    link(home, {"memories": user / "memories", "root": "/", "me": user, ".env": user / "gone", "loop": "loop"})
    link(home, {"config.yaml": "backups/config.yaml", **{f"workspace/{each}": user / "notes" for each in range(3)}})
    link(home, {f"sandboxes/{each}": user for each in range(11)})

    found = chosen(home, "*.iso")

    assert sorted(found.followed) == ["config.yaml", "memories", "memories/notes"]
    assert "memories/notes/b" in found.outside and "memories/notes/c.iso" not in found.outside
    assert found.relinked["memories/notes/back"] == "memories" and found.relinked["workspace/0"] == "memories/notes"
    assert [each.partition(":")[0] for each in left_out(found)] == [".env", "backups", "me", "root", "sandboxes"]


def test_a_link_in_a_containers_volume_is_not_followed_on_the_host(home, user):
    put(user, {"secret": "of the host"})
    link(home, {".env": user / "secret", "auth.json": "../user/secret", "SOUL.md": "/opt/data/souls/one"})
    container = SimpleNamespace(
        host_path=lambda path: path.replace("/opt/data", str(home)) if "/opt/" in path else None
    )

    found = chosen(home, container=container)

    assert not found.outside and sorted(found.links_out) == [".env", "auth.json"]


def test_each_profiles_memory_provider_is_asked_and_one_that_cannot_be_is_named(home, user, tmp_path):
    put(tmp_path, {"user/.mine/a": "", "elsewhere/b": ""})
    work = {"config.yaml": "memory: {provider: mine}", "plugins/mine/__init__.py": PROVIDER}
    put(home / "profiles/work", {**work, ".env": f"MINE=~/.mine:~/.never:{tmp_path}/elsewhere:{home}/profiles"})
    put(home, {"config.yaml": "memory: {provider: missing}"})

    found = chosen(home)

    assert sorted(found.outside) == [f"{USER_HOME}/.mine", f"{USER_HOME}/.mine/a"]
    named = [each.partition(":")[0] for each in left_out(found)]
    assert named == [f"{tmp_path}/elsewhere", "the memory provider of config.yaml"]
    assert ["could not be asked" in each for each in left_out(chosen(home, python=sys.executable))] == [True, True]


@pytest.mark.root
def test_the_providers_files_go_back_as_the_user_and_replace_nothing(chats):
    with home_of_nobody(chats) as store:
        user, home = store.parent, store.parent / ".hermes"
        account, names = NOBODY._replace(home=str(user)), (".a/new/b", ".a/same", ".a/other", ".a/c.db", "roots/d")
        with account.acting():
            put(home / USER_HOME, dict.fromkeys(names, "the copy's"))
            put(user, {".a/same": "the copy's", ".a/other": "newer", ".a/c.db-wal": ""})
        (user / "roots").mkdir()

        told = user_home.put_back(store_in(home, account=account))

        assert [(user / name).read_text() for name in names[:3]] == ["the copy's", "the copy's", "newer"]
        assert (user / ".a/new/b").stat().st_uid == NOBODY.uid and not os.listdir(user / "roots")
        assert plain_files(home / USER_HOME) == sorted(names[2:]) and all(name in told[1] for name in names[2:])
        assert user_home.put_back(store_in(home, account=account)) == told[1:]


def test_the_staged_files_follow_their_sources_and_ask_for_room(user, tmp_path, monkeypatch):
    top = tmp_path / "staged"

    def stage():
        return outside.stage({str(each.relative_to(user)): str(each) for each in user.rglob("*")}, str(top))

    put(tmp_path, {"user/edited": "one", "user/gone/a": "", "elsewhere/a": "mine"})
    link(user, {"folder": tmp_path / "elsewhere"})
    stage()
    shutil.rmtree(user / "gone")
    (user / "folder").unlink()
    times = (user / "edited").stat()
    put(user, {"edited": "two", "folder/a": "new"})
    os.utime(user / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))

    assert stage() == ([], [])
    assert {name: (top / name).read_text() for name in plain_files(top)} == {"edited": "two", "folder/a": "new"}
    assert (tmp_path / "elsewhere/a").read_text() == "mine"
    put(user, {"edited": "three"})
    monkeypatch.setattr(disk, "free_bytes", lambda _: 0)
    assert "Too little disk" in stage()[1][0] and (top / "edited").read_text() == "two"


def test_a_list_of_contents_from_0_2_0_is_read_and_one_that_leads_elsewhere_is_not():
    contents = {"format": 1, "stores": {}, "databases": {}, "problems": [], "links_out": [".env"]}
    there = SimpleNamespace(contents={"old": contents, "odd": {**contents, "relinked": {"../a": "b"}}}.get)
    assert rules.left_out(fetch.contents_of(there, "old"))[0].startswith(".env: ")
    with pytest.raises(StatedbError, match="not ours"):
        fetch.contents_of(there, "odd")


def test_a_file_that_never_was_sqlite_is_a_plain_file(home):
    foreign = ["cron/a.db", "cron/output/a.db", "gateway/a.db", "kanban/boards/a/b.db", "notes/Thumbs.db"]
    replaced = "kanban/boards/a/workspaces/t/kanban.db"
    own = ["cron/executions.db", "kanban.db", "kanban/boards/a/kanban.db", "notes/known.db"]
    put(home, dict.fromkeys((*foreign, replaced, *own), "x" * 4096))
    known = ["notes/known.db", replaced]
    assert databases.find(str(home), known, []) == sorted(chosen(home, known=known).databases) == own


@pytest.mark.parametrize(
    "script",
    [
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; {cards}",
        "{cards}; PRAGMA cache_size = 1; BEGIN EXCLUSIVE; DELETE FROM cards; INSERT INTO cards SELECT zeroblob(900000)",
    ],
    ids=["for good", "in a transaction"],
)
def test_a_locked_database_is_saved_as_of_its_last_commit(home, script, monkeypatch):
    monkeypatch.setattr(staging, "_PATIENCE", 0.1)
    with another_program(
        home / "a.db", script.format(cards="CREATE TABLE cards (a); INSERT INTO cards VALUES (1), (2)")
    ):
        result, copies = copied(home)
    assert (result["problems"], result["left_out"], column(copies["a.db"], CARDS)) == ([], [], [2])


def test_a_locked_database_that_cannot_be_read_whole_keeps_its_last_copy(home, monkeypatch):
    monkeypatch.setattr(staging, "_PATIENCE", 0.1)
    script = "CREATE TABLE cards (a);" + "INSERT INTO cards VALUES (zeroblob(3000));" * 60
    script += "PRAGMA journal_mode = OFF; PRAGMA cache_size = 1; BEGIN; UPDATE cards SET a = zeroblob(9000)"
    with another_program(home / "a.db", script):
        (result, copies), (_, first) = copied(home, ["a.db"]), copied(home)
    assert result["problems"] == [] and "keeps it locked" in result["left_out"][0]
    assert (list(copies), list(first)) == (["a.db.damaged"], ["a.db"])


@pytest.mark.parametrize("live", ["home/kanban.db", "user/live.db"])
def test_a_linked_database_is_copied_with_its_wal(home, tmp_path, live):
    with make_database(tmp_path / live, 7):
        os.link(tmp_path / live, home / "hard.db")
        link(home, {"soft.db": tmp_path / live})
        (home / "hard.db-wal").touch()
        result, copies = copied(home)
        assert "hard.db" not in databases.find(str(home), [], [])
    assert len(copies) == 2 and [column(each, CARDS) for each in copies.values()] == [[7], [7]]
    assert not result["problems"]


def test_a_hard_link_whose_live_name_cannot_be_found_is_named(home, user, monkeypatch):
    with closing(sqlite3.connect(user / "live.db")) as db:
        db.execute("CREATE TABLE cards (a)")
    os.link(user / "live.db", home / "hard.db")
    assert left_out(chosen(home)) == []
    with another_program(user / "live.db", "BEGIN EXCLUSIVE"):
        assert left_out(chosen(home))[0].startswith("hard.db: its newest rows")


def test_own_links_into_what_is_not_sent_are_followed(home):
    put(home, {"hermes-agent/.env": "KEY=1", ".cache/memories/MEMORY.md": "mine"})
    link(home, {".env": "hermes-agent/.env", "memories": ".cache/memories"})
    assert {".env", "memories/MEMORY.md"} <= chosen(home).outside.keys()


def test_an_exclusion_outside_the_home_leaves_its_namesake_inside(home):
    patterns = rules.as_patterns(["/var", "/no-such-logs"], str(home), "/")
    assert [rules.is_excluded(name, patterns) for name in ("var", "no-such-logs")] == [False, True]
