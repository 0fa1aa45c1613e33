"""An alert, and its entry in the outbox, as they are stored."""

from typing import Optional, TypedDict


class Alert(TypedDict):
    """This is also the body of a plain webhook."""

    format: int
    id: str
    event: str
    severity: str
    topic: str
    problem: str  # stays the same from a problem's first alert to its all-clear
    host: str
    user: str
    home: str
    profile: str
    headline: str
    evidence: list[str]
    command: Optional[str]
    since: str
    at: str


class Failure(TypedDict):
    reason: str
    final: bool
    not_before: float
    settings: str  # a digest of the channel's settings


class _Tried(TypedDict, total=False):
    failure: Failure


class Queued(_Tried):
    channel: str
    alert: Alert
