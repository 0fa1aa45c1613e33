"""The services that use a store: stopping them and starting them."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..errors import StatedbError
from ..host import containers, disk, holders, processes
from ..host.systemd import Manager, Status
from ..next_step import Step, name_of
from . import container_services, fence
from .formats import StoredServices
from .gateway import Gateway
from .store import Store

_COMMAND_TIMEOUT = 300.0


class Controls(NamedTuple):
    """The operator's service settings, which add to what can be discovered."""

    units: Sequence[str] = ()
    stop_command: str | None = None
    start_command: str | None = None
    granted: Sequence[str] = ()  # the system units that are stopped and started through sudo

    @property
    def unit_names(self) -> list[str]:
        return [name if name.endswith(".service") else f"{name}.service" for name in self.units]


@dataclass
class Services:
    """The services that run on one or several stores now, and the means to stop and start exactly those."""

    store: Store
    controls: Controls
    units: list[Status] = field(default_factory=list)
    containers: list[container_services.ContainerService] = field(default_factory=list)
    commanded: dict[int, str] = field(default_factory=dict)  # pid -> HERMES_HOME, for the stop command to end
    command_homes: list[str] = field(default_factory=list)
    gateway: Gateway | None = None
    has_gateway: bool = False  # a gateway runs, or should: a container stays up while its gateway is down
    gone: list[str] = field(default_factory=list)  # services that an earlier run stopped and that no longer exist
    foreign: list[holders.Holder] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def by_command(self) -> bool:
        return bool(self.command_homes)

    @property
    def names(self) -> list[str]:
        return names_in(self.as_dict())

    @property
    def marks(self) -> set[object]:
        """Returns the units, container ids and pids. Two stores that share any of them cannot be stopped separately."""
        return {*(each.unit for each in self.units), *(each.container.id for each in self.containers), *self.commanded}

    def ends(self, process: processes.Process) -> bool:
        return not self.marks.isdisjoint((process.unit, process.container, process.pid))

    def as_dict(self) -> StoredServices:
        units = [each.unit for each in self.units]
        return {
            "units": [{"name": unit.name, "scope": "system" if unit.uid is None else "user"} for unit in units],
            "containers": [each.as_dict() for each in self.containers],
            "command_homes": self.command_homes,
            "has_gateway": self.has_gateway,
        }

    def uncontrollable(self) -> list[str]:
        return [each.unit.name for each in self.units if not self._manager(each.unit).may_control(each.unit.name)]

    def stop(self, killed: Collection[int] = ()) -> None:
        """Stops the services. A stop command may fail if its process was just `killed`, so that failure is ignored."""
        container_services.end_hermes(self.containers)
        for manager, units in self._by_manager():
            manager.change("stop", [each.unit.name for each in units], sum(each.stop_timeout for each in units) + 60)
        container_services.stop(self.containers)
        for home in self.command_homes:
            excused = (StatedbError,) if any(self.commanded.get(pid) == home for pid in killed) else ()
            with suppress(*excused):
                self._run(name_of("stop_command"), self.controls.stop_command, home)

    def start(self) -> None:
        """Starts every service, even if one of them fails."""
        if self and (refusal := fence.refusal(self.store)):
            raise refusal
        timeout = disk.patience(_COMMAND_TIMEOUT, self.store.path)
        starts: list[Callable[[], None]] = []
        for manager, units in self._by_manager():
            starts.append(partial(manager.change, "start", [each.unit.name for each in units], timeout))
        for container in container_services.in_start_order(self.containers):
            starts.append(partial(container_services.start, container, self.containers))
        run_command = partial(self._run, name_of("start_command"), self.controls.start_command, may_stay=True)
        starts += [partial(run_command, home) for home in self.command_homes if not self.never_stopped(home)]
        problems: list[str] = []
        steps: list[Step] = []
        if self.gone and not is_in_use(self.store):
            problems.append(f"It was stopped as {', '.join(self.gone)}, which cannot be found any more.")
        for start in starts:
            try:
                start()
            except StatedbError as error:
                problems.append(error.cause)
                steps += (each for each in error.steps if each not in steps)
            except OSError as error:
                problems.append(str(error))
        if problems:
            raise StatedbError(" ".join(problems), *steps, code="start_failed")

    def invocations(self) -> dict[str, str | None]:
        """Returns an id for the current run of each unit and container, or None for one that is not running."""
        running: dict[str, str | None] = dict.fromkeys(each.unit.name for each in self.units)
        for manager, units in self._by_manager():
            for status in manager.show([each.unit.name for each in units]):
                running[status.unit.name] = status.invocation if status.state == "active" else None
        # Skip a unit's containers: they start later than the unit, and get new ids.
        own = [each.container for each in self.containers if not each.by_unit]
        now = {each.id: each.started_at for each in containers.everything() if each.running} if own else {}
        return {**running, **{each.name: now.get(each.id) for each in own}}

    def never_stopped(self, home: str) -> bool:
        """True if this home's processes still run. Unlike a unit, a start command would then start a second Hermes."""
        pids = [pid for pid, its_home in self.commanded.items() if its_home == home]
        return bool(pids) and all(map(processes.describe, pids))

    def _manager(self, unit: processes.Unit) -> Manager:
        return Manager(granted=self.controls.granted) if unit.uid is None else Manager(self.store.account)

    def _by_manager(self) -> list[tuple[Manager, list[Status]]]:
        groups: dict[int | None, list[Status]] = {}
        for status in self.units:
            groups.setdefault(status.unit.uid, []).append(status)
        return [(self._manager(units[0].unit), units) for units in groups.values()]

    def _run(self, setting: str, command: str | None, home: str, *, may_stay: bool = False) -> None:
        options = self.store.account.spawn_options(HERMES_HOME=home)
        # A daemon would keep a pipe open, so use a file. The output is not reported, since it may be Hermes' own.
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                ["/bin/sh", "-c", command or ""],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        started, timeout = time.monotonic(), disk.patience(_COMMAND_TIMEOUT, self.store.path)
        while child.poll() is None:
            waited = time.monotonic() - started
            if may_stay and waited > 10 and is_in_use(self.store):
                return  # the command is the service itself, in the foreground
            if waited > timeout:
                # A stop command that kept running could stop the Hermes that we start next.
                if not may_stay:
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
                    child.wait()
                raise StatedbError(
                    f"{setting} did not end within {timeout:.0f} s. Check that command.", code="service_command_failed"
                )
            time.sleep(0.05 if waited < 10 else 0.5)
        if child.returncode:
            raise StatedbError(
                f"{setting} exited with status {child.returncode}. Check that command.", code="service_command_failed"
            )


def is_in_use(store: Store) -> bool:
    """Whether anything holds this database, or the session store of its profile."""
    return any(holders.scan(path).holders for path in {store.path, store.main.path})


def names_in(record: StoredServices) -> list[str]:
    names = [unit["name"] for unit in record["units"]]
    names += [f"container {each['name']}" for each in record["containers"]]
    return [*sorted(names), "the stop and start commands"] if record["command_homes"] else sorted(names)


def merged(group: Sequence[Services]) -> Services:
    """Merges the services of several stores. One gateway can serve several profiles, and is stopped once for all."""
    whole = Services(group[0].store, group[0].controls)
    whole.units = list({each.unit: each for part in group for each in part.units}.values())
    whole.containers = list({each.container.id: each for part in group for each in part.containers}.values())
    whole.foreign = [holder for part in group for holder in part.foreign]
    for part in group:
        unclaimed = [home for pid, home in part.commanded.items() if pid not in whole.commanded]
        homes = unclaimed if part.commanded else part.command_homes
        whole.command_homes = list(dict.fromkeys((*whole.command_homes, *homes)))
        whole.commanded = {**part.commanded, **whole.commanded}
    return whole
