"""Reports the plan and the outcome of an upgrade. A host has one entry, since the work is on its whole home."""

from __future__ import annotations

import os

from ...module_utils import wording
from ...module_utils.hermes.homes import STORE
from ...module_utils.host.accounts import BECOME_ROOT
from ...module_utils.next_step import words
from ...module_utils.recovery.outcome import FAILED, HEALTHY, READY, RECOVERED, REFUSED
from ..answers import UpgradeAnswer
from ..reports import saving
from ..reports import upgrade as page
from .recovery import PLANNED
from .told import Given, HomeToWorkOn, RoleReport, StoreResult, entry

_SEVERAL_HOMES = (
    "This host has several Hermes homes ({}), and the command may be meant for one. Name it with statedb_hermes_home. "
    "To upgrade each, list the host in the inventory once for each home. Nothing was changed."
)
# The reason is already printed. If these messages repeated it, Ansible would print it twice more, as JSON.
_WAS_REFUSED = "This host was refused, and was not touched. The reason is printed above, after the host's name."
_HALTS = "The work on this host did not end as planned, as is printed above."
_MISSED_HOOK = "If that run was cut off, it did not run statedb_post_start_tasks. Do their work by hand."
_WELL = (HEALTHY, READY, RECOVERED)
_FORMAT = 1
_STORED = (
    *("incident", "home", "folder", "outcome", "code", "msg", "summary", "go_back", "steps", "downtime_seconds"),
    *("pin", "release_before", "release_after", "databases", "commands", "kept"),
)


def plan(given: Given) -> RoleReport:
    found = given.found()
    home = found.homes[0] if len(found.homes) == 1 else None
    if home:
        preview = _preview(given)
    elif found.homes:
        preview = _refused(_SEVERAL_HOMES.format(", ".join(each["home"] for each in found.homes)), "several_stores")
    else:
        preview = _refused(" ".join(found.unseen) or "No Hermes home was found.", found.code)
    lines = [] if found.error else [*_unheard(given, preview.get("latest", [])), *preview["summary"]]
    lines += [f"Note: {each}" for each in found.not_checked if home]
    store = entry({"path": os.path.join(home["home"], STORE), "user": home["user"]} if home else {})
    store = _with_outcome(store, preview)
    work = []
    if home and preview["outcome"] == READY:
        store = {**store, "outcome": PLANNED, "changed": given.check_mode}
        work = [HomeToWorkOn(named_path=home["home"], user=home["user"])]
    refusal = None if preview["outcome"] in _WELL else _WAS_REFUSED
    return RoleReport([store], lines, found.error, {"work": work, "refusal": refusal})


def ending(given: Given) -> RoleReport:
    """Even a refusal halts the fleet now, or a whole batch might be the first to try the new release."""
    pinned = given.result("pinned")
    result = _carried_out(given) if "to_install" in pinned else _or_refused(pinned)
    store = _with_outcome(given.result("plan")["stores"][0], result)
    store["changed"] = any(given.result(name).get("changed") for name in ("pinned", "launched"))
    return RoleReport([store], _lines(given, result), None if result["outcome"] in (HEALTHY, RECOVERED) else _HALTS)


def _preview(given: Given) -> UpgradeAnswer:
    own, as_root = given.result("preview"), given.result("preview_as_root")
    if "module_stderr" in as_root:
        return _refused(f"{own['msg']} Becoming root failed. {words([BECOME_ROOT])}", own["code"])
    return _or_refused(as_root or own)


def _carried_out(given: Given) -> UpgradeAnswer:
    withdrawn = given.result("withdrawn")
    result: UpgradeAnswer = withdrawn or given.result("collected") or given.result("launched")
    if "outcome" in result:
        return result
    if withdrawn:
        return _refused(f"statedb_pre_stop_tasks failed, so nothing was stopped. {result['msg']}", None)
    message = f"{result['msg']} If the work had begun, it goes on by itself on the host. Run this again to hear of it."
    return UpgradeAnswer(outcome=FAILED, code=result.get("code"), msg=message, summary=[message])


def _or_refused(answer: UpgradeAnswer) -> UpgradeAnswer:
    """A result without an outcome counts as refused: while it plans or pins, the module has stopped nothing."""
    return answer if "outcome" in answer else _refused(answer["msg"], answer.get("code"))


def _refused(reason: str, code: str | None) -> UpgradeAnswer:
    return UpgradeAnswer(outcome=REFUSED, code=code, msg=reason, summary=[f"Refused: {reason}"])


def _with_outcome(store: StoreResult, answer: UpgradeAnswer) -> StoreResult:
    return {
        **store,
        "verdict": answer.get("verdict", store["verdict"]),
        "problem": None if answer["outcome"] in _WELL else answer["msg"],
        "outcome": answer["outcome"],
        "code": answer.get("code"),
        "incident": answer.get("incident"),
        "pin": answer.get("pin"),
        "release_before": answer.get("release_before"),
        "release_after": answer.get("release_after"),
    }


def _unheard(given: Given, latest: list[UpgradeAnswer]) -> list[str]:
    """Returns the lines for a run whose report never reached this workstation. Each has the date of that run."""
    lines = []
    for result in (each for each in latest if not saving.has_incident(each, _reports(given))):
        lines.append("An earlier run, whose report is not on this workstation. This is how it ended then:")
        lines += (f"    {page.ended(result)}  {line}" for line in _lines(given, result))
    return [*lines, _MISSED_HOOK] if lines and given.checked["post_start_tasks"] else lines


def _lines(given: Given, result: UpgradeAnswer) -> list[str]:
    """Returns the operator's lines for one result, and saves its report."""
    if not result.get("incident") or given.check_mode:
        return result["summary"]
    checked = given.checked
    go_back = [f"{checked['again']} {wording.extra_variable('statedb_go_back', True)}"]
    if not checked["downgrade_command"]:
        go_back.append("Set statedb_downgrade_command first.")
    go_back += filter(None, [checked["hint"]])
    stored = {"format": _FORMAT, **{name: value for name, value in result.items() if name in _STORED}}
    saved = saving.page(
        _reports(given), result["incident"], stored, lambda: page.page_facts(result, given.host, go_back)
    )
    return [*result["summary"], saved]


def _reports(given: Given) -> str:
    return os.path.join(given.checked["report_dir"], given.host)
