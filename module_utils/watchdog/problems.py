"""Tracks the open problems. A fault that several jobs see is one problem."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, cast

from .. import findings, next_step
from ..alerts import message, outbox
from ..alerts.formats import Alert, Queued
from ..alerts.message import CRITICAL, SEVERITIES, WARNING
from ..hermes.signatures import SIGNATURES
from ..text import first_of
from ..wording import ForPlaybooks, Wording
from .config import Config, Remedy
from .formats import Problem, State, StoredSign

TOPICS = ("store", "database", "snapshots", "disk", "jobs", "advisory")
STORE, DATABASE, SNAPSHOTS, DISK, JOBS, ADVISORY = TOPICS
# The checks of the topic SNAPSHOTS, besides the offsite job's own.
AGE, MOMENT, CAP, MAINTENANCE = "age", "moment", "cap", "maintenance"
LOGS, FREE = "logs", "free"  # a check of the topic STORE, and one of DISK
# These topics have one problem for all the profiles of a home. ADVISORY has one for each name that follows a slash.
_SHARED = (DISK, JOBS, ADVISORY)
LINES_KEPT = 6
STOPPED = "a job has stopped running"

NO_RESTART = (
    "Do not restart or stop Hermes: the newest messages may exist only in files that it holds open. "
    "The command below saves them first, and then restarts it."
)

_HEADLINES = {
    findings.WIPED: "is missing or has been wiped",
    findings.DAMAGED: "is damaged",
    findings.STALE_HANDLES: "has a process on deleted files, whose writes may be lost",
    findings.NOT_WRITABLE: "cannot be written",
    findings.SEARCH_DAMAGED: "has damaged search",
}
# The fault for each headline, for signs that name none, as in the state file of an earlier release.
_FAULT_OF = {
    **{each.meaning: each.fault for each in SIGNATURES.values() if each.fault},
    **{f"the store {headline}": verdict for verdict, headline in _HEADLINES.items()},
}


class Sign(NamedTuple):
    """What one check saw."""

    severity: str
    headline: str
    evidence: Sequence[str]
    remedy: Remedy = Remedy("")
    # If set, only a full check that began after this time can clear the sign.
    probe_after: float | None = None
    # Each kind of critical fault seen, with its headline. All checks use the same name for the same fault.
    faults: dict[str, str] | None = None
    # They follow the first line of evidence. Alerts and `statedb status` each put them into their own words.
    steps: Sequence[next_step.Step] = ()
    profile: str = ""  # where it was seen, once it is part of a problem


def sign_of(found: list[findings.Finding], name: str, remedy: Remedy) -> Sign | None:
    """Turn findings into a Sign, or None. `unknown` findings are neither good nor bad news, and are left out."""
    known = [each for each in findings.ranked(found) if each["verdict"] != findings.UNKNOWN]
    if not known:
        return None
    verdict = known[0]["verdict"]
    severity = WARNING if verdict == findings.SEARCH_DAMAGED else CRITICAL
    faults = {each["verdict"]: f"{name} {_HEADLINES[each['verdict']]}" for each in known}
    headline = faults[verdict]
    faults.pop(findings.SEARCH_DAMAGED, None)
    return Sign(severity, headline, [each["message"] for each in known], remedy, faults=faults)


def unjudged(unknown: list[findings.Finding], name: str, config: Config) -> Sign | None:
    """A check that cannot judge what it saw will not do better next time, so it must not pass for a good one."""
    evidence = [each["message"] for each in unknown]
    return Sign(WARNING, f"{name} may have a fault", evidence, config.remedy("watchdogs")) if unknown else None


class Problems:
    """The problems of one profile, within the jobs' state. With a `database`, the topic STORE means that one."""

    def __init__(self, state: State, profile: str, database: str = "") -> None:
        self._all = state["problems"]
        self._profile, self._database = profile, database

    def note(self, topic: str, check: str, sign: Sign | None) -> None:
        """Replace what this check saw before."""
        key = self._key(topic)
        if sign:
            topic_shown = key.partition("/")[0]
            problem = self._all.setdefault(key, {"topic": topic_shown, "since": time.time(), "signs": {}})
            evidence = [line[:800] for line in first_of(sign.evidence, LINES_KEPT)]
            fields = sign._replace(evidence=evidence, steps=list(sign.steps), profile=self._profile)._asdict()
            fields.update(fields.pop("remedy")._asdict())
            problem["signs"][self._name(topic, check)] = cast(StoredSign, fields)
        elif key in self._all:
            self._all[key]["signs"].pop(self._name(topic, check), None)

    def note_until_checked(self, check: str, sign: Sign | None) -> None:
        """Note what a partial check of the store saw. Once that has gone, the alert stays until a full check: the
        holder of a deleted WAL, for one, can do damage as it exits."""
        before = self.seen(STORE, check)
        if sign or not before:
            self.note(STORE, check, sign)
        elif not before["probe_after"]:
            before["probe_after"] = time.time()

    def seen(self, topic: str, check: str) -> StoredSign | None:
        return self._signs(topic).get(self._name(topic, check))

    @property
    def of_store(self) -> Problem | None:
        problem = self._all.get(self._key(STORE))
        return problem if problem and problem["signs"] else None

    @property
    def is_critical(self) -> bool:
        return any(each["severity"] == CRITICAL for each in self._signs(STORE).values())

    @property
    def is_wiped(self) -> bool:
        return _is_a_wipe(self.of_store)

    def awaiting_probe(self) -> dict[str, float]:
        """Returns `probe_after` for each check whose sign only a full check can clear."""
        signs = self._signs(STORE)
        return {name.rpartition("/")[2]: each["probe_after"] for name, each in signs.items() if each["probe_after"]}

    def severity(self, topic: str) -> int:
        """For DATABASE and ADVISORY, that of the profile's worst."""
        its = topic if topic in (DATABASE, ADVISORY) else None
        wanted = (each for key, each in self._all.items() if each["topic"] == its or key == self._key(topic))
        signs = (sign for each in wanted for sign in each["signs"].values() if sign["profile"] == self._profile)
        return max((SEVERITIES.index(each["severity"]) for each in signs), default=0)

    def end_all(self) -> None:
        """Ends the problems of a database that is no longer watched."""
        for topic in (STORE, SNAPSHOTS, *(key for key in self._all if key.startswith(_SHARED))):
            signs = self._signs(topic)
            for name in [each for each in signs if each == self._name(topic, each.rpartition("/")[2])]:
                del signs[name]

    def drop_all(self) -> None:
        """Drop the profile's problems without an all-clear alert, since nothing has shown that they are over."""
        for key, problem in list(self._all.items()):
            others = {name: sign for name, sign in problem["signs"].items() if sign["profile"] != self._profile}
            if problem["signs"] and not others:
                del self._all[key]
            problem["signs"] = others

    def _signs(self, topic: str) -> dict[str, StoredSign]:
        problem = self._all.get(self._key(topic))
        return problem["signs"] if problem else {}

    @property
    def key(self) -> str:
        """That of the store's problem."""
        return f"{DATABASE}/{self._profile}/{self._database}" if self._database else f"{STORE}/{self._profile}"

    def _key(self, topic: str) -> str:
        return self.key if topic == STORE else topic if topic.startswith(_SHARED) else f"{topic}/{self._profile}"

    def _name(self, topic: str, check: str) -> str:
        """The databases of a profile share its other problems, so that a full disk, for one, is a single alert."""
        return "/".join(filter(None, (self._profile, "" if topic == STORE else self._database, check)))


def worded(lines: Sequence[str], steps: Sequence[next_step.Step], wording: Wording) -> list[str]:
    """Returns the lines, with the steps at the end of the first."""
    return [f"{line} {next_step.words(steps, wording)}".strip() for line in lines[:1]] + list(lines[1:])


def _is_a_wipe(problem: Problem | None) -> bool:
    return bool(problem and any(findings.WIPED in faults for _, faults in with_faults(problem)))


def summary(problem: Problem, wording: Callable[[str], Wording], known: Collection[str] = ()) -> tuple[str, Sign]:
    """Returns the problem's profiles, and its worst sign with the evidence of all. `wording` gives the reader's for a
    profile. A fault that is not yet `known` supplies the headline."""

    def rank(entry: tuple[StoredSign, dict[str, str]]) -> tuple[int, bool, bool]:
        sign, its_faults = entry
        is_old = all(fault in known for fault in its_faults)
        return -SEVERITIES.index(sign["severity"]), is_old, bool(sign["probe_after"])

    signs = sorted(with_faults(problem), key=rank)
    worst, faults = signs[0][0], {fault: headline for _, each in signs for fault, headline in each.items()}
    news = [headline for fault, headline in signs[0][1].items() if fault not in known]
    lines = (worded(sign["evidence"], sign.get("steps", ()), wording(sign["profile"])) for sign, _ in signs)
    healing = problem.get("healing", {})
    remarks = healing.get("remarks", [])
    if not isinstance(wording(worst["profile"]), ForPlaybooks):
        remarks = healing.get("on_host", remarks)
    evidence = [*remarks, *dict.fromkeys(line for each in lines for line in each)]
    # Put the warning first, since a long alert is cut at the end.
    if findings.STALE_HANDLES in faults:
        evidence.insert(0, NO_RESTART)
    headline, remedy = news[0] if news else worst["headline"], Remedy(worst["command"], worst.get("operation"))
    sign = Sign(worst["severity"], headline, evidence, remedy, faults=faults, profile=worst["profile"])
    return ", ".join(sorted({each["profile"] for each, _ in signs})), sign


def with_faults(problem: Problem) -> Iterator[tuple[StoredSign, dict[str, str]]]:
    """Yields each sign with its faults. A critical sign that names none gets one from its headline or its check."""
    for name, sign in problem["signs"].items():
        faults = sign.get("faults") or {}
        if not faults and sign["severity"] == CRITICAL:
            faults = {_FAULT_OF.get(sign["headline"], name.rpartition("/")[2]): sign["headline"]}
        yield sign, faults


def told_faults(problem: Problem) -> list[str]:
    told = problem.get("told")
    if not told:
        return []
    if "faults" in told:
        return list(told["faults"])
    # An earlier release kept only the headline.
    return [fault for sign, faults in with_faults(problem) if sign["headline"] == told["headline"] for fault in faults]


def open_in(state: State) -> list[Problem]:
    return [problem for problem in state["problems"].values() if problem["signs"]]


def post(queue: list[Queued], config: Config, event: str, key: str, profile: str, sign: Sign, since: float) -> Alert:
    alert: Alert = {
        "format": message.FORMAT,
        "id": os.urandom(8).hex(),
        "event": event,
        "severity": sign.severity,
        "topic": key.partition("/")[0],
        "problem": key,
        "host": config.alerting.host,
        "user": config.user,
        "home": config.home,
        "profile": profile,
        "headline": sign.headline,
        "evidence": worded(sign.evidence, sign.steps, config.at_workstation()),
        "command": sign.remedy.command or None,
        "since": message.stamp(since),
        "at": message.stamp(time.time()),
    }
    outbox.post(queue, alert, config.alerting.channels)
    return alert
