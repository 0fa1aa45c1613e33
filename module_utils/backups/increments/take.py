"""Takes an increment: it decides whether the chain can go on, and begins a new one if it cannot."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from typing import TypedDict

from ... import dates, findings
from ...catalog import checks, history, known, members, verdicts
from ...catalog.increments import chains, parts
from ...catalog.increments.chains import Chain
from ...catalog.increments.formats import FORMAT
from ...catalog.increments.replay import BrokenChain
from ...catalog.past import doubts, landmarks, losses
from ...catalog.past.formats import Setback
from ...catalog.past.losses import History
from ...catalog.points import Point, Points, newest, points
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
TRUST = 3600
# Without a daily snapshot, a chain is ended after this long, so that its increments can expire.
_LONGEST_CHAIN = 2 * 86400
_LONGEST_OF_FILES, _LARGEST_OF_FILES = 7 * 86400, 500_000_000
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
    went_back: str | None  # set once, if the store has lost many rows that the last point has
    broken: str | None  # why the last chain could not be followed, if a new one was begun for that reason
    postponed: str | None  # why upkeep that was due has to wait
    summary: str


class NoChain(StatedbError):
    """A chain could not be begun. That may have cost a snapshot's work, so a job does not try it every minute."""


def increment(store: Store, *, may_begin: bool = True, was_installed: Callable[[], bool] = bool) -> Increment:
    """`may_begin` allows a new chain, for which a lean snapshot may have to be taken. `was_installed` says whether an
    operator has put the store's file in place, and so knows what it lacks."""
    run = _Tick(store, may_begin, was_installed)
    run.found += [] if store.is_files else handles.judge(holders.scan(store.path))
    with store.account.acting():
        if not (is_there := files.size(store.path)):
            run.found += probe.examine(store.path, probe.QUICK)["findings"]
    if is_there:
        moving.make_ready(store)
    # What goes to a deleted WAL is invisible here, so the file would seem to have stood still.
    if is_there and not any(each["verdict"] == STALE_HANDLES for each in run.found):
        try:
            with chains.writing(store, run.folder, _PATIENCE):
                run.take()
        except sqlite3.Error as error:  # from the hashes, as when the disk fills up
            raise explain(error) from None
    if store.parent and findings.verdict(run.found) == findings.WIPED and (past := history.history(store)):
        history.note_wipe(store, past)
    verdicts.note(store, run.found)
    return run.result()


def nothing(store: Store, why: str) -> Increment:
    return {**_Tick(store, False, bool).result(), "summary": why}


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
    def __init__(self, store: Store, may_begin: bool, was_installed: Callable[[], bool]) -> None:
        self._was_installed = was_installed
        self._store, self._may_begin, self.folder = store, may_begin, store.snapshots
        self.found: list[Finding] = []
        self._present = Points([], [], [])
        self._went_back: str | None = None
        self._done: list[Addition] = []
        self._chain: Chain | None = None
        self._altered: list[int] = []
        self._unaltered_at: float | None = None
        self._postponed: str | None = None
        self._broken: str | None = None

    def take(self) -> None:
        self._present = points(self._store)
        ours = [
            each.chain for each in self._present.chains if each.chain and (each.chain.store or each.chain.is_too_new)
        ]
        previous = ours[-1] if ours else None
        if previous and previous.is_too_new:
            raise StatedbError(f"{previous.folder} is of a later release of statedb. Use that.", code="record_too_new")
        if self._present.hides_chains:
            raise StatedbError(self._present.unread[-1], code="record_unreadable")
        is_new = members.was_given_up(self._store)
        goes_on = bool(previous and not is_new and self._go_on(previous))
        if not goes_on:
            self._begin(previous)
        if is_new and self._chain:
            members.take_up(self._store)
        try:
            if previous and goes_on and self._may_begin and not self._is_damaged and self._is_due_to_end(previous):
                self._begin(previous)
            with self._store.account.acting():
                for chain in (each for each in ours[-2:] if each.snapshots == self.folder):
                    folding.fold(chain)
            if any(each.path for each in self._done) and history.open_setbacks(self._present):
                history.settle(self._store)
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

    def _snapshots_since(self, chain: Chain | None) -> list[Point]:
        """Returns the good ones in this folder that were taken after the chain began."""
        row = self._present.good
        began = next((at for at, each in enumerate(row) if chain and each.chain is chain), 0)
        return [each for each in row[began:] if each.snapshot and os.path.dirname(each.source) == self.folder]

    def _go_on(self, chain: Chain) -> bool:
        """Returns False if the chain is at its end."""
        head, now = chain.head, parts.now()
        if not (head and chain.is_in_sequence and chain.snapshots == self.folder):
            return False
        if any(known.is_unread(each.known) for each in self._present.backups if each.chain is chain):
            return False
        is_fresh = 0 <= now - head["swept_at"] < TRUST and now // TRUST == head["verified_at"] // TRUST
        with self._store.account.acting():
            links = chain.links(head["verified_at"] if is_fresh else 0)
            if links.gaps:
                self._broken = links.gaps[0].reason
                return False
            head["verified_at"], last = now, links.whole[-1].last if links.whole else 0
            is_unwritten = head["stamp"] and head["stamp"] == extend.stamp(self._store.path)
            if is_fresh and last == head["last"] and is_unwritten and not self._is_overtaken(chain):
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
                    seen, kept = history.past_the_head(chain.head["landmarks"], chain), _keep(hashed, chain)
                    chain.save({**chain.head, "last": last, "landmarks": seen, "hashes_sha256": kept, "stamp": None})
        except StatedbError as error:
            if error.code != BrokenChain.code:
                raise
            self._broken = f"the increments in {chain.folder} do not fit together"
            return False
        return True

    def _extend(self, chain: Chain, *, tell: bool) -> bool:
        assert chain.head
        before, past = chain.head["certain_until"], history.history(self._store)

        def on_record(done: Addition) -> None:
            self._note_setback(done.seen, past)
            if tell and done.doubts:
                with known.editing(chain.source()) as record:
                    record["doubts"] += [each for each in done.doubts if each not in record["doubts"]]

        with self._store.account.acting():
            done = extend.extend(chain, self._store.path, past, on_record, insist=self._is_overtaken(chain))
        if not (done.seen.was_swept or done.seen.findings):
            return False
        self._chain = chain
        self._done.append(done)
        self.found += done.seen.findings
        if tell and done.altered:
            self._altered = done.altered
            self._unaltered_at = before or (manifests.taken_at(chain.manifest) if chain.manifest else None)
        return True

    def _is_overtaken(self, chain: Chain) -> bool:
        """After a snapshot, the chain needs an increment to be the last word again, even if no row has changed."""
        return any(each.chain is not chain for each in self._present.all[-1:])

    def _is_due_to_end(self, chain: Chain) -> bool:
        assert chain.head
        age = abs(time.time() - chain.head["started_at"])
        is_old = age > _LONGEST_CHAIN
        if self._store.is_files:  # a new chain stores the unchanged files again
            with self._store.account.acting():
                is_old = chain.head["last"] > 1 and (age > _LONGEST_OF_FILES or chain.size > _LARGEST_OF_FILES)
        return is_old or any(each.kind == manifests.FULL for each in self._snapshots_since(chain))

    def _begin(self, previous: Chain | None) -> None:
        store, fresh, past = self._store, self._snapshots_since(previous), history.history(self._store)
        with store.account.acting():
            seen = extend.look(store.path, past, [each.landmarks for each in fresh])
        start = _best_start(fresh, seen)
        self.found += seen.findings
        if seen.findings:
            return
        self._note_setback(seen, past)
        if not self._may_begin:
            raise NoChain("No chain of increments could be begun a short while ago. Try again later.", code="no_copy")
        try:
            chain = (start and self._chain_on(start, seen, past)) or self._chain_on_a_new_snapshot(seen, past)
        except (StatedbError, OSError) as error:
            failure = explain(error)
            if failure.code != snapshots.Unsound.code:
                raise NoChain(failure.cause, *failure.steps, code=failure.code) from None
            self.found.append(finding(DAMAGED, "snapshot", str(failure).rstrip("."), code=failure.code))
            return
        # In another file, as after an operation, a message under an old id may rightly be another.
        is_the_same = bool(start and start.get("inode", 0 if previous else seen.inode) == seen.inode)
        if not self._extend(chain, tell=is_the_same and not self._chain):
            raise StatedbError(f"{store.path} was replaced or migrated just now. Try again.", code="store_changed")
        with store.account.acting():
            if previous and self._done[-1].seen.was_swept:
                checks.hand_back(chain, but=self._done[-1].altered)
            if previous:
                files.remove(previous.path(chains.HASHES))

    def _note_setback(self, seen: Seen, past: History | None) -> None:
        """This comes before the next point, which will no longer show the loss."""
        if seen.setback and past and not self._is_meant(seen, past):
            setback: Setback = {**seen.setback, "files": [self._store.name]} if self._store.parent else seen.setback
            with self._store.account.acting():
                if history.record(setback):
                    self._went_back = losses.advisory(setback)["message"]

    def _is_meant(self, seen: Seen, past: History) -> bool:
        return past["inode"] != seen.inode and self._was_installed()

    def _chain_on_a_new_snapshot(self, seen: Seen, past: History | None) -> Chain:
        store, before = self._store, snapshots.before(self._store)
        if seen.setback and past and self._is_meant(seen, past):
            before = before._replace(history=None)
        taken = store.runtime.call(snapshots.take, store.path, self.folder, manifests.LEAN, before)
        if taken.get("suspect"):
            raise StatedbError(f"{taken['suspect']}.", step("Run {recover}."), code="recover_first")
        chain = self._chain_on(taken, seen, past, is_ours=True, owns_it=taken["changed"])
        assert chain
        return chain

    def _chain_on(
        self, start: Manifest, seen: Seen, past: History | None, *, is_ours: bool = False, owns_it: bool = False
    ) -> Chain | None:
        """Returns None if the snapshot has other definitions than the store. One that `is_ours` was taken just now."""
        store = self._store
        with store.scratch(store.work_dir or os.path.join(self.folder, chains.FOLDER)) as scratch:
            hashed, definitions = store.runtime.call(extend.hash_all, start["snapshot"], None, scratch)
            compared = 1 if start.get("search") == "none" else 2
            if not is_ours and definitions.split()[:compared] != seen.definitions.split()[:compared]:
                return None
            present = points(store)
            altered = checks.still_in(store, checks.altered(present))
            inherited = doubts.inherited(
                altered, {key: value for each in altered for key, value in each["rows"].items()}
            )
            with store.account.acting():
                chain, now = Chain(chains.new_folder(start["snapshot"], present.next_chain())), parts.now()
                files.make_folder(chain.folder)
                record = {**known.nothing(), "passed_at": manifests.taken_at(start), "doubts": inherited}
                files.write_json(chain.path(chains.KNOWN), record)
                chain.save(
                    {
                        "format": FORMAT,
                        "store": store.path,
                        "snapshot_sha256": start["sha256"],
                        "owns_snapshot": owns_it,
                        "started_at": now,
                        "inode": seen.inode,
                        "definitions": seen.definitions,
                        "landmarks": landmarks.kept(seen.landmarks, past),
                        "last": 0,
                        "certain_until": 0,
                        "stamp": None,
                        "swept_at": 0,
                        "verified_at": now,
                        "hashes_sha256": _keep(hashed, chain),
                    }
                )
        return chain


def _best_start(among: list[Point], seen: Seen) -> Manifest | None:
    """Prefers a full snapshot of the last days, which is kept for a week anyway."""
    has_messages = bool(seen.landmarks["highest_id"])
    fitting = [
        each
        for each in among
        if each.landmarks and seen.follows(each.landmarks) and bool(each.landmarks["highest_id"]) == has_messages
    ]
    recent = (each for each in fitting if each.kind == manifests.FULL and time.time() - each.at < _LONGEST_CHAIN)
    best = newest(recent) or newest(fitting)
    return best.snapshot if best else None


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
