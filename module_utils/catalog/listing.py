"""Lists every copy of a store that we know, with its time, its rows, its size and whether it was checked."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator
from operator import itemgetter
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
from . import archives, candidates, timeline
from .archived import shelf
from .offsite import fetch, place
from .past import doubts
from .past.formats import Doubt
from .points import Point, in_folders, missing, points
from .snapshots import manifests
from .sources import INCREMENTS, OFFSITE

FORMAT = 1
INCIDENT, HERMES, OTHER, PULLED = "incident", "hermes", "other", "pulled"
ARCHIVE = "archive"

_HEADINGS = ("KIND", "TIME (UTC)", "SESSIONS", "MESSAGES", "SIZE", "CHECKED", "STATE", "COPY")


class ListedDoubt(TypedDict):
    table: str | None
    keys: list[int] | None
    since: float
    message: str


class ListedCopy(TypedDict):
    kind: str
    path: str
    since: float | None  # only increments span a time
    at: float | None
    counts: dict[str, int]
    size: int
    checked: bool
    state: str | None  # of its last point; None for what is no backup of ours, or cannot be restored
    sound_until: float | None
    doubts: list[ListedDoubt]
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
    present = points(store)
    unread, ours = [*present.unread, *(text for _, text in missing(store))], list[ListedCopy]()
    unread += [f"{each.source} cannot be read" for each in present.backups if each.chain and not each.chain.head]
    for last in (each for each in present.all if each.is_last):
        row = [each for each in present.all if each.backup is last.backup]
        try:
            ours += _spans(row) if last.chain else [_snapshot(last)]
        except (StatedbError, OSError) as error:
            unread.append(f"{last.backup.path} cannot be listed: {explain(error)}")
    with store.account.acting():
        others = [_other(store, name) for name in candidates.others(store, present)]
        shelved = shelf.of(store)
        others += map(_archive, shelved.all)
    unread += shelved.unread
    try:
        others += _off_the_host(store) if store.offsite else []
    except (StatedbError, OSError) as error:
        unread.append(f"The copies off the host cannot be listed. {explain(error)}")
    # Ours stay in the order in which they were taken, whatever the clock said.
    dated = zip(timeline.at_least([each["since"] or each["at"] or 0 for each in ours]), ours)
    rest = sorted(((each["at"] or 0, each) for each in others), key=itemgetter(0))
    copies = [each for _, each in heapq.merge(rest, dated, key=itemgetter(0))]
    restorable_at = present.newest_time()
    return {
        "format": FORMAT,
        "path": store.path,
        "copies": copies,
        "restorable_at": restorable_at,
        "not_checked": unread,
        "summary": [*_lines(store, copies, restorable_at), *(f"Not checked: {each}" for each in unread)],
    }


def pulled(folder: str) -> tuple[list[ListedCopy], list[str]]:
    """Lists the snapshots in a folder on the workstation, as data and as lines."""
    present = in_folders([folder], None)
    copies: list[ListedCopy] = [{**_snapshot(each), "kind": PULLED} for each in present.snapshots()]
    shelved = shelf.in_folder(folder)
    copies += map(_archive, shelved.all)
    present.unread += shelved.unread
    lines = [f"On the workstation, in {folder}:", *_table(copies, folder)] if copies else []
    return copies, [*lines, *(f"Not checked: {each}" for each in present.unread)]


def _copy(kind: str, path: str, at: float | None, counts: dict[str, int], size: int, problem: str | None) -> ListedCopy:
    return {
        "kind": kind,
        "path": path,
        "since": None,
        "at": at,
        "counts": counts,
        "size": size,
        "checked": kind in (manifests.FULL, manifests.LEAN, INCREMENTS, ARCHIVE) and not problem,
        "state": None,
        "sound_until": None,
        "doubts": [],
        "increments": None,
        "label": None,
        "pinned": False,
        "problem": problem,
    }


def _of_point(point: Point, size: int) -> ListedCopy:
    problem = point.snapshot.get("suspect") if point.snapshot else None
    copy = _copy(point.kind, point.backup.path, point.until, point.counts, size, problem)
    sound_until = point.until if point.state == doubts.SOUND else point.backup.known["passed_at"] or None
    return {**copy, "state": point.state, "sound_until": sound_until, "doubts": list(map(_listed, point.doubts))}


def _listed(doubt: Doubt) -> ListedDoubt:
    keys = sorted(map(int, doubt["rows"])) or None
    return ListedDoubt(table=doubt["table"] or None, keys=keys, since=doubt["since"], message=doubts.in_words(doubt))


def _snapshot(point: Point) -> ListedCopy:
    assert point.snapshot
    spoiled = _copy(
        point.kind, point.source, point.at, point.counts, point.backup.size, "it does not match its checksum"
    )
    copy = spoiled if point.gap else _of_point(point, point.backup.size)
    return {**copy, "label": point.snapshot.get("label"), "pinned": bool(point.snapshot.get("pinned"))}


def _archive(archive: shelf.Archive) -> ListedCopy:
    record, problem = archive.record, archive.problem()
    problem = problem and problem.replace(f"the archive {archive.path}", "it")
    return _copy(ARCHIVE, archive.path, record["archived_at"], record["counts"], record["size"], problem)


def _spans(chain: list[Point]) -> Iterator[ListedCopy]:
    """Yields the span that can be restored, and then the one after a gap, which only a recovery can draw on."""
    backup, whole = chain[0].backup, [each for each in chain if not each.gap]
    with backup.acting():
        sizes = [
            sum(disk.file_size(each.path) for each in parts) for parts in (backup.links.whole, backup.links.beyond)
        ]
    if whole:
        yield {**_of_point(whole[-1], sizes[0]), "since": whole[0].unfolded()[0].at, "increments": whole[-1].number}
    if gaps := backup.links.gaps:
        copy = _copy(INCREMENTS, backup.path, chain[-1].until, {}, sizes[1], "; ".join(each.reason for each in gaps))
        count = sum(each.last - each.first + 1 for each in backup.links.beyond)
        yield {**copy, "since": whole[-1].at if whole else gaps[0].since or None, "increments": count}


def _off_the_host(store: Store) -> list[ListedCopy]:
    """One entry stands for all the uploads that begin at the same snapshot. They are not fetched, so not checked."""
    (there, sent), key = place.listed(store), place.key_of(store)
    spans = {(each.stores[key].since, each.stores[key].folder): each for each in sent if key in each.stores}
    found: list[ListedCopy] = []
    for (since, _), last in spans.items():
        span = last.stores[key]
        counts = {SESSIONS: span.sessions, MESSAGES: span.messages} if store.has_sessions else {}
        copy = _copy(OFFSITE, f"{there} {last.id[:8]}", span.until, counts, 0, None)
        found.append({**copy, "since": since if since < span.until else None, "state": span.state or None})
    newest = fetch.best(store, there, sent, fetch.FOREVER)
    if newest and newest.plain:
        found.append(_copy(OFFSITE, f"{there} {newest.copy.id[:8]}", newest.moment, {}, 0, None))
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


def _table(copies: list[ListedCopy], folder: str) -> list[str]:
    table = [list(_HEADINGS)]
    for each in copies:
        times = [dates.text_of(at).removesuffix(" UTC") for at in (each["since"], each["at"]) if at]
        counts = [f"{each['counts'][name]:,}" if name in each["counts"] else "-" for name in (SESSIONS, MESSAGES)]
        name = each["path"].removeprefix(os.path.join(folder, ""))
        if each["label"]:
            name += f", {'pinned as' if each['pinned'] else 'labelled'} {each['label']!r}"
        if each["problem"]:
            name += f": {each['problem']}"
        size = "-" if each["kind"] == OFFSITE else size_text(each["size"])
        checked = "yes" if each["checked"] else "no"
        state = (each["state"] or "-").replace("_", " ")
        table.append([each["kind"], " to ".join(times), *counts, size, checked, state, name])
    said = dict.fromkeys(f"In doubt: {one['message']}" for each in copies for one in each["doubts"])
    return [*aligned(table, to_the_right=range(2, 5)), *said]


def _lines(store: Store, copies: list[ListedCopy], restorable_at: float | None) -> list[str]:
    if not copies:
        return [f"{store.path} has no copy. {advice('To take one, run {snapshot}.')}"]
    newest = "No copy was checked."
    if restorable_at:
        newest = f"The newest moment that can be restored is {dates.text_of(restorable_at)}."
    if sent := max((each["at"] or 0 for each in copies if each["kind"] == OFFSITE), default=0):
        newest += f" Off the host, the newest is {dates.text_of(sent)}; {advice('{drill} checks it.')}"
    heading = f"The copies of {store.path}, whose backups are in {store.snapshots}:"
    return [heading, *_table(copies, store.snapshots), newest]
