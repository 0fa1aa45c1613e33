"""Erases from files that no manifest describes: those of incidents, and what a restore has written."""

from __future__ import annotations

import os

from ...catalog import archives
from ...catalog.snapshots import manifests
from ...hermes.tables import UNKNOWN_SESSION
from ...host import disk, files, holders, rewrites
from ...next_step import step
from ...salvage.formats import QUARANTINED
from ...salvage.merge import erased_rows
from ...salvage.report.report import QUARANTINE_SUFFIX, SUFFIX
from ...sqlitefile.pages import SIDECARS
from ...text import counted
from . import databases
from .task import Task

_WITHOUT_TEXT = ("-shm", ".lock", SUFFIX, manifests.SUFFIX)


def is_passed_over(path: str) -> bool:
    """A sidecar goes with its database."""
    owners = (path.removesuffix(each) for each in SIDECARS if path.endswith(each))
    return path.endswith(_WITHOUT_TEXT) or any(map(files.exists, owners))


def erase(path: str, top: str, task: Task) -> None:
    """`top` is the folder whose readers finish a rewrite that was cut off."""
    if path.endswith(QUARANTINED):
        _from_quarantine(path, top, task)
    elif path.endswith(SIDECARS):
        if files.size(path):
            task.missed(path, "the database that it belongs to is missing")
    elif holders.scan(path).holders:
        task.missed(path, "a program has it open", step("Close that program, and run this again."))
    else:
        _from_database(path, top, task)


def look_at(path: str, task: Task) -> None:
    """For a file among the backups that statedb has not written. It is never changed."""
    with disk.scratch(disk.work_folder(path)) as scratch:
        plain = archives.fetch(path, scratch)[0] if archives.is_archive(path) else path
        if databases.is_a_store(plain) or task.is_in_file(plain):
            task.missed(path, "it may have those conversations, and statedb has no record of having written it")
        else:
            task.done(path, is_changed=False)


def _from_database(path: str, top: str, task: Task) -> None:
    with rewrites.together(top) as rewrite, disk.scratch(disk.work_folder(os.path.join(top, ""))) as scratch:
        new = databases.cleared(path, task, scratch)
        if new.path and not task.dry_run:
            rewrite.put(rewrite.draft_of(new.path), path)
            for suffix in SIDECARS:
                rewrite.remove(path + suffix)
            if new.quarantine:
                rewrite.put(rewrite.draft_of(new.quarantine), path + QUARANTINE_SUFFIX, like=path)
            rewrite.commit()
    if new.unknown:
        remedy = step(
            "Look at the conversation {} in it, and at any quarantine beside it. If you can do without them, remove "
            "those files, and run this again.",
            UNKNOWN_SESSION,
        )
        task.missed(path, _on_unknown(new.unknown), remedy)
    task.done(path, is_changed=bool(new.path))


def _from_quarantine(path: str, top: str, task: Task) -> None:
    with rewrites.together(top) as rewrite:
        draft = rewrite.draft()
        disk.require(top, files.size(path), "a quarantine")
        sifted = erased_rows.sift(path, draft, databases.for_all_time(task))
        if sifted.removed and not task.dry_run:
            rewrite.put(draft, path)
            rewrite.commit()
    if sifted.unknown:
        remedy = step("Look at its rows. If you can do without them, remove {}, and run this again.", path)
        task.missed(path, _on_unknown(sifted.unknown), remedy)
    task.done(path, is_changed=bool(sifted.removed))


def _on_unknown(count: int) -> str:
    return f"damage hides which conversation {counted(count, 'rows')} in it came from"
