"""What healing asks of sudo. These scripts answer as sudo 1.9 and sudo-rs 0.2 do; Molecule's hosts have a real sudo."""

import os

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, sudo

STOP = ["/usr/bin/systemctl", "stop", "hermes.service"]


def entry(*commands, run_as="root", options=None):
    lines = ["", "Sudoers entry:", f"    RunAsUsers: {run_as}", *([f"    Options: {options}"] if options else [])]
    return "\n".join([*lines, "    Commands:", *(f"\t{each}" for each in commands), ""])


OURS = entry(" ".join(STOP), options="!authenticate")


@pytest.fixture
def script(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return write


@pytest.mark.parametrize(
    ("defaults", "entries", "works"),
    [
        ("", [OURS], True),
        ("", [entry("ALL", run_as="ALL"), OURS], True),
        ("", [OURS, entry("ALL", run_as="ALL")], False),
        ("", [OURS, entry("ALL", run_as="ALL", options="!authenticate, setenv")], True),
        ("!authenticate", [OURS, entry("ALL", run_as="ALL")], True),
        ("!authenticate", [OURS, entry("ALL", options="authenticate")], False),
        ("", [OURS, entry("/usr/bin/ls", "/usr/bin/systemctl")], False),
        ("", [OURS, entry("/usr/bin/systemctl stop *")], False),
        ("", [OURS, entry("/usr/bin/systemctl ^(stop|start) .*$")], False),
        ("", [OURS, entry("/usr/bin/")], False),
        ("", [OURS, entry("/usr/bin/systemctl status *", '/usr/bin/systemctl ""', "/usr/bin/apt")], True),
        ("", [OURS, entry("ALL", run_as="postgres"), entry("ALL", run_as="ALL, !root")], True),
        ("", [], False),
    ],
)
def test_the_last_rule_that_matches_decides_about_the_password(script, defaults, entries, works):
    head = f"Matching Defaults entries for a:\n    env_reset, {defaults}\n\nUser a may run the following:\n"
    # Both programs allow a command in `--list COMMAND`, whether or not it needs a password.
    script("sudo", f"[ $3 = --list ] || exit 0\ncat <<'END'\n{head}{''.join(entries)}END")
    assert (sudo.obstacle(accounts.current(), STOP) is None) == works


def test_sudo_is_asked_without_a_terminal_and_its_reason_is_kept(script):
    script("sudo", 'read -r _ _ _ _ _ session _ </proc/$$/stat; [ $session = $$ ] && echo "no tty." >&2; exit 1')
    assert sudo.obstacle(accounts.current(), STOP) == "no tty"


def test_visudo_gets_a_file(script):
    visudo = script("visudo", 'grep -q NOPASSWD "${2#--file=}" <&- || { echo "syntax error" >&2; exit 1; }')
    assert sudo.complaint(visudo, b"#1 ALL = NOPASSWD: /bin/true\n") is None
    assert sudo.complaint(visudo, b"nonsense\n") == "syntax error"
