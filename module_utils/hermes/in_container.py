"""Hermes in a container, with its home on a volume."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ..host import accounts, containers, holders, processes
from ..host.accounts import Account
from ..host.containers import Container
from ..host.processes import Process
from . import homes

_IMAGE_HOME = "/opt/data"
_IMAGE_PYTHONS = (
    "/opt/hermes/.venv/bin/python",
    "/opt/hermes/bin/python",
    "/usr/local/bin/python3",
    "/usr/bin/python3",
)


class Installation(NamedTuple):
    container: Container
    folder: str  # on the host
    account: Account | None  # None if it runs as root, or nothing says as whom
    program: str  # empty unless it is a part of the image
    is_running: bool  # Hermes, and not only its container

    def interpreters(self) -> Iterator[str]:
        own = [os.path.join(os.path.dirname(self.program), "python3")] if self.program else []
        for python in dict.fromkeys((*own, *_IMAGE_PYTHONS)):
            yield f"{self.container.engine}:{self.container.image}:{python}"


def may_use(root: str) -> bool:
    """Whether a Hermes in some container seems to have this home. Asking an engine takes far longer than this."""
    for process in (each for each in _inside() if homes.runs_hermes(each.argv)):
        environment = process.environment()
        home = environment.get("HERMES_HOME") or os.path.join(environment.get("HOME", "/"), ".hermes")
        if holders.identity(f"/proc/{process.pid}/root{homes.split_profile(home)[0]}") == holders.identity(root):
            return True
    return False


def find() -> list[Installation]:
    """Running ones first."""
    known = containers.everything()
    inside = _inside() if known else []
    found = []
    for container in sorted(known, key=lambda each: not each.running):
        running = [each for each in inside if each.container == container.id and homes.runs_hermes(each.argv)]
        running.sort(key=lambda each: not each.uid)
        found += [_installation(container, each) for each in running] or [_installation(container, None)]
    return [each for each in found if each]


def serving(folder: str) -> Installation | None:
    root = homes.split_profile(folder)[0]
    return next((each for each in find() if homes.split_profile(each.folder)[0] == root), None)


def _inside() -> list[Process]:
    found = map(processes.describe, processes.pids() if containers.engines() else ())
    return [each for each in found if each and each.container]


def _installation(container: Container, process: Process | None) -> Installation | None:
    """Only the container's own settings count. Whoever is inside can start a process with any others."""
    environment = container.environment
    usual = (_IMAGE_HOME, os.path.join(environment.get("HOME", "/root"), ".hermes"))
    places = (
        [environment["HERMES_HOME"]]
        if "HERMES_HOME" in environment
        else [*usual, *(each for each in container.mounts if each.endswith("/.hermes"))]
    )
    folder = next(filter(None, map(container.host_path, places)), None)
    if not folder or not homes.is_home(folder):
        return None
    if process:
        program = os.path.normpath(process.argv[0])
        program = program if os.path.isabs(program) and not container.host_path(program) else ""
        return Installation(
            container, folder, accounts.by_uid(process.uid, process.gid) if process.uid else None, program, True
        )
    uid, _, gid = container.user.partition(":")
    uid, gid = environment.get("HERMES_UID", uid), environment.get("HERMES_GID", gid)
    account = accounts.by_uid(int(uid), int(gid) if gid.isdecimal() else None) if uid.isdecimal() and int(uid) else None
    return Installation(container, folder, account, "", False)
