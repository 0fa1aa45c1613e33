"""Deploys the jobs for one Hermes home: picks their user and their Python, and summarises the result."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from ... import release
from ...alerts.channels import HERMES
from ...errors import StatedbError
from ...hermes import discovery, homes, runtime
from ...hermes.store import Store, Wanted, make
from ...host import accounts, containers, files, routes
from ...host.accounts import Account
from ...process import worker
from ...quantities import duration_text
from .. import config as configs
from .. import paths as jobs_folder
from ..config import HEAL, SNAPSHOT, Config
from ..state_file import Memory
from . import heal_rights, install, offsite_settings, other_jobs, systemd_timers
from .changes import Changes

Parameters = Mapping[str, Any]  # the module's options, as Ansible parsed them

SCHEDULERS = (*install.SCHEDULERS, install.NONE)

NO_CHANNEL = "No alert channel is set, so findings go to syslog only, where nobody may look. Set statedb_alerts."


def deploy(options: Parameters, main: str, *, dry_run: bool) -> dict[str, object]:
    """`main` is the name of the loaded Python module that has the command's entry point."""
    store, own = _store(options), Changes(dry_run)
    config, *former = _configure(options, store)
    similar, troubles = [], list[str]()
    if options["state"] == "absent":
        heal_rights.apply(config, _runner(config, store), own)
        result = _uninstall(config, store, dry_run)
        headline = f"{config.home}: no jobs; the snapshots are kept"
    else:
        runner = _runner(config, store)
        if runner.uid != store.account.uid:
            _require_safe_for_root(config, store.account)
        config.granted = heal_rights.plan(config, store, runner, own)
        heal_rights.apply(config, runner, own)
        if options["scheduler"] == "systemd":
            systemd_timers.linger(runner, own)
        offsite = offsite_settings.Rollout(options["offsite"], config, store, own)
        troubles = offsite.before_the_jobs(former)
        inherited = None
        if former:
            with _runner(former[0], store).acting():
                inherited = Memory(former[0].folder).read()
        work = partial(install.install, config, options["scheduler"], main, options["test_alert"], dry_run, inherited)
        result = worker.call(config.python, runner, {}, partial(work, is_apart=runner.uid != store.account.uid))
        offsite.after_the_jobs()
        if not config.channels:
            result["warnings"].append(NO_CHANNEL)
        if not config.hermes_python:
            result["warnings"].append(f"{runtime.NOT_HERMES}. Set statedb_hermes_python.")
        similar = other_jobs.find(store.account, config.home)
        headline = _headline(config, options["scheduler"])
    for each in former:
        heal_rights.apply(each, _runner(each, store), own)
        removal = _uninstall(each, store, dry_run)
        result["changes"] += removal["changes"]
        result["diff"] += removal["diff"]
    result["warnings"] += own.warnings
    result["diff"] += own.diff
    changes, tests = own.made + result["changes"], result["test_alert"]
    missed = [f"The test alert did not reach {name}: {reason}." for name, reason in tests.items() if reason]
    summary = [
        headline,
        *(f"would {change}" if dry_run else change for change in changes),
        *(f"another job seems to do the same work, and was left alone: {job}" for job in similar),
        *(f"the test alert reached {name}" for name, reason in tests.items() if not reason),
        *(f"WARNING: {warning}" for warning in result["warnings"]),
    ]
    if missed:
        troubles.append(f"{' '.join(missed)} The jobs are in place. Correct statedb_alerts, or the setting named.")
    return {
        **result,
        **({"failed": True, "msg": " ".join(troubles)} if troubles else {}),
        "changed": bool(changes),
        "changes": changes,
        "program": os.path.join(config.folder, worker.PROGRAM),
        "similar_jobs": similar,
        "summary": summary,
    }


def _store(options: Parameters) -> Store:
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
    if not store.account.needs_switch:
        return store
    roots = jobs_folder.of_root(store.folder, _parent(options, store))
    last_python = files.read_json(os.path.join(roots, jobs_folder.CONFIG)).get("hermes_python")
    return store.given(store.wanted._replace(last_python=last_python))


def _parent(options: Parameters, store: Store) -> str:
    given: str = options["watchdog_dir"] or jobs_folder.DEFAULT_PARENT
    _path(given, store.account, "statedb_watchdog_dir")
    return given


def _configure(options: Parameters, store: Store) -> list[Config]:
    """Returns the wanted config, then any existing one under the other possible user (root or the Hermes user)."""
    given = _parent(options, store)
    runners = [(store.account, jobs_folder.of(store.folder, store.account, given))]
    if store.account.needs_switch:
        roots = jobs_folder.of_root(store.folder, given)
        runners.insert(0 if _takes_root(store) else 1, (accounts.current(), roots))
    wanted, *others = runners
    former = [(runner, folder) for runner, folder in others if os.path.exists(os.path.join(folder, jobs_folder.CONFIG))]
    absent = {**options, "state": "absent"}
    return [_config_of(options, store, *wanted), *(_config_of(absent, store, *each) for each in former)]


def _takes_root(store: Store) -> bool:
    """Whether the jobs must run as root: only root can use a container, whose user may have no access on the host."""
    account = store.account
    in_image = containers.IN_IMAGE.fullmatch(store.runtime.python)
    return bool(in_image or store.installation or account.passages or not account.has_entry)


def _config_of(options: Parameters, store: Store, runner: Account, folder: str) -> Config:
    metrics = options["metrics_dir"] and _path(options["metrics_dir"], runner, "statedb_metrics_dir")
    is_present, folders = options["state"] == "present", {}
    if is_present:
        named = options["snapshot_dir"]
        folders["snapshot_dir"] = _path(named, store.account, "statedb_snapshot_dir") if named else None
        folders["work_dir"] = discovery.work_folder(options["work_dir"], store.account)
    config = configs.parse(
        options if is_present else {},
        home=store.folder,
        user=runner.name,
        host=options["host_name"] or os.uname().nodename,
        playbook_command=options["playbook_command"].strip(),
        profiles=options["profiles"],
        units=options["services"],
        ignored=options["health_ignore"],
        metrics_file=os.path.join(metrics, f"statedb-{os.path.basename(folder)}.prom") if metrics else None,
        **folders,
        offsite=offsite_settings.for_the_jobs(options["offsite"], store) if is_present and options["offsite"] else None,
        offsite_exclude=options["offsite_exclude"],
        hermes_python=_lasting_name(store),
        python=_python(store, runner),
        release=release.VERSION,
        folder=folder,
    )
    if HEAL in config.every:
        config.stop_command, config.start_command = options["stop_command"], options["start_command"]
    through_hermes = [each for each in config.channels if each["type"] == HERMES]
    is_scheduler = is_present and options["scheduler"] == "hermes"
    is_apart = runner.uid != store.account.uid or containers.IN_IMAGE.fullmatch(config.hermes_python or "")
    if is_apart and (through_hermes or is_scheduler):
        raise StatedbError(
            "This Hermes runs in a container, and its watchdogs run on the host, where they can use neither its cron "
            "nor `hermes send`. Set statedb_scheduler to cron or systemd, and use another type in statedb_alerts.",
            code="bad_setting",
        )
    for channel in through_hermes:
        if not config.hermes_python:
            message = "`hermes send` needs Hermes' interpreter, which was not found. Set statedb_hermes_python."
            raise StatedbError(message, code="no_interpreter")
        channel["python"] = config.hermes_python
    return config


def _lasting_name(store: Store) -> str | None:
    """Returns a name for Hermes' interpreter that survives an upgrade: an image's name in place of its id."""
    python = store.runtime.hermes_python
    if python and store.installation and containers.IN_IMAGE.fullmatch(python):
        return python.replace(store.installation.container.image, store.installation.container.image_name, 1)
    return python if python and (os.path.isabs(python) or containers.IN_IMAGE.fullmatch(python)) else None


def _runner(config: Config, store: Store) -> Account:
    return store.account if config.user == store.account.name else accounts.current()


def _uninstall(config: Config, store: Store, dry_run: bool) -> install.Installed:
    runner = _runner(config, store)
    work = partial(install.uninstall, config, dry_run, is_apart=runner.uid != store.account.uid)
    return worker.call(config.python, runner, {}, work)


def _require_safe_for_root(config: Config, hermes: Account) -> None:
    """Root will run this Python, and write to this folder, every minute."""
    if not accounts.is_roots_alone(config.python):
        raise StatedbError(
            f"The jobs run as root, but another user can change {config.python}. Set ansible_python_interpreter to "
            "the system's Python.",
            code="bad_setting",
        )
    # The folder itself may be open to the Hermes user: root only renames a new file into it.
    metrics = os.path.dirname(config.metrics_file or "")
    route = routes.to(metrics or "/")
    above = routes.to(os.path.dirname(route.end))
    if any(link.uid == hermes.uid for link in route.links) or hermes.uid in above.users:
        raise StatedbError(
            f"The jobs run as root, but {hermes.name} can change where {metrics} leads. Set statedb_metrics_dir to a "
            "folder outside that user's.",
            code="bad_setting",
        )


def _path(given: str, account: Account, name: str) -> str:
    path = os.path.normpath(account.expand(given.strip()))
    if not os.path.isabs(path) or not path.isprintable() or "\\" in path:
        raise StatedbError(
            f"{name} is {given!r}. Give a full path or one that starts with ~, without a backslash.", code="bad_setting"
        )
    return path


def _python(store: Store, runner: Account) -> str:
    """Choose the jobs' Python. Avoid Hermes' own, since the jobs must survive a broken Hermes upgrade. Prefer
    /usr/bin/python3 to a versioned name, which a system upgrade can remove."""
    stable = "/usr/bin/python3"
    own = stable if os.path.realpath(stable) == os.path.realpath(sys.executable) else sys.executable
    with runner.acting():
        is_there = os.path.isfile(os.path.realpath(own)) and os.path.isfile(own)
    # Hermes' own interpreter is that user's to change, so it is never root's.
    return own if is_there or runner.uid != store.account.uid else store.runtime.python


def _headline(config: Config, scheduler: str) -> str:
    at = f"at {config.snapshot_at // 3600:02}:{config.snapshot_at // 60 % 60:02} UTC"
    times = {job: at if job == SNAPSHOT else f"every {duration_text(every)}" for job, every in config.every.items()}
    if HEAL in times:
        times[HEAL] = "whenever nothing would be lost"
    jobs = ", ".join(f"{job} {when}" for job, when in times.items())
    to = ", ".join(channel["name"] for channel in config.channels) or "syslog"
    copies = f"; copies go to {config.repository.shown}" if config.repository else ""
    return f"{config.home}, as {config.user}, scheduler {scheduler}: {jobs}; alerts go to {to}{copies}"
