"""Which services use a store, and which of its holders are no service."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ..errors import StatedbError
from ..host import accounts, containers, files, holders, processes, worker
from ..host.accounts import Account
from ..host.containers import Container
from ..host.holders import Holder, Scan
from ..host.processes import Process
from ..host.systemd import Manager, Status
from . import homes, in_container
from .services import Controls, Services
from .store import Store

_CLOCK_SLACK = 1.0


def running(store: Store, controls: Controls, scan: Scan) -> Services:
    account = store.account
    users = [holder for holder in scan.holders if not worker.is_ours(holder.process)]
    pids = [holder.process.pid for holder in users]
    its_gateway = gateway(store, pids)
    if its_gateway and its_gateway.pid not in pids:
        users.append(Holder(its_gateway, []))
    inside = _containers(store, users)
    controls = controls._replace(units=[*controls.units, *(each.unit for each in inside if each.unit)])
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
    # One that removes itself could not be started again, unless a unit makes it anew.
    named = {status.unit.name for status in found.units} & set(_unit_names(controls))
    by_unit = {each.id for each in inside if each.unit in named or (each.removes_itself and named)}
    found.containers = [each for each in inside if each.id not in by_unit and not each.removes_itself]
    others = [each for each in users if not found.ends(each.process) and each.process.container not in by_unit]
    commanded = [each for each in others if controls.stop_command and _could_be_a_service(each.process, account)]
    found.foreign = [each for each in others if each not in commanded]
    # A gateway of several profiles is stopped under its own.
    home = homes.served_by(its_gateway.argv, its_gateway.environment(), account.home) if its_gateway else None
    found.commanded = {
        each.process.pid: home if each.process == its_gateway and home else store.folder for each in commanded
    }
    found.command_homes = list(dict.fromkeys(found.commanded.values()))
    return found


def gateway(store: Store, holding: Sequence[int]) -> Process | None:
    """The store's gateway. One that could not open its store runs on without holding it."""
    root = homes.split_profile(store.folder)[0]
    with store.account.acting():
        shared = files.read_json(os.path.join(root, "gateway_state.json")).get("served_profiles")
        folders = [store.folder, *[root] * (isinstance(shared, list) and store.profile in shared)]
        named = {folder: homes.named_in_pid_file(folder) for folder in folders}
    for folder, process in named.items():
        # The file outlives a crash, is copied with the home, and is the Hermes user's to write.
        if process and homes.is_service(process):
            serves = homes.served_by(process.argv, process.environment(), store.account.home) == folder
            if process.pid in holding or (serves and process.uid == store.account.uid):
                return process
    return None


def recorded(store: Store, controls: Controls, record: dict[str, Any]) -> Services:
    """The services in a journal. The Hermes user can edit that, so it names none but that user's."""
    account = store.account
    found = Services(store, controls, has_gateway=bool(record.get("has_gateway")))
    found.command_homes = [str(home) for home in record.get("command_homes", ()) if controls.start_command]
    found.commanded = running(store, controls, holders.scan(store.path)).commanded
    ids = [each["id"] for each in record.get("containers", ())]
    found.containers = [
        each for each in (containers.everything() if ids else ()) if each.id in ids and each.sees(store.folder)
    ]
    for scope, manager in (("system", Manager()), ("user", Manager(account))):
        names = [unit["name"] for unit in record.get("units", []) if unit["scope"] == scope]
        found.units += [
            status
            for status in manager.show(names)
            if status.user in (account.name, str(account.uid)) or status.unit.name in _unit_names(controls)
        ]
    return found


def beyond_reach(record: dict[str, Any]) -> list[str]:
    """The services in a journal that this user could not start."""
    units = [each["name"] for each in record.get("units", ()) if each["scope"] == "system"]
    denied = [name for name in units if not Manager().may_control(name)]
    return denied + [each["name"] for each in record.get("containers", ()) if not accounts.is_root()]


def is_starting(store: Store, command_homes: Sequence[str], since: float) -> bool:
    """Whether a start command may have begun a Hermes which does not hold the store yet."""
    if running(store, Controls(), holders.scan(store.path)).foreign:
        return False
    return any(
        process.uid == store.account.uid
        and processes.started_at(process) > since - _CLOCK_SLACK
        and process.pid != os.getpid()
        and process.environment().get("HERMES_HOME") in command_homes
        for process in filter(None, map(processes.describe, processes.pids()))
    )


def folder_of(status: Status) -> str | None:
    """The Hermes folder that a unit works in."""
    process = processes.describe(status.main_pid) if status.main_pid else None
    environment = {**status.environment, **(process.environment() if process else {})}
    try:
        account = accounts.by_name(status.user)
    except StatedbError:
        return None
    return homes.served_by(process.argv if process else status.argv, environment, account.home)


def _containers(store: Store, users: list[Holder]) -> list[Container]:
    """Those of Hermes itself. A backup's container holds the store too, and is no service of ours."""
    root, holding = homes.split_profile(store.folder)[0], {each.process.container for each in users}
    found = {
        each.container.id: each.container
        for each in (in_container.find() if any(holding) or in_container.may_use(root) else ())
        if each.container.running
        and homes.split_profile(each.folder)[0] == root
        and (each.is_running or each.container.id in holding)
    }
    return list(found.values())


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
