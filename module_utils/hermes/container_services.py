"""Stops Hermes' containers without interrupting Hermes' last writes, and starts them again."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from ..errors import StatedbError
from ..host import containers, freezer, processes
from . import launches
from .formats import StoredContainer

# Service paths are validated because they also come from incident journals, which the Hermes user can edit.
S6_SERVICE = re.compile(r"/run/[\w./:-]+")

_S6_PROGRAMS = ("/command/s6-svc", "/usr/bin/s6-svc", "/usr/local/bin/s6-svc", "/bin/s6-svc")


class ContainerService(NamedTuple):
    container: containers.Container
    supervised: list[str]  # the folders of its s6 services that run Hermes
    by_unit: bool  # a systemd unit that we stop may remove the container and create a new one

    def as_dict(self) -> StoredContainer:
        it = self.container
        return StoredContainer(
            engine=it.engine, id=it.id, name=it.name, supervised=self.supervised, by_unit=self.by_unit
        )


def in_start_order(chosen: Sequence[ContainerService]) -> list[ContainerService]:
    by_id = {each.container.id: each for each in chosen}
    return [by_id[each.id] for each in containers.in_start_order(each.container for each in chosen)]


def end_hermes(chosen: Sequence[ContainerService]) -> None:
    """Stops Hermes under s6 before its containers stop. s6 would kill it after 3 s, whatever the stop timeout."""
    ending, finished = [], []
    for each in chosen:
        inside = [one for one in processes.everything() if one.container == each.container.id]
        if not any(one.name == "s6-svscan" for one in inside):
            continue
        hermes = [one for one in inside if launches.runs_hermes(one.argv)]
        taken_down = []
        for service in each.supervised:
            with suppress(StatedbError):
                _tell_s6(each.container, "-d", service)
                taken_down.append(service)
        told = [one for one in hermes if s6_service_of(one) in taken_down]
        # A gateway outside s6's control, such as the container's own command. A dashboard has no writes to finish.
        others = [one for one in hermes if one not in told and launches.is_gateway(one)]
        if others:
            freezer.send([one.pid for one in others], signal.SIGTERM)
            finished.append(each.container)
        ending += told + others
    deadline = time.monotonic() + max((each.container.grace for each in chosen), default=0)
    while any(one.is_alive() for one in ending) and time.monotonic() < deadline:
        time.sleep(0.05)
    # Stop these containers now, or s6 or their restart policy would start the gateway again.
    for container in finished:
        with suppress(StatedbError):  # `stop` tries again
            containers.stop(container)


def stop(chosen: Sequence[ContainerService]) -> None:
    """Stops the containers that no unit has already removed."""
    present = _present() if chosen else {}
    for each in reversed(in_start_order(chosen)):
        if each.container.id in present:
            with _excused(each):
                containers.stop(each.container)


def start(one: ContainerService, beside: Sequence[ContainerService]) -> None:
    now = _present().get(one.container.id)
    if now and now.running and now.started_at == one.container.started_at:
        # The container never stopped, so it will not boot and start Hermes by itself.
        for service in one.supervised:
            _tell_s6(now, "-u", service)
    elif now or not one.by_unit:
        with _excused(one):
            containers.start(one.container, [each.container for each in beside])


def s6_service_of(process: processes.Process) -> str | None:
    """Returns the folder of the s6 service that runs the process, as the container sees it."""
    parent = processes.describe(process.parent)
    with suppress(OSError):
        if parent and parent.name == "s6-supervise" and parent.container == process.container:
            folder = os.readlink(f"/proc/{parent.pid}/cwd")
            return folder if S6_SERVICE.fullmatch(folder) else None
    return None


def _tell_s6(container: containers.Container, flag: str, service: str) -> None:
    # This runs as the container's root, and the PATH of `exec` may have a folder of the Hermes user's.
    present = (each for each in _S6_PROGRAMS if os.path.lexists(f"/proc/{container.pid}/root{each}"))
    containers.change(container, ["exec", "--user=0", container.id, next(present, _S6_PROGRAMS[-1]), flag, service])


def _excused(one: ContainerService) -> AbstractContextManager[None]:
    """Ignores errors if a unit may be removing the container right now. Holders and the gateway are checked anyway."""
    return suppress(StatedbError) if one.by_unit else nullcontext()


def _present() -> dict[str, containers.Container]:
    return {each.id: each for each in containers.everything()}
