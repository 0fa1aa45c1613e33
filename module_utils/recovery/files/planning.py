"""The plan for Hermes' own files. It is apart from the run, so that a look at a healthy host need not import that."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ...catalog.files import setbacks
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import disk
from ..journal import END, Journal
from ..outcome import Result
from ..planned import Plan
from ..settings import Settings
from . import replacing, telling
from .nodes import FilesWork
from .task import FilesTask, lost_with_its_backups

FAILURES = (StatedbError, OSError, sqlite3.Error)


def is_needed(store: Store) -> bool:
    """Whether a deleted home's files are still to be brought back, or an earlier run was cut off."""
    if any(each.state != END for each in Journal.all(store.files)) or setbacks.of_lost_home(store):
        return True
    if not store.offsite:
        return False
    with scratch_for(store) as scratch:
        return bool(lost_with_its_backups(store.files, scratch))


def plan(store: Store, settings: Settings) -> Plan:
    try:
        with scratch_for(store) as scratch:
            task = FilesTask(store, settings, scratch)
            return telling.plan(task, possible(task))
    except FAILURES as error:
        return telling.refusal_as_plan(store, explain(error))


def predict(store: Store, settings: Settings) -> Result:
    try:
        with scratch_for(store) as scratch:
            task = FilesTask(store, settings, scratch)
            return telling.predicted(task, possible(task))
    except FAILURES as error:
        return telling.refused(store, explain(error))


def possible(task: FilesTask) -> FilesWork:
    work = task.work()
    with task.store.account.acting():
        replacing.require_possible(work.replacements, task.store.incident_folders[0])
    return work


@contextmanager
def scratch_for(store: Store) -> Iterator[str]:
    """It will hold secrets, and the home may be gone."""
    with store.account.acting():
        near = disk.work_folder(os.path.join(disk.nearest(store.files.snapshots), "scratch"))
    with store.scratch(store.work_dir or near) as scratch:
        yield scratch
