"""Deploys the jobs for one Hermes home: picks their user and their Python, and summarises the result."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import partial

from ... import advisories, release
from ...alerts.channels import HERMES
from ...errors import BadSetting, StatedbError
from ...hermes import discovery, homes, runtime
from ...hermes.store import Store, Wanted, make
from ...host import accounts, containers, files, routes
from ...next_step import advice, name_of, step
from ...process import worker
from ...quantities import duration_text
from ...setting import names
from .. import installed
from ..config import CONFIG, DEFAULT_PARENT, HEAL, SNAPSHOT, Config, JobsFolder, folder_of, roots_folder_of
from ..jobs import advising
from ..state_file import Memory
from . import backup_place, cron, heal_rights, install, offsite_settings, other_jobs, settings, systemd_timers
from .changes import HostChanges, NoScheduler
from .formats import FORMAT, Signpost
from .install import Installed
from .settings import Variables

AUTO, NONE = "auto", "none"
NOTE = "note: "  # begins a line of the summary that tells of an advisory
SCHEDULERS = (*install.SCHEDULERS, NONE, AUTO)
LISTS = ("profiles", "services", "health_ignore", "acknowledge", "offsite_exclude", "no_proxy")

_DEFAULTS: Variables = {
    **dict.fromkeys(("hermes_user", "hermes_python", "host_name", "metrics_dir", "snapshot_dir", "work_dir")),
    **dict.fromkeys(("watchdog_dir", "offsite", "program", "jobs_python")),
    "state": "present",
    "test_alert": False,
    "playbook_command": "",
    "offsite_must_work": False,
}


class Deployed(Installed):
    changed: bool
    program: str
    similar_jobs: list[str]
    scheduler: str  # AUTO if that was asked for, and the host has none
    summary: list[str]


def deploy(given: Variables, main: str, *, dry_run: bool) -> tuple[Deployed, list[str]]:
    """Also returns what fails the host. `main` is the name of the loaded module that has the command's entry point."""
    options = {**_DEFAULTS, **given, **{name: names(given.get(name)) for name in LISTS}}
    store, own = _store(options), HostChanges(dry_run)
    folder, *former = folders = _folders(store, options["watchdog_dir"])
    results, similar, troubles, notes = [], list[str](), list[str](), list[str]()
    headline, scheduler = f"{store.folder}: no jobs; the snapshots are kept", NONE
    is_wanted = options["state"] == "present"
    if is_wanted:
        config = _config(options, store, folder, is_wanted=True)
        notes = [] if any(files.may_exist(each.path) for each in folders) else advising.at_rollout(store, config)
        config, troubles, result = _install(options, config, store, folders, main, own)
        results.append(result)
        similar, headline = other_jobs.find(store.account, config.home), _headline(config)
        scheduler = config.scheduler
    for each in former if is_wanted else folders:
        config = _config(options, store, each, is_wanted=False)
        has_moved = is_wanted and each.runner.uid == folder.runner.uid
        if not has_moved:
            heal_rights.apply(config.home, each, [], own)
        work = partial(install.uninstall, config, dry_run, each.runner.uid != store.account.uid, has_moved)
        results.append(worker.call(config.python, each.runner, {}, work))
    if not dry_run:
        _leave_signpost(store, folder if is_wanted else None, own)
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
        scheduler=scheduler,
        summary=[
            headline,
            *(f"would {change}" if dry_run else change for change in changes),
            *(f"another job seems to do the same work, and was left alone: {job}" for job in similar),
            *(f"the test alert reached {name}" for name, reason in tests.items() if not reason),
            *(NOTE + note for note in notes),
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
    granted = heal_rights.plan(config, store, runner, options.get("vouched", config.units), own)
    heal_rights.apply(config.home, folder, granted, own)
    if config.scheduler == AUTO:
        config = config.changed(scheduler=_first_that_works(config, runner, own))
    elif config.scheduler == "systemd":
        systemd_timers.linger(runner, own)
    config, inherited, must_work = config.changed(granted=granted), None, options["offsite_must_work"]
    tried = offsite_settings.tried(options["offsite"], config, store, folders, own, must_work=must_work)
    with tried as (config, troubles):
        if former:
            with former[0].runner.acting():
                inherited = Memory(former[0].path).read()
        work = partial(install.install, config, main, options["test_alert"], own.dry_run, inherited, is_apart)
        result = worker.call(config.python, runner, {}, work)
    backup_place.apply(store, config, own)
    if config.scheduler == AUTO:
        none = "This host has no scheduler that would start the jobs, so they do not run."
        troubles = [*troubles, f"{none} {advice('Install and start cron, or set {scheduler} to hermes.')}"]
    if not config.alerting.channels:
        own.warnings.append(unheard())
    if not config.hermes_python:
        own.warnings.append(f"{runtime.NOT_HERMES}. {advice('Set {hermes_python}.')}")
    return config, troubles, result


def unheard() -> str:
    return f"No alert channel is set, so findings go to syslog only, where nobody may look. {advice('Set {alerts}.')}"


def _first_that_works(config: Config, runner: accounts.Account, own: HostChanges) -> str:
    """Hermes' own cron is never chosen unasked, since it stops with the gateway that it would watch."""
    reasons = []
    for name, require in (
        ("cron", partial(worker.call, config.python, runner, {}, partial(cron.require, config))),
        ("systemd", partial(systemd_timers.linger, runner, own)),
    ):
        try:
            require()
        except StatedbError as error:
            if error.code != NoScheduler.code:
                raise
            reasons.append(error.cause)
        else:
            return name
    own.warnings.append(" ".join(reasons))
    return AUTO


def _leave_signpost(store: Store, folder: JobsFolder | None, own: HostChanges) -> None:
    path, parent = installed.signpost(store), folder and os.path.dirname(folder.path)
    if not folder or parent == folder.runner.expand(DEFAULT_PARENT):
        with store.account.acting(), suppress(OSError):
            files.remove(path)
    elif parent != installed.last_parent(store):
        try:
            with store.account.acting():
                files.make_folder(os.path.dirname(path))
                files.write_json(path, Signpost(format=FORMAT, watchdog_dir=os.path.dirname(folder.path)))
        except OSError as error:
            own.warnings.append(f"{path} cannot be written ({error.strerror}), so commands will not find the jobs.")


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
    """Returns the folder for the jobs, then those that have had them: the other runner's (root's or the Hermes
    user's), and those below another parent."""
    home, account = store.folder, store.account
    wanted = roots_folder_of(home, parent) if takes_root(store) else folder_of(home, account, parent)
    found = {os.path.realpath(wanted.path): wanted}
    for above in (parent, installed.last_parent(store), None):
        roots = [roots_folder_of(home, above)] if account.needs_switch else []
        for each in (*roots, folder_of(home, account, above)):
            if os.path.exists(os.path.join(each.path, CONFIG)):
                found.setdefault(os.path.realpath(each.path), each)
    return list(found.values())


def takes_root(store: Store) -> bool:
    """Whether root runs the jobs for another user. Only root can use a container, whose user may have no access on the
    host."""
    account = store.account
    return account.needs_switch and bool(
        containers.IN_IMAGE.fullmatch(store.runtime.python)
        or store.installation
        or account.passages
        or not account.has_entry
    )


def _config(options: Variables, store: Store, folder: JobsFolder, *, is_wanted: bool) -> Config:
    """Jobs that are to be removed get the defaults, so that no setting can stand in the way."""
    facts = {
        "home": store.folder,
        "user": folder.runner.name,
        "host": options["host_name"] or os.uname().nodename,
        "hermes_python": _lasting_name(store),
        "python": (is_wanted and options["jobs_python"]) or _python(store, folder.runner),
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
        program=options["program"],
        profiles=options["profiles"],
        units=options["services"],
        ignored=options["health_ignore"],
        acknowledged=advisories.checked(options["acknowledge"]),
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
            f"The jobs run as root, but another user can change {python}.",
            step("Set {jobs_python} to the system's Python."),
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
