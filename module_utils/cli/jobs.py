"""The commands that use an installed watchdog's configuration: run, status and test-alert."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypedDict

from ..alerts import outbox
from ..alerts.message import CRITICAL, SEVERITIES, WARNING, stamp
from ..errors import StatedbError, explain
from ..findings import UNKNOWN
from ..hermes import discovery
from ..host import locks
from ..host.records import BadRecord
from ..next_step import advice, worded_by
from ..process import worker
from ..watchdog import config as configs
from ..watchdog import installed, job_status, notify, problems, runner
from ..watchdog.config import HEAL, JOBS, OFFSITE, WATCH, Config
from ..watchdog.formats import JobRecord, State
from ..watchdog.idle import picture
from ..wording import OPERATIONS, Wording
from .terminal import ERROR, Answer

# A low priority, but not the lowest: a job that holds a lock on the store must not be starved.
_NICENESS = 10


class OpenProblem(TypedDict):
    profile: str  # empty if it concerns the whole home
    severity: str
    headline: str
    evidence: list[str]
    command: str | None


class JobsReport(TypedDict):
    problems: list[OpenProblem]
    jobs: dict[str, dict[str, JobRecord]]
    undelivered: int
    heartbeat_failure: str | None
    stopped: list[str]
    remarks: list[str]


def run(arguments: argparse.Namespace) -> Answer:
    unknown = [job for job in arguments.jobs if job not in JOBS]
    if unknown:
        raise StatedbError(f"There is no job {unknown[0]!r}. Choose from {', '.join(JOBS)}.", code="bad_usage")
    os.umask(0o077)
    try:
        # Uninstalling waits for this lock. Read the configuration again under it, in case an uninstall came first.
        with locks.on_folder(_config(arguments).folder), _configured(arguments) as config:
            jobs = arguments.jobs or list(config.schedule.every)
            if not arguments.due:
                _require_on(jobs, config)
                return _status(config, _run_here(config, jobs, only_due=False))
            # Cron would mail any output, and systemd mark the unit as failed.
            return 0, {"remarks": _tick(config, jobs, is_whole=not arguments.jobs)}, []
    except Exception as error:
        outbox.log(f"The jobs cannot run. {explain(error)}")
        raise explain(error) from None


def _tick(config: Config, jobs: Sequence[str], *, is_whole: bool) -> list[str]:
    picture.forget(config)
    lanes = runner.lanes_with_work(config, jobs)
    users = picture.users_before(config) if is_whole and [WATCH] in lanes else None
    remarks = runner.side_by_side(lanes, partial(_run_here, config, only_due=True))
    if is_whole and not remarks:
        picture.leave(config, users)
    return remarks


def status(arguments: argparse.Namespace) -> Answer:
    with _configured(arguments) as config:
        return _status(config, [])


def test_alert(arguments: argparse.Namespace) -> Answer:
    with _configured(arguments) as config:
        failures = notify.send_test(config)
    lines = [f"{name}: {reason or 'delivered'}" for name, reason in failures.items()]
    status = ERROR if any(failures.values()) else 0
    return status, {"failures": failures}, lines or ["No channel is set; it went to syslog."]


def _require_on(jobs: Sequence[str], config: Config) -> None:
    instead = {
        HEAL: advice("To repair the store now, run {recover}."),
        OFFSITE: advice("To take a copy that you can carry off the host yourself, run {snapshot}."),
    }
    for job in (each for each in jobs if each in instead and each not in config.schedule.every):
        message = f"The {job} job is off, since the watchdogs were rolled out without it. {instead[job]}"
        raise StatedbError(message, code="bad_usage")


def _run_here(config: Config, jobs: Sequence[str], *, only_due: bool) -> list[str]:
    # Hermes waits for a healing, and would inherit its priority from a start command.
    if HEAL not in jobs:
        # The kernel derives the priority of disk access from this too.
        os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    remarks = runner.run(config, jobs, only_due=only_due)
    if only_due:
        for remark in remarks:
            outbox.log(remark)
    return remarks


@contextmanager
def _configured(arguments: argparse.Namespace) -> Iterator[Config]:
    config = _config(arguments)
    with worded_by(config.for_command()):
        yield config


def _config(arguments: argparse.Namespace) -> Config:
    path, hint = (
        arguments.config or _of_the_usual_home(),
        "Run this as the user of the jobs, or name their config.json with --config.",
    )
    if not path:
        message = f"Run the {worker.PROGRAM} that was installed with the jobs, or name its config.json with --config."
        raise StatedbError(message, code="bad_usage")
    try:
        config = configs.read(path)
    except BadRecord as error:
        raise StatedbError(f"{error}. {hint}", code=error.code) from None
    if not config:
        raise StatedbError(f"{path} is missing. {hint}", code="no_config")
    # Files that root created here would make the scheduled jobs fail.
    if os.stat(path).st_uid != os.geteuid():
        raise StatedbError(
            f"These are the jobs of {config.user}. Run this as that user, with sudo -u {config.user}.",
            code="wrong_user",
        )
    return replace(config, hermes_python=arguments.hermes_python or config.hermes_python)


def _of_the_usual_home() -> str | None:
    with suppress(StatedbError, OSError):
        config = installed.config_for(discovery.store_at(os.environ.get("HERMES_HOME") or "~/.hermes"), None)
        return config.path if config else None
    return None


def _status(config: Config, remarks: list[str]) -> Answer:
    state = config.memory.read()
    known = report(config, state, remarks)
    lines, by_hand = list(remarks), config.on_host(*config.argv("run")).command
    lines += lines_of(_stopped(config, state)) if known["stopped"] else []
    lines += [line for each in known["problems"] for line in lines_of(each)]
    if known["problems"]:
        lines.append(f"That is what the jobs last found. To check again: {by_hand}")
    lines += [f"undelivered: {each}" for each in _undelivered(state, known)]
    worst = max((SEVERITIES.index(each["severity"]) for each in known["problems"]), default=0)
    if (known["stopped"] and worst < SEVERITIES.index(CRITICAL)) or (remarks and not worst):
        worst = ERROR
    elif not worst and _was_refused(state, known):
        worst = SEVERITIES.index(WARNING)
    return worst, known, lines or [f"No problem is known in {config.home}."]


def report(config: Config, state: State, remarks: Sequence[str] = ()) -> JobsReport:
    """Returns what the jobs last found."""
    standing = (problems.summary(each, config.for_command) for each in problems.open_in(state))
    return {
        "problems": [
            open_problem(profiles, sign.severity, sign.headline, sign.evidence, _command(config, sign))
            for profiles, sign in standing
        ],
        "jobs": {
            name: {job: _worded(record, config.for_command(name)) for job, record in notes["jobs"].items()}
            for name, notes in state["profiles"].items()
        },
        "undelivered": len(state["outbox"]),
        "heartbeat_failure": state.get("heartbeat_failure") if config.alerting.heartbeat_url else None,
        "stopped": list(job_status.stopped(config, state)),
        "remarks": list(remarks),
    }


def troubles(config: Config, state: State, known: JobsReport) -> Iterator[OpenProblem]:
    """Yields what is wrong with the jobs themselves."""
    if known["stopped"]:
        yield _stopped(config, state)
    if _was_refused(state, known):
        test = config.on_host(*config.argv("test-alert")).command
        evidence = [f"Undelivered: {each}" for each in _undelivered(state, known)]
        yield open_problem("", WARNING, "not all that the watchdogs send gets out", evidence, test)


def _stopped(config: Config, state: State) -> OpenProblem:
    evidence = [
        f"The {job} job last ran at {stamp(last)}." if last else f"No run of {job} is on record."
        for job, last in job_status.stopped(config, state).items()
    ]
    evidence.append(f"Check their scheduler, which is set to {config.scheduler}.")
    headline = f"jobs have stopped running, so a problem in {config.home} may go unseen"
    return open_problem("", UNKNOWN, headline, evidence, config.on_host(*config.argv("run")).command)


def _was_refused(state: State, known: JobsReport) -> bool:
    return bool(known["heartbeat_failure"]) or any("failure" in each for each in state["outbox"])


def _undelivered(state: State, known: JobsReport) -> Iterator[str]:
    yield from dict.fromkeys(
        f"an alert for {each['channel']} ({each['failure']['reason'] if 'failure' in each else 'not tried yet'})"
        for each in state["outbox"]
    )
    if known["heartbeat_failure"]:
        yield f"the heartbeat ({known['heartbeat_failure']}). {advice('Check {heartbeat_url}.')}"


def open_problem(profile: str, severity: str, headline: str, evidence: Sequence[str], run: str | None) -> OpenProblem:
    return OpenProblem(profile=profile, severity=severity, headline=headline, evidence=list(evidence), command=run)


def lines_of(problem: OpenProblem) -> list[str]:
    about = f"profile {problem['profile']}: " if problem["profile"] else ""
    lines = [f"{problem['severity']}: {about}{problem['headline']}", *(f"  {line}" for line in problem["evidence"])]
    return [*lines, f"  Run: {problem['command']}"] if problem["command"] else lines


def _command(config: Config, sign: problems.Sign) -> str:
    """Returns what does on the host what the alert's command does from the workstation."""
    line, operation = sign.remedy[:2]
    # An earlier release kept only the line.
    operation = operation or next((each for each in OPERATIONS if config.remedy(each).command == line), None)
    if not operation:
        return line
    return config.on_host(*shlex.split(config.about(sign.profile).command_line(operation, {}))).command


def _worded(record: JobRecord, wording: Wording) -> JobRecord:
    shown = record.copy()
    steps = shown.pop("steps", [])
    if error := record.get("error"):
        (shown["error"],) = problems.worded([error], steps, wording)
    return shown
