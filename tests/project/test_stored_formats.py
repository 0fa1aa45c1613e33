"""What releases 0.1.0 and 0.2.0 stored still opens whole. They are taken from the git history, and really write it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import moving, retention, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.timeline import DAY
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from testbed import incident
from testbed.hermes import hermes_python
from testbed.host_state import snapshots_of
from tests.backups.conftest import _without_containers, in_process  # noqa: F401
from tests.support import conversations, quick_key, releases
from tests.support.conversations import hold, said
from tests.support.host import Host
from tests.support.increments import increment, restored, rows
from tests.support.offsite import PASSWORD, Offsite, put
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column

# The records have the home's path, so the tests take turns in the place where it was written.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.root,
    pytest.mark.xdist_group("stored"),
    pytest.mark.usefixtures("in_process"),
]

BEFORE_AND_AFTER_THE_MOVE = pytest.mark.parametrize("moved", [False, True], ids=["in-the-home", "moved"])
# What a recovery does with Hermes' own code is not on trial, and that takes long to start.
PLAIN = {"python": str(Path(sys.executable).resolve())}


class OldHome:
    """`past` has each run of the release by its name: when it ended, the rows of that time, and its snapshot."""

    def __init__(self, site, version, built_once):
        self.site, self.home, self.store = site, site / "home", site / "home" / "state.db"
        self.module, self._command = releases.modules_of(version, built_once), releases.command_of(version, built_once)
        self.offsite, self.past = Offsite(self.home), {}
        # The hour before this one, so that yesterday's runs are over a day old also in an hour's first minutes.
        self._hour = (time.time() // 3600 - 1) * 3600

    def note(self, name, at=None, truth=None, **more):
        self.past[name] = {"at": at or time.time(), "rows": truth or rows(self.store), **more}

    def run(self, name, days_ago, *words, adds=3, meanwhile=lambda: None):
        """Hermes `adds` messages, and then the release runs. The runs of a day are a minute apart."""
        hold(self.store, name, 1, adds)
        truth, at = rows(self.store), self._hour - days_ago * DAY + 60 * len(self.past)
        meanwhile()
        result = self._command(words[0], self.store, *words[1:], at=at)
        assert "error" not in result, result
        self.note(name, at + 50, truth, snapshot=Path(result["snapshot"]).name)
        return result

    def recover(self):
        commands = {"path": str(self.store), "settle_seconds": 0, "hermes_python": PLAIN["python"]}
        prepared = self.module("statedb_incident", **commands)
        result = self.module("statedb_incident", incident=prepared["incident"], **commands)
        assert result["outcome"] == "recovered", result

    def damage(self):
        incident.damage(self.store, tables=["gateway_routing"], trigram_pages=0)

    def send(self, name):
        hold(self.store, name, 1, 3)
        result = self.module("statedb_backup", path=str(self.home), offsite=self.repository)
        assert not result.get("failed"), result
        self.note(name)

    def jobs(self, *names):
        (program,) = self.site.glob("jobs/*/statedb.pyz")
        return subprocess.run([program, "run", *names], capture_output=True, text=True)

    @property
    def repository(self):
        return json.dumps({**self.offsite.variable, "host": "one"})

    @property
    def points(self):
        return [one for each in points(store_at(self.store)).all for one in each.unfolded()]

    def run_of(self, point):
        return next(name for name, each in self.past.items() if point.at <= each["at"])

    def assert_each_point_restores(self, first=0):
        for point in self.points[first:]:
            output, chosen = restored(self.store, point.at)
            assert (chosen.source, chosen.gaps) == (point.source, [])
            assert rows(output) == self.past[self.run_of(point)]["rows"], self.run_of(point)

    def assert_latest_is_the_store(self):
        output, chosen = restored(self.store, "latest")
        assert not chosen.gaps and rows(output) == rows(self.store)

    def setbacks(self):
        advisories = store_probe.examine(store_at(self.store), probe.QUICK)["advisories"]
        return [each["message"] for each in advisories if each["check"] == "went_back"]

    def rotate(self, policy):
        """Returns the runs that still have a point."""
        retention.rotate(store_at(self.store), policy)
        assert not [each.source for each in self.points if each.gap]
        return {self.run_of(each) for each in self.points}


def first_release(old):
    old.run("oldest", 5, "snapshot")
    old.run("lean", 5, "snapshot", "--lean")
    old.run("older", 2, "snapshot")
    old.run("full", 1, "snapshot")
    old.run("last-lean", 1, "snapshot", "--lean")
    old.damage()
    old.recover()
    old.note("recovered")


def second_release(old):
    old.run("pinned", 6, "snapshot", "--label", "before-upgrade")
    old.run("oldest", 5, "snapshot")
    for name in ("folded-1", "folded-2", "folded-3"):
        old.run(name, 5, "increment")
    old.run("lean", 5, "snapshot", "--lean")
    old.run("older", 4, "snapshot")
    old.run("next-chain", 4, "increment")
    old.run("full", 1, "snapshot")
    old.run("unaltered", 1, "increment")
    old.store.write_bytes(old.store.read_bytes().replace(b"userunaltered-0 turn 1", b"userunaltered-0 burn 1"))
    assert old.run("altered", 1, "increment")["altered"]
    assert old.run("damaged", 1, "increment", meanwhile=old.damage)["verdict"] == "damaged"
    old.recover()
    old.note("recovered")

    put(old.home, {"config.yaml": "model: none\n", "memories/MEMORY.md": "tea"})
    quick_key.make_repository(old.offsite.folder / old.offsite.place.name, PASSWORD)
    old.send("sent")
    old.send("sent-again")

    settings = {"scheduler": "none", "watchdog_dir": str(old.site / "jobs"), "disk_reserve": "1MB"}
    assert not old.module("statedb_watchdog", hermes_home=str(old.home), **settings).get("failed")
    folder = old.home / "state-db-snapshots"
    aside = folder.rename(old.site / "aside")
    folder.touch()
    for _ in range(2):
        old.jobs("lean")
    folder.unlink()
    aside.rename(folder)


def setbacks(old):
    """The store goes back twice, and each time Hermes goes on past the ids that it had."""
    old.run("oldest", 7, "snapshot")
    old.run("begun", 6, "snapshot")
    earlier = old.store.read_bytes()
    old.run("lost-from-a-chain", 6, "increment")
    old.store.write_bytes(earlier)
    assert old.run("went-back", 6, "increment", adds=4)["went_back"]
    earlier = old.store.read_bytes()
    old.run("lost-from-a-snapshot", 5, "snapshot")
    old.store.write_bytes(earlier)
    for name, days_ago in (("went-back-again", 5), ("later", 2)):
        assert old.run(name, days_ago, "snapshot", adds=4)["setbacks"]
    old.run("last", 1, "snapshot")
    old.run("last-chain", 1, "increment")


def still_behind(old):
    """The store has not reached its earlier ids again, so the snapshot with the highest id is the one with the loss."""
    earlier = old.store.read_bytes()
    old.run("lost-from-a-snapshot", 2, "snapshot", adds=30)
    old.store.write_bytes(earlier)
    assert old.run("went-back", 1, "snapshot")["setbacks"]


@pytest.fixture
def written(built_once):
    """Gives a home as a release left it, or after the move of its backups."""

    def get(story, moved=False):
        version = "0.1.0" if story is first_release else "0.2.0"

        def build(folder):
            old = OldHome(folder / "site", version, built_once)
            old.home.mkdir(parents=True)
            shutil.copy(built_once("chats", conversations.build) / "state.db", old.store)
            story(old)
            (folder / "past.json").write_text(json.dumps(old.past))
            shutil.copytree(old.site, folder / "as-written")
            (folder / "inode").write_text(str(old.store.stat().st_ino))

        folder = built_once(f"stored-{story.__name__}", build)
        old, inode = OldHome(folder / "site", version, built_once), int((folder / "inode").read_text())
        # Chains and journals know the store by its inode, so the same file gets its old content again.
        same = next(each for each in old.site.rglob("state.db") if each.stat().st_ino == inode).rename(folder / "same")
        shutil.rmtree(old.site)
        shutil.copytree(folder / "as-written", old.site)
        shutil.copyfile(old.store, same)
        same.replace(old.store)
        old.past = json.loads((folder / "past.json").read_text())
        if moved:
            moving.make_ready(store_at(old.store))
        assert (old.home / "state-db-snapshots").exists() != moved
        return old

    return get


@BEFORE_AND_AFTER_THE_MOVE
@pytest.mark.parametrize("story", [first_release, second_release, setbacks])
def test_all_is_listed_and_each_point_has_the_rows_of_its_time(written, story, moved):
    old = written(story, moved)
    folder = snapshots_of(old.home) if moved else old.home / "state-db-snapshots"
    catalog = listing.of(store_at(old.store))

    ours = [each for each in catalog["copies"] if each["kind"] != "incident"]
    assert {Path(each["path"]) for each in ours} == {*folder.glob("*.gz"), *folder.glob("increments/[0-9]*")}
    assert all(each["checked"] for each in ours) and not catalog["not_checked"]
    assert (len(ours) < len(catalog["copies"])) == (story is not setbacks)
    runs = list(map(old.run_of, old.points))
    assert list(dict.fromkeys(runs)) == [name for name in old.past if name in runs] and {*old.past} - {*runs} <= {
        "recovered"
    }
    old.assert_each_point_restores()


@BEFORE_AND_AFTER_THE_MOVE
def test_labels_folded_files_and_doubts_keep_their_meaning(written, moved):
    old = written(second_release, moved)
    assert rows(restored(old.store, "before-upgrade")[0]) == old.past["pinned"]["rows"]
    assert any(each.stands_for > 2 for each in points(store_at(old.store)).all)
    assert [old.run_of(each) for each in old.points if each.state == "in_doubt"] == ["altered", "damaged"]


@BEFORE_AND_AFTER_THE_MOVE
@pytest.mark.parametrize(("story", "altered"), [(first_release, 0), (second_release, 1)])
def test_its_recovery_is_rolled_back(written, story, altered, moved):
    """The recovery had undone the alteration, which the old store still has."""
    old = written(story, moved)
    hold(old.store, "since", 1, 3)
    before = {(*each[:2], each[2].replace("unaltered-0 turn 1", "unaltered-0 burn 1")) for each in said(old.store)}
    with Host(old.home) as host:
        result = host.recover(operation="rollback", accept_loss=altered, **PLAIN)
    assert result["outcome"] == "recovered" and set(said(old.store)) == before
    assert "damaged" in [each["verdict"] for each in probe.examine(str(old.store), probe.FULL)["findings"]]


@pytest.mark.parametrize("story", [first_release, second_release, setbacks])
def test_the_next_increment_goes_on_from_there(written, story):
    old = written(story)
    earlier = [each.at for each in old.points]
    hold(old.store, "today", 1, 3)
    result = increment(old.store)
    assert not (result["went_back"] or result["broken"] or result["altered"] or result["postponed"])
    assert [each.at for each in old.points][: len(earlier)] == earlier and not list(old.home.glob("state-db-*"))
    old.assert_latest_is_the_store()


@BEFORE_AND_AFTER_THE_MOVE
@pytest.mark.parametrize(("story", "count"), [(setbacks, 2), (still_behind, 1)])
def test_setbacks_are_told_until_they_are_accepted(written, story, count, moved):
    old = written(story, moved)
    assert len(old.setbacks()) == count
    hold(old.store, "today", 1, 50)
    increment(old.store)
    snapshot(old.store)
    assert len(old.setbacks()) == count
    assert main.main(["snapshot", str(old.home), "--accept", "--hermes-python", str(hermes_python())]) == 0
    assert old.setbacks() == []


def test_a_merge_ends_just_its_setback(written):
    """The first merge finds the backups in the home, and the second where they were moved to."""
    old = written(setbacks)
    with Host(old.home) as host:
        for name, left in (("lost-from-a-chain", 1), ("lost-from-a-snapshot", 0)):
            copy = [each.source for each in old.points if old.run_of(each) == name][-1]
            assert any(copy in each for each in old.setbacks())
            result = host.recover(operation="merge", restore_from=copy, confirm=["one"], **PLAIN)
            old.note(f"merged-{left}")
            assert result["outcome"] == "recovered" and len(old.setbacks()) == left
            assert column(old.store, "SELECT count(*) FROM messages WHERE session_id = ?", f"{name}-0") == [3]
            moving.make_ready(store_at(old.store))


@BEFORE_AND_AFTER_THE_MOVE
@pytest.mark.parametrize(
    ("story", "expired"),
    [
        (first_release, {"oldest", "lean"}),
        (second_release, {"oldest", "folded-1", "folded-2", "folded-3", "lean"}),
        (setbacks, {"oldest", "went-back-again"}),
    ],
)
def test_retention_keeps_what_was_promised_and_no_more(written, story, expired, moved):
    """That is a label, the copies of setbacks, what the policy names, and the snapshots that chains need."""
    old = written(story, moved)
    before, told = set(map(old.run_of, old.points)), old.setbacks()
    assert before - old.rotate(retention.Policy(days=2, increments=2 * DAY)) == expired
    assert old.setbacks() == told


def test_the_jobs_read_its_settings_and_forget_the_job_that_is_gone(written, capsys):
    old = written(second_release)
    (config,) = old.site.glob("jobs/*/config.json")
    memory = config.with_name("memory.json")
    assert "lean_keep" in (stored := json.loads(config.read_text())) and "lean" in stored["every"]
    assert main.main(["status", "--config", str(config)]) == 1
    assert "the lean job keeps failing" in capsys.readouterr().out

    assert main.main(["run", "--config", str(config)]) == 0, capsys.readouterr()

    assert json.loads(memory.read_text())["problems"] == {}
    capsys.readouterr()
    assert main.main(["status", "--config", str(config)]) == 0 and "lean" not in capsys.readouterr().out


def test_the_next_upload_goes_on_in_its_repository(written, tmp_path):
    old = written(second_release)
    quick = quick_key.wrap(shutil.which("restic"), tmp_path / "bin", old.offsite.folder)
    old.offsite.variable["restic_path"] = str(quick)
    sent = [each for each in listing.of(old.offsite.store())["copies"] if each["kind"] == "offsite"]
    assert [each["counts"]["messages"] for each in sent] == [len(said(old.store))]
    hold(old.store, "today", 1, 3)
    old.offsite.back_up()
    assert not (old.home / "state-db-snapshots").exists()
    old.note("today")
    old.offsite.lose_the_copies()

    for name, at in (("sent", dates.exactly(old.past["sent"]["at"])), ("today", "latest")):
        result = to_file.restore(old.offsite.store(), at, str(old.site / f"{name}.db"))
        assert not result["gaps"] and rows(result["output"]) == old.past[name]["rows"]


def test_a_restore_and_a_rebuild_from_its_repository_are_whole(written):
    old = written(second_release, moved=True)
    old.offsite.lose_the_copies()
    result = to_file.restore(old.offsite.store(), "latest", str(old.site / "latest.db"))
    assert not result["gaps"] and rows(result["output"]) == old.past["sent-again"]["rows"]
    old.offsite.lose_the_home()
    old.offsite.rebuild(upto=steps.INSTALL)
    assert rows(old.store) == old.past["sent-again"]["rows"]
    assert (old.home / "memories" / "MEMORY.md").read_text() == "tea"


def test_its_jobs_go_on_writing_in_the_home_after_the_move(written):
    old = written(second_release, moved=True)
    first = len(old.points)
    for name in ("old-jobs", "today", "old-jobs-again", "today-again"):
        hold(old.store, name, 1, 3)
        if name.startswith("old"):
            old.jobs("snapshot", "increment")
        else:
            increment(old.store)
        old.note(name)
        assert (old.home / "state-db-snapshots").exists() == name.startswith("old")
        old.assert_latest_is_the_store()
        assert old.setbacks() == []
    assert list(dict.fromkeys(map(old.run_of, old.points[first:]))) == list(old.past)[-4:]
    old.assert_each_point_restores(first)
    assert {"pinned", "today-again"} <= old.rotate(retention.Policy(days=1, max_bytes=1))
    old.assert_latest_is_the_store()


def test_its_next_snapshot_in_the_home_does_not_end_the_setbacks_that_were_moved(written):
    old = written(setbacks, moved=True)
    told = old.setbacks()
    hold(old.store, "today", 1, 3)
    assert old.module("statedb_snapshot", path=str(old.store))["changed"]
    assert len(told) == 2 and old.setbacks() == told
