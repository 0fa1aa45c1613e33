"""Runs the jobs once, as their scheduler will. That takes the first backup, and proves that the later ones can be."""

from __future__ import annotations

from ... import progress
from ...host import locks
from .. import notify, runner
from ..config import HEAL, LANES, Config


def run(config: Config) -> list[str]:
    """This runs as the jobs' user. Returns a message for each job that was skipped or failed."""
    remarks = []
    with locks.on_folder(config.folder), notify.environment(notify.environment_of(config.scheduler, config.home)):
        for lane, members in LANES.items():
            if jobs := [job for job in members if job in config.schedule.every and job != HEAL]:
                progress.report(f"running the {jobs[-1]} job")
                with locks.held(config.memory.lock(lane), config.schedule.job_deadline):
                    pass  # the scheduler may have come first
                remarks += runner.run(config, jobs, only_due=False)
    return list(dict.fromkeys(remarks))
