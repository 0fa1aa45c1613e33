"""Erases from databases that are laid out for a copy off the host: before their upload, or after they were fetched."""

from __future__ import annotations

import os
import shutil

from ...catalog.increments import parts
from ...catalog.offsite import formats
from ...catalog.offsite.formats import BASE, CONTENTS, FORMAT, OTHERS, STORES, PackingList, StagedStore
from ...errors import StatedbError
from ...hermes import homes, search
from ...host import disk, files, records, rewrites
from ...host.rewrites import Rewrite
from ...sqlitefile.database import schema_of
from . import databases, increments
from .task import Task


def erase(top: str, task: Task, profile: str | None = None) -> None:
    """`profile` is the folder of the only one that is meant. What the list names may have been left out by a fetch."""

    def is_ours(key: str) -> bool:
        return profile in (None, formats.split_key(key)[0])

    rewrites.finish(top)
    contents = _contents(top)
    for key, staged in contents["stores"].items():
        folder = os.path.join(top, STORES, os.path.basename(staged["folder"]))
        if formats.has_sessions(key) and is_ours(key) and files.exists(folder):
            with task.trying(folder):
                _from_store(top, key, folder, task)
    for name in filter(is_ours, contents["databases"]):
        path = os.path.join(top, OTHERS, os.path.basename(_contents(top)["databases"][name]["sha256"]))
        with task.trying(path):
            if files.exists(path) and (os.path.basename(name).startswith(homes.STORE) or databases.is_a_store(path)):
                _from_plain_copy(top, path, task)
    _remove_unlisted(top, task)


def _contents(top: str) -> PackingList:
    found = records.read(os.path.join(top, CONTENTS), PackingList, FORMAT)
    return found or PackingList(format=FORMAT, stores={}, databases={}, problems=[], links_out=[])


def _from_store(top: str, key: str, folder: str, task: Task) -> None:
    contents, base = _contents(top), os.path.join(folder, BASE)
    staged = contents["stores"][key]
    if files.sha256(base) != staged["sha256"]:
        raise StatedbError(f"{base} does not match its checksum.", code="bad_checksum")
    listed = (each for hour in files.names_in(folder) for each in parts.in_folder(os.path.join(folder, hour)))
    found = increments.intact(sorted(listed, key=lambda each: (each.first, -each.last)), task)
    with rewrites.together(top) as rewrite, disk.scratch(disk.work_folder(base)) as scratch:
        new = databases.cleared(base, task, scratch, has_only_rows=search.BASE not in schema_of(base).entries).path
        sifted, copy = None, os.path.join(scratch, "copy.db")
        if new or increments.may_name_them(found, task):
            disk.require(scratch, files.size(base), f"a copy of {base}")
            files.copy(base, copy)
            sifted = increments.sift(copy, found, None, task, rewrite)
        is_changed = bool(new or (sifted and sifted.is_changed))
        if sifted and is_changed and not task.dry_run:
            files.copy(new or base, copy)
            increments.read_back(copy, staged["follows"], sifted)
            counts = {name: sifted.counts.get(name, count) for name, count in staged["counts"].items()}
            now: StagedStore = {**staged, "counts": counts, "sha256": files.sha256(new or base)}
            if new:
                rewrite.put(rewrite.draft_of(new), base)
            _commit(top, {**contents, "stores": {**contents["stores"], key: now}}, rewrite)
    task.done(folder, is_changed=is_changed)


def _from_plain_copy(top: str, path: str, task: Task) -> None:
    """It is named for its checksum, and several databases can share it."""
    with rewrites.together(top) as rewrite, disk.scratch(disk.work_folder(path)) as scratch:
        new = databases.cleared(path, task, scratch)
        if new.quarantine or new.unknown:
            raise StatedbError("It is damaged, and some of its rows cannot be told apart.", code="unusable_copy")
        if new.path and not task.dry_run:
            contents, checksum = _contents(top), files.sha256(new.path)
            for each in contents["databases"].values():
                if each["sha256"] == os.path.basename(path):
                    each["sha256"] = checksum
            rewrite.put(rewrite.draft_of(new.path), os.path.join(top, OTHERS, checksum), like=path)
            rewrite.remove(path)
            _commit(top, contents, rewrite)
    task.done(path, is_changed=bool(new.path))


def _commit(top: str, contents: PackingList, rewrite: Rewrite) -> None:
    rewrite.put_json(os.path.join(top, CONTENTS), contents)
    rewrite.commit()


def _remove_unlisted(top: str, task: Task) -> None:
    """An upload that was killed leaves these, and the next one would remove them."""
    contents = _contents(top)
    listed = {
        STORES: {each["folder"] for each in contents["stores"].values()},
        OTHERS: {each["sha256"] for each in contents["databases"].values()},
    }
    for kind, names in listed.items():
        for path in (os.path.join(top, kind, each) for each in set(files.names_in(os.path.join(top, kind))) - names):
            if not task.dry_run:
                (shutil.rmtree if files.is_folder(path) else files.remove)(path)
            task.swept["removed"].append(path)
