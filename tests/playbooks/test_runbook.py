"""The deliberate operations as playbooks, with inventory values as people type them."""

import gzip
import re
import shutil
from datetime import datetime, timedelta, timezone

from testbed import judge
from tests.support.host import Host, ansible, play, printed
from tests.support.snapshots import backdate, snapshot
from tests.support.stores import column, digests, run_sql


def unchanged(run):
    return run.returncode == 0 and re.search(r"one +: .*changed=0", run.stdout)


def test_restore_from_the_workstation_after_a_lost_disk(host, inline, tmp_path):
    copy = tmp_path / "my copies é" / "state.db-20260101.gz"
    copy.parent.mkdir()
    copy.write_bytes(gzip.compress(inline.newest.read_bytes(), 1))
    host.store.unlink()
    (host.home / "config.yaml").touch()
    before = digests(host.home)

    run = host.play("restore", "--check", statedb_restore_upload=str(copy))
    assert run.returncode == 0 and f"{copy} from the workstation" in run.stdout and digests(host.home) == before, (
        run.stdout
    )
    run = host.play("restore", statedb_restore_upload=str(copy))
    assert run.returncode == 0 and "Restored: " in run.stdout, run.stdout

    assert judge.read_rows(host.store) == judge.read_rows(inline.newest)
    assert not list(host.home.rglob("uploaded*")) and list((host.outside / "reports" / "one").glob("*.json"))
    assert unchanged(host.play("restore", statedb_restore_upload=str(copy)))
    assert "is no file that can be read" in host.play("restore", statedb_restore_upload="nowhere.gz").stdout


def test_reset_by_the_printed_command_then_merge_by_date_then_rollback(store, inline, tmp_path):
    real = shutil.move(store.parent, tmp_path / "höme with spaces")
    (tmp_path / "link").symlink_to(real)
    (real / "profiles" / "work").mkdir(parents=True)
    other = shutil.copy(inline.older, real / "profiles" / "work" / "state.db")
    backdate(snapshot(real / "state.db")["snapshot"], days=400)
    with Host(real) as host:
        host.start()

        def run(playbook, *arguments, **more):
            typed = {
                "statedb_hermes_home": f"{tmp_path}/link/",
                "statedb_accept_loss": "false",
                "statedb_profiles": "default",
            }
            return play(playbook, {"one": host.variables(**{**typed, **more})}, host.outside, *arguments)

        for several in (None, "default, work"):
            assert "This host has several" in run("reset", statedb_profiles=several, statedb_confirm="one").stdout
        refusal = run("reset")
        assert refusal.returncode == 2 and "Only in the old store" in refusal.stdout
        done = ansible(*printed(refusal.stdout)[0])
        assert done.returncode == 0 and "Reset: " in done.stdout, done.stdout
        assert column(host.store, "SELECT id FROM sessions") == ["testbed-writer"]

        day = f"{datetime.now(timezone.utc) - timedelta(days=300):%Y-%m-%d}"
        preview = run("restore", "-e", f"{{statedb_restore_from: {day}}}", "-e", "statedb_merge=yes")
        assert re.search(rf"state\.db-\d+\.gz \(the snapshot of .* which is {day} 23:59:59 UTC", preview.stdout), (
            preview.stdout
        )
        done = ansible(*printed(preview.stdout)[0])
        assert done.returncode == 0 and "Merged: " in done.stdout, done.stdout
        assert judge.read_rows(inline.newest)["messages"].items() <= judge.read_rows(host.store)["messages"].items()

        done = run("rollback", statedb_accept_loss="yes")
        assert done.returncode == 0 and "Undone: " in done.stdout, done.stdout
        assert column(host.store, "SELECT id FROM sessions") == ["testbed-writer"]
        host.wait_for_commits()
    assert other.read_bytes() == inline.older.read_bytes()


def test_maintenance_with_its_work_on_another_disk(host, small_disk):
    run_sql(host.store, "CREATE TABLE junk AS SELECT zeroblob(3000000); DROP TABLE junk")
    host.start()
    assert "statedb_work_dir is '/nowhere'" in host.play("maintenance", statedb_work_dir="/nowhere").stdout
    run = host.play("maintenance", statedb_work_dir=f"{small_disk}/")
    assert run.returncode == 0 and "Compacted: " in run.stdout and "Size: from" in run.stdout, run.stdout
    assert unchanged(host.play("maintenance", statedb_work_dir=str(small_disk))) and len(host.pids) == 2
    host.assert_no_commit_lost()
    assert not list(small_disk.iterdir())
