"""statedb heal, as someone with one machine runs it."""

import json
import shlex
import subprocess
import sys

from testbed.hermes import hermes_python
from tests.support.conversations import leaves_with, said
from tests.support.host import Host
from tests.support.stores import STATEDB, destroy, digests, statedb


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
        (line,) = (each for each in refused.stdout.splitlines() if each.lstrip().startswith("statedb heal"))
        healed = subprocess.run([STATEDB, *shlex.split(line)[1:], "--json"], capture_output=True, text=True)

        assert healed.returncode == 0 and json.loads(healed.stdout)["outcome"] == "recovered", healed.stdout
        host.wait_for_commits()
        host.assert_no_commit_lost()
        assert len(host.pids) == 2 and set(kept) < set(said(chats))


def test_wrong_options_are_named_as_they_are_typed(chats, tmp_path):
    for arguments, named in (
        ((chats, "--accept-loss", "some"), "--accept-loss is 'some'"),
        ((chats, "--stop-command", "true"), "Only one of --stop-command and --start-command"),
        ((tmp_path / "typo.db",), "typo.db"),
    ):
        done = statedb("heal", *arguments)
        assert done.returncode == 3 and named in done.stderr, done.stderr


def test_the_watchdogs_program_has_it_and_knows_where_the_copies_are(chats, tmp_path):
    with Host(chats.parent) as host:
        folders = {"statedb_watchdog_dir": str(tmp_path / "jobs"), "statedb_snapshot_dir": str(tmp_path / "copies")}
        assert host.play("watchdogs", statedb_scheduler="none", **folders).returncode == 0
        (program,), wanted = tmp_path.glob("jobs/*/statedb.pyz"), said(chats)
        subprocess.run([sys.executable, program, "run", "increment"], check=True)
        chats.write_bytes(b"")

        arguments = ["heal", host.home, "--accept-loss", "true", "--hermes-python", hermes_python()]
        healed = subprocess.run([sys.executable, program, *arguments], capture_output=True, text=True)

        assert healed.returncode == 0 and said(chats) == wanted, healed.stdout + healed.stderr
