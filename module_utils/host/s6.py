"""Services under s6 in a container. When the container stops, s6 kills them after 3 s, whatever the stop timeout."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from ..errors import StatedbError
from . import containers, processes
from .containers import Container
from .processes import Process

# Service paths are validated because they also come from incident journals, which the Hermes user can edit.
SERVICE = re.compile(r"/run/[\w./:-]+")

_PROGRAMS = ("/command/s6-svc", "/usr/bin/s6-svc", "/usr/local/bin/s6-svc", "/bin/s6-svc")


def is_scanner(process: Process) -> bool:
    return process.name == "s6-svscan"


def service_of(process: Process) -> str | None:
    """Returns the folder of the s6 service that runs the process, as the container sees it."""
    parent = processes.describe(process.parent)
    with suppress(OSError):
        if parent and parent.name == "s6-supervise" and parent.container == process.container:
            folder = os.readlink(f"/proc/{parent.pid}/cwd")
            return folder if SERVICE.fullmatch(folder) else None
    return None


def down(container: Container, service: str) -> bool:
    try:
        _control(container, "-d", service)
    except StatedbError:
        return False
    return True


def up(container: Container, service: str) -> None:
    _control(container, "-u", service)


def _control(container: Container, flag: str, service: str) -> None:
    # This runs as the container's root, and the PATH of `exec` may have a folder of the Hermes user's.
    present = (each for each in _PROGRAMS if os.path.lexists(f"/proc/{container.pid}/root{each}"))
    containers.execute(container, next(present, _PROGRAMS[-1]), flag, service)
