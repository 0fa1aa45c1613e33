"""What each part of an erasure has done and has left, and what they come to together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from ...backups.erasing.task import Swept
from ...text import counted, printable


class OutOfReach(TypedDict):
    path: str
    reason: str
    step: str


class ErasurePart(TypedDict):
    changed: bool
    summary: list[str]
    left: list[OutOfReach]


class WholeErasure(ErasurePart):
    complete: bool
    sessions: list[str]
    msg: str
    code: str | None


def only_left(path: str, reason: str, step: str) -> ErasurePart:
    return {"changed": False, "summary": [], "left": [OutOfReach(path=path, reason=reason, step=step)]}


def of_sweep(swept: Swept, where: str, *, dry_run: bool) -> ErasurePart:
    count = len(swept["rewritten"]) + len(swept["removed"])
    done = f"{'would be' if dry_run else 'were'} cleared"
    line = f"{where}: {counted(count, 'files')} {done}" if count else f"{where}: nothing to clear"
    left = [OutOfReach(path=each["path"], reason=each["reason"], step=each["step"]) for each in swept["not_reached"]]
    return {"changed": bool(count), "summary": [line], "left": left}


def together(parts: Sequence[ErasurePart]) -> ErasurePart:
    return {
        "changed": any(each["changed"] for each in parts),
        "summary": [line for each in parts for line in each["summary"]],
        "left": [one for each in parts for one in each["left"]],
    }


def conclusion(sessions: Sequence[str], parts: Sequence[ErasurePart], *, dry_run: bool) -> WholeErasure:
    whole, erased = together(parts), counted(len(sessions), "sessions")
    places = counted(len(whole["left"]), "places")
    if dry_run:
        headline = f"A real run would erase {erased}" + (f", and leave {places} to you:" if whole["left"] else ".")
    elif whole["left"]:
        headline = f"The erasure is NOT complete. Deal with {places}, then run this again:"
    else:
        headline = f"Erased: {erased}. The erasure is complete."
    lines = [*whole["summary"], headline]
    for each in whole["left"]:
        lines += [f"  {each['path']}: {each['reason'].rstrip('.')}.", f"    {each['step']}"]
    is_unfinished = bool(whole["left"]) and not dry_run
    code = "erasure_incomplete" if is_unfinished else None
    return {
        **whole,
        "summary": list(map(printable, lines)),
        "complete": not (whole["left"] or dry_run),
        "sessions": list(sessions),
        "msg": f"The erasure is not complete: {places} may still have the text." if is_unfinished else headline,
        "code": code,
    }
