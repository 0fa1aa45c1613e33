"""What else happened on the host while the damage came."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress

from ..catalog import observed
from ..catalog.formats import DISK_FULL, NEW_HOLDER, SQLITE, UPGRADE
from ..catalog.snapshots import manifests
from ..dates import text_of
from ..errors import StatedbError
from ..hermes import launches, signatures
from ..hermes.store import Store
from ..host import disk, holders, processes
from ..process import worker
from ..quantities import size_text
from . import hermes_logs, system_logs
from .formats import Event
from .telling import REBOOT, REPAIR, UNCLEAN_REBOOT

_BEFORE = 3600  # an upgrade or a new holder can do its harm a while later
_AFTER = 300  # some events are noticed only at the next look, or the next start
_WITHOUT_A_START = 7 * 86400
_SAME_BOOT = 120
_BURST = 600
_MOST_OF_A_KIND = 5

Gathered = tuple[list[Event], list[str]]


def around(store: Store, since: float | None, until: float | None, sqlite_version: str | None = None) -> Gathered:
    """Returns the events in and near the window, oldest first, and the sources that could not be read.
    `sqlite_version` is the one that Hermes has now. Never raises, since a recovery must not fail for this."""
    until = until or time.time()
    start, end = (min(since, until) - _BEFORE if since else until - _WITHOUT_A_START), until + _AFTER
    found, not_read, units = list[Event](), list[str](), set[str]()

    def of_hermes() -> Gathered:
        with store.account.acting():
            return hermes_logs.read(store.folder, start)

    sources = {
        "what the watchdogs have seen": lambda: _watched(store, start, units),
        "the store's holders and folder": lambda: (list(_present(store, found)), []),
        "the snapshots' manifests": lambda: _sqlite_changes(store, start, until, sqlite_version, found),
        "the system's logs": lambda: system_logs.read(start, end, store.path, units),
        "Hermes' logs": of_hermes,
    }
    for name, source in sources.items():
        try:
            events, gaps = source()
        except (OSError, StatedbError) as error:
            events, gaps = [], [f"{name}: {error.strerror if isinstance(error, OSError) else error.cause}"]
        except (ValueError, OverflowError):
            events, gaps = [], [f"{name}: it has a value that cannot be right"]
        found += (each for each in events if start <= each["at"] <= end)
        not_read += gaps
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    boots = (each["at"] for each in found if each["kind"] in (REBOOT, UNCLEAN_REBOOT))
    if start <= booted <= end and not any(abs(at - booted) < _SAME_BOOT for at in boots):
        found.append(system_logs.rebooted(round(booted)))
    return _condensed(found, since or start, until), not_read


def repairs(path: str) -> Iterator[tuple[float, str]]:
    """Yields the time and name of each file that an attempt at repair has left beside a store."""
    folder, name = os.path.split(path)
    with suppress(OSError):
        for artefact in signatures.artefacts(name, os.listdir(folder)):
            # Use ctime, since a copy can keep the original's other timestamps.
            yield os.lstat(os.path.join(folder, artefact)).st_ctime, artefact


def _watched(store: Store, start: float, units: set[str]) -> Gathered:
    """Also adds to `units` those that have held the store."""
    record, what = observed.read(store), "earlier holders, versions and free space"
    if not record:
        return [], [f"{what}: no watchdog has recorded them"]
    units.update(re.findall(r"(\S+\.service)", " ".join(record["holders"])))
    # The record is of the session store. Its holders say nothing of another database.
    changes = (each for each in record["changes"] if store.has_sessions or each["kind"] in (UPGRADE, DISK_FULL))
    late = [f"{what}: the watchdogs' record begins at {text_of(record['since'])}"]
    return [Event(**each) for each in changes], late if record["since"] > start + _BEFORE else []


def _present(store: Store, known: list[Event]) -> Iterator[Event]:
    """Yields what can be seen now, without any record."""
    for holder in holders.scan(store.path).holders:
        name, process = observed.name_of(holder), holder.process
        is_expected = worker.is_ours(process) or launches.runs_hermes(process.argv)
        if process.born and not is_expected and not any(each["subject"] == name for each in known):
            message = f"{name} was started, and holds the store"
            yield Event(at=processes.started_at(process), kind=NEW_HOLDER, subject=name, message=message)
    with store.account.acting():
        left, free = list(repairs(store.path)), disk.free_bytes(os.path.dirname(store.path))
    yield from (Event(at=at, kind=REPAIR, subject="", message=f"a repair left {name}") for at, name in left)
    if free < disk.RESERVE:
        message = f"only {size_text(free)} was free on the store's disk"
        yield Event(at=time.time(), kind=DISK_FULL, subject="", message=message)


def _sqlite_changes(store: Store, start: float, until: float, now: str | None, known: list[Event]) -> Gathered:
    """A snapshot's manifest names the SQLite that Hermes had then."""
    if any(each["subject"] == SQLITE for each in known):
        return [], []  # the watchdogs know the time better
    folders = store.snapshot_folders
    with store.account.acting():
        listed = [manifests.in_folder(folder, store.path) for folder in folders]
    taken = sorted((manifests.taken_at(each), each.get("sqlite_version", "")) for some, _ in listed for each in some)
    versions, found = [(at, version) for at, version in (*taken, (time.time(), now)) if version], []
    for (before, old), (after, new) in zip(versions, versions[1:]):
        if old != new and before <= until and after >= start:
            message = f"Hermes' SQLite changed from {old} to {new}, between {text_of(before)} and {text_of(after)}"
            found.append(Event(at=min(after, until), kind=UPGRADE, subject=SQLITE, message=message))
    return found, [f"a snapshot's manifest: {error.cause}" for _, errors in listed for error in errors][:1]


def _condensed(found: list[Event], since: float, until: float) -> list[Event]:
    """Tells a burst of equal events once, and keeps of each kind those that are nearest to the damage."""
    bursts, latest = list[list[Event]](), dict[tuple[str, bool], list[Event]]()
    for each in sorted(found, key=lambda each: each["at"]):
        key = each["message"], each["at"] >= since
        if key not in latest or each["at"] - latest[key][-1]["at"] > _BURST:
            latest[key] = []
            bursts.append(latest[key])
        latest[key].append(each)
    by_kind: dict[str, list[Event]] = {}
    for first, *rest in sorted(bursts, key=lambda burst: (burst[0]["at"] > until, abs(until - burst[0]["at"]))):
        last = rest[-1]["at"] if rest else first["at"]
        message = first["message"] + (f", and again until {text_of(last)}" if last - first["at"] > 2 else "")
        by_kind.setdefault(first["kind"], []).append({**first, "message": message})
    return sorted((each for some in by_kind.values() for each in some[:_MOST_OF_A_KIND]), key=lambda each: each["at"])
