"""Stops and starts all that serves a home. The operator's commands run in between, and may start Hermes themselves,
or replace its containers."""

from __future__ import annotations

import dataclasses
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from ...errors import StatedbError
from ...hermes import homes, launches, service_discovery, services
from ...hermes.formats import StoredServices
from ...hermes.services import Services
from ...hermes.store import Store
from ...host import container_units, disk, freezer, holders, processes
from ...process import worker
from ..cutover import run
from ..cutover.downtime import Downtime
from ..settings import Settings
from .home import UpgradeIncident

_EXIT_PATIENCE = 60.0
_CLOCK_SLACK = 1.0


class Outage:
    def __init__(self, incident: UpgradeIncident, settings: Settings) -> None:
        self._incident, self._settings = incident, settings
        self.downtime = Downtime(incident.journals, Services(incident.root, settings.controls), settings)
        self._is_stopped = True
        self.may_have_served = False  # since the first stop

    def running(self) -> list[Services]:
        return [run.services_of(each.store, self._settings) for each in self._incident.journals]

    def note_what_runs(self, each_running: Sequence[Services]) -> None:
        together = services.merged(each_running)
        for status in filter(container_units.runs_containers, together.units):
            container_units.note(status, homes.split_profile(together.store.folder)[0])
        for journal, running in zip(self._incident.journals, each_running):
            journal.data["services"] = {**together.as_dict(), "has_gateway": running.has_gateway}
            journal.record()

    def wanted(self, store: Store | None = None) -> Services:
        """Returns what ran before, and what the last command has started."""
        incident, controls = self._incident, self._settings.controls
        journal = next(each for each in incident.journals if each.store.path == (store or incident.root).path)
        records: list[StoredServices] = [journal.data.get("services", {}), incident.facts.get("also_started", {})]
        before, since = (service_discovery.recorded(store or incident.root, controls, each) for each in records)
        found = services.merged([before, dataclasses.replace(since, command_homes=[], commanded={})])
        found.command_homes, found.has_gateway = before.command_homes, before.has_gateway
        # A container under another name has taken the place of the one that is gone.
        found.gone = [] if since.containers else before.gone
        return found

    def stop(self, each_running: Sequence[Services] | None = None) -> None:
        together = services.merged(each_running or self.running())
        self.downtime.go_on_with(together)
        self._is_stopped = False
        self.downtime.stop()
        self._is_stopped = True

    def stop_after_a_command(self, began: float) -> None:
        """`hermes update` and `docker compose up` start Hermes, perhaps in a way that no stop of ours reaches."""
        incident, began = self._incident, began or time.time()
        run.await_a_start(incident.root, [each.folder for each in incident.profiles], began)
        each_running = self.running()
        together = services.merged(each_running)
        self.may_have_served |= bool(together or together.foreign)
        if together.by_command:
            with suppress(StatedbError):  # it may know only the Hermes of the start command
                Services(incident.root, together.controls, command_homes=together.command_homes).stop()
        if together.by_command or together.foreign:
            self._end_strays(dataclasses.replace(together, commanded={}), began)
            each_running = self.running()
        incident.note(also_started=services.merged(each_running).as_dict())
        self.stop(each_running)

    def start(self) -> str | None:
        """Returns the error, if any. After a stop that failed, only that knows which processes may yet exit."""
        if self._is_stopped:
            self.downtime.go_on_with(self.wanted())
        return self.downtime.start()

    def _end_strays(self, managed: Services, began: float) -> None:
        root = self._incident.root
        holding = (one.process for each in self._incident.journals for one in holders.scan(each.store.path).holders)
        strays = [
            each
            for each in holding
            if each.uid == root.account.uid
            and not (each.has_terminal or managed.ends(each) or launches.is_in_a_container(each))
            and processes.started_at(each) > began - _CLOCK_SLACK
            and not worker.is_ours(each)
        ]
        freezer.send({each.pid for each in strays}, signal.SIGTERM)
        deadline = time.monotonic() + disk.patience(_EXIT_PATIENCE, root.path)
        while any(each.is_alive() for each in strays) and time.monotonic() < deadline:
            time.sleep(0.05)
