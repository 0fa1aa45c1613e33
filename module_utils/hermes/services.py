"""The services that use a store: finding them, stopping them and starting them."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import StatedbError
from ..host import accounts, holders, processes, worker
from ..host.accounts import Account
from ..host.holders import Holder, Scan
from ..host.processes import Process, Unit
from ..host.systemd import Manager, Status
from . import homes
from .store import Store

_COMMAND_TIMEOUT = 300.0


class Controls(NamedTuple):
    """What the inventory says about services, beyond what can be discovered."""

    units: Sequence[str] = ()
    stop_command: str | None = None
    start_command: str | None = None


@dataclass
class Services:
    """What runs on one store now, and the means to stop and start exactly that."""

    store: Store
    controls: Controls
    units: list[Status] = field(default_factory=list)
    by_command: bool = False
    commanded_pids: set[int] = field(default_factory=set)  # what the stop command is expected to end
    has_gateway: bool = False
    foreign: list[Holder] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.units or self.by_command)

    @property
    def names(self) -> list[str]:
        return [status.unit.name for status in self.units] + ["the inventory's commands"] * self.by_command

    def as_dict(self) -> dict[str, Any]:
        units = [
            {"name": each.unit.name, "scope": "system" if each.unit.uid is None else "user"} for each in self.units
        ]
        return {"units": units, "by_command": self.by_command, "has_gateway": self.has_gateway}

    def uncontrollable(self) -> list[str]:
        return [each.unit.name for each in self.units if not self._manager(each.unit).may_control(each.unit.name)]

    def stop(self) -> None:
        if self.by_command:
            self._run("statedb_stop_command", self.controls.stop_command)
        for manager, units in self._by_manager():
            manager.change("stop", [each.unit.name for each in units], sum(each.stop_timeout for each in units) + 60)

    def start(self) -> None:
        """Start everything, even if one thing fails."""
        problems = []
        for manager, units in self._by_manager():
            try:
                manager.change("start", [each.unit.name for each in units], _COMMAND_TIMEOUT)
            except StatedbError as error:
                problems.append(str(error))
        if self.by_command and not self._never_stopped():
            try:
                self._run("statedb_start_command", self.controls.start_command, may_stay=True)
            except StatedbError as error:
                problems.append(str(error))
        if problems:
            raise StatedbError(" ".join(problems))

    def invocations(self) -> dict[str, str | None]:
        """For each unit, what identifies its present run; None if it does not run."""
        running: dict[str, str | None] = dict.fromkeys(each.unit.name for each in self.units)
        for manager, units in self._by_manager():
            for status in manager.show([each.unit.name for each in units]):
                running[status.unit.name] = status.invocation if status.state == "active" else None
        return running

    def _never_stopped(self) -> bool:
        """Unlike a unit, a command that is run twice starts Hermes twice."""
        return bool(self.commanded_pids) and all(map(processes.describe, self.commanded_pids))

    def _manager(self, unit: Unit) -> Manager:
        return Manager(None if unit.uid is None else self.store.account)

    def _by_manager(self) -> list[tuple[Manager, list[Status]]]:
        groups: dict[int | None, list[Status]] = {}
        for status in self.units:
            groups.setdefault(status.unit.uid, []).append(status)
        return [(self._manager(units[0].unit), units) for units in groups.values()]

    def _run(self, setting: str, command: str | None, *, may_stay: bool = False) -> None:
        options = self.store.account.spawn_options(HERMES_HOME=self.store.folder)
        # Not a pipe: a daemon would keep it open. Not reported either: it may be Hermes' own output.
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                ["/bin/sh", "-c", command or ""],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        started = time.monotonic()
        while child.poll() is None:
            waited = time.monotonic() - started
            if may_stay and waited > 10 and holders.scan(self.store.path).holders:
                return  # the command is the service itself, in the foreground
            if waited > _COMMAND_TIMEOUT:
                raise StatedbError(f"{setting} did not end within {_COMMAND_TIMEOUT:.0f} s.")
            time.sleep(0.05 if waited < 10 else 0.5)
        if child.returncode:
            raise StatedbError(f"{setting} exited with status {child.returncode}.")


def running(store: Store, controls: Controls, scan: Scan) -> Services:
    account = store.account
    users = [holder for holder in scan.holders if not worker.is_ours(holder.process)]
    pids = [holder.process.pid for holder in users]
    its_gateway = gateway(store, pids)
    if its_gateway and its_gateway.pid not in pids:
        users.append(Holder(its_gateway, []))
    found = Services(store, controls, has_gateway=bool(its_gateway))
    own = processes.describe(os.getpid())
    for manager in (Manager(), Manager(account)):
        held = {each.process.unit for each in users if each.process.unit and each.process.unit.uid == manager.uid}
        names = [
            homes.UNIT_PATTERN,
            *_unit_names(controls),
            *(unit.name for unit in held if unit.name.endswith(".service")),
        ]
        for status in manager.show(names):
            # Stopping the unit that we run in would end the recovery halfway.
            if status.wanted and not (own and own.unit == status.unit) and _serves(status, found, users):
                found.units.append(status)
    ours = {status.unit for status in found.units}
    others = [each for each in users if each.process.unit not in ours]
    commanded = [each for each in others if controls.stop_command and _could_be_a_service(each.process, account)]
    found.foreign = [each for each in others if each not in commanded]
    found.by_command = bool(commanded)
    found.commanded_pids = {each.process.pid for each in commanded}
    return found


def gateway(store: Store, holding: Sequence[int]) -> Process | None:
    """The store's gateway. One that could not open its store runs on without holding it."""
    with store.account.acting():
        process = homes.named_in_pid_file(store.folder)
    # The file outlives a crash, is copied with the home, and is the Hermes user's to write.
    if not process or not homes.is_service(process):
        return None
    serves = homes.served_by(process.argv, process.environment(), store.account.home) == store.folder
    return process if process.pid in holding or (serves and process.uid == store.account.uid) else None


def recorded(store: Store, controls: Controls, record: dict[str, Any]) -> Services:
    """The services in a journal. The Hermes user can edit that, so it names none but that user's."""
    account = store.account
    found = Services(store, controls, has_gateway=bool(record.get("has_gateway")))
    found.by_command = bool(record.get("by_command") and controls.start_command)
    found.commanded_pids = running(store, controls, holders.scan(store.path)).commanded_pids
    for scope, manager in (("system", Manager()), ("user", Manager(account))):
        names = [unit["name"] for unit in record.get("units", []) if unit["scope"] == scope]
        found.units += [
            status
            for status in manager.show(names)
            if status.user in (account.name, str(account.uid)) or status.unit.name in _unit_names(controls)
        ]
    return found


def folder_of(status: Status) -> str | None:
    """The Hermes folder that a unit works in."""
    process = processes.describe(status.main_pid) if status.main_pid else None
    environment = {**status.environment, **(process.environment() if process else {})}
    try:
        account = accounts.by_name(status.user)
    except StatedbError:
        return None
    return homes.served_by(process.argv if process else status.argv, environment, account.home)


def _unit_names(controls: Controls) -> list[str]:
    return [name if name.endswith(".service") else f"{name}.service" for name in controls.units]


def _could_be_a_service(process: Process, account: Account) -> bool:
    """No manager can say. A terminal shows a person and another program a backup; the stop shows the rest."""
    is_python = os.path.basename(process.argv[0]).startswith("python") or homes.runs_hermes(process.argv)
    return homes.is_service(process) or (is_python and process.uid == account.uid and not process.has_terminal)


def _serves(status: Status, services: Services, users: list[Holder]) -> bool:
    if status.transient:
        return False  # once stopped, it could not be started again
    inside = [each.process.pid for each in users if each.process.unit == status.unit]
    if status.unit.name in _unit_names(services.controls):
        return True
    if status.substate == "start" and not homes.runs_hermes(status.argv):
        return False  # a timer's one-shot job, such as a backup: starting it again would run it again
    if status.unit.name.startswith("hermes"):
        # An idle dashboard holds nothing, and opens the store at the next click.
        return bool(inside) or (status.substate != "start" and folder_of(status) == services.store.folder)
    # A holder somewhere inside cron, sshd or an editor's unit does not make that unit Hermes'.
    return status.main_pid in inside
