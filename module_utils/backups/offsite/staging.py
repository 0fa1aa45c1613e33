"""Lays out databases for an upload: as a checked snapshot and increments if it has points, or else as a checked copy.

The layout is made for deduplication. A gzip file shares nothing with yesterday's, and search indexes change all over,
so the snapshot is unpacked and loses its search. Increments have a folder for each hour, so that restic need not store
the list of all of them again with each upload.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from ... import findings, progress
from ...catalog import archives
from ...catalog.files import setbacks
from ...catalog.history import history
from ...catalog.increments import chains
from ...catalog.increments.parts import ChainFile
from ...catalog.offsite import fetch, place
from ...catalog.offsite.formats import BASE, DAMAGED, StagedDatabase, StagedStore
from ...catalog.past.doubts import HELD
from ...catalog.points import Point, Points, points
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...errors import Busy, StatedbError, explain
from ...health import probe
from ...hermes import databases
from ...hermes.store import Store
from ...host import capture, disk, files
from ...next_step import step
from ...sqlitefile.pages import CONTENT
from ...writer import lean
from ...writer.blueprint import Unbuildable
from . import rules
from .withholding import Sieve

# A program that keeps its database locked does so for as long as it runs.
_PATIENCE = 3.0


class Copied(TypedDict):
    staged: dict[str, StagedDatabase]
    problems: list[str]
    left_out: list[str]


class Withheld(NamedTuple):
    """What must stay out of a table of files."""

    home: str = ""
    key: str = ""
    excluded: Sequence[str] = ()

    def fits(self, staged: StagedStore) -> bool:
        return staged.get("excluded", []) == list(self.excluded)


def stage_store(
    store: Store, top: str, before: StagedStore | None, withheld: Withheld, *, verify: bool
) -> StagedStore | None:
    """Brings the store's folder in `top` up to date. If the host has nothing newer that is good, `before` stays."""
    with store.account.acting():
        is_spoiled = before and verify and not fetch.is_intact(os.path.join(top, before["folder"]), before)
        if before and (is_spoiled or not withheld.fits(before)):
            shutil.rmtree(os.path.join(top, before["folder"]), ignore_errors=True)
            before = None
    present = points(store, trusting=True)
    point = present.newest()
    if not point or (before and point is not present.good[-1]):
        return before
    if earlier := _before_the_loss(store, present):
        return {**_stage(store, top, before, present, earlier, withheld), "is_of_lost_home": True}
    return _stage(store, top, before, present, point, withheld)


def _before_the_loss(store: Store, present: Points) -> Point | None:
    """The files of a deleted home are sent as they last were, as its conversations are."""
    source = setbacks.of_lost_home(store.main) if store.is_files else None
    unfolded = (one for each in present.good for one in each.unfolded()) if source else ()
    return next((each for each in unfolded if each.source == source and not each.gap), None)


def finish_chain(store: Store, top: str, before: StagedStore, withheld: Withheld) -> StagedStore:
    """If the chain that was being sent has ended, adds its last increments and what has been learnt of it since."""
    present = points(store, trusting=True)
    end = next((each for each in reversed(present.all) if each.chain and each.backup.sent_as == before["folder"]), None)
    if not end or end is present.all[-1] or end.gap or before.get("is_of_lost_home") or not withheld.fits(before):
        return before
    return _stage(store, top, before, present, end, withheld)


def _stage(
    store: Store, top: str, before: StagedStore | None, present: Points, point: Point, withheld: Withheld
) -> StagedStore:
    backup, manifest = point.backup, point.backup.manifest
    assert manifest
    with store.account.acting():
        status = files.status_of(store.path)
    folder = os.path.join(top, backup.sent_as)
    so_far = before.get("withheld", ()) if before and before["folder"] == backup.sent_as else ()
    sieve = Sieve(withheld.home, withheld.key, store.folder, withheld.excluded, so_far) if withheld.excluded else None
    if not before or before["folder"] != backup.sent_as:
        with store.scratch(store.work_dir or os.path.dirname(os.path.dirname(top))) as scratch:
            base = store.runtime.call(make_base, manifest, scratch, has_sessions=store.has_sessions)
            with store.account.acting():
                if sieve:
                    sieve.clear(base)
                shutil.rmtree(folder, ignore_errors=True)
                _bring(base, os.path.join(folder, BASE))
                checksum = files.sha256(os.path.join(folder, BASE))
    else:
        checksum = before["sha256"]
    held = [each["since"] for each in point.doubts if each["kind"] == HELD]
    first = next(each for each in present.all if each.backup is backup).unfolded()[0]
    if backup.chain:
        with store.account.acting(), chains.reading(backup.chain.snapshots):
            whole = backup.chain.links(backup.verified_at).whole
            if not whole or whole[-1].last < point.number:
                raise StatedbError(f"{backup.path} changed just now. Try again.", code="broken_chain")
            _copy_increments([each for each in whole if each.first <= point.number], folder, sieve)
    staged: StagedStore = {
        "folder": backup.sent_as,
        "sha256": checksum,
        "follows": manifest["sha256"],
        "since": manifests.taken_at(manifest),
        "until": min([point.until, *held]),
        "last": point.number,
        "counts": {**(before or manifest)["counts"], **point.counts},
        "mode": status.st_mode & 0o777 if status else before["mode"] if before else 0o600,
        "began": first.at,
        "ended": point.at,
        "state": point.state,
        "known": {**backup.known, "setbacks": []},
    }
    return {**staged, "excluded": list(withheld.excluded), "withheld": sorted(sieve.withheld)} if sieve else staged


def make_base(manifest: Manifest, scratch: str, *, has_sessions: bool) -> str:
    """Runs under Hermes' interpreter. Only a session store's search is known to follow from its rows."""
    if not manifests.is_intact(manifest):
        raise StatedbError(
            f"{manifest['snapshot']} does not match its checksum.", step("Run {snapshot}."), code="bad_checksum"
        )
    path, _ = archives.fetch(manifest["snapshot"], scratch)
    if manifest.get("search") == "none" or not has_sessions:
        return path
    try:
        lean.build(path, os.path.join(scratch, BASE), for_increments=True)
    except Unbuildable:
        return path
    return os.path.join(scratch, BASE)


def _copy_increments(whole: list[ChainFile], folder: str, sieve: Sieve | None) -> None:
    """The chain's files are folded as they age. Those that are here already stay as they are."""
    present = fetch.increments_in(folder)
    reached = present[-1].last if present else 0
    for part in (each for each in whole if each.last > reached):
        hour = time.strftime("%Y%m%d-%H", time.gmtime(part.taken_at))
        target = part._replace(path=os.path.join(folder, hour, os.path.basename(part.path)))
        if not sieve:
            _bring(part.path, target.path)
        elif not part.problem():
            sieve.copy(part, os.path.join(folder, BASE), os.path.dirname(target.path))
        if problem := (part if sieve else target).problem():
            files.remove(target.path)
            raise StatedbError(f"{problem}. Check this host's disk.", code="bad_checksum")
        for replaced in (each for each in present if part.first <= each.first <= part.last):
            files.remove(replaced.path)


def needs_a_plain_copy(database: Store, staged: StagedStore) -> bool:
    """Whether the live file may have rows that its last point lacks, as when it is damaged or gets no increments any
    more. One that was made anew must not take the place of the one that was lost."""
    past = history(database)
    with database.account.acting():
        statuses = (files.status_of(database.path + suffix) for suffix in CONTENT)
        if all(each.st_ctime < staged["until"] <= time.time() for each in statuses if each and each.st_size):
            return False
        return findings.verdict(probe.examine(database.path, probe.QUICK, past)["findings"]) != findings.WIPED


def stage_others(home: Store, top: str, before: Mapping[str, StagedDatabase], paths: Mapping[str, str]) -> Copied:
    """Brings the copies in `top` of the databases that go whole up to date. The `paths` are by their names."""
    with home.account.acting():
        kept = {name: before[name] for name in paths if name in before and fetch.holds(top, before[name])}
        same = {name for name in kept if kept[name]["stamp"] == _stamp(paths[name])}
    kept.update({name: {**kept[name], "at": time.time()} for name in same})
    changed = {name: path for name, path in paths.items() if name not in same}
    if not changed:
        return {"staged": kept, "problems": [], "left_out": []}
    progress.report("copying the other databases")
    with home.scratch(home.work_dir or place.folder_of(home)) as scratch:
        copied = home.runtime.call(copy_all, changed, list(kept), top, scratch)
    return {**copied, "staged": {**kept, **copied["staged"]}}


def copy_all(paths: dict[str, str], with_a_copy: list[str], top: str, scratch: str) -> Copied:
    """Runs under Hermes' interpreter. A database that fails its check keeps its last good copy."""
    result: Copied = {"staged": {}, "problems": [], "left_out": []}
    for name, path in paths.items():
        try:
            with disk.scratch(scratch) as folder:
                _copy(name, path, top, folder, result, has_a_copy=name in with_a_copy)
        except (StatedbError, OSError) as error:
            if files.may_exist(path):
                result["problems"].append(f"{rules.shown(name)} could not be copied. {explain(error)}")
    return result


def _copy(name: str, path: str, top: str, scratch: str, result: Copied, *, has_a_copy: bool) -> None:
    shown, at, stamp, mode = rules.shown(name), time.time(), _stamp(path), os.stat(path).st_mode & 0o777
    captured, whole = os.path.join(scratch, "captured.db"), os.path.join(scratch, "whole.db")
    disk.require(scratch, 2 * disk.database_size(path), f"a copy of {path}")
    was_locked, was_still = False, True
    try:
        capture.capture(path, captured, rescue=False, patience=_PATIENCE)
    except Busy:
        was_locked, was_still = True, capture.past_the_lock(path, captured)
    try:
        capture.whole_copy(captured, whole)
    except StatedbError:
        files.copy(captured, whole)  # the check says what is wrong with it
    # A file that was set aside because it is damaged would be a problem for ever.
    found = [] if databases.is_a_copy(os.path.basename(name)) else probe.examine_copy(captured)["findings"]
    fault = next((each["message"] for each in found if each["verdict"] == findings.DAMAGED), None)
    # Read past a lock, a sound database can look damaged.
    if was_locked and (fault or not was_still):
        result["left_out"].append(f"{shown}: perhaps its newest rows, since a program keeps it locked")
        stamp = ""
    elif fault:
        result["problems"].append(
            f"{shown} is damaged ({fault}), so it is kept as {shown}{DAMAGED}, beside any good copy."
        )
    checksum = files.sha256(whole)
    files.make_folder(top)
    if not files.try_rename(whole, os.path.join(top, checksum)):
        _bring(whole, os.path.join(top, checksum))
    kept_as = name + DAMAGED if fault and (has_a_copy or not was_locked) else name
    result["staged"][kept_as] = {"sha256": checksum, "stamp": stamp, "mode": mode, "at": at}


def _stamp(path: str) -> str:
    statuses = (files.status_of(path + suffix) for suffix in CONTENT)
    return " ".join(f"{each.st_ino}:{each.st_size}:{each.st_ctime_ns}" for each in statuses if each)


def _bring(source: str, target: str) -> None:
    files.make_folder(os.path.dirname(target))
    disk.require(os.path.dirname(target), files.size(source), "a copy to send off the host")
    files.copy_into_place(source, target)
