"""Each store with its services, or what an operation would do to it."""

from __future__ import annotations

from ...errors import StatedbError
from ...findings import UNKNOWN
from ...health import probe
from ...hermes import service_discovery
from ...hermes.store import Store, Wanted
from ...host import holders
from ...next_step import step
from ...recovery import outcome, plan, store_probe
from ...recovery.settings import Settings
from ...watchdog import offsite_access
from . import stores

NONE, QUICK, PLAN = "none", "quick", "plan"


def survey(wanted: Wanted, settings: Settings, examine: str) -> stores.HostSurvey:
    def describe(found: list[Store]) -> list[stores.Described]:
        # A copy belongs to one store, and nobody should reset or roll back several by mistake.
        if examine == PLAN and len(found) > 1 and not settings.kind.keeps_the_rows:
            raise StatedbError(
                f"This host has several stores ({', '.join(store.path for store in found)}).",
                step("Say which is meant, with {profiles} and {hermes_home}. Nothing was changed."),
                code="several_stores",
            )
        return [_describe(store, settings, examine) for store in found]

    if examine == PLAN:
        wanted = wanted._replace(with_held_keys=offsite_access.with_held_keys)
    return stores.survey(wanted, describe, to_restore=settings.kind.from_a_copy and settings.kind.starts_over)


def _describe(store: Store, settings: Settings, examine: str) -> stores.Described:
    if examine == PLAN:
        return {**plan.make(store, settings), "latest": outcome.recent(store, with_last=True)}
    services = service_discovery.running(store, settings.controls, holders.scan(store.path)).names
    if examine != QUICK:
        return {"services": services}
    try:
        verdict = store_probe.examine(store, probe.QUICK, settings.controls)["verdict"]
    except (StatedbError, OSError):
        verdict = UNKNOWN  # the store must still get its watchdogs and have its snapshots pulled
    return {"services": services, "verdict": verdict, "healings": outcome.recent(store)}
