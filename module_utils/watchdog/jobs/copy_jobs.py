"""The health and snapshot jobs. Both need a copy of the store, so they share one."""

from __future__ import annotations

import os
import time
from collections.abc import Collection

from ... import findings
from ...advisories import DAMAGED_ARCHIVE
from ...alerts.message import WARNING
from ...backups import moving, retention
from ...backups.snapshots import take
from ...catalog import checks, history, verdicts
from ...catalog.archived import shelf
from ...catalog.points import points
from ...errors import NoSpace, StatedbError, explain
from ...host import disk, files, holders
from ...next_step import step
from ...quantities import size_text
from .. import problems
from ..config import HEALTH, INCREMENT, SNAPSHOT
from ..formats import Notes
from ..problems import CAP, SNAPSHOTS, STORE, Problems, Sign
from ..profiles import Outcome, Profile, as_before, failed, failed_or_full
from . import advising, copy_checks, last_pass, quick_check, unprotected

FULL = "full"
_LARGE_RETRY = 6 * 3600
_DONE: Outcome = {}
_SKIPPED: Outcome = {"skipped": True}


def is_large(profile: Profile) -> bool:
    return disk.database_size(profile.store.path) > profile.config.checks.quick_above


def wants_snapshot_again(profile: Profile, notes: Notes, with_health: bool) -> bool:
    """Whether to retry the day's missed snapshot: with each full check, and as soon as a store exists."""
    record = notes["jobs"].get(SNAPSHOT, {})
    if record.get("no_store"):
        return bool(disk.file_size(profile.store.path))
    rested = abs(time.time() - record.get("started", 0)) > _LARGE_RETRY or notes.get("checked_file") != _file(profile)
    return with_health and (rested or not is_large(profile))


def wants_probe(profile: Profile, notes: Notes, found: Problems) -> bool:
    """Whether to check now because a problem may be over, rather than wait for the next scheduled check."""
    tried = notes["jobs"].get(HEALTH, {}).get("started", 0)
    if any(tried < after <= time.time() for after in found.awaiting_probe().values()):
        return True
    return bool(found.seen(STORE, FULL)) and notes.get("checked_file") != _file(profile)


def run(profile: Profile, jobs: Collection[str], *, by_hand: bool, asked: bool) -> dict[str, Outcome]:
    """A large store is checked in full only once a day, `by_hand`, or when an open problem has `asked` for it."""
    schedule, store = profile.config.schedule, profile.store
    large = is_large(profile)
    with profile.edit() as (notes, _):
        new_day = schedule.period(SNAPSHOT, time.time()) != schedule.period(SNAPSHOT, notes.get("checked_at", 0))
        in_full = by_hand or new_day or SNAPSHOT in jobs or asked or notes["jobs"].get(HEALTH, {}).get("failures") == 1
        # Record this before the work, so that a failing check is not restarted at every tick.
        if in_full or not large:
            notes.update({"checked_at": time.time(), "checked_file": _file(profile)})
    outcomes = dict.fromkeys(jobs, _SKIPPED)
    if profile.database:
        quick_check.check(profile)  # only this sees that one without a backup was made anew
    if not files.size(store.path):
        # The watch job reports a missing store.
        outcomes.update(dict.fromkeys({HEALTH} & set(jobs), _DONE))
        if not profile.expects_store(notes):
            outcomes.update({job: {"no_store": True} for job in jobs if job != HEALTH})
            _note_check(profile, [], time.time())
    elif large and not in_full:
        quick_check.check(profile)
        if store.has_sessions:
            _note_advice(profile, store.runtime.call(copy_checks.advice_on, store.path, store.folder), by_hand)
        # A quick check that passes says nothing of a full one that keeps failing.
        outcomes.update(dict.fromkeys({HEALTH} & set(jobs), as_before(notes["jobs"].get(HEALTH, {}))))
    else:
        outcomes.update(_check_in_full(profile, jobs, by_hand))
    if HEALTH in jobs and store.has_sessions and os.path.isdir(store.folder):
        outcomes[HEALTH] = unprotected.check(profile, in_full) or outcomes[HEALTH]
    if in_full and store.has_sessions:
        advising.note(profile, shelf.advisories(store), [DAMAGED_ARCHIVE], by_hand=by_hand)
    profile.note_room(outcomes)
    return outcomes


def _check_in_full(profile: Profile, jobs: Collection[str], by_hand: bool) -> dict[str, Outcome]:
    store, began = profile.store, time.time()
    last, before = checks.last_increment(store), last_pass.look(profile)
    if by_hand or SNAPSHOT in jobs or not last_pass.holds(profile, before):
        return _copy(profile, jobs, by_hand, before)
    checks.note(store, last, [])
    verdicts.note(store, [], began)
    if store.has_sessions:
        advising.note_growth(profile, by_hand=False)
    return {HEALTH: _DONE}


def _copy(
    profile: Profile, jobs: Collection[str], by_hand: bool, before: last_pass.Hashed | None
) -> dict[str, Outcome]:
    store = profile.store
    began, file, dest = time.time(), _file(profile), store.snapshots
    outcomes = dict.fromkeys(jobs, _DONE)
    is_wanted = SNAPSHOT in jobs
    try:
        if is_wanted:
            moving.make_ready(store)
        if is_wanted and not store.account.may_write(dest):
            raise StatedbError(
                f"{store.account.name} cannot write {dest}. Give it back to that user.", code="permission_denied"
            )
    except (StatedbError, OSError) as error:
        outcomes[SNAPSHOT], is_wanted = failed(explain(error)), False
    try:
        # Create the scratch folder here, so that it is removed even if the worker is killed at the deadline.
        with store.scratch(dest if is_wanted else None) as scratch:
            past, last, limits = take.before(store), checks.last_increment(store), (profile.cap(), profile.reserve())
            folder = store.folder if store.has_sessions else None
            seen, advice, saved = store.runtime.call(
                copy_checks.check_and_save, store.path, folder, scratch, dest if is_wanted else None, *limits, past
            )
    except (NoSpace, OSError) as error:
        if not isinstance(explain(error), NoSpace):
            raise
        return dict.fromkeys(jobs, failed_or_full(explain(error)))
    seen = profile.of_concern(seen)
    # Discard the findings if a recovery has replaced the file meanwhile.
    if _file(profile) == file:
        checks.note(store, last, seen)
        verdicts.note(store, seen, began)
        _note_check(profile, seen, began)
        last_pass.note(profile, before, advice["programs"], has_passed=not seen)
    if saved is not None:
        outcomes[SNAPSHOT] = saved
        if not saved:
            history.settle(store)
            retention.rotate(store, profile.policy())
        _note_cap(profile)
    if store.has_sessions:
        _note_advice(profile, advice, by_hand)
    return outcomes


def _note_advice(profile: Profile, advice: copy_checks.Advice, by_hand: bool) -> None:
    advising.note(profile, advice["advisories"], advice["settled"], by_hand=by_hand)
    advising.note_growth(profile, by_hand=by_hand)
    if advice["settled"]:
        advising.tell_once(profile, advice["advisories"])


def _note_check(profile: Profile, seen: list[findings.Finding], began: float) -> None:
    sign = profile.sign_of(seen) or problems.unjudged(seen, profile.title, profile.config)
    with profile.edit() as (notes, found):
        over = [check for check, after in found.awaiting_probe().items() if after <= began]
        # What the increment job saw before this check was the same fault. If it alone sees one, it alone clears it.
        is_mended = not sign and (over or found.seen(STORE, FULL))
        if is_mended:
            notes["mended_at"] = began
        if is_mended and notes["jobs"].get(INCREMENT, {}).get("finished", 0) <= began:
            over.append(INCREMENT)
        found.note(STORE, FULL, sign)
        for check in over:
            found.note(STORE, check, None)


def _note_cap(profile: Profile) -> None:
    size = sum(each.size for each in points(profile.store).backups)
    cap, remedy = profile.cap(), profile.config.remedy("watchdogs")
    evidence = f"Those of {profile.title} that must stay take {size_text(size)}, and the cap is {size_text(cap)}."
    sign = Sign(
        WARNING, "the snapshots are over their cap", [evidence], remedy, steps=[step("Raise {snapshot_max_size}.")]
    )
    with profile.edit() as (_, found):
        found.note(SNAPSHOTS, CAP, sign if size > cap else None)


def _file(profile: Profile) -> list[int] | None:
    return list(holders.identity(profile.store.path) or ()) or None
