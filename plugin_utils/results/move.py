"""Reports a move. Both hosts are given the answers of both, and one of them prints them."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from ...module_utils.findings import HEALTHY, UNKNOWN
from ...module_utils.rebuild.move.formats import COPYING, MOVED, SERVING, SETTLED
from ..reports import saving
from ..reports.incident import IncidentPage, Section
from ..reports.rendering import Code
from .told import Given, RoleReport, entry, sentences

Answers = dict[str, Any]  # by the names of the steps

_TONES = {"moved": "good", "rolled_back": "warn", "refused": "warn", "failed": "bad"}
_LOST = {"alerts": "sent alerts", "heartbeat_url": "sent a heartbeat", "offsite": "sent copies off the host"}


class _Both(NamedTuple):
    old: Answers
    new: Answers

    @classmethod
    def of(cls, given: Given) -> _Both:
        sides = (given.result(side).items() for side in ("old", "new"))
        return cls(*({name: each for name, each in side if each and not each.get("skipped")} for side in sides))

    def failures(self, given: Given) -> list[str]:
        hosts = zip((given.checked["move_from"], given.checked["move_to"]), self)
        failed = [(host, each) for host, answers in hosts for each in answers.values() if each.get("msg")]
        # A copy that was cut off has its cause on the other host.
        return [
            f"{host}: {each['msg']}" for host, each in [one for one in failed if not one[1].get("cut_off")] or failed
        ]


def plan(given: Given) -> RoleReport:
    is_new, own, other = given.host == given.checked["move_to"], given.result("own"), given.result("other")
    elsewhere = f"The home cannot move, and {given.checked['move_from' if is_new else 'move_to']} says why."
    if not own:
        return RoleReport([], failure=elsewhere)
    found = given.found()
    told = RoleReport([], list(own.get("summary", ())), sentences(found.unseen))
    if is_new and not told.failure and own["summary"]:
        told.lines += _about_watchdogs(given, other["watched"], own["standing"]["user"] == other["standing"]["user"])
    told.failure = told.failure or (None if "standing" in other else elsewhere)
    if resumed := given.result("resumed"):
        told.lines = resumed.get("summary", [])
        told.failure = sentences(filter(None, (told.failure, resumed.get("msg"))))
    outcome = "refused" if told.failure else "planned"
    is_changed = given.check_mode and not told.failure and own["standing"]["state"] not in (MOVED, SETTLED)
    told.stores += ({**entry(store, told.failure, changed=is_changed), "outcome": outcome} for store in found.stores)
    told.stores += ({**each, "outcome": "refused", "code": found.code} for each in found.entries_for_unseen())
    return told


def ending(given: Given) -> RoleReport:
    both, is_new = _Both.of(given), given.host == given.checked["move_to"]
    failures, outcome = both.failures(given), _outcome(both)
    stores = both.old["found"]["stores"] if not is_new else _as_on_the_new_host(both)
    code = next((each["code"] for side in both for each in side.values() if each.get("msg") and "code" in each), None)
    told = RoleReport([], failure=sentences(failures))
    serves = outcome == "moved" if is_new else outcome in ("rolled_back", "refused")
    serves = serves and not both.old.get("merged", {}).get("msg")
    for store in stores:
        ended = entry(store, told.failure, changed=any(each.get("changed") for each in both[is_new].values()))
        told.stores.append({**ended, "verdict": HEALTHY if serves else UNKNOWN, "outcome": outcome, "code": code})
    if is_new and outcome == "moved":
        told.failure = None  # it must still get its watchdogs. The old host fails in its place.
    elif is_new:
        told.failure = f"The home has not moved here. {given.checked['move_from']} says why."
    if not is_new:
        told.lines = _lines(given, both, outcome, failures)
    was_stopped = both.old["found"]["standing"]["state"] not in (COPYING, MOVED)
    told.more["has_stopped"] = was_stopped or "standing" in both.new.get("caught_up", {})
    return told


def _outcome(both: _Both) -> str:
    old, new = ([each["standing"].get("state") for each in side.values() if "standing" in each] for side in both)
    if old[-1] == MOVED or ("finished" in both.old and {SERVING, SETTLED} & set(new[1:])):
        return "moved"
    if "standing" in both.old.get("resumed", {}):
        return "rolled_back" if both.old["resumed"].get("changed") else "refused"
    return "refused" if "stopped" not in both.old and old[-1] == COPYING else "failed"


def _as_on_the_new_host(both: _Both) -> list[Any]:
    old, new = both.old["found"]["standing"], both.new["found"]["standing"]
    stores = both.old["found"]["stores"]
    return [
        {**each, "path": new["home"] + each["path"].removeprefix(old["home"]), "user": new["user"]} for each in stores
    ]


def _lines(given: Given, both: _Both, outcome: str, failures: list[str]) -> list[str]:
    def said(side: Answers, *names: str) -> list[str]:
        return [line for name in names for line in side.get(name, {}).get("summary", ())]

    offline = _offline(both)
    if outcome == "moved":
        lines = said(both.new, "started", "withdrawn")
        if offline is not None:
            lines.insert(1, f"Hermes was offline for {offline:.1f} s, besides its own stop and start.")
        lines += [*said(both.new, "protected"), *said(both.old, "stopped", "finished")]
    else:
        lines = [*said(both.old, "resumed"), *said(both.new, "withdrawn"), *said(both.old, "merged")]
        headline = "The move to {} has not ended." if outcome == "failed" else "The home has not moved to {}."
        lines = [headline.format(given.checked["move_to"]), *lines]
    if failures:
        lines += [*failures, "To try again, or to finish it:", given.checked["again"]]
    if outcome == "moved" and not any(each.get("changed") for side in both for each in side.values()):
        return lines
    return [*lines, _save(given, both, outcome, lines, failures)]


def _offline(both: _Both) -> float | None:
    """A run that only finishes an earlier one cannot know it."""
    quiet_at, started_at = both.old.get("stopped", {}).get("quiet_at"), both.new.get("started", {}).get("started_at")
    is_whole = quiet_at and started_at and both.old["found"]["standing"]["state"] == COPYING
    return round(max(0.0, started_at - quiet_at), 2) if is_whole else None


def _save(given: Given, both: _Both, outcome: str, lines: list[str], failures: list[str]) -> str:
    old, new = (side["found"]["standing"] for side in both)
    hosts, now, offline = (given.checked["move_from"], given.checked["move_to"]), time.gmtime(), _offline(both)
    data = {
        "format": 1,
        "outcome": outcome,
        "from": {"host": hosts[0], "home": old["home"], "user": old["user"]},
        "to": {"host": hosts[1], "home": new["home"], "user": new["user"]},
        "offline_seconds": offline,
        "stop_seconds": both.old.get("stopped", {}).get("stop_seconds"),
        "problems": failures,
        "summary": lines,
    }
    planned = [line for side in both for line in side["found"]["summary"]]
    facts = IncidentPage(
        title=f"Move from {hosts[0]} to {hosts[1]}",
        outcome=outcome.replace("_", " "),
        ended=time.strftime("%Y-%m-%d %H:%M:%S UTC", now),
        tone=_TONES[outcome],
        message=lines[0],
        path=Code(old["home"]),
        figures=[] if offline is None else [(f"{offline:.1f} s", "offline, besides Hermes' own stop and start")],
        cause=None,
        signature="",
        why=[],
        timeline=[],
        remarks=[],
        sections=[Section("What happened", items=lines[1:]), Section("What was planned", items=planned)],
        map=None,
    )
    name = f"move-{time.strftime('%Y%m%d-%H%M%S', now)}-{hosts[1]}"
    return saving.page(given.checked["report_dir"], name, data, lambda: facts)


def _about_watchdogs(given: Given, watched: list[str], is_same_user: bool) -> list[str]:
    own, origin = given.checked["watching"], given.checked["move_from"]
    if watched and not own:
        lines = [f"then install the watchdogs, with the settings that they have on {origin}"]
        if "offsite" in watched and not is_same_user:
            lines.append(f"WARNING: only {origin}'s user can go on with its copies off the host. Set statedb_offsite.")
        return lines
    lost = [name for name in watched if name in _LOST and name not in own]
    return [
        "then install the watchdogs, with the inventory's settings",
        *(f"WARNING: {origin} {_LOST[name]}, but statedb_{name} is not set for this host." for name in lost),
    ]
