"""Goes through a folder, and hands each file to the code for its kind. No file is passed over unseen."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack

from ...catalog import erasures
from ...catalog.archived import shelf
from ...catalog.archived.formats import FOLDER as ARCHIVED
from ...catalog.increments import chains, parts
from ...catalog.increments.chains import Chain
from ...catalog.offsite.formats import CONTENTS
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...host import disk, files, rewrites
from ...next_step import step
from ...salvage.report.report import QUARANTINE_SUFFIX, SUFFIX
from . import archived, increments, plain_files, snapshots, staged, unpacking
from .task import Task

_JOURNAL, _REPORT, _ENDED = "journal.json", "report.json", "end"
_DRAFT = ".partial"
_DEEPEST = 8


def of_backups(folder: str, store: str | None, task: Task) -> None:
    """With a `store`, the backups of any other in the same folder are left alone."""
    for each in (folder, os.path.join(folder, chains.FOLDER), os.path.join(folder, ARCHIVED)):
        clear_scratch(each, task, with_drafts=not store)
    archived.erase(folder, store, task)
    following = chains.of(store, folder)
    for chain in following:
        clear_scratch(chain.folder, task, with_drafts=True)
    # The newest show when a conversation began, which can spare the oldest.
    present = sorted(manifests.in_folder(folder, store)[0], key=manifests.taken_at, reverse=True)
    intact = list(filter(manifests.is_intact, present))
    for manifest in (each for each in present if each not in intact):
        task.missed(manifest["snapshot"], "it cannot be read, or does not match its checksum")
    with ExitStack() as stack:
        for manifest, unpacker in zip(intact, unpacking.in_turn([each["snapshot"] for each in intact], stack)):
            with task.trying(manifest["snapshot"]), unpacker:
                own = [each for each in following if _begins_at(each, manifest)]
                following = [each for each in following if each not in own]
                snapshots.erase(manifest, unpacker, own, task)
    for chain in following:
        with task.trying(chain.folder):
            increments.without_a_snapshot(chain.folder, increments.intact(parts.in_folder(chain.folder), task), task)
    described = {each["snapshot"] for each in manifests.in_folder(folder, None)[0]}
    for path in (each for each in _files_in(folder) if each not in described):
        with task.trying(path):
            _of_stray_file(path, folder, task)


def of_incidents(root: str, live: str, task: Task) -> None:
    clear_scratch(root, task)
    names = (name for name in rewrites.names_in(root) if not name.startswith("."))
    for folder in (os.path.join(root, name) for name in reversed(list(names))):
        with task.trying(folder):
            if files.is_folder(folder):
                _of_incident(folder, live, task)


def of_any_kind(folder: str, task: Task, depth: int = 0) -> None:
    """For copies that were pulled or fetched, at any depth."""
    with task.trying(folder):
        if CONTENTS in rewrites.names_in(folder):
            of_staging(folder, task)
            return
        of_backups(folder, None, task)
        for name in (each for each in files.names_in(folder) if not each.startswith(disk.SCRATCH_PREFIX)):
            path = os.path.join(folder, name)
            if files.is_folder(path) and not _is_part_of_the_backups(path):
                if depth < _DEEPEST:
                    of_any_kind(path, task, depth + 1)
                else:
                    task.missed(path, "it lies too deep, or its links lead in a circle")


def of_staging(top: str, task: Task, profile: str | None = None) -> None:
    """`profile` is the folder of the only one that is meant, as the keys of the copy have it."""
    for folder, _, _ in os.walk(top):
        clear_scratch(folder, task, with_drafts=True)
    staged.erase(top, task, profile)


def clear_scratch(folder: str, task: Task, *, with_drafts: bool = False) -> None:
    """Removes the copies that killed runs have left. Their drafts go only from a folder that nobody else writes to."""
    for name in rewrites.names_in(folder):
        path = os.path.join(folder, name)
        with task.trying(path):
            if name.startswith(disk.SCRATCH_PREFIX) and files.names_in(path):
                _remove_scratch(path, task)
            elif with_drafts and name.endswith(_DRAFT) and not files.is_folder(path):
                if not task.dry_run:
                    files.remove(path)
                task.swept["removed"].append(path)
    if not task.dry_run and files.is_folder(folder):
        disk.sweep(folder)  # the empty ones


def _remove_scratch(path: str, task: Task) -> None:
    try:
        with files.opened_folder(path) as fd:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not task.dry_run:
                shutil.rmtree(path)
            task.swept["removed"].append(path)
    except BlockingIOError:
        if not task.dry_run:
            task.missed(path, "another run is at work in it", step("Wait for that run, and run this again."))
    except FileNotFoundError:
        pass  # its run has just ended


def _is_part_of_the_backups(path: str) -> bool:
    """A host or a profile may have such a name too."""
    folder, name = os.path.split(path)
    if name == ARCHIVED:
        return all(shelf.NAME.fullmatch(each) or each.startswith(".") for each in files.names_in(path))
    return name == chains.FOLDER and bool(chains.in_folder(folder))


def _begins_at(chain: Chain, manifest: Manifest) -> bool:
    is_another = chain.head and chain.head["snapshot_sha256"] != manifest["sha256"]
    return chain.snapshot == manifest["snapshot"] and not is_another


def _files_in(folder: str) -> Iterator[str]:
    paths = (os.path.join(folder, name) for name in files.names_in(folder) if name != erasures.FILE)
    return filter(os.path.isfile, paths)


def _of_stray_file(path: str, folder: str, task: Task) -> None:
    if plain_files.is_passed_over(path) or not files.size(path):
        return
    if files.exists(path.removesuffix(QUARANTINE_SUFFIX) + SUFFIX):  # a restore has written it
        plain_files.erase(path, folder, task)
    else:
        plain_files.look_at(path, task)


def _of_incident(folder: str, live: str, task: Task) -> None:
    """The journal and the report have ids and counts, and no text."""
    journal = files.read_json(os.path.join(folder, _JOURNAL))
    if journal.get("database") or {_JOURNAL, _REPORT}.issuperset(files.names_in(folder)):
        return
    if not journal:
        task.missed(folder, "its journal cannot be read, so its run may be unfinished")
    elif journal.get("state") != _ENDED or journal.get("unsaved_views"):
        reason = "its run has not ended, or it has rows that are not in the store yet"
        task.missed(folder, reason, step("Run {recover}, and then this again."))
    else:
        root = os.path.realpath(os.path.dirname(folder))
        records = {os.path.join(folder, name) for name in (_JOURNAL, _REPORT)}
        for path in [each for each in _below(folder, task) if each not in records]:
            with task.trying(path):
                real = os.path.realpath(path)
                if real != live and not plain_files.is_passed_over(real):
                    # A link can lead into the work folder, which may be on another filesystem.
                    plain_files.erase(real, root if real.startswith(root + "/") else os.path.dirname(real), task)


def _below(folder: str, task: Task, depth: int = 0) -> Iterator[str]:
    clear_scratch(folder, task, with_drafts=True)
    for name in files.names_in(folder):
        path = os.path.join(folder, name)
        if name.endswith(_DRAFT) or name.startswith(disk.SCRATCH_PREFIX):
            continue
        if files.is_folder(path) and depth < _DEEPEST:
            yield from _below(path, task, depth + 1)
        elif files.exists(path):
            yield path
