"""Tests that snapshots and increments can be restored: it restores them into scratch space, and runs Hermes there."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import partial
from typing import TypedDict

from ..catalog import members
from ..catalog.archived import shelf
from ..catalog.choice import Choice
from ..catalog.files.states import FILE, FilesState
from ..catalog.increments import replay
from ..catalog.listing import ARCHIVE
from ..catalog.offsite import fetch, place
from ..catalog.points import Point, in_folders, points
from ..catalog.snapshots import manifests
from ..catalog.sources import INCREMENTS, OFFSITE
from ..catalog.unpack import unpack
from ..errors import StatedbError, explain
from ..hermes import homes, runtime, selftest
from ..hermes.store import Store
from ..hermes.tables import MESSAGES, SESSIONS
from ..host import disk
from ..next_step import step
from ..quantities import duration_text
from ..salvage import recover
from ..salvage.options import Options
from ..text import counted, first_of, printable
from .offsite import archived, whole_home

_TAKE_ANOTHER = step("Run {health}, then {snapshot}.")
_NAMES_SHOWN = 8
_ARCHIVES = "the archives"


class Drill(TypedDict):
    database: str  # its path within the profile
    snapshot: str
    kind: str
    counts: dict[str, int]
    age_seconds: int
    seconds: float
    problem: str | None


class Drills(TypedDict):
    drills: list[Drill]
    passed: bool
    summary: list[str]


def drill(store: Store) -> Drills:
    """Test the newest good snapshot of each kind, the newest increments, and the newest copy off the host. With a
    session store, also test its archives, and the newest point of its profile's files and other databases. No files are
    left behind."""
    with store.account.acting():
        present = (
            in_folders([store.snapshots], store.path, store.account.acting) if store.wanted.dest else points(store)
        )
    newest = {each.kind: each for each in present.good}
    others = (store.files, *members.databases(store, search=False)) if store.has_sessions else ()
    of_others = [(each, point) for each in others for point in points(each).good[-1:]]
    if not (newest or store.offsite):
        raise StatedbError(
            f"{store.snapshots} holds no good snapshot of {store.path}.",
            step("Run {snapshot} or {watchdogs}.", otherwise=step("Run {snapshot}.")),
            code="no_copy",
        )
    if not store.runtime.is_hermes:
        raise StatedbError(
            "Hermes' interpreter was not found, and a drill proves nothing without it.",
            step("Name it with {hermes_python}."),
            code="no_interpreter",
        )
    drills = [_of_point(store, newest[kind]) for kind in (manifests.FULL, manifests.LEAN, INCREMENTS) if kind in newest]
    drills += _of_archives(store)
    drills += [_of_point(each, point) for each, point in of_others]
    if store.offsite:
        drills.append(_off_the_host(store))
    return {"drills": drills, "passed": not any(each["problem"] for each in drills), "summary": _lines(store, drills)}


def _of_point(store: Store, point: Point) -> Drill:
    counts = {} if point.chain and point.gap else point.counts

    def work() -> None:
        if point.gap and point.chain:
            raise replay.BrokenChain("The chain", point.gap.reason)
        if point.gap:
            retake = step("Run {snapshot}, and check this host's disk.")
            raise StatedbError("It does not match its checksum.", retake, code="bad_checksum")
        folder = os.path.dirname(point.backup.path)
        if store.is_files:
            store.runtime.call(read_every_file, point.source, folder)
        elif not store.has_sessions:
            store.runtime.call(restore_and_verify, point.source, folder)
        else:
            is_a_store = point.snapshot and point.backup.has_search
            store.runtime.call(restore_and_try, point.source, counts, folder, must_be_built=not is_a_store)

    return _drill(store, work, point.backup.source, point.kind, counts, point.until)


def _of_archives(store: Store) -> list[Drill]:
    """Each was read back when it was made, so its checksum vouches for it. Hermes tries only the newest."""
    with store.account.acting():
        is_named = store.wanted.dest and store.has_sessions
        present = shelf.in_folders([store.snapshots], store.path) if is_named else shelf.of(store)
        problems = list(present.problems())
    if problems:
        return [_failed(store, _ARCHIVES, ARCHIVE, shelf.refusal("; ".join(problems)))]
    drills = []
    for newest in [each for each in present.all if each.record["conversations"]][-1:]:
        counts = {name: newest.record["counts"].get(name, 0) for name in (SESSIONS, MESSAGES)}
        work = partial(store.runtime.call, restore_and_try, newest.path, counts, newest.snapshots, must_be_built=True)
        drills.append(_drill(store, work, newest.path, ARCHIVE, counts, newest.record["archived_at"]))
    return drills


def _failed(store: Store, name: str, kind: str, error: Exception) -> Drill:
    return {**_drill(store, bool, name, kind, {}, time.time()), "problem": str(explain(error))}


def _off_the_host(store: Store) -> Drill:
    """A session store stands for its profile. At the top of a home, its drill fetches the rest of the home too."""
    key = place.key_of(store)
    try:
        there, copies = place.listed(store)
        if not copies or key not in copies[-1].stores:
            raise StatedbError(f"{there} has none of this store.", step("Run {backup}."), code="no_copy")
    except (StatedbError, OSError) as error:
        return _failed(store, "the copy off the host", OFFSITE, error)
    copy, span = copies[-1], copies[-1].stores[key]
    keys = place.keys_beside(key, copy.stores) if store.has_sessions else [key]
    chosen = whole_home.Chosen(copy, {each: fetch.Offer(copy, copy.stores[each].until) for each in keys}, fetch.FOREVER)

    def work() -> None:
        make = whole_home.make if place.home_of(store) is store else whole_home.make_only_points
        with store.scratch() as scratch:
            made = make(store, there, chosen, scratch)
            problems = [*made.problems, *archived.fetch_all(store, there, copy, made, scratch)]
        if problems:
            raise StatedbError(f"It is not complete. {' '.join(problems)}", code="offsite_incomplete")

    counts = {SESSIONS: span.sessions, MESSAGES: span.messages} if store.has_sessions else {}
    return _drill(store, work, f"{there} {copy.id[:8]}", OFFSITE, counts, span.until)


def _drill(
    store: Store, work: Callable[[], object], name: str, kind: str, counts: dict[str, int], taken_at: float
) -> Drill:
    began, problem = time.monotonic(), None
    try:
        work()
    except (StatedbError, OSError) as error:
        problem = str(explain(error))
    return {
        "database": store.name,
        "snapshot": name,
        "kind": kind,
        "counts": counts,
        "age_seconds": max(0, round(time.time() - taken_at)),
        "seconds": round(time.monotonic() - began, 1),
        "problem": problem,
    }


def restore_and_try(source: str, counts: dict[str, int], folder: str, *, must_be_built: bool) -> None:
    """Runs as the Hermes user, under Hermes' interpreter. By default it works in `folder`."""
    with disk.scratch(disk.work_folder(os.path.join(folder, ""))) as scratch:
        path = _build(source, scratch) if must_be_built else unpack(source, scratch).path
        hermes = runtime.here()
        problem = hermes.in_home(scratch).call(selftest.read_and_search, path=path, counts=counts)
        problem = problem or hermes.in_home(scratch).call(selftest.write_and_search, path=path)["problem"]
    if problem:
        raise StatedbError(f"{problem}.", _TAKE_ANOTHER, code="not_verified")


def restore_and_verify(source: str, folder: str) -> None:
    with disk.scratch(disk.work_folder(os.path.join(folder, ""))) as scratch:
        _build(source, scratch)


def read_every_file(source: str, folder: str) -> None:
    with disk.scratch(disk.work_folder(os.path.join(folder, ""))) as scratch:
        state = FilesState(unpack(source, scratch).path, Choice(source))
        for entry in (each for each in state.entries() if each.kind == FILE):
            state.read(entry)


def _build(source: str, scratch: str) -> str:
    report = recover.build([source], [], scratch, options=Options(is_sound=True))
    # The checksum matches, so an odd value is not damage and `complete` is ignored.
    if not report["verified"]:
        raise StatedbError(
            f"It cannot be made into a store: {' '.join(report['problems'])}.", _TAKE_ANOTHER, code="not_verified"
        )
    return os.path.join(scratch, recover.BUILT)


def _lines(store: Store, drills: list[Drill]) -> list[str]:
    """The others share one line, unless they have failed."""
    brief = [each for each in drills if each["database"] != store.name and not each["problem"]]
    lines = [_line(each) for each in drills if each not in brief]
    names = ", ".join(first_of([_named(each) for each in brief], _NAMES_SHOWN))
    return [printable(f"passed: the newest point of {names}"), *lines] if brief else lines


def _named(result: Drill) -> str:
    return "Hermes' own files" if result["database"] == homes.FILES else result["database"]


def _line(result: Drill) -> str:
    has_sessions = result["database"] == homes.STORE
    head = result["snapshot"]
    if head != _ARCHIVES:
        head += f" ({result['kind']}, {duration_text(result['age_seconds'])} old)"
    head = head if has_sessions else printable(f"{_named(result)}, from {head}")
    if result["problem"]:
        return f"FAILED: {head}. {result['problem']}"
    if not has_sessions:
        return f"passed: {head}: it was restored and verified, in {result['seconds']} s"
    counts = ", ".join(counted(count, name) for name, count in result["counts"].items()) or "no messages"
    return f"passed: {head}: Hermes opened it with {counts}, searched it and wrote to it, in {result['seconds']} s"
