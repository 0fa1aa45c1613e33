"""Installs the program, its configuration and its schedule for one home. This runs as the jobs' user."""

from __future__ import annotations

import json
import os
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import TypedDict

from ...errors import StatedbError
from ...host import disk, files, locks, programs
from ...next_step import name_of, step
from ...process.worker import PROGRAM
from .. import notify
from ..config import CONFIG, LANES, WATCH, Config
from ..formats import State
from ..idle import tick
from . import cron, hermes_cron, program, systemd_timers
from .changes import HostChanges, RolloutFailed

SCHEDULERS = {"cron": cron, "systemd": systemd_timers, "hermes": hermes_cron}

_LOCKS = (*LANES, "memory", "outbox")
_LAST_RUN_PATIENCE = 120


class Installed(TypedDict):
    changes: list[str]
    warnings: list[str]
    diff: list[dict[str, str]]
    test_alert: dict[str, str | None]


def install(
    config: Config, main: str, test_alert: bool, dry_run: bool, inherited: State | None, is_apart: bool
) -> Installed:
    """`inherited` is the saved state of jobs that another user ran for this home until now. `is_apart` means
    that root runs the jobs for another user's Hermes."""
    changes = HostChanges(dry_run)
    chosen = SCHEDULERS.get(config.scheduler)
    if chosen is cron:
        cron.require(config)
    _require_folders(config)
    _install_program(config, main, changes)
    _drop_old_metrics(config, changes, keep=config.alerting.metrics_file)
    changes.write(config.path, files.json_bytes(config.as_stored()), is_config=True)
    memory = config.memory
    if inherited and "watched_at" not in memory.read() and changes.wanted("carry over the jobs' memory"):
        with memory.edit() as state:
            state.update(inherited)
    # The first run marks where the logs end, so that only later lines count as new.
    if "watched_at" not in memory.read() and changes.wanted("run the watch job for the first time"):
        _first_watch(config)
    # Install the new scheduler before removing the old, so that there is no gap. The locks make an overlap harmless.
    if chosen:
        chosen.install(config, changes)
    for other in _usable(is_apart):
        if other is not chosen:
            other.remove(config, changes)
    tests = notify.send_test(config) if test_alert and not dry_run else {}
    return {"changes": changes.made, "warnings": changes.warnings, "diff": changes.diff, "test_alert": tests}


def uninstall(config: Config, dry_run: bool, is_apart: bool, has_moved: bool) -> Installed:
    """Remove the jobs and their files, but keep the snapshots. If they have moved, the schedule is the new ones'."""
    changes = HostChanges(dry_run)
    for scheduler in () if has_moved else _usable(is_apart):
        scheduler.remove(config, changes)
    with ExitStack() as stack:
        if os.path.isdir(config.folder) and not dry_run:
            is_alone = stack.enter_context(locks.on_folder(config.folder, _LAST_RUN_PATIENCE))
            if not is_alone:
                changes.warnings.append("A last run is still at work. Run this again once it has ended.")
        _drop_old_metrics(config, changes, keep=None)
        for name in (CONFIG, PROGRAM):
            changes.remove(os.path.join(config.folder, name))
        if os.path.isdir(config.folder) and not dry_run:
            config.memory.forget()
            files.remove(os.path.join(config.folder, tick.NAME))
            for name in _LOCKS:
                files.remove(config.memory.lock(name))
            with suppress(OSError):
                os.rmdir(config.folder)
    return {"changes": changes.made, "warnings": changes.warnings, "diff": changes.diff, "test_alert": {}}


def _usable(is_apart: bool) -> list[ModuleType]:
    """Returns the schedulers that we may change. To change Hermes' cron, root would have to run that user's Hermes."""
    return [each for each in SCHEDULERS.values() if not is_apart or each is not hermes_cron]


def _require_folders(config: Config) -> None:
    nearest = config.folder
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        elsewhere = step("Set {watchdog_dir} to a folder of that user's.")
        raise StatedbError(f"{config.user} cannot write {nearest}.", elsewhere, code="permission_denied")
    metrics = os.path.dirname(config.alerting.metrics_file or "")
    if metrics and not (os.path.isdir(metrics) and os.access(metrics, os.W_OK | os.X_OK)):
        raise StatedbError(
            f"{name_of('metrics_dir')} is {metrics}, which is no folder that {config.user} can write. "
            f"Create it, and allow that with `setfacl -m u:{config.user}:rwx`.",
            code="permission_denied",
        )


def _install_program(config: Config, main: str, changes: HostChanges) -> None:
    path = os.path.join(config.folder, PROGRAM)
    if program.is_current(path, main) or not changes.wanted(f"write {path}"):
        return
    files.make_folder(config.folder)
    with disk.scratch(config.folder) as scratch:
        draft = os.path.join(scratch, PROGRAM)
        files.write(draft, program.built(main), 0o700)
        tried = programs.run([config.python, "-I", draft, "--help"], 120)
        if tried.status:
            said = tried.errors.strip().rpartition("\n")[2]
            another = step("Set {jobs_python} to another.")
            raise StatedbError(f"{config.python} cannot run the jobs ({said}).", another, code="no_interpreter")
        files.rename(draft, path)


def _drop_old_metrics(config: Config, changes: HostChanges, keep: str | None) -> None:
    """Remove a metrics file that is no longer written, or the exporter would serve it for ever."""
    old = files.read_json(config.path).get("metrics_file")
    if old and old != keep:
        changes.remove(old)


def _first_watch(config: Config) -> None:
    for name in _LOCKS:
        with locks.held(config.memory.lock(name)):
            pass  # create the lock files now, while the disk has room
    ran = programs.run(config.argv("run", WATCH, "--json"), config.schedule.job_deadline)
    try:
        error = json.loads(ran.output).get("error")
    except ValueError:
        error = f"It exited with status {ran.status}. Run `{' '.join(config.argv('run', WATCH))}` to see why."
    if error:
        raise RolloutFailed(f"The watch job fails, so nothing was scheduled. {error}")
