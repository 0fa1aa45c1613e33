"""What is wrong now, and who has been told. Many jobs can see one fault; it is one problem, with one alert."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..alerts import message, outbox
from ..alerts.message import ALERT, ALL_CLEAR, CRITICAL, OK, REMINDER, SEVERITIES, WARNING, Alert
from ..health import findings
from ..health.findings import Finding
from ..quantities import duration_text
from .config import Config
from .memory import State

STORE, DATABASE, SNAPSHOTS, DISK, JOBS = TOPICS = ("store", "database", "snapshots", "disk", "jobs")
# These have one cause for all the profiles of a home.
_SHARED = (DISK, JOBS)
_LINES_KEPT = 6

_HEADLINES = {
    findings.WIPED: "is missing or has been wiped",
    findings.DAMAGED: "is damaged",
    findings.STALE_HANDLES: "has a process on deleted files, whose writes may be lost",
    findings.NOT_WRITABLE: "cannot be written",
    findings.SEARCH_DAMAGED: "has damaged search",
}
_OVER = {
    STORE: "the store passes a full check",
    DATABASE: "the database passes its check, or is gone",
    SNAPSHOTS: "the snapshots are in order",
    DISK: "there is room on the disk",
    JOBS: "the jobs are running",
}


class Sign(NamedTuple):
    """What one check saw."""

    severity: str
    headline: str
    evidence: Sequence[str]
    command: str
    # If set, it stands until a full check that began after this time has had its say.
    probe_after: float | None = None


def sign_of(found: list[Finding], name: str, command: str) -> Sign | None:
    """`unknown` is neither good nor bad news, and is left out."""
    known = [each for each in findings.ranked(found) if each["verdict"] != findings.UNKNOWN]
    if not known:
        return None
    verdict = known[0]["verdict"]
    severity = WARNING if verdict == findings.SEARCH_DAMAGED else CRITICAL
    return Sign(severity, f"{name} {_HEADLINES[verdict]}", [each["message"] for each in known], command)


class Problems:
    """The problems of one profile, within the jobs' memory."""

    def __init__(self, state: State, profile: str) -> None:
        self._all: dict[str, Any] = state["problems"]
        self._profile = profile

    def note(self, topic: str, check: str, sign: Sign | None, subject: str = "") -> None:
        """Replace what this check saw before. `subject` tells apart the problems of one topic."""
        key = self._key(topic, subject)
        if sign:
            more = [f"and {len(sign.evidence) - _LINES_KEPT} more"] * (len(sign.evidence) > _LINES_KEPT)
            evidence = [line[:500] for line in sign.evidence[:_LINES_KEPT]] + more
            problem = self._all.setdefault(key, {"topic": topic, "since": time.time(), "signs": {}})
            problem["signs"][self._name(check)] = {**sign._asdict(), "evidence": evidence, "profile": self._profile}
        elif key in self._all:
            self._all[key]["signs"].pop(self._name(check), None)

    def seen(self, topic: str, check: str, subject: str = "") -> Sign | None:
        sign = self._all.get(self._key(topic, subject), {}).get("signs", {}).get(self._name(check))
        return Sign(*(sign[name] for name in Sign._fields)) if sign else None

    def awaiting_probe(self) -> dict[str, float]:
        """For each check whose sign only a full check can take back, from when."""
        signs = self._all.get(self._key(STORE, ""), {}).get("signs", {})
        return {name.rpartition("/")[2]: each["probe_after"] for name, each in signs.items() if each["probe_after"]}

    def severity(self, topic: str) -> int:
        signs = (sign for each in self._all.values() if each["topic"] == topic for sign in each["signs"].values())
        return max(
            (SEVERITIES.index(each["severity"]) for each in signs if each["profile"] == self._profile), default=0
        )

    def drop_all(self) -> None:
        """Without an all-clear: nothing has shown that they are over."""
        for key, problem in list(self._all.items()):
            others = {name: sign for name, sign in problem["signs"].items() if sign["profile"] != self._profile}
            if problem["signs"] and not others:
                del self._all[key]
            problem["signs"] = others

    def _key(self, topic: str, subject: str) -> str:
        return topic if topic in _SHARED else "/".join(filter(None, (topic, self._profile, subject)))

    def _name(self, check: str) -> str:
        return f"{self._profile}/{check}"


def announce(state: State, config: Config) -> None:
    """Queue an alert for each problem that is new, worse, long-standing or over."""
    now = time.time()
    for key, problem in list(state["problems"].items()):
        told = problem.get("told")
        if not problem["signs"]:
            del state["problems"][key]
            if told:
                lasted = f"It was: {told['headline']}. It lasted {duration_text(max(0, now - problem['since']))}."
                over = Sign(OK, _OVER[problem["topic"]], [lasted], "")
                post(state, config, ALL_CLEAR, key, told["profile"], over, problem["since"])
            continue
        profile, sign = summary(problem)
        worse = not told or SEVERITIES.index(sign.severity) > SEVERITIES.index(told["severity"])
        if worse or (config.remind_every and abs(now - told["at"]) >= config.remind_every):
            post(state, config, ALERT if worse else REMINDER, key, profile, sign, problem["since"])
            problem["told"] = {"severity": sign.severity, "headline": sign.headline, "profile": profile, "at": now}


def summary(problem: dict[str, Any]) -> tuple[str, Sign]:
    """The profiles that it concerns, and its worst sign with the evidence of all."""
    signs = sorted(
        problem["signs"].values(), key=lambda sign: (-SEVERITIES.index(sign["severity"]), bool(sign["probe_after"]))
    )
    evidence = list(dict.fromkeys(line for sign in signs for line in sign["evidence"]))
    worst = Sign(signs[0]["severity"], signs[0]["headline"], evidence, signs[0]["command"])
    return ", ".join(sorted({sign["profile"] for sign in signs})), worst


def standing(state: State) -> Iterator[tuple[str, Sign]]:
    return (summary(problem) for problem in state["problems"].values() if problem["signs"])


def post(state: State, config: Config, event: str, key: str, profile: str, sign: Sign, since: float) -> None:
    outbox.post(state["outbox"], compose(config, event, key, profile, sign, since), config.channels)


def compose(config: Config, event: str, key: str, profile: str, sign: Sign, since: float) -> Alert:
    return {
        "format": message.FORMAT,
        "id": os.urandom(8).hex(),
        "event": event,
        "severity": sign.severity,
        "topic": key.partition("/")[0],
        "problem": key,
        "host": config.host,
        "user": config.user,
        "home": config.home,
        "profile": profile,
        "headline": sign.headline,
        "evidence": list(sign.evidence),
        "command": sign.command or None,
        "since": message.stamp(since),
        "at": message.stamp(time.time()),
    }
