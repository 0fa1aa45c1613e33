"""The commands that work from a rollout's configuration."""

from __future__ import annotations

import argparse
import os

from ..alerts import outbox
from ..alerts.message import SEVERITIES
from ..errors import StatedbError, explain
from ..host import locks, worker
from ..watch import config as configs
from ..watch import dispatch, problems, runner
from ..watch.config import Config
from ..watch.memory import Memory
from .terminal import ERROR, Answer

# Low, and not the lowest: a job that holds a lock on the store must not be starved.
_NICENESS = 10


def run(arguments: argparse.Namespace) -> Answer:
    unknown = [job for job in arguments.jobs if job not in configs.JOBS]
    if unknown:
        raise StatedbError(f"There is no job {unknown[0]!r}. Choose from {', '.join(configs.JOBS)}.")
    # The kernel derives the priority of disk access from this too.
    os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    os.umask(0o077)
    try:
        # A removal waits for this lock. The configuration is read again under it, in case one has come first.
        with locks.on_folder(_config(arguments).folder):
            config = _config(arguments)
            remarks = runner.run(config, arguments.jobs or list(config.every), only_due=arguments.due)
    except Exception as error:
        outbox.log(f"The jobs cannot run. {explain(error)}")
        raise explain(error) from None
    if not arguments.due:
        return _status(config, remarks)
    # Cron would mail any output, and systemd mark the unit as failed.
    for remark in remarks:
        outbox.log(remark)
    return 0, {"remarks": remarks}, []


def status(arguments: argparse.Namespace) -> Answer:
    return _status(_config(arguments), [])


def test_alert(arguments: argparse.Namespace) -> Answer:
    failures = dispatch.send_test(_config(arguments))
    lines = [f"{name}: {reason or 'delivered'}" for name, reason in failures.items()]
    return ERROR * any(failures.values()), {"failures": failures}, lines or ["No channel is set; it went to syslog."]


def _config(arguments: argparse.Namespace) -> Config:
    if not arguments.config:
        raise StatedbError(
            f"Run the {worker.PROGRAM} that watchdogs.yml installed, or name its config.json with --config."
        )
    config = configs.load(arguments.config)
    # Files that root made here would stop the scheduled jobs.
    if os.stat(arguments.config).st_uid != os.geteuid():
        raise StatedbError(f"These are the jobs of {config.user}. Run this as that user, with sudo -u {config.user}.")
    config.hermes_python = arguments.hermes_python or config.hermes_python
    return config


def _status(config: Config, remarks: list[str]) -> Answer:
    state = Memory(config.folder).read()
    standing = list(problems.standing(state))
    lines = list(remarks)
    for profile, sign in standing:
        lines += [f"{sign.severity}: profile {profile}: {sign.headline}", *(f"  {each}" for each in sign.evidence)]
        lines.append(f"  Run: {sign.command}")
    waiting = [(each["channel"], each.get("failure", {}).get("reason", "not tried yet")) for each in state["outbox"]]
    lines += [f"undelivered: an alert for {channel} ({reason})" for channel, reason in dict.fromkeys(waiting)]
    result = {
        "problems": [
            {
                "profile": profile,
                **{name: getattr(sign, name) for name in ("severity", "headline", "evidence", "command")},
            }
            for profile, sign in standing
        ],
        "jobs": {name: notes["jobs"] for name, notes in state["profiles"].items()},
        "undelivered": len(waiting),
        "remarks": remarks,
    }
    worst = max((SEVERITIES.index(sign.severity) for _, sign in standing), default=0)
    return worst or ERROR * bool(remarks), result, lines or [f"No problem is known in {config.home}."]
