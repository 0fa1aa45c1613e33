"""Tests that snapshots and increments can be restored: it restores them into scratch space, and runs Hermes there."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TypedDict

from ..catalog.increments import replay
from ..catalog.offsite import fetch, place
from ..catalog.points import Point, in_folders, points
from ..catalog.snapshots import manifests
from ..catalog.sources import INCREMENTS, OFFSITE
from ..catalog.unpack import unpack
from ..errors import StatedbError, explain
from ..hermes import runtime, selftest
from ..hermes.store import Store
from ..hermes.tables import MESSAGES, SESSIONS
from ..host import disk
from ..next_step import step
from ..quantities import duration_text
from ..salvage import recover
from ..text import counted
from .offsite import whole_home

_TAKE_ANOTHER = step("Run {health}, then {snapshot}.")


class Drill(TypedDict):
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
    """Test the newest good snapshot of each kind, the newest increments, and the newest copy off the host. No files
    are left behind."""
    with store.account.acting():
        present = (
            in_folders([store.snapshots], store.path, store.account.acting) if store.wanted.dest else points(store)
        )
    newest = {each.kind: each for each in present.good}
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
    if store.offsite:
        drills.append(_off_the_host(store))
    return {
        "drills": drills,
        "passed": not any(each["problem"] for each in drills),
        "summary": list(map(_line, drills)),
    }


def _of_point(store: Store, point: Point) -> Drill:
    counts = {} if point.chain and point.gap else point.counts

    def work() -> None:
        if point.gap and point.chain:
            raise replay.BrokenChain("The chain", point.gap.reason)
        if point.gap:
            retake = step("Run {snapshot}, and check this host's disk.")
            raise StatedbError("It does not match its checksum.", retake, code="bad_checksum")
        is_a_store = point.snapshot and point.backup.has_search
        store.runtime.call(
            restore_and_try, point.source, counts, os.path.dirname(point.backup.path), must_be_built=not is_a_store
        )

    return _drill(work, point.backup.source, point.kind, counts, point.until)


def _off_the_host(store: Store) -> Drill:
    """The store at the top of a home stands for the home: its drill fetches the files and other databases too."""
    key = place.key_of(store)
    try:
        there, copies = place.listed(store)
        if not copies or key not in copies[-1].stores:
            raise StatedbError(f"{there} has none of this store.", step("Run {backup}."), code="no_copy")
    except (StatedbError, OSError) as error:
        name, problem = "the copy off the host", str(explain(error))
        return Drill(snapshot=name, kind=OFFSITE, counts={}, age_seconds=0, seconds=0, problem=problem)
    copy, span = copies[-1], copies[-1].stores[key]

    def work() -> None:
        with store.scratch() as scratch:
            if place.home_of(store) is store:
                chosen = whole_home.Chosen(copy, {key: fetch.Offer(copy, span.until)}, fetch.FOREVER)
                problems = whole_home.make(store, there, chosen, scratch)[0]["problems"]
            else:
                staged, problems = fetch.one_store(store, there, copy, scratch), []
                store.runtime.call(whole_home.build_store, scratch, scratch, staged, fetch.FOREVER, key)
        if problems:
            raise StatedbError(f"It is not complete. {' '.join(problems)}", code="offsite_incomplete")

    counts = {SESSIONS: span.sessions, MESSAGES: span.messages}
    return _drill(work, f"{there} {copy.id[:8]}", OFFSITE, counts, span.until)


def _drill(work: Callable[[], None], name: str, kind: str, counts: dict[str, int], taken_at: float) -> Drill:
    began, problem = time.monotonic(), None
    try:
        work()
    except (StatedbError, OSError) as error:
        problem = str(explain(error))
    return {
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
        if must_be_built:
            report = recover.build([source], [], scratch)
            # The checksum matches, so an odd value is not damage and `complete` is ignored. Hermes counts the rows.
            if not report["verified"]:
                raise StatedbError(
                    f"It cannot be made into a store: {' '.join(report['problems'])}.",
                    _TAKE_ANOTHER,
                    code="not_verified",
                )
            path = os.path.join(scratch, recover.BUILT)
        else:
            path = unpack(source, scratch).path
        hermes = runtime.here()
        problem = hermes.in_home(scratch).call(selftest.read_and_search, path=path, counts=counts)
        problem = problem or hermes.in_home(scratch).call(selftest.write_and_search, path=path)["problem"]
    if problem:
        raise StatedbError(f"{problem}.", _TAKE_ANOTHER, code="not_verified")


def _line(result: Drill) -> str:
    head = f"{result['snapshot']} ({result['kind']}, {duration_text(result['age_seconds'])} old)"
    if result["problem"]:
        return f"FAILED: {head}. {result['problem']}"
    counts = ", ".join(counted(count, name) for name, count in result["counts"].items())
    return f"passed: {head}: Hermes opened it with {counts}, searched it and wrote to it, in {result['seconds']} s"
