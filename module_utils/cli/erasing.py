"""The parts of an erasure in their order, for the command. The module takes them one at a time."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..backups.erasing import sweep
from ..catalog.offsite import place
from ..errors import StatedbError
from ..hermes.store import Store
from ..host import accounts, files
from ..next_step import in_use
from ..recovery import consent, outcome, prepare, store_probe
from ..recovery.cutover import run
from ..recovery.erasure import choosing, elsewhere, off_the_host, on_the_host, parts
from ..recovery.erasure.parts import ErasurePart
from ..recovery.operations.request import ERASE
from ..recovery.outcome import Result
from ..recovery.settings import Settings
from ..setting import names
from ..watchdog import installed, offsite_access
from ..watchdog.config import Config
from . import backup, copies, healing, hooks, options
from .terminal import INCOMPLETE, Answer

STEPS = ("choose", "host", "offsite", "repository", "pulled", "elsewhere")


def erase(arguments: argparse.Namespace) -> Answer:
    store, is_a_preview = copies.store_of(arguments), arguments.check
    settings, config = healing.settings_of(store, ERASE, arguments), copies.config_for(store, arguments)
    store_probe.require_a_store(store)
    try:
        chosen = choosing.choose(store, settings, is_a_preview=is_a_preview)
    except StatedbError as error:
        if error.code != "needs_confirmation":
            raise
        refused = outcome.turned_away(store, error)
        return (
            INCOMPLETE,
            {**refused, "complete": False},
            consent.laid_out(refused["summary"], refused["next_steps"], in_use()),
        )
    settings = replace(settings, sessions=chosen["sessions"], confirm=[settings.host_name])  # a preview needs none
    of_store = _in_the_store(store, settings, arguments)
    lines = [*chosen["summary"], of_store["summary"][0], *(f"  {each}" for each in of_store["summary"][1:])]
    if not outcome.succeeded(of_store):
        return healing.status_of(of_store), {**of_store, "complete": False}, [*lines, "The erasure is NOT complete."]
    done = [clear_the_host(store, chosen["sessions"], config, (), dry_run=is_a_preview)]
    ids = on_the_host.every_id(store, chosen["sessions"])
    done += [off_the_host.with_its_own_login(store, ids, dry_run=is_a_preview), elsewhere.look(store, ids)]
    whole = parts.conclusion(chosen["sessions"], done, dry_run=is_a_preview)
    lines += whole["summary"]
    result = {**whole, "changed": whole["changed"] or of_store["changed"], "summary": lines, "store": of_store}
    return INCOMPLETE if whole["code"] else healing.status_of(of_store), result, lines


def take_step(parameters: options.Parameters, *, dry_run: bool) -> options.Outgoing:
    step, ids = parameters["step"], parameters["sessions"]
    if step == "pulled":
        swept = sweep.in_folder(parameters["path"], ids if files.may_exist(parameters["path"]) else (), dry_run=dry_run)
        return {**parts.of_sweep(swept, f"Pulled copies in {parameters['path']}", dry_run=dry_run), "sessions": ids}
    if step == "repository":
        login = options.offsite(parameters)
        assert login
        there = place.Place(login, accounts.current(), parameters["hermes_user"])
        done = off_the_host.with_another_login(there, parameters["path"], parameters["key"], ids, dry_run=dry_run)
        return {**done, "sessions": ids}
    store = options.store(parameters, offsite_access.with_held_keys)
    if step == "choose":
        named = {"host_name": parameters["host_name"]} if parameters["host_name"] else {}
        given = {"sessions": names(ids), "confirm": names(parameters["confirm"]), **named}
        settings = Settings(operation=ERASE, erase_unknown=parameters["erase_unknown"], **given)
        return choosing.choose(store, settings, is_a_preview=dry_run)
    if step == "host":
        jobs = installed.find(store, parameters["watchdog_dir"])
        done = clear_the_host(store, ids, jobs.config if jobs else None, names(parameters["exclude"]), dry_run=dry_run)
        return {**done, "sessions": on_the_host.every_id(store, ids)}
    if step == "offsite":
        done = off_the_host.with_its_own_login(store, ids, dry_run=dry_run, only_adds=parameters["only_adds"])
        sent_as = {"home": place.short_path(place.home_of(store).folder, store.account), "key": place.key_of(store)}
        return {**done, "sessions": ids, "sent_as": sent_as}
    return {**elsewhere.look(store, ids), "sessions": ids}


def _in_the_store(store: Store, settings: Settings, arguments: argparse.Namespace) -> Result:
    if arguments.check:
        return prepare.predict(store, settings)
    result = run.begin(store, settings)
    if result["outcome"] != outcome.READY:
        return result
    return hooks.around(partial(run.conclude, [(store, result["incident"])], settings), result, arguments)[0]


def clear_the_host(
    store: Store, chosen: Sequence[str], config: Config | None, excluded: Sequence[str], *, dry_run: bool
) -> ErasurePart:
    """What the jobs keep on the host stays there also now."""
    excluded = [*dict.fromkeys((*(config.sending.offsite_exclude if config else ()), *excluded))]
    send = partial(_send, store, excluded, config.profiles if config else ())
    return on_the_host.clear(store, chosen, send, dry_run=dry_run)


def _send(store: Store, excluded: Sequence[str], watched: Sequence[str]) -> bool:
    return "failed" not in backup.now(store, excluded, watched, dry_run=False)
