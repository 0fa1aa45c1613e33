"""The commands that make, list, test and restore copies."""

from __future__ import annotations

import argparse
import shlex

from .. import findings
from ..backups import drill as drills
from ..backups import profile, to_file
from ..backups.files import to_file as files_to_file
from ..backups.increments import take as increments
from ..catalog import labels, listing
from ..catalog.archived import shelf
from ..catalog.files import paths, versions
from ..errors import StatedbError
from ..findings import EXIT_STATUS
from ..hermes import discovery, homes, own_files, places
from ..hermes.store import Store, Wanted
from ..recovery import store_probe
from ..recovery.journal import Journal
from ..setting import names
from ..watchdog import config as configs
from ..watchdog import installed
from ..wording import flag_of
from . import probing
from .invocation import program
from .terminal import ERROR, INCOMPLETE, UNVERIFIED, Answer

_ONLY_IN_PLACE = (
    *("merge", "confirm", "check", "accept_loss", "work_dir"),
    *("service", "stop_command", "start_command", "end_foreign_holders"),
)


def snapshot(arguments: argparse.Namespace) -> Answer:
    store = store_of(arguments)
    if arguments.unpin is not None:
        unpinned = profile.unpin(store, arguments.unpin)
        return 0, unpinned, [unpinned["summary"]]
    if arguments.accept and profile.is_lost(store):
        store_probe.require_a_store(store)
        line = profile.give_up(store)
        return 0, {"changed": True, "summary": line}, [line]
    result = profile.snapshot(
        store, lean=arguments.lean, label=arguments.label, accept=arguments.accept, ignored=_ignored(store, arguments)
    )
    return INCOMPLETE if result["problems"] else 0, result, [result["summary"]]


def increment(arguments: argparse.Namespace) -> Answer:
    store = store_of(arguments)
    store_probe.require_a_store(store)
    result = profile.increment(store, Journal.has_installed, _ignored(store, arguments))
    if result["files"] and store.profile != homes.DEFAULT_PROFILE and not store_probe.ever_had_a_store(store):
        unsaved = increments.nothing(store, f"{store.folder} has had no conversation yet")
        result = {**unsaved, "databases": result["databases"], "files": result["files"]}
    lines, saved = _on_an_increment(store, result), result["files"]
    for name, each in result["databases"].items():
        lines += _on_an_increment(store.database(name), each)
    if saved:
        lines += [*_on_an_increment(store.files, saved), *(f"  not saved: {each}" for each in saved["left_out"])]
    parts = [result, *result["databases"].values(), *([saved] if saved else [])]
    verdict = findings.verdict([one for each in parts for one in each["findings"]])
    lines += probing.remedy(verdict)
    others = ", ".join(sorted(places.profiles(store.folder, store.account).keys() - {store.profile}))
    if others and saved:
        lines.append(f"Not saved: the profiles {others}. Name the folder of each to save it.")
    return EXIT_STATUS[verdict], result, lines


def _on_an_increment(store: Store, result: increments.Increment) -> list[str]:
    lines = [result["summary"], *(f"  {each['verdict']}: {each['message']}" for each in result["findings"])]
    lines += [f"  warning: {each}" for each in (result["went_back"], result["postponed"]) if each]
    if result["broken"]:
        lines.append(f"  warning: {result['broken']}, so a new chain of increments was begun")
    if result["altered"]:
        lines.append(f"  notice: {increments.on_alterations(result)} To get the earlier text, run:")
        lines.append(f"    {shlex.join([*program(), *increments.to_get_earlier_text(store, result)])}")
    return lines


def catalog(arguments: argparse.Namespace) -> Answer:
    store, path = _named(store_of(arguments), arguments)
    if path:
        found = versions.listing(store, path)
        return ERROR if found["not_checked"] else 0, found, found["summary"]
    result = listing.of(store)
    if not (result["copies"] or result["not_checked"]):
        store_probe.require_a_store(store)
    return ERROR if result["not_checked"] else 0, result, result["summary"]


def restore(arguments: argparse.Namespace) -> Answer:
    for name in filter(vars(arguments).get, _ONLY_IN_PLACE):
        raise StatedbError(f"{flag_of(name)} only goes with --in-place. Leave it out.", code="bad_usage")
    if arguments.at is None:
        raise StatedbError("--output needs --at. Add a time, or --at latest.", code="bad_usage")
    store, path = _named(store_of(arguments), arguments)
    if arguments.session and (path or not store.has_sessions):
        raise StatedbError("Only the session store has conversations. Leave out --session.", code="bad_usage")
    if path:
        written = files_to_file.restore(store, path, arguments.at, arguments.output)
        return INCOMPLETE if written["gaps"] else 0, written, written["summary"]
    result = to_file.restore(store, _or_its_archive(store, arguments), arguments.output, names(arguments.session))
    status = UNVERIFIED if not result["output"] else INCOMPLETE if result["gaps"] else 0
    return status, result, result["summary"]


def _or_its_archive(store: Store, arguments: argparse.Namespace) -> str:
    """The latest version of an archived conversation is in no point."""
    if arguments.session and arguments.at.strip().lower() in labels.LATEST:
        present, wanted = shelf.of(store), names(arguments.session)
        with store.account.acting():
            left = present.left().keys() & wanted
        if left:
            archive = present.last_with(left)
            for other in (each for each in wanted if each not in archive.record["conversations"]):
                cause = f"{other!r} is not in the same archive as the others. Write it to a file of its own."
                raise StatedbError(cause, code="bad_usage")
            return archive.path
    return str(arguments.at)


def _named(store: Store, arguments: argparse.Namespace) -> tuple[Store, str | None]:
    """Returns the database that is meant, or else the path of a plain file or folder within the profile."""
    if not arguments.file:
        is_plain = store.parent and not paths.database_of(store, store.name)
        return (store.main, store.name) if is_plain else (store, None)
    if len(arguments.file) > 1:
        raise StatedbError("This takes one --file. Run it once for each, or name their folder.", code="bad_usage")
    path = paths.within(store, arguments.file[0])
    database = paths.database_of(store, path)
    return (database, None) if database else (store.main, path)


def drill(arguments: argparse.Namespace) -> Answer:
    result = drills.drill(store_of(arguments))
    return 0 if result["passed"] else UNVERIFIED, result, result["summary"]


def store_of(arguments: argparse.Namespace) -> Store:
    wanted = Wanted(python=arguments.hermes_python, dest=arguments.dest, work_dir=getattr(arguments, "work_dir", None))
    store = discovery.store_at(arguments.path, wanted)
    is_a_file = store.parent and own_files.covers(store.name) and not paths.database_of(store, store.name)
    if is_a_file and arguments.command in ("catalog", "restore", "rollback"):
        store, arguments.file = store.main, arguments.file or [store.name]
    return installed.set_up(store, installed.if_readable(store, arguments.config))


def config_for(store: Store, arguments: argparse.Namespace) -> configs.Config | None:
    return installed.config_for(store, arguments.config)


def _ignored(store: Store, arguments: argparse.Namespace) -> list[str]:
    config = config_for(store, arguments)
    return config.checks.ignored if config else []
