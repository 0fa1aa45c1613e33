"""The commands that replace a live store, another database or Hermes' own files: the eight steps, on the host."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from functools import partial

from .. import next_step
from ..errors import StatedbError, explain
from ..hermes import homes, places
from ..hermes.store import Store
from ..host import accounts
from ..recovery import consent, outcome, prepare, store_probe, targets
from ..recovery.cutover import run
from ..recovery.outcome import Result
from ..recovery.settings import Settings
from ..watchdog import installed
from . import copies, hooks, invocation, operation
from .host_info import agenda, profile
from .host_info.agenda import Agenda
from .terminal import INCOMPLETE, UNVERIFIED, Answer

# The flags that a module calls otherwise.
_OPTIONS = {
    "at": "restore_from",
    "service": "services",
    "session": "sessions",
    "file": "files",
    "extra_source": "extra_sources",
}


def operate(name: str, arguments: argparse.Namespace) -> Answer:
    store, given = copies.store_of(arguments), vars(arguments)
    settings = settings_of(store, name, arguments)
    if settings.kind.discards_all and store.path != os.path.realpath(os.path.join(store.folder, homes.STORE)):
        raise StatedbError(f"{store.path} is not the session store. Name a Hermes home.", code="bad_path")
    if given.get("all_profiles"):
        work = _of_all_profiles(store, settings, arguments)
    else:
        work = [_of_one_profile(store, settings, arguments)]
    results = _carry_out(work, settings, arguments)
    lines = [line for each in work for line in _lines(each, results)]
    status = max(map(status_of, results.values()))
    if given.get("all_profiles"):
        return status, {"stores": list(results.values())}, lines
    # The result that explains the exit status is on top, and the session store's if there is nothing to choose.
    first, *others = sorted(results.values(), key=lambda each: (-status_of(each), not each["changed"]))
    summary = [*first["summary"], *work[0].notes]
    return status, {**first, "summary": summary, "others": others, "also_healthy": work[0].also_healthy}, lines


def settings_of(store: Store, name: str, arguments: argparse.Namespace) -> Settings:
    given = vars(arguments)
    renamed = {option: given.get(flag) for flag, option in _OPTIONS.items()}
    settings = operation.settings({**given, **renamed, "operation": name, "run": None})
    config = installed.config_for(store, arguments.config)
    if config and not any(settings.controls) and _is_ours_alone(config.path):
        settings.controls = config.controls
    return settings


def _is_ours_alone(path: str) -> bool:
    """Whoever can write the jobs' settings chooses the commands and the units in them."""
    return accounts.is_roots_alone(path) if accounts.is_root() else os.stat(path).st_uid == os.geteuid()


def _of_one_profile(store: Store, settings: Settings, arguments: argparse.Namespace) -> Agenda:
    if settings.files and store.named_path != os.path.join(store.folder, homes.STORE):
        raise StatedbError(f"{store.path} is no Hermes home. Name one, or leave out --file.", code="bad_usage")
    if settings.files or profile.is_whole(store, arguments.path):
        work = _of_profile(store, settings, arguments)
    else:
        work = Agenda([store], [f"{each}." for each in profile.not_looked_at(store) if settings.kind.repairs], [])
    if not (settings.files or store.offsite) and store in work.stores:
        store_probe.require_a_store(store)
    others = ", ".join(sorted(places.profiles(store.folder, store.account).keys() - {store.profile}))
    if others and settings.kind.repairs and store.has_sessions:
        work.notes.append(f"Not looked at: the profiles {others}. Name the folder of each to heal it.")
    return work


def _of_all_profiles(store: Store, settings: Settings, arguments: argparse.Namespace) -> list[Agenda]:
    if settings.files:
        raise StatedbError("--file is for one profile. Leave out --all-profiles, or --file.", code="bad_usage")
    folders = places.profiles(homes.split_profile(store.folder)[0], store.account).values()
    found = []
    for main in {each.path: each for each in map(store.sibling, map(os.path.realpath, folders))}.values():
        with next_step.worded_by(invocation.wording(arguments, main.folder)):
            work = _of_profile(main, settings, arguments)
        # The home of several profiles can have their board, and no session store of its own.
        if not store_probe.ever_had_a_store(main):
            work.stores.remove(main)
        if work.stores:
            found.append(work)
    if not found:
        raise StatedbError(f"No profile of {store.folder} has had a store. Name a Hermes home.", code="no_home")
    return found


def _of_profile(store: Store, settings: Settings, arguments: argparse.Namespace) -> Agenda:
    return agenda.of(store, settings, profile.watched(store, config=arguments.config))


def _carry_out(work: list[Agenda], settings: Settings, arguments: argparse.Namespace) -> dict[str, Result]:
    """A service that several of the stores share is stopped once, so none loses what it holds in deleted files. Files
    are put back by their first call, and so before that."""
    results, is_one_of_all = {}, vars(arguments).get("all_profiles")
    for stores in (each.stores for each in work):
        wording = invocation.wording(arguments, stores[0].folder) if is_one_of_all else next_step.in_use()
        for store in stores:
            with next_step.worded_by(wording):
                own = targets.settings_for(store, settings, is_first=store is stores[0])
                results[store.path] = _begin(store, own, is_a_preview=arguments.check, is_alone=len(stores) == 1)
    ready = [store for each in work for store in each.stores if results[store.path]["outcome"] == outcome.READY]
    if ready and not arguments.check:
        ready.sort(key=lambda store: not store.has_sessions)
        prepared = [(store, results[store.path]["incident"]) for store in ready]
        ended = hooks.around(partial(run.conclude, prepared, settings), results[ready[0].path], arguments)
        results.update(zip((store.path for store in ready), ended))
    for store in (store for each in work for store in each.stores if store.is_files):
        results[store.path]["path"] = store.folder
    for result in results.values():
        result["summary"] = consent.laid_out(result["summary"], result.get("next_steps", ()), next_step.in_use())
    return results


def _begin(store: Store, settings: Settings, *, is_a_preview: bool, is_alone: bool) -> Result:
    try:
        return prepare.predict(store, settings) if is_a_preview else run.begin(store, settings)
    except Exception as error:
        if store.has_sessions or is_alone:
            raise
        refused = outcome.turned_away(store, explain(error))  # the others still get their turn
        return {**refused, "summary": [f"Refused: {store.path}. {refused['msg']}"]}


def status_of(result: Result) -> int:
    if outcome.succeeded(result):
        return UNVERIFIED if result["code"] == "hook_failed" else 0
    return INCOMPLETE if result["outcome"] == outcome.REFUSED else UNVERIFIED


def _lines(work: Agenda, results: Mapping[str, Result]) -> list[str]:
    lines = []
    for store in work.stores:
        headline, *details = results[store.path]["summary"]
        lines += [headline, *(f"  {line}" for line in details)]
    return lines + work.notes
