"""Finds the services that use a store, and the holders that are not services."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from ..errors import StatedbError
from ..host import accounts, container_units, containers, holders, processes
from ..host.holders import Holder, Scan
from ..host.systemd import Manager, Status
from ..process import worker
from . import gateway, homes, in_container, launches
from .container_services import S6_SERVICE, ContainerService, s6_service_of
from .formats import StoredServices
from .services import Controls, Services
from .store import Store

_CLOCK_SLACK = 1.0
_LONGEST_VISIT = 3.0


def running(store: Store, controls: Controls, scan: Scan) -> Services:
    """For another database than the session store, this includes the profile's Hermes, which may open it at any
    time."""
    account, of_sessions = store.account, scan if store.has_sessions else holders.scan(store.main.path)
    users = [holder for holder in scan.holders if not worker.is_ours(holder.process)]
    its_gateway = gateway.find(store.main, of_sessions)
    if its_gateway and its_gateway.process.pid not in (holder.process.pid for holder in users):
        users.append(Holder(its_gateway.process, []))
    concerned = {holder.process.pid for holder in users}
    users += [each for each in _services_among(of_sessions, account) if each.process.pid not in concerned]
    inside = _containers(store, users)
    is_due = any(each.runs_gateway and each.folder == store.folder for each in inside)
    found = Services(store, controls, gateway=its_gateway, has_gateway=bool(its_gateway) or is_due)
    found.units = _units(found, users)
    _add_containers(found, inside)
    others = [each for each in users if not found.ends(each.process)]
    commanded = [each for each in others if controls.stop_command and _could_be_a_service(each.process, account)]
    found.foreign = [each for each in others if each not in commanded and each.process.pid in concerned]
    found.commanded = {each.process.pid: store.folder for each in commanded}
    # A gateway that serves several profiles is stopped with the HERMES_HOME of its own profile.
    if its_gateway and its_gateway.process.pid in found.commanded:
        found.commanded[its_gateway.process.pid] = its_gateway.folder
    found.command_homes = list(dict.fromkeys(found.commanded.values()))
    return found


def lasting(store: Store) -> Scan:
    """Returns the holders that have to be stopped. Commands and dispatchers open the other databases for a moment
    only, and the swap waits for those."""
    scan = holders.scan(store.path)
    if store.has_sessions or not scan.holders:
        return scan
    staying = {each.process.pid for each in _services_among(holders.scan(store.main.path), store.account)}
    staying.update(each.process.pid for each in scan.holders if each.stale or launches.is_service(each.process))
    visitors, deadline = {each.process.pid for each in scan.holders} - staying, time.monotonic() + _LONGEST_VISIT
    while visitors and time.monotonic() < deadline:
        time.sleep(0.05)
        visitors &= {each.process.pid for each in holders.scan(store.path).holders}
    return scan._replace(holders=[each for each in scan.holders if each.process.pid in staying | visitors])


def _services_among(scan: Scan, account: accounts.Account) -> list[Holder]:
    others = (each for each in scan.holders if not worker.is_ours(each.process))
    return [each for each in others if _could_be_a_service(each.process, account)]


def recorded(store: Store, controls: Controls, record: StoredServices) -> Services:
    """Returns the services that an incident's journal names. The Hermes user can edit the journal, so a unit counts
    only if it is that user's, is named in the inventory, or was stopped by root for this home's containers."""
    account, root = store.account, homes.split_profile(store.folder)[0]
    found = Services(store, controls, has_gateway=bool(record.get("has_gateway")))
    found.command_homes = [str(home) for home in record.get("command_homes", ()) if controls.start_command]
    found.commanded = running(store, controls, lasting(store)).commanded
    wanted = record.get("containers", ())
    present = {}
    if wanted:
        containers.insist()
        present = {each.name: each for each in containers.everything() if in_container.has_home(each, root)}
    for each in wanted:
        # Look it up by name, since the container may have been recreated with a new id.
        if container := present.get(each["name"]):
            supervised = list(filter(S6_SERVICE.fullmatch, each.get("supervised", ())))
            found.containers.append(ContainerService(container, supervised, bool(each.get("by_unit"))))
        elif not each.get("by_unit"):
            found.gone.append(f"container {each['name']}")
    for scope, manager in (("system", Manager()), ("user", Manager(account))):
        names = [unit["name"] for unit in record.get("units", []) if unit["scope"] == scope]
        units = []
        for status in manager.show(names):
            is_own = status.user in (account.name, str(account.uid)) or status.unit.name in controls.unit_names
            if status.unit.name in names and (is_own or container_units.is_noted(status, root)):
                units.append(status)
        found.units += units
        found.gone += sorted(set(names) - {status.unit.name for status in units})
    return found


def beyond_reach(record: StoredServices, controls: Controls) -> list[str]:
    """Returns the services in a journal that the current user could not start."""
    units = [each["name"] for each in record.get("units", ()) if each["scope"] == "system"]
    denied = [name for name in units if not Manager(granted=controls.granted).may_control(name)]
    return denied + [each["name"] for each in record.get("containers", ()) if not accounts.is_root()]


def is_starting(store: Store, command_homes: Sequence[str], since: float) -> bool:
    """True if a start command may have launched a Hermes that does not hold the store yet."""
    stores = [store] if store.has_sessions else [store.main, store]
    is_launched = any(
        process.uid == store.account.uid
        and processes.started_at(process) > since - _CLOCK_SLACK
        and process.pid != os.getpid()
        and (process.environment().get("HERMES_HOME") in command_homes or launches.has_title(process))
        for process in processes.everything()
    )
    return is_launched and not any(running(each, Controls(), holders.scan(each.path)).foreign for each in stores)


def folder_of(status: Status) -> str | None:
    process = processes.describe(status.main_pid) if status.main_pid else None
    try:
        account = accounts.by_name(status.user)
    except StatedbError:
        return None
    if container_units.runs_containers(status):
        return None
    if process and not launches.has_title(process):
        return launches.served_by(process.argv, {**status.environment, **process.environment()}, account.home)
    return launches.served_by(status.argv, status.environment, account.home)


def _units(services: Services, users: list[Holder]) -> list[Status]:
    own, found = processes.describe(os.getpid()), []
    for manager in (Manager(), Manager(services.store.account)):
        held = {each.process.unit for each in users if each.process.unit and each.process.unit.uid == manager.uid}
        holding = [unit.name for unit in held if unit.name.endswith(".service")]
        for status in manager.show([homes.UNIT_PATTERN, *services.controls.unit_names, *holding]):
            # Stopping the unit that we run in would end the recovery halfway.
            if status.wanted and not (own and own.unit == status.unit) and _serves(status, services, users):
                found.append(status)
    return found


def _containers(store: Store, users: list[Holder]) -> list[in_container.Installation]:
    """Returns this home's running containers. A backup's container that mounts it elsewhere is not one of them."""
    root, holding = homes.split_profile(store.folder)[0], {each.process.container for each in users}
    # A container that keeps restarting has no process most of the time.
    if not (any(holding) or in_container.may_use(root) or _has_an_image(store)):
        return []
    containers.insist()
    here = (each for each in in_container.find(about=[root]) if each.container.running and each.root == root)
    return [each for each in here if each.is_hermes or each.container.id in holding]


def _has_an_image(store: Store) -> bool:
    with suppress(StatedbError):  # an upgrade may have removed the interpreter
        return bool(containers.IN_IMAGE.fullmatch(store.runtime.python))
    return False


def _add_containers(services: Services, inside: list[in_container.Installation]) -> None:
    owners = container_units.find([each.container for each in inside])
    owners = {key: unit for key, unit in owners.items() if not unit.transient}
    services.units = list({each.unit: each for each in (*services.units, *owners.values())}.values())
    is_named = any(each.unit.name in services.controls.unit_names for each in services.units)
    # A unit that starts Hermes through a wrapper script may run `compose down` when it stops.
    has_wrapper = any(not launches.runs_hermes(each.argv) for each in services.units)
    for each in inside:
        has_unit = is_named or each.container.id in owners
        # A container with --rm could not be started again, unless a unit recreates it.
        if has_unit or not each.container.removes_itself:
            supervised = list(dict.fromkeys(filter(None, map(s6_service_of, each.processes))))
            services.containers.append(ContainerService(each.container, supervised, has_unit or has_wrapper))


def _could_be_a_service(process: processes.Process, account: accounts.Account) -> bool:
    """Only a guess, which the stop confirms: a terminal suggests a person, and a program other than Python a backup."""
    is_python = os.path.basename(process.argv[0]).startswith("python") or launches.runs_hermes(process.argv)
    return launches.is_service(process) or (is_python and process.uid == account.uid and not process.has_terminal)


def _serves(status: Status, services: Services, users: list[Holder]) -> bool:
    if status.transient:
        return False  # a transient unit cannot be started again once it is stopped
    inside = [each.process.pid for each in users if each.process.unit == status.unit]
    if status.unit.name in services.controls.unit_names:
        return True
    if status.substate == "start" and not launches.runs_hermes(status.argv):
        return False  # a timer's one-shot job, such as a backup: starting it again would run it again
    if status.unit.name.startswith("hermes"):
        # An idle dashboard is not a holder, but opens the store at the next click.
        return bool(inside) or (status.substate != "start" and folder_of(status) == services.store.folder)
    # A holder somewhere inside cron, sshd or an editor's unit does not make that unit Hermes'.
    return status.main_pid in inside
