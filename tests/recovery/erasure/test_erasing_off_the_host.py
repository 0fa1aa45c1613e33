"""An erasure and the copies in a real restic repository."""

import json
import shlex
import shutil
import subprocess
import time
import zlib
from contextlib import suppress
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import erasures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import erased, fetch, place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.erasure import off_the_host

from testbed import storage
from tests.support.archiving import ARCHIVE, archives_of, backdate, whole
from tests.support.conversations import delete, hold, said
from tests.support.erasing import ID, SECRET, confide, erase, others
from tests.support.host import Host
from tests.support.offsite import S3, Offsite, put, stored_on
from tests.support.snapshots import store_at
from tests.support.stores import run_sql
from tests.support.watchdog import Watchdog


def blobs_with_the_text(offsite):
    """Reads all the data that the repository has, also what no snapshot uses."""
    ids = [line.split()[1] for line in offsite.restic("list", "blobs").stdout.splitlines() if line.startswith("data")]
    assert ids
    secrets = {
        "RESTIC_REPOSITORY": offsite.place.settings.repository,
        "RESTIC_PASSWORD": offsite.place.settings.password,
        **storage.S3_KEYS,
    }
    found = []
    for each in ids:
        command = [shutil.which("restic"), "--no-cache", "--no-lock", "cat", "blob", each]
        content = subprocess.run(command, env=secrets, capture_output=True, check=True).stdout
        with suppress(zlib.error):
            content = zlib.decompress(content, 31)
        found += [each] if SECRET.encode() in content else []
    return found


def sent_over_time(offsite, receiver):
    """Returns the jobs, and what the store had at three times. The first has only its snapshot."""
    jobs, store, past = offsite.give_to(Watchdog(offsite.home, receiver)), offsite.home / "state.db", {}
    put(offsite.home, {"workspace/notes.txt": "kept", "sessions/old-1.jsonl": "kept"})
    for number in range(3):
        if number:
            confide(store)
            hold(store, f"new{number}")
        with suppress(KeyError):
            jobs.age(3600, "offsite", "increment")
        assert jobs.run("increment") == [] and jobs.run("offsite", due=bool(number)) == []
        past[time.time()] = others(said(store))
    return jobs, past


def rebuilt(offsite, at):
    shutil.rmtree(offsite.lose_the_home())
    offsite.rebuild(at=dates.exactly(at) if at else None, confirm=["one"])
    return said(offsite.home / "state.db")


@pytest.fixture
def offsite(chats):
    return Offsite(chats.parent).make_repository()


def test_no_data_in_the_repository_has_the_text_and_every_time_still_restores(chats, offsite, receiver):
    jobs, past = sent_over_time(offsite, receiver)
    put(offsite.home, {f"sessions/{ID}.jsonl": SECRET, "logs/agent.log": f"[{ID}] {SECRET}"})
    shutil.copy(chats, offsite.home / "state.db.bak")
    run_sql(offsite.home / "response_store.db", f"CREATE TABLE responses AS SELECT '{ID}', '{SECRET}'")
    offsite.back_up()
    for name in (f"sessions/{ID}.jsonl", "logs/agent.log", "state.db.bak"):
        (offsite.home / name).unlink()
    before = offsite.restic("list", "snapshots").stdout
    _, foreseen = erase(offsite.home, ID, more=["--check"], config=jobs.save())
    assert any(each.startswith("Off the host") and "would be cleared" in each for each in foreseen["summary"])
    (responses,) = foreseen["left"]
    subprocess.run(shlex.split(responses["step"].partition(": ")[2]), check=True)
    assert blobs_with_the_text(offsite) and offsite.restic("list", "snapshots").stdout == before

    status, done = erase(offsite.home, ID, config=jobs.save())

    assert (status, done["complete"]) == (0, True), done["summary"]
    jobs.age(3600, "offsite")
    assert jobs.run("increment", "offsite", "watch", due=True) == [] and not jobs.job("offsite")["error"]
    assert not blobs_with_the_text(offsite) and offsite.restic("check").returncode == 0
    for at, rows in past.items():
        assert rebuilt(offsite, at) == rows
        assert (offsite.home / "workspace/notes.txt").read_text() == "kept"
        assert erasures.ids(store_at(chats)) == {ID}


@pytest.mark.root
def test_a_bucket_loses_it_with_a_newer_restic(chats):
    with stored_on(S3, chats.parent, storage.NEW_RESTIC) as offsite:
        confide(chats)
        kept = others(said(chats))
        offsite.back_up()
        assert blobs_with_the_text(offsite)
        assert not off_the_host.with_its_own_login(offsite.store(), [ID], dry_run=False)["left"]
        assert not blobs_with_the_text(offsite) and rebuilt(offsite, None) == kept


def test_an_append_only_repository_is_named_gives_nothing_back_and_yields_to_another_login(chats, offsite, receiver):
    with storage.rest(offsite.folder, append_only=True) as address:
        guarded = Offsite(offsite.home, address)
        jobs, past = sent_over_time(guarded, receiver)
        status, done = erase(offsite.home, ID, config=jobs.save())
        assert (status, done["complete"]) == (1, False) and "append-only" in done["left"][0]["reason"]
        assert storage.LOGIN[1] not in json.dumps(done)
        count = len(offsite.place.copies())
        assert not off_the_host.with_its_own_login(guarded.store(), [ID], dry_run=False)["changed"]
        assert len(offsite.place.copies()) == count
    status, done = erase(offsite.home, ID, config=jobs.save())
    assert status == 1 and "cannot be reached" in done["left"][0]["step"]

    at, rows = list(past.items())[-1]
    assert rebuilt(offsite, at) == rows and blobs_with_the_text(offsite)
    home = place.short_path(str(offsite.home), offsite.store().account)
    assert not off_the_host.with_another_login(offsite.place, home, "state.db", [ID], dry_run=False)["left"]
    assert not blobs_with_the_text(offsite)


def test_a_store_that_was_sent_whole_to_an_append_only_repository_is_rebuilt_without_it(chats, offsite):
    confide(chats)
    kept = others(said(chats))
    with storage.rest(offsite.folder, append_only=True) as address:
        guarded = Offsite(offsite.home, address)
        guarded.back_up(watched=["work"])
        (copy,) = offsite.place.copies()
        assert "state.db" in fetch.contents_of(offsite.place, copy.id)["databases"] and not copy.stores
        erasures.add(guarded.store(), {ID: time.time()})
        assert erased.send(guarded.store(), guarded.place, "state.db")

    assert rebuilt(offsite, None) == kept and SECRET.encode() not in chats.read_bytes()
    assert erasures.ids(store_at(chats)) == {ID}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("until", ["the end", "the files are sent again"])
def test_one_that_is_only_off_the_host_is_found_and_runs_that_are_cut_off_lose_nothing(chats, offsite, receiver, until):
    jobs, past = sent_over_time(offsite, receiver)
    put(offsite.home, {f"sessions/{ID}.jsonl": SECRET})
    offsite.back_up()
    (offsite.home / "sessions" / f"{ID}.jsonl").unlink()
    delete(chats, ID)
    offsite.lose_the_copies()
    run, has_written, has_sent_files = place.Place.run, [], False

    def cut_off(there, *words, **options):
        """Each run gets to change the repository once."""
        is_sending_files = "kind=files" in str(has_written)
        if words[0] in ("backup", "forget") or (words[0] == "prune" and "--dry-run" not in words):
            if has_written and (until == "the end" or is_sending_files or not has_sent_files):
                raise Killed
            has_written.append(str(words))
        return run(there, *words, **options)

    with mock.patch.object(off_the_host, "with_its_own_login", side_effect=Killed), pytest.raises(Killed):
        erase(offsite.home, ID, config=jobs.save())
    with mock.patch.object(place.Place, "run", cut_off):
        for attempt in range(30):  # noqa: B007
            has_sent_files = has_sent_files or "kind=files" in str(has_written)
            has_written.clear()
            with suppress(Killed):
                assert not off_the_host.with_its_own_login(offsite.store(), [ID], dry_run=False)["left"]
                break
    assert 2 < attempt < 29 and not blobs_with_the_text(offsite)
    at, rows = list(past.items())[1]
    assert len(place.usable(offsite.place.copies(), offsite.place.copies()[0].home)) == 2
    assert rebuilt(offsite, at) == rows


def test_an_archive_loses_it_on_the_host_and_off_it(chats, offsite, receiver):
    confide(chats)
    confide(chats, "helper", parent_session_id=ID, model_config=json.dumps({"_delegate_from": ID}))
    backdate(chats, [ID, "helper", "old-1"])
    kept, jobs = whole(chats, "old-1"), offsite.give_to(Watchdog(offsite.home, receiver))
    with Host(offsite.home) as host:
        assert host.recover(**ARCHIVE)["outcome"] == "recovered"
    offsite.back_up()

    status, done = erase(offsite.home, ID, config=jobs.save())

    assert (status, done["sessions"]) == (0, [ID, "helper"]), done["summary"]
    assert not blobs_with_the_text(offsite)
    rebuilt(offsite, None)
    (archive,) = archives_of(chats)
    assert list(archive.record["conversations"]) == ["old-1"]
    assert whole(archive.unpacked(str(offsite.home.parent)), "old-1") == kept
