"""The commands that give a verdict: probe, of a database, a profile or every profile of a home, and fd-check."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import TypedDict, cast

from .. import findings, next_step
from ..errors import StatedbError, explain
from ..findings import EXIT_STATUS, HEALTHY, UNKNOWN, Advisory, Finding, finding
from ..health import handles, probe
from ..health.result import Probe
from ..hermes import discovery, homes, places
from ..hermes.store import Store, Wanted
from ..recovery import store_probe
from ..text import counted
from ..watchdog import installed
from . import invocation
from .host_info import profile
from .terminal import Answer


class _Unprobed(TypedDict):
    path: str
    verdict: str
    findings: list[Finding]
    advisories: list[Advisory]
    not_checked: list[str]


def check(arguments: argparse.Namespace) -> Answer:
    store = _store(arguments.path, arguments)
    if arguments.all_profiles:
        return _of_home(store, arguments)
    result = probe.heeding(store_probe.examine_named(store, arguments.depth), _acknowledged(store, arguments))
    if not profile.is_whole(store, arguments.path):
        result["not_checked"] += profile.not_looked_at(store)
        return EXIT_STATUS[result["verdict"]], result, _lines(result)
    result["advisories"] += profile.advisories_of_files(store)
    others = _others(store, arguments)
    verdict = findings.verdict([*result["findings"], *(found for each in others for found in each["findings"])])
    return EXIT_STATUS[verdict], {**result, "databases": others}, _lines(result) + _lines_of_others(others)


def fd_check(arguments: argparse.Namespace) -> Answer:
    store = _store(arguments.path, arguments)
    store_probe.require_a_store(store)
    result = handles.check(store.path)
    lines = [f"{result['verdict']}: {result['path']} has {counted(len(result['holders']), 'holders')}"]
    for holder in result["holders"]:
        lines.append(
            f"  pid {holder['pid']} ({holder['command']}), user {holder['user']}, unit {holder['unit'] or 'none'}"
        )
        for handle in holder["handles"]:
            descriptor = "" if handle["fd"] is None else f" {handle['fd']}"
            lines.append(f"    {handle['file']}: {handle['via']}{descriptor}, {handle['state']}")
    return EXIT_STATUS[result["verdict"]], result, lines + _evidence(result) + remedy(result["verdict"])


def remedy(verdict: str) -> list[str]:
    """Returns the last line. An unknown verdict has none: its findings say what stood in the way."""
    return [] if verdict in (HEALTHY, UNKNOWN) else [f"  {next_step.advice('To repair it, run {recover}.')}"]


def _store(path: str, arguments: argparse.Namespace) -> Store:
    store = discovery.store_at(path, Wanted(python=arguments.hermes_python))
    found = installed.if_readable(store, arguments.config)
    # A probe does not wait for a repository.
    return store.given(installed.set_up(store, found).wanted._replace(offsite=None)) if found else store


def _acknowledged(store: Store, arguments: argparse.Namespace) -> Sequence[str]:
    return profile.watched(store, config=arguments.config).acknowledged


def _others(store: Store, arguments: argparse.Namespace) -> list[profile.OtherDatabase]:
    return profile.others(store, profile.watched(store, config=arguments.config), arguments.depth)


def _of_home(store: Store, arguments: argparse.Namespace) -> Answer:
    """Probes every profile and returns the worst verdict. A profile that cannot be probed does not stop the others."""
    home = homes.split_profile(store.folder)[0]
    if os.path.basename(store.path) != homes.STORE and not os.path.lexists(os.path.join(home, homes.STORE)):
        raise StatedbError(f"{home} is no Hermes home. Name one, or leave out --all-profiles.", code="bad_usage")
    with store.account.acting():
        profiles, is_hidden = places.profiles(home, store.account), homes.hides_profiles(home)
    results: dict[str | None, Probe | _Unprobed] = {}
    others: list[tuple[str, profile.OtherDatabase]] = []
    lines = []
    for name, folder in profiles.items():
        with next_step.worded_by(invocation.wording(arguments, folder)):
            result, beside = _of_profile(os.path.join(folder, homes.STORE), arguments)
            if result:
                results[name] = result
                lines += _lines(result)
            others += ((name, each) for each in beside)
            lines += _lines_of_others(beside)
    if is_hidden:
        cause = StatedbError("It cannot be listed. Give it back to the Hermes user.", code="permission_denied")
        results[None] = _unknown(os.path.join(home, "profiles"), cause)
        lines += _lines(results[None])
    if not (results or others):
        raise StatedbError(
            f"No profile of {home} has a store, and nothing shows that one had. Name a Hermes home.", code="no_home"
        )
    found = [each for result in results.values() for each in result["findings"]]
    verdict = findings.verdict(found + [each for _, other in others for each in other["findings"]])
    answer = {
        "verdict": verdict,
        "stores": [{**each, "profile": name} for name, each in results.items()],
        "databases": [{**each, "profile": name} for name, each in others],
    }
    return EXIT_STATUS[verdict], answer, lines


def _evidence(result: _Unprobed | handles.Handles) -> list[str]:
    found = [f"  {each['verdict']}: {each['message']}" for each in result["findings"]]
    limits = [f"  not checked: {limit}" for limit in result["not_checked"]]
    return found + limits + [f"  advisory: {each['message']}" for each in result["advisories"]]


def _of_profile(
    path: str, arguments: argparse.Namespace
) -> tuple[Probe | _Unprobed | None, list[profile.OtherDatabase]]:
    try:
        store = _store(path, arguments)
        result = store_probe.examine(store, arguments.depth) if store_probe.ever_had_a_store(store) else None
        if result:
            result = probe.heeding(result, _acknowledged(store, arguments))
            result["advisories"] += profile.advisories_of_files(store)
        return result, _others(store, arguments)
    except (StatedbError, OSError) as error:
        return _unknown(path, explain(error)), []


def _lines_of_others(others: list[profile.OtherDatabase]) -> list[str]:
    lines, quiet = [], []
    for each in others:
        if not (each["findings"] or each["advisories"]):
            quiet.append(each["database"])
            continue
        shown = _Unprobed(
            path=each["path"],
            verdict=each["verdict"],
            findings=each["findings"],
            advisories=each["advisories"],
            not_checked=[],
        )
        lines += _lines(shown, has_remedy=each["is_protected"])
    return lines + profile.also_healthy(quiet)


def _unknown(path: str, error: StatedbError) -> _Unprobed:
    found = [finding(UNKNOWN, "error", str(error), code=error.code)]
    return {"path": path, "verdict": UNKNOWN, "findings": found, "advisories": [], "not_checked": []}


def _lines(result: Probe | _Unprobed, *, has_remedy: bool = True) -> list[str]:
    headline = probe.headline(cast(Probe, result)) if "counts" in result else f"{result['verdict']}: {result['path']}"
    return [headline, *_evidence(result), *(remedy(result["verdict"]) if has_remedy else ())]
