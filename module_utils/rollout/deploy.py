"""A rollout to one Hermes home: who the jobs run as, with which Python, and what the operator is told."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..alerts.channels import HERMES
from ..errors import StatedbError
from ..hermes import discovery, homes, runtime
from ..hermes.store import Store
from ..host import accounts, worker
from ..host.accounts import Account
from ..quantities import duration_text
from ..watch import config as configs
from ..watch import folder as jobs_folder
from ..watch.config import SNAPSHOT, Config
from . import install, neighbours, timers
from .changes import Changes

SCHEDULERS = (*install.SCHEDULERS, install.NONE)

NO_CHANNEL = "No alert channel is set, so findings go to syslog only, where nobody may look. Set statedb_alerts."


def deploy(options: dict[str, Any], main: str, *, dry_run: bool) -> dict[str, Any]:
    """`options` are the module's. `main` is the name of the loaded module that has the command."""
    store = _store(options)
    account, config, own = store.account, _configure(options, store), Changes(dry_run)
    similar = []
    if options["state"] == "absent":
        result = worker.call(config.python, account, {}, install.uninstall, settings=vars(config), dry_run=dry_run)
        headline = f"{config.home}: no jobs; the snapshots are kept"
    else:
        if options["scheduler"] == "systemd":
            timers.linger(account, own)
        arguments = {"scheduler": options["scheduler"], "test_alert": options["test_alert"], "dry_run": dry_run}
        result = worker.call(config.python, account, {}, install.install, settings=vars(config), main=main, **arguments)
        result["warnings"] += [NO_CHANNEL] * (not config.channels)
        result["warnings"] += [runtime.NOT_HERMES + ". Set statedb_hermes_python."] * (not config.hermes_python)
        similar = neighbours.find(account, config.home)
        headline = _headline(config, options["scheduler"])
    changes, tests = own.made + result["changes"], result["test_alert"]
    missed = [f"The test alert did not reach {name}: {reason}." for name, reason in tests.items() if reason]
    summary = [
        headline,
        *(f"{'would ' * dry_run}{change}" for change in changes),
        *(f"another job seems to do the same work, and was left alone: {job}" for job in similar),
        *(f"the test alert reached {name}" for name, reason in tests.items() if not reason),
        *(f"WARNING: {warning}" for warning in result["warnings"]),
    ]
    failure = {"failed": True, "msg": f"{' '.join(missed)} The jobs are in place. Correct statedb_alerts."}
    return {
        **result,
        **(failure if missed else {}),
        "changed": bool(changes),
        "changes": changes,
        "program": os.path.join(config.folder, worker.PROGRAM),
        "similar_jobs": similar,
        "summary": summary,
    }


def _store(options: dict[str, Any]) -> Store:
    user, home = options["hermes_user"], options["hermes_home"]
    if user and not accounts.is_root() and accounts.by_name(user).uid != os.geteuid():
        raise StatedbError(f"Only root can install jobs for {user}. Log in as that user, or use become.")
    account = accounts.by_name(user) if user else accounts.current()
    folder = os.path.realpath(account.expand(home))
    if options["state"] == "absent" and not os.path.isdir(folder):
        return Store(os.path.join(folder, homes.STORE), folder, account)
    return discovery.store_at(os.path.join(home, homes.STORE), user=user, python=options["hermes_python"])


def _configure(options: dict[str, Any], store: Store) -> Config:
    account, name = store.account, homes.label(store.folder, store.account)
    parent = _path(options["watchdog_dir"] or jobs_folder.DEFAULT_PARENT, account, "statedb_watchdog_dir")
    metrics = options["metrics_dir"] and _path(options["metrics_dir"], account, "statedb_metrics_dir")
    hermes_python = store.runtime.python if store.runtime.is_hermes and os.path.isabs(store.runtime.python) else None
    config = configs.parse(
        options if options["state"] == "present" else {},
        home=store.folder,
        user=account.name,
        host=options["host_name"] or os.uname().nodename,
        playbook_command=options["playbook_command"].strip(),
        profiles=options["profiles"],
        units=options["services"],
        ignored=options["health_ignore"],
        metrics_file=os.path.join(metrics, f"statedb-{name}.prom") if metrics else None,
        hermes_python=hermes_python,
        python=_python(store),
        folder=jobs_folder.of(store.folder, account, parent),
    )
    for channel in (each for each in config.channels if each["type"] == HERMES):
        if not hermes_python:
            raise StatedbError(
                "`hermes send` needs Hermes' interpreter, which was not found. Set statedb_hermes_python."
            )
        channel["python"] = hermes_python
    return config


def _path(given: str, account: Account, name: str) -> str:
    path = os.path.normpath(account.expand(given.strip()))
    if not os.path.isabs(path) or not path.isprintable() or "\\" in path:
        raise StatedbError(f"{name} is {given!r}. Give a full path or one that starts with ~, without a backslash.")
    return path


def _python(store: Store) -> str:
    """Not Hermes' if it can be helped: the jobs must outlive a broken upgrade of it. And under the name that
    outlives an upgrade of the system."""
    stable = "/usr/bin/python3"
    own = stable if os.path.realpath(stable) == os.path.realpath(sys.executable) else sys.executable
    with store.account.acting():
        return own if os.path.isfile(os.path.realpath(own)) and os.path.isfile(own) else store.runtime.python


def _headline(config: Config, scheduler: str) -> str:
    at = f"at {config.snapshot_at // 3600:02}:{config.snapshot_at // 60 % 60:02} UTC"
    jobs = [
        f"{job} {at if job == SNAPSHOT else f'every {duration_text(every)}'}" for job, every in config.every.items()
    ]
    to = ", ".join(channel["name"] for channel in config.channels) or "syslog"
    return f"{config.home}, as {config.user}, scheduler {scheduler}: {', '.join(jobs)}; alerts go to {to}"
