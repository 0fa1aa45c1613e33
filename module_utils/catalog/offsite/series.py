"""Keeps apart the copies of different homes that have one name, as in two inventories or on a cloned machine.

Each home sends to a series of its own. A rebuilt or moved home begins a new one, which continues the old one up to its
last copy. A series with all that it continues is a line, and only a line is ever restored from or expired.
"""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ... import dates
from ...errors import StatedbError
from ...hermes import homes
from ...next_step import Step, step
from ...text import counted, printable
from .tags import UNNAMED, Limits, SentCopy

_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 55, 75 * 60


def this_machine() -> str:
    return digest(os.uname().nodename, _first_line("/etc/machine-id"))


def this_boot() -> str:
    """Clones of a machine have its name and id, but not this."""
    return digest(this_machine(), _first_line("/proc/sys/kernel/random/boot_id"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def within(copies: Sequence[SentCopy], limits: Limits) -> list[SentCopy]:
    return [each for each in copies if each.order <= limits.get(each.source.series, -math.inf)]


def line(copies: Sequence[SentCopy], head: SentCopy) -> list[SentCopy]:
    return within(copies, head.source.limits)


def heads(copies: Sequence[SentCopy]) -> list[SentCopy]:
    """Returns the last copy of each line. `copies` are those of one home, oldest first."""
    last = list({each.source.series: each for each in copies}.values())
    continued = {each.id for later in last for each in within(last, later.source.continues)}
    return sorted((each for each in last if each.id not in continued), key=lambda each: each.order)


def limits_after(copy: SentCopy) -> dict[str, float]:
    """Returns what a series continues if it follows on this copy."""
    return {**copy.source.continues, copy.source.series: copy.order}


def choose(copies: Sequence[SentCopy], named: str | None, place: str) -> list[SentCopy]:
    """Returns the line that the operator has named, or else the only one."""
    found = heads(copies)
    fitting = [each for each in found if each.source.series == named]
    fitting = fitting or [each for each in found if not named or named in each.source.limits]
    if len(fitting) == 1 or not found:
        return line(copies, fitting[0]) if fitting else []
    cause = f"has no series {named}" if not fitting else "has copies from more than one home of this name"
    raise undecided(f"{place} {cause}.", fitting or found)


def of_this_home(copies: Sequence[SentCopy], own: Limits) -> list[SentCopy]:
    """Returns the home's own line, and those that ended on this machine before it began: a home that was deleted has
    lost its record too."""
    mine = within(copies, own)
    began = min((each.order for each in mine), default=math.inf)
    earlier = [each for each in heads(copies) if each.order < began and each.source.machine in ("", this_machine())]
    ids = {each.id for head in earlier for each in line(copies, head)} | {each.id for each in mine}
    return [each for each in copies if each.id in ids]


def is_from_a_job(copies: Sequence[SentCopy], copy: SentCopy) -> bool:
    """The copies of 0.2.0 do not say so. One that stands alone was sent by hand, since the jobs send every hour."""
    if copy.source.series != UNNAMED:
        return bool(copy.source.job)
    return any(_SHORTEST_INTERVAL < copy.at - each.at < _LONGEST_INTERVAL for each in copies)


def undecided(cause: str, among: Sequence[SentCopy]) -> StatedbError:
    return StatedbError(cause, *map(_way_to, among), code="several_series")


def _way_to(head: SentCopy) -> Step:
    by_hand = step('For {}, add "series": "{}" to {offsite}.', describe(head), head.source.series)
    return step("For {}, add {options}.", describe(head), offsite_series=head.source.series, otherwise=by_hand)


def describe(head: SentCopy) -> str:
    sender = f"the machine {printable(head.source.node)}" if head.source.node else "release 0.2.0"
    span = head.stores.get(homes.STORE)
    messages = f" with {counted(span.messages, 'messages')}" if span else ""
    return f"the copies that {sender} sent, last at {dates.text_of(head.at)}{messages}"


def _first_line(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace").strip()
    return ""
