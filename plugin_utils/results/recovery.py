"""Reports the plan and the outcome of a recovery or another operation."""

from __future__ import annotations

import os
from dataclasses import replace

from ...module_utils import findings, wording
from ...module_utils.hermes.homes import STORE
from ...module_utils.recovery import consent
from ...module_utils.recovery.operations.request import ROLLBACK
from ...module_utils.recovery.outcome import ABANDONED, FAILED, HEALTHY, READY, RECOVERED, REFUSED
from ...module_utils.text import printable
from ..answers import FoundStore, IncidentAnswer, WorkAnswer
from ..reports import incident, saving
from .told import NO_STORE, Given, RoleReport, StoreResult, StoreToWorkOn, entry, sentences

PLANNED = "planned"

_FILES_NAMED = 20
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


def plan(given: Given) -> RoleReport:
    found = given.found()
    every = [*found.stores, *found.others]
    work = [store for store in every if store["action"] == "recover"]
    if work and sum(store["is_first"] for store in every) > 1 and given.checked["has_extra_sources"]:
        found, every, work = replace(found, problem=_SEVERAL_STORES, code="several_stores"), [], []
    told = RoleReport(list(map(_planned, every)))
    told.stores += (_before_the_work(each, REFUSED, found.code) for each in found.entries_for_unseen())
    # The past comes first, so that the last word is about the present.
    told.lines = _unheard(given, every) if told.stores else [NO_STORE]
    told.lines += [line for store in every for line in (*store["plan_lines"], *store["notes"])]
    told.lines += [f"Refused: {reason}" for reason in (found.problem, *found.not_checked) if reason]
    told.failure = found.error or (_WAS_REFUSED if found.problem else None)
    told.more = {"work": list(map(_work, work)), "refusal": _refusal(told.stores)}
    return told


def ending(given: Given) -> RoleReport:
    """A failure after Hermes was stopped fails the host here and halts the fleet. A refusal waits for the last play."""
    prepared = {store["path"]: _as_prepared(result) for store, result in given.items("prepared")}
    ready = [path for path, result in prepared.items() if "to_install" in result]
    results = {**prepared, **dict(zip(ready, _installed(given, len(ready))))}
    told = RoleReport([])
    for store in given.result("plan")["stores"]:
        result = results.get(store["path"])
        if not result:
            told.stores.append(store)
            continue
        result = _after_own_checks(given, result)
        told.lines += _lines(given, result)
        told.stores.append(_after_the_work(store, result))
    told.lines = _once_each(told.lines)
    if any(result["outcome"] not in (*_GOES_ON, PLANNED) for result in told.stores):
        told.failure = _HAS_FAILED
    told.more = {"refusal": _refusal(told.stores)}
    return told


def _planned(store: FoundStore) -> StoreResult:
    code = next(iter(store["refusal_codes"]), None)
    result = _before_the_work(entry(store, sentences(store["refusals"])), _OUTCOMES[store["action"]], code)
    return {**result, "database": store["database"], "files": store["files"]}


def _before_the_work(store: StoreResult, outcome: str, code: str | None) -> StoreResult:
    unknown: StoreResult = {**store, "database": None, "files": [], "incident": None, "verdict_after": None}
    return {**unknown, "outcome": outcome, "code": code}


def _after_the_work(planned: StoreResult, result: IncidentAnswer) -> StoreResult:
    return {
        **planned,
        "verdict": result.get("verdict", planned["verdict"]),
        "changed": bool(result.get("changed")),
        "problem": None if result["outcome"] in (HEALTHY, READY, RECOVERED) else result["msg"],
        "outcome": result["outcome"],
        "incident": result.get("incident"),
        "verdict_after": result.get("verdict_after"),
        "code": result.get("code"),
    }


def _work(store: FoundStore) -> StoreToWorkOn:
    return StoreToWorkOn(
        path=store["path"],
        named_path=store["named_path"],
        has_sessions=store["has_sessions"],
        is_database=store["database"] is not None,
        files=store["files"],
        is_first=store["is_first"],
        run=store["run"],
        user=store["user"],
        hermes_python=store["hermes_python"],
        damage=store["damage"],
        shown=printable(store["path"] if store["database"] else f"the files of {store['home']}"),
    )


def _refusal(stores: list[StoreResult]) -> str | None:
    return _WAS_REFUSED if any(each["outcome"] in _REFUSALS for each in stores) else None


def healings(given: Given, stores: list[FoundStore]) -> list[str]:
    """Saves the report of each healing that this workstation has not heard of, and returns the lines for them."""
    return _news(given, [each for store in stores for each in store.get("healings", ())])


def _unheard(given: Given, stores: list[FoundStore]) -> list[str]:
    """Returns the lines for earlier runs whose report never reached this workstation, as after a lost connection."""
    latest = [each for store in stores for each in store["latest"]]
    lines = _news(given, [each for each in latest if not _is_a_healing(each)])
    if lines and given.checked["post_start_tasks"]:
        lines.append("If that run was cut off, it did not run statedb_post_start_tasks. Do their work by hand.")
    return _news(given, list(filter(_is_a_healing, latest))) + lines


def _news(given: Given, results: list[IncidentAnswer]) -> list[str]:
    """Every line has the date, so that none of them can be taken for this run's result."""
    lines = []
    for result in (each for each in results if not saving.has_incident(each, _reports(given))):
        what = "A healing by the watchdogs" if _is_a_healing(result) else "An earlier run"
        lines.append(f"{what}, whose report is not on this workstation. This is how it ended then:")
        lines += (f"    {incident.ended(result)}  {line}" for line in _lines(given, result))
    return lines


def _is_a_healing(result: IncidentAnswer) -> bool:
    return bool(result["report"]["incident"].get("unattended"))


def _as_prepared(result: IncidentAnswer) -> IncidentAnswer:
    """A result without an outcome counts as refused: while it prepares, the module has stopped nothing."""
    return {"outcome": REFUSED, "summary": [f"Refused: {result.get('msg')}"], **result}


def _installed(given: Given, count: int) -> list[IncidentAnswer]:
    """Returns a result for each store that was ready, or [] if the run ended before the cutover."""
    withdrawn = given.result("withdrawn")
    result: IncidentAnswer = withdrawn or given.result("collected") or given.result("launched")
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
    return [IncidentAnswer(outcome=outcome, msg=message, summary=[message], changed=not withdrawn)] * count


def _after_own_checks(given: Given, result: IncidentAnswer) -> IncidentAnswer:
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


def _doubts(check: WorkAnswer) -> list[str]:
    return [each["message"] for each in check.get("findings", ())] or [str(check.get("msg")).rstrip(".")]


def _lines(given: Given, result: IncidentAnswer) -> list[str]:
    """Returns the operator's lines for one result, and saves its incident report."""
    checked = given.checked
    again = wording.ForPlaybooks(checked["again"])
    lines = consent.laid_out(result["summary"], result.get("next_steps", ()), again, checked["hint"])
    if "incident" in result and not given.check_mode:
        store: dict[str, object] = {"statedb_hermes_home": result["home"], "statedb_profiles": result["profile"]}
        # With them named, the command still means this incident's store or files after an operation on others.
        journal = result["report"]["incident"]
        named = journal.get("files") or [journal.get("database") or STORE]
        if len(named) <= _FILES_NAMED:
            store["statedb_files"] = named
        rollback = [wording.playbook(checked["command"], "rollback", given.host)]
        rollback += [wording.extra_variable(*each) for each in store.items()]
        lines.append(saving.incident(result, given.host, " ".join(rollback), _reports(given)))
    return lines


def _once_each(lines: list[str]) -> list[str]:
    """Drops consecutive duplicates: stores whose run was interrupted together have the same line."""
    return [line for number, line in enumerate(lines) if not number or line != lines[number - 1]]


def _reports(given: Given) -> str:
    return os.path.join(given.checked["report_dir"], given.host)
