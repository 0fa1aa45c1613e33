"""Reports the plan and the outcome of a recovery or another operation."""

from __future__ import annotations

import os

from ...module_utils import findings
from ...module_utils.recovery import consent
from ...module_utils.recovery.operations.request import ROLLBACK
from ...module_utils.recovery.outcome import ABANDONED, FAILED, HEALTHY, READY, RECOVERED, REFUSED
from ...module_utils.text import printable
from .. import commands
from ..reports import saving
from .told import NO_STORE, Given, Result, Told, entries_for_unseen, entry, sentences, unseen

PLANNED = "planned"

_OUTCOMES = {"none": HEALTHY, "refuse": REFUSED, "recover": PLANNED}
_REFUSALS = (REFUSED, ABANDONED)
_GOES_ON = (HEALTHY, READY, RECOVERED, *_REFUSALS)
# The reason is already printed. If these messages repeated it, Ansible would print it twice more, as JSON.
_WAS_REFUSED = "Not all of the work was done on this host. The reason is printed above, after the host's name."
_HAS_FAILED = "The work failed on this host, as is printed above. No further host is touched until you run this again."
_SEVERAL_STORES = (
    "statedb_extra_sources is set, but this host has several stores, and a copy belongs to one. "
    "Choose it with statedb_profiles and statedb_hermes_home. Nothing was changed."
)


def plan(given: Given) -> Told:
    found = given.found()
    stores = found["stores"]
    work = [store for store in stores if store["action"] == "recover"]
    if work and len(stores) > 1 and given.checked["has_extra_sources"]:
        found.update(problem=_SEVERAL_STORES, code="several_stores")
        stores, work = [], []
    told = Told(list(map(_planned, stores)))
    told.stores += entries_for_unseen(found, outcome=REFUSED, incident=None, verdict_after=None, code=found.get("code"))
    told.lines = [line for store in stores for line in store["plan_lines"]]
    told.lines += [f"Refused: {reason}" for reason in unseen({**found, "error": None})]
    told.lines += _unheard(given, stores) if told.stores else [NO_STORE]
    told.failure = found["error"] or (_WAS_REFUSED if found["problem"] else None)
    told.more = {"work": list(map(_work, work)), "refusal": _refusal(told.stores)}
    return told


def ending(given: Given) -> Told:
    """A failure after Hermes was stopped fails the host here and halts the fleet. A refusal waits for the last play."""
    prepared = {store["path"]: _as_prepared(result) for store, result in given.items("prepared")}
    ready = [path for path, result in prepared.items() if "to_install" in result]
    results = {**prepared, **dict(zip(ready, _installed(given, len(ready))))}
    told, planned = Told([]), given.result("plan")["stores"]
    for store in planned:
        result = results.get(store["path"])
        if not result:
            told.stores.append(store)
            continue
        result = _after_own_checks(given, result)
        told.lines += _lines(given, result)
        problem = None if result["outcome"] in (HEALTHY, READY, RECOVERED) else result["msg"]
        told.stores.append(_entry({**store, **result}, result["outcome"], problem))
    told.lines = _once_each(told.lines)
    if any(result["outcome"] not in (*_GOES_ON, PLANNED) for result in told.stores):
        told.failure = _HAS_FAILED
    told.more = {"refusal": _refusal(told.stores)}
    return told


def _planned(store: Result) -> Result:
    first = next(iter(store["refusal_codes"]), None)
    return _entry({**store, "code": first}, _OUTCOMES[store["action"]], sentences(store["refusals"]))


def _entry(store: Result, outcome: str, problem: str | None) -> Result:
    more = {name: store.get(name) for name in ("incident", "verdict_after", "code")}
    return entry(store, problem, changed=bool(store.get("changed")), outcome=outcome, **more)


def _work(store: Result) -> Result:
    return {
        **{name: store[name] for name in ("path", "home", "user", "hermes_python", "damage")},
        "shown": printable(store["path"]),
    }


def _refusal(stores: list[Result]) -> str | None:
    return _WAS_REFUSED if any(each["outcome"] in _REFUSALS for each in stores) else None


def healings(given: Given, stores: list[Result]) -> list[str]:
    """Saves the report of each healing that this workstation has not heard of, and returns the lines for them."""
    return _news(given, [each for store in stores for each in store.get("healings", ())])


def _unheard(given: Given, stores: list[Result]) -> list[str]:
    """Returns the lines for earlier runs whose report never reached this workstation, as after a lost connection."""
    latest = [each for store in stores for each in store["latest"]]
    lines = _news(given, [each for each in latest if not _is_a_healing(each)])
    if lines and given.checked["post_start_tasks"]:
        lines.append("If that run was cut off, it did not run statedb_post_start_tasks. Do their work by hand.")
    return _news(given, list(filter(_is_a_healing, latest))) + lines


def _news(given: Given, results: list[Result]) -> list[str]:
    lines = []
    for result in (each for each in results if not saving.has_incident(each, _reports(given))):
        what = "A healing by the watchdogs" if _is_a_healing(result) else "An earlier run"
        lines += [f"{what}, whose report is not on this workstation:", *_lines(given, result)]
    return lines


def _is_a_healing(result: Result) -> bool:
    return bool(result["report"]["incident"].get("unattended"))


def _as_prepared(result: Result) -> Result:
    """A result without an outcome counts as refused: while it prepares, the module has stopped nothing."""
    return {"outcome": REFUSED, "summary": [f"Refused: {result.get('msg')}"], **result}


def _installed(given: Given, count: int) -> list[Result]:
    """Returns a result for each store that was ready, or [] if the run ended before the cutover."""
    withdrawn = given.result("withdrawn")
    result = withdrawn or given.result("collected") or given.result("launched")
    if not result:
        return []
    if "outcome" in result:
        # The task that only collects the result reports no change of its own.
        changed = result["changed"] or bool(given.result("launched").get("changed"))
        return [{**result, "changed": changed}, *result["others"]]
    if withdrawn:
        outcome, message = REFUSED, f"statedb_pre_stop_tasks failed, so nothing was stopped. {result['msg']}"
    else:
        outcome, message = FAILED, f"{result['msg']} If the work had begun, it goes on by itself on the host."
    return [{"outcome": outcome, "msg": message, "summary": [message], "changed": not withdrawn}] * count


def _after_own_checks(given: Given, result: Result) -> Result:
    """Fails a recovery that passed the engine's verification, but not the role's own checks afterwards."""
    handles, probe = (
        next((each for item, each in given.items(name) if item["incident"] == result.get("incident")), None)
        for name in ("handles", "probes")
    )
    if handles is None or probe is None:
        return result
    result = {**result, "verdict_after": probe.get("verdict", findings.UNKNOWN)}
    # A rollback brings the old file back with its faults, on purpose.
    judged = [handles] if given.checked["operation"] == ROLLBACK else [handles, probe]
    doubts = [doubt for each in judged if each.get("verdict") != findings.HEALTHY for doubt in _doubts(each)]
    if result["outcome"] != RECOVERED or not doubts:
        return result
    message = (
        f"Failed: {result['path']} passed the recovery's own checks, but not the check that followed: "
        f"{'; '.join(dict.fromkeys(doubts))}. Run this again."
    )
    before = [f"Before that: {result['summary'][0]}", *result["summary"][1:]]
    return {**result, "outcome": FAILED, "msg": message, "summary": [message, *before]}


def _doubts(check: Result) -> list[str]:
    return [each["message"] for each in check.get("findings", ())] or [str(check.get("msg")).rstrip(".")]


def _lines(given: Given, result: Result) -> list[str]:
    """Returns the operator's lines for one result, and saves its incident report."""
    checked = given.checked
    lines: list[str] = []
    for line in result["summary"]:
        text, command, rest = consent.split(line, checked["again"])
        lines += filter(None, (text, command and f"    {command}", command and checked["hint"], rest))
    if "incident" in result and not given.check_mode:
        store = {"statedb_hermes_home": result["home"], "statedb_profiles": result["profile"]}
        rollback = [commands.playbook(checked["command"], "rollback", given.host)]
        rollback += [commands.extra_variable(*each) for each in store.items()]
        lines.append(saving.incident(result, given.host, " ".join(rollback), _reports(given)))
    return lines


def _once_each(lines: list[str]) -> list[str]:
    """Drops consecutive duplicates: stores whose run was interrupted together have the same line."""
    return [line for number, line in enumerate(lines) if not number or line != lines[number - 1]]


def _reports(given: Given) -> str:
    return os.path.join(given.checked["report_dir"], given.host)
