"""The command that protects a home without a workstation. It has the same installer as the role."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict

from .. import next_step, progress
from ..alerts import channels
from ..alerts.message import CRITICAL
from ..catalog.offsite import place
from ..errors import StatedbError
from ..findings import UNKNOWN
from ..hermes import gateway, homes, places
from ..hermes.store import Store, Wanted, make
from ..host import accounts, files, holders, mounts
from ..host.restic_errors import WrongPassword
from ..next_step import step
from ..process import worker
from ..quantities import duration_text
from ..watchdog import installed
from ..watchdog.config import CONFIG, HEAL, HEALTH, INCREMENT, OFFSITE, SNAPSHOT, Config
from ..watchdog.deploy import deploy, first_run
from ..watchdog.installed import Watchdogs
from ..watchdog.jobs import healing as unattended
from ..wording import ForCommand
from . import erasing, finding, healing, invocation, protect_options, status, upgrading, why
from .protect_options import SETTINGS, add_options, flag
from .terminal import Answer

# The zipapp holds only the modules that are loaded, and the command imports these only when it needs them.
__all__ = ["add_options", "erasing", "finding", "healing", "protect", "unattended", "upgrading", "why"]

FORMAT = 1
_MAIN = __name__.rpartition(".")[0] + ".main"


class Unprotected(TypedDict):
    what: str
    message: str
    command: str | None  # mends it


def protect(arguments: argparse.Namespace) -> Answer:
    home = _home(arguments)
    last = _last(home, arguments)
    home = installed.set_up(home.sibling(last.config.home if last else homes.split_profile(home.folder)[0]), last)
    wording = ForCommand(invocation.program(), [home.folder], flags=[*map(flag, SETTINGS), "--hermes-python"])
    with next_step.worded_by(wording):
        if arguments.remove:
            return _remove(home, last, arguments)
        if home.wanted.python and not (arguments.hermes_python or home.runtime.is_hermes):
            home = home.given(home.wanted._replace(python=None))  # Hermes has moved since the last call
        values = {**protect_options.variables(arguments, home, last), **_whose(home), "test_alert": True}
        progress.report("checking the settings")
        result, troubles = _rehearse(values)
        if arguments.check:
            lines = ["Nothing was changed. A real run would give this.", *result["summary"], *troubles]
            return int(bool(troubles)), {"format": FORMAT, **_told(home, result, troubles)}, lines
        progress.report("installing the watchdogs")
        result, troubles = deploy.deploy(values, _MAIN, dry_run=False)
        found = installed.find(home, config_path=os.path.join(os.path.dirname(result["program"]), CONFIG))
        assert found
        config = found.config
        remarks = worker.call(config.python, found.folder.runner, {}, partial(first_run.run, config))
        home = installed.set_up(home.given(home.wanted._replace(work_dir=None)), found)
        if last and last.config.snapshot_dir not in (None, config.snapshot_dir):
            result["warnings"].append(f"The earlier backups stay in {last.config.snapshot_dir}. Name them with --dest.")
        return _report(home, found, result, troubles, remarks, is_new_offsite=bool(values.get("offsite_must_work")))


def _home(arguments: argparse.Namespace) -> Store:
    try:
        home = status.home_at(arguments.path, arguments)
    except StatedbError:
        # The watchdogs outlive a home that was deleted with its backups.
        gone = make(os.path.realpath(os.path.expanduser(arguments.path)), accounts.current(), Wanted())
        if arguments.remove and _last(gone, arguments):
            return gone
        raise
    owner = files.status_of(home.folder)
    if owner and not accounts.is_root() and owner.st_uid != os.geteuid() and not home.account.may_write(home.folder):
        raise accounts.NeedsRoot(f"{home.folder} is the home of {accounts.by_uid(owner.st_uid).name}.")
    return home


def _last(home: Store, arguments: argparse.Namespace) -> Watchdogs | None:
    try:
        return installed.find(
            home, arguments.watchdog_dir and invocation.absolute(arguments.watchdog_dir), arguments.config
        )
    except StatedbError as error:
        if arguments.remove:
            return None
        remedy = (
            "Its settings would be lost, so nothing was changed. Mend it, or run this with --remove and begin anew."
        )
        raise StatedbError(f"{error.cause.rstrip('.')}. {remedy}", code=error.code) from None


def _whose(home: Store) -> dict[str, Any]:
    user = home.account.name if accounts.is_root() else None
    return {"hermes_home": home.folder, "hermes_user": user, "hermes_python": home.wanted.python}


def _rehearse(values: dict[str, Any]) -> tuple[deploy.Deployed, list[str]]:
    """Finds each bad value before anything has changed."""
    try:
        return deploy.deploy(values, _MAIN, dry_run=True)
    except StatedbError as error:
        steps = error.steps
        if error.code == WrongPassword.code:
            steps = (step("Give the one that it has. To replace that of the watchdogs, add --change-password."),)
        raise StatedbError(error.cause, *steps, step("Nothing was changed."), code=error.code) from None


def _remove(home: Store, last: Watchdogs | None, arguments: argparse.Namespace) -> Answer:
    for name in (each for each in SETTINGS if vars(arguments)[each] and each not in ("watchdog_dir", "scheduler")):
        raise StatedbError(
            f"--remove takes the watchdogs away, with all their settings. To take back only {flag(name)}, leave out "
            f"--remove, and give `{flag(name)} off`.",
            code="bad_usage",
        )
    parent = os.path.dirname(last.folder.path) if last else arguments.watchdog_dir
    values = {**_whose(home), "state": "absent", "watchdog_dir": parent and invocation.absolute(parent)}
    result, _ = deploy.deploy(values, _MAIN, dry_run=arguments.check)
    lines = [f"The watchdogs of {home.folder} are removed. Nothing checks it, or takes backups of it."]
    if arguments.check:
        lines = ["Nothing was changed. A real run would give this.", *result["summary"][1:]]
    if not result["changed"]:
        lines = [f"{home.folder} has no watchdogs that {accounts.current().name} can find."]
    folders = _backup_folders(home)
    named = " Name that folder with --dest from now on." if home.wanted.snapshot_dir else ""
    lines += [f"The backups stay in {each}.{named}" for each in folders]
    if home.offsite:
        lines.append(f"The copies off the host stay in {place.of(home)}. You need their password to open them.")
    lines += [f"warning: {each}" for each in result["warnings"]]
    return int(bool(result["warnings"])), {"format": FORMAT, **_told(home, result, []), "backups": folders}, lines


def _backup_folders(home: Store) -> list[str]:
    stores = (home.sibling(os.path.realpath(each)) for each in places.profiles(home.folder, home.account).values())
    folders = [each.snapshots for each in stores]
    with home.account.acting():
        return list(filter(files.may_exist, dict.fromkeys(folders)))


def _told(home: Store, result: deploy.Deployed, troubles: list[str]) -> dict[str, object]:
    keys = ("changed", "changes", "warnings", "program", "scheduler", "test_alert", "similar_jobs")
    return {
        "home": home.folder,
        **{name: value for name, value in result.items() if name in keys},
        "failures": troubles,
    }


def _report(
    home: Store,
    found: Watchdogs,
    result: deploy.Deployed,
    troubles: list[str],
    remarks: list[str],
    *,
    is_new_offsite: bool,
) -> Answer:
    config = found.config
    progress.report("looking at the result")
    seen = status.look(home, found, None, [])
    troubles = [*filter(None, [" ".join(troubles)]), *_failures(home, config, seen, remarks)]
    gaps = list(_unprotected(home, config))
    code = 2 if seen["status"] == CRITICAL else int(bool(troubles) or seen["status"] == UNKNOWN)
    is_whole = not code and config.scheduler != deploy.NONE
    folders = _backup_folders(home)
    lines = [f"{home.folder} is protected." if is_whole else f"{home.folder} is not fully protected."]
    lines += [f"  {each}" for each in _in_place(config, result, folders)]
    lines += ["", *status.table(seen)]
    warnings = [each for each in result["warnings"] if each != deploy.unheard()]
    warnings += [
        f"Another job seems to do the same work, and was left alone: {each}." for each in result["similar_jobs"]
    ]
    if told := [
        *(f"failed: {each}" for each in troubles),
        *status.problem_lines(seen),
        *(f"warning: {each}" for each in warnings),
        *(line for line in result["summary"] if line.startswith(deploy.NOTE)),
    ]:
        lines += ["", *told]
    lines += ["", "Not protected:"] if gaps else []
    for gap in gaps:
        lines += [f"  {gap['message']}", *([f"    {gap['command']}"] if gap["command"] else [])]
    if is_new_offsite and config.repository:
        lines += ["", *_to_keep(home, config)]
    answer = {**seen, **_told(home, result, troubles), "format": FORMAT, "protected": is_whole}
    return code, {**answer, "backups": folders, "not_protected": gaps}, lines


def _failures(home: Store, config: Config, seen: status.Overview, remarks: list[str]) -> Iterator[str]:
    """It goes by the backups that are there, since a job can also have been skipped."""
    yield from remarks
    own = (each for each in seen["files"] if each["verdict"] != status.NO_FILES)
    rows = [*((each, each["name"]) for each in seen["databases"]), *((each, "Hermes' files") for each in own)]
    rows = [(row, name) for row, name in rows if row["profile"] in (config.profiles or [row["profile"]])]
    if lacking := [f"{name} of profile {row['profile']}" for row, name in rows if not row["newest_point"]]:
        yield f"No backup could be taken of {', '.join(lacking)}."
    if config.repository and OFFSITE in config.schedule.every and not place.last_sent(home, place.of(home)):
        yield "No copy has been sent off the host."
    if config.scheduler == "hermes" and not gateway.find(home, holders.scan(home.path)):
        yield "Hermes' gateway is not running, so its cron does not start the watchdogs. Start the gateway."


def _in_place(config: Config, result: deploy.Deployed, folders: list[str]) -> Iterator[str]:
    every = config.schedule.every
    work = [f"check it every {duration_text(every[HEALTH])}"]
    work += [f"save its changes every {duration_text(every[INCREMENT])}"] if INCREMENT in every else []
    work += ["take a daily snapshot"] if SNAPSHOT in every else []
    if config.scheduler in (deploy.NONE, deploy.AUTO):
        yield f"The watchdogs are installed in {config.folder}, and have run once."
    else:
        listed = " and ".join(filter(None, (", ".join(work[:-1]), work[-1])))
        yield f"The watchdogs {listed}, started by {config.scheduler}."
    if HEAL in every:
        yield "They repair a database by themselves if that loses nothing."
    yield from (f"Backups are in {each}." for each in folders)
    if config.repository:
        yield f"Encrypted copies go to {config.repository.shown}."
    if reached := [name for name, reason in result["test_alert"].items() if not reason]:
        yield f"A test alert reached {', '.join(reached)}."


def _unprotected(home: Store, config: Config) -> Iterator[Unprotected]:
    def gap(what: str, message: str, options: str) -> Unprotected:
        command = shlex.join([*invocation.program(), "protect", home.folder])
        return Unprotected(what=what, message=message, command=f"{command} {options}")

    if config.scheduler in (deploy.NONE, deploy.AUTO):
        own = shlex.join(config.argv("run", "--due"))
        yield gap(
            "scheduler",
            f"No scheduler starts the watchdogs. Have yours run `{own}` every minute, or name one:",
            "--scheduler cron",
        )
    if INCREMENT not in config.schedule.every:
        yield gap(
            "increments",
            "Increments are off, so the changes since the last snapshot can be lost.",
            "--increment-every 1m",
        )
    if not config.alerting.channels:
        message = f"No alert channel is set, so alerts go only to syslog. TYPE is one of {', '.join(channels.KINDS)}."
        yield gap("alerts", message, "--alert TYPE=URL")
    if mounts.is_within(os.path.realpath(home.snapshots), home.folder):
        yield gap("place", "The backups are inside the home, and would be deleted with it.", "--snapshot-dir DIR")
    offsite = "--offsite REPOSITORY --offsite-password-file FILE"
    if not config.repository:
        yield gap("offsite", "No copy goes off the host, so the backups would be lost with this machine.", offsite)
    elif OFFSITE not in config.schedule.every:
        yield gap("offsite", "No more copies are sent off the host.", "--offsite-every 5m")
    elif _is_on_the_same_disk(config.repository.repository, home):
        yield gap(
            "offsite", "The encrypted copies are on the home's own filesystem, and would be lost with it.", offsite
        )
    if HEAL not in config.schedule.every:
        yield gap("heal", "Healing is off, so a damaged database waits for you to repair it.", "--heal lossless")
    if not config.alerting.heartbeat_url:
        yield gap("heartbeat", "There is no heartbeat, so nobody is told if this machine dies.", "--heartbeat-url URL")


def _is_on_the_same_disk(repository: str, home: Store) -> bool:
    with suppress(OSError):
        return repository.startswith("/") and os.stat(repository).st_dev == os.stat(home.folder).st_dev
    return False


def _to_keep(home: Store, config: Config) -> Iterator[str]:
    assert config.repository
    settings = config.repository
    yield "To get the home back after this machine is lost, keep these in another place, such as a password manager:"
    yield "  The password that you gave. It is not stored here, and without it nobody can read the copies."
    login = ", and the login or keys for it" if not settings.is_folder else ""
    yield f"  The address {settings.shown}{login}."
    yield f"  The name {home.account.name}@{settings.host}, under which the copies are kept."
    yield 'The page "Rebuild a lost host" of the manual has the steps.'
