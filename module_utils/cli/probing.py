"""The commands that give a verdict: probe, of one store or of every profile of a home, and fd-check."""

from __future__ import annotations

import argparse
import os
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
from . import invocation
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
    result = store_probe.examine_named(store, arguments.depth)
    return EXIT_STATUS[result["verdict"]], result, _lines(result)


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
    return discovery.store_at(path, Wanted(python=arguments.hermes_python))


def _of_home(store: Store, arguments: argparse.Namespace) -> Answer:
    """Probes every profile and returns the worst verdict. A profile that cannot be probed does not stop the others."""
    home = homes.split_profile(store.folder)[0]
    if os.path.basename(store.path) != homes.STORE and not os.path.lexists(os.path.join(home, homes.STORE)):
        raise StatedbError(f"{home} is no Hermes home. Name one, or leave out --all-profiles.", code="bad_usage")
    with store.account.acting():
        profiles, is_hidden = places.profiles(home, store.account), homes.hides_profiles(home)
    results: dict[str | None, Probe | _Unprobed] = {}
    lines = []
    for name, folder in profiles.items():
        path = os.path.join(folder, homes.STORE)
        with next_step.worded_by(invocation.wording(arguments, path)):
            if result := _of_profile(path, arguments):
                results[name] = result
                lines += _lines(result)
    if is_hidden:
        cause = StatedbError("It cannot be listed. Give it back to the Hermes user.", code="permission_denied")
        results[None] = _unknown(os.path.join(home, "profiles"), cause)
        lines += _lines(results[None])
    if not results:
        raise StatedbError(
            f"No profile of {home} has a store, and nothing shows that one had. Name a Hermes home.", code="no_home"
        )
    verdict = findings.verdict([each for result in results.values() for each in result["findings"]])
    answer = {"verdict": verdict, "stores": [{**each, "profile": name} for name, each in results.items()]}
    return EXIT_STATUS[verdict], answer, lines


def _evidence(result: _Unprobed | handles.Handles) -> list[str]:
    found = [f"  {each['verdict']}: {each['message']}" for each in result["findings"]]
    return found + [f"  not checked: {limit}" for limit in result["not_checked"]]


def _of_profile(path: str, arguments: argparse.Namespace) -> Probe | _Unprobed | None:
    try:
        store = _store(path, arguments)
        return store_probe.examine(store, arguments.depth) if store_probe.ever_had_a_store(store) else None
    except (StatedbError, OSError) as error:
        return _unknown(path, explain(error))


def _unknown(path: str, error: StatedbError) -> _Unprobed:
    found = [finding(UNKNOWN, "error", str(error), code=error.code)]
    return {"path": path, "verdict": UNKNOWN, "findings": found, "advisories": [], "not_checked": []}


def _lines(result: Probe | _Unprobed) -> list[str]:
    headline = probe.headline(cast(Probe, result)) if "counts" in result else f"{result['verdict']}: {result['path']}"
    advisories = (f"  advisory: {each['message']}" for each in result["advisories"])
    return [headline, *_evidence(result), *advisories, *remedy(result["verdict"])]
