"""Clears our own files on the host, once the store is without the conversations."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from ...backups import moving
from ...backups.erasing import sweep
from ...catalog import descents, erasures
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...next_step import advice
from .. import locking
from . import at_the_stop, off_the_host, parts
from .parts import ErasurePart

_BACKUPS = "Backups, archives and incident folders on the host"


def every_id(store: Store, chosen: Collection[str]) -> list[str]:
    """Any run finishes all earlier erasures too, unless Hermes has used the id again."""
    earlier = erasures.ids(store).difference(each.id for each in descents.of_store(store))
    return sorted(earlier.union(chosen))


def clear(store: Store, chosen: Collection[str], send: Callable[[], bool], *, dry_run: bool) -> ErasurePart:
    """`send` takes an increment and sends the home off the host. It returns whether all of it has gone."""
    if dry_run:
        return parts.of_sweep(sweep.everywhere(store, every_id(store, chosen), dry_run=True), _BACKUPS, dry_run=True)
    if not at_the_stop.is_done(store, chosen):
        return parts.only_left(
            store.path, "it has not been rebuilt without them", advice("Run {erase}.", sessions=list(chosen))
        )
    moving.make_ready(store)
    erased = at_the_stop.of_the_present_file(store)
    # A run may have been killed just after its swap.
    if erased and (unnoted := set(erased["sessions"]) - erasures.ids(store)):
        erasures.add(store, dict.fromkeys(unnoted, max(time.time(), erased["newest_at"])))
    ids = every_id(store, chosen)
    off_the_host.before_the_sweep(store, send)
    try:
        with locking.as_operator(store):
            swept = parts.of_sweep(sweep.everywhere(store, ids), _BACKUPS, dry_run=False)
    except (StatedbError, OSError) as error:
        swept = parts.only_left(store.snapshots, "not all of it was cleared", str(explain(error)))
    off_the_host.after_the_sweep(store, send)
    return swept
