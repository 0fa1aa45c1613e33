"""The offsite job, against a server that only lets it add."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import maintenance, upkeep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import restic

from testbed import storage
from tests.support.conversations import hold, said
from tests.support.host import wait_for
from tests.support.offsite import Offsite, put
from tests.support.stores import STATEDB
from tests.support.watchdog import Watchdog

pytestmark = pytest.mark.root


@pytest.fixture
def offsite(chats, empty_repository):
    with storage.rest(empty_repository, append_only=True) as address:
        yield Offsite(chats.parent, address)


@pytest.fixture
def jobs(offsite, receiver):
    return offsite.give_to(Watchdog(offsite.home, receiver))


def tick(jobs):
    with suppress(KeyError):
        jobs.age(300)
    return jobs.run("increment", "offsite", due=True)


def kinds(offsite):
    return [each.kind for each in offsite.place.copies()]


def test_new_rows_are_sent_at_each_tick_and_only_the_workstation_can_remove_them(offsite, jobs, chats, tmp_path):
    put(offsite.home, {"config.yaml": "mine"})
    jobs.config.metrics_file = str(tmp_path / "metrics")
    assert tick(jobs) == tick(jobs) == []
    hold(chats, "new")
    assert tick(jobs) == [] and not jobs.remarks
    assert kinds(offsite) == ["files", "databases", "databases"]
    (metric,) = (each for each in (tmp_path / "metrics").read_text().splitlines() if each.startswith("statedb_offsite"))
    assert float(metric.split()[-1]) > jobs.job("increment")["started"] - 1

    with pytest.raises(restic.Failed):
        maintenance.run(offsite.place, 0, dry_run=False)
    assert len(kinds(offsite)) == 3
    with storage.rest(offsite.folder, append_only=False) as address:
        workstation = Offsite(offsite.home, address)
        assert maintenance.run(workstation.place, 0, dry_run=False)["removed"] == 1

    lost = offsite.lose_the_home()
    offsite.rebuild()
    assert said(chats) == said(lost / "state.db")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"password": "not the s3cr3t"}, "does not take the password"),
        ({"repository": "rest:http://me:s3cr3t%2Flogin@127.0.0.1:1/"}, "cannot be reached"),
        ({"restic_path": "/no/restic"}, "cannot run /no/restic"),
    ],
)
def test_a_failure_is_named_tried_again_and_holds_up_nothing(jobs, chats, change, named):
    working = jobs.config.offsite
    jobs.config.offsite = {**working, **change}
    assert tick(jobs) == []
    hold(chats, "new")

    (alert,) = tick(jobs)

    assert alert["headline"] == "the offsite job keeps failing" and named in alert["evidence"][0]
    assert "No copy off the host is known" in alert["evidence"][0] and "s3cr3t" not in json.dumps(jobs.memory.read())
    assert len(list(jobs.snapshots.glob("increments/*/*.gz"))) == 2
    jobs.config.offsite = working
    assert [each["event"] for each in tick(jobs)] == ["all_clear"]


def test_an_old_copy_is_an_alert_until_the_next_upload(jobs):
    jobs.config.every = {name: jobs.config.every[name] for name in ("watch", "increment", "offsite", "freshness")}
    jobs.run("watch", "offsite")
    jobs.age(0)
    record = jobs.snapshots / "offsite" / "sent.json"
    sent = json.loads(record.read_text())
    assert jobs.run("freshness") == []
    record.write_text(json.dumps({**sent, "at": sent["at"] - 4 * 3600}))

    (alert,) = jobs.run("freshness")

    assert alert["evidence"] == ["The newest copy off the host is 4 h old."] and "statedb.backup" in alert["command"]
    assert jobs.events("offsite") == [("all_clear", "snapshots")]


def restics_of(pid):
    with suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [int(each) for each in children if b"\0backup\0" in Path(f"/proc/{each}/cmdline").read_bytes()]
    return []


def test_an_upload_that_is_killed_is_no_copy_and_the_next_run_finishes_it(offsite, jobs, chats):
    put(offsite.home, {"config.yaml": "mine"})
    jobs.run("watch")
    command = [STATEDB, "run", "offsite", "--config", jobs.save()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        (of_the_files,) = wait_for(lambda: restics_of(job.pid))
        (upload,) = wait_for(lambda: set(restics_of(job.pid)) - {of_the_files})
        arguments = Path(f"/proc/{upload}/cmdline").read_text()
        wait_for(lambda: list(offsite.folder.glob("*/locks/*")))
        for pid in (job.pid, upload):
            os.kill(pid, signal.SIGKILL)
    assert "--tag" in arguments and "s3cr3t" not in arguments
    hold(chats, "new")

    again = subprocess.run(command, capture_output=True, text=True)

    assert again.returncode == 0, again.stdout
    lost = offsite.lose_the_home()
    offsite.rebuild()
    assert said(chats) == said(lost / "state.db") and (offsite.home / "config.yaml").exists()


def test_a_lock_is_named_while_its_restic_lives_and_removed_once_it_has_died(offsite):
    secrets = {
        "RESTIC_REPOSITORY": offsite.place.settings.repository,
        "RESTIC_PASSWORD": offsite.place.settings.password,
    }
    # It takes the exclusive lock, and then waits for a new password.
    command = ["restic", "--no-cache", "key", "passwd"]
    with subprocess.Popen(command, env={**os.environ, **secrets}, stdin=subprocess.PIPE) as other:
        try:
            wait_for(lambda: list(offsite.folder.glob("*/locks/*")))
            with pytest.raises(restic.Locked, match="is locked by another restic"):
                offsite.back_up()
        finally:
            other.kill()

    offsite.back_up()


def test_a_file_that_cannot_be_read_is_named(chats, tmp_path):
    offsite = Offsite(chats.parent)
    put(offsite.home, {"large": "private"})
    (offsite.home / "large").chmod(0)
    blind = tmp_path / "restic"
    blind.write_text('#!/bin/sh\nexec setpriv --bounding-set=-dac_override,-dac_read_search restic "$@"\n')
    blind.chmod(0o755)
    offsite.variable["restic_path"] = str(blind)
    assert "cannot read large" in offsite.back_up(complete=False)["msg"].replace(f"{offsite.home}/", "")
    assert not offsite.place.copies()[-1].is_complete


def test_what_is_left_out_is_told_once(offsite, jobs, tmp_path):
    put(tmp_path, {"elsewhere/data": "1"})
    put(offsite.home, {"workspace/a": "1"})
    (offsite.home / "workspace" / "data").symlink_to(tmp_path / "elsewhere")

    (notice,) = jobs.run("offsite")

    assert notice["event"] == "notice" and "workspace/data" in notice["evidence"][0]
    assert jobs.run("offsite") == []


def test_maintenance_is_due_where_the_host_may_not_remove_its_old_copies(offsite, jobs, monkeypatch):
    monkeypatch.setattr(upkeep, "_OVERDUE", 0)
    jobs.config.offsite_keep = 0
    assert jobs.run("offsite") == []

    (alert,) = jobs.run("offsite")

    assert "maintenance is due" in alert["headline"] and "statedb.maintenance" in alert["command"]
    assert "may not remove" in alert["evidence"][0] and upkeep.why_due(offsite.store()) == alert["evidence"][0]
    with storage.rest(offsite.folder, append_only=False) as address:
        maintenance.run(Offsite(offsite.home, address).place, 0, dry_run=False)
    assert upkeep.run(offsite.store(), 60, at_once=True) == [] and not upkeep.why_due(offsite.store())
    jobs.config.offsite_keep = 60
    assert [each["event"] for each in jobs.run("offsite")] == ["all_clear"]


def test_a_key_stays_while_jobs_that_this_login_cannot_see_send_with_it(offsite, jobs):
    jobs.run("offsite")
    offsite.variable.update(password="the next", old_password=offsite.variable["password"])

    assert "because watchdogs use it" in offsite.back_up()["summary"][-1]
    with storage.rest(offsite.folder, append_only=False) as address:
        offsite.variable["repository"] = address
        assert "last copy was sent with it" in maintenance.run(offsite.place, 60, dry_run=False)["summary"][-1]

    assert jobs.run("offsite") == [] and not jobs.job("offsite")["error"]


def test_the_copies_say_how_long_their_host_can_be_silent(offsite, jobs):
    jobs.config.offsite_home_every, jobs.config.every["offsite"], jobs.config.offsite_max_age = 3600, 6 * 3600, 10**5
    tick(jobs)
    assert offsite.place.copies()[-1].source.every == 6 * 3600
