"""Runs the operator's command. It comes from the settings, never from a journal, which the Hermes user can edit."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

from ... import progress
from ...errors import Busy, StatedbError
from ...host import files, processes
from ...host.accounts import Account
from ...next_step import name_of, step
from ...quantities import duration_text
from ...text import printable
from ..formats import CommandRun
from .home import UpgradeIncident

UPGRADE, DOWNGRADE = "upgrade", "downgrade"

# The command begins only once the journal has its pid, so a later run always knows whether it is still at work.
_GATE = 'read -r _ && exec /bin/sh -c "$1" </dev/null'
_GRACE = 10.0
_LONGEST_LOG = 64 << 20
_SHOWN = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def run(incident: UpgradeIncident, name: str, command: str, limit: int, account: Account, programs: str | None) -> None:
    """`programs` is the folder of Hermes' own `hermes` and `pip`."""
    root, earlier = incident.root, incident.facts["commands"]
    options = account.spawn_options(HERMES_HOME=root.folder)
    options["env"]["PATH"] = os.pathsep.join(filter(None, (programs, options["env"]["PATH"])))
    if os.path.isdir(runtime := f"/run/user/{account.uid}"):
        options["env"].setdefault("XDG_RUNTIME_DIR", runtime)  # for systemctl --user
    options["cwd"] = account.home if account.may_write(account.home) else "/"
    log = f"{name}-{len(earlier) + 1}.log"
    progress.report(f"running the {name} command")
    with root.account.acting():
        flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND | os.O_NOFOLLOW
        output = os.open(incident.lead.path(log), flags, 0o600)
    # A daemon that the command starts would keep a pipe open, so the output goes to a file.
    with files.closing(output):
        began, status = time.monotonic(), None
        child = subprocess.Popen(
            ["/bin/sh", "-c", _GATE, "sh", command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            bufsize=0,
            **options,
        )
        record = CommandRun(name=name, log=log, status=None, seconds=0, process=_identity(child.pid))
        try:
            assert child.stdin
            with child.stdin:
                incident.note(commands=[*earlier, record])
                child.stdin.write(b"\n")
            status = _wait(child, output, began + limit)
        finally:
            if status is None:
                _end(child)
            record.update({"status": status, "seconds": round(time.monotonic() - began, 1)})
    incident.note()
    if status is None:
        cause = f"{_setting(name)} did not end within {duration_text(limit)}, and was ended."
        raise StatedbError(cause, step("If it needs longer, raise {upgrade_timeout}."), code="command_failed")
    if status:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise StatedbError(f"{_setting(name)} {ending}.", code="command_failed")


def await_earlier(incident: UpgradeIncident, limit: int) -> None:
    """A command goes on when the run that began it is killed. A second one beside it could wreck the install."""
    deadline = time.monotonic() + limit
    for each in incident.facts["commands"]:
        while each["status"] is None and each["process"] and _identity(each["process"][0]) == each["process"]:
            if time.monotonic() > deadline:
                cause = f"The {each['name']} command of an interrupted run still runs, as pid {each['process'][0]}."
                raise Busy(f"{cause} Wait for it or end it, then run this again.", code="other_run")
            progress.report("waiting for the command of the interrupted run")
            time.sleep(0.2)


def output_of(path: str, account: Account) -> str:
    """Returns the end of a log. A progress bar's carriage returns become line ends."""
    with account.acting(), suppress(OSError), files.closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as fd:
        text = os.pread(fd, _SHOWN, max(0, os.fstat(fd).st_size - _SHOWN)).decode(errors="replace")
        return "\n".join(printable(line.expandtabs()) for line in _COLOUR.sub("", text).splitlines() if line.strip())
    return ""


def _setting(name: str) -> str:
    return name_of("upgrade_command") if name == UPGRADE else name_of("downgrade_command")


def _identity(pid: int) -> list[int]:
    process = processes.describe(pid)
    return [pid, process.born] if process else []


def _wait(child: subprocess.Popen[bytes], output: int, deadline: float) -> int | None:
    while child.poll() is None and time.monotonic() < deadline:
        # A question that is asked for ever must not fill the disk, on which the way back needs room.
        if os.fstat(output).st_size > _LONGEST_LOG:
            os.ftruncate(output, 0)
        time.sleep(0.05)
    return child.returncode


def _end(child: subprocess.Popen[bytes]) -> None:
    """Ends all that the command has started, since none of it may go on beside the way back."""
    deadline = time.monotonic() + _GRACE
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            child.poll()
            os.killpg(child.pid, 0)
            time.sleep(0.05)
        os.killpg(child.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE)
