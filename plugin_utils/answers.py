"""What the roles' tasks register, as far as the workstation reads it."""

from __future__ import annotations

from typing import TypedDict

from ..module_utils.diagnosis.formats import Cause
from ..module_utils.findings import Advisory, Finding
from ..module_utils.next_step import WordedStep
from ..module_utils.recovery.formats import BegunStep, JournalFields
from ..module_utils.salvage.formats import Report
from ..module_utils.watchdog.job_status import JobStatus


class CheckedVariables(TypedDict, total=False):
    """The result of statedb_preflight. If it has refused a variable, there is only `msg`."""

    msg: str
    command: str  # how a command for any of our playbooks begins
    again: str  # the command that repeats this operation
    hint: str | None  # what the operator has to add to a printed command
    report_dir: str
    tolerated: list[str]
    is_removal: bool
    has_one_heartbeat: bool
    needs_restic: bool
    expires_from: str | None
    pull_dir: str | None  # this host's
    operation: str
    restore_from: str | None
    has_extra_sources: bool
    pre_stop_tasks: str | None
    post_start_tasks: str | None
    move_from: str
    move_to: str
    watching: list[str]  # which of the settings that make the watchdogs heard the inventory has
    upgrade_command: str | None
    downgrade_command: str | None
    goes_back: bool


class IncidentReport(Report):
    """If the store's own file was kept, it holds only the journal."""

    incident: JournalFields


class TaskAnswer(TypedDict, total=False):
    """What the result of any task may have. Only one that has failed has `msg`."""

    msg: str
    code: str | None
    changed: bool
    skipped: bool
    unreachable: bool
    connection_lost: bool
    module_stdout: str
    module_stderr: str


class WorkAnswer(TaskAnswer, total=False):
    """From a module that has worked on one store or home."""

    summary: str | list[str]
    verdict: str
    findings: list[Finding]
    snapshot: str | None
    copies: list[object]
    conversations: list[object]
    diff: list[object]


class IncidentAnswer(TaskAnswer, total=False):
    outcome: str
    summary: list[str]
    next_steps: list[WordedStep]
    path: str
    home: str
    profile: str
    verdict: str
    verdict_after: str
    incident: str
    folder: str
    kept: dict[str, str]
    report: IncidentReport
    diagnosis: Cause
    to_install: object
    others: list[IncidentAnswer]


class RanCommand(TypedDict):
    name: str
    status: int | None
    seconds: float
    output: str
    log: str


class UpgradeAnswer(IncidentAnswer, total=False):
    pin: str | None
    release_before: str | None
    release_after: str | None
    go_back: bool
    steps: list[BegunStep]
    commands: list[RanCommand]
    downtime_seconds: float
    latest: list[UpgradeAnswer]


class LoopItem(TypedDict, total=False):
    """The store, home or incident that one pass of a loop was for."""

    path: str
    home: str
    stores: list[str]
    incident: str
    _statedb_store: LoopItem  # if the loop went over the results of another


class FoundStore(TypedDict, total=False):
    path: str
    home: str
    profile: str
    user: str
    label: str
    hermes_python: str | None
    verdict: str
    healings: list[IncidentAnswer]
    database: str | None  # its path within the profile, or None for Hermes' own files
    # For a plan:
    has_sessions: bool
    named_path: str
    files: list[str]
    is_first: bool
    run: str
    notes: list[str]
    action: str
    plan_lines: list[str]
    refusals: list[str]
    refusal_codes: list[str]
    damage: object
    latest: list[IncidentAnswer]
    # For a health check:
    size: int
    counts: dict[str, int]
    holders: list[object]
    findings: list[Finding]
    advisories: list[Advisory]
    not_checked: list[str]
    snapshot_age_seconds: int | None
    restorable_age_seconds: int | None
    offsite_age_seconds: int | None
    maintenance_due: str | None
    has_open_alert: bool
    is_protected: bool
    watchdog: JobStatus


class DiscoveredHome(TypedDict, total=False):
    home: str
    user: str
    summary: list[str]


class DiscoveryAnswer(TaskAnswer, total=False):
    stores: list[FoundStore]
    others: list[FoundStore]
    homes: list[DiscoveredHome]
    not_checked: list[str]
    problem: str | None
