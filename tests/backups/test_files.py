"""The history of Hermes' own files."""

import os
import random
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile, retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.files import table, take, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.files import paths, setbacks, versions
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed.host_state import snapshots_of
from tests.support.profile import JOBS, MEMORY, jobs, put, tree_of
from tests.support.snapshots import store_at
from tests.support.stores import destroy

pytestmark = pytest.mark.usefixtures("in_process")

DAY = 86400
FILES = {
    "config.yaml": "model: one\n",
    ".env": "KEY=secret\n",
    "SOUL.md": "Be brief.\n",
    MEMORY: "The ladder is in the shed.\n§\nThe key is under the pot.\n",
    JOBS: jobs(12),
    "scripts/rent.sh": "#!/bin/sh\n",
    "hooks/greet/handler.py": "",
    "skills/garden/SKILL.md": "Water it.\n",
    os.fsdecode(b"skills/garden/caf\xe9 'x'\n.bin"): bytes(range(256)),
}


class Profile:
    def __init__(self, store):
        self.home, self.store = store.parent, store_at(store)

    def save(self, files=()):
        put(self.home, dict(files))
        return take.increment(self.store)

    def restored(self, path, at="latest"):
        output = self.home.parent / f"out-{time.monotonic_ns()}"
        return output, to_file.restore(self.store, path, at if isinstance(at, str) else dates.exactly(at), str(output))

    def text(self, path, at="latest"):
        return self.restored(path, at)[0].read_text()

    @property
    def setbacks(self):
        return history.history(self.store.files)["setbacks"]

    @property
    def size(self):
        return sum(each.size for each in points(self.store.files).backups)


@pytest.fixture
def own(chats):
    made = Profile(chats)
    made.save(FILES)
    return made


def test_each_file_and_folder_comes_back_as_it_was_with_its_mode(own):
    for name, mode in {".env": 0o600, "scripts/rent.sh": 0o750, "skills/garden": 0o710}.items():
        (own.home / name).chmod(mode)
    own.save()
    then, before = time.time(), tree_of(own.home)
    shutil.rmtree(own.home / "skills")
    own.save({name: "changed" for name in FILES if not name.startswith("skills")})

    for name in FILES:
        output = own.restored(name, then)[0]
        assert (output.stat().st_mode & 0o7777, output.read_bytes()) == before[name]
    skills = own.restored("skills", then)[0]
    assert {f"skills/{name}": each for name, each in tree_of(skills).items()}.items() < before.items()
    assert len(tree_of(skills)) == 2 and (skills / "garden").stat().st_mode & 0o777 == 0o710
    assert own.text(MEMORY) == "changed"
    kept = snapshots_of(own.home) / "databases"
    assert not [each for each in (kept, *kept.rglob("*")) if each.stat().st_mode & 0o077]


def test_an_edit_that_keeps_the_size_and_the_time_is_saved(own):
    was = (own.home / "config.yaml").stat()
    put(own.home, {"config.yaml": "model: two\n"})
    os.utime(own.home / "config.yaml", ns=(was.st_atime_ns, was.st_mtime_ns))
    own.save()
    assert own.text("config.yaml") == "model: two\n"


def test_an_unchanged_file_costs_nothing(own, clock):
    own.save({"skills/garden/map.png": random.Random(1).randbytes(2_000_000)})
    size = own.size
    (own.home / "skills/garden/map.png").touch()
    assert not own.save()["changed"]
    for day in range(6):
        clock.shift += DAY
        own.save({MEMORY: f"day {day}"})
        profile.snapshot(own.store)
    assert own.size - size < 10_000


def test_what_passes_or_is_another_program_s_is_not_saved(own):
    passing = ("cron/ticker_heartbeat", "cron/output/job/1.md", "gateway_state.json", "models_dev_cache.json")
    others = ("logs/agent.log", "skills/garden/.git/HEAD", "memories/MEMORY.md.lock", "workspace/notes.md")
    os.mkfifo(own.home / "scripts/pipe")
    assert not own.save(dict.fromkeys((*passing, *others), "x"))["changed"]
    with pytest.raises(StatedbError, match="Only Hermes' databases and own files are saved"):
        own.restored("workspace/notes.md")


def test_a_file_over_a_limit_is_named_and_never_given_as_it_once_was(own, monkeypatch):
    own.save({"scripts/data.csv": "small"})
    result = own.save({"scripts/data.csv": bytes(table.LARGEST + 1)})
    assert result["left_out"] == ["scripts/data.csv: it is over the limit of 10 MB for one file"]
    assert own.save()["left_out"] == result["left_out"]
    with pytest.raises(StatedbError, match=r"was not saved at .* over the limit") as refusal:
        own.restored("scripts/data.csv")
    assert own.text("scripts/data.csv", refusal.value.steps[0]["options"]["restore_from"]) == "small"
    output, folder = own.restored("scripts")
    assert list(tree_of(output)) == ["rent.sh"] and "scripts/data.csv was not saved" in folder["gaps"][0]

    monkeypatch.setattr(table, "ROOM", 2000)
    assert "skills/big: it is past the limit" in own.save({"skills/big": bytes(1900), MEMORY: "new"})["left_out"][1]
    assert own.text(MEMORY) == "new"


def test_links_are_followed_but_not_in_circles(own, tmp_path):
    put(tmp_path, {"dotfiles/soul.md": "Be kind.\n", "shared/cook/SKILL.md": "Salt it.\n"})
    (own.home / "SOUL.md").unlink()
    links = {"SOUL.md": tmp_path / "dotfiles/soul.md", "skills/shared": tmp_path / "shared", "skills/all": "/"}
    for name, target in {**links, "skills/garden/up": "..", "skills/nowhere": "missing"}.items():
        (own.home / name).symlink_to(target)
    own.save()
    put(tmp_path, {"dotfiles/soul.md": "Be calm.\n"})
    own.save()

    skills = own.restored("skills")[0]
    assert own.text("SOUL.md") == "Be calm.\n" and (skills / "shared/cook/SKILL.md").read_text() == "Salt it.\n"
    assert [os.readlink(skills / each) for each in ("all", "garden/up", "nowhere")] == ["/", "..", "missing"]


def test_versions_are_in_their_order_whatever_the_clock_said(own, clock):
    for clock.shift, text in ((30 * DAY, "second"), (0, None), (-DAY, "fourth"), (0, "fourth")):
        own.save({MEMORY: text, "config.yaml": str(clock.shift)})
    found = versions.listing(own.store, MEMORY)["versions"]
    assert [each["exists"] for each in found] == [True, True, False, True]
    assert [own.text(MEMORY, each["point"]) for each in found if each["exists"]] == [FILES[MEMORY], "second", "fourth"]
    assert own.text(MEMORY) == "fourth"
    with pytest.raises(StatedbError, match="There was no memories/MEMORY"):
        own.restored(MEMORY, found[2]["point"])


def test_a_point_of_the_store_has_the_files_of_its_time(own):
    named = profile.snapshot(own.store)["snapshot"]
    own.save({MEMORY: "second"})
    profile.snapshot(own.store, label="before")
    put(own.home, {MEMORY: "third"})
    profile.increment(own.store, bool)
    own.save({MEMORY: "fourth"})
    points_of_the_store = (os.path.basename(named), "before", points(own.store).all[-1].source)
    assert [own.text(MEMORY, each) for each in points_of_the_store] == [FILES[MEMORY], "second", "third"]


@pytest.mark.parametrize(
    ("path", "content", "is_told"),
    [
        (MEMORY, "", True),
        (MEMORY, " \n", True),
        (MEMORY, None, True),
        (MEMORY, "Something else.\n", False),
        (JOBS, jobs(0), True),
        (JOBS, jobs(1), True),
        (JOBS, jobs(12)[:-9], True),
        (JOBS, None, True),
        (JOBS, jobs(11), False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_loss_is_told_once_and_ends_when_the_file_is_back(own, path, content, is_told):
    said = own.save({path: content})["went_back"]
    assert bool(said) == is_told and not own.save({"config.yaml": "later"})["went_back"]
    for setback in own.setbacks:
        assert f"statedb_files={path}" in said and "ladder" not in said
        own.save({path: own.text(path, setback["copy"])})
        assert (own.home / path).read_text() == FILES[path]
    assert not own.setbacks


def test_two_losses_keep_their_backup_until_they_are_accepted(own, clock):
    own.save({MEMORY: "", JOBS: jobs(0)})
    for day in range(1, 20):
        clock.shift += DAY
        own.save({MEMORY: f"day {day}"})
        retention.rotate(own.store.files, retention.Policy(days=1, increments=DAY))
    assert [own.text(each["files"][0], each["copy"]) for each in own.setbacks] == [FILES[MEMORY], FILES[JOBS]]

    profile.snapshot(own.store, accept=True)
    retention.rotate(own.store.files, retention.Policy(days=1, increments=DAY))
    assert not own.setbacks and own.text(MEMORY, versions.of(own.store, MEMORY)[0][0].source).startswith("day")


@pytest.mark.parametrize("is_folder_kept", [False, True])
def test_a_deleted_home_is_one_loss_before_and_after_the_next_point(own, is_folder_kept):
    profile.increment(own.store, bool)
    for each in own.home.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.name == ".env" or each.unlink()
    if not is_folder_kept:
        shutil.rmtree(own.home)
        assert not own.save()["changed"]
    last = setbacks.of_lost_home(own.store)
    own.save({"SOUL.md": "A default.\n"})
    assert [each["kind"] for each in own.setbacks] == ["files_lost"] and setbacks.of_lost_home(own.store) == last
    assert own.text(MEMORY, last) == FILES[MEMORY]

    own.save({name: content for name, content in FILES.items() if name != MEMORY})
    assert setbacks.of_lost_home(own.store) == last
    own.save({MEMORY: "Put back by hand, and edited since."})
    assert not own.setbacks


def test_neither_a_wiped_store_nor_a_copied_home_is_a_deleted_home(own):
    profile.increment(own.store, bool)
    shutil.copytree(own.home.rename(own.home.with_name("old")), own.home)
    assert not setbacks.of_lost_home(own.store) and not own.save({"SOUL.md": "edited"})["went_back"]
    put(own.home, {"state.db": None, "scripts/rent.sh": None})
    assert not setbacks.of_lost_home(own.store)


@pytest.mark.parametrize("harm", ["deleted", "zeroed", "letter"])
def test_damage_to_our_own_table_loses_and_hides_nothing(own, clock, harm):
    path = snapshots_of(own.home) / "databases/statedb-files.db/statedb-files.db"
    if harm == "letter":
        path.write_bytes(path.read_bytes().replace(b"Water it", b"Later it"))
    else:
        path.unlink() if harm == "deleted" else destroy(path, [2])
    clock.shift += 3600
    assert "has been emptied" in own.save({MEMORY: ""})["went_back"]
    assert own.text("skills/garden/SKILL.md") == "Water it.\n"


def test_a_spoiled_increment_is_named(own):
    spoiled = own.save({MEMORY: "second"})["increment"]
    with open(spoiled, "r+b") as file:
        file.truncate(30)
    output, result = own.restored(MEMORY)
    assert output.read_text() == FILES[MEMORY] and spoiled in result["gaps"][0]
    assert spoiled in versions.listing(own.store, MEMORY)["not_checked"][0]
    assert own.save()["broken"] and own.text(MEMORY) == "second"


def test_a_full_disk_costs_no_earlier_point(small_disk, chats):
    own = Profile(shutil.move(chats.parent, small_disk) and small_disk / "home/state.db")
    own.save(FILES)
    put(own.home, {MEMORY: "second", "skills/large": random.Random(1).randbytes(9_000_000)})
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 100_000))
    with pytest.raises(StatedbError) as refusal:
        own.save()
    (small_disk / "filler").unlink()
    assert refusal.value.code == "no_space" and own.text(MEMORY) == FILES[MEMORY]
    assert own.save()["changed"] and own.text(MEMORY) == "second"


def test_paths_work_as_people_type_them(own, tmp_path):
    (tmp_path / "link").symlink_to(own.home)
    typed = (MEMORY, f"./{MEMORY} ", f"{own.home}/{MEMORY}", f"{tmp_path}/link/{MEMORY}", "skills/../" + MEMORY)
    assert {paths.within(own.store, each) for each in typed} == {MEMORY}
    assert paths.within(own.store, "skills/") == "skills"
    for bad in ("", ".", "../other", "/etc/passwd", "profiles/work/config.yaml"):
        with pytest.raises(StatedbError, match="statedb_files has"):
            paths.within(own.store, bad)
    with pytest.raises(StatedbError, match="exists already"):
        to_file.restore(own.store, MEMORY, "latest", str(own.home / "SOUL.md"))
