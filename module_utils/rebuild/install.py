"""Fetches and verifies the new home in a folder inside the old place, and then moves it in.

The home may be a mount point, so it cannot be replaced by one rename. A record says how far the work has come, and each
step can be done twice, so the next run finishes one that was killed.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import TypedDict

from .. import dates, findings, progress
from ..backups import moving
from ..backups.offsite import outside, rules, whole_home
from ..backups.offsite.archived import fetch_all
from ..catalog import erasures
from ..catalog.files import setbacks
from ..catalog.history import history
from ..catalog.offsite import formats, place
from ..catalog.offsite.formats import SERIES, OwnSeries
from ..catalog.offsite.place import Place
from ..catalog.offsite.tags import SentCopy
from ..catalog.past.losses import highest_id
from ..errors import StatedbError
from ..health import probe
from ..hermes import homes
from ..hermes.store import Store, Wanted, make
from ..host import disk, files, mounts, records
from ..next_step import step
from ..sqlitefile.pages import SIDECARS
from ..text import counted, first_of, printable
from . import archived, user_home

FORMAT = 1
READY, MOVING, MOVED, DONE = "ready", "moving", "moved", "done"

_RECORD, _WORK = "rebuild.json", "work"
_PATIENCE = 120
_NAMES_SHOWN = 10


class _SinceTheFirstRelease(TypedDict, total=False):
    series: OwnSeries  # no machine has its name, so the first upload begins a series that continues the lost host's
    erased: dict[str, dict[str, float]]  # the record of erasures of each store
    notes: list[str]  # on the files, the cron jobs and the other databases


class Record(_SinceTheFirstRelease):
    format: int
    state: str
    host: str
    restore_from: str
    copy: str
    stores: dict[str, whole_home.BuiltStore]
    databases: list[str]
    set_aside: str  # a folder beside this record


def under_way(home: Store, host: str, restore_from: str | None) -> Record | None:
    """Returns the record of a rebuild that has begun to change the home, and is the one that is asked for again."""
    with home.account.acting():
        record = read(home)
        if not record or record["state"] == READY:
            return None
        is_the_same = (record["host"], record["restore_from"]) == (host, restore_from or "")
        is_there = all(files.size(os.path.join(home.folder, key)) for key in record["stores"])
    return record if record["state"] == MOVING or (is_the_same and is_there) else None


def read(home: Store) -> Record | None:
    with home.account.acting():
        return records.read(_path(home, _RECORD), Record, FORMAT)


def last_step_at(home: Store) -> float:
    with home.account.acting():
        return os.path.getmtime(_path(home, _RECORD))


def require_unused(home: Store) -> None:
    """A new install's settings and empty store can be set aside. Conversations, or what may be some, cannot."""
    with home.account.acting():
        if homes.hides_profiles(home.folder):
            raise _in_use(home, "its profiles cannot be listed")
        folders = homes.profiles(home.folder).values() if files.is_folder(home.folder) else []
    for folder in folders:
        store = make(folder, home.account, Wanted())
        with home.account.acting():
            has_rows = any(files.size(store.path + suffix) for suffix in ("", "-wal"))
            seen = probe.examine(store.path, probe.QUICK) if has_rows else None
        if seen and seen["last_message"]:
            raise _in_use(home, f"{store.path} has conversations")
        if seen and findings.verdict(seen["findings"]) not in (findings.HEALTHY, findings.NOT_WRITABLE):
            raise _in_use(home, f"{store.path} may have conversations ({seen['findings'][0]['message']})")
        # Snapshots outside the home have outlived it, and do not stand in the way.
        past = history(store)
        if past and highest_id(past) and mounts.is_within(past["copy"], home.folder):
            raise _in_use(home, f"{folder} has snapshots with conversations")


def fetch(home: Store, there: Place, chosen: whole_home.Chosen, last: SentCopy, restore_from: str | None) -> list[str]:
    """Readies the new home to be moved in. `last` is the lost host's last copy. Returns the lines for the operator."""
    with _locked(home) as fd:
        require_unused(home)
        there.restic.locks, work = [fd], _path(home, _WORK)
        with home.account.acting():
            files.remove(_path(home, _RECORD))
            outside.remove_tree(work)
            disk.require(home.folder, 0, "a rebuild")
            files.make_folder(work)
        try:
            made = whole_home.make(home, there, chosen, work)
            # An archive that cannot be had does not keep Hermes from coming back.
            made.notes.extend(f"WARNING: {each}" for each in fetch_all(home, there, last, made, work))
        except (StatedbError, OSError):
            with home.account.acting():
                outside.remove_tree(work)
            raise
        record: Record = {
            "format": FORMAT,
            "state": READY,
            "host": there.host,
            "restore_from": restore_from or "",
            "copy": chosen.copy.id,
            "stores": made.stores,
            "databases": made.databases,
            "notes": made.notes,
            "erased": made.erased,
            "set_aside": time.strftime("set-aside-%Y%m%d-%H%M%S", time.gmtime()),
            "series": {
                "format": formats.FORMAT,
                "repository": str(there),
                "id": last.source.series,
                "machine": "",
                "until": last.order,
                "continues": dict(last.source.continues),
            },
        }
        progress.report("flushing to the disk")
        os.sync()
        save(home, record)
    contents, missing = made.contents, [f"WARNING: the copy is not complete. {each}" for each in made.problems]
    followed = contents.get("followed", {}).items()
    links = first_of([f"{name} (to {to})" for name, to in followed if not rules.is_in_user_home(name)], _NAMES_SHOWN)
    notes = [printable(f"These were links, and what they led to is now in their place: {', '.join(links)}")]
    return [*missing, *(notes if links else []), *rules.as_warnings(rules.left_out(contents))]


def move_in(home: Store, stop: Callable[[], Callable[[], None]]) -> list[str]:
    """`stop` stops a Hermes that already runs on the empty home, and returns how to start it again.

    Returns the lines for the operator.
    """
    with _locked(home):
        record = read(home)
        if not record:
            raise StatedbError(f"Nothing has been fetched for {home.folder}. Run this again.", code="bad_usage")
        if record["state"] in (MOVED, DONE):
            return []
        start_again = stop()
        if record["state"] == READY:
            try:
                require_unused(home)
            except StatedbError:
                start_again()
                raise
            save(home, {**record, "state": MOVING})
        new, aside = _path(home, _WORK, whole_home.HOME), _path(home, record["set_aside"])
        with home.account.acting():
            put_in_place(new, home.folder, aside, [*record["stores"], *record["databases"]])
            has_set_aside = files.exists(aside)
        provided = user_home.put_back(home)
        provided += archived.put_back(home, record["stores"], _path(home, _WORK))
        for key in record.get("erased", {}).keys() & {*record["stores"], *record["databases"]}:
            store = home.sibling(os.path.normpath(os.path.join(home.folder, os.path.dirname(key))))
            moving.make_ready(store)
            erasures.add(store, record["erased"][key])
        if "series" in record:
            place.save_record(home, SERIES, record["series"])
        # Where the backups have outlived the home, they still have its files on record as lost.
        for key in record["stores"]:
            with suppress(StatedbError, OSError):
                setbacks.end_lost_home(home.sibling(os.path.normpath(os.path.join(home.folder, os.path.dirname(key)))))
        os.sync()
        save(home, {**record, "state": MOVED})
        with home.account.acting():
            outside.remove_tree(_path(home, _WORK))
    lines = [f"Rebuilt: {home.folder}, with its files and {counted(len(record['databases']), 'other databases')}."]
    for key, each in record["stores"].items():
        counts = ", ".join(counted(count, name) for name, count in each["counts"].items())
        lines.append(f"{key}: {counts}, as of {dates.text_of(each['moment'])}. Hermes wrote to it and searched it.")
        lines += each["notes"]
    lines += [*record.get("notes", ()), *provided]
    return [*lines, f"What was there before is in {aside}."] if has_set_aside else lines


def save(home: Store, record: Record) -> None:
    with home.account.acting():
        files.write_json(_path(home, _RECORD), record)


def put_in_place(new: str, home: str, aside: str, databases: Iterable[str]) -> None:
    """Moves all that the folder `new` has into the home, and what is in the way to `aside`. It can be done twice."""
    # SQLite would apply the sidecar of the empty database to the one that takes its place.
    for name in databases:
        # A folder that is a link is set aside itself, and what it leads to is left alone.
        folder = os.path.dirname(os.path.join(os.path.realpath(home), name))
        if files.exists(os.path.join(new, name), follow=False) and os.path.realpath(folder) == folder:
            for suffix in SIDECARS:
                set_aside(home, aside, name + suffix)
    _move(new, home, aside, "")


def _move(new: str, home: str, aside: str, inside: str) -> None:
    """Folders that both have are merged, so that the programs of the new install stay."""
    for name in (os.path.join(inside, each) for each in files.names_in(os.path.join(new, inside))):
        source, target = os.path.join(new, name), os.path.join(home, name)
        mode = os.lstat(source).st_mode
        if stat.S_ISDIR(mode):
            os.chmod(source, mode | stat.S_IRWXU)  # a folder that cannot be written cannot be moved either
        if stat.S_ISDIR(mode) and os.path.isdir(target) and not os.path.islink(target):
            _move(new, home, aside, name)
        else:
            set_aside(home, aside, name)
            _rename(source, target)
        if stat.S_ISDIR(mode):
            os.chmod(target, mode)


def set_aside(home: str, aside: str, name: str) -> None:
    source, target = os.path.join(home, name), os.path.join(aside, name)
    if files.exists(source, follow=False):
        files.make_folder(os.path.dirname(target))
        # Between two runs, a Hermes may have made the file again.
        while files.exists(target, follow=False):
            target += "~"
        _rename(source, target)


def _rename(source: str, target: str) -> None:
    """A folder of the home, such as models/, may be the mount point of another disk."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        below = [os.path.join(folder, name) for folder, _, names in os.walk(source) for name in names]
        disk.require(os.path.dirname(target), sum(os.lstat(each).st_size for each in (source, *below)), target)
        shutil.move(source, target)


def _path(home: Store, *names: str) -> str:
    return os.path.join(home.folder, homes.REBUILT, *names)


def _in_use(home: Store, reason: str) -> StatedbError:
    return StatedbError(
        f"{home.folder} is in use: {reason}. Nothing was changed.",
        step("To repair a store or go back to a copy, run {recover} or {restore}."),
        step("To rebuild all the same, stop Hermes and move the home away."),
        code="home_in_use",
    )


def _locked(home: Store) -> AbstractContextManager[int]:
    refusal = f"Another run is rebuilding {home.folder}. Wait for it, then run this again."
    return home.locked(_path(home), _PATIENCE, refusal)
