"""The work that an operation has in a profile, and what is told beside it."""

from __future__ import annotations

from typing import NamedTuple

from ...catalog.past.losses import HOME_LOST
from ...health import probe
from ...hermes.store import Store
from ...recovery import outcome, targets
from ...recovery.journal import Journal
from ...recovery.settings import Settings
from . import profile


class Agenda(NamedTuple):
    stores: list[Store]
    notes: list[str]
    also_healthy: list[str]  # the other databases that a recovery has looked at, and need not look at again


def of(store: Store, settings: Settings, seen: profile.Watched) -> Agenda:
    found = targets.of(store, settings, known=seen.alerts, ignored=seen.ignored)
    healthy = list(profile.sound(found, probe.FULL)) if settings.kind.repairs and not settings.files else []
    notes = [*profile.also_healthy(healthy), *_notes(store, settings, seen)]
    return Agenda([each for each in found if each.name not in healthy], notes, healthy)


def recent(store: Store, *, with_last: bool = False) -> list[outcome.Result]:
    """As `outcome.recent`, for every database of the profile."""
    touched = {each.store.name: each.store for each in Journal.of_profile(store)}
    return [result for each in touched.values() for result in outcome.recent(each, with_last=with_last)]


def _notes(store: Store, settings: Settings, seen: profile.Watched) -> list[str]:
    """Returns lines for the troubles that an operation leaves alone, so that its silence does not deny them."""
    if settings.files or not settings.kind.repairs:
        return targets.left_alone(store, settings)
    # The files of a lost home are this run's own work.
    lines = [each["message"] for each in profile.advisories_of_files(store) if each["check"] != HOME_LOST]
    lines += ["; ".join(each["message"] for each in faults) for faults in profile.unprotected(seen).values()]
    return [f"Note: {line.rstrip('.')}." for line in lines]
