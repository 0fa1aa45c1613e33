"""The increment job. It reads every data page that has changed, so it is also the first to see damage."""

from __future__ import annotations

import os
import time
from functools import partial

from ... import findings
from ...alerts.message import WARNING
from ...backups import retention
from ...backups.increments import take
from ...catalog.history import history
from ...errors import NoSpace, StatedbError, explain
from ...host import disk, files
from ...recovery.journal import Journal
from ..config import INCREMENT
from ..problems import SNAPSHOTS, Sign
from ..profiles import Outcome, Profile, as_before, failed_or_full
from . import quick_check, setbacks

# Beginning a chain can cost a snapshot's work, so after a failure it is not tried every minute.
_PAUSE = 900
_ROTATE_EVERY = 3600


def run(profile: Profile, *, by_hand: bool) -> dict[str, Outcome]:
    notes, _ = profile.recall()
    store, record = profile.store, notes["jobs"].get(INCREMENT, {})
    with store.account.acting():
        status = files.status_of(store.path)
        has_folder = files.exists(os.path.dirname(store.path))
    if not (status and status.st_size) and not profile.expects_store(notes):
        return {INCREMENT: {"no_store": True}}
    if not has_folder:  # the watch job reports that
        return {INCREMENT: {"skipped": True}}
    inode, failed = status.st_ino if status else None, notes.get("no_chain")
    is_paused = bool(failed and failed["inode"] == inode and 0 <= time.time() - failed["at"] < _PAUSE and not by_hand)
    try:
        with disk.keeping_free(profile.reserve() if status else 0):
            result = take.increment(store, may_begin=not is_paused, was_installed=partial(Journal.has_installed, store))
    except (StatedbError, OSError) as error:
        failure = explain(error)
        if isinstance(failure, take.NoChain) and is_paused:
            return {INCREMENT: as_before(record) or {"skipped": True}}
        if isinstance(failure, take.NoChain):
            _pause(profile, inode)
        if failure.code != NoSpace.code:
            raise
        outcomes = {INCREMENT: failed_or_full(failure)}
        profile.note_room(outcomes)
        return outcomes
    profile.note_room({INCREMENT: {}})
    if result["postponed"] or any(each["check"] == "snapshot" for each in result["findings"]):
        _pause(profile, inode)
    _tell(profile, result)
    if result["verdict"] not in (findings.HEALTHY, findings.UNKNOWN):
        return {INCREMENT: {"skipped": True}}
    rotate(profile, INCREMENT, at_once=by_hand)
    return {}


def rotate(profile: Profile, job: str, *, at_once: bool) -> None:
    last = profile.recall()[0]["jobs"].get(job, {}).get("succeeded", 0)
    if at_once or time.time() // _ROTATE_EVERY != last // _ROTATE_EVERY:
        retention.rotate(profile.store, profile.policy(), snapshots_too=profile.store.is_files)


def _pause(profile: Profile, inode: int | None) -> None:
    with profile.edit() as (notes, _):
        notes["no_chain"] = {"at": time.time(), "inode": inode}


def _tell(profile: Profile, result: take.Increment) -> None:
    config = profile.config
    if profile.database and result["verdict"] == findings.WIPED:
        quick_check.look_at_the_store(profile)
    sign = profile.sign_of(profile.of_concern(result["findings"]))
    with profile.edit() as (_, found):
        found.note_until_checked(INCREMENT, sign)
    if result["altered"]:
        remedy = config.on_host(*config.argv(*take.to_get_earlier_text(profile.store, result)))
        advice = "The command below writes a copy of the store that has the earlier text. It changes nothing else."
        profile.send_notice(Sign(WARNING, "an old message has changed", [take.on_alterations(result), advice], remedy))
    if result["went_back"] and (past := history(profile.store)):
        setbacks.tell(profile, past["setbacks"])
    tell_of_a_broken_chain(profile, result)


def tell_of_a_broken_chain(profile: Profile, result: take.Increment) -> None:
    if result["broken"]:
        evidence = [f"{result['broken']}.", "The times after that cannot be restored. A new chain has been begun."]
        profile.send_notice(
            Sign(WARNING, "increments are missing or spoiled", evidence, profile.config.remedy("catalog")), SNAPSHOTS
        )
