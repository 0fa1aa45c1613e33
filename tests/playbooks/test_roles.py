"""The roles in playbooks of a user's own: their order, results, hooks and tags."""

import json
import re
import sys

import pytest

from testbed.hermes import REPO
from tests.support.host import ansible
from tests.support.stores import destroy, digests, tree

FAILING_PROBE = {"hermes_ops.statedb.statedb_probe": {"path": "/no/home", "hermes_user": "no-such-user"}}


@pytest.fixture
def own(host):
    """Runs a play of these tasks on the host. `kept` is what its tasks gave to `keep`."""

    def run(*tasks, arguments=(), **variables):
        shared = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        shared.update(statedb_report_dir=str(host.outside / "reports"), statedb_settle_seconds=0)
        inventory, playbook = host.outside / "hosts.json", host.outside / "own.yml"
        inventory.write_text(json.dumps({"agents": {"hosts": {"one": host.variables(**shared)}}}))
        playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}]))
        done = ansible("ansible-playbook", "-i", inventory, playbook, *arguments)
        done.kept = [json.loads(json.loads(each)) for each in re.findall(r'"kept": ("(?:.*)")\n', done.stdout)]
        return done

    return run


def role(name, **more):
    return {"ansible.builtin.include_role": {"name": f"hermes_ops.statedb.{name}", **more}}


def keep(expression):
    return {"ansible.builtin.debug": {"msg": {"kept": f"{{{{ ({expression}) | to_json }}}}"}}}


def hook(host, name, *tasks):
    (host.outside / name).write_text(json.dumps(tasks))
    return name


def test_the_list_of_tasks_reads_like_the_runbook():
    listed = ansible("ansible-playbook", "-i", "one,", REPO / "playbooks" / "recover.yml", "--list-tasks").stdout
    phases = list(dict.fromkeys(re.findall(r" : (\w+) \| ", listed)))
    runbook = ["discover", "probe", "handles", "prepare", "stop", "catch_up", "swap", "start", "verify", "report"]
    assert [each for each in phases if each in runbook] == runbook
    assert phases.index("prepare") < phases.index("pre_stop") < phases.index("stop") < phases.index("post_start")


def test_results_of_a_recovery_whose_hook_runs_another_role_and_whose_last_hook_fails(host, own):
    host.damage_unseen()
    host.start()
    snapshot = {"block": [role("snapshot")], "rescue": [keep("statedb_results")]}
    last = [keep("statedb_results"), FAILING_PROBE]

    run = own(
        {"ansible.builtin.import_role": {"name": "hermes_ops.statedb.recovery"}},
        arguments=("--tags", "statedb_recovery"),
        statedb_pre_stop_tasks=hook(host, "before.yml", snapshot),
        statedb_post_start_tasks=hook(host, "after.yml", *last),
    )

    assert run.returncode == 2 and "statedb_post_start_tasks failed" in run.stdout, run.stdout
    (refused,), (recovered,) = run.kept
    assert (refused["verdict"], refused["snapshot"]) == ("damaged", None) and "is damaged" in refused["problem"]
    assert recovered == {
        "path": str(host.store),
        "profile": "default",
        "database": "state.db",
        "files": [],
        "user": host.store.owner(),
        "verdict": "damaged",
        "outcome": "recovered",
        "verdict_after": "healthy",
        "changed": True,
        "problem": None,
        "code": None,
        "incident": host.incidents[0].name,
    }
    host.assert_no_commit_lost()


def test_a_hook_that_is_missing_is_refused_before_the_host_is_touched(host):
    run = host.play("recover", statedb_post_start_tasks="no-such-tasks.yml", ansible_python_interpreter="/no/python")
    assert run.returncode == 2 and "statedb_post_start_tasks names no file" in run.stdout


def test_the_tag_for_the_plan_changes_nothing(host):
    host.damage_unseen()
    before = digests(host.home)
    run = host.play("recover", "--tags", "statedb_plan")
    assert run.returncode == 0 and "Plan: salvage it" in run.stdout and digests(host.home) == before
    assert "wal_reset_bug" not in run.stdout


def test_the_group_of_modules_takes_defaults(host, own):
    probe = {"hermes_ops.statedb.statedb_discover": {"hermes_home": str(host.home)}, "register": "found"}
    defaults = {"group/hermes_ops.statedb.statedb": {"hermes_user": "no-such-user"}}
    run = own({**probe, "module_defaults": defaults})
    assert run.returncode == 2 and "There is no user 'no-such-user'" in run.stdout


def test_a_role_takes_its_variables_as_parameters_and_leaves_later_tasks_to_fail(host):
    health = {"role": "hermes_ops.statedb.health", **host.variables(statedb_depth="quick")}
    health.update(statedb_report_dir=str(host.outside))
    play = {"hosts": "localhost", "gather_facts": False, "roles": [health], "tasks": [FAILING_PROBE]}
    (host.outside / "own.yml").write_text(json.dumps([play]))
    run = ansible("ansible-playbook", host.outside / "own.yml")
    assert "1 host, 1 store: 1 healthy" in run.stdout, run.stdout
    assert run.returncode == 2 and re.search(r"fatal: .*There is no user 'no-such-user'", run.stdout)


def test_conclude_fails_without_a_plan_before_it(own):
    run = own(role("recovery", tasks_from="conclude"))
    assert run.returncode == 2 and "No store of this host was probed" in run.stdout


def test_the_whole_role_fails_the_host_for_a_refusal(host, own):
    destroy(host.store, tree(host.store, "messages").leaves[:1])
    run = own(role("recovery"))
    assert re.search(r"\none: Refused: .*\n +ansible-playbook .*statedb_accept_loss", run.stdout), run.stdout
    assert run.returncode == 2 and f"-i {host.outside}/hosts.json " in run.stdout


def test_a_playbook_with_statedb_step_is_told_what_to_use_instead(own):
    run = own({"hermes_ops.statedb.statedb_step": {"step": "plan"}})
    said = " ".join(run.stdout.split())
    assert run.returncode and "has been removed" in said and "and recovery for plan, recover and conclude" in said, said
