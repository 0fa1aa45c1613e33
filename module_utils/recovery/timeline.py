"""What came before an incident: the first signs in Hermes' log, and what attempts at repair left behind."""

from __future__ import annotations

import time

from ..diagnosis.events import repairs
from ..hermes import logs
from ..hermes.store import Store
from .formats import EarlySign, FailedWrites
from .journal import Journal
from .outcome import RECOVERED

_LOOK_BACK = 30 * 86400
_MOST_EVENTS = 30


def events(store: Store) -> list[EarlySign]:
    """Returns the log signatures and repair leftovers since the last successful incident, oldest first."""
    since = _last_well(store)
    with store.account.acting():
        logged = logs.first_times(store.folder, since) if store.has_sessions else {}
        found = [(at, "log", signature) for signature, at in logged.items()]
        found += [(made, "artefact", name) for made, name in repairs(store.path) if made >= since]
    return [{"at": at, "kind": kind, "what": what} for at, kind, what in sorted(found)[:_MOST_EVENTS]]


def failed_writes(store: Store) -> FailedWrites | None:
    """Returns the failed writes in Hermes' log. That data reached no file, so the loss counts leave it out."""
    with store.account.acting():
        times = logs.failed_writes(store.folder, _last_well(store)) if store.has_sessions else []
    return {"count": len(times), "first_at": min(times), "last_at": max(times)} if times else None


def _last_well(store: Store) -> float:
    mended = [each.ended_at for each in Journal.all(store) if each.data.get("outcome") == RECOVERED]
    return max([time.time() - _LOOK_BACK, *mended])
