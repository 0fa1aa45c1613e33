"""A WAL, a -shm or the store itself is deleted or replaced under a running process."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from testbed import judge
from testbed.hermes import TESTBED, hermes_python, write_config
from tests.support.holders import CONNECTION, holding
from tests.support.host import Host, wait_for
from tests.support.puppets import Puppet, delete_sidecars, written
from tests.support.stores import column, destroy, run_sql, statedb, tree

ENDING = {"end_foreign_holders": True}


@pytest.fixture
def no_service(host):
    host.stop_command = host.start_command = None
    return host


def assert_sound(host):
    assert host.prepare()["outcome"] == "healthy"


def test_two_generations_under_the_real_gateway(host):
    write_config(host.home)
    gateway = f"{hermes_python()} {TESTBED}/gateway.py"
    host.stop_command, host.start_command = f"{gateway} stop", f"{gateway} start"
    environment, before = {"HERMES_HOME": str(host.home)}, judge.read_rows(host.store)["messages"]
    subprocess.run(host.start_command, shell=True, env=environment, check=True)
    try:
        with Puppet(host.home) as old:
            delete_sidecars(host.store)
            texts = old.write("puppet-old", 25)
            with Puppet(host.home) as new:
                texts += new.write("puppet-new", 25)
                new.close()
            result = host.recover()
            assert result["outcome"] == "recovered" and old.process.wait() == -signal.SIGKILL, result["summary"]
        assert len(texts) == 50 and sorted(written(host.store).values()) == sorted(texts)
        assert before.items() <= judge.read_rows(host.store)["messages"].items()
        probe = statedb("probe", host.store)
        assert probe.returncode == 0 and "1 holder" in probe.stdout
        assert not host.prepare()["changed"]
    finally:
        subprocess.run(host.stop_command, shell=True, env=environment, check=True)


@pytest.mark.parametrize("gone", [("-wal", "-shm"), ("-wal",), ("-shm",), ("",), ("", "-wal", "-shm")])
def test_a_writer_that_goes_on_loses_no_commit(host, gone):
    before = judge.read_rows(host.store)["messages"]
    host.start()
    for suffix in gone:
        os.unlink(f"{host.store}{suffix}")
    host.wait_for_commits()
    prepared = host.prepare()
    host.wait_for_commits()
    result = host.commit(prepared)
    assert result["outcome"] == "recovered", result["summary"]
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert before.items() <= judge.read_rows(host.store)["messages"].items()
    assert_sound(host)


def test_edits_and_deletions_in_a_deleted_wal_stand_and_need_no_second_build(no_service):
    host = no_service
    with Puppet(host.home) as old:
        run_sql(host.store, "DELETE FROM messages WHERE id = 3; UPDATE sessions SET title = 'new' WHERE rowid = 1")
        delete_sidecars(host.store)
        texts = old.write("puppet", 3)
        prepared = host.prepare(**ENDING)
        texts += old.write("puppet", 3)
        report = host.commit(prepared, **ENDING)["report"]
    assert report["message_loss"]["at_most"] == 0 and report["catch_up"]["messages"]["written"] == 3
    assert list(written(host.store).values()) == texts and not column(host.store, "SELECT 1 FROM messages WHERE id = 3")
    assert column(host.store, "SELECT title FROM sessions WHERE rowid = 1") == ["new"]


def test_with_no_row_at_stake_the_store_stays(no_service):
    inode = no_service.store.stat().st_ino
    with Puppet(no_service.home):
        delete_sidecars(no_service.store)
        assert "Do not close it" in no_service.prepare()["msg"]
        result = no_service.recover(**ENDING)
    assert result["outcome"] == "recovered" and "The store was kept" in result["msg"]
    assert no_service.store.stat().st_ino == inode


def test_rows_that_come_to_be_at_stake_after_the_capture(no_service):
    with Puppet(no_service.home) as old:
        delete_sidecars(no_service.store)
        prepared = no_service.prepare(**ENDING)
        texts = old.write("puppet", 5)
        assert no_service.commit(prepared, **ENDING)["report"]["rebuilt_after_stop"]
    assert list(written(no_service.store).values()) == texts


def test_a_store_that_is_replaced_and_written_to_on_both_sides(no_service, inline):
    host = no_service
    with Puppet(host.home) as old:
        texts = old.write("puppet", 3)
        delete_sidecars(host.store)
        os.replace(shutil.copy(inline.older, host.home / "x"), host.store)
        with Puppet(host.home) as new:
            for _ in range(3):
                texts += new.write("puppet", 2) + old.write("puppet", 2)
            assert host.recover(**ENDING)["outcome"] == "recovered"
    assert list(written(host.store).values()) == texts
    assert column(host.store, "SELECT message_count FROM sessions WHERE id = 'puppet'") == [15]
    assert len(judge.read_rows(host.store)["messages"]) >= len(judge.read_rows(inline.newest)["messages"]) + 15


def test_what_a_refused_run_saved_outlives_the_process(no_service):
    host = no_service
    destroy(host.store, tree(host.store, "messages").leaves[:1])
    with Puppet(host.home) as old:
        delete_sidecars(host.store)
        texts = old.write("puppet", 5)
        assert host.prepare(**ENDING)["outcome"] == "refused"
    assert host.recover(accept_loss=100)["outcome"] == "recovered"
    assert list(written(host.store).values()) == texts
    assert_sound(host)


def test_two_deleted_wals_one_after_the_other_are_both_brought_in(no_service):
    host, texts = no_service, []
    for last in (False, True):
        with Puppet(host.home) as puppet:
            delete_sidecars(host.store)
            texts += puppet.write("puppet", 3)
            assert (host.recover if last else host.prepare)(**ENDING)["outcome"] == ("recovered" if last else "ready")
    assert list(written(host.store).values()) == texts


def test_what_a_second_process_has_deleted_stays_deleted(no_service):
    host = no_service
    with Puppet(host.home) as old:
        delete_sidecars(host.store)
        texts = old.write("puppet", 3)
        with holding(host.store, f"{CONNECTION}; db.executescript('DELETE FROM messages WHERE id = 3')"):
            assert host.recover(accept_loss=-1, **ENDING)["outcome"] == "recovered"
    assert list(written(host.store).values()) == texts and not column(host.store, "SELECT 1 FROM messages WHERE id = 3")


# Each step is a writer and its number of messages. The 50th write of a process is a checkpoint.
INTERLEAVINGS = {
    "old, then new": "delete, old 25, new 25, close",
    "new, then old": "old 3, delete, new 25, close, old 60",
    "by turns": "delete, old 20, new 55, old 40, new 10",
    "a checkpoint in between": "delete, old 10, new 20, old 45, new 5",
}


@pytest.mark.parametrize("length", [40, 9000])
@pytest.mark.parametrize("steps", INTERLEAVINGS)
def test_what_survives_is_recovered_and_nothing_spliced_passes_as_exact(history_of, tmp_path, steps, length):
    # The layouts take turns, so that each meets every interleaving and both lengths.
    layout = ("inline", "external")[(list(INTERLEAVINGS).index(steps) + (length > 40)) % 2]
    (tmp_path / "home").mkdir()
    shutil.copy(history_of(layout).newest, tmp_path / "home" / "state.db")
    with Host(tmp_path / "home") as host, ExitStack() as stack:
        host.stop_command = host.start_command = None
        before, texts = judge.read_rows(host.store)["messages"], []
        puppets = {"old": stack.enter_context(Puppet(host.home))}
        for name, _, count in (step.partition(" ") for step in INTERLEAVINGS[steps].split(", ")):
            if name == "delete":
                delete_sidecars(host.store)
            elif name == "close":
                puppets.pop("new").close()
            else:
                puppets[name] = puppets.get(name) or stack.enter_context(Puppet(host.home))
                texts += puppets[name].write(f"puppet-{name}", int(count), length)
        surviving = b"".join(map(read, [*host.home.glob("state.db*"), *deleted_logs(puppets["old"])]))

        result = host.recover(accept_loss=-1, **ENDING)

        assert result["outcome"] == "recovered", result["summary"]
        report, found = result["report"], written(host.store)
        partial = report["tables"]["messages"]["partial_keys"]
        exact = [text for rowid, text in found.items() if rowid not in partial]
        assert set(exact) <= set(texts) and len(set(exact)) == len(exact)
        missing = [text for text in texts if text not in exact]
        # A message's own record has its role just before its text.
        begun = {text[:38] for text in texts if f"user{text[:38]}".encode() in surviving}
        assert begun <= {text[:38] for text in found.values()}
        assert not report["complete"] and (not missing or report["message_loss"]["at_most"] != 0)
        after = judge.read_rows(host.store)["messages"]
        assert not [key for key in before if after.get(key) != before[key] and key not in partial]
        assert_sound(host)


def read(path):
    with open(path, "rb") as file:
        return file.read()


def deleted_logs(puppet):
    links = (f"/proc/{puppet.process.pid}/fd/{fd}" for fd in os.listdir(f"/proc/{puppet.process.pid}/fd"))
    return [link for link in links if os.readlink(link).endswith("-wal (deleted)")]


def test_a_frozen_process_goes_on_if_we_are_killed():
    script = (
        "import os, sys; from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import freezer\n"
        "with freezer.frozen([int(sys.argv[1])]): print(open(f'/proc/{sys.argv[1]}/stat').read().split()[2], "
        "flush=True); "
        "os.kill(os.getpid(), 9)"
    )
    with subprocess.Popen(["sleep", "999"]) as bystander:
        try:
            assert (
                subprocess.run([sys.executable, "-c", script, str(bystander.pid)], capture_output=True).stdout == b"T\n"
            )
            wait_for(lambda: read(f"/proc/{bystander.pid}/stat").split()[2] == b"S")
        finally:
            bystander.kill()
