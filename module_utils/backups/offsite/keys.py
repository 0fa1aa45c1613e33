"""Moves a repository from one password to another: it adds a key, and removes the old one once nothing uses it.

A new key's label names the key that it replaces. So the old one can be removed later and elsewhere, without its
password, and keys that the operator has added are never touched.
"""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ...catalog.offsite import place, series
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...host import restic
from ...next_step import advice, step

_OURS, _REPLACES = "statedb", "replaces-"
_STILL_SENDING = 2 * 86400


class Key(NamedTuple):
    id: str  # its start, since older releases of restic list no more
    replaces: str | None
    is_current: bool


class _Listed(TypedDict):
    id: str
    userName: str
    hostName: str
    current: bool


def listed(there: Place) -> list[Key]:
    """It takes a lock, so it also proves that the login may write."""
    return list(map(_key, json.loads(there.run("key", "list", "--json").output)))


def _key(given: _Listed) -> Key:
    is_ours = given["userName"] == _OURS and given["hostName"].startswith(_REPLACES)
    return Key(given["id"][:8], given["hostName"].removeprefix(_REPLACES) if is_ours else None, given["current"])


def is_behind(there: Place) -> bool:
    """Whether only a former password has opened it."""
    return there.restic.password != there.settings.password


def add(there: Place, keys: list[Key]) -> None:
    (old,) = (each for each in keys if each.is_current)
    there.run("key", "add", f"--user={_OURS}", f"--host={_REPLACES}{old.id}", stdin=f"{there.settings.password}\n")
    there.restic.password = there.settings.password


def replaced(keys: list[Key]) -> list[str]:
    """Returns the keys that the current one has replaced, oldest first."""
    by_id, found = {each.id: each for each in keys}, list[str]()
    key = next(each for each in keys if each.is_current)
    while key.replaces in by_id and key.replaces not in found:
        key = by_id[key.replaces]
        found.insert(0, key.id)
    return found


def senders_without_it(there: Place, present: Sequence[SentCopy]) -> list[SentCopy]:
    """Returns the last copy of each home's jobs, if they have lately sent with another password than the present."""
    found, password = [], series.digest(there.settings.password)
    for home in {each.home for each in present}:
        copies = place.usable(present, home)
        for head in series.heads(copies):
            recent = (each for each in reversed(series.line(copies, head)) if time.time() - each.at < _STILL_SENDING)
            last = next((each for each in recent if series.is_from_a_job(copies, each)), None)
            if last and last.source.job != password:
                found.append(last)
    return found


def remove(there: Place, ids: list[str]) -> str | None:
    """Returns what is left to do, if they cannot be removed."""
    try:
        for each in ids:
            there.run("key", "remove", each)
    except restic.Denied:
        commands = "; ".join(f"restic key remove {each}" for each in ids)
        remedy = advice(
            "Run {maintenance} with {offsite_maintenance}, or run this with a login that may delete: {}",
            commands,
            otherwise=step("Run this with a login that may delete: {}", commands),
        )
        return f"The old password still opens {there}, because this login may not remove a key. {remedy}"
    except restic.Failed as error:
        return f"The old password still opens {there}. {error} Then run this again."
    return None
