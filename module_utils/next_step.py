"""What an operator can do next, as data. The engine says which operation and options help, and the front end that is in
use puts that into its own words:

    step("To bring them back, run {restore}.", merge=True, restore_from=name)
    step("Log in as {}, or set {hermes_user}.", owner)

A sentence is always a constant. `{}` stands for the next value, which stays text. `{again}` is the command that is
running, `{options}` is the options alone, and any other name is an operation or an option.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Optional, TypedDict

from .wording import AGAIN, OPERATIONS, ForPlaybooks, Options, Value, Wording

_NAME = re.compile(r"\{(\w*)\}")
_in_use: list[Wording] = [ForPlaybooks()]


class Step(TypedDict):
    sentence: str
    values: list[str]
    operation: str | None
    options: Options
    otherwise: Step | None  # for a front end that lacks the operation or one of the options


class WordedStep(TypedDict):
    """A step as results and journals have it."""

    operation: Optional[str]  # noqa: UP045 (reading a journal evaluates this, also on Python 3.9)
    options: dict[str, Value]
    text: str


def step(sentence: str, *values: object, otherwise: Step | None = None, **options: Value) -> Step:
    operation = next((name for name in _NAME.findall(sentence) if name in (*OPERATIONS, AGAIN)), None)
    return Step(
        sentence=sentence, values=list(map(str, values)), operation=operation, options=options, otherwise=otherwise
    )


def advice(sentence: str, *values: object, otherwise: Step | None = None, **options: Value) -> str:
    """Words a step at once, for a finding or a summary."""
    return words([step(sentence, *values, otherwise=otherwise, **options)])


def name_of(option: str) -> str:
    """Returns what the operator calls an option, for a message about its value."""
    return in_use().option(option) or f"The {option.replace('_', ' ')}"


def words(steps: Iterable[Step], wording: Wording | None = None) -> str:
    """Leaves out a step that the front end has no way to take."""
    return " ".join(each["text"] for each in worded(steps, wording))


def worded(steps: Iterable[Step], wording: Wording | None = None) -> list[WordedStep]:
    return [result for each in steps if (result := _worded(each, wording or in_use()))]


def in_use() -> Wording:
    return _in_use[-1]


@contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    _in_use.append(wording)
    try:
        yield
    finally:
        _in_use.pop()


def _worded(given: Step, wording: Wording) -> WordedStep | None:
    values = iter(given["values"])

    def word(name: str) -> str | None:
        if name in (*OPERATIONS, AGAIN):
            return wording.operation(name, given["options"] if name == given["operation"] else {})
        if name == "options":
            return wording.arguments(given["options"])
        return wording.option(name) if name else next(values)

    # Every second part is a name.
    parts = [word(part) if at % 2 else part for at, part in enumerate(_NAME.split(given["sentence"]))]
    if None in parts:
        return _worded(given["otherwise"], wording) if given["otherwise"] else None
    return WordedStep(operation=given["operation"], options=dict(given["options"]), text="".join(filter(None, parts)))
