"""Keeps archives off the host. Each is a snapshot of its own, without our usual tag, so that no retention sees it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ... import progress
from ...catalog import history
from ...catalog.archived import absence, shelf
from ...catalog.archived.formats import FOLDER, LEFT, RECORD
from ...catalog.archived.shelf import Archive
from ...catalog.offsite import place, tags
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentArchive, SentCopy
from ...errors import NoSpace, StatedbError, explain
from ...hermes.store import Store
from ...host import files
from .. import moving
from ..archived import write
from .whole_home import Made


class Exchanged(NamedTuple):
    added: int
    lines: list[str]
    problems: list[str]


def on_the_host(stores: Mapping[str, Store]) -> list[str]:
    """Returns a list that changes whenever there is something new to send. It reads no archive."""
    found = []
    for key, store in stores.items():
        present = shelf.of(store)
        with store.account.acting():
            found += [
                f"{key}:{each.record['name']}:{each.record['revision']}:{files.size(each.path)}" for each in present.all
            ]
        found += present.unread
    return found


def exchange(there: Place, home: str, stores: Mapping[str, Store], own: str, line: Collection[str]) -> Exchanged:
    """Sends the archives that the repository lacks, and fetches those that the host has lost or spoiled. `own` is the
    home's series, and `line` names all the series that count as this home's."""
    added, lines, problems = 0, [], []
    for key, store in stores.items():
        sent, present = latest(there, home, key, line), shelf.of(store)
        local = {each.record["name"]: each for each in present.all}
        for name in sorted({*local, *sent}):
            ours, theirs = local.get(name), sent.get(name)
            try:
                with store.account.acting():
                    fault = ours.problem() if ours else "it is missing"
                is_newer = ours and (not theirs or ours.record["revision"] > theirs.revision)
                if ours and is_newer and fault:
                    problems.append(f"An archive could not be sent, because {fault}.")
                elif ours and is_newer:
                    added += _send(there, ours, SentArchive("", home, key, name, ours.record["revision"], own))
                    lines.append(f"sent the archive {name} of {key}")
                elif theirs and fault:
                    with store.scratch(store.work_dir or place.folder_of(store)) as scratch:
                        take_in(download(there, theirs, store, os.path.join(scratch, name)), store)
                    lines.append(f"fetched the archive {name} of {key}, which was missing or damaged on the host")
            except (StatedbError, OSError) as error:
                problems.append(f"The archive {name} of {key} could not be sent or fetched. {explain(error)}")
    return Exchanged(added, lines, problems)


def latest(there: Place, home: str, key: str, line: Collection[str]) -> dict[str, SentArchive]:
    """Returns the last revision of each archive of a store, by its name."""
    ours = (each for each in there.archives() if (each.home, each.key) == (home, key) and each.series in line)
    return {each.name: each for each in sorted(ours, key=lambda each: each.revision)}


def superseded(there: Place) -> list[str]:
    """Returns the snapshots of the archives of which the repository has a later revision."""
    last = {each.name: each.revision for each in sorted(there.archives(), key=lambda each: each.revision)}
    return [each.id for each in there.archives() if each.revision < last[each.name]]


def download(there: Place, sent: SentArchive, store: Store, folder: str) -> Archive:
    """Leaves `folder` only if the archive in it is whole."""
    progress.report("fetching an archive")
    with store.account.acting():
        files.make_folder(folder)
    try:
        there.download(sent.id, folder)
        with store.account.acting():
            fetched = shelf.read(folder)
            if fetched.record["name"] != sent.name or fetched.problem():
                raise StatedbError(f"Its copy {sent.id[:8]} in {there} is damaged.", code="bad_archive")
    except (StatedbError, OSError):
        with store.account.acting():
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return fetched


def fetch_all(home: Store, there: Place, last: SentCopy, made: Made, work: str) -> list[str]:
    """Downloads the archives of the stores that were `made` into `work`. Returns why any cannot be had."""
    problems, listed = [], made.contents.get("archives", [])
    for key in made.stores:
        sent = latest(there, last.home, key, last.source.limits)
        for each in sent.values():
            try:
                download(there, each, home, os.path.join(work, FOLDER, key, each.name))
            except NoSpace:
                raise
            except (StatedbError, OSError) as error:
                problems.append(f"The archive {each.name} of {key} could not be fetched. {explain(error)}")
        names = {each.rsplit(":", 3)[1] for each in listed if each.startswith(f"{key}:")}
        problems += [f"{there} no longer has the archive {name} of {key}." for name in sorted(names - sent.keys())]
        staged = made.contents["stores"].get(key)
        if staged and staged.get("archived") and not listed:
            problems.append(f"The last upload could not send every archive, so {key} may lack one.")
    return problems


def take_in(fetched: Archive, store: Store) -> None:
    """Puts it with the store's archives. It never takes the place of a later revision, which an erasure has made."""
    moving.make_ready(store)
    name, revision = fetched.record["name"], fetched.record["revision"]
    ours = next((each for each in shelf.of(store).all if each.record["name"] == name), None)
    with store.account.acting():
        if not ours or ours.record["revision"] <= revision:
            holders = (each for each in shelf.folders_of(store) if files.exists(os.path.join(each, FOLDER, name)))
            snapshots = next(holders, store.snapshots)
            write.shelve(fetched._replace(record={**fetched.record, "store": store.path}), snapshots)
    shelf.enrol(store)
    # A store that is empty or unreadable says nothing of what it should have.
    if in_store := history.in_store(store, absence.sessions_in):
        absence.settle(store, in_store)


def _send(there: Place, archive: Archive, facts: SentArchive) -> int:
    progress.report("sending an archive")
    # An earlier revision's file may still lie there, with what has been erased.
    only = (RECORD, os.path.basename(archive.path))
    with there.restic.account.acting():
        others = [f"--exclude={each}" for each in {*files.names_in(archive.folder), LEFT} - set(only)]
    snapshot, added, unread = there.upload(archive.folder, tags.of_archive(facts), *others, mark=tags.ARCHIVE)
    if unread or not snapshot:
        raise StatedbError(f"restic could not read all of {archive.folder}. Check this host's disk.", code="io_error")
    return added
