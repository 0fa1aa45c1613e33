"""Reads the progress of steps 4 to 8 from an incident's journal. Nothing here writes."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypedDict

from ..hermes.store import Store
from ..host.records import BadRecord
from . import journal as states
from . import locking
from .journal import Journal

STEPS = STOP, CATCH_UP, SWAP, START, VERIFY = ("stop", "catch_up", "swap", "start", "verify")
COMMAND, MIGRATE, GO_BACK = "command", "migrate", "go_back"
_OF_AN_UPGRADE = (STOP, COMMAND, MIGRATE, START, VERIFY)
WAITING, RUNNING, DONE, FAILED, NOT_REACHED = "waiting", "running", "done", "failed", "not_reached"

DOING = {
    STOP: "stopping Hermes",
    CATCH_UP: "catching up",
    SWAP: "swapping the files",
    START: "starting Hermes",
    VERIFY: "waiting for Hermes to serve",
    COMMAND: "running the upgrade command",
    MIGRATE: "migrating the stores",
    GO_BACK: "going back",
}

_BETWEEN_LOOKS = 0.2
# Repeated from outcome.py, because importing that would load most of the engine for each of the five progress calls.
_RECOVERED, _ROLLED_BACK = "recovered", "rolled_back"


class StepStates(TypedDict):
    path: str
    incident: str
    steps: dict[str, str]
    outcome: str | None  # None until the incident has ended


def wait(incidents: Sequence[tuple[Store, str]], step: str | None, seconds: float) -> list[StepStates]:
    """Wait until each incident is past the step or will never reach it, at most `seconds`. Returns their states."""
    deadline = time.monotonic() + seconds
    while True:
        found = [_standing(store, incident) for store, incident in incidents]
        if not step or not is_pending(found, step) or time.monotonic() >= deadline:
            return found
        time.sleep(_BETWEEN_LOOKS)


def is_pending(found: Sequence[StepStates], step: str) -> bool:
    return any(each["steps"].get(step) in (WAITING, RUNNING) for each in found)


def has_begun(store: Store, incident: str) -> bool:
    return any(journal.id == incident and journal.began(states.STOP) for journal in Journal.all(store))


def _standing(store: Store, incident: str) -> StepStates:
    # Check the lock first: a journal that is read after the lock's release is final.
    is_at_work = locking.is_taken(store)
    journal = Journal.named(store, incident)  # its folder may have left the home by now
    has_ended = journal.state == states.END
    return {
        "path": store.path,
        "incident": journal.id,
        "steps": (_of_an_upgrade if journal.kind.changes_hermes else _steps)(
            journal, is_over=has_ended or not is_at_work
        ),
        "outcome": journal.data.get("outcome") if has_ended else None,
    }


def _steps(journal: Journal, *, is_over: bool) -> dict[str, str]:
    begun = [each["step"] for each in journal.data.get("steps", ())]
    if states.STOP not in begun:
        return dict.fromkeys(STEPS, NOT_REACHED if is_over else WAITING)
    current, has_failed = _current(journal, begun)
    if not current:
        return dict.fromkeys(STEPS, DONE)
    at = STEPS.index(current)
    own, later = (FAILED, NOT_REACHED) if has_failed or is_over else (RUNNING, WAITING)
    return {**dict.fromkeys(STEPS[:at], DONE), current: own, **dict.fromkeys(STEPS[at + 1 :], later)}


def _of_an_upgrade(journal: Journal, *, is_over: bool) -> dict[str, str]:
    """An upgrade stops and starts Hermes more than once, so only the first time counts."""
    begun, facts = [each["step"] for each in journal.data.get("steps", ())], journal.data.get("upgrade", {})
    outcome, later = (
        journal.data.get("outcome") if journal.state == states.END else None,
        NOT_REACHED if is_over else WAITING,
    )
    found = dict.fromkeys((*_OF_AN_UPGRADE, GO_BACK), later)
    goes_back = states.GO_BACK in begun
    forward = begun[: begun.index(states.GO_BACK)] if goes_back else begun
    current = facts.get("failed_at") or next((each for each in reversed(_OF_AN_UPGRADE) if each in forward), None)
    if current not in _OF_AN_UPGRADE:
        return found
    at = _OF_AN_UPGRADE.index(current)
    found.update(dict.fromkeys(_OF_AN_UPGRADE[:at], DONE))
    if "failure" in facts or goes_back:
        found.update(dict.fromkeys(_OF_AN_UPGRADE[at:], NOT_REACHED))
        found[current] = FAILED if "failure" in facts else DONE
    else:
        found[current] = DONE if outcome == _RECOVERED else FAILED if is_over else RUNNING
    if goes_back:
        found[GO_BACK] = DONE if outcome in (_RECOVERED, _ROLLED_BACK) else FAILED if is_over else RUNNING
    return found


def _current(journal: Journal, begun: list[str]) -> tuple[str | None, bool]:
    """Returns the first step that is not done, and whether it is known to have failed."""
    if states.VERIFY in begun:
        if journal.data.get("start_failed"):
            return START, True
        return None if journal.state == states.END and journal.data.get("outcome") == _RECOVERED else VERIFY, False
    # Hermes is started again after a failure too.
    is_starting = states.START in begun
    last = begun[begun.index(states.START) - 1] if is_starting else begun[-1]
    if last != states.SWAP:
        return STOP, is_starting
    # The report names the new file once it has caught up. If the store is kept, there is no report or new file.
    with suppress(BadRecord):
        report = journal.report()
        if report and report.get("new_file"):
            return START if journal.is_in_place(report["new_file"]) else SWAP, False
    return CATCH_UP, False
