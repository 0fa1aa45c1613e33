"""A home with all its profiles, as one install of Hermes serves it, and the journals of its upgrades.

An upgrade has an incident for each database, so whoever looks at one knows of it. They share a `run`. That of the
home's own session store leads: it has the facts, its steps are written first, and it ends last."""

from __future__ import annotations

import os
import typing
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ...catalog import members
from ...errors import StatedbError
from ...hermes import homes, places
from ...hermes.store import Store
from ...host import files
from .. import locking, store_probe
from ..formats import JournalFields, UpgradeFacts
from ..journal import CAPTURE, END, Journal


def root_of(store: Store) -> Store:
    if not store.main.is_a_profile:
        raise StatedbError(f"{store.path} is no part of a Hermes home. Name the home.", code="bad_path")
    return store.sibling(homes.split_profile(store.folder)[0])


def profiles(root: Store) -> list[Store]:
    """The home itself comes first."""
    folders = map(os.path.realpath, places.profiles(root.folder, root.account).values())
    found: dict[str, Store] = {}
    for each in map(root.sibling, folders):
        found.setdefault(each.path, each)
    return list(found.values())


def databases(root: Store, ignored: Sequence[str]) -> list[Store]:
    found: dict[str, Store] = {}
    for main in profiles(root):
        for each in (*filter(store_probe.ever_had_a_store, [main]), *members.databases(main, ignored=ignored)):
            found.setdefault(each.path, each)
    return list(found.values())


@contextmanager
def locked(root: Store, who: str) -> Iterator[None]:
    with ExitStack() as stack:
        for main in profiles(root):
            places.make_home(main.folder, main.account)
            stack.enter_context(locking.as_operator(main, who))
        yield


def leads(root: Store) -> list[Journal]:
    return [each for each in Journal.all(root) if "upgrade" in each.data]


def standing(root: Store) -> Journal | None:
    """Returns the upgrade that going back would undo."""
    return next((each for each in reversed(leads(root)) if each.data["upgrade"].get("stands")), None)


def needed_pins(root: Store) -> list[str]:
    return [each.data["upgrade"]["pin"] for each in leads(root) if each.data["upgrade"].get("stands")]


def cut_off(root: Store) -> Journal | None:
    return next((each for each in leads(root) if each.needs_its_own_run), None)


class UpgradeIncident:
    def __init__(self, lead: Journal) -> None:
        self.lead, self.root = lead, lead.store
        self.profiles = profiles(self.root)
        others = [each for each in self.of_run(lead.data.get("run")) if each.kind.changes_hermes]
        self.journals = [lead, *(each for each in others if each.id != lead.id)]

    @property
    def facts(self) -> UpgradeFacts:
        return self.lead.data["upgrade"]

    @property
    def of_databases(self) -> list[Journal]:
        """A home whose conversations are all in its profiles has no store of its own."""
        return self.journals if self.facts["has_store"] else self.journals[1:]

    @property
    def origin(self) -> Journal:
        """The incident that made the pin. Going back, and a second try after a failure, work from an earlier one's."""
        return next((each for each in leads(self.root) if each.id == self.facts["origin"] != self.lead.id), self.lead)

    def of_run(self, run: str | None) -> list[Journal]:
        return [each for main in self.profiles for each in Journal.of_profile(main) if each.data.get("run") == run]

    def captures(self) -> dict[str, str]:
        """Returns each database's copy from the stop before the upgrade, by the database's path."""
        kept = (each for each in self.of_run(self.origin.data.get("run")) if each.kind.changes_hermes)
        with self.root.account.acting():
            found = {each.store.path: each.path(CAPTURE, os.path.basename(each.store.path)) for each in kept}
            return {path: os.path.realpath(copy) for path, copy in found.items() if files.exists(copy)}

    def note(self, **facts: typing.Unpack[UpgradeFacts]) -> None:
        self.facts.update(facts)
        self.lead.record()

    def step(self, state: str) -> None:
        for each in self.journals:
            each.step(state)

    def end(self, **facts: typing.Unpack[JournalFields]) -> None:
        for each in reversed(self.journals):
            each.discard_work()
            each.step(END, **facts)

    def put_away(self) -> None:
        for each in self.of_run(self.lead.data.get("run")):
            with suppress(StatedbError, OSError):
                each.put_away()
