"""Takes a point of Hermes' own files. A file whose size and times are as before is not read."""

from __future__ import annotations

import os
import sqlite3
import time
from contextlib import closing, suppress
from typing import NamedTuple

from ... import findings
from ...catalog import checks, history, members
from ...catalog.files import setbacks, stamps
from ...catalog.files.formats import UNSAVED
from ...catalog.past import losses
from ...catalog.past.formats import Setback
from ...catalog.points import points
from ...catalog.unpack import unpack
from ...errors import NoSpace, StatedbError, explain
from ...hermes import own_files
from ...hermes.own_files import Found
from ...hermes.store import Store
from ...host import disk, files
from ...sqlitefile.pages import SIDECARS
from ...text import counted, printable
from .. import moving
from ..increments import take as increments
from ..increments.take import Increment
from . import table
from .table import PresentFiles

# Every file is read this often, even if its times have not changed.
_TRUST = 3600
_PATIENCE = 30


class FilesIncrement(Increment):
    left_out: list[str]


class _Update(NamedTuple):
    left_out: list[str]
    changed: list[str]
    new_setbacks: list[Setback]


def increment(store: Store) -> FilesIncrement:
    """Takes any store of the profile. A home that is gone gets no point, so its last one stays the last."""
    with store.account.acting():
        is_there = files.is_folder(store.folder)
    if not is_there:
        return {**increments.nothing(store.files, f"{store.folder} is gone, so no files were saved"), "left_out": []}
    moving.make_ready(store.main)
    own = store.files
    with store.locked(
        os.path.join(own.snapshots, ".taking"),
        _PATIENCE,
        f"Another run is saving the files of {store.folder}. Try again in a minute.",
    ):
        try:
            update, result = _take(own, anew=False)
            is_sound = result["verdict"] in (findings.HEALTHY, findings.UNKNOWN)
        except sqlite3.DatabaseError as error:
            if isinstance(explain(error), NoSpace):
                raise explain(error) from None
            is_sound = False
        if not is_sound:  # the table has nothing that the files or its backups do not have
            try:
                update, result = _take(own, anew=True)
            except sqlite3.Error as error:
                raise explain(error) from None
    if result["changed"]:
        checks.note(own, checks.last_increment(own), [])  # each file has its checksum
    told = " ".join(losses.advisory(each)["message"] for each in update.new_setbacks)
    line = f"saved the files of {store.folder} ({counted(len(update.changed), 'changes')})"
    summary = line if result["changed"] else f"no file of {store.folder} has changed since the last increment"
    return {**result, "went_back": told or None, "left_out": update.left_out, "summary": summary}


def _take(own: Store, *, anew: bool) -> tuple[_Update, Increment]:
    with own.account.acting():
        before, began = stamps.read(own), time.time()
        is_lost = anew or not files.size(own.path)
    found = _find(own)
    now = stamps.of(found)
    is_fresh = before and not is_lost and began // _TRUST == before["at"] // _TRUST
    limit = (before["at"] - files.TIME_GRAIN) * 1e9 if before else 0
    unchanged = {
        path
        for path, each in now.items()
        if is_fresh and before and each == before["files"].get(path) and each[4] < limit
    }
    if before and is_fresh and unchanged == before["files"].keys() == now.keys():
        return _Update(before["left_out"], [], []), increments.increment(own)
    if is_lost:
        _begin_at_the_last_point(own)
    update = _update(own, found, unchanged, before)
    with own.account.acting():
        folder = files.lasting_identity(own.folder)
        stamps.write(
            own, {"format": stamps.FORMAT, "at": began, "folder": folder, "files": now, "left_out": update.left_out}
        )
    return update, increments.increment(own)


def _find(own: Store) -> list[Found]:
    """In a container, a link that leads out of the home means another place than it does on the host."""
    known = members.with_backups(own)

    def find(follows_out: bool) -> list[Found]:
        with own.account.acting():
            return list(table.within_the_limit(own_files.find(own.folder, known, follows_out=follows_out)))

    found = find(False)
    return find(True) if any(each.leads_out for each in found) and not own.installation else found


def _update(own: Store, found: list[Found], unchanged: set[str], before: stamps.Stamps | None) -> _Update:
    last, lost = points(own, trusting=True).newest(), list[Setback]()
    lost_home = setbacks.of_the_home(own, before, stamps.of(found), last.source) if last else None
    with own.account.acting(), closing(PresentFiles(own.path, own.folder)) as present:
        entries = dict(present.entries)
        watched = {each: present.content(each) for each in filter(setbacks.is_watched, entries)}
        changed = present.update(found, unchanged)
        if last and changed:
            setbacks.settle(own, present.content, present.entries)
            lost += setbacks.of_changes(changed, watched.get, present.content, last.source)
        if lost_home:
            lost = setbacks.traced(lost_home, entries, present.entries)
        # This comes first, since the next point will no longer show the loss.
        for each in lost:
            history.record(each)
        present.commit()
        unsaved = (each for each in present.entries.values() if each.kind == UNSAVED)
        return _Update(sorted(printable(f"{each.path}: {each.problem}") for each in unsaved), changed, lost)


def _begin_at_the_last_point(own: Store) -> None:
    """The files are then compared with what they last were, so that a loss meanwhile is seen."""
    last = points(own).newest()
    with own.account.acting():
        for suffix in (*SIDECARS, ""):
            files.remove(own.path + suffix)
        if last:
            with suppress(StatedbError), disk.scratch(own.snapshots) as scratch:
                files.publish(unpack(last.source, scratch).path, own.path)
