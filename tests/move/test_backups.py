"""What protects the home goes on working on the new host: its archives, and its copies off the host."""

import json
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main, moved_jobs
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import installed

from tests.support.archiving import ARCHIVE, add_ended, archives_of, whole
from tests.support.conversations import hold
from tests.support.moves import Move
from tests.support.offsite import Offsite
from tests.support.snapshots import store_at
from tests.support.stores import column

pytestmark = [pytest.mark.slow, pytest.mark.root]


def test_an_archive_and_the_copies_off_the_host_go_on(old, new, tmp_path):
    add_ended(old.store, "ancient", 2)
    before, offsite = whole(old.store, "ancient-1"), Offsite(old.home).make_repository()
    assert old.recover(**ARCHIVE)["outcome"] == "recovered"
    offsite.back_up()
    move = Move(old, new)
    assert move.run(), move.error

    (archive,) = archives_of(new.store)
    assert not archive.problem() and "ancient-1" in archive.left()
    hold(new.store, "since")
    moved = Offsite(new.home, str(offsite.folder))
    assert not moved.back_up()["warnings"]
    new.stop()
    moved.lose_the_home()
    assert "1 archive" in moved.rebuild(origin=f"one:{new.home}")
    assert column(new.store, "SELECT id FROM sessions WHERE id GLOB 'since*'")
    assert new.recover(operation="restore", sessions=["ancient-1"])["outcome"] == "recovered"
    assert whole(new.store, "ancient-1") == before


def test_the_watchdogs_keep_the_repository_only_where_a_rebuild_could_read_it(old, new):
    offsite, move = Offsite(old.home).make_repository(), Move(old, new)
    jobs = {host: str(host.outside / "jobs") for host in (old, new)}
    variables = {"statedb_watchdog_dir": jobs[old], "statedb_scheduler": "none", "statedb_offsite": offsite.variable}
    assert not old.play("watchdogs", **variables).returncode
    assert move.run(), move.error
    given = json.loads(moved_jobs.read(move.request(old), jobs[old])["piece"])
    stored = given["values"]["offsite"]

    def protect(user=given["user"], **changed):
        piece = {**given, "user": user, "values": {**given["values"], "offsite": {**stored, **changed}}}
        done = moved_jobs.protect(move.request(new), json.dumps(piece), jobs[new], "", main.__name__)
        return "\n".join(done["summary"]), installed.find(store_at(new.store), jobs[new]).config.sending.offsite

    for changed, cause in (({"user": "another"}, "another user"), ({"repository": "/mnt/none"}, "has no /mnt/none")):
        said, kept = protect(**changed)
        assert "WARNING: no copies go off this host" in said and cause in said and not kept
        assert "WARNING: they lack the setting offsite" in protect()[0]
        shutil.rmtree(jobs[new])
    said, kept = protect(restic_path="/only/on/the/old/host")
    assert kept == stored and "rebuild_from" in said.replace("-", "_"), said
