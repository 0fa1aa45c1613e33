"""Carries an error to another process as JSON, with its next steps still data."""

from __future__ import annotations

from typing import TypedDict

from ..errors import Busy, NoSpace, StatedbError, Unreadable, explain
from ..next_step import Step

_KINDS = {each.__name__: each for each in (Busy, NoSpace, Unreadable)}


class PassedError(TypedDict):
    kind: str
    cause: str
    steps: list[Step]
    code: str


def to_json(error: Exception) -> PassedError:
    explained = explain(error)
    return PassedError(
        kind=type(explained).__name__, cause=explained.cause, steps=list(explained.steps), code=explained.code
    )


def from_json(failure: PassedError) -> StatedbError:
    return _KINDS.get(failure["kind"], StatedbError)(failure["cause"], *failure["steps"], code=failure["code"])
