"""backup, health, drill, maintenance and rebuild as an operator runs them, with a folder as the repository."""

import json
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import upkeep

from testbed import storage
from tests.support import quick_key
from tests.support.conversations import hold, said
from tests.support.host import UNREACHABLE, Host, ansible
from tests.support.host import play as play_on
from tests.support.offsite import Offsite, put

pytestmark = pytest.mark.root


def test_from_a_backup_to_a_rebuild_with_a_password_from_a_vault(chats, tmp_path):
    (tmp_path / "key").write_text("key")
    vault = ["--vault-password-file", tmp_path / "key"]
    encrypted = ansible("ansible-vault", "encrypt_string", *vault, "s3cr3t", "--name", "vault_password").stdout
    (tmp_path / "vault.yml").write_text(encrypted[encrypted.index("vault_password") :])
    # Ansible would blank out such a value wherever it occurs in a result.
    offsite = {"repository": str(tmp_path / "disk"), "password": "{{ vault_password }}", "env": {"A": "home", "B": 1}}
    restic = str(quick_key.wrap(storage.OLD_RESTIC, tmp_path / "bin", tmp_path / "disk"))
    engine = Offsite(chats.parent, offsite["repository"], password="s3cr3t")
    jobs = {"statedb_scheduler": "none", "statedb_watchdog_dir": str(tmp_path / "jobs")}

    def play(name, *arguments, status=0, **more):
        more = {"statedb_offsite": offsite, "statedb_restic_path": restic, **jobs, **more}
        done = host.play(name, "-vvv", *vault, "-e", f"@{tmp_path}/vault.yml", *arguments, **more)
        assert done.returncode == status and "s3cr3t" not in done.stdout, done.stdout[-6000:]
        return done.stdout

    with Host(chats.parent) as host:
        put(host.home, {".env": "TOKEN=1"})
        assert "statedb_offsite is not set" in play("backup", status=2, statedb_offsite=None)
        assert "would make the repository" in play("backup", "--check") and not (tmp_path / "disk").exists()
        assert f"sent {host.home} to {tmp_path}/disk/root@one" in play("backup")
        time.sleep(1)  # the shortest retention that can be given
        hold(chats, "new")
        engine.back_up()
        assert "removed 2 snapshots" in play("maintenance", statedb_offsite_keep="1s")
        assert "(offsite, " in play("drill")
        upkeep.note(engine.store(), "Some copies are too old.")
        told = play("health", statedb_depth="quick")
        assert "Maintenance is due. Some copies are too old." in told and "statedb.maintenance --limit" in told
        (row,) = json.loads((host.outside / "reports" / "health.json").read_text())["stores"]
        assert row["offsite_age_seconds"] >= row["restorable_age_seconds"] and "RESTORABLE" in told
        assert row["restorable_age_seconds"] < row["snapshot_age_seconds"]
        wanted = said(host.home.rename(tmp_path / "lost") / "state.db")

        assert "state.db: 410 messages, as of" in play("rebuild", "--check") and not host.home.exists()
        two = host.variables(statedb_offsite=offsite, statedb_restic_path=restic, statedb_rebuild_from="root@one")
        two["statedb_hermes_user"] = "root"
        as_two = ("--check", "--limit=two", *vault, "-e", f"@{tmp_path}/vault.yml")
        for one, more, status in (({}, (), 2), (UNREACHABLE, (), 0), ({}, ("-e", "statedb_confirm=two"), 0)):
            done = play_on("rebuild", {"one": one, "two": two}, host.outside, *as_two, *more)
            assert done.returncode == status and ("one still answers" in done.stdout) == bool(status), done.stdout
        assert "Hermes serves" in play("rebuild", "--diff")

        host.wait_for_commits()
        assert [each for each in said(chats) if each[0] != "testbed-writer"] == wanted
        assert (host.home / ".env").read_text() == "TOKEN=1" and list(tmp_path.glob("jobs/*/statedb.pyz"))
