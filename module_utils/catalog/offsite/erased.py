"""The record of erasures off the host. It is a snapshot of its own, which no retention removes and which even an
append-only repository takes, so it also holds for the copies that were sent before it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection
from contextlib import suppress
from typing import cast
from urllib.parse import quote, unquote

from ...errors import StatedbError
from ...hermes.store import Store
from ...host import files, records
from .. import erasures
from ..formats import FORMAT, Erasures
from . import place

MARK = "statedb-erasures"


def digest(ids: Collection[str]) -> str:
    return hashlib.sha256(files.json_bytes(sorted(ids))).hexdigest()[:16]


def send(store: Store, there: place.Place, key: str) -> bool:
    """Returns whether the repository lacked the record. `key` is the store's path within its home."""
    times = erasures.times(store)
    if not times:
        return False
    home = place.short_path(place.home_of(store).folder, store.account)
    tags = [MARK, _tag("home", home), _tag("store", key), f"ids={digest(list(map(repr, times.items())))}"]
    if _listed(there, *tags):
        return False
    with store.scratch() as folder:
        with store.account.acting():
            erasures.add_in(folder, times)
        there.run("backup", "--quiet", f"--host={there.host}", f"--tag={','.join(tags)}", ".", cwd=folder)
    return True


def of_home(there: place.Place, home: str) -> dict[str, dict[str, float]]:
    """Returns the records by each store's path within the home. `home` is as a copy names it."""
    found: dict[str, list[dict[str, float]]] = {}
    for snapshot, tags in _listed(there, MARK, _tag("home", home)).items():
        record, text = None, there.run("dump", "--no-lock", snapshot, f"/{erasures.FILE}").output
        with suppress(ValueError):
            record = json.loads(text)
        if not records.fits(record, Erasures) or cast(Erasures, record)["format"] > FORMAT or "store" not in tags:
            raise StatedbError(
                f"The record of erasures {snapshot[:8]} in {there} cannot be read, so erased conversations could come "
                "back. Use the release of statedb that wrote it, or remove it with restic forget.",
                code="record_unreadable",
            )
        found.setdefault(unquote(tags["store"]), []).append(cast(Erasures, record)["sessions"])
    return {key: erasures.united(each) for key, each in found.items()}


def _listed(there: place.Place, *tags: str) -> dict[str, dict[str, str]]:
    listed = json.loads(there.run("snapshots", "--json", "--no-lock", f"--tag={','.join(tags)}").output)
    return {each["id"]: dict(tag.partition("=")[::2] for tag in each["tags"]) for each in listed or ()}


def _tag(name: str, value: str) -> str:
    return f"{name}={quote(os.fsencode(value))}"
