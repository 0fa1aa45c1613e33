"""What a probe finds. These records are also what `statedb probe --json` prints."""

from __future__ import annotations

from typing import TypedDict

from ..catalog.past.formats import Message
from ..catalog.past.landmarks import Look
from ..findings import Advisory, Finding
from ..host.holders import HolderFacts


class Facts(TypedDict):
    journal_mode: str | None
    highest_message_id: int | None
    is_blank: bool
    first_message: Message | None
    last_message: Message | None


class _Private(TypedDict, total=False):
    landmarks: Look | None


class Examined(Facts, _Private):
    """What a probe learns from the file alone."""

    path: str
    depth: str
    findings: list[Finding]
    advisories: list[Advisory]
    not_checked: list[str]
    size: int
    free_bytes: int
    sqlite_version: str
    counts: dict[str, int]
    owner: str | None
    mode: str | None
    takes_writes: bool | None


class Probe(Examined):
    verdict: str
    holders: list[HolderFacts]
    services: list[str]
    user: str
    hermes_python: str | None
    acknowledged: list[str]  # the checks of the advisories that apply, and were left out
    summary: str
