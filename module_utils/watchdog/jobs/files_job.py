"""What the jobs do for Hermes' own files: they take a point of them, and tell of what is lost or left out."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ...alerts.message import WARNING
from ...backups.files import take
from ...catalog import history, members
from ...catalog.past.losses import HOME_LOST
from ...catalog.points import points
from ...errors import Busy, NoSpace, StatedbError, explain
from ...host import disk
from ...text import first_of
from ..config import HEALTH, INCREMENT, SNAPSHOT, WATCH
from ..problems import SNAPSHOTS, Sign
from ..profiles import Outcome, Profile, failed_or_full
from . import increment_job, quick_check, setbacks

_NAMES_SHOWN = 10


def run(files: Profile, jobs: Sequence[str], *, by_hand: bool) -> dict[str, Outcome]:
    if not members.has_had_files(files.store):
        return {}
    outcomes = {}
    try:
        for job in (each for each in jobs if _takes_a_point(files, each, by_hand)):
            outcomes[job] = _take(files, job, by_hand)
            files.note_room({INCREMENT: outcomes[job]})  # whichever job next finds room ends the alert
    finally:
        _tell_setbacks(files)  # a command may have taken the point that saw one
    return outcomes


def _takes_a_point(files: Profile, job: str, by_hand: bool) -> bool:
    if job != WATCH:
        return job != HEALTH
    every, notes = files.every, files.recall()[0]
    last = notes["jobs"].get(INCREMENT, {}).get("started", notes["first_seen"])
    is_covered = every.get(INCREMENT, every[WATCH] + 1) <= every[WATCH] and abs(time.time() - last) < 2 * every[WATCH]
    return bool(every.keys() & {INCREMENT, SNAPSHOT}) and (by_hand or not is_covered)


def _take(files: Profile, job: str, by_hand: bool) -> Outcome:
    try:
        with disk.keeping_free(files.reserve()):
            result = take.increment(files.store)
    except (StatedbError, OSError) as error:
        failure = explain(error)
        if isinstance(failure, Busy) and job == WATCH:
            return {"skipped": True}  # another job is at it
        if failure.code != NoSpace.code:
            raise
        return failed_or_full(failure)
    increment_job.tell_of_a_broken_chain(files, result)
    if result["snapshot"]:
        _tell_left_out(files, result["left_out"])
        increment_job.rotate(files, job, at_once=by_hand)
    return {}


def _tell_setbacks(files: Profile) -> None:
    present = points(files.store, trusting=True)
    with files.store.account.acting():
        found = [each for _, each in history.open_setbacks(present)]
    if any(each["kind"] == HOME_LOST for each in found):
        quick_check.look_at_the_store(files)
        # The store's alert gives the same command. If the files are still missing after it, they are told then.
        if files.main.recall()[1].is_wiped:
            return
    if found:
        setbacks.tell(files, found)


def _tell_left_out(files: Profile, left_out: list[str]) -> None:
    with files.edit() as (notes, _):
        # The reason can have a size in it, which changes.
        told = {each.partition(": ")[0] for each in notes.get("left_out", ())}
        notes["left_out"] = left_out
    if new := [each for each in left_out if each.partition(": ")[0] not in told]:
        files.send_notice(Sign(WARNING, "the backups leave a file out", first_of(new, _NAMES_SHOWN)), SNAPSHOTS)
