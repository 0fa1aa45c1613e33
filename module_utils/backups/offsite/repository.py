"""Readies the repository of a home for an upload: it exists, and has a key for the present password."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ...catalog.offsite import place, series
from ...catalog.offsite.formats import SENT
from ...catalog.offsite.place import Place
from ...errors import StatedbError
from ...hermes.store import Store
from ...host import restic
from ...next_step import advice, step
from . import keys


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
        elif left := keys.remove(self.there, self.old_keys):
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
            for each in keys.senders_without_it(self.there, present)
        )


def ready(home: Store, *, dry_run: bool) -> Ready:
    """A repository that has had copies is not made again: its disk may be unmounted."""
    there = place.of(home)
    result = Ready(there)
    try:
        if dry_run:
            there.run("cat", "config", "--no-lock")
        present = [] if dry_run else _keys(there)
    except restic.Missing:
        if place.last_sent(home, there):
            raise restic.Missing(
                f"The repository {there} is gone, although copies were sent to it. Check that its disk is mounted. To "
                f"begin a new one there, delete {os.path.join(place.folder_of(home), SENT)}."
            ) from None
        if not dry_run:
            there.create()
        result.is_new = True
        result.note("make", "made", f"the repository {there}")
        return result
    if keys.is_behind(there):
        result.note("add", "added", f"a key for the new password to {there}")
        if not dry_run:
            keys.add(there, present or keys.listed(there))
            present = keys.listed(there)
    result.old_keys = keys.replaced(present) if present else []
    return result


def _keys(there: Place) -> list[keys.Key]:
    """A repository that is locked has taken the password, and its keys can wait."""
    try:
        return keys.listed(there)
    except restic.Locked:
        return []
