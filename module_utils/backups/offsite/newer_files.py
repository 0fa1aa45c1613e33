"""Brings the hourly copy of a profile's files up to date from the table of Hermes' own files."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Mapping
from pathlib import PurePath

from ...catalog.files.formats import FILE, FOLDER, LINK, Entry
from ...catalog.files.states import FilesState
from ...hermes import cron_jobs, homes, own_files
from ...host import disk, files
from . import outside

# What Hermes wrote after its home was deleted, where the files from before that have taken its place.
AFTER_THE_LOSS = f"{homes.REBUILT}/after-the-loss"


class NewerFiles:
    """It writes only within `top`, wherever a link leads. Use it as the Hermes user."""

    def __init__(self, top: str, profile: str, relinked: Mapping[str, str]) -> None:
        """`top` is a fetched home whose links are still as they were sent. `profile` is empty, or ends in a slash."""
        self._top, self._profile, self._relinked = os.path.realpath(top), profile, relinked

    def lay(self, state: FilesState, withheld: Collection[str], *, is_of_lost_home: bool) -> None:
        entries, left_alone, folders = state.entries(), set(withheld), []
        # A spoiled table must not leave the files half old and half new.
        for entry in (each for each in entries if each.kind == FILE):
            state.read(entry)
        disk.require(self._top, sum(each.size for each in entries if each.kind == FILE), "Hermes' own files")
        for entry in entries:
            name = None if _is_in(entry.path, left_alone) else self._place_for(entry)
            if name is None:
                left_alone.add(entry.path)
            elif not self._is_there(entry, name):
                self._clear(name, keeping=is_of_lost_home)
                self._create(state, entry, name)
            if name and entry.kind == FOLDER:
                folders.append((name, entry.mode))
        if not is_of_lost_home:
            self._remove_all_but({each.path for each in entries}, left_alone)
        for name, mode in reversed(folders):
            os.chmod(os.path.join(self._top, name), mode & 0o777)

    def _place_for(self, entry: Entry) -> str | None:
        """Returns None where the hourly copy is to stay as it is. A link that has not changed stays a link."""
        name = self._name_of(entry.path)
        if name is None or entry.kind not in (FILE, FOLDER, LINK):
            return None
        path = os.path.join(self._top, name)
        if os.path.islink(path) and os.readlink(path) == entry.link:
            target = None if entry.kind == LINK else outside.resolved(self._top, name, self._relinked)
            return target if target and os.path.exists(os.path.join(self._top, target)) else None
        # What a link led to is worth more than the link, now that it leads nowhere.
        return None if entry.kind == LINK and os.path.exists(path) and not os.path.islink(path) else name

    def _name_of(self, path: str) -> str | None:
        folder, last = os.path.split(self._profile + path)
        parent = outside.resolved(self._top, folder, self._relinked)
        return None if parent is None else os.path.join(parent, last)

    def _is_there(self, entry: Entry, name: str) -> bool:
        path = os.path.join(self._top, name)
        status = files.status_of(path, follow=False)
        if not status or entry.kind != FILE:
            return bool(status and entry.kind == FOLDER and stat.S_ISDIR(status.st_mode))
        return status.st_mode == stat.S_IFREG | entry.mode & 0o777 and files.sha256(path) == entry.sha256

    def _clear(self, name: str, *, keeping: bool = False) -> None:
        path = os.path.join(self._top, name)
        if keeping and os.path.isfile(path) and not os.path.islink(path):
            with outside.writable(os.path.dirname(path)):
                outside.put(path, self._top, f"{AFTER_THE_LOSS}/{name}", os.stat(path).st_mode & 0o777)
        elif os.path.lexists(path):
            with outside.writable(os.path.dirname(path)):
                outside.remove_tree(path)

    def _create(self, state: FilesState, entry: Entry, name: str) -> None:
        with outside.made_way(self._top, name) as path:
            if entry.kind == FILE:
                files.write(path, state.read(entry), entry.mode & 0o777)
            elif entry.kind == FOLDER:
                files.make_folder(path)
            elif entry.link:
                os.symlink(entry.link, path)

    def _remove_all_but(self, paths: set[str], left_alone: set[str]) -> None:
        folder = os.path.join(self._top, self._profile).rstrip("/")
        is_real = os.path.isdir(folder) and os.path.realpath(folder) == folder
        for found in list(own_files.find(folder, (), follows_out=False)) if is_real else ():
            if found.path not in paths and not _is_in(found.path, left_alone) and (name := self._name_of(found.path)):
                self._clear(name)


def settle_cron_jobs(top: str, profile: str, relinked: Mapping[str, str]) -> list[str]:
    """Ends the jobs of which the rebuilt profile shows that they have run, and names those that may have."""
    name = outside.resolved(top, profile + cron_jobs.JOBS, relinked)
    path = os.path.join(top, name or "")
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        saved = file.read()
    carried = cron_jobs.carry_over(saved, runs=cron_jobs.runs_in(os.path.join(top, profile)))
    if carried.content != saved:
        with outside.writable(os.path.dirname(path)):
            files.write(path, carried.content, os.stat(path).st_mode & 0o777)
    lines = [*carried.notes, *(f"May happen twice: {each}" for each in carried.may_repeat)]
    return [f"{profile.rstrip('/')}: {each}" for each in lines] if profile else lines


def _is_in(path: str, paths: Collection[str]) -> bool:
    return path in paths or any(str(each) in paths for each in PurePath(path).parents)
