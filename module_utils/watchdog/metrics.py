"""Writes the jobs' state as a file for the textfile collector of Prometheus' node exporter."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from ..advisories import WARNINGS
from ..alerts.message import WARNING
from ..catalog.offsite import place
from ..catalog.points import points
from ..catalog.snapshots import manifests
from ..errors import StatedbError
from ..host import disk, files
from .announcing import announce
from .config import Config
from .formats import Notes, State
from .problems import ADVISORY, JOBS, STORE, TOPICS, Problems, Sign
from .profiles import Profile

# Times and not ages, since an age would freeze when the jobs die.
HELP = {
    "statedb_problem": "The severity of what is wrong: 0 nothing, 1 a warning, 2 critical.",
    "statedb_advisory": "Whether this warning applies, and is not acknowledged: 0 or 1.",
    "statedb_job_last_run_timestamp_seconds": "When the job last ended, however it ended.",
    "statedb_job_last_success_timestamp_seconds": "When the job last began a run that did its work.",
    "statedb_job_interval_seconds": "How often the job is due.",
    "statedb_job_duration_seconds": "How long its last run took.",
    "statedb_snapshot_last_success_timestamp_seconds": "When the newest good snapshot was taken; 0 if there is none.",
    "statedb_snapshots_size_bytes": "The size of all our snapshots of the store.",
    "statedb_increments_size_bytes": "The size of all the increments of the store.",
    "statedb_restorable_timestamp_seconds": "The newest moment that can be restored; 0 if there is none.",
    "statedb_offsite_timestamp_seconds": "The newest moment that is off the host; 0 if none was sent yet.",
    "statedb_store_size_bytes": "The size of the store with its WAL.",
    "statedb_disk_free_bytes": "The free space beside the store.",
    "statedb_database_problem": "The severity of another database's faults: 0 none, 1 a warning, 2 critical.",
    "statedb_database_size_bytes": "The size of that database with its WAL.",
    "statedb_database_snapshot_timestamp_seconds": "When its newest good full snapshot was taken; 0 if there is none.",
    "statedb_database_restorable_timestamp_seconds": "Its newest moment that can be restored; 0 if there is none.",
    "statedb_database_offsite_timestamp_seconds": "Its newest moment that is off the host; 0 if none was sent yet.",
    "statedb_database_backups_size_bytes": "The size of its snapshots and increments.",
    "statedb_alerts_undelivered": "The alerts that wait for a channel.",
}

_FILES = "(files)"

Sample = tuple[str, dict[str, str], float]


def write(config: Config, profiles: list[Profile]) -> None:
    with config.memory.edit() as state:
        path, sign = config.alerting.metrics_file, None
        try:
            if path:
                files.write(path, _text(config, state, profiles).encode(errors="replace"), 0o644)
        except OSError as error:
            evidence = [f"{path}: {error.strerror}"]
            sign = Sign(WARNING, "the metrics cannot be written", evidence, config.remedy("watchdogs"))
        for profile in profiles[:1]:
            Problems(state, profile.name).note(JOBS, "metrics", sign)
        announce(state, config)


def _text(config: Config, state: State, profiles: list[Profile]) -> str:
    samples: list[Sample] = [("statedb_alerts_undelivered", {}, len(state["outbox"]))]
    for profile in profiles:
        samples += [(name, {"profile": profile.name, **labels}, value) for name, labels, value in _of(profile, state)]
    lines = []
    for family, text in HELP.items():
        lines += [f"# HELP {family} {text}", f"# TYPE {family} gauge"]
        for _, labels, value in (each for each in samples if each[0] == family):
            pairs = ",".join(f'{name}="{_escape(text)}"' for name, text in {"home": config.home, **labels}.items())
            lines.append(f"{family}{{{pairs}}} {round(value, 3)}")
    return "\n".join([*lines, ""])


def _of(profile: Profile, state: State) -> Iterator[Sample]:
    store, notes = profile.store, state["profiles"].get(profile.name, Notes(first_seen=0, jobs={}))
    for topic in TOPICS:
        yield "statedb_problem", {"topic": topic}, Problems(state, profile.name).severity(topic)
    signs = (
        sign for each in state["problems"].values() if each["topic"] == ADVISORY for sign in each["signs"].values()
    )
    warned = {each["headline"] for each in signs if each["profile"] == profile.name}
    yield from (("statedb_advisory", {"check": check}, int(headline in warned)) for check, headline in WARNINGS.items())
    for job, every in profile.every.items():
        # Not `job`, which Prometheus gives to the scrape.
        labels, record = {"task": job}, notes["jobs"].get(job, {})
        yield "statedb_job_interval_seconds", labels, every
        yield "statedb_job_last_run_timestamp_seconds", labels, record.get("finished", 0)
        yield "statedb_job_last_success_timestamp_seconds", labels, record.get("succeeded", 0)
        yield "statedb_job_duration_seconds", labels, record.get("seconds", 0)
    for other in map(profile.other, sorted(notes.get("others", ()))):
        named = {"database": _FILES if other.store.is_files else other.database}
        with suppress(StatedbError, OSError):  # its jobs tell of that, and the other metrics must not be lost
            yield from ((name, named, value) for name, value in _of_another(other, state))
    if not profile.expects_store(notes):
        return
    present = points(store, trusting=True)
    for kind in (manifests.FULL, manifests.LEAN):
        yield "statedb_snapshot_last_success_timestamp_seconds", {"kind": kind}, present.newest_time(kind) or 0
    yield "statedb_snapshots_size_bytes", {}, sum(each.size for each in present.backups if not each.chain)
    yield "statedb_increments_size_bytes", {}, sum(each.size for each in present.backups if each.chain)
    yield "statedb_restorable_timestamp_seconds", {}, present.newest_time() or 0
    if store.offsite:
        yield "statedb_offsite_timestamp_seconds", {}, place.sent_until(store) or 0
    yield "statedb_store_size_bytes", {}, disk.database_size(store.path)
    with suppress(OSError):
        yield "statedb_disk_free_bytes", {}, disk.free_bytes(os.path.dirname(store.path))


def _of_another(other: Profile, state: State) -> Iterator[tuple[str, float]]:
    store, present = other.store, points(other.store, trusting=True)
    if not store.is_files:  # they have neither faults nor a daily snapshot
        yield "statedb_database_problem", other.within(state)[1].severity(STORE)
        yield "statedb_database_size_bytes", disk.database_size(store.path)
        yield "statedb_database_snapshot_timestamp_seconds", present.newest_time(manifests.FULL) or 0
    yield "statedb_database_restorable_timestamp_seconds", present.newest_time() or 0
    yield "statedb_database_backups_size_bytes", sum(each.size for each in present.backups)
    if store.offsite:
        yield "statedb_database_offsite_timestamp_seconds", place.sent_until(store) or 0


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
