"""A small record of what the watchdogs have seen around a store. It is written only if something has changed."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy

from ..errors import StatedbError
from ..hermes import launches
from ..hermes.store import Store
from ..host import disk, files, records
from ..host.holders import Holder, Scan
from ..host.processes import Process
from ..process import worker
from ..quantities import size_text
from ..sqlitefile import header
from ..sqlitefile.pages import open_regular
from ..text import printable
from .formats import DISK_FULL, FORMAT, HERMES, LOST_LOCKS, NEW_HOLDER, SQLITE, UPGRADE, Change, Observed

_NAME = "observed.json"
_REPEAT_EVERY = 3600  # a condition that lasts, so that it lies near any later damage
_KEPT = 30 * 86400
_MOST_OF_A_KIND = 30


def path_of(store: Store) -> str:
    return next(iter(store.location.folders(_NAME)), None) or os.path.join(store.snapshots, _NAME)


def read(store: Store) -> Observed | None:
    """Returns the record of the store's profile. Raises BadRecord if it cannot be read."""
    path = path_of(store.main)
    with store.account.acting():
        return records.read(path, Observed, FORMAT)


def note(store: Store, scan: Scan, without_locks: Sequence[Holder] = ()) -> None:
    """Never raises: a check must not fail for the sake of this record. No connection to the store may be open in this
    process, which would lose its locks."""
    with suppress(OSError, StatedbError):
        try:
            before = read(store)
        except records.TooNew:
            return
        except records.BadRecord:
            before = None
        now, path = time.time(), path_of(store)
        found = deepcopy(before) or Observed(
            format=FORMAT, since=now, holders={}, services=[], versions={}, conditions={}, changes=[]
        )
        _note_holders(found, scan, now, is_first=not before)
        with store.account.acting():
            _note_version(found, SQLITE, _last_writer(store.path), now)
            _note_conditions(found, store.path, without_locks, now)
            if found != before:
                files.write_alone(path, files.json_bytes(found), f".{_NAME}.")


def name_of(holder: Holder) -> str:
    """Names a program so that its next run has the same name. Its arguments can hold a secret, and are left out."""
    process = holder.process
    program = process.name
    if launches.runs_hermes(process.argv):
        program = "Hermes' gateway" if launches.is_gateway(process) else HERMES
    elif len(process.argv) > 1 and launches.is_python(process.argv[0]) and process.argv[1].endswith(".py"):
        program = os.path.basename(process.argv[1])
    unit = f", {process.unit.name}" if process.unit and process.unit.name.endswith(".service") else ""
    return printable(f"{program} (user {holder.user}{unit}{', in a container' if process.container else ''})")


def _note_holders(found: Observed, scan: Scan, now: float, *, is_first: bool) -> None:
    known = found["holders"]
    for name in {name_of(each) for each in scan.holders if not worker.is_ours(each.process)}:
        if name not in known and not is_first:
            _add(found, now, NEW_HOLDER, name, f"{name} held the store for the first time")
        if abs(now - known.get(name, 0)) > 86400:
            known[name] = now
    recent = sorted(known.items(), key=lambda each: each[1])[-_MOST_OF_A_KIND:]
    found["holders"] = {name: at for name, at in recent if now - at < _KEPT}
    services = [each.process for each in scan.holders if launches.is_service(each.process)]
    running = [[each.pid, each.born] for each in services]
    if services and running != found["services"]:
        found["services"] = running
        _note_version(found, HERMES, _release_of(max(services, key=lambda each: each.born)), now)


def _note_version(found: Observed, name: str, version: str | None, now: float) -> None:
    before = found["versions"].get(name)
    if version and before and version != before:
        what = "the SQLite that writes the store" if name == SQLITE else name
        _add(found, now, UPGRADE, name, f"{what} changed from {before} to {version}")
    if version:
        found["versions"][name] = version


def _note_conditions(found: Observed, path: str, without_locks: Iterable[Holder], now: float) -> None:
    free = disk.free_bytes(os.path.dirname(path))
    present = {(LOST_LOCKS, name): f"{name} had lost its locks on the store" for name in map(name_of, without_locks)}
    if free < disk.RESERVE:
        present[DISK_FULL, ""] = f"only {size_text(free)} was free on the store's disk"
    elif not disk.has_inodes(os.path.dirname(path)):
        present[DISK_FULL, ""] = "the store's disk had no inodes left"
    noted, found["conditions"] = found["conditions"], {}
    for (kind, subject), message in present.items():
        at = noted.get(key := f"{kind} {subject}", 0)
        if abs(now - at) >= _REPEAT_EVERY:
            _add(found, at := now, kind, subject, message)
        found["conditions"][key] = at


def _add(found: Observed, now: float, kind: str, subject: str, message: str) -> None:
    """Each kind has its own limit, so that one that flaps does not push the others out."""
    alike = [each for each in found["changes"] if each["kind"] == kind]
    if len(alike) >= _MOST_OF_A_KIND:
        found["changes"].remove(alike[0])
    found["changes"].append(Change(at=now, kind=kind, subject=subject, message=message))


def _last_writer(path: str) -> str | None:
    """Returns the version of the SQLite that last wrote the store's first page."""
    with suppress(OSError, StatedbError), files.closing(open_regular(path)) as fd:
        start = os.pread(fd, 100, 0)
        number = int.from_bytes(start[96:], "big")
        if start.startswith(header.MAGIC) and number // 10**6 == 3:
            return f"3.{number // 1000 % 1000}.{number % 1000}"
    return None


def _release_of(process: Process) -> str | None:
    """Reads Hermes' version from a folder's name among the packages that the process has loaded."""
    folders = (re.match(r".*/site-packages/", each) for each in process.mapped_files())
    for folder in dict.fromkeys(each[0] for each in folders if each):
        with suppress(OSError):
            for name in os.listdir(f"/proc/{process.pid}/root{folder}"):
                if release := re.fullmatch(r"hermes_agent-([\w.+]{1,30})\.dist-info", name):
                    return release[1]
    return None
