"""The commands that make, list, test and restore copies."""

from __future__ import annotations

import argparse
import os
import shlex
from functools import partial

from ..backups import drill as drills
from ..backups import to_file
from ..backups.increments import take as increments
from ..backups.snapshots import take
from ..catalog import labels, listing
from ..errors import StatedbError
from ..findings import EXIT_STATUS
from ..hermes import discovery, homes
from ..hermes.store import Store, Wanted
from ..recovery import store_probe
from ..recovery.journal import Journal
from ..setting import names
from ..watchdog import config as configs
from ..wording import flag_of
from . import probing
from .invocation import program
from .terminal import ERROR, INCOMPLETE, UNVERIFIED, Answer

_ONLY_IN_PLACE = (
    *("merge", "confirm", "check", "accept_loss", "work_dir"),
    *("service", "stop_command", "start_command", "end_foreign_holders"),
)


def snapshot(arguments: argparse.Namespace) -> Answer:
    if arguments.unpin is not None:
        unpinned = labels.unpin(store_of(arguments), arguments.unpin)
        return 0, unpinned, [unpinned["summary"]]
    result = take.snapshot(store_of(arguments), lean=arguments.lean, label=arguments.label, accept=arguments.accept)
    return 0, result, [result["summary"]]


def increment(arguments: argparse.Namespace) -> Answer:
    store = store_of(arguments)
    store_probe.require_a_store(store)
    result = increments.increment(store, was_installed=partial(Journal.has_installed, store))
    lines = [result["summary"], *(f"  {each['verdict']}: {each['message']}" for each in result["findings"])]
    lines += [f"  warning: {each}" for each in (result["went_back"], result["postponed"]) if each]
    if result["broken"]:
        lines.append(f"  warning: {result['broken']}, so a new chain of increments was begun")
    if result["altered"]:
        lines.append(f"  notice: {increments.on_alterations(result)} To get the earlier text, run:")
        lines.append(f"    {shlex.join([*program(), *increments.to_get_earlier_text(store, result)])}")
    return EXIT_STATUS[result["verdict"]], result, lines + probing.remedy(result["verdict"])


def catalog(arguments: argparse.Namespace) -> Answer:
    store = store_of(arguments)
    result = listing.of(store)
    if not (result["copies"] or result["not_checked"]):
        store_probe.require_a_store(store)
    return ERROR if result["not_checked"] else 0, result, result["summary"]


def restore(arguments: argparse.Namespace) -> Answer:
    for name in filter(vars(arguments).get, _ONLY_IN_PLACE):
        raise StatedbError(f"{flag_of(name)} only goes with --in-place. Leave it out.", code="bad_usage")
    if arguments.at is None:
        raise StatedbError("--output needs --at. Add a time, or --at latest.", code="bad_usage")
    result = to_file.restore(store_of(arguments), arguments.at, arguments.output, names(arguments.session))
    status = UNVERIFIED if not result["output"] else INCOMPLETE if result["gaps"] else 0
    return status, result, result["summary"]


def drill(arguments: argparse.Namespace) -> Answer:
    result = drills.drill(store_of(arguments))
    return 0 if result["passed"] else UNVERIFIED, result, result["summary"]


def store_of(arguments: argparse.Namespace) -> Store:
    wanted = Wanted(python=arguments.hermes_python, dest=arguments.dest, work_dir=getattr(arguments, "work_dir", None))
    store = discovery.store_at(arguments.path, wanted)
    if config := config_for(store, arguments):
        return store.given(store.wanted._replace(offsite=config.repository, snapshot_dir=config.snapshot_dir))
    return store


def config_for(store: Store, arguments: argparse.Namespace) -> configs.Config | None:
    """The program that a rollout installed knows where its home's copies are, and how its Hermes is stopped."""
    config = configs.read(arguments.config) if arguments.config and os.access(arguments.config, os.R_OK) else None
    return config if config and config.home in (store.folder, homes.split_profile(store.folder)[0]) else None
