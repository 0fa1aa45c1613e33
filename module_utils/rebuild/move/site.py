"""One host's side of a move: its home, and the folder in which the move keeps its records."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple, TypedDict, TypeVar

from ...catalog.offsite import series
from ...hermes import homes, places
from ...hermes.store import Store, Wanted
from ...host import files, records
from ...recovery import locking
from ...recovery.settings import Settings
from .formats import FORMAT, Arrival, Departure, Standing

T = TypeVar("T", Arrival, Departure)

FOLDER = homes.MOVING

_RECORDS = {Departure: "departure.json", Arrival: "arrival.json"}
_PATIENCE = 600  # a start that a dead workstation has left may still be verifying


class MoveRequest(NamedTuple):
    wanted: Wanted
    settings: Settings
    move_from: str
    move_to: str


class MoveAnswer(TypedDict, total=False):
    changed: bool
    summary: list[str]
    standing: Standing
    piece: str
    progress_text: str
    quiet_for: float  # the seconds since Hermes had stopped
    stop_seconds: float
    starting_for: float  # the seconds since Hermes was told to start
    stores: list[dict[str, str]]
    homes: list[str]
    needs_root: bool
    not_checked: list[str]
    ran_as: str
    watched: list[str]  # what the old host's watchdogs do, by the names of the settings
    problem: str | None
    code: str | None


class Site(NamedTuple):
    home: Store
    request: MoveRequest

    @property
    def settings(self) -> Settings:
        return self.request.settings

    def path(self, *names: str) -> str:
        return os.path.join(self.home.location.top or self.home.in_the_home(homes.INCIDENTS), FOLDER, *names)

    def stores(self) -> list[Store]:
        with self.home.account.acting():
            folders = homes.profiles(self.home.folder).values() if os.path.isdir(self.home.folder) else []
        return [self.home.sibling(each) for each in folders]

    def read(self, shape: type[T]) -> T | None:
        with self.home.account.acting():
            return records.read(self.path(_RECORDS[shape]), shape, FORMAT)

    def save_departure(self, record: Departure) -> Departure:
        return self._save(Departure, record)

    def save_arrival(self, record: Arrival) -> Arrival:
        return self._save(Arrival, record)

    def _save(self, shape: type[T], record: T) -> T:
        with self.home.account.acting():
            files.write_alone(self.path(_RECORDS[shape]), files.json_bytes(record), ".draft-")
        return record

    def forget(self, shape: type[T]) -> None:
        with self.home.account.acting():
            files.remove(self.path(_RECORDS[shape]))

    def standing(self, state: str, released: str | None) -> Standing:
        account = self.home.account
        return Standing(
            state=state,
            released=released,
            home=self.home.folder,
            user=account.name,
            user_home=account.home,
            machine=series.this_boot(),
        )

    def locked(self) -> AbstractContextManager[int]:
        if self.home.location.top:
            places.make_top(self.home.location.top, self.home.account)
        refusal = f"Another run is moving {self.home.folder}. Wait for it, then run this again."
        return self.home.locked(self.path(), _PATIENCE, refusal)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps the jobs and other operators from every profile."""
        with ExitStack() as stack:
            for store in self.stores():
                stack.enter_context(locking.as_operator(store))
            yield
