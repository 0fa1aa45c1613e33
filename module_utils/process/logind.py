"""Escapes logind's `KillUserProcesses=yes`, which kills everything that a login started, even if it is detached."""

from __future__ import annotations

import os
import time

from ..host import accounts, processes, programs

_PATIENCE = 10.0
_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")


def kills_at_logout() -> bool:
    command = ["loginctl", "show-session", "--property=KillUserProcesses", "--value"]
    return programs.output_of(command, _PATIENCE) == "yes\n"


def leave_login() -> None:
    """Moves this process, and so its future children, to a systemd scope of its own. Without root, that needs a user
    manager; if the user has none, the process stays where it is."""
    if not kills_at_logout():
        return
    pid, scope = os.getpid(), f"statedb-{os.urandom(8).hex()}.scope"
    bus = "--system" if accounts.is_root() else f"--address=unix:path=/run/user/{os.geteuid()}/bus"
    properties = ["2", "PIDs", "au", "1", str(pid), "CollectMode", "s", "inactive-or-failed"]
    call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail", *properties, "0"]
    if not programs.output_of(["busctl", bus, "call", *_MANAGER, *call], _PATIENCE):
        return
    # systemd's reply only means that the job is queued.
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        own = processes.describe(pid)
        if own and own.unit and own.unit.name == scope:
            break
        time.sleep(0.02)
