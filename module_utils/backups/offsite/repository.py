"""Readies the repository of a home for an upload: it exists, and has a key for the present password.

A new key's label names the key that it replaces. So the old one can be removed later and elsewhere, once nothing uses
it, without its password. Keys that the operator has added are never touched.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from ...catalog.offsite import place, series
from ...catalog.offsite.formats import SENT
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...errors import StatedbError
from ...hermes.store import Store
from ...host.restic_errors import Denied, Failed, Locked, Missing
from ...next_step import advice, step

_OURS, _REPLACES = "statedb", "replaces-"
_STILL_SENDING = 2 * 86400


class _ListedKey(TypedDict):
    id: str
    userName: str
    hostName: str
    current: bool


class Jobs(NamedTuple):
    home: str
    password: str


@dataclass
class Ready:
    there: Place
    is_new: bool = False
    old_keys: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # as in a plan
    done: list[str] = field(default_factory=list)  # the same, as in a report
    warnings: list[str] = field(default_factory=list)

    def note(self, verb: str, past: str, what: str) -> None:
        self.changes.append(f"{verb} {what}")
        self.done.append(f"{past} {what}")

    def retire_old_keys(self, home: Store, jobs: Collection[Jobs]) -> None:
        """`jobs` are those on this host that send to the repository, as far as this login can see them."""
        if not self.old_keys:
            return
        try:
            is_used = any(each.password != self.there.settings.password for each in jobs) or self._others(home, jobs)
        except StatedbError as error:
            self.warnings.append(f"The old password still opens {self.there}. {error} Then run this again.")
            return
        if is_used:
            remedy = advice(
                "Run {watchdogs} for every home that sends there.",
                otherwise=step("Put the new password in {offsite}, for every home that sends there."),
            )
            self.warnings.append(f"The old password still opens {self.there}, because watchdogs use it. {remedy}")
        elif left := remove_keys(self.there, self.old_keys):
            self.warnings.append(left)
        else:
            self.note("remove", "removed", f"the old key of {self.there}")

    def _others(self, home: Store, jobs: Collection[Jobs]) -> bool:
        """Whether the copies show jobs that are not among these, such as root's or those of another host."""
        present, seen = self.there.copies(), {place.short_path(each.home, home.account) for each in jobs}
        name = place.short_path(home.folder, home.account)
        own = place.own_limits(home, self.there, place.usable(present, name))
        return any(
            each.home not in seen or (each.home == name and not series.within([each], own))
            for each in senders_behind(self.there, present)
        )


def ready(home: Store, *, dry_run: bool) -> Ready:
    """A repository that has had copies is not made again: its disk may be unmounted."""
    there = place.of(home)
    result = Ready(there)
    try:
        if dry_run:
            there.run("cat", "config", "--no-lock")
        else:
            with suppress(Locked):  # it has taken the password, and its keys can wait
                result.old_keys = keys_of(there)[:-1]
    except Missing:
        if place.last_sent(home, there):
            raise Missing(
                f"The repository {there} is gone, although copies were sent to it. Check that its disk is mounted. To "
                f"begin a new one there, delete {os.path.join(place.folder_of(home), SENT)}."
            ) from None
        if not dry_run:
            there.create()
        result.is_new = True
        result.note("make", "made", f"the repository {there}")
        return result
    if is_behind(there):
        result.note("add", "added", f"a key for the new password to {there}")
        if not dry_run:
            add_key(there)
            result.old_keys = keys_of(there)[:-1]
    return result


def keys_of(there: Place) -> list[str]:
    """Returns the keys that the current one has replaced, oldest first, and then itself. It takes a lock, so it also
    proves that the login may write."""
    listed: list[_ListedKey] = json.loads(there.run("key", "list", "--json").output)
    # Older releases of restic list only the start of an id.
    by_label = {_REPLACES + each["id"][:8]: each for each in listed}
    line = [each for each in listed if each["current"]]
    while line[0]["userName"] == _OURS and (older := by_label.get(line[0]["hostName"])) and older not in line:
        line.insert(0, older)
    return [each["id"][:8] for each in line]


def is_behind(there: Place) -> bool:
    """Whether only a former password has opened it."""
    return there.restic.password != there.settings.password


def add_key(there: Place) -> None:
    old = keys_of(there)[-1]
    there.run("key", "add", f"--user={_OURS}", f"--host={_REPLACES}{old}", stdin=f"{there.settings.password}\n")
    there.restic.password = there.settings.password


def senders_behind(there: Place, present: Sequence[SentCopy]) -> list[SentCopy]:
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


def remove_keys(there: Place, ids: list[str]) -> str | None:
    """Returns what is left to do, if they cannot be removed."""
    try:
        for each in ids:
            there.run("key", "remove", each)
    except Denied:
        commands = "; ".join(f"restic key remove {each}" for each in ids)
        remedy = advice(
            "Run {maintenance} with {offsite_maintenance}, or run this with a login that may delete: {}",
            commands,
            otherwise=step("Run this with a login that may delete: {}", commands),
        )
        return f"The old password still opens {there}, because this login may not remove a key. {remedy}"
    except Failed as error:
        return f"The old password still opens {there}. {error} Then run this again."
    return None
