"""The inventory's password stays on the workstation, also for the repositories that release 0.2.0 made with it."""

import json
import os
import re
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import Place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.restic import ResticSettings
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.offsite_keys import Access

from testbed import storage
from testbed.hermes import REPO
from tests.support import quick_key, releases
from tests.support.conversations import hold, said
from tests.support.host import Host
from tests.support.offsite import Offsite, put

pytestmark = pytest.mark.root

PASSWORD = "fleet's s3cr3t"


@pytest.fixture(scope="module")
def released(built_once):
    return releases.modules_of("0.2.0", built_once)


@pytest.fixture(autouse=True)
def _quick_keys(tmp_path, monkeypatch):
    restic = quick_key.wrap(storage.OLD_RESTIC, tmp_path / "bin", tmp_path / "server")
    monkeypatch.setenv("PATH", f"{restic.parent}:{os.environ['PATH']}")


def opens(repository, password):
    environment = {**os.environ, "RESTIC_REPOSITORY": str(repository), "RESTIC_PASSWORD": password}
    return not subprocess.run(
        ["restic", "--no-cache", "cat", "config"], env=environment, capture_output=True
    ).returncode


def as_the_manual_derives(password):
    (script,) = re.findall(r"```python\n(.*?)```", (REPO / "docs/how-to/rebuild-a-lost-host.md").read_text(), re.DOTALL)
    command = [sys.executable, "-c", script, "root", "one"]
    done = subprocess.run(command, input=password, capture_output=True, text=True, start_new_session=True)
    return done.stdout.strip()


@pytest.fixture
def play(chats, tmp_path):
    with Host(chats.parent) as host:

        def play(name, *arguments, status=0, **offsite):
            jobs = {"statedb_scheduler": "none", "statedb_watchdog_dir": str(tmp_path / "jobs")}
            done = host.play(name, "-vvv", *arguments, statedb_offsite={"password": PASSWORD, **offsite}, **jobs)
            assert done.returncode == status and "s3cr3t" not in done.stdout, done.stdout[-6000:]
            return done.stdout

        yield play


def test_a_lost_host_of_0_2_0_is_rebuilt_from_a_folder(released, play, chats, tmp_path):
    home, repository = chats.parent, str(tmp_path / "disk")
    put(home, {".env": "TOKEN=1"})
    offsite = json.dumps({"repository": repository, "password": PASSWORD, "host": "one"})
    assert released("statedb_backup", path=str(home), offsite=offsite)["changed"]
    wanted, before = said(home.rename(tmp_path / "lost") / "state.db"), set(tmp_path.glob("disk/*/keys/*"))

    assert "A run without --check first gives it a key" in play("rebuild", "--check", status=2, repository=repository)
    assert set(tmp_path.glob("disk/*/keys/*")) == before
    told = play("rebuild", repository=repository)

    assert [each for each in said(chats) if each[0] != "testbed-writer"] == wanted and (home / ".env").exists()
    assert "has been given a key of its own" in told and "remove the old key" in told
    assert opens(tmp_path / "disk/root@one", as_the_manual_derives(PASSWORD))
    assert not opens(tmp_path / "disk/root@one", PASSWORD)


def test_the_jobs_of_0_2_0_move_to_a_new_key_and_never_to_one_that_is_refused(released, play, chats, tmp_path):
    def job():
        hold(chats, f"new-{os.urandom(2).hex()}")
        return subprocess.run([program, "run", "offsite"], capture_output=True, text=True)

    def as_on_the_host(password):
        given = {"repository": address, "password": password, "host": "one", "watchdog_dir": str(tmp_path / "jobs")}
        return Offsite(chats.parent, **json.loads(Access({"offsite": given}).for_the_host()))

    with storage.rest(tmp_path / "server", append_only=True) as address:
        offsite = json.dumps({"repository": address, "password": PASSWORD, "host": "one"})
        jobs = {"scheduler": "none", "watchdog_dir": str(tmp_path / "jobs"), "host_name": "one"}
        program = released("statedb_watchdog", hermes_home=str(chats.parent), offsite=offsite, **jobs)["program"]
        (config,) = tmp_path.glob("jobs/*/config.json")
        assert job().returncode == 0

        listed = play("catalog", repository=address)
        assert "Off the host, the newest is" in listed and "changed=0" in listed
        assert len(list(tmp_path.glob("server/*/keys/*"))) == 1
        assert "because watchdogs use it" in as_on_the_host(PASSWORD).back_up()["summary"][-1]
        assert job().returncode == 0

        refused = play("watchdogs", status=2, repository=address, password="a mistyped s3cr3t")
        assert "keep the settings that they had" in refused and job().returncode == 0

        told = play("watchdogs", repository=address, password="next s3cr3t", old_password=PASSWORD)
        assert told.count("restic key remove") >= 2 and job().returncode == 0
        assert json.loads(config.read_text())["offsite"]["password"] == as_the_manual_derives("next s3cr3t")
        assert not re.search("fleet|next", config.read_text())
        assert drill.drill(as_on_the_host("next s3cr3t").store())["summary"][-1].startswith("passed: rest:")


def test_what_a_host_is_sent_opens_its_own_repositories_only():
    offsite = {"repository": "/disk", "password": PASSWORD, "old_password": "old s3cr3t", "host": "one"}
    sent = Access({"offsite": json.dumps(offsite)}).for_the_host()
    for_a_rebuild = Access({"offsite": {**offsite, "host": "two"}, "rebuild_from": "root@one"}).for_the_host()

    def password(text, host):
        return Place(ResticSettings.parse(json.loads(text)).of_host(host), accounts.current(), "root").settings.password

    assert "s3cr3t" not in sent + for_a_rebuild
    assert password(sent, "one") == password(for_a_rebuild, "one") == as_the_manual_derives(PASSWORD)
    assert password(sent, "two") != password(json.dumps(offsite), "two")


def test_the_workstation_gives_a_key_to_a_repository_on_a_server_and_to_no_other(tmp_path):
    with storage.rest(tmp_path / "server", append_only=True) as address:
        quick_key.make_repository(tmp_path / "server/root@one", PASSWORD)
        refusal = {"user": "root", "files": {}}

        def mend(password):
            access = Access({"offsite": {"repository": address, "password": password, "host": "one"}})
            return access.mend(refusal, dry_run=False)

        assert not mend("mistyped") and mend(PASSWORD).endswith("/root@one") and not mend(PASSWORD)
    assert len(list(tmp_path.glob("server/*/keys/*"))) == 2
    assert opens(tmp_path / "server/root@one", as_the_manual_derives(PASSWORD))
