"""upgrade.yml on homes of this machine. Molecule has real services, and a real migration."""

import json
import re
import shlex
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from testbed import older_hermes
from testbed.host_state import kept_for
from tests.support.host import UNREACHABLE, Host, ansible, play, printed, wait_for
from tests.support.stores import digests


class HostApart(Host):
    """An upgrade is refused while another home runs from the same install, as those of other tests would."""

    def __init__(self, home):
        super().__init__(home)
        self._python = str(older_hermes.install_apart(self.outside / "own-install"))

    def variables(self, **more):
        return super().variables(**{"statedb_hermes_python": self._python, **more})


@pytest.fixture
def host(store):
    with HostApart(store.parent) as host:
        yield host


def commands(host, upgrade="true", downgrade="true"):
    trace = shlex.quote(str(host.outside / "trace"))
    return {
        "statedb_upgrade_command": f"echo upgrade >> {trace}; {upgrade}",
        "statedb_downgrade_command": downgrade and f"echo downgrade >> {trace}; {downgrade}",
    }


def hooks(host, *more):
    line = "{{ statedb_results[0].outcome }}"
    files = {}
    for name, others in (("pre_stop", more), ("post_start", ())):
        note = {"ansible.builtin.shell": f"echo {name}:{line} >> {host.outside}/trace"}
        files[f"statedb_{name}_tasks"] = str(host.outside / f"{name}.yml")
        (host.outside / f"{name}.yml").write_text(json.dumps([note, *others]))
    return files


def trace(host):
    path = host.outside / "trace"
    return path.read_text().split() if path.exists() else []


def report(folder, name, ending):
    (path,) = (folder / "reports" / name).glob(f"*.{ending}")
    return path.read_text()


def recap(run, name):
    (line,) = re.findall(rf"^{name} +: (.*)", run.stdout, re.MULTILINE)
    return {key: int(count) for key, count in re.findall(r"(\w+)=(\d+)", line)}


@pytest.fixture
def fleet(inline, tmp_path):
    with ExitStack() as stack:
        hosts = {}
        for name in ("damaged", "first", "failing", "beside", "last"):
            (tmp_path / name).mkdir()
            shutil.copy(inline.newest, tmp_path / name / "state.db")
            hosts[name] = stack.enter_context(HostApart(tmp_path / name))
        yield hosts


def test_one_host_goes_first_and_a_failure_lets_its_batch_end_and_halts_the_rest(fleet, tmp_path):
    damaged, first, failing, beside, last = fleet.values()
    damaged.damage_unseen()
    for host in (first, failing):
        host.start()
    before = [digests(each.home) for each in (damaged, last)]
    # It fails only if the first host is through by now.
    fails = f"grep -q post_start {first.outside}/trace || exit 0; echo '<b>{{{{.Id}}}}</b> no' 'wheel'; exit 3"
    hosts = {
        name: host.variables(**commands(host, fails if host is failing else "true"), **hooks(host))
        for name, host in fleet.items()
    }

    run = play("upgrade", {"gone": {**hosts["last"], **UNREACHABLE}, **hosts}, tmp_path, "-e", "statedb_batch=2")

    assert run.returncode != 0 and "Not touched: last." in run.stdout, run.stdout
    assert "--limit failing,last" in run.stdout and re.search(r"^damaged: Refused", run.stdout, re.MULTILINE)
    assert trace(first) == ["pre_stop:planned", "upgrade", "post_start:recovered"]
    assert trace(failing) == ["pre_stop:planned", "upgrade", "downgrade", "post_start:rolled_back"]
    assert trace(beside) == ["upgrade"]  # nothing runs there, so the hooks have no stop to surround
    assert [recap(run, name)["failed"] for name in ("first", "failing", "beside", "last")] == [0, 1, 0, 0]
    assert [digests(each.home) for each in (damaged, last)] == before and trace(damaged) == trace(last) == []
    for host in (first, failing):
        host.wait_for_commits()
        host.assert_no_commit_lost()
    assert "exited with status 3" in report(tmp_path, "failing", "md")
    assert "&lt;b&gt;{{.Id}}&lt;/b&gt; no wheel" in report(tmp_path, "failing", "html")
    stored = json.loads(report(tmp_path, "failing", "json"))
    assert [(each["name"], each["status"]) for each in stored["commands"]] == [("upgrade", 3), ("downgrade", 0)]
    formats = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text().partition("## Upgrade report")[2]
    assert [name for name in (*stored, *stored["commands"][0]) if f"`{name}`" not in formats] == []


def test_check_mode_says_what_it_would_do_and_does_nothing(host):
    host.start()
    run = host.play("upgrade", "--check", **commands(host, downgrade=None), **hooks(host))
    assert run.returncode == 0 and "Plan: pin" in run.stdout and "statedb_downgrade_command" in run.stdout, run.stdout
    assert trace(host) == [] and len(host.pids) == 1 and host.is_running
    assert not kept_for(host.home).exists() and not (host.outside / "reports").exists()


def test_commands_reach_the_shell_as_typed_and_so_does_the_reports_way_back(host):
    python = str(older_hermes.make(host.outside / "install"))
    (packages,) = host.outside.glob("install/lib/*/site-packages")
    # With only the path to the shared packages, this interpreter has the newer release.
    newer = f"mv {packages} {packages}.old && mkdir {packages} && cp {packages}.old/shared.pth {packages}"
    older = f"rm -r {packages} && mv {packages}.old {packages}"
    host.start()
    said = host.outside / "said"
    typed = f"""A=abc; printf '%s\\n' "it's ${{#A}}" '{{{{json .State}}}}' {{{{ release }}}} | tr a-z A-Z >> {said}"""
    arguments = json.dumps(
        {"statedb_upgrade_command": f"{typed}\n{newer}", "statedb_downgrade_command": f"{typed}.back; {older}"}
    )
    lines = "IT'S 3\n{{JSON .STATE}}\nV1\n"

    run = host.play("upgrade", "-e", arguments, release="v1", statedb_hermes_python=python)
    assert run.returncode == 0 and said.read_text() == lines, run.stdout
    assert "Hermes was upgraded from 0.18.2 to 0.19.0" in run.stdout
    run = host.play("upgrade", "-e", arguments, release="v1", statedb_hermes_python=python)
    assert run.returncode == 0 and "Nothing to do" in run.stdout and recap(run, "one")["changed"] == 0, run.stdout
    forced = ("--check", "-e", "statedb_upgrade_again=true", "-e", arguments)
    assert "Plan: pin" in host.play("upgrade", *forced, release="v1", statedb_hermes_python=python).stdout
    assert len(host.pids) == 2
    host.wait_for_commits()

    (go_back,) = printed(report(host.outside, "one", "md"))
    run = ansible(*go_back)
    assert run.returncode == 0 and Path(f"{said}.back").read_text() == said.read_text() == lines, run.stdout
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_a_host_that_is_left_without_any_hermes_goes_back_once_there_is_a_command_for_it(host):
    install = host.outside / "install"
    python = str(older_hermes.make(install))
    host.start()
    wrecks = commands(host, f"mv {install} {install}.gone; exit 1", None)

    run = host.play("upgrade", **wrecks, statedb_hermes_python=python)
    assert run.returncode == 2 and "Hermes is stopped" in run.stdout and "statedb_go_back=true" in run.stdout, (
        run.stdout
    )
    assert json.loads(report(host.outside, "one", "json"))["outcome"] == "failed" and not host.is_running

    mends = commands(host, downgrade=f"mv {install}.gone {install}")
    run = host.play("upgrade", "-e", "statedb_go_back=true", **mends, statedb_hermes_python=python)
    assert run.returncode == 0 and trace(host) == ["upgrade", "downgrade"], run.stdout
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_the_role_in_a_playbook_of_ones_own_leaves_its_results_before_it_fails(host):
    role = {"ansible.builtin.include_role": {"name": "hermes_ops.statedb.upgrade"}}
    keep = {"ansible.builtin.copy": {"content": "{{ statedb_results | to_json }}", "dest": f"{host.outside}/results"}}
    tasks = [{"block": [role], "rescue": [keep]}]
    (host.outside / "own.yml").write_text(json.dumps([{"hosts": "one", "gather_facts": False, "tasks": tasks}]))

    run = host.play(f"{host.outside}/own", **commands(host, "exit 1"))

    assert run.returncode == 0, run.stdout
    (result,) = json.loads((host.outside / "results").read_text())
    assert (result["outcome"], result["code"], result["changed"]) == ("rolled_back", "command_failed", True)
    assert (result["path"], result["pin"]) == (str(host.store), f"before-upgrade-{result['incident']}")


def test_a_hook_that_fails_stops_nothing(host):
    host.start()
    run = host.play("upgrade", **commands(host), **hooks(host, {"ansible.builtin.fail": {"msg": "No balancer."}}))
    assert run.returncode == 2 and "statedb_pre_stop_tasks failed, so nothing was stopped" in run.stdout, run.stdout
    assert trace(host) == ["pre_stop:planned", "post_start:refused"] and len(host.pids) == 1 and host.is_running


def test_an_upgrade_that_is_killed_on_the_host_is_finished_by_the_next_run(host):
    host.start()
    variables = {**commands(host, "kill -9 $PPID"), **hooks(host)}
    assert host.play("upgrade", **variables).returncode == 2 and not host.is_running

    run = host.play("upgrade", **{**variables, **commands(host)})

    assert run.returncode == 0 and "was interrupted" in run.stdout, run.stdout
    assert trace(host)[-3:] == ["pre_stop:planned", "upgrade", "post_start:recovered"]
    assert json.loads(report(host.outside, "one", "json"))["outcome"] == "recovered"
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_the_host_goes_on_when_the_workstation_dies_and_the_next_run_tells_of_it(host):
    host.start()
    pid = host.outside / "playbook.pid"
    # Ansible's worker is the parent of a lookup's shell, and the playbook's process is the worker's.
    note = {"ansible.builtin.debug": {"msg": f"{{{{ lookup('pipe', 'ps -o ppid= -p $PPID > {pid}') }}}}"}}
    variables = {**commands(host, f"kill -9 $(cat {pid})"), **hooks(host, note)}
    assert host.play("upgrade", **variables).returncode == -signal.SIGKILL
    wait_for(lambda: json.loads((host.incidents[-1] / "journal.json").read_text())["state"] == "end")
    host.wait_for_commits()

    run = host.play("upgrade", "--check", **variables)

    assert "An earlier run" in run.stdout and "did not run statedb_post_start_tasks" in run.stdout, run.stdout
    assert trace(host) == ["pre_stop:planned", "upgrade"]
    host.assert_no_commit_lost()


def test_a_command_that_lacks_a_variable_refuses_an_upgrade_and_no_recovery(host):
    lacking = commands(host, "install {{ release }}")
    run = host.play("upgrade", **lacking)
    assert run.returncode == 2 and "'release' is undefined" in run.stdout and trace(host) == [], run.stdout
    assert host.play("recover", **lacking).returncode == 0
