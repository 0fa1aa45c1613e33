"""The heal job. This part runs every minute, and only decides whether there is anything to look at."""

from __future__ import annotations

import time

from ...host import holders
from ...next_step import worded_by
from ...recovery.journal import END, Journal
from ..formats import Problem
from ..profiles import Profile

# These signs stay for a while after their cause has gone, but are renewed for as long as it lasts.
_RENEWED = ("logs", "artefacts")


def run(profile: Profile) -> None:
    problem = profile.recall()[1].of_store
    ours = (each for each in Journal.all(profile.store) if each.data.get("unattended"))
    has_leftovers = any(each.state != END or each.interrupted for each in ours)
    if has_leftovers or (problem and _is_due(profile, problem)):
        from . import healing  # too slow to import every minute

        # Its notices and its report are read at the workstation.
        with worded_by(profile.config.at_workstation()):
            if has_leftovers:
                healing.finish(profile)
            problem = profile.recall()[1].of_store
            if problem and _is_due(profile, problem):
                healing.consider(profile, _subject(profile, problem))


def _is_due(profile: Profile, problem: Problem) -> bool:
    """A full probe is costly, so it is repeated only for another file, for a new sign, or after a pause."""
    known, subject = problem.get("healing", {}), _subject(profile, problem)
    # Once a fault was left to a person, further signs of it change nothing.
    news = set(subject[:1] if known.get("remarks") else subject) - set(known.get("looked_at", ()))
    return bool(news) or time.time() >= known.get("again_at", 0)


def _subject(profile: Profile, problem: Problem) -> list[str]:
    """Returns a name for the store's file, then one for each sign that is still seen."""
    signs = problem["signs"].items()
    seen = (f"{name}: {sign['headline']}" for name, sign in signs if not sign["probe_after"] or name.endswith(_RENEWED))
    return [f"file {holders.identity(profile.store.path)}", *seen]
