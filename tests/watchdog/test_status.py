"""`statedb status` passes only while the jobs run and can be heard."""

import json
import re

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.next_step import step
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import copy_jobs
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.problems import Problems, Sign

from testbed.receiver import Reply
from tests.support.stores import statedb
from tests.support.watchdog import Watchdog, append, log_line


@pytest.fixture
def jobs(tmp_path, receiver):
    (tmp_path / "home").mkdir()
    jobs = Watchdog(tmp_path / "home", receiver)
    jobs.run()
    return jobs


@pytest.fixture
def status(jobs, capsys):
    def ask():
        arguments = ["status", "--config", str(jobs.save())]
        code, text = main.main(arguments), capsys.readouterr().out
        assert main.main([*arguments, "--json"]) == code
        as_json = capsys.readouterr().out
        assert not re.search("ansible|hermes_ops|statedb_|steps", text + as_json)
        return code, json.loads(as_json)["stopped"], text

    return ask


def test_a_scheduler_that_has_stopped(jobs, status):
    assert status() == (0, [], f"No problem is known in {jobs.home}.\n")
    with jobs.memory.edit() as state:
        state["watched_at"] -= 16 * 60
    code, stopped, text = status()
    assert (code, stopped) == (3, ["watch"]) and "statedb.pyz run  #" in text and "No problem" not in text
    jobs.run("watch")
    assert status()[0] == 0


def test_one_lane_that_has_stopped_unless_it_is_at_work(jobs, status):
    jobs.age(3 * 3600, "health", "snapshot", "freshness")
    assert status()[:2] == (3, ["health"])
    with locks.held(jobs.memory.lock("copies")):
        assert status()[:2] == (0, [])
    jobs.log("file is not a database")
    jobs.run("watch")
    assert status()[:2] == (2, ["health"])


def test_a_memory_that_cannot_be_read_is_no_all_clear(jobs, status):
    (jobs.folder / "memory.json").write_text('{"format": 1, "prob')
    assert status()[:2] == (3, ["watch"])


def test_a_refused_heartbeat_shows_until_one_is_taken(jobs, status, receiver):
    jobs.configure(heartbeat_url=receiver.url + "/s3cr3t")
    receiver.replies.append(Reply(404))
    jobs.run("watch")
    advice = "Check --heartbeat-url of `statedb protect`."
    assert status() == (1, [], f"undelivered: the heartbeat (HTTP 404). {advice}\n")
    jobs.run("watch")
    assert status()[0] == 0


def test_an_alert_that_is_undelivered_fails_it_though_the_problem_is_over(jobs, status, receiver):
    jobs.log("file is not a database")
    jobs.run("watch")
    receiver.replies.append(Reply(404))
    jobs.run("health")
    assert status() == (1, [], "undelivered: an alert for webhook (HTTP 404)\n")


@pytest.mark.parametrize("is_of_0_2_0", [False, True])
def test_an_alert_names_the_playbook_and_status_the_command(jobs, status, is_of_0_2_0):
    profile = jobs.home / "profiles" / "work"
    profile.mkdir(parents=True)
    jobs.run("watch")
    append(profile / "logs" / "errors.log", log_line("file is not a database"))
    (alert,) = jobs.run("watch")
    if is_of_0_2_0:
        with jobs.memory.edit() as state:
            (sign,) = state["problems"]["store/work"]["signs"].values()
            del sign["operation"], sign["steps"]
    assert alert["command"] == "ansible-playbook hermes_ops.statedb.recover --limit one"
    assert f"Run: python3 -I {jobs.folder}/statedb.pyz heal {profile}  # on the host" in status()[2]
    assert f"To check again: python3 -I {jobs.folder}/statedb.pyz run  #" in status()[2]


def test_each_reader_words_the_steps_of_a_failure(jobs, status, monkeypatch):
    def fail(*_, **__):
        raise StatedbError("It broke.", step("Run {recover}, or raise {job_deadline}."))

    monkeypatch.setattr(copy_jobs, "run", fail)
    (alert,) = jobs.run("health") + jobs.run("health")
    on_host = f"Run `python3 -I {jobs.folder}/statedb.pyz heal {jobs.home}`, or raise --job-deadline of"
    assert alert["evidence"][0].endswith("It broke. Run hermes_ops.statedb.recover, or raise statedb_job_deadline.")
    assert f"It broke. {on_host}" in status()[2] and f"It broke. {on_host}" in jobs.remarks[0]


@pytest.mark.parametrize(
    "operation", ["recover", "health", "snapshot", "catalog", "backup", "maintenance", "watchdogs"]
)
def test_every_playbook_of_an_alert_has_a_command(jobs, status, operation):
    with jobs.memory.edit() as state:
        Problems(state, "default").note("jobs", "test", Sign("warning", "wrong", [], jobs.loaded.remedy(operation)))
    assert re.search(r"Run: \S+ -I \S+/statedb.pyz (heal|probe|snapshot|catalog|run|protect)\b", status()[2])


@pytest.mark.parametrize(("job", "instead"), [("heal", "heal"), ("offsite", "snapshot")])
def test_a_job_that_is_off_names_what_can_be_done_by_hand(jobs, job, instead):
    run = statedb("run", job, "--config", jobs.save())
    assert run.returncode == 3 and f"statedb.pyz {instead} {jobs.home}" in run.stderr
