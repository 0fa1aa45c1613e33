"""Erases conversations from all that statedb keeps of a store on its host, or from a folder of copies."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from ...catalog.archived import shelf
from ...catalog.increments import chains
from ...catalog.offsite import formats, place, tags
from ...hermes.store import Store
from ...host import files
from . import folders
from .task import Swept, Task, Unreached

_PATIENCE = 120
_BRING_IT_BACK = "Put that archive in its place, and run this again."


class _Places(NamedTuple):
    store: str
    snapshots: list[str]
    incidents: list[str]
    staging: str
    profile: str  # its folder within the home, as a copy off the host has it
    scratch: list[str]  # where else a killed run may have left a copy


def everywhere(store: Store, ids: Iterable[str], *, dry_run: bool = False) -> Swept:
    """The caller has the profile's lock, which keeps the jobs away. It can be called again, also after a kill."""
    swept = _run(store.main, list(ids), dry_run)[0]
    named = {each["reason"] for each in swept["not_reached"]}
    for clause in (each for each in shelf.of(store.main).unread if each.rstrip(".") not in named):
        swept["not_reached"].append(Unreached(path=store.snapshots, reason=clause, step=_BRING_IT_BACK))
    return swept


def holding(store: Store, ids: Iterable[str]) -> set[str]:
    """Returns those of the conversations that some backup or incident has."""
    return set(_run(store.main, list(ids), True)[1])


def in_folder(folder: str, ids: Iterable[str], *, dry_run: bool = False) -> Swept:
    """Works in this process, with its rights. Nothing else may write to the folder meanwhile."""
    task = Task(ids, dry_run=dry_run)
    if task.ids:
        folders.of_any_kind(os.path.abspath(folder), task)
    return task.swept


def _run(store: Store, ids: list[str], dry_run: bool) -> tuple[Swept, list[str]]:
    offsite, snapshots, incidents = place.folder_of(store), shelf.folders_of(store), store.incident_folders
    scratch = (os.path.dirname(store.path), store.folder, store.work_dir, offsite)
    with store.account.acting():
        places = _Places(
            store.path,
            list(filter(files.may_exist, snapshots)),
            list(filter(files.may_exist, incidents)),
            os.path.join(offsite, tags.DATABASES),
            formats.split_key(place.key_of(store))[0],
            [each for each in dict.fromkeys(scratch) if each and files.may_exist(each)],
        )
        with_chains = [each for each in places.snapshots if files.may_exist(os.path.join(each, chains.FOLDER))]
    with ExitStack() as stack:
        for folder in with_chains:
            stack.enter_context(chains.writing(store, folder, _PATIENCE))
        if offsite in places.scratch:
            refusal = f"Another run is sending {store.folder} off the host. Try again later."
            stack.enter_context(store.locked(offsite, _PATIENCE, refusal))
        return store.runtime.call(_through, places, ids, dry_run)


def _through(places: _Places, ids: list[str], dry_run: bool) -> tuple[Swept, list[str]]:
    """Runs as the Hermes user, under Hermes' interpreter."""
    task = Task(ids, dry_run=dry_run)
    if not task.ids:
        return task.swept, []
    for folder in places.scratch:
        with task.trying(folder):
            folders.clear_scratch(folder, task)
    for folder in places.incidents:
        with task.trying(folder):
            folders.of_incidents(folder, places.store, task)
    for folder in places.snapshots:
        with task.trying(folder):
            folders.of_backups(folder, places.store, task)
    with task.trying(places.staging):
        if files.exists(places.staging):
            folders.of_staging(places.staging, task, places.profile)
    return task.swept, sorted(task.met)
