"""The jobs as one script job of Hermes' own cron, which runs only while the gateway does."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypedDict, cast

from ...hermes import homes
from ...host import files, programs
from ...next_step import advice, step
from ..config import LANES, Config
from . import cron
from .changes import ENTRY, HEADER, HostChanges, RolloutFailed

_NAME = f"statedb-{ENTRY}"
_FORMER = [f"statedb-{lane}" for lane in LANES]

# Hermes passes no arguments to a script, and only runs scripts from its own folder.
_SCRIPT = """\
import subprocess

# Hermes skips a job that is still running, and ends it at a time limit. So the run gets none of the script's pipes.
nowhere = subprocess.DEVNULL
subprocess.Popen({argv!a}, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
"""


class CronJob(TypedDict, total=False):
    id: str
    name: str
    prompt: str
    script: str
    schedule: dict[str, object]  # `expr` is its line for cron
    enabled: bool
    no_agent: bool


def install(config: Config, changes: HostChanges) -> None:
    hint = advice("Set {heartbeat_url} to hear of that.")
    if config.alerting.heartbeat_url:
        hint = "Only the heartbeat will show that."
    changes.warnings.append(f"Hermes' cron stops with the gateway, and the alerts with it. {hint}")
    changes.write(_script(config, _NAME), (HEADER + _SCRIPT.format(argv=config.argv("run", "--due"))).encode())
    if not _is_current(config) and changes.wanted(f"create the Hermes job {_NAME}"):
        _remove_jobs(config, _NAME)
        options = [f"--name={_NAME}", f"--script={_NAME}.py", "--no-agent", "--deliver=local"]
        _hermes(config, "create", cron.schedule(config), *options)
        # The command's exit status is unreliable, so check the job list.
        if not _is_current(config):
            raise RolloutFailed(
                f"Hermes did not create the job {_NAME}.",
                step("Try `hermes cron create` by hand to see why, or set {scheduler} to cron."),
            )
    remove(config, changes, _FORMER)


def remove(config: Config, changes: HostChanges, names: Iterable[str] = (_NAME, *_FORMER)) -> None:
    for name in names:
        if _ours(config, name) and changes.wanted(f"remove the Hermes job {name}"):
            _remove_jobs(config, name)
        changes.remove(_script(config, name))


def jobs(home: str) -> list[CronJob]:
    listed = files.read_json(os.path.join(home, "cron", "jobs.json")).get("jobs")
    return [cast(CronJob, job) for job in listed if isinstance(job, dict)] if isinstance(listed, list) else []


def is_ours(job: CronJob) -> bool:
    return job.get("script") in [f"{name}.py" for name in (_NAME, *_FORMER)]


def _ours(config: Config, name: str) -> list[CronJob]:
    # If our script exists, our job may too, so an unreadable job list must not count as empty.
    if os.path.exists(_script(config, name)):
        files.require_readable(os.path.join(config.home, "cron", "jobs.json"))
    return [job for job in jobs(config.home) if job.get("script") == f"{name}.py"]


def _is_current(config: Config) -> bool:
    ours = _ours(config, _NAME)
    found = [(job.get("schedule", {}).get("expr"), job.get("enabled"), job.get("no_agent")) for job in ours]
    return found == [(cron.schedule(config), True, True)]


def _remove_jobs(config: Config, name: str) -> None:
    for job in _ours(config, name):
        _hermes(config, "remove", str(job.get("id")))
    if _ours(config, name):
        raise RolloutFailed(f"Hermes did not remove the job {name}. Remove it with `hermes cron remove`.")


def _script(config: Config, name: str) -> str:
    return os.path.join(config.home, "scripts", f"{name}.py")


def _hermes(config: Config, *words: str) -> None:
    command = homes.command(config.hermes_python or "", config.home, "cron", *words)
    programs.output_of(command, 120, env={**os.environ, "HERMES_HOME": config.home})
