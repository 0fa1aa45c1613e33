"""Each store with its services, or what an operation would do to it and to the rest of its profile."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import StatedbError, explain
from ...findings import UNKNOWN
from ...health import probe
from ...hermes import service_discovery
from ...hermes.store import Store, Wanted
from ...host import holders
from ...next_step import step
from ...recovery import plan, store_probe, targets
from ...recovery.settings import Settings
from ...watchdog import offsite_access
from . import agenda, profile, stores

NONE, QUICK, PLAN = "none", "quick", "plan"


def survey(
    wanted: Wanted, settings: Settings, examine: str, ignored: Sequence[str] = (), watchdog_dir: str | None = None
) -> stores.HostSurvey:
    kind, plans = settings.kind, dict[str, list[stores.Described]]()
    if examine != PLAN:
        return stores.survey(wanted, lambda found: [_describe(store, settings, examine) for store in found])
    is_for_all = kind.keeps_the_rows and not settings.files

    def describe(found: list[Store]) -> list[stores.Described | None]:
        # A copy belongs to one store, and nobody should reset or roll back several by mistake.
        if len(found) > 1 and not is_for_all:
            raise StatedbError(
                f"This host has several stores ({', '.join(store.path for store in found)}).",
                step("Say which is meant, with {profiles} and {hermes_home}. Nothing was changed."),
                code="several_stores",
            )
        plans.update({store.path: of_profile(store, has_store=True) for store in found})
        return [next((each for each in plans[store.path] if each["has_sessions"]), None) for store in found]

    def describe_others(store: Store) -> list[stores.Described]:
        if store.path not in plans:
            return of_profile(store, has_store=False) if is_for_all else []
        return [each for each in plans[store.path] if not each["has_sessions"]]

    def of_profile(store: Store, *, has_store: bool) -> list[stores.Described]:
        work = agenda.of(store, settings, profile.watched(store, ignored, watchdog_dir))
        found = [each for each in work.stores if has_store or not each.has_sessions]
        first = {"is_first": True, "notes": work.notes, "latest": agenda.recent(store, with_last=True)}
        later = {"is_first": False, "notes": [], "latest": []}
        return [{**_planned(each, settings), **(later if at else first)} for at, each in enumerate(found)]

    wanted = wanted._replace(with_held_keys=offsite_access.with_held_keys)
    to_restore = (kind.from_a_copy and kind.starts_over) or kind.undoes or bool(settings.files)
    return stores.survey(wanted, describe, describe_others, to_restore=to_restore)


def _planned(store: Store, settings: Settings) -> stores.Described:
    own = targets.settings_for(store, settings)
    facts = {
        "path": store.folder if store.is_files else store.path,
        "database": None if store.is_files else store.name,
        "has_sessions": store.has_sessions,
        "named_path": store.folder if store.has_sessions else store.named_path,
        "files": list(own.files),
        "run": settings.run,
    }
    try:
        return {**plan.make(store, own), **facts}
    except Exception as error:
        if store.has_sessions:
            raise
        return {**_refused(store, explain(error)), **facts}


def _refused(store: Store, error: StatedbError) -> stores.Described:
    """Whatever is wrong with another database, the session store still gets its plan."""
    return {
        "verdict": UNKNOWN,
        "action": "refuse",
        "refusals": [str(error)],
        "refusal_codes": [error.code],
        "plan_lines": [f"{UNKNOWN}: {store.path}", f"Plan: refused, and nothing was changed. {error}"],
    }


def _describe(store: Store, settings: Settings, examine: str) -> stores.Described:
    services = service_discovery.running(store, settings.controls, holders.scan(store.path)).names
    if examine != QUICK:
        return {"services": services}
    try:
        verdict = store_probe.examine(store, probe.QUICK, settings.controls)["verdict"]
    except (StatedbError, OSError):
        verdict = UNKNOWN  # the store must still get its watchdogs and have its snapshots pulled
    return {"services": services, "verdict": verdict, "healings": agenda.recent(store)}
