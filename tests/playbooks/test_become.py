"""Becoming root only where it is needed. The hosts of Molecule have the real sudo."""

import json
import sys

import pytest

from tests.support.host import play

# It says that the login user needs root, as a real host would to anyone but root.
PYTHON = f"""#!/bin/sh
[ -n "$BECAME" ] && exec {sys.executable} "$@"
{sys.executable} "$@" |
  sed 's/"needs_root": false/"needs_root": true/; s/"not_checked": \\[\\]/"not_checked": ["Unseen."]/g'
"""
SUDO = """#!/bin/sh
echo "$@" >> "$0.calls"
while [ "$1" != /bin/sh ]; do
  case $1 in -p) prompt=$2 ;; esac
  shift
done
[ "$prompt" ] || { echo "sudo: a password is required" >&2; exit 1; }
printf %s "$prompt" >&2
read -r password
[ "$password" = "s3cr3t" ] || exit 1
BECAME=1 exec "$@"
"""


def scripts(folder):
    for name, script in (("python", PYTHON), ("sudo", SUDO)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return {"ansible_python_interpreter": str(folder / "python"), "ansible_become_exe": str(folder / "sudo")}


@pytest.fixture
def run_health(host, tmp_path):
    login = scripts(tmp_path)
    return lambda **more: play("health", {"one": host.variables(statedb_depth="quick", **login, **more)}, tmp_path)


@pytest.fixture(autouse=True)
def sudo_also_for_root(monkeypatch):
    monkeypatch.setenv("ANSIBLE_BECOME_ALLOW_SAME_USER", "1")


def test_with_a_password_and_whatever_user_the_inventory_names(run_health, tmp_path):
    run = run_health(ansible_become_password="s3cr3t", ansible_become_user="daemon")
    assert run.returncode == 0 and "s3cr3t" not in run.stdout, run.stdout
    assert " -u root " in (tmp_path / "sudo.calls").read_text()


def test_without_the_password_the_operator_hears_why(run_health, tmp_path):
    assert run_health().returncode == 2
    unknown = json.loads((tmp_path / "reports" / "health.json").read_text())["stores"][0]
    assert "Becoming root failed" in unknown["findings"][0] and "password" in unknown["findings"][0]


def test_not_where_the_inventory_forbids_it(run_health, tmp_path):
    assert run_health(ansible_become=False).returncode == 2 and not (tmp_path / "sudo.calls").exists()


@pytest.mark.parametrize("way", ["asked for", "given"])
def test_the_work_is_done_as_discovery_was_and_only_that(host, tmp_path, way):
    """Root is asked for by the host, or given with -b. In the first case the operator's own tasks do not get it."""
    login = scripts(tmp_path)
    hook = {"ansible.builtin.command": f"sh -c 'echo hook: $BECAME > {tmp_path}/hook'"}
    (tmp_path / "hook.yml").write_text(json.dumps([hook]))
    # Each of our modules notes whether it was started through sudo.
    (tmp_path / "python").write_text(PYTHON.replace("\n", f'\necho "$BECAME" >> {tmp_path}/starts\n', 1))
    host.damage_unseen()
    host.start()
    variables = host.variables(ansible_become_password="s3cr3t", statedb_pre_stop_tasks=f"{tmp_path}/hook.yml", **login)

    run = play("recover", {"one": variables}, tmp_path, *(["-b"] if way == "given" else []))

    assert run.returncode == 0 and "Recovered: " in run.stdout, run.stdout
    as_login = (tmp_path / "starts").read_text().splitlines().count("")
    assert (as_login, (tmp_path / "hook").read_text()) == ((0, "hook: 1\n") if way == "given" else (2, "hook:\n"))
