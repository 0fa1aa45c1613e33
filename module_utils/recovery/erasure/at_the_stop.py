"""What an erasure does while Hermes is stopped, besides the swap, and whether that is behind it."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import suppress

from ...catalog import descents, erasures
from ...hermes import traces
from ...hermes.store import Store
from ...host.records import BadRecord
from ...salvage.formats import ErasedRows
from ..journal import Journal


def give_up(store: Store, erased: ErasedRows) -> None:
    """From here on nothing brings the conversations back, and Hermes writes no more under their ids. Any earlier, an
    erasure that was called off would leave them on record, and the next recovery would drop them."""
    erasures.add(store, dict.fromkeys(erased["sessions"], max(time.time(), erased["newest_at"])))
    with store.account.acting():
        traces.drop_routes(store.folder, erased["sessions"])


def of_the_present_file(store: Store) -> ErasedRows | None:
    """Returns what was left out of the file that is the store now, if an erasure has built that."""
    last = next((each for each in reversed(Journal.all(store)) if each.data.get("installed")), None)
    with suppress(BadRecord):
        report = last.report() if last else None
        if last and report and report.get("new_file") and last.is_in_place(report["new_file"]):
            return report.get("erased")
    return None


def left_out(store: Store) -> list[str]:
    erased = of_the_present_file(store)
    return erased["sessions"] if erased else []


def is_done(store: Store, ids: Collection[str]) -> bool:
    """That the store lacks their rows is not enough: its free pages and its search indexes keep what was deleted."""
    return set(ids) <= set(left_out(store)) and not any(each.id in ids for each in descents.of_store(store))
