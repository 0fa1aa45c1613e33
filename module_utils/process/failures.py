"""Carries an error to another process as JSON, with its next steps still data."""

from __future__ import annotations

from typing import TypedDict

from ..errors import Busy, NoSpace, StatedbError, Unreadable, explain
from ..next_step import Step

_KINDS = {each.__name__: each for each in (Busy, NoSpace, Unreadable)}


class Failure(TypedDict):
    kind: str
    cause: str
    steps: list[Step]
    code: str


def to_json(error: Exception) -> Failure:
    explained = explain(error)
    return Failure(
        kind=type(explained).__name__, cause=explained.cause, steps=list(explained.steps), code=explained.code
    )


def from_json(failure: Failure) -> StatedbError:
    return _KINDS.get(failure["kind"], StatedbError)(failure["cause"], *failure["steps"], code=failure["code"])
