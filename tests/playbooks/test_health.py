"""health.yml: the table, the JSON, the page and the exit status."""

import json
import re
import shlex
import shutil

from tests.support.host import UNREACHABLE, ansible, play
from tests.support.reports import Page
from tests.support.snapshots import snapshot
from tests.support.stores import column, digests

NASTY = "<img src=x onerror=alert(1)> & é"


def table(run):
    lines = run.stdout[run.stdout.index("HOST  ") :].partition("\n\n")[0].splitlines()
    return lines, [re.split(r"  +", line) for line in lines[1:]]


def saved(folder):
    return json.loads((folder / "reports" / "health.json").read_text())


def test_every_store_and_every_host_is_shown_worst_first_and_nothing_changes(host, inline, tmp_path):
    for profile in (NASTY, "never used"):
        (host.home / "profiles" / profile).mkdir(parents=True)
    snapshot(shutil.copy(host.store, host.home / "profiles" / NASTY))
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "config.yaml").touch()
    host.damage_unseen()
    before = digests(host.home)
    hosts = {
        "new": host.variables(statedb_hermes_home=str(tmp_path / "new")),
        "gone": UNREACHABLE,
        "wrong": host.variables(statedb_hermes_home=str(tmp_path / "nothing")),
        "one": host.variables(),
    }

    run = play("health", hosts, tmp_path)

    assert run.returncode == 2 and not re.search(r"changed=[1-9]|WARNING", run.stdout), run.stdout
    assert digests(host.home) == before
    lines, rows = table(run)
    assert [row[:3] for row in rows] == [
        ["one", "default", "damaged"],
        ["gone", "-", "unreachable"],
        ["wrong", "-", "unknown"],
        ["one", NASTY, "healthy"],
        ["new", "-", "no_store"],
    ]
    assert {line.index(row[2]) for line, row in zip(lines[1:], rows)} == {lines[0].index("VERDICT")}
    assert "gateway_routing has 1 damaged page" in run.stdout and "No Hermes home" in run.stdout
    assert "\ngone: ssh: connect to host 127.0.0.1 port 1: " in run.stdout and "4 hosts, 2 stores: " in run.stdout
    report = saved(tmp_path)
    assert [[each["host"], each["verdict"]] for each in report["stores"]] == [[row[0], row[2]] for row in rows]
    damaged, _, _, healthy, _ = report["stores"]
    (messages,) = column(inline.newest, "SELECT count(*) FROM messages")
    assert (healthy["size"], healthy["messages"], healthy["holders"]) == (inline.newest.stat().st_size, messages, 0)
    assert (damaged["snapshot_age_seconds"], healthy["watchdog"], healthy["next"]) == (None, "none", "watchdogs")
    assert healthy["snapshot_age_seconds"] >= 0
    page = Page(tmp_path / "reports" / "health.html")
    assert NASTY in page.text and damaged["command"] in page.text and page.is_self_contained

    assert f"\nNext, run:\n    {damaged['command']}\n" in run.stdout
    assert ansible(*shlex.split(damaged["command"])).returncode == 0
    assert host.play("health", statedb_depth="quick").returncode == 0


def test_a_fleet_that_is_wholly_unreachable_gets_its_report_and_fails_unless_that_is_tolerated(tmp_path):
    tolerating = {"one": "unreachable", "two": "damaged, Unreachable", "three": ["all"]}
    strict = {"unset": None, "other": "damaged", "misspelt": "damged"}
    hosts = {name: {**UNREACHABLE, "statedb_tolerate": each} for name, each in {**tolerating, **strict}.items()}

    run = play("health", hosts, tmp_path, "--limit", ",".join(tolerating))
    assert run.returncode == 0 and saved(tmp_path)["totals"] == {"unreachable": 3}

    run = play("health", hosts, tmp_path, "--limit", ",".join(strict))
    assert run.returncode == 2 and saved(tmp_path)["totals"] == {"unreachable": 2, "unknown": 1}
    assert set(re.findall(r"(\w+) +: .*failed=1", run.stdout)) == strict.keys()
    assert "misspelt: statedb_tolerate holds 'damged'" in run.stdout


def test_holders_and_the_watchdogs_standing(host):
    host.start()
    jobs = {"statedb_scheduler": "none", "statedb_watchdog_dir": str(host.outside / "jobs")}
    assert host.play("watchdogs", statedb_disk_reserve="1MB", **jobs).returncode == 0

    def seen():
        assert host.play("health", statedb_depth="quick", **jobs).returncode == 0
        (store,) = saved(host.outside)["stores"]
        return store["holders"], store["watchdog"], store["next"]

    assert seen() == (1, "ok", "snapshot")
    (config,) = host.outside.glob("jobs/*/config.json")
    current = config.read_text()
    config.write_text(json.dumps({**json.loads(current), "release": "0.0.9"}))
    run = host.play("health", statedb_depth="quick", **jobs)
    assert table(run)[1][0][-2:] == ["ok, old", "watchdogs"] and "it is of release 0.0.9" in run.stdout
    config.write_text(current)
    (memory,) = host.outside.glob("jobs/*/memory.json")
    memory.write_text(json.dumps({**json.loads(memory.read_text()), "watched_at": 1}))
    assert seen() == (1, "stalled", "watchdogs")


def test_check_mode_and_a_folder_that_cannot_be_written_leave_the_table(host):
    run = host.play("health", "--check", statedb_depth="quick")
    assert run.returncode == 0 and table(run)[1][0][2] == "healthy" and not (host.outside / "reports").exists()
    (host.outside / "reports").touch()
    run = host.play("health", statedb_depth="quick")
    assert run.returncode == 0 and table(run)[1][0][2] == "healthy" and "Check statedb_report_dir" in run.stdout
