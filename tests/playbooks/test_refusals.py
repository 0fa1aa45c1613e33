"""Each refusal says why, leaves the data untouched, and leaves Hermes running."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.holders import holding
from tests.support.host import Host, ansible, play, printed
from tests.support.stores import column, destroy, rows_on, tree


@contextmanager
def undisturbed(host):
    before = host.store.stat().st_ino, host.pids
    yield
    assert (host.store.stat().st_ino, host.pids) == before
    host.wait_for_commits()
    host.assert_no_commit_lost()


def refused(host, *arguments, **variables):
    with undisturbed(host):
        run = host.play("recover", *arguments, **variables)
    assert run.returncode != 0, run.stdout
    return run.stdout


def test_a_foreign_holder(host):
    host.damage_unseen()
    host.start()
    # Someone's chat: it has a terminal.
    chat = (
        "import os, pty, fcntl, termios; os.setsid(); fcntl.ioctl(pty.openpty()[1], termios.TIOCSCTTY); "
        "held = open(path)"
    )
    with holding(host.store, chat) as foreign:
        output = refused(host)
        assert f"pid {foreign.pid} " in output and "is no service of ours" in output
        assert foreign.poll() is None and not host.incidents

        assert host.play("recover", statedb_end_foreign_holders="yes").returncode == 0
        assert foreign.poll() == -15
    host.assert_no_commit_lost()


@pytest.mark.root
def test_too_little_disk(store, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=42m", "small", small], check=True)
    try:
        (small / "home").mkdir()
        (small / "home" / "state.db").write_bytes(store.read_bytes())
        with Host(small / "home") as host:
            host.damage_unseen()
            host.start()
            output = refused(host)
            assert re.search(r"Too little disk in .*: a recovery needs \d+ MB and \d+ MB is free", output)
            assert not host.incidents
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


def test_message_loss_until_the_printed_command_accepts_it(host):
    messages = tree(host.store, "messages")
    page = max(messages.leaves[:20], key=lambda page: len(rows_on(messages, page)))
    at_risk = len(rows_on(messages, page))
    ids = ", ".join(map(str, rows_on(messages, page)))
    sessions = column(host.store, f"SELECT DISTINCT session_id FROM messages WHERE id IN ({ids}) ORDER BY 1")
    destroy(host.store, [page])
    host.start()

    # The command must bring along what only this run was given, and no secret.
    typed = {"statedb_stop_command": host.stop_command, "statedb_start_command": host.start_command}
    options = ("-u", "someone", "-e", json.dumps(typed), "-e", "vault_token=s3cr3t")
    output = refused(host, *options, **dict.fromkeys(typed))
    (command,) = printed(output)
    assert command[-4:] == ["--limit", "one", "-e", f"statedb_accept_loss={at_risk}"] and "someone" in command
    assert output.count("Not every message can be saved") == 1
    assert "s3cr3t" not in output and "Add your own -e for vault_token" in output
    assert f"{at_risk} messages would be partial. A partial message stays" in output
    assert re.search(rf"conversations?: {', '.join(sessions)}\. They were written from \d.* until \d.* UTC", output)
    assert f"more than the {at_risk - 1} that you accepted" in refused(
        host, *options, "-e", f"statedb_accept_loss={at_risk - 1}", **dict.fromkeys(typed)
    )

    run = ansible(*command)
    assert run.returncode == 0, run.stdout
    host.assert_no_commit_lost()
    assert column(host.store, "PRAGMA integrity_check") == ["ok"]


def test_each_wrong_variable(host, tmp_path):
    """One run has the same home under several names, each with one mistake."""
    host.damage_unseen()
    host.start()
    empty = tmp_path / "empty"
    empty.mkdir()
    mistakes = {
        "statedb_accept_loss is 'some'. Use true, false, or": {"statedb_accept_loss": "some"},
        "There is no profile 'wrok' here, only default": {"statedb_profiles": "wrok"},
        "There is no user 'no-such-user'": {"statedb_hermes_user": "no-such-user"},
        "cannot run /no/python": {"statedb_hermes_python": "/no/python"},
        "Set both, or neither": {"statedb_start_command": None},
        "/no/copy.db does not exist": {"statedb_extra_sources": ["/no/copy.db"]},
        f"No Hermes home was found in {empty}. Set statedb_hermes_home": {"statedb_hermes_home": str(empty)},
        f"pid {host.pids[0]} ": {"statedb_stop_command": None, "statedb_start_command": None},
    }
    hosts = {f"host{number}": host.variables(**each) for number, each in enumerate(mistakes.values())}

    with undisturbed(host):
        run = play("recover", hosts, tmp_path, "--forks=1")

    assert [message for message in mistakes if message not in run.stdout] == [], run.stdout
    assert run.returncode == 2 and re.findall(r"(\w+) +: .*failed=1", run.stdout) == list(hosts)
    assert re.search(rf"pid {host.pids[0]} .*statedb_stop_command", run.stdout)
    assert not list(empty.iterdir())
