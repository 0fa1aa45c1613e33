"""Takes an increment: it decides whether the chain can go on, and begins a new one if it cannot."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from functools import cached_property
from typing import TypedDict

from ... import dates, findings
from ...catalog.increments import chains, parts
from ...catalog.increments.chains import Chain
from ...catalog.increments.formats import FORMAT, Head
from ...catalog.increments.replay import BrokenChain
from ...catalog.past import landmarks
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...errors import StatedbError, explain
from ...findings import DAMAGED, STALE_HANDLES, Finding, finding
from ...health import handles, probe
from ...hermes.store import Store
from ...host import disk, files, holders
from ...next_step import step
from ...quantities import size_text
from ...text import counted, first_of
from .. import moving
from ..snapshots import take as snapshots
from . import extend, folding
from .extend import Addition, Seen

# A sweep is made, and every checksum compared, this often even if no file's time has changed.
_TRUST = 3600
# Without a daily snapshot, a chain is ended after this long, so that its increments can expire.
_LONGEST_CHAIN = 2 * 86400
_PATIENCE = 30
_IDS_SHOWN = 10


class Increment(TypedDict):
    path: str
    verdict: str
    findings: list[Finding]
    changed: bool
    increment: str | None
    size: int
    written: int
    deleted: int
    snapshot: str | None
    certain_until: float | None
    altered: list[int]
    unaltered_at: str | None  # the time to restore, to get the earlier text of the `altered` messages
    went_back: str | None  # set once, if the store has lost rows that the last chain has
    broken: str | None  # why the last chain could not be followed, if a new one was begun for that reason
    postponed: str | None  # why upkeep that was due has to wait
    summary: str


class NoChain(StatedbError):
    """A chain could not be begun. That may have cost a snapshot's work, so a job does not try it every minute."""


def increment(
    store: Store, *, may_begin: bool = True, was_replaced: Callable[[float], bool] = lambda _: False
) -> Increment:
    """`may_begin` allows a new chain, for which a lean snapshot may have to be taken. `was_replaced` says whether an
    operator has put another store in place since some time, and so knows what it lacks."""
    run = _Tick(store, may_begin, was_replaced)
    run.found += handles.judge(holders.scan(store.path))
    with store.account.acting():
        if not files.size(store.path):
            run.found += probe.examine(store.path, probe.QUICK)["findings"]
            return run.result()
    moving.make_ready(store)
    # What goes to a deleted WAL is invisible here, so the file would seem to have stood still.
    if not any(each["verdict"] == STALE_HANDLES for each in run.found):
        try:
            with chains.writing(store, run.folder, _PATIENCE):
                run.take()
        except sqlite3.Error as error:  # from the hashes, as when the disk fills up
            raise explain(error) from None
    return run.result()


def on_alterations(result: Increment) -> str:
    ids = ", ".join(first_of(list(map(str, result["altered"])), _IDS_SHOWN))
    what = f"Message {ids} has" if len(result["altered"]) == 1 else f"Messages {ids} have"
    return f"{what} changed after being stored. That may be an edit by Hermes, or damage. Both versions are kept."


def to_get_earlier_text(store: Store, result: Increment) -> list[str]:
    """Returns the arguments of the statedb command that writes the store as it was before the alterations."""
    at, folder = str(result["unaltered_at"]), store.snapshots
    output = os.path.join(folder, f"{os.path.basename(store.path)}.before-{at[:19].replace(':', '')}")
    return ["restore", store.path, "--dest", folder, "--at", at, "--output", output]


class _Tick:
    def __init__(self, store: Store, may_begin: bool, was_replaced: Callable[[float], bool]) -> None:
        self._was_replaced = was_replaced
        self._store, self._may_begin, self.folder = store, may_begin, store.snapshots
        self.found: list[Finding] = []
        self._went_back: str | None = None
        self._done: list[Addition] = []
        self._chain: Chain | None = None
        self._altered: list[int] = []
        self._unaltered_at: float | None = None
        self._postponed: str | None = None
        self._broken: str | None = None

    def take(self) -> None:
        with self._store.account.acting():
            known = [each for each in chains.of(self._store.path, self.folder) if each.store or each.is_too_new]
        previous = known[-1] if known else None
        if previous and previous.is_too_new:
            raise StatedbError(f"{previous.folder} is of a later release of statedb. Use that.", code="record_too_new")
        goes_on = bool(previous and self._go_on(previous))
        if not goes_on:
            self._begin(previous)
        try:
            if previous and goes_on and self._may_begin and not self._is_damaged and self._is_due_to_end(previous):
                self._begin(previous)
            with self._store.account.acting():
                for chain in known[-2:]:
                    folding.fold(chain)
        except (StatedbError, OSError) as error:
            # The increment is stored, and what it found must be told.
            self._postponed = f"The increments could not be folded or given a new chain. {explain(error)}"

    def result(self) -> Increment:
        stored = [each for each in self._done if each.path]
        with self._store.account.acting():
            size = sum(disk.file_size(each.path or "") for each in stored)
        head = self._chain.head if self._chain else None
        result: Increment = {
            "path": self._store.path,
            "verdict": findings.verdict(self.found),
            "findings": findings.ranked(self.found),
            "changed": bool(stored),
            "increment": stored[-1].path if stored else None,
            "size": size,
            "written": max((each.rows["written"] for each in stored), default=0),
            "deleted": max((each.rows["deleted"] for each in stored), default=0),
            "snapshot": self._chain.snapshot if self._chain else None,
            "certain_until": (head["certain_until"] or None) if head else None,
            "altered": self._altered,
            "unaltered_at": dates.exactly(self._unaltered_at) if self._altered and self._unaltered_at else None,
            "went_back": self._went_back,
            "broken": self._broken if self._done else None,
            "postponed": self._postponed,
            "summary": "",
        }
        return {**result, "summary": _summary(result)}

    @property
    def _is_damaged(self) -> bool:
        return any(each["verdict"] != findings.UNKNOWN for each in self.found)

    @cached_property
    def _snapshots(self) -> list[Manifest]:
        with self._store.account.acting():
            return list(filter(manifests.is_good, manifests.read_all(self.folder, self._store.path)))

    def _go_on(self, chain: Chain) -> bool:
        """Returns False if the chain is at its end."""
        head, now = chain.head, parts.now()
        if not head:
            return False
        is_fresh = 0 <= now - head["swept_at"] < _TRUST and now // _TRUST == head["verified_at"] // _TRUST
        with self._store.account.acting():
            links = chain.links(head["verified_at"] if is_fresh else 0)
            if links.gaps:
                self._broken = links.gaps[0].reason
                return False
            head["verified_at"], last = now, links.whole[-1].last if links.whole else 0
            if is_fresh and last == head["last"] and head["stamp"] and head["stamp"] == extend.stamp(self._store.path):
                chain.save({**head, "certain_until": now})
                self._chain = chain
                return True
            hashes = chain.path(chains.HASHES)
            has_hashes = last == head["last"] and files.exists(hashes) and files.sha256(hashes) == head["hashes_sha256"]
        if not has_hashes and not self._hash_again(chain, last):
            return False
        return self._extend(chain, tell=True)

    def _hash_again(self, chain: Chain, last: int) -> bool:
        assert chain.head
        try:
            with self._store.scratch(self._store.work_dir or os.path.dirname(chain.folder)) as scratch:
                hashed, _ = self._store.runtime.call(extend.hash_all, chain.snapshot, chain.folder, scratch)
                with self._store.account.acting():
                    chain.save({**chain.head, "last": last, "hashes_sha256": _keep(hashed, chain), "stamp": None})
        except StatedbError as error:
            if error.code != BrokenChain.code:
                raise
            self._broken = f"the increments in {chain.folder} do not fit together"
            return False
        return True

    def _extend(self, chain: Chain, *, tell: bool) -> bool:
        assert chain.head
        before, history = chain.head["certain_until"], manifests.history(self._store)
        with self._store.account.acting():
            done = extend.extend(chain, chain.head, self._store.path, history)
        if not (done.seen.was_swept or done.seen.findings):
            return False
        self._chain = chain
        self._done.append(done)
        self.found += done.seen.findings
        if tell and done.altered:
            self._altered = done.altered
            self._unaltered_at = before or (manifests.taken_at(chain.manifest) if chain.manifest else None)
        return True

    def _is_due_to_end(self, chain: Chain) -> bool:
        assert chain.head and chain.manifest
        started_at, highest = _start_of(chain), chain.head["landmarks"]["highest_id"]
        newer = (each for each in self._snapshots if manifests.taken_at(each) > started_at)
        # A wipe is noticed by comparing the store with a snapshot, which takes one that has messages.
        is_too_early = bool(highest) and not manifests.highest_id(chain.manifest)
        is_old = time.time() - started_at > _LONGEST_CHAIN
        return is_too_early or is_old or any(each["kind"] == manifests.FULL for each in newer)

    def _begin(self, previous: Chain | None) -> None:
        store, head = self._store, previous.head if previous else None
        since = _start_of(previous) if previous else 0
        fresh = [each for each in self._snapshots if manifests.taken_at(each) > since]
        with store.account.acting():
            asked = [*map(manifests.landmarks, fresh), *([head["landmarks"]] if head else [])]
            seen = extend.look(store.path, manifests.history(store), asked)
            start = _best_start(fresh, seen)
        self.found += seen.findings
        if seen.findings:
            return
        if previous and head and not seen.follows(head["landmarks"]) and not self._was_replaced(head["certain_until"]):
            self._note_setback(previous, head)
        if not self._may_begin:
            raise NoChain("No chain of increments could be begun a short while ago. Try again later.", code="no_copy")
        try:
            chain = (start and self._chain_on(start, seen)) or self._chain_on_a_new_snapshot(seen)
        except (StatedbError, OSError) as error:
            failure = explain(error)
            if failure.code != snapshots.Unsound.code:
                raise NoChain(failure.cause, *failure.steps, code=failure.code) from None
            self.found.append(finding(DAMAGED, "snapshot", str(failure).rstrip("."), code=failure.code))
            return
        # After an operation, a message under an old id may rightly be another.
        if not self._extend(chain, tell=not previous):
            raise StatedbError(f"{store.path} was replaced or migrated just now. Try again.", code="store_changed")
        with store.account.acting():
            if previous:
                files.remove(previous.path(chains.HASHES))

    def _note_setback(self, chain: Chain, head: Head) -> None:
        """The chain may be the only copy of what the store has lost, so it is kept out of rotation."""
        with self._store.account.acting():
            if head["certain_until"]:
                chain.save({**head, "went_back": True})
                self._went_back = chains.setback(chain)["message"]

    def _chain_on_a_new_snapshot(self, seen: Seen) -> Chain:
        store = self._store
        history, stale = manifests.history(store), snapshots.stale_handles(store)
        taken = store.runtime.call(snapshots.take, store.path, self.folder, False, manifests.LEAN, history, stale)
        if taken.get("suspect"):
            raise StatedbError(f"{taken['suspect']}.", step("Run {recover}."), code="recover_first")
        chain = self._chain_on(taken, seen, is_ours=True, owns_it=taken["changed"])
        assert chain
        return chain

    def _chain_on(self, start: Manifest, seen: Seen, *, is_ours: bool = False, owns_it: bool = False) -> Chain | None:
        """Returns None if the snapshot has other definitions than the store. One that `is_ours` was taken just now."""
        store = self._store
        with store.scratch(store.work_dir or os.path.join(self.folder, chains.FOLDER)) as scratch:
            hashed, definitions = store.runtime.call(extend.hash_all, start["snapshot"], None, scratch)
            compared = 1 if start.get("search") == "none" else 2
            if not is_ours and definitions.split()[:compared] != seen.definitions.split()[:compared]:
                return None
            with store.account.acting():
                chain, now = Chain(chains.new_folder(start["snapshot"])), parts.now()
                files.make_folder(chain.folder)
                chain.save(
                    {
                        "format": FORMAT,
                        "store": store.path,
                        "snapshot_sha256": start["sha256"],
                        "owns_snapshot": owns_it,
                        "started_at": now,
                        "inode": seen.inode,
                        "definitions": seen.definitions,
                        "landmarks": landmarks.kept(seen.landmarks),
                        "last": 0,
                        "certain_until": 0,
                        "stamp": None,
                        "swept_at": 0,
                        "verified_at": now,
                        "hashes_sha256": _keep(hashed, chain),
                        "before_alterations": [],
                        "went_back": False,
                    }
                )
        return chain


def _start_of(chain: Chain) -> float:
    """After the clock was set back, a chain's own snapshot must not seem newer than the chain."""
    taken_at = manifests.taken_at(chain.manifest) if chain.manifest else 0
    return max(chain.head["started_at"], taken_at) if chain.head else 0


def _best_start(among: list[Manifest], seen: Seen) -> Manifest | None:
    """Prefers a full snapshot of the last days, which is kept for a week anyway."""
    has_messages = bool(seen.landmarks["highest_id"])
    fitting = [
        each
        for each in among
        if seen.follows(manifests.landmarks(each)) and bool(manifests.highest_id(each)) == has_messages
    ]
    recent = [each for each in fitting if time.time() - manifests.taken_at(each) < _LONGEST_CHAIN]
    return manifests.newest(recent, manifests.FULL) or manifests.newest(fitting)


def _keep(hashed: str, chain: Chain) -> str:
    """Copies the hashes into the chain, since the work folder may be on another disk. Returns their checksum."""
    disk.require(chain.folder, files.size(hashed), "an increment")
    files.copy(hashed, chain.path(chains.HASHES))
    return files.sha256(hashed)


def _summary(result: Increment) -> str:
    if result["increment"]:
        rows = f"{counted(result['written'], 'rows')} written, {result['deleted']:,} deleted"
        line = f"wrote {result['increment']} ({rows}, {size_text(result['size'])})"
    elif result["verdict"] in (findings.HEALTHY, findings.UNKNOWN) and result["certain_until"]:
        line = f"no row of {result['path']} has changed since the last increment"
    else:
        line = f"no increment of {result['path']} was taken"
    return line if result["verdict"] == findings.HEALTHY else f"{result['verdict']}: {line}"
