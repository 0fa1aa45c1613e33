"""Erases from the archives of old conversations. Each has only rows, and its record lists whose they are."""

from __future__ import annotations

import os

from ...catalog.archived import shelf
from ...catalog.archived.formats import FOLDER
from ...host import disk
from ...next_step import step
from ..archived import write
from .task import Task


def erase(snapshots: str, store: str | None, task: Task) -> None:
    found, top = shelf.in_folders([snapshots], store), os.path.join(snapshots, FOLDER)
    for clause in found.unread:
        task.missed(top, clause, step("Mend or remove that archive, and run this again."))
    for archive in found.all:
        theirs = archive.record["conversations"].keys() & set(task.ids)
        task.met |= theirs
        with task.trying(archive.folder):
            if theirs and (problem := archive.problem()):
                task.missed(archive.folder, problem, shelf.MEND)
            elif task.dry_run:
                task.done(archive.folder, is_changed=bool(theirs))
            else:  # also if it has none of them, since a killed run may have left its earlier file
                task.done(archive.folder, is_changed=write.drop(archive, task.ids, disk.work_folder(archive.folder)))
