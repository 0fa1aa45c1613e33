"""Lists every copy of a store that we know, with its time, its rows, its size and whether it was checked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TypedDict

from .. import dates
from ..errors import StatedbError, explain
from ..hermes import homes
from ..hermes.store import Store
from ..hermes.tables import MESSAGES, SESSIONS
from ..host import disk, files
from ..next_step import advice
from ..quantities import size_text
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from ..text import aligned
from . import archives, candidates
from .increments import chains
from .offsite import place
from .snapshots import manifests
from .snapshots.formats import Manifest
from .sources import INCREMENTS, OFFSITE

FORMAT = 1
INCIDENT, HERMES, OTHER = "incident", "hermes", "other"

_HEADINGS = ("KIND", "TIME (UTC)", "SESSIONS", "MESSAGES", "SIZE", "CHECKED", "COPY")


class ListedCopy(TypedDict):
    kind: str
    path: str
    since: float | None  # only increments span a time
    at: float | None
    counts: dict[str, int]
    size: int
    checked: bool
    increments: int | None
    label: str | None
    pinned: bool
    problem: str | None


class Catalog(TypedDict):
    format: int
    path: str
    copies: list[ListedCopy]
    restorable_at: float | None
    not_checked: list[str]
    summary: list[str]


def of(store: Store) -> Catalog:
    """Oldest first. Our own copies are compared with their checksums."""
    with store.account.acting():
        ours = manifests.of_store(store)
        copies = list(map(_snapshot, ours))
        unread = [str(error) for folder in manifests.folders_of(store) for error in manifests.unreadable_in(folder)]
        for folder in manifests.folders_of(store):
            try:
                with chains.reading(folder):
                    copies += [each for chain in chains.of(store.path, folder) for each in _spans(chain)]
            except (StatedbError, OSError) as error:
                unread.append(f"The increments in {folder} cannot be listed: {explain(error)}")
        known = {each["snapshot"] for each in ours}
        found = candidates.find(store)
        copies += [_other(store, name) for name in found if name not in known]
    try:
        copies += _off_the_host(store) if store.offsite else []
    except (StatedbError, OSError) as error:
        unread.append(f"The copies off the host cannot be listed. {explain(error)}")
    copies.sort(key=lambda each: each["at"] or 0)
    restorable_at = max((each["at"] or 0 for each in copies if each["checked"]), default=None)
    return {
        "format": FORMAT,
        "path": store.path,
        "copies": copies,
        "restorable_at": restorable_at,
        "not_checked": unread,
        "summary": [*_lines(store, copies, restorable_at), *(f"Not checked: {each}" for each in unread)],
    }


def _copy(kind: str, path: str, at: float | None, counts: dict[str, int], size: int, problem: str | None) -> ListedCopy:
    return {
        "kind": kind,
        "path": path,
        "since": None,
        "at": at,
        "counts": counts,
        "size": size,
        "checked": kind in (manifests.FULL, manifests.LEAN, INCREMENTS) and not problem,
        "increments": None,
        "label": None,
        "pinned": False,
        "problem": problem,
    }


def _snapshot(manifest: Manifest) -> ListedCopy:
    problem = manifest.get("suspect") if manifests.is_intact(manifest) else "it does not match its checksum"
    if not problem and not manifests.is_good(manifest):
        problem = "its time is in the future"
    at, counts = manifests.taken_at(manifest), manifest["counts"]
    copy = _copy(manifest["kind"], manifest["snapshot"], at, counts, manifest["size"], problem)
    return {**copy, "label": manifest.get("label"), "pinned": bool(manifest.get("pinned"))}


def _spans(chain: chains.Chain) -> Iterator[ListedCopy]:
    """Yields the span that can be restored, and then the one after a gap, which only a recovery can draw on."""
    links = chain.links()
    last, until = chain.last_sound(links.whole), chain.certain_until(links)
    if last:
        first, _ = next(links.whole[0].increments())
        size = sum(disk.file_size(each.path) for each in links.whole)
        copy = _copy(INCREMENTS, chain.folder, until, last["counts"], size, None)
        yield {**copy, "since": first["taken_at"], "increments": last["number"]}
    if links.gaps:
        size = sum(disk.file_size(each.path) for each in links.beyond)
        copy = _copy(INCREMENTS, chain.folder, chain.ends_at, {}, size, "; ".join(each.reason for each in links.gaps))
        count = sum(each.last - each.first + 1 for each in links.beyond)
        yield {**copy, "since": until or links.gaps[0].since or None, "increments": count}


def _off_the_host(store: Store) -> list[ListedCopy]:
    """One entry stands for all the uploads that begin at the same snapshot. They are not fetched, so not checked."""
    (there, sent), key = place.listed(store), place.key_of(store)
    spans = {each.stores[key].since: each for each in sent if key in each.stores}
    found: list[ListedCopy] = []
    for since, last in spans.items():
        span = last.stores[key]
        counts = {SESSIONS: span.sessions, MESSAGES: span.messages}
        copy = _copy(OFFSITE, f"{there} {last.id[:8]}", span.until, counts, 0, None)
        found.append({**copy, "since": since if since < span.until else None})
    return found


def _other(store: Store, name: str) -> ListedCopy:
    path, member = archives.split(name)
    kind = OTHER
    if candidates.is_of_an_incident(store, name):
        kind = INCIDENT
    elif member or name in homes.own_copies(store.path) or ".retired-wal-" in name:
        kind = HERMES
    status, counts, problem = files.status_of(path), {}, None
    # Unpacking an archive only to count its rows would take minutes.
    if not member and not path.endswith((".gz", ".zip")):
        try:
            counts = _counts(path)
        except (StatedbError, OSError) as error:
            problem = str(explain(error)).replace(path, "it").rstrip(".")
    return _copy(kind, name, status.st_mtime if status else None, counts, disk.database_size(path), problem)


def _counts(path: str) -> dict[str, int]:
    """A damaged table is not counted."""
    with PageFile(path) as pages:
        database = Database(pages)
        trees = database.survey_with(database.schema, only={SESSIONS, MESSAGES}).trees
    return {name: trees[name].cell_count for name in (SESSIONS, MESSAGES) if name in trees and not trees[name].holes}


def _lines(store: Store, copies: list[ListedCopy], restorable_at: float | None) -> list[str]:
    if not copies:
        return [f"{store.path} has no copy. {advice('To take one, run {snapshot}.')}"]
    table = [list(_HEADINGS)]
    for each in copies:
        times = [dates.text_of(at).removesuffix(" UTC") for at in (each["since"], each["at"]) if at]
        counts = [f"{each['counts'][name]:,}" if name in each["counts"] else "-" for name in (SESSIONS, MESSAGES)]
        name = each["path"].removeprefix(os.path.join(store.folder, ""))
        if each["label"]:
            name += f", {'pinned as' if each['pinned'] else 'labelled'} {each['label']!r}"
        if each["problem"]:
            name += f": {each['problem']}"
        size = "-" if each["kind"] == OFFSITE else size_text(each["size"])
        checked = "yes" if each["checked"] else "no"
        table.append([each["kind"], " to ".join(times), *counts, size, checked, name])
    newest = "No copy was checked."
    if restorable_at:
        newest = f"The newest moment that can be restored is {dates.text_of(restorable_at)}."
    if sent := max((each["at"] or 0 for each in copies if each["kind"] == OFFSITE), default=0):
        newest += f" Off the host, the newest is {dates.text_of(sent)}; {advice('{drill} checks it.')}"
    return [f"The copies of {store.path}:", *aligned(table, to_the_right=range(2, 5)), newest]
