"""The services that a new host has for a home, whether or not they run."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ..errors import StatedbError
from ..hermes import homes, in_container, launches, service_discovery
from ..hermes.container_services import ContainerService
from ..hermes.services import Controls, Services
from ..hermes.store import Store, Wanted, make
from ..host import holders
from ..host.accounts import NeedsRoot
from ..host.systemd import Manager
from ..recovery import plan
from ..recovery.cutover import verification
from ..recovery.settings import Settings

_EXIT_PATIENCE = 210


def existing(home: Store, controls: Controls) -> list[Services]:
    """Returns the services of each profile that has any."""
    found = {home.folder: Services(home, controls)}
    for manager in (Manager(), Manager(home.account)):
        named = manager.show(controls.unit_names)
        for unit in {each.unit: each for each in (*manager.installed(homes.UNIT_PATTERN), *named)}.values():
            folder = launches.runs_hermes(unit.argv) and service_discovery.folder_of(unit)
            if not folder or homes.split_profile(folder)[0] != home.folder:
                folder = unit.unit.name in controls.unit_names and home.folder
            if folder and not unit.transient:
                its = found.setdefault(folder, Services(_store_in(folder, home), controls))
                its.units.append(unit)
                its.has_gateway |= "gateway" in unit.argv
    top = found[home.folder]
    installed = in_container.find(empty_too=True, about=[home.folder])
    inside = [each for each in installed if each.root == home.folder and each.is_hermes]
    top.containers = [ContainerService(each.container, [], bool(top.units)) for each in inside]
    top.has_gateway |= any(each.runs_gateway and each.folder == home.folder for each in inside)
    if controls.start_command and not top:
        top.command_homes = [home.folder]
    return list(filter(None, found.values()))


def require_control(home: Store, controls: Controls, found: list[Services]) -> None:
    if denied := [name for each in found for name in each.uncontrollable()]:
        raise NeedsRoot(f"{home.account.name} has no right to start {', '.join(denied)}.")
    for store in _stores(home):
        scan = holders.scan(store.path)
        running = service_discovery.running(store, controls, scan)
        for refusal in plan.stop_refusals(running, scan, Settings()) if scan.holders else ():
            raise refusal


def stop(home: Store, controls: Controls) -> Callable[[], None]:
    """Stops a Hermes that was started on the empty home. Returns how to start it again."""
    stopped: list[Services] = []

    def start_again() -> None:
        for each in stopped:
            each.start()

    for store in _stores(home):
        stopped.append(service_discovery.running(store, controls, holders.scan(store.path)))
        stopped[-1].stop()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while left := service_discovery.running(store, Controls(), holders.scan(store.path)).foreign:
            if time.monotonic() > deadline:
                raise StatedbError(
                    f"{left[0]} still uses {store.path}. End it, then run this again.", code="stop_failed"
                )
            time.sleep(0.2)
    return start_again


def start(home: Store, settings: Settings) -> list[str]:
    """Starts the services, and proves that they serve. Returns the lines for the operator."""
    lines = []
    for each in existing(home, settings.controls):
        with home.account.acting():
            if not os.path.isdir(each.store.folder):
                lines.append(f"{', '.join(each.names)} was not started, since the copy has no {each.store.folder}.")
                continue
        # Unlike a unit, a command would start a second Hermes.
        if not (each.by_command and holders.scan(each.store.path).holders):
            each.start()
        if trouble := verification.verify(each, settings, None):
            raise StatedbError(
                f"{home.folder} is rebuilt, but Hermes does not serve: {trouble.message}. See its log, then run this "
                "again.",
                code="start_failed",
            )
        lines.append(f"Started {', '.join(each.names)}, and Hermes serves.")
    return lines or [
        f"This host has no service for Hermes. As {home.account.name}, run `hermes gateway install` and then "
        "`hermes gateway start`. With Docker, run `docker compose up -d`."
    ]


def _stores(home: Store) -> list[Store]:
    with home.account.acting():
        folders = homes.profiles(home.folder).values() if os.path.isdir(home.folder) else []
    return [_store_in(folder, home) for folder in folders]


def _store_in(folder: str, home: Store) -> Store:
    if folder == home.folder:
        return home
    return make(folder, home.account, Wanted(python=home.runtime.hermes_python, work_dir=home.work_dir))
