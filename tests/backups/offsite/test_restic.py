"""restic as it is: the oldest release that works and a new one, on each kind of storage."""

import os
import shutil
import socket
import subprocess
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import maintenance, repository, upkeep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import Place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import NoSpace, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, restic, restic_errors

from testbed import storage
from tests.support.conversations import hold, said
from tests.support.offsite import APPEND_ONLY, FOLDER, PASSWORD, S3, STORAGES, Offsite, put, stored_on

pytestmark = [pytest.mark.root, pytest.mark.usefixtures("in_process")]


@pytest.fixture(params=[storage.OLD_RESTIC, storage.NEW_RESTIC], ids=["0.14", "0.18"])
def program(request):
    return request.param


def failure_of(offsite, **changed):
    with pytest.raises(StatedbError) as caught:
        Place(restic.ResticSettings.parse({**offsite.variable, "host": "one", **changed}), accounts.current()).copies()
    assert "s3cr3t" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize("kind", STORAGES)
def test_a_home_is_sent_gets_a_new_password_is_expired_and_comes_back(chats, kind, program):
    with stored_on(kind, chats.parent, program) as offsite:
        assert type(failure_of(offsite)) is restic_errors.Missing
        put(offsite.home, {".env": "KEY=1"})
        offsite.back_up()
        first = {each.id for each in offsite.place.copies()}
        hold(chats, "new")

        offsite.variable.update(password="the next", old_password=PASSWORD)
        told = "\n".join(offsite.back_up(keep=0.001)["summary"])

        del offsite.variable["old_password"]
        assert "added a key" in told and not upkeep.why_due(offsite.store())
        if kind == APPEND_ONLY:
            old, _ = repository.keys_of(offsite.place)
            assert f"restic key remove {old}" in told and not list(offsite.folder.glob("*/locks/*"))
            with storage.rest(offsite.folder, append_only=False) as address:
                admin = restic.ResticSettings.parse({**offsite.variable, "host": "one", "repository": address})
                told = "\n".join(maintenance.run(Place(admin, accounts.current()), 0, dry_run=False)["summary"])
        assert "removed the old key" in told and "removed 2 " in told
        assert type(failure_of(offsite, password=PASSWORD)) is restic_errors.WrongPassword
        offsite.back_up()
        assert not [each for each in offsite.home.rglob("*") if each.name in first], "still in the cache"
        lost = offsite.lose_the_home()
        offsite.rebuild()
    assert said(chats) == said(lost / "state.db") and (offsite.home / ".env").read_text() == "KEY=1"


def test_a_backup_asks_restic_nothing_twice(offsite):
    put(offsite.home, {".env": "KEY=1"})
    offsite.back_up()
    with mock.patch.object(subprocess, "Popen", side_effect=subprocess.Popen) as started:
        told = offsite.back_up(keep=0.001)["summary"]
    commands = [each.args[0] for each in started.call_args_list if each.args[0][0].endswith("/restic")]
    verbs = [next(word for word in each[1:] if not word.startswith("-")) for each in commands]
    # What may be removed is decided by a list from after the upload, which can take days.
    assert verbs[:6] == ["version", "key", "snapshots", "backup", "backup", "snapshots"]
    assert set(verbs[6:]) == {"forget", "prune"} and told[-1].startswith("removed ")


def test_a_refused_key_and_a_missing_bucket_are_not_a_missing_copy(tmp_path, program):
    with stored_on(S3, tmp_path / "home", program) as offsite:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            assert type(failure_of(offsite, env={**storage.S3_KEYS, name: "REVOKEDKEY"})) is restic_errors.Denied
        offsite.variable["repository"] += "-mistyped"
        assert "a bucket that does not exist" in offsite.plan()["problem"]
    with stored_on(APPEND_ONLY, tmp_path / "home", program) as offsite:
        address = offsite.variable["repository"]
        assert type(failure_of(offsite, repository=address.replace("login", "wrong"))) is restic_errors.Denied
        assert "SSL_CERT_FILE in statedb_offsite is /no.pem" in str(
            failure_of(offsite, env={"SSL_CERT_FILE": "/no.pem"})
        )


def test_a_server_that_is_dead_or_silent_is_given_up(tmp_path, program, monkeypatch):
    """restic 0.18 would go on for 15 minutes, and with a silent server 0.14 for ever."""
    with stored_on(APPEND_ONLY, tmp_path / "home", program) as offsite:
        there = offsite.make_repository().place
        there.run("snapshots", "--no-lock")
    assert type(failure_of(offsite)) is restic_errors.Unreachable
    with pytest.raises(restic_errors.Unreachable):
        there.copies()

    monkeypatch.setattr(restic, "_ANSWER_WITHIN", 0.5)
    monkeypatch.setattr(restic, "_ASK_EVERY", 0.5)
    port = int(offsite.variable["repository"].rstrip("/").rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        assert "did not answer" in str(failure_of(offsite))
        with pytest.raises(restic_errors.Unreachable):
            there.copies()


def test_a_folder_that_hangs_is_given_up(offsite, monkeypatch):
    """Reading a pipe blocks, as reading from a dead mount does."""
    os.mkfifo(next(offsite.folder.glob("*/config")).with_name("hanging"))
    offsite.variable["restic_path"] = str(wrapper := offsite.home / "restic")
    wrapper.write_text(f"#!/bin/sh\n[ $1 = version ] && exec restic version\nexec cat {offsite.folder}/*/hanging\n")
    wrapper.chmod(0o755)
    monkeypatch.setattr(restic, "_ANSWER_WITHIN", 0.2)
    monkeypatch.setattr(restic, "_ASK_EVERY", 0.2)
    assert "did not answer" in str(failure_of(offsite))


def test_the_disk_that_is_full_is_the_one_that_is_named(chats, small_disk, program):
    with stored_on(FOLDER, chats.parent, program) as offsite:
        offsite.make_repository().make_repository(small_disk)
        (offsite.home / "large").write_bytes(os.urandom(3 << 20))
        (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - (1 << 20)))
        offsite.variable["env"] = {"TMPDIR": str(small_disk)}
        with pytest.raises(NoSpace, match=f"in {small_disk}, its temporary folder"):
            offsite.back_up()

        offsite.variable.update(env={}, repository=str(small_disk))
        with pytest.raises(restic_errors.Full, match="is full"):
            offsite.back_up()


def test_a_drill_refuses_before_it_fills_the_disk(chats, small_disk, tmp_path, monkeypatch):
    offsite = Offsite(shutil.copytree(chats.parent, small_disk / "home"), str(tmp_path / "repository"))
    offsite.make_repository(tmp_path / "repository")
    (offsite.home / "large").write_bytes(bytes(32 << 20))
    offsite.back_up()
    offsite.lose_the_copies()
    run, commands = Place.run, []
    monkeypatch.setattr(Place, "run", lambda self, *words: commands.append(words[0]) or run(self, *words))
    (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - (60 << 20)))

    (tried,) = drill.drill(offsite.store())["drills"]

    assert f"Too little disk in {offsite.home}" in tried["problem"] and "restore" not in commands


@pytest.mark.parametrize("version", ["restic 0.11.0 compiled with go1.15.9", "restic 0.13.1", "usage: something else"])
def test_a_restic_that_cannot_work_is_refused(tmp_path, version):
    old = tmp_path / "restic"
    old.write_text(f"#!/bin/sh\necho {version}\n")
    old.chmod(0o755)
    refusal = failure_of(Offsite(tmp_path / "home"), restic_path=str(old))
    assert refusal.code == "no_restic" and all(each in str(refusal) for each in ("0.14", "Debian 11", "EPEL"))
