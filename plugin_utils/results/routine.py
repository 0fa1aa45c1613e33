"""Reports snapshots, drills, catalogues, backups and rollouts. A failure on one store does not stop the others."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...module_utils.catalog import listing
from ...module_utils.findings import UNKNOWN
from ..answers import FoundStore, LoopItem, WorkAnswer
from ..paths import from_here
from . import recovery
from .told import NO_STORE, Discovered, Given, RoleReport, entry, sentences

SHARED_HEARTBEAT = (
    "A host has several Hermes homes and one statedb_heartbeat_url, so the jobs of one home hide the death "
    "of the others. Put {home} in it."
)

Passes = list[tuple[LoopItem, WorkAnswer]]  # each store or home, and a module's result for it


def snapshots(given: Given) -> RoleReport:
    taken: Passes = list(given.items("taken"))
    told = _tell(given, given.found(), [*taken, *given.items("pulled")], _is_the_store)
    # A snapshot checks the whole store, so its verdict replaces that of discovery's quick check.
    probed = {each["_statedb_store"]["path"]: result.get("verdict", UNKNOWN) for each, result in given.items("probed")}
    made = {store["path"]: result.get("snapshot") for store, result in taken}
    for each in told.stores:
        path = each["path"] or ""
        each.update({"snapshot": made.get(path), "verdict": probed.get(path, each["verdict"])})
    return told


def drills(given: Given) -> RoleReport:
    return _tell(given, given.found(), list(given.items("tried")), _is_the_store)


def catalogs(given: Given) -> RoleReport:
    if searched := list(given.items("searched")):
        return _searches(given, searched)
    listed: Passes = list(given.items("listed"))
    told = _tell(given, given.found(), listed, _is_the_store)
    copies = {store["path"]: result.get("copies") for store, result in listed}
    folder = given.result("pulled").get("to")
    for store, result in listed if folder else ():
        names = (os.path.basename(str(store.get(each))) for each in ("label", "profile"))
        pulled, lines = listing.pulled(os.path.join(from_here(folder), given.host, *names))
        copies[store["path"]] = [*result.get("copies", ()), *pulled]
        told.lines += lines
    for each in told.stores:
        each["copies"] = copies.get(each["path"] or "")
    return told


def _searches(given: Given, searched: Passes) -> RoleReport:
    told = _tell(given, given.found(), searched, _is_the_store)
    found = {store["path"]: result.get("conversations") for store, result in searched}
    for each in told.stores:
        each["conversations"] = found.get(each["path"] or "")
    return told


def backups(given: Given) -> RoleReport:
    return _tell(given, given.found(), list(given.items("sent")), _is_its_home)


def watchdogs(given: Given) -> RoleReport:
    # If sudo failed, keep the login user's result, which says what needs root.
    again = {home["home"]: result for home, result in given.items("deployed_as_root") if "module_stderr" not in result}
    done: Passes = [(home, again.get(home["home"], result)) for home, result in given.items("deployed")]
    found = given.found()
    if given.checked.get("is_removal"):
        found = replace(found, problem=None)  # a deleted home can still have jobs to remove
    told = _tell(given, found, done, _is_its_home)
    told.more["diff"] = [each for _, result in done for each in result.get("diff", ())]
    if given.checked.get("has_one_heartbeat") and len(found.homes) > 1:
        told.more["warnings"] = [SHARED_HEARTBEAT]
    return told


def _is_its_home(home: LoopItem, store: FoundStore) -> bool:
    return store["path"] in home.get("stores", ())


def _is_the_store(item: LoopItem, store: FoundStore) -> bool:
    return item["path"] == store["path"]


def _tell(
    given: Given, found: Discovered, done: Passes, is_about: Callable[[LoopItem, FoundStore], bool]
) -> RoleReport:
    told = RoleReport([], failure=sentences([*_failures(result for _, result in done), *found.unseen]))
    for store in found.stores:
        own = [result for item, result in done if is_about(item, store)]
        told.stores.append(entry(store, sentences(_failures(own)), changed=any(each.get("changed") for each in own)))
    told.stores += found.entries_for_unseen()
    for _, result in done:
        summary = result.get("summary", [])
        told.lines += [summary] if isinstance(summary, str) else summary
    told.lines += recovery.healings(given, found.stores)
    if not told.stores and not done:
        told.lines.append(NO_STORE)
    return told


def _failures(results: Iterable[WorkAnswer]) -> list[str]:
    return [result["msg"] for result in results if result.get("msg")]
