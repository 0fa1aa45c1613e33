"""An incident in order of time: from the last moment at which the store was sound, to the end of the work on it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from ...module_utils.diagnosis.formats import Cause
from ...module_utils.diagnosis.telling import COMPLAINT, REPAIR
from ...module_utils.hermes.homes import FILES
from ...module_utils.quantities import duration_text
from ...module_utils.recovery.formats import JournalFields
from .rendering import moment

SOUND, WINDOW, DAMAGED, EVENT, STEP = "sound", "window", "damaged", "event", "step"

_STEPS = {
    "capture": "Captured the store, and began to build the new one",
    "prepared": "The new store was ready",
    "stop": "Began to stop Hermes",
    "swap": "Began to catch up and swap",
    "start": "Started Hermes",
    "verify": "Began to verify that Hermes serves",
    "roll back": "Began to put the old store back",
    "end": "Ended",
}
_STEPS_FOR_FILES = {"capture": "Began to set the old files aside, and to put the others in their place", "end": "Ended"}
_PRELUDE = {"log": "First in Hermes' log: \u201c{}\u201d", "artefact": "An attempt at repair left {}"}


@dataclass
class Milestone:
    kind: str
    at: float | None
    words: str
    is_in_window: bool = False

    @property
    def time(self) -> str:
        return "" if self.kind == WINDOW else "unknown" if self.at is None else moment(self.at)


def entries(journal: JournalFields, cause: Cause | None) -> list[Milestone]:
    """The steps come last whatever their times are, since the host's clock may have been set meanwhile."""
    events = [
        Milestone(EVENT, each["at"], _PRELUDE[each["kind"]].format(each["what"])) for each in journal.get("prelude", ())
    ]
    if cause:
        early = {(kind, each.at) for each in events for kind in (REPAIR, COMPLAINT)}
        others = (each for each in cause["events"] if (each["kind"], each["at"]) not in early)
        events = _around_the_window(
            cause, [*events, *(Milestone(EVENT, each["at"], each["message"]) for each in others)]
        )
    for step in journal["steps"]:
        words = (_STEPS_FOR_FILES if journal.get("database") == FILES else _STEPS)[step["step"]]
        if not events or events[-1].words != words:
            events.append(Milestone(STEP, datetime.fromisoformat(step["at"]).timestamp(), words))
    return events


def _around_the_window(cause: Cause, events: list[Milestone]) -> list[Milestone]:
    since, until = cause["last_sound_at"], cause["first_damaged_at"]
    before, within, after = list[Milestone](), list[Milestone](), list[Milestone]()
    for event in sorted(events, key=lambda each: each.at or 0):
        at = event.at or 0
        part = before if since is not None and at < since else after if until is not None and at > until else within
        event.is_in_window = part is within
        part.append(event)
    sound = "Nothing shows when it was last sound" if since is None else "Last seen sound"
    damaged = "Nothing shows when the damage was first seen" if until is None else "First seen damaged"
    window = Milestone(WINDOW, None, _window(since, until), is_in_window=True)
    return [*before, Milestone(SOUND, since, sound), window, *within, Milestone(DAMAGED, until, damaged), *after]


def _window(since: float | None, until: float | None) -> str:
    if since is None or until is None:
        return "The damage happened in between, in a time of unknown length"
    if until < since:
        return "The damage happened in between, and the clock was set back"
    return f"The damage happened in this window of {duration_text(max(1, until - since))}"
