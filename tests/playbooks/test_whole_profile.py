"""The playbooks on a profile's other databases and its files."""

import json
import shlex

from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import homes
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts

from tests.support.host import ansible, play
from tests.support.profile import MEMORY, board, put
from tests.support.reports import Page
from tests.support.stores import destroy, digests, statedb, tree
from tests.support.watchdog import Watchdog


def keeping_results(folder):
    """A hook, which leaves statedb_results in a file."""
    task = {"ansible.builtin.copy": {"content": "{{ statedb_results | to_json }}", "dest": str(folder / "results")}}
    (folder / "hook.yml").write_text(json.dumps([task]))
    return {"statedb_post_start_tasks": str(folder / "hook.yml")}


def test_health_counts_a_board_that_only_the_watchdogs_know_to_be_damaged_and_recover_mends_it(
    host, built_once, receiver
):
    kanban, reports = board(built_once, host.home / "kanban.db", tasks=200), host.outside / "reports"
    board(built_once, host.home / "kanban/boards/garden/kanban.db", tasks=200)
    watchdog = Watchdog(host.home, receiver)
    watchdog.run("increment")
    # A quick probe reads only the ends of each tree.
    destroy(kanban, tree(kanban, "tasks").leaves[2:3])
    watchdog.run("health")
    watchdog.save()
    watchdog.folder.rename(host.outside / homes.label(str(host.home), accounts.current()))
    quick = {"statedb_depth": "quick", "statedb_watchdog_dir": str(host.outside)}

    run = host.play("health", **quick)

    report, page = json.loads((reports / "health.json").read_text()), Page(reports / "health.html").text
    assert run.returncode == 2 and "1 store, 2 other databases: 1 damaged, 2 healthy" in run.stdout, run.stdout
    verdicts = [(each["database"], each["verdict"]) for each in report["databases"]]
    assert verdicts == [("kanban.db", "damaged"), ("kanban/boards/garden/kanban.db", "healthy")]
    assert "1 to attend to" in page and "boards/garden" in page and report["stores"][0]["next"] == "recover"

    host.start()
    run = host.play("recover", **keeping_results(host.outside))

    assert run.returncode == 0 and "Also healthy: kanban/boards/garden/kanban.db" in run.stdout, run.stdout
    results = json.loads((host.outside / "results").read_text())
    assert [(each["database"], each["outcome"], each["verdict_after"]) for each in results] == [
        ("state.db", "healthy", None),
        ("kanban.db", "recovered", "healthy"),
    ]
    (incident,) = reports.glob("one/*.html")
    assert "Rows lost or partial" in Page(incident).text and "statedb_files=kanban.db" in Page(incident).text
    assert host.play("health", **quick).returncode == 0


def test_files_are_restored_while_hermes_runs_and_the_reports_command_undoes_that(host):
    before = {MEMORY: "The ladder is in the shed.\n", "skills/a b/SKILL.md": "Dig.\n", "SOUL.md": "Be kind.\n"}
    put(host.home, before)
    assert statedb("increment", host.home).returncode == 0
    put(host.home, dict.fromkeys(before, "wrong"))
    host.start()
    typed = ("-e", f"statedb_files='{MEMORY}, skills/a b' statedb_restore_from=latest")

    def texts():
        return [(host.home / name).read_text() for name in before]

    assert host.play("restore", *typed, "--check").returncode == 0 and texts() == ["wrong"] * 3
    run = host.play("restore", *typed, **keeping_results(host.outside))

    assert run.returncode == 0 and texts() == [before[MEMORY], "Dig.\n", "wrong"], run.stdout
    assert len(host.pids) == 1 and not (host.outside / "results").exists()
    (page,) = host.outside.glob("reports/one/*.html")
    (command,) = (line for line in Page(page).text.splitlines() if line.startswith("ansible-playbook"))
    undone = ansible(*shlex.split(command))
    assert undone.returncode == 0 and texts() == ["wrong"] * 3 and len(host.pids) == 1, undone.stdout


def test_a_slip_in_statedb_files_never_restores_the_whole_store(host):
    assert statedb("increment", host.home).returncode == 0
    slips = {
        "empty": ({"statedb_files": []}, "statedb_files is empty"),
        "blank": ({"statedb_files": " , "}, "statedb_files is empty"),
        "singular": ({"statedb_file": MEMORY}, "Use statedb_files"),
        "sessions": ({"statedb_files": MEMORY, "statedb_sessions": "a"}, "Both statedb_files and statedb_sessions"),
        "upload": ({"statedb_files": MEMORY, "statedb_restore_upload": "a.db"}, "a copy of one database"),
    }
    common = {"statedb_restore_from": "latest", "statedb_accept_loss": True}
    before = digests(host.home)

    run = play("restore", {name: host.variables(**common, **given) for name, (given, _) in slips.items()}, host.outside)

    assert run.returncode == 2 and digests(host.home) == before
    for name, (_, cause) in slips.items():
        assert any(f"[{name}]" in line and cause in line for line in run.stdout.splitlines()), run.stdout
    run = host.play("rebuild", statedb_files=MEMORY)
    assert run.returncode == 2 and "a rebuild brings back the whole home" in run.stdout, run.stdout
