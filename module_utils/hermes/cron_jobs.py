"""Hermes' scheduled jobs. Their file is also the record of what has run, so an older one would have work done again."""

from __future__ import annotations

import copy
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from ..errors import StatedbError
from ..host import capture, files
from ..sqlitefile.database import Database
from ..text import printable
from .homes import STORE

JOBS, OUTPUT, EXECUTIONS = "cron/jobs.json", "cron/output", "cron/executions.db"

CronJob = dict[str, Any]  # Hermes' own record, which people also edit by hand
Runs = Mapping[str, Sequence[float]]  # when each job has run, by its id

_OF_THE_LAST_RUN = ("last_run_at", "last_status", "last_error", "last_delivery_error", "last_dispatch")
_CLAIMS = ("run_claim", "fire_claim")
_OF_THE_NEXT_RUN = ("next_run_at", "pending_slot", "manual_run_at", "manual_run_prompt", *_CLAIMS)
_SLACK = 300
_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_HELD_BACK = "statedb brought this job back, and it has probably run already"


class CarriedJobs(NamedTuple):
    content: bytes  # the file to install
    notes: list[str]  # sentences on what was carried over
    may_repeat: list[str]  # sentences on what Hermes may run a second time


def listed(content: bytes) -> list[CronJob] | None:
    """Returns None if Hermes could not read the file."""
    return _jobs_in(_parsed(content))


def ends_by_itself(job: CronJob) -> bool:
    """Whether its last run is due or over, after which Hermes removes the job."""
    return _is_spent(job) or (_is_on_its_last_run(job) and _due_at(job) <= time.time() + _SLACK)


def may_repeat(content: bytes) -> list[str]:
    """Returns sentences on the jobs that Hermes would run at once from this file, where nothing newer is known."""
    return carry_over(content).may_repeat


def missing_from(content: bytes, other: bytes) -> str:
    """Names the jobs that only the other file has, and that have yet to run."""
    ids = set(map(_id, listed(content) or ()))
    return _named(job for job in listed(other) or () if _id(job) not in ids and not _is_spent(job))


def gone_from(content: bytes, earlier: bytes) -> list[str]:
    """Names the jobs of an earlier file that this one lacks, and that Hermes has had no reason to remove."""
    ids = set(map(_id, listed(content) or ()))
    return [_named([job]) for job in listed(earlier) or () if _id(job) not in ids and not ends_by_itself(job)]


def carry_over(
    older: bytes, later: Iterable[bytes] = (), runs: Runs | None = None, present: bytes | None = None
) -> CarriedJobs:
    """Brings into an older file what is known to have run since. `later` are the versions that followed it, in their
    order, and `present` is the file that Hermes works from now. With nothing to carry, the content stays as it is."""
    document = _parsed(older)
    jobs, now = _jobs_in(document) or [], time.time()
    as_saved, current = copy.deepcopy(jobs), _version(present or b"")
    since = [each for each in (*map(_version, later), current) if each]
    finished, held_back, moved_on, unknown = (list[CronJob]() for _ in range(4))
    for job, saved in zip(jobs, as_saved):
        for version in (each for each in since if _id(job) in each.jobs):
            _take_progress(job, version.jobs[_id(job)])
        _count_runs(job, (runs or {}).get(_id(job), ()))
        gone, live = _first_without(job, since), current.jobs.get(_id(job)) if current else None
        is_due = _is_live(job) and (_due_at(job) or now + 1) <= now
        if _is_spent(job) or (gone and _is_on_its_last_run(job) and any(map(job.get, _CLAIMS))):
            if job != saved or (_is_live(saved) and not _is_spent(saved)):
                finished.append(job)
        elif is_due and _is_on_its_last_run(job) and _has_probably_run(job, gone, live):
            job.update(enabled=False, state="paused", paused_reason=_HELD_BACK)
            held_back.append(job)
        else:
            moved_on += [job] if job != saved else []
            is_waiting = live and _is_live(live) and _due_at(live) == _due_at(job)
            # A job that is run by hand ends as well, however far off its time was.
            if not is_waiting and (is_due or (gone and _is_live(job) and _is_one_time(job))):
                unknown.append(job)
    jobs = _without(jobs, finished, current)
    notes = [
        sentence.format(_named(group))
        for sentence, group in (
            ("These cron jobs have had their last run since, and do not run again: {}.", finished),
            ("These cron jobs have run since, and keep their place in the schedule: {}.", moved_on),
            (
                "These cron jobs are back, but paused, since Hermes removed them when they were due and so has "
                "probably run them: {}. If one has not run, start it with `hermes cron run`.",
                held_back,
            ),
        )
        if group
    ]
    if jobs == as_saved:
        content = older
    elif present and jobs == listed(present):
        content = present
    else:
        content = json.dumps({**(document if isinstance(document, dict) else {}), "jobs": jobs}, indent=2).encode()
    return CarriedJobs(content, notes, _warnings(unknown))


def turning_points(versions: Iterable[bytes]) -> list[bytes]:
    """Hermes writes the file at each run. Of the versions in a row that have the same jobs, the first shows when
    another went, and the last says all that the rest do."""
    rows: list[list[bytes]] = []
    before = None
    for content in versions:
        if now := _version(content):
            if before and now.jobs.keys() == before.jobs.keys() and now.saved_at >= before.saved_at:
                rows[-1][1:] = [content]
            else:
                rows.append([content])
            before = now
    return [content for row in rows for content in row]


def runs_in(folder: str, databases: Sequence[str] | None = None) -> dict[str, list[float]]:
    """Returns the runs that a profile has traces of: in the jobs' output, in Hermes' record of executions, and in the
    conversations that jobs have held. `databases` are read instead of the profile's own. Call it as the Hermes user."""
    paths = [os.path.join(folder, name) for name in (EXECUTIONS, STORE)] if databases is None else databases
    found: dict[str, list[float]] = {}
    for traces in (_outputs(folder), *map(_recorded, paths)):
        times: dict[str, list[float]] = {}
        # What cannot be read proves no run, and the job is then named as one that may repeat.
        with suppress(OSError, StatedbError):
            for job, at in traces:
                times.setdefault(job, []).append(at)
        # Each source has its own time for the same run, so only the fullest one counts.
        found.update({job: sorted(each) for job, each in times.items() if _says_more(each, found.get(job, []))})
    return found


class _JobsVersion(NamedTuple):
    jobs: dict[str, CronJob]
    saved_at: float  # 0 if Hermes did not write it


def _version(content: bytes) -> _JobsVersion | None:
    document = _parsed(content)
    jobs, saved_at = _jobs_in(document), document.get("updated_at") if isinstance(document, dict) else None
    return None if jobs is None else _JobsVersion({_id(job): job for job in jobs if _id(job)}, _moment(saved_at))


def _take_progress(job: CronJob, newer: CronJob) -> None:
    """A later version can know less, as after an import, so only what is further on counts."""
    has_run = _last_run(newer) > _last_run(job) or _completed(newer) > _completed(job)
    is_alike = newer.get("schedule") == job.get("schedule")
    is_claimed = any(map(newer.get, _CLAIMS)) and not any(map(job.get, _CLAIMS))
    has_begun = is_claimed if _is_one_time(job) else _moment(newer.get("next_run_at")) > _due_at(job) > 0
    if has_run:
        _copy(_OF_THE_LAST_RUN, newer, job)
        _count(job, _completed(newer))
    if is_alike and (has_run or (has_begun and _last_run(newer) == _last_run(job))):
        _copy(_OF_THE_NEXT_RUN, newer, job)
    elif has_run and _due_at(job) <= _last_run(job):
        _leave_the_next_run_to_hermes(job)
    if has_run and _is_one_time(job):
        _count(job, 1)


def _count_runs(job: CronJob, times: Sequence[float]) -> None:
    new = [at for at in times if at > _last_run(job)]
    # If a recurring job is scheduled past them, Hermes knows of these runs, and counts them when they end.
    if new and _is_live(job) and (_is_one_time(job) or max(new) >= _due_at(job) > 0):
        _count(job, _completed(job) + len(new))
        job["last_run_at"] = datetime.fromtimestamp(max(new) + 1e-6).astimezone().isoformat()
        _leave_the_next_run_to_hermes(job)


def _leave_the_next_run_to_hermes(job: CronJob) -> None:
    """It gives a recurring job the next time from now, and a one-time job that has run none."""
    _copy(_OF_THE_NEXT_RUN, {"next_run_at": None}, job)


def _first_without(job: CronJob, since: list[_JobsVersion]) -> _JobsVersion | None:
    last_seen = max((at for at, each in enumerate(since) if _id(job) in each.jobs), default=-1)
    return next(iter(since[last_seen + 1 :]), None) if _id(job) else None


def _has_probably_run(job: CronJob, gone: _JobsVersion | None, live: CronJob | None) -> bool:
    if live:
        return live.get("paused_reason") == _HELD_BACK
    return bool(gone and gone.saved_at >= _due_at(job))


def _without(jobs: list[CronJob], finished: list[CronJob], current: _JobsVersion | None) -> list[CronJob]:
    """Later releases keep the record of a finished job for a while. Such a one stays as Hermes has it."""
    kept = (current.jobs.get(_id(job)) if current else None for job in jobs)
    chosen = (job if job not in finished else now if now and _is_spent(now) else None for job, now in zip(jobs, kept))
    return [job for job in chosen if job is not None]


def _warnings(jobs: list[CronJob]) -> list[str]:
    once, recurring = [job for job in jobs if _is_one_time(job)], [job for job in jobs if not _is_one_time(job)]
    sentences = (
        ("Hermes may run these one-time cron jobs again, since nothing shows whether they have run: {}.", once),
        ("These recurring cron jobs are overdue in the copy, so Hermes may repeat their last run: {}.", recurring),
    )
    remedy = "To prevent that, use `hermes cron pause`."
    return [f"{sentence.format(_named(group))} {remedy}" for sentence, group in sentences if group]


def _named(jobs: Iterable[CronJob]) -> str:
    return ", ".join(printable(f'"{job.get("name") or _id(job)}"') for job in jobs)


def _outputs(folder: str) -> Iterator[tuple[str, float]]:
    top = os.path.join(folder, OUTPUT)
    for job in files.names_in(top):
        for name in (each for each in files.names_in(os.path.join(top, job)) if each.endswith(".md")):
            written = os.stat(os.path.join(top, job, name)).st_mtime
            # The name has the time in a zone that we do not know. A copy of the file may have got a later date.
            with suppress(ValueError):
                if abs(time.mktime(time.strptime(name, "%Y-%m-%d_%H-%M-%S.md")) - written) < 27 * 3600:
                    yield job, written


def _recorded(path: str) -> Iterator[tuple[str, float]]:
    def read() -> list[dict[str, Any]]:
        with capture.open_live(real) as pages:
            database = Database(pages)
            tables = [
                database.schema.tables[each] for each in ("executions", "sessions") if each in database.schema.tables
            ]
            rows = ((table, row) for table in tables for row in database.small_table(table.name) or ())
            wanted = ("id", "job_id", "claimed_at", "started_at")
            return [
                {name: row.values[at] for name, at in table.position.items() if name in wanted} for table, row in rows
            ]

    real = os.path.realpath(path)
    for row in capture.frozen(real, read) if files.size(real) else ():
        if "job_id" in row:
            yield str(row["job_id"]), _moment(row.get("claimed_at"))
        elif (match := _SESSION.fullmatch(str(row.get("id")))) and isinstance(row.get("started_at"), (int, float)):
            yield match[1], row["started_at"]


def _says_more(times: list[float], other: list[float]) -> bool:
    """Hermes keeps only the last runs in some places. A source that ends long before another has been set back."""
    if not other or abs(max(times) - max(other)) > 3600:
        return max(times) > max(other, default=0)
    return len(times) > len(other)


def _parsed(content: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(content.decode("utf-8-sig"), strict=False)
    return None


def _jobs_in(document: object) -> list[CronJob] | None:
    jobs = document.get("jobs", []) if isinstance(document, dict) else document
    if isinstance(jobs, dict):
        return [{**job, "id": job.get("id") or key} for key, job in jobs.items() if isinstance(job, dict)]
    return [job for job in jobs if isinstance(job, dict)] if isinstance(jobs, list) else None


def _id(job: CronJob) -> str:
    return str(job.get("id") or job.get("job_id") or "")


def _part(job: CronJob, name: str) -> dict[str, Any]:
    part = job.get(name)
    return part if isinstance(part, dict) else {}


def _is_one_time(job: CronJob) -> bool:
    return _part(job, "schedule").get("kind") == "once"


def _is_live(job: CronJob) -> bool:
    return bool(job.get("enabled", True))


def _limit(job: CronJob) -> int | None:
    times = _part(job, "repeat").get("times")
    return times if isinstance(times, int) and times > 0 else None


def _completed(job: CronJob) -> int:
    count = _part(job, "repeat").get("completed")
    return count if isinstance(count, int) else 0


def _count(job: CronJob, completed: int) -> None:
    job["repeat"] = {"times": None, **_part(job, "repeat"), "completed": max(completed, _completed(job))}


def _runs_left(job: CronJob) -> int | None:
    limit = _limit(job)
    if _is_one_time(job):
        # One without a limit can be given a new time after it has run.
        return int(not _completed(job) or (_completed(job) != limit and _due_at(job) > _last_run(job) > 0))
    return None if limit is None else max(0, limit - _completed(job))


def _is_spent(job: CronJob) -> bool:
    return _runs_left(job) == 0


def _is_on_its_last_run(job: CronJob) -> bool:
    return _runs_left(job) == 1


def _due_at(job: CronJob) -> float:
    """Returns 0 if it has no time. Hermes then takes the schedule's for a one-time job that has never run."""
    is_new = _is_one_time(job) and not job.get("last_run_at")
    return _moment(job.get("next_run_at") or (is_new and _part(job, "schedule").get("run_at")))


def _last_run(job: CronJob) -> float:
    return _moment(job.get("last_run_at"))


def _moment(value: object) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(value.replace("Z", "+00:00")).timestamp() if isinstance(value, str) else 0
    return 0


def _copy(names: Iterable[str], source: CronJob, target: CronJob) -> None:
    for name in names:
        if name in source:
            target[name] = source[name]
        else:
            target.pop(name, None)
