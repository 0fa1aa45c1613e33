"""Turns the probe's advisories into warnings that last, or into one notice."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from ... import advisories
from ...advisories import GROWTH, OF_ROOM, STANDING, WARNINGS
from ...alerts import outbox
from ...alerts.message import NOTICE, WARNING
from ...errors import StatedbError
from ...findings import Advisory
from ...health import growth, probe
from ...hermes.store import Store
from .. import problems
from ..config import Config
from ..problems import ADVISORY, Sign
from ..profiles import Profile

# A forecast has to move this far beyond the horizon to end its warning, so that it does not flap.
_MARGIN = 1.5


def note(profile: Profile, seen: Sequence[Advisory], settled: Collection[str], *, by_hand: bool) -> None:
    """`settled` names the checks that could look at all that they need. Only these can end a warning, and only if they
    find nothing twice, a quiet period apart, or an operator has asked."""
    config, now = profile.config, time.time()
    quiet_period = 0 if by_hand else config.checks.quiet_period
    if not (seen or config.memory.read()["problems"]):
        return
    with profile.edit() as (_, found):
        for check, headline in WARNINGS.items():
            if check in config.checks.acknowledged:
                continue
            topic, lines = _topic(check), [each["message"] for each in seen if each["check"] == check]
            before = found.seen(topic, check) if check in settled else None
            if lines:
                found.note(topic, check, Sign(WARNING, headline, lines, config.remedy("health")))
            elif before and abs(now - before.setdefault("unseen_since", now)) >= quiet_period:
                found.note(topic, check, None)


def note_growth(profile: Profile, *, by_hand: bool) -> None:
    is_open = profile.recall()[1].seen(_topic(GROWTH), GROWTH)
    seen = growth.forecast(profile.store, growth.HORIZON * (_MARGIN if is_open else 1))
    if seen is not None:
        note(profile, seen, [GROWTH], by_hand=by_hand)


def at_rollout(store: Store, config: Config) -> list[str]:
    """Returns what is told once, to the operator who installs the watchdogs."""
    with suppress(StatedbError, OSError):  # the jobs will tell of that
        seen = store.runtime.call(probe.examine, store.path, probe.QUICK)["advisories"]
        told = advisories.to_tell(seen, config.checks.acknowledged)
        return [each["message"] for each in told if each["check"] in STANDING]
    return []


def tell_once(profile: Profile, seen: Sequence[Advisory]) -> None:
    """The rollout has told of those that are there at the first look, so these go only to syslog."""
    config = profile.config
    with config.memory.edit() as state:
        is_first_look, told = "advised" not in state, state.setdefault("advised", [])
        for each in advisories.to_tell(seen, [*told, *config.checks.acknowledged]):
            if headline := STANDING.get(each["check"]):
                told.append(each["check"])
                sign = Sign(WARNING, headline, [each["message"], "This is not repeated."])
                if is_first_look:
                    outbox.log(sign.evidence[0])
                else:
                    problems.post(
                        state["outbox"], config, NOTICE, _topic(each["check"]), profile.name, sign, time.time()
                    )


def _topic(check: str) -> str:
    """All the profiles of a home share one problem, since an upgrade or a disk concerns them all."""
    return f"{ADVISORY}/{'room' if check in OF_ROOM else check}"
