"""The commands that replace a live store: the eight steps, on the host."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator

from .. import next_step
from ..errors import StatedbError
from ..hermes import discovery, homes
from ..hermes.services import Controls
from ..hermes.store import Store
from ..recovery import consent, outcome, prepare, store_probe
from ..recovery.cutover import run
from ..recovery.outcome import Result
from ..recovery.settings import Settings, accepted_loss
from ..setting import names
from . import copies, invocation
from .terminal import INCOMPLETE, UNVERIFIED, Answer


def operate(operation: str, arguments: argparse.Namespace) -> Answer:
    store, settings = copies.store_of(arguments), _settings(operation, arguments)
    discovery.work_folder(arguments.work_dir, store.account)
    if settings.kind.discards_all and store.path != os.path.realpath(os.path.join(store.folder, homes.STORE)):
        raise StatedbError(f"{store.path} is not the session store. Name a Hermes home.", code="bad_path")
    if getattr(arguments, "all_profiles", False):
        return _on_all_profiles(store, settings, arguments)
    if not store.offsite:
        store_probe.require_a_store(store)
    (result,) = _install([store], [_prepare(store, settings, arguments)], settings, arguments)
    with store.account.acting():
        others = homes.profiles(store.folder).keys() - {store.profile}
    if others and settings.kind.repairs:
        result["summary"].append(
            f"Not looked at: the profiles {', '.join(sorted(others))}. Name the folder of each to heal it."
        )
    return _status(result), result, list(_lines(result))


def _on_all_profiles(store: Store, settings: Settings, arguments: argparse.Namespace) -> Answer:
    """A service that several of the stores share is stopped once, so none loses what it holds in deleted files."""
    with store.account.acting():
        folders = homes.profiles(homes.split_profile(store.folder)[0]).values()
    found = {each.path: each for each in map(store.sibling, map(os.path.realpath, folders))}
    stores, prepared = list(filter(store_probe.ever_had_a_store, found.values())), []
    if not stores:
        raise StatedbError(f"No profile of {store.folder} has had a store. Name a Hermes home.", code="no_home")
    for each in stores:
        with next_step.worded_by(invocation.wording(arguments, each.path)):
            prepared.append(_prepare(each, settings, arguments))
    results = _install(stores, prepared, settings, arguments)
    return max(map(_status, results)), {"stores": results}, [line for each in results for line in _lines(each)]


def _settings(operation: str, arguments: argparse.Namespace) -> Settings:
    given = vars(arguments)
    if given.get("session") and not names(given["session"]):
        raise StatedbError("--session is empty. Name a conversation, or leave it out for all.", code="bad_usage")
    return Settings(
        Controls(names(arguments.service), arguments.stop_command, arguments.start_command),
        accept_loss=accepted_loss(given.get("accept_loss")),
        extra_sources=names(given.get("extra_source")),
        end_foreign_holders=arguments.end_foreign_holders,
        operation=operation,
        restore_from=given.get("at"),
        confirm=names(given.get("confirm")),
        sessions=names(given.get("session")),
        import_unsaved=given.get("import_unsaved", False),
    )


def _prepare(store: Store, settings: Settings, arguments: argparse.Namespace) -> Result:
    return prepare.predict(store, settings) if arguments.check else run.begin(store, settings)


def _install(
    stores: list[Store], prepared: list[Result], settings: Settings, arguments: argparse.Namespace
) -> list[Result]:
    """Returns each store's last result, with its summary laid out for the terminal."""
    results = {store.path: result for store, result in zip(stores, prepared)}
    ready = [store for store in stores if results[store.path]["outcome"] == outcome.READY]
    if ready and not arguments.check:
        installed = run.conclude([(store, results[store.path]["incident"]) for store in ready], settings)
        results.update(zip((store.path for store in ready), installed))
    return [
        {**each, "summary": consent.laid_out(each["summary"], each.get("next_steps", ()), next_step.in_use())}
        for each in results.values()
    ]


def _status(result: Result) -> int:
    if outcome.succeeded(result):
        return 0
    return INCOMPLETE if result["outcome"] == outcome.REFUSED else UNVERIFIED


def _lines(result: Result) -> Iterator[str]:
    headline, *details = result["summary"]
    yield headline
    yield from (f"  {line}" for line in details)
