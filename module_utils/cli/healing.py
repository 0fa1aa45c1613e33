"""The commands that replace a live store: the eight steps, on the host."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping

from .. import next_step
from ..errors import StatedbError
from ..hermes import homes, places
from ..hermes.store import Store
from ..host import accounts
from ..recovery import consent, outcome, prepare, store_probe
from ..recovery.cutover import run
from ..recovery.settings import Settings
from . import copies, invocation, operation
from .terminal import INCOMPLETE, UNVERIFIED, Answer

# The flags that a module calls otherwise.
_OPTIONS = {"at": "restore_from", "service": "services", "session": "sessions", "extra_source": "extra_sources"}


def operate(name: str, arguments: argparse.Namespace) -> Answer:
    store, given = copies.store_of(arguments), vars(arguments)
    renamed = {option: given.get(flag) for flag, option in _OPTIONS.items()}
    settings = operation.settings({**given, **renamed, "operation": name})
    if given.get("session") and not settings.sessions:
        raise StatedbError("--session is empty. Name a conversation, or leave it out for all.", code="bad_usage")
    config = copies.config_for(store, arguments)
    if config and not any(settings.controls) and _is_ours_alone(config.path):
        settings.controls = config.controls
    if settings.kind.discards_all and store.path != os.path.realpath(os.path.join(store.folder, homes.STORE)):
        raise StatedbError(f"{store.path} is not the session store. Name a Hermes home.", code="bad_path")
    if given.get("all_profiles"):
        results = _carry_out(_all_profiles(store), settings, arguments)
        return _answer(results, {"stores": results})
    if not store.offsite:
        store_probe.require_a_store(store)
    (result,) = _carry_out([store], settings, arguments)
    others = ", ".join(sorted(places.profiles(store.folder, store.account).keys() - {store.profile}))
    if others and settings.kind.repairs:
        result["summary"].append(f"Not looked at: the profiles {others}. Name the folder of each to heal it.")
    return _answer([result], result)


def _is_ours_alone(path: str) -> bool:
    """Whoever can write the jobs' settings chooses the commands and the units in them."""
    return accounts.is_roots_alone(path) if accounts.is_root() else os.stat(path).st_uid == os.geteuid()


def _all_profiles(store: Store) -> list[Store]:
    folders = places.profiles(homes.split_profile(store.folder)[0], store.account).values()
    found = {each.path: each for each in map(store.sibling, map(os.path.realpath, folders))}
    if stores := list(filter(store_probe.ever_had_a_store, found.values())):
        return stores
    raise StatedbError(f"No profile of {store.folder} has had a store. Name a Hermes home.", code="no_home")


def _carry_out(stores: list[Store], settings: Settings, arguments: argparse.Namespace) -> list[outcome.Result]:
    """A service that several of the stores share is stopped once, so none loses what it holds in deleted files."""
    results, is_one_of_all = {}, vars(arguments).get("all_profiles")
    for store in stores:
        with next_step.worded_by(invocation.wording(arguments, store.path) if is_one_of_all else next_step.in_use()):
            results[store.path] = prepare.predict(store, settings) if arguments.check else run.begin(store, settings)
    ready = [store for store in stores if results[store.path]["outcome"] == outcome.READY]
    if ready and not arguments.check:
        installed = run.conclude([(store, results[store.path]["incident"]) for store in ready], settings)
        results.update(zip((store.path for store in ready), installed))
    for result in results.values():
        result["summary"] = consent.laid_out(result["summary"], result.get("next_steps", ()), next_step.in_use())
    return list(results.values())


def _answer(results: list[outcome.Result], as_json: Mapping[str, object]) -> Answer:
    status, lines = 0, []
    for result in results:
        if not outcome.succeeded(result):
            status = max(status, INCOMPLETE if result["outcome"] == outcome.REFUSED else UNVERIFIED)
        lines += [result["summary"][0], *(f"  {line}" for line in result["summary"][1:])]
    return status, as_json, lines
