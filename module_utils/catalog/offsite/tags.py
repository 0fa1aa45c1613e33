"""What the tags of a snapshot say about its copy. docs/reference/formats.md lists them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import quote, unquote

from ...errors import StatedbError
from ...hermes import homes
from ...hermes.tables import MESSAGES, SESSIONS
from ..archived import shelf
from .formats import FORMAT, PackingList, has_sessions

MARK = "statedb"
ARCHIVE = "statedb-archive"
FILES, DATABASES = "files", "databases"
# The series of the copies that release 0.2.0 sent, which do not say who sent them.
UNNAMED = "0.2.0"

Limits = Mapping[str, float]  # the series of a line, each with the order of its last copy that counts


class SentBy(NamedTuple):
    """Who sent a copy."""

    series: str = UNNAMED
    continues: Limits = MappingProxyType({})
    machine: str = ""
    boot: str = ""
    node: str = ""  # the machine's own name, for people
    store: str = ""  # it stays the same for as long as the store keeps its first message
    job: str = ""  # if the jobs sent it, a digest of their password
    every: float = 0  # the longest that those jobs go without sending

    @property
    def limits(self) -> Limits:
        return {**self.continues, self.series: math.inf}


class StoreSpan(NamedTuple):
    """The times that a copy can restore of one store, and the store's rows at the end."""

    since: float
    until: float
    sessions: int
    messages: int
    # The copies of 0.2.0 lack these.
    folder: str = ""  # the same in every copy of one chain
    last: int = 0
    began: float = 0  # the time of the first increment
    ended: float = 0  # that of the last, which is after `until` if the store was damaged
    state: str = ""


class SentCopy(NamedTuple):
    id: str
    kind: str
    home: str  # with ~ for the user's home
    at: float
    files: str  # the id of the snapshot of the files; empty if the home had nothing but databases
    stores: dict[str, StoreSpan]  # also the other databases that have points, and the tables of files
    is_complete: bool
    unwatched: Sequence[str] = ()  # the stores that it has as plain databases
    files_at: float = 0
    source: SentBy = SentBy()
    order: float = 0  # it rises with each copy, whatever the clock does. In 0.2.0 it was the time.
    archived: Mapping[str, int] = MappingProxyType({})  # by store, the messages that had been moved into archives

    @property
    def session_stores(self) -> dict[str, StoreSpan]:
        return {key: span for key, span in self.stores.items() if has_sessions(key)}

    def messages_of(self, key: str) -> int:
        return self.stores[key].messages if key in self.stores else 0

    def with_archived(self, key: str) -> int:
        return self.messages_of(key) + self.archived.get(key, 0)


class SentArchive(NamedTuple):
    id: str
    home: str
    key: str  # of its store
    name: str
    revision: int
    series: str


def of_archive(sent: SentArchive) -> list[str]:
    facts = {"format": FORMAT, **sent._asdict()}
    return [f"{name}={quote(os.fsencode(str(value)))}" for name, value in facts.items() if name != "id"]


def parse_archive(snapshot: str, tags: list[str]) -> SentArchive | None:
    """Returns None for one that is not ours, or is of a later release. Nothing ever removes such a snapshot."""
    facts = {name: unquote(value, errors="surrogateescape") for name, _, value in (tag.partition("=") for tag in tags)}
    if facts.get("format") != str(FORMAT) or not (
        facts.keys() >= {*SentArchive._fields[1:]} and facts["revision"].isdecimal()
    ):
        return None
    if not shelf.NAME.fullmatch(facts["name"]):
        return None
    return SentArchive(snapshot, facts["home"], facts["key"], facts["name"], int(facts["revision"]), facts["series"])


def of_snapshot(kind: str, home: str, at: float, order: float) -> list[str]:
    return [
        f"format={FORMAT}",
        f"kind={kind}",
        f"home={quote(os.fsencode(home))}",
        f"at={at:.6f}",
        f"order={order:.6f}",
    ]


def of_source(source: SentBy) -> Iterator[str]:
    for name, value in source._asdict().items():
        if value and name != "continues":
            yield f"by.{name}={quote(str(value))}"
    for name, until in source.continues.items():
        yield f"by.continues={name}:{until:.6f}"


def _source(tags: Sequence[tuple[str, ...]]) -> SentBy:
    facts = {name.removeprefix("by."): unquote(value) for name, value in tags if name.startswith("by.")}
    continued = (value.split(":") for name, value in tags if name == "by.continues")
    machine, boot, node, store, job = (facts.get(name, "") for name in ("machine", "boot", "node", "store", "job"))
    continues, every = {name: float(until) for name, until in continued}, float(facts.get("every", 0))
    return SentBy(facts.get("series", UNNAMED), continues, machine, boot, node, store, job, every)


def key_in(tag: str) -> str:
    return unquote(tag.partition("=")[2].partition(":")[0])


def of_contents(contents: PackingList) -> Iterator[str]:
    """With these, a listing shows what each copy can restore, and nothing need be fetched."""
    for key in (each for each in contents["databases"] if os.path.basename(each) == homes.STORE):
        yield f"unwatched={quote(os.fsencode(key))}"
    for key, each in contents["stores"].items():
        counts = ":".join(str(each["counts"].get(name, 0) if has_sessions(key) else 0) for name in (SESSIONS, MESSAGES))
        yield f"store={quote(os.fsencode(key))}:{each['since']:.6f}:{each['until']:.6f}:{counts}"
        if "archived" in each:
            yield f"archived={quote(os.fsencode(key))}:{each['archived']}"
        if "state" in each:
            times = f"{each['began']:.6f}:{each['ended']:.6f}"
            yield f"chain={quote(os.fsencode(key))}:{each['folder']}:{each['last']}:{times}:{each['state']}"


def parse(snapshot: str, tags: list[str], place: str) -> SentCopy:
    pairs = [tag.partition("=")[::2] for tag in tags]
    facts, stores = dict(pairs), {}
    if facts.get("format") != str(FORMAT):
        raise StatedbError(f"{place} has copies of a later release of statedb. Use that.", code="record_too_new")
    try:
        for key, since, until, sessions, messages in (value.split(":") for name, value in pairs if name == "store"):
            stores[unquote(key)] = StoreSpan(float(since), float(until), int(sessions), int(messages))
        for key, folder, last, began, ended, state in (value.split(":") for name, value in pairs if name == "chain"):
            stores[unquote(key)] = StoreSpan(
                *stores[unquote(key)][:4], folder, int(last), float(began), float(ended), state
            )
        home, at = unquote(facts["home"]), float(facts["at"])
        files, is_complete = facts.get(FILES, ""), "incomplete" not in facts
        unwatched = [unquote(key) for name, key in pairs if name == "unwatched"]
        found = SentCopy(snapshot, facts["kind"], home, at, files, stores, is_complete, unwatched)
        counts = (value.split(":") for name, value in pairs if name == "archived")
        found = found._replace(archived={unquote(key): int(count) for key, count in counts})
        return found._replace(source=_source(pairs), order=float(facts.get("order", at)))
    except (KeyError, TypeError, ValueError):
        raise StatedbError(
            f"The snapshot {snapshot[:8]} in {place} has the tag {MARK}, but its other tags are not ours. Remove "
            "that tag with restic tag.",
            code="record_unreadable",
        ) from None
