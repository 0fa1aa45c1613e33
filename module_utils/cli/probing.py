"""statedb probe: of one store, or of every profile of a home."""

from __future__ import annotations

import argparse
import os
from typing import TypedDict, cast

from .. import findings, next_step
from ..errors import StatedbError, explain
from ..findings import EXIT_STATUS, UNKNOWN, Advisory, Finding, finding
from ..health import probe
from ..health.handles import Handles
from ..health.result import Probe
from ..hermes import discovery, homes
from ..hermes.store import Store, Wanted
from ..recovery import store_probe
from . import invocation
from .terminal import Answer


class _Unprobed(TypedDict):
    path: str
    verdict: str
    findings: list[Finding]
    advisories: list[Advisory]
    not_checked: list[str]


def of_store(store: Store, depth: str) -> Answer:
    result = store_probe.examine_named(store, depth)
    return EXIT_STATUS[result["verdict"]], result, _lines(result)


def of_home(store: Store, arguments: argparse.Namespace) -> Answer:
    """Probes every profile and returns the worst verdict. A profile that cannot be probed does not stop the others."""
    home = homes.split_profile(store.folder)[0]
    if os.path.basename(store.path) != homes.STORE and not os.path.lexists(os.path.join(home, homes.STORE)):
        raise StatedbError(f"{home} is no Hermes home. Name one, or leave out --all-profiles.", code="bad_usage")
    with store.account.acting():
        profiles, is_hidden = homes.profiles(home), homes.hides_profiles(home)
    results: dict[str | None, Probe | _Unprobed] = {
        name: result for name, folder in profiles.items() if (result := _of_profile(folder, arguments))
    }
    if is_hidden:
        cause = StatedbError("It cannot be listed. Give it back to the Hermes user.", code="permission_denied")
        results[None] = _unknown(os.path.join(home, "profiles"), cause)
    if not results:
        raise StatedbError(
            f"No profile of {home} has a store, and nothing shows that one had. Name a Hermes home.", code="no_home"
        )
    verdict = findings.verdict([each for result in results.values() for each in result["findings"]])
    answer = {"verdict": verdict, "stores": [{**each, "profile": name} for name, each in results.items()]}
    return EXIT_STATUS[verdict], answer, [line for each in results.values() for line in _lines(each)]


def evidence(result: _Unprobed | Handles) -> list[str]:
    found = [f"  {each['verdict']}: {each['message']}" for each in result["findings"]]
    return found + [f"  not checked: {limit}" for limit in result["not_checked"]]


def _of_profile(folder: str, arguments: argparse.Namespace) -> Probe | _Unprobed | None:
    path = os.path.join(folder, homes.STORE)
    with next_step.worded_by(invocation.wording(arguments, path)):
        try:
            store = discovery.store_at(path, Wanted(python=arguments.hermes_python))
            return store_probe.examine(store, arguments.depth) if store_probe.ever_had_a_store(store) else None
        except (StatedbError, OSError) as error:
            return _unknown(path, explain(error))


def _unknown(path: str, error: StatedbError) -> _Unprobed:
    found = [finding(UNKNOWN, "error", str(error), code=error.code)]
    return {"path": path, "verdict": UNKNOWN, "findings": found, "advisories": [], "not_checked": []}


def _lines(result: Probe | _Unprobed) -> list[str]:
    headline = probe.headline(cast(Probe, result)) if "counts" in result else f"{result['verdict']}: {result['path']}"
    return [headline, *evidence(result), *(f"  advisory: {each['message']}" for each in result["advisories"])]
