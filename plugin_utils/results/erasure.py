"""Reports what is to be erased, and how far the erasure has come."""

from __future__ import annotations

import os
import time

from ...module_utils import wording
from ...module_utils.catalog.formats import FORMAT
from ...module_utils.host import files
from ...module_utils.recovery import consent
from ...module_utils.recovery.erasure import parts
from ...module_utils.recovery.erasure.parts import ErasurePart, WholeErasure
from ...module_utils.recovery.outcome import REFUSED
from .told import NO_STORE, Given, RoleReport, StoreResult, entry

_STEPS = {
    "host": "the backups on the host",
    "offsite": "the copies off the host",
    "repository": "the copies off the host",
    "pulled": "the pulled copies",
    "elsewhere": "Hermes' own files",
}
_WAS_REFUSED = "Nothing was erased on this host. The reason is printed above, after the host's name."
_NO_PULLS = "Pulled copies: statedb_pull_dir is not set, so none were looked for"


def plan(given: Given) -> RoleReport:
    found, chosen = given.found(), given.result("chosen")
    if "sessions" in chosen:
        return RoleReport([entry(each) for each in found.stores], chosen["summary"])
    reason, code = chosen.get("msg") or " ".join(found.unseen) or NO_STORE, chosen.get("code") or found.code
    if len(found.stores) > 1:
        names, code = ", ".join(each["path"] for each in found.stores), "several_stores"
        reason = f"This host has several stores ({names}). Say which is meant, with statedb_profiles and "
        reason += "statedb_hermes_home."
    again = wording.ForPlaybooks(given.checked.get("again", ""))
    lines = consent.laid_out([f"Refused: {reason}"], chosen.get("next_steps", ()), again, given.checked.get("hint"))
    refused: list[StoreResult] = [
        {**entry(each, reason), "outcome": REFUSED, "code": code} for each in found.stores or [{}]
    ]
    return RoleReport(refused, lines, _WAS_REFUSED)


def ending(given: Given) -> RoleReport:
    done = [_part(given, name) for name in _STEPS if given.result(name)]
    if not given.result("pulled"):
        done.append({"changed": False, "summary": [_NO_PULLS], "left": []})
    whole = parts.conclusion(given.result("chosen")["sessions"], done, dry_run=given.check_mode)
    problem = whole["msg"] if whole["code"] else None
    before: list[StoreResult] = given.result("before")["stores"]
    stores: list[StoreResult] = [
        {**each, "changed": each["changed"] or whole["changed"], "problem": problem, "code": whole["code"]}
        for each in before
    ]
    saved = [] if given.check_mode else [_save(whole, given)]
    return RoleReport(stores, [*whole["summary"], *saved], problem and f"{problem} They are listed above.")


def _part(given: Given, name: str) -> ErasurePart:
    result = given.result(name)
    if "left" not in result:
        return parts.only_left(_STEPS[name], "that step has failed", f"{result.get('msg')} Then run this again.")
    return {"changed": result["changed"], "summary": result["summary"], "left": result["left"]}


def _save(whole: WholeErasure, given: Given) -> str:
    folder = os.path.join(given.checked["report_dir"], given.host)
    path = os.path.join(folder, time.strftime("erasure-%Y%m%d-%H%M%S", time.gmtime()))
    report = {"format": FORMAT, "host": given.host, "at": time.time(), **whole}
    text = "\n".join([f"Erasure on {given.host} of: {', '.join(whole['sessions'])}", "", *whole["summary"], ""])
    try:
        files.make_folder(folder)
        files.write_json(f"{path}.json", {name: value for name, value in report.items() if name != "changed"})
        files.write(f"{path}.txt", text.encode(errors="replace"))
    except OSError as error:
        return f"The report could not be saved ({error}). Check statedb_report_dir."
    return f"Report of the erasure: {path}.txt, and .json"
