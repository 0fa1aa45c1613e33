"""Replaces several files as one. The drafts and their plan get a known name in one rename, and from then on whoever
lists the folder finishes the work first. So a kill leaves all the old files, or all the new ones."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy

from . import disk, files, records
from .formats import REWRITE_FORMAT, RewritePlan

PENDING = ".statedb-rewrite"

_PLAN = "plan.json"


class Rewrite:
    """Nothing changes until `commit`. All the files must be below `folder`, on its filesystem."""

    def __init__(self, folder: str, drafts: str) -> None:
        self._folder, self._drafts, self._count = folder, drafts, 0
        self._plan = RewritePlan(format=REWRITE_FORMAT, put={}, remove=[])

    def draft(self) -> str:
        """Returns a new path to write to."""
        self._count += 1
        return os.path.join(self._drafts, str(self._count))

    def draft_of(self, path: str) -> str:
        """Takes over a scratch file, which may be on another filesystem."""
        draft = self.draft()
        if not files.try_rename(path, draft):
            disk.require(self._drafts, files.size(path), "a rewritten copy")
            files.copy(path, draft)
        return draft

    def put(self, draft: str, target: str, *, like: str | None = None) -> None:
        """The file gets the time of the one that it is `like`, or replaces, since some copies are dated by that."""
        if status := files.status_of(like or target):
            os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._plan["put"][os.path.basename(draft)] = os.path.relpath(target, self._folder)

    def put_json(self, target: str, content: object) -> None:
        draft = self.draft()
        files.write_json(draft, content)
        self.put(draft, target)

    def remove(self, path: str) -> None:
        self._plan["remove"].append(os.path.relpath(path, self._folder))

    def mark(self) -> RewritePlan:
        return deepcopy(self._plan)

    def back_to(self, mark: RewritePlan) -> None:
        """Gives up what has been planned since."""
        self._plan = mark

    def commit(self) -> None:
        for name in set(files.names_in(self._drafts)) - self._plan["put"].keys():
            files.remove(os.path.join(self._drafts, name))
        files.write_json(os.path.join(self._drafts, _PLAN), self._plan)
        files.sync_tree(self._drafts)
        files.rename(self._drafts, os.path.join(self._folder, PENDING))
        finish(self._folder)


@contextmanager
def together(folder: str) -> Iterator[Rewrite]:
    finish(folder)
    with disk.scratch(folder) as scratch:
        files.make_folder(os.path.join(scratch, "drafts"))
        yield Rewrite(folder, os.path.join(scratch, "drafts"))


def names_in(folder: str) -> list[str]:
    """Lists a folder in which files may be rewritten."""
    names = files.names_in(folder)
    if PENDING not in names:
        return names
    finish(folder)
    return files.names_in(folder)


def finish(folder: str) -> None:
    """Each step can be taken again."""
    pending = os.path.join(folder, PENDING)
    with suppress(FileNotFoundError), files.opened_folder(pending) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        if not os.path.samestat(os.fstat(fd), os.stat(pending)):
            return  # the holder of the lock has finished it
        if plan := records.read(os.path.join(pending, _PLAN), RewritePlan, REWRITE_FORMAT):
            _carry_out(plan, folder, pending)
        for name in files.names_in(pending):
            files.remove(os.path.join(pending, name))
        os.rmdir(pending)
        files.sync(folder)


def _carry_out(plan: RewritePlan, folder: str, pending: str) -> None:
    names = {*plan["put"].values(), *plan["remove"]}
    if any({"", ".."} & set(name.split("/")) for name in (*names, *plan["put"])):
        raise records.BadRecord(f"{pending} names a file outside {folder}")
    for draft, name in plan["put"].items():
        with suppress(FileNotFoundError):  # it is in place already
            os.rename(os.path.join(pending, draft), os.path.join(folder, name))
    for name in set(plan["remove"]) - set(plan["put"].values()):
        files.remove(os.path.join(folder, name))
    for changed in {os.path.dirname(os.path.join(folder, name)) for name in names}:
        with suppress(FileNotFoundError):
            files.sync(changed)
