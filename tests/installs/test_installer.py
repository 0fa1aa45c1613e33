"""Hermes as its installer leaves it: no virtual environment to name, and launchers in front of a bare Python."""

import json
import shutil
import subprocess

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts

from testbed.hermes import TESTBED, hermes_python
from tests.support.host import wait_for
from tests.support.ssh_host import WEBHOOK, SshHost
from tests.support.stores import STATEDB

HOME = "/home/agent/.hermes"
STORE = f"{HOME}/state.db"
# With as little as cron gives a job.
WATCH = "env -i HOME=/home/agent PATH=/usr/bin:/bin python3 /home/agent/.local/state/statedb/*/statedb.pyz run watch"
UNIT = f"""[Service]
User=agent
ExecStart={HOME}/hermes-agent/.hermes/bin/hermes gateway run
Environment=HERMES_HOME={HOME}
Restart=always
KillMode=mixed
TimeoutStopSec=70
"""
RULE = """polkit.addRule(function (action, subject) {
  if (subject.user == "agent" && VERBS.indexOf(action.lookup("verb")) >= 0) return polkit.Result.YES;
});"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    user_home = tmp_path_factory.mktemp("a user's home")
    subprocess.run([hermes_python(), TESTBED / "installer.py", user_home], check=True, stdout=subprocess.DEVNULL)
    return user_home


@pytest.mark.faces_hermes
def test_the_python_behind_the_launchers_is_found_and_can_run_hermes(installed, inline):
    home = installed / ".hermes"
    shutil.copy(inline.newest, home / "state.db")
    (bare,) = home.glob("tools/*/bin/python3")
    assert subprocess.run([bare, "-c", "import hermes_state"], capture_output=True).returncode

    runtime = discovery.store_at(str(home)).runtime

    assert (runtime.python, runtime.hermes_python) == (str(bare), str(home / "hermes-agent/.hermes/bin/hermes"))
    for command in ("snapshot", "drill"):
        done = subprocess.run([STATEDB, command, home, "--json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    assert json.loads(done.stdout)["passed"]


@pytest.mark.faces_hermes
def test_the_users_launcher_can_be_named_for_a_home_elsewhere(installed, store):
    assert discovery.store_at(str(store), Wanted(python=str(installed / ".local/bin/hermes"))).runtime.is_hermes


@pytest.mark.parametrize(
    "script",
    [
        "#!{python}\nfrom hermes_cli.main import main",
        "#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''",
        '#!/usr/bin/env bash\nunset PYTHONPATH\nexec "$HOME/inner/hermes" "$@"',
        '#!/bin/sh\n[ -x ~/outer/hermes ] && exec ~/inner/hermes "$@"',
    ],
    ids=["console script", "with a long path", "wrapper", "one that names itself"],
)
def test_the_scripts_that_lead_to_an_interpreter(tmp_path, script):
    for name, text in (("outer", script), ("inner", "#!{python}\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "hermes").write_text(text.format(python=hermes_python()))
    account = accounts.current()._replace(home=str(tmp_path))
    found = runtime.behind(str(tmp_path / "outer" / "hermes"), account, str(tmp_path), is_named=True)
    assert [each.python for each in found] == [str(hermes_python())]


@pytest.fixture
def machine(tmp_path):
    with SshHost(tmp_path) as host:
        host.sh(
            f"export STATEDB_TEST_HERMES_PYTHON=/opt/hermes/bin/python; /opt/hermes/bin/python -m testbed.host_home "
            f"--home {HOME} --original /tmp/original.db --damage none --messages 120;"
            "/opt/hermes/bin/python testbed/installer.py /home/agent",
            user="agent",
        )
        # Only the launchers lead to Hermes now, and its gateway is nothing but a title.
        host.sh(
            "rm -r /opt/hermes/bin; cp -r /opt/setproctitle/* /home/agent/.hermes/hermes-agent;"
            f"echo '{UNIT}' >/etc/systemd/system/hermes-gateway.service; systemctl daemon-reload"
        )
        yield host


def allow(machine, *verbs):
    rule = RULE.replace("VERBS", json.dumps(verbs))
    machine.sh(f"echo '{rule}' >/etc/polkit-1/rules.d/hermes.rules; systemctl restart polkit")


@pytest.mark.root
def test_from_health_to_recovery_under_a_unit(machine):
    machine.sh("systemctl start hermes-gateway")
    machine.assert_stores(STORE, "before")
    assert machine.sh("tr -d '\\0 ' </proc/$(systemctl show -P MainPID hermes-gateway)/cmdline") == "hermes"
    machine.play("watchdogs", alerts=WEBHOOK)
    machine.play("snapshot")
    assert "passed: " in machine.play("drill")
    store = machine.health()
    assert (store["verdict"], store["user"], store["not_checked"]) == ("healthy", "agent", [])

    machine.sh("systemctl stop hermes-gateway")
    machine.damage(STORE, user="agent")
    machine.sh("systemctl start hermes-gateway")
    alerts = wait_for(lambda: machine.attempt(WATCH, user="agent") and machine.alerts(), 150)
    assert "is damaged" in alerts[0]["headline"]
    machine.assert_stores(STORE, "meanwhile")
    before = machine.messages(STORE)

    said = machine.play("recover")

    assert "Hermes wrote to it and searched it" in said and "(hermes-gateway.service)" in said
    machine.assert_stores(STORE, "after")
    assert before < machine.messages(STORE)


@pytest.mark.root
def test_a_stopped_unit_is_seen_and_asking_for_the_right_to_drive_one_starts_nothing(tmp_path):
    with SshHost(tmp_path) as machine:
        unit = "[Service]\nUser=agent\nEnvironment=HERMES_HOME=/srv/agent\nExecStart=/srv/venv/bin/hermes gateway run\n"
        # It fails at once, and then waits for an hour, which a `systemctl start` would cut short.
        machine.sh(
            "install -d -o agent /srv/agent; mkdir -p /srv/venv/bin; cp /opt/hermes/bin/hermes /srv/venv/bin;"
            f"echo '{unit}' >/etc/systemd/system/hermes-gateway.service; systemctl daemon-reload"
        )
        machine.sh("echo garbage >/srv/agent/state.db", user="agent")
        store = machine.health(login="agent", status=2)
        assert (store["path"], store["verdict"]) == ("/srv/agent/state.db", "damaged")

        machine.sh(
            "install -D /dev/stdin /etc/systemd/system/hermes-gateway.service.d/wait.conf <<<"
            "$'[Service]\\nExecStartPre=/bin/false\\nRestart=always\\nRestartSec=1h';"
            "systemctl daemon-reload; systemctl start hermes-gateway || true"
        )
        machine.sh("rm /srv/agent/state.db; cp /dev/null /srv/agent/state.db", user="agent")
        runs = "systemctl show -p InvocationID,SubState,NRestarts hermes-gateway; systemctl list-jobs --no-legend"
        before = machine.sh(runs)
        for verbs, is_enough in (((), False), (("stop",), False), (("start", "stop"), True)):
            allow(machine, *verbs)
            said = machine.play("reset", "--check", login="agent", confirm="one", status=0 if is_enough else 2)
            assert ("has no right to stop hermes-gateway.service" not in said) == is_enough
            assert machine.sh(runs) == before
