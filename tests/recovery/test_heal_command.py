"""The commands that replace a live store, as someone with one machine runs them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from testbed.hermes import hermes_python
from tests.support.conversations import hold, leaves_with, said, save
from tests.support.holders import holding
from tests.support.host import Host, ansible
from tests.support.stores import STATEDB, destroy, digests, statedb
from tests.support.watchdog import Healer


def as_printed(output, *more):
    """Runs the first command that the output names, on a line of its own or within a sentence."""
    output = re.sub(r"(?m)^  Cause: .*\n(    .*\n)*", "", output)
    line, *_ = re.findall(r"^ {6}(\S.*)", output, re.MULTILINE) or re.findall(r"`(statedb \S+ .*?)`", output)
    environment = {**os.environ, "PATH": f"{STATEDB.parent}:{os.environ['PATH']}"}
    command = f"{line} {shlex.join(more)}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, env=environment, cwd="/")


def test_it_previews_asks_for_consent_and_then_heals_under_a_live_writer(chats):
    with Host(chats.parent) as host:
        commands = (f"--stop-command={host.stop_command}", f"--start-command={host.start_command}")
        kept = [each for each in said(chats) if each[0] not in ("old-2", "old-3", "old-4")]
        assert statedb("heal", host.home).stdout.startswith("Healthy: ")
        for table in ("messages", "messages_fts_content", "messages_fts_trigram_content"):
            destroy(chats, leaves_with(chats, "old-3 turn 10", table))
        before = digests(host.home)
        assert "Would be lost" in statedb("heal", host.home, "--check").stdout and digests(host.home) == before
        host.start()

        assert "set --stop-command and --start-command" in statedb("heal", host.home).stdout
        refused = statedb("heal", host.home, *commands)
        assert refused.returncode == 1 and len(host.pids) == 1, refused.stdout
        assert "name it in --extra-source." in refused.stdout
        healed = as_printed(refused.stdout, "--json")

        assert healed.returncode == 0 and json.loads(healed.stdout)["outcome"] == "recovered", healed.stdout
        host.wait_for_commits()
        host.assert_no_commit_lost()
        assert len(host.pids) == 2 and set(kept) < set(said(chats))


def test_another_copy_fills_the_holes_and_a_holder_is_ended_on_request(chats, tmp_path):
    wanted = said(chats)
    shutil.copy(chats, tmp_path / "older.db")
    (tmp_path / "work").mkdir()
    destroy(chats, leaves_with(chats, "old-3 turn 10", "messages"))
    arguments = ("heal", "home", "--extra-source", "older.db", "--work-dir", "work")
    with holding(chats):
        assert "add --end-foreign-holders." in statedb(*arguments, cwd=tmp_path).stdout
        healed = statedb(*arguments, "--end-foreign-holders", cwd=tmp_path)
    assert healed.returncode == 0 and said(chats) == wanted, healed.stdout


def test_a_store_that_went_back_is_merged_by_the_command_that_the_probe_names(chats):
    earlier = chats.read_bytes()
    hold(chats, "lost", 2)
    lost = said(chats)
    save(chats, "lean")
    chats.write_bytes(earlier)
    hold(chats, "other", 3)
    both = sorted({*lost, *said(chats)})

    assert "Nothing to do." in (told := statedb("heal", chats.parent).stdout) and "--merge" in told
    preview = as_printed(statedb("probe", "home", "--quick", cwd=chats.parent.parent).stdout)
    assert preview.returncode == 1 and "Added by the merge: " in preview.stdout and said(chats) != both, preview
    merged = as_printed(preview.stdout)

    assert merged.returncode == 0 and merged.stdout.startswith("Merged: ") and said(chats) == both, merged


def test_a_reset_needs_the_hosts_name_and_a_rollback_undoes_it(chats):
    before = said(chats)
    refused = json.loads(statedb("reset", chats.parent, "--confirm", "another", "--json").stdout)
    assert refused["code"] == "needs_confirmation" and said(chats) == before
    assert [(each["operation"], each["options"]) for each in refused["next_steps"]] == [
        ("again", {"confirm": os.uname().nodename})
    ]
    assert as_printed("\n".join(f"  {line}" for line in refused["summary"])).returncode == 0 and said(chats) == []

    undone = statedb("rollback", chats.parent)

    assert undone.stdout.startswith("Undone: ") and said(chats) == before, undone


def test_with_nothing_to_roll_back_it_names_the_restore_which_asks_for_consent(chats):
    before = said(chats)
    save(chats)
    hold(chats, "later")
    refused = as_printed(statedb("rollback", chats.parent).stdout)
    assert refused.returncode == 1 and "10 messages would be lost" in refused.stdout, refused
    assert as_printed(refused.stdout).returncode == 0 and said(chats) == before


def test_two_profiles_with_deleted_files_in_one_process_are_healed_together(chats):
    (chats.parent / "profiles" / "work").mkdir(parents=True)
    stores = [chats, shutil.copy(chats, chats.parent / "profiles" / "work" / "state.db")]
    add = "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', 'late', 2e9)"
    both = (
        f"import sqlite3; dbs = [sqlite3.connect(each) for each in {list(map(str, stores))}]\n"
        f"for db in dbs: db.executescript({f'PRAGMA journal_mode = WAL; {add}'!r})"
    )
    with holding(chats, both, start_new_session=True):
        for store in stores:
            store.with_name("state.db-wal").unlink()
        arguments = ("--end-foreign-holders", "--accept-loss", "true")
        refused = statedb("heal", chats.parent, *arguments)
        assert "add --all-profiles to" in refused.stdout
        healed = as_printed(refused.stdout, "--all-profiles", *arguments)
    assert healed.returncode == 0 and all("late" in str(said(store)) for store in stores), healed


def test_the_watchdogs_program_has_it_and_knows_where_the_copies_are(chats, tmp_path):
    with Host(chats.parent) as host:
        options = f"hermes_home={host.home} hermes_python={hermes_python()} scheduler=none"
        options += f" watchdog_dir={tmp_path}/jobs snapshot_dir={tmp_path}/copies"
        module = ("-m", "hermes_ops.statedb.statedb_watchdog", "-a", options)
        installed = ansible("ansible", "localhost", "-e", f"ansible_python_interpreter={sys.executable}", *module)
        assert installed.returncode == 0, installed.stdout
        (program,), wanted = tmp_path.glob("jobs/*/statedb.pyz"), said(chats)
        subprocess.run([sys.executable, program, "run", "increment"], check=True)
        chats.write_bytes(b"")

        arguments = ["heal", host.home, "--hermes-python", hermes_python()]
        refused = subprocess.run([sys.executable, program, *arguments], capture_output=True, text=True)
        healed = as_printed(refused.stdout)

        assert healed.returncode == 0 and said(chats) == wanted, healed.stdout + healed.stderr


def heal(host, config, *flags):
    return main.main(["heal", str(host.home), f"--hermes-python={hermes_python()}", *flags], str(config))


@pytest.fixture
def watched(chats, receiver):
    """A damaged store with a live writer, and the config.json of jobs that know how to stop and start it."""
    with Host(chats.parent) as host:
        host.damage_unseen()
        host.start()
        yield host, Healer(host, receiver).save()


def test_the_jobs_commands_stop_and_start_hermes_unless_a_flag_names_others(watched, capsys):
    host, config = watched
    assert heal(host, config, "--service=absent") == 1 and "is no service of ours" in capsys.readouterr().out

    assert heal(host, config, "--accept-loss=true") == 0 and len(host.pids) == 2, capsys.readouterr().out

    host.wait_for_commits()
    host.assert_no_commit_lost()


@pytest.mark.root
def test_root_takes_no_commands_from_a_config_that_another_user_can_write(watched, capsys):
    host, config = watched
    config.chmod(0o666)
    assert heal(host, config) == 1 and "is no service of ours" in capsys.readouterr().out
    config.chmod(0o600)
    os.chown(config.parent, 65534, 65534)
    assert heal(host, config) == 1 and "is no service of ours" in capsys.readouterr().out
