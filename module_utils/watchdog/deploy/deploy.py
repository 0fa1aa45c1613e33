"""Deploys the jobs for one Hermes home: picks their user and their Python, and summarises the result."""

from __future__ import annotations

import os
import sys
from functools import partial

from ... import release
from ...alerts.channels import HERMES
from ...errors import BadSetting, StatedbError
from ...hermes import discovery, homes, runtime
from ...hermes.store import Store, Wanted, make
from ...host import accounts, containers, files, routes
from ...next_step import advice, name_of, step
from ...process import worker
from ...quantities import duration_text
from ..config import CONFIG, HEAL, SNAPSHOT, Config, JobsFolder, folder_of, roots_folder_of
from ..state_file import Memory
from . import backup_place, heal_rights, install, offsite_settings, other_jobs, settings, systemd_timers
from .changes import HostChanges
from .install import INTERPRETER, Installed
from .settings import Variables

SCHEDULERS = (*install.SCHEDULERS, "none")


class Deployed(Installed):
    changed: bool
    program: str
    similar_jobs: list[str]
    summary: list[str]


def deploy(options: Variables, main: str, *, dry_run: bool) -> tuple[Deployed, list[str]]:
    """Also returns what fails the host. `main` is the name of the loaded module that has the command's entry point."""
    store, own = _store(options), HostChanges(dry_run)
    folder, *former = folders = _folders(store, options["watchdog_dir"])
    results, similar, troubles = [], list[str](), list[str]()
    headline = f"{store.folder}: no jobs; the snapshots are kept"
    if options["state"] == "present":
        config = _config(options, store, folder, is_wanted=True)
        config, troubles, result = _install(options, config, store, folders, main, own)
        results.append(result)
        similar, headline = other_jobs.find(store.account, config.home), _headline(config)
    for each in former if options["state"] == "present" else folders:
        config = _config(options, store, each, is_wanted=False)
        heal_rights.apply(config.home, each, [], own)
        work = partial(install.uninstall, config, dry_run, is_apart=each.runner.uid != store.account.uid)
        results.append(worker.call(config.python, each.runner, {}, work))
    changes = own.made + [change for each in results for change in each["changes"]]
    warnings = [warning for each in results for warning in each["warnings"]] + own.warnings
    tests = results[0]["test_alert"]
    if missed := [f"The test alert did not reach {name}: {reason}." for name, reason in tests.items() if reason]:
        troubles += [*missed, "The jobs are in place.", advice("Correct {alerts}, or the setting named.")]
    return Deployed(
        changed=bool(changes),
        changes=changes,
        warnings=warnings,
        diff=[change for each in results for change in each["diff"]] + own.diff,
        test_alert=tests,
        program=os.path.join(folder.path, worker.PROGRAM),
        similar_jobs=similar,
        summary=[
            headline,
            *(f"would {change}" if dry_run else change for change in changes),
            *(f"another job seems to do the same work, and was left alone: {job}" for job in similar),
            *(f"the test alert reached {name}" for name, reason in tests.items() if not reason),
            *(f"WARNING: {warning}" for warning in warnings),
        ],
    ), troubles


def _install(
    options: Variables, config: Config, store: Store, folders: list[JobsFolder], main: str, own: HostChanges
) -> tuple[Config, list[str], Installed]:
    folder, *former = folders
    runner, is_apart = folder.runner, folder.runner.uid != store.account.uid
    _require_hermes(config, is_apart)
    if is_apart:
        _require_safe_for_root(config.python, config.alerting.metrics_file, store.account)
    granted = heal_rights.plan(config, store, runner, own)
    heal_rights.apply(config.home, folder, granted, own)
    if config.scheduler == "systemd":
        systemd_timers.linger(runner, own)
    config, inherited = config.changed(granted=granted), None
    with offsite_settings.tried(options["offsite"], config, store, folders, own) as (config, troubles):
        if former:
            with former[0].runner.acting():
                inherited = Memory(former[0].path).read()
        work = partial(install.install, config, main, options["test_alert"], own.dry_run, inherited, is_apart)
        result = worker.call(config.python, runner, {}, work)
    backup_place.apply(store, config, own)
    if not config.alerting.channels:
        unheard = "No alert channel is set, so findings go to syslog only, where nobody may look."
        own.warnings.append(f"{unheard} {advice('Set {alerts}.')}")
    if not config.hermes_python:
        own.warnings.append(f"{runtime.NOT_HERMES}. {advice('Set {hermes_python}.')}")
    return config, troubles, result


def _store(options: Variables) -> Store:
    user, home = options["hermes_user"], options["hermes_home"]
    if user and not accounts.is_root() and accounts.by_name(user).uid != os.geteuid():
        raise StatedbError(
            f"Only root can install jobs for {user}. Log in as that user, or use become.", code="needs_root"
        )
    account = accounts.by_name(user) if user else accounts.current()
    folder = os.path.realpath(account.expand(home))
    if options["state"] == "absent" and not os.path.isdir(folder):
        store = make(folder, account, Wanted())
    else:
        store = discovery.store_at(os.path.join(home, homes.STORE), Wanted(user, python=options["hermes_python"]))
    if options["watchdog_dir"]:
        _path(options["watchdog_dir"], store.account, "watchdog_dir")
    if not store.account.needs_switch:
        return store
    roots = roots_folder_of(store.folder, options["watchdog_dir"])
    last_python = files.read_json(os.path.join(roots.path, CONFIG)).get("hermes_python")
    return store.given(store.wanted._replace(last_python=last_python))


def _folders(store: Store, parent: str | None) -> list[JobsFolder]:
    """Returns the folder for the jobs, then that of the other runner (root or the Hermes user) if it has jobs."""
    account = store.account
    own = folder_of(store.folder, account, parent)
    if not account.needs_switch:
        return [own]
    roots, is_in_image = roots_folder_of(store.folder, parent), containers.IN_IMAGE.fullmatch(store.runtime.python)
    # Only root can use a container, whose user may have no access on the host.
    takes_root = is_in_image or store.installation or account.passages or not account.has_entry
    wanted, other = (roots, own) if takes_root else (own, roots)
    return [wanted, other] if os.path.exists(os.path.join(other.path, CONFIG)) else [wanted]


def _config(options: Variables, store: Store, folder: JobsFolder, *, is_wanted: bool) -> Config:
    """Jobs that are to be removed get the defaults, so that no setting can stand in the way."""
    facts = {
        "home": store.folder,
        "user": folder.runner.name,
        "host": options["host_name"] or os.uname().nodename,
        "hermes_python": _lasting_name(store),
        "python": _python(store, folder.runner),
        "folder": folder.path,
    }
    if not is_wanted:
        return settings.parse({}, **facts)
    metrics, snapshots, offsite = options["metrics_dir"], options["snapshot_dir"], options["offsite"]
    name = f"statedb-{os.path.basename(folder.path)}.prom"
    return settings.parse(
        options,
        **facts,
        playbook_command=options["playbook_command"].strip(),
        profiles=options["profiles"],
        units=options["services"],
        ignored=options["health_ignore"],
        metrics_file=os.path.join(_path(metrics, folder.runner, "metrics_dir"), name) if metrics else None,
        snapshot_dir=_path(snapshots, store.account, "snapshot_dir") if snapshots else None,
        work_dir=discovery.work_folder(options["work_dir"], store.account),
        offsite=offsite_settings.for_the_jobs(offsite, store) if offsite else None,
        offsite_exclude=options["offsite_exclude"],
        release=release.VERSION,
    )


def _require_hermes(config: Config, is_apart: bool) -> None:
    """Raises if the jobs are to use Hermes' own cron or `hermes send`, and could not."""
    sends = any(each["type"] == HERMES for each in config.alerting.channels)
    is_in_container = is_apart or containers.IN_IMAGE.fullmatch(config.hermes_python or "")
    if is_in_container and (sends or config.scheduler == "hermes"):
        raise BadSetting(
            "This Hermes runs in a container, and its watchdogs run on the host, where they can use neither its cron "
            "nor `hermes send`.",
            step("Set {scheduler} to cron or systemd, and use another type in {alerts}."),
        )
    if sends and not config.hermes_python:
        cause = "`hermes send` needs Hermes' interpreter, which was not found."
        raise StatedbError(cause, step("Set {hermes_python}."), code="no_interpreter")
    if config.scheduler == "hermes" and not config.hermes_python:
        cause = "Hermes' interpreter was not found, and its cron cannot be reached without it."
        raise StatedbError(cause, step("Set {hermes_python}, or set {scheduler} to cron."), code="no_interpreter")


def _lasting_name(store: Store) -> str | None:
    """Returns a name for Hermes' interpreter that survives an upgrade: an image's name in place of its id."""
    python = store.runtime.hermes_python
    if python and store.installation and containers.IN_IMAGE.fullmatch(python):
        return python.replace(store.installation.container.image, store.installation.container.image_name, 1)
    return python if python and (os.path.isabs(python) or containers.IN_IMAGE.fullmatch(python)) else None


def _require_safe_for_root(python: str, metrics_file: str | None, hermes: accounts.Account) -> None:
    """Root will run this Python, and write to this folder, every minute."""
    if not accounts.is_roots_alone(python):
        raise BadSetting(
            f"The jobs run as root, but another user can change {python}. Set {INTERPRETER} to the system's Python."
        )
    # The folder itself may be open to the Hermes user: root only renames a new file into it.
    metrics = os.path.dirname(metrics_file or "")
    route = routes.to(metrics or "/")
    above = routes.to(os.path.dirname(route.end))
    if any(link.uid == hermes.uid for link in route.links) or hermes.uid in above.users:
        raise BadSetting(
            f"The jobs run as root, but {hermes.name} can change where {metrics} leads.",
            step("Set {metrics_dir} to a folder outside that user's."),
        )


def _path(given: str, account: accounts.Account, option: str) -> str:
    path = os.path.normpath(account.expand(given.strip()))
    if not os.path.isabs(path) or not path.isprintable() or "\\" in path:
        raise BadSetting(
            f"{name_of(option)} is {given!r}. Give a full path or one that starts with ~, without a backslash."
        )
    return path


def _python(store: Store, runner: accounts.Account) -> str:
    """Choose the jobs' Python. Avoid Hermes' own, since the jobs must survive a broken Hermes upgrade. Prefer
    /usr/bin/python3 to a versioned name, which a system upgrade can remove."""
    stable = "/usr/bin/python3"
    own = stable if os.path.realpath(stable) == os.path.realpath(sys.executable) else sys.executable
    with runner.acting():
        is_there = os.path.isfile(os.path.realpath(own)) and os.path.isfile(own)
    # Hermes' own interpreter is that user's to change, so it is never root's.
    return own if is_there or runner.uid != store.account.uid else store.runtime.python


def _headline(config: Config) -> str:
    schedule = config.schedule
    at = f"at {schedule.snapshot_at // 3600:02}:{schedule.snapshot_at // 60 % 60:02} UTC"
    times = {job: at if job == SNAPSHOT else f"every {duration_text(every)}" for job, every in schedule.every.items()}
    if HEAL in times:
        times[HEAL] = "whenever nothing would be lost"
    jobs = ", ".join(f"{job} {when}" for job, when in times.items())
    to = ", ".join(channel["name"] for channel in config.alerting.channels) or "syslog"
    copies = f"; copies go to {config.repository.shown}" if config.repository else ""
    return f"{config.home}, as {config.user}, scheduler {config.scheduler}: {jobs}; alerts go to {to}{copies}"
