"""Findings, and the one verdict that they lead to."""

from __future__ import annotations

import typing
from typing import TypedDict

WIPED = "wiped"
DAMAGED = "damaged"
STALE_HANDLES = "stale_handles"
NOT_WRITABLE = "not_writable"
SEARCH_DAMAGED = "search_damaged"
UNKNOWN = "unknown"
HEALTHY = "healthy"

# In order of precedence.
EXIT_STATUS = {WIPED: 2, DAMAGED: 2, STALE_HANDLES: 2, NOT_WRITABLE: 2, SEARCH_DAMAGED: 1, UNKNOWN: 3, HEALTHY: 0}

# If one of these checks ends in `unknown`, there is no other evidence to go by.
BLIND = ("read", "proc", "format")
# The check of an `unknown` finding that only Hermes' own SQLite can settle. Hermes may be working well on the store.
RELEASE = "release"


class Evidence(TypedDict, total=False):
    table: str | None
    page_count: int
    pages: list[int]
    rowid: int
    pid: int
    path: str
    owner: str
    mode: str


class Finding(Evidence):
    verdict: str
    check: str
    code: str
    message: str


class Advisory(TypedDict):
    check: str
    message: str


def finding(verdict: str, check: str, message: str, *, code: str, **evidence: typing.Unpack[Evidence]) -> Finding:
    """`check` names the check that ran, and `code` says what it found."""
    return {"verdict": verdict, "check": check, "code": code, "message": message, **evidence}


def ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: list(EXIT_STATUS).index(each["verdict"]))


def settled(findings: list[Finding]) -> list[Finding]:
    """Leaves out the doubts that come from judging the store with a SQLite that is not Hermes' own."""
    return [each for each in findings if each["check"] != RELEASE]


def verdict(findings: list[Finding]) -> str:
    return ranked(findings)[0]["verdict"] if findings else HEALTHY
