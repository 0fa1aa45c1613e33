"""The statedb command: its exit statuses, its JSON, and its words."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from testbed import incident
from testbed.hermes import hermes_python
from tests.support.holders import holding
from tests.support.stores import STATEDB, destroy, digests, statedb, tree


def verdict_of(*arguments):
    run = statedb(*arguments, "--json")
    return run.returncode, json.loads(run.stdout)["verdict"]


def test_probe_exits_as_its_verdict_says(store):
    assert verdict_of("probe", store.parent) == (0, "healthy")
    incident.damage(store, tables=[])
    assert verdict_of("probe", store) == (1, "search_damaged")
    destroy(store, tree(store, "sessions").interior)
    assert verdict_of("probe", store, "--quick") == (2, "damaged")
    assert verdict_of("probe", store.parent / "no" / "state.db") == (3, "unknown")


def test_findings_refusals_and_errors_have_codes_in_json(store):
    def answer(*arguments):
        return json.loads(statedb(*arguments, "--json", cwd=store.parent).stdout)

    destroy(store, tree(store, "messages").leaves[:1])
    assert [each["code"] for each in answer("probe", store, "--quick")["findings"]] == ["pages_damaged"]
    assert answer("recover", "--source", store, "--output", "new.db")["code"] == "needs_consent"
    assert answer("snapshot", store)["code"] == "store_unsound"
    assert answer("probe", "no/state.db")["code"] == "bad_path"


def test_fd_check_names_the_holder(store):
    with holding(store) as holder:
        assert verdict_of("fd-check", store) == (0, "healthy")
        store.with_name("state.db-shm").unlink()
        run = statedb("fd-check", store)
    assert run.returncode == 2 and f"pid {holder.pid} " in run.stdout and "state.db-shm: mapping, deleted" in run.stdout


def test_snapshot_with_relative_paths(store):
    run = statedb("snapshot", "state.db", "--dest", "saved/", cwd=store.parent)
    assert run.returncode == 0 and re.match(
        rf"wrote {store.parent}/saved/state\.db-\d{{8}}\.gz \(28 sessions", run.stdout
    )


@pytest.mark.slow
def test_recover_writes_a_partial_output_only_when_allowed(store, inline, tmp_path):
    destroy(store, tree(store, "messages").leaves[:1])
    before, output = digests(store.parent), tmp_path / "new.db"
    arguments = ("recover", "--source", store, "--output", output)

    inspected = statedb("recover", "--source", store, "--source", inline.older, "--inspect-only")
    assert inspected.returncode == 0 and f"Candidate: {inline.older} (ancestor, 480 messages" in inspected.stdout
    refused = statedb(*arguments)
    assert refused.returncode == 1 and "--allow-partial" in refused.stdout and not output.exists()
    assert statedb(*arguments, "--allow-partial").returncode == 0
    report = json.loads((tmp_path / "new.db.recovery.json").read_text())
    assert (report["format"], report["verified"], report["complete"]) == (1, True, False)
    again = statedb(*arguments, "--allow-partial")
    assert again.returncode == 3 and "is never overwritten" in again.stderr
    assert (
        statedb("recover", "--source", store, "--source", inline.older, "--output", tmp_path / "whole.db").returncode
        == 0
    )
    assert output.stat().st_mode & 0o777 == 0o600 and digests(store.parent) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recover", "--source", "state.db"], "No output is named"),
        (["recover", "--source", "typo.db", "--output", "new.db"], "typo.db does not exist"),
        (["recover", "--source", "state.db", "--source", "typo.db", "--output", "new.db"], "typo.db does not exist"),
        (["recover", "--source", "state.db", "--output", "state.db"], "never overwritten"),
        (["recover", "--source", "state.db", "--output", "no/new.db"], "does not exist. Create it"),
        (["snapshot", "typo.db"], "typo.db is missing or empty"),
        (["snapshot", "state.db", "--dest", "state.db"], "Name a folder"),
        (["restore", "state.db", "--at", "latest"], "one of the arguments --output --in-place is required"),
        (["restore", "state.db", "--in-place", "--output", "new.db"], "not allowed with"),
        (["restore", "state.db", "--output", "new.db"], "--output needs --at"),
        (["restore", "state.db", "--at", "latest", "--output", "new.db", "--check"], "only goes with --in-place"),
        (["restore", "state.db", "--in-place", "--session", " "], "--session is empty"),
        (["heal", "state.db", "--accept-loss", "some"], "--accept-loss is 'some'"),
        (["heal", "state.db", "--stop-command", "true"], "Only one of --stop-command and --start-command"),
        (["heal", "state.db", "--work-dir", "nowhere"], "nowhere'. Give the full path of a folder"),
        (["heal", "typo.db"], "typo.db, and nothing shows that there was"),
        (["reset", "kanban.db"], "is not the session store"),
        (["probe", "state.db", "--depth", "deep"], "invalid choice"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(store, arguments, message):
    before = digests(store.parent)
    run = statedb(*arguments, cwd=store.parent)
    assert run.returncode == 3 and message in run.stderr and "Traceback" not in run.stderr
    assert digests(store.parent) == before


@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_nowhere_else(incident_home, tmp_path):
    ours, theirs = pty.openpty()
    command = [
        STATEDB,
        "recover",
        "--source",
        incident_home / "state.db",
        "--output",
        tmp_path / "new.db",
        "--hermes-python",
        hermes_python(),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as child:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that its other end is closed
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert child.returncode == 0 and re.search(rb"\r\x1b\[K +\d+ s  reading pages \d+%", shown)
    assert statedb("probe", incident_home, "--quick").stderr == ""


def test_probe_of_all_profiles_gives_the_worst_verdict(store):
    for name in ("work", "never used"):
        (store.parent / "profiles" / name).mkdir(parents=True)
    work = shutil.copy(store, store.parent / "profiles" / "work" / "state.db")
    destroy(work, tree(work, "sessions").interior)
    run = statedb("probe", store.parent, "--all-profiles", "--quick", "--json")
    result = json.loads(run.stdout)
    assert (run.returncode, result["verdict"]) == (2, "damaged")
    assert {each["profile"]: each["verdict"] for each in result["stores"]} == {"default": "healthy", "work": "damaged"}


def test_each_commands_help_has_an_example_that_it_accepts(capsys):
    with pytest.raises(SystemExit):
        main.main(["--help"])
    commands = re.findall(r"^    ([a-z-]+)\s", capsys.readouterr().out, re.MULTILINE)
    assert len(commands) == 14
    for command in commands:
        with pytest.raises(SystemExit):
            main.main([command, "--help"])
        _, *words = shlex.split(capsys.readouterr().out.partition("\nexample:\n")[2])
        assert words[0] == command and main._parser(None).parse_args(words).run
