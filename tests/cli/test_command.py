"""The statedb command: its exit statuses, its JSON, and its words."""

import io
import json
import os
import pty
import re
import select
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import progress
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from testbed import incident
from testbed.hermes import hermes_python
from testbed.host_state import incidents_of
from tests.support.holders import holding
from tests.support.stores import destroy, digests, statedb, tree


def here(*arguments):
    """Returns the exit status of the command, without the start of an interpreter."""
    try:
        return main.main([*map(str, arguments), f"--hermes-python={hermes_python()}"])
    except SystemExit as ended:
        return ended.code


def verdict_of(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        status = here(*arguments, "--json")
    return status, json.loads(output.getvalue())["verdict"]


def test_probe_exits_as_its_verdict_says(store):
    assert verdict_of("probe", store.parent) == (0, "healthy")
    incident.damage(store, tables=[])
    assert verdict_of("probe", store) == (1, "search_damaged")
    destroy(store, tree(store, "sessions").interior)
    assert verdict_of("probe", store, "--quick") == (2, "damaged")
    assert verdict_of("probe", store.parent / "no" / "state.db") == (3, "unknown")


@pytest.mark.parametrize("command", [["probe", "--quick"], ["increment"]], ids=" ".join)
def test_a_fault_ends_with_the_command_that_repairs_it(store, capsys, command):
    assert here(*command, store) == 0 and "statedb heal" not in capsys.readouterr().out
    destroy(store, tree(store, "sessions").interior)
    assert here(*command, store) == 2
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"  To repair it, run `statedb heal {store} ")


def test_an_unknown_verdict_does_not_call_for_a_repair(store, capsys):
    (incidents_of(store.parent) / "1-a").mkdir(parents=True)
    (incidents_of(store.parent) / "1-a" / "journal.json").write_text("{")
    assert here("probe", store, "--quick") == 3 and "statedb heal" not in capsys.readouterr().out


def test_findings_refusals_and_errors_have_codes_in_json(store, capsys, monkeypatch):
    def answer(*arguments):
        here(*arguments, "--json")
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(store.parent)
    destroy(store, tree(store, "messages").leaves[:1])
    assert [each["code"] for each in answer("probe", store, "--quick")["findings"]] == ["pages_damaged"]
    assert answer("recover", "--source", store, "--output", "new.db")["code"] == "needs_consent"
    unsound = answer("snapshot", store)
    assert unsound["code"] == "store_unsound" and "recover" in [each["operation"] for each in unsound["next_steps"]]
    assert answer("probe", "no/state.db")["code"] == "bad_path"


def test_fd_check_names_the_holder(store):
    with holding(store) as holder:
        assert verdict_of("fd-check", store) == (0, "healthy")
        store.with_name("state.db-shm").unlink()
        run = statedb("fd-check", store)
    assert run.returncode == 2 and f"pid {holder.pid} " in run.stdout and "state.db-shm: mapping, deleted" in run.stdout
    assert run.stdout.splitlines()[-1].startswith(f"  To repair it, run `statedb heal {store}")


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
def test_bad_input_names_its_cause_and_changes_nothing(store, capsys, monkeypatch, arguments, message):
    before = digests(store.parent)
    monkeypatch.chdir(store.parent)
    assert here(*arguments) == 3 and message in capsys.readouterr().err
    assert digests(store.parent) == before


@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_nowhere_else(store, tmp_path, monkeypatch):
    (ours, theirs), shown, stages, text = pty.openpty(), bytearray(), [], progress.text

    def waiting_to_be_seen(*update):
        """The work goes on only once its first stage is on the screen, however short that is."""
        while stages and not re.search(rb"\r\x1b\[K +\d+ s  " + re.escape(stages[0].encode()), shown):
            assert select.select([ours], [], [], 60)[0], shown
            shown.extend(os.read(ours, 4096))
        stages.append(text(*update))
        return stages[-1]

    monkeypatch.setattr(progress, "text", waiting_to_be_seen)
    monkeypatch.setattr(progress, "_listeners", [])
    with open(ours, "rb"), open(theirs, "w") as screen, redirect_stderr(screen):
        assert here("recover", "--source", store, "--output", tmp_path / "new.db") == 0
    assert stages[0].encode() in shown and text("reading pages", 1, 4) == "reading pages 25%"
    assert statedb("probe", store).stderr == ""


def test_probe_of_all_profiles_gives_the_worst_verdict(store, capsys):
    for name in ("work", "never used"):
        (store.parent / "profiles" / name).mkdir(parents=True)
    work = shutil.copy(store, store.parent / "profiles" / "work" / "state.db")
    destroy(work, tree(work, "sessions").interior)
    run = statedb("probe", store.parent, "--all-profiles", "--quick", "--json")
    result = json.loads(run.stdout)
    assert (run.returncode, result["verdict"]) == (2, "damaged")
    assert {each["profile"]: each["verdict"] for each in result["stores"]} == {"default": "healthy", "work": "damaged"}
    here("probe", store.parent, "--all-profiles", "--quick")
    assert re.findall(r"`statedb heal (\S+)", capsys.readouterr().out) == [str(work.parent)]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [(["heal", "x", "--chek"], "--chek. See statedb heal --help."), (["recover", "x"], "run `statedb heal PATH`")],
)
def test_bad_usage_leads_to_the_command_that_was_meant(capsys, arguments, told):
    with pytest.raises(SystemExit, match="3"):
        main.main(arguments)
    assert told in capsys.readouterr().err


def test_each_commands_help_has_an_example_that_it_accepts(capsys):
    with pytest.raises(SystemExit):
        main.main(["--help"])
    commands = re.findall(r"^    ([a-z-]+)\s", capsys.readouterr().out, re.MULTILINE)
    assert len(commands) == 20
    for command in commands:
        with pytest.raises(SystemExit):
            main.main([command, "--help"])
        _, *words = shlex.split(capsys.readouterr().out.partition("\nexample:\n")[2])
        assert words[0] == command and main._parser(None).parse_args(words).run
