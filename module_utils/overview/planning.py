"""Each store with its services, its verdict, or what an operation would do to it."""

from __future__ import annotations

from typing import Any

from .. import dates
from ..errors import StatedbError
from ..health import probe
from ..hermes import census
from ..hermes.discovery import Wanted
from ..hermes.store import Store
from ..host import holders
from ..incident import outcome, plan
from ..incident.settings import Settings
from ..remedies.recipe import COMPACT, MERGE, RECOVER, RESTORE
from ..snapshots import manifests
from . import stores
from .stores import Described

NONE, PLAN = "none", "plan"


def survey(wanted: Wanted, settings: Settings, examine: str) -> dict[str, Any]:
    """`examine` is none, a probe's depth, or plan."""

    def describe(found: list[Store]) -> list[Described]:
        if examine == PLAN and len(found) > 1:
            _require_one_store(found, wanted, settings)
        return [_describe(store, settings, examine) for store in found]

    return stores.survey(wanted, describe, to_restore=settings.operation == RESTORE)


def _require_one_store(found: list[Store], wanted: Wanted, settings: Settings) -> None:
    """A file belongs to one store, and nobody should reset or roll back several by an oversight."""
    wanted_copy = settings.restore_from or ""
    names_a_file = settings.upload_label or ("/" in wanted_copy and not dates.end_of(wanted_copy))
    if (settings.operation in (RESTORE, MERGE) and names_a_file) or (
        settings.operation not in (RECOVER, COMPACT) and not wanted.profiles
    ):
        raise StatedbError(
            f"This host has several stores ({', '.join(store.path for store in found)}). Say which is meant, with "
            "statedb_profiles and statedb_hermes_home. Nothing was changed."
        )


def _describe(store: Store, settings: Settings, examine: str) -> Described:
    if examine == PLAN:
        return {**plan.make(store, settings), "latest": outcome.latest(store)}
    if examine == NONE:
        return {"services": census.running(store, settings.controls, holders.scan(store.path)).names}
    return probe.probe(store, examine, manifests.history(store), settings.controls)
