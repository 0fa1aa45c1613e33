"""Remembers when a store last passed a full check, and when each fault was first seen. That dates its damage."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from ..errors import StatedbError
from ..findings import DAMAGED, SEARCH_DAMAGED, STALE_HANDLES, WIPED, Finding
from ..hermes.store import Store
from ..host import files, records
from . import observed
from .past.formats import VERDICTS_FORMAT, Verdicts

# These are about a run of ours and about the gateway, and say nothing of the store's files.
_OTHER_CHECKS = ("recovery", "gateway")
_MOST = 200


def damage_in(found: Sequence[Finding]) -> list[Finding]:
    harms = (WIPED, DAMAGED, STALE_HANDLES, SEARCH_DAMAGED)
    return [each for each in found if each["verdict"] in harms and each["check"] not in _OTHER_CHECKS]


def read(store: Store) -> Verdicts:
    """A record that cannot be read only makes the date of damage less exact."""
    with store.account.acting(), suppress(records.BadRecord):
        found = records.read(_path(store), Verdicts, VERDICTS_FORMAT)
        if found and found["store"] == store.path:
            return found
    return Verdicts(format=VERDICTS_FORMAT, store=store.path, passed_at=None, first_seen={})


def note(store: Store, found: Sequence[Finding], began: float | None = None) -> None:
    """`began` is given for a full check. Nothing is written for a store that statedb keeps nothing of."""
    if began and not found:
        _write(store, Verdicts(format=VERDICTS_FORMAT, store=store.path, passed_at=began, first_seen={}))
    elif damage := damage_in(found):
        known = read(store)
        new = {_names(each)[-1] for each in damage} - known["first_seen"].keys()
        if new and len(known["first_seen"]) < _MOST:
            _write(store, {**known, "first_seen": {**known["first_seen"], **dict.fromkeys(new, time.time())}})


def sightings(known: Verdicts, damage: Sequence[Finding]) -> list[float]:
    """Returns when these very faults were seen. Another may have been mended by hand since."""
    names = {name for each in damage for name in _names(each)}
    return [at for name, at in known["first_seen"].items() if name in names]


def _names(fault: Finding) -> list[str]:
    """The first is all that a quick check knows of it."""
    name = f"{fault['code']} {fault.get('table') or fault.get('pid') or ''}".strip()
    return [name, *(f"{name} {page}" for page in reversed(fault.get("pages", ())))]


def _write(store: Store, known: Verdicts) -> None:
    with store.account.acting(), suppress(StatedbError, OSError):
        if files.is_folder(os.path.dirname(_path(store))):
            files.write_json(_path(store), known)


def _path(store: Store) -> str:
    return observed.path_of(store.main).removesuffix(".json") + f"-{quote(os.fsencode(store.name), safe='')}.json"
