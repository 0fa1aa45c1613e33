"""Reads a store in the layout of an upload, and brings it back from the copies off the host, as of some time."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict, cast

from ... import progress
from ...errors import StatedbError
from ...hermes import databases, homes
from ...hermes.store import Store
from ...host import disk, files, records
from ...next_step import step
from ...writer import apply
from ...writer import erased as erased_rows
from .. import known, timeline
from ..increments import parts, replay
from . import erased, place
from .formats import (
    BASE,
    CONTENTS,
    DAMAGED,
    FORMAT,
    OTHERS,
    STORES,
    PackingList,
    StagedDatabase,
    StagedStore,
    split_key,
)
from .tags import SentCopy

FOREVER = float("inf")

_UNPACKED = 10  # about how many times its size an increment adds to a store, with SQLite's journal
_MUCH_LATER = 3 * timeline.SLACK  # a database that gets increments is never so far behind


class Offer(NamedTuple):
    copy: SentCopy
    moment: float  # the time of the rows that it gives, as far as its tags can tell
    gaps: Sequence[str] = ()
    plain: StagedDatabase | None = None  # set if the copy has the database whole, and not as points


class Fetched(TypedDict):
    path: str  # a database without search, for salvage to make a store of
    moment: float
    counts: dict[str, int]
    gaps: list[str]
    notes: list[str]


class Remote(NamedTuple):
    there: place.Place
    offer: Offer
    until: float

    def __str__(self) -> str:
        return f"the copy {self.offer.copy.id[:8]} in {self.there}"

    def fetch(self, store: Store, folder: str) -> Fetched:
        """Leaves a database in `folder` that has the store's rows."""
        with store.account.acting():
            files.make_folder(folder)
            top = os.path.realpath(tempfile.mkdtemp(dir=folder))
        if self.offer.plain:
            return self._fetch_plain(store, self.offer.plain, top)
        staged = one_store(store, self.there, self.offer.copy, top)
        without = erased.of_home(self.there, self.offer.copy.home).get(place.key_of(store))
        return store.runtime.call(as_of, top, staged, self.until, without)

    def _fetch_plain(self, store: Store, plain: StagedDatabase, top: str) -> Fetched:
        self.there.download(self.offer.copy.id, top, f"{OTHERS}/{plain['sha256']}")
        with store.account.acting():
            if not holds(os.path.join(top, OTHERS), plain):
                raise spoiled(f"its {store.name} does not match its checksum")
        path, moment = os.path.join(top, OTHERS, plain["sha256"]), self.offer.moment
        notes = timeline.on_a_pause(moment, self.until) if self.until != FOREVER else []
        return {"path": path, "moment": moment, "counts": {}, "gaps": [], "notes": notes}


def best(store: Store, there: place.Place, copies: Sequence[SentCopy], until: float, reach: float = 0) -> Offer | None:
    """Like `offer`, but another database may also come from a plain copy, if that is much later than `reach`."""
    key = place.key_of(store)
    found = offer(copies, key, until)
    if store.has_sessions or store.is_files:
        return found
    plain = _plain(there, copies, key, max(reach, found.moment if found else 0) + _MUCH_LATER, until)
    if (
        plain
        and found
        and until >= time.time()
        and has_later_points(plain.copy, contents_of(there, plain.copy.id), key, found)
    ):
        return found
    return plain or found


def has_later_points(copy: SentCopy, contents: PackingList, key: str, points: Offer) -> bool:
    """Whether points were sent after this copy's files and whole databases, whatever the clock said."""
    if key not in copy.stores:
        return points.copy.order > copy.order
    span = points.copy.stores[key]
    return contents.get("whole_after", {}).get(key) != f"{span.folder}:{span.last}"


def _plain(there: place.Place, copies: Sequence[SentCopy], key: str, after: float, until: float) -> Offer | None:
    """No tag names the plain copies, so lists of contents have to be read. To find the last one from before a database
    was deleted, it goes back in steps that grow, and then forward in steps that halve. So it can miss a database that
    lasted only a short while, long before `until`."""
    limit = FOREVER if until >= time.time() else until
    hourly = list({each.files_at: each for each in copies if after < each.files_at <= limit}.values())[::-1]

    def look(back: int) -> Offer | None:
        copy = hourly[back]
        plain = contents_of(there, copy.id)["databases"].get(key)
        return Offer(copy, plain.get("at", copy.files_at), plain=plain) if plain else None

    found, lacking, having = None, -1, -1
    while not found and having < len(hourly) - 1:
        lacking, having = having, min(max(having + 1, having * 3 // 2), len(hourly) - 1)
        found = look(having)
    while found and having - lacking > 1:
        middle = (having + lacking) // 2
        if later := look(middle):
            found, having = later, middle
        else:
            lacking = middle
    return found if found and found.moment > after else None


def has_a_copy(store: Store) -> bool:
    return bool(store.offsite and best(store, *place.listed(store), FOREVER))


def other_databases(store: Store) -> list[Store]:
    """Returns the profile's protected databases that its newest copy has, also if the host knows nothing of them."""
    there, copies = place.listed(store)
    having = [each for each in copies if place.key_of(store.main) in each.stores]
    if not having:
        return []
    keys = {*having[-1].stores, *contents_of(there, having[-1].id)["databases"]}
    names = {split_key(each)[1] for each in place.keys_beside(place.key_of(store.main), keys)}
    wanted = (each for each in names - {homes.FILES} if databases.is_protected(each) and not each.endswith(DAMAGED))
    return [store.database(each) for each in sorted(wanted)]


def offer(copies: Sequence[SentCopy], key: str, until: float) -> Offer | None:
    """Returns the copy that comes nearest to `until` for a store. One that was sent later has the minutes before it."""
    having = [each for each in copies if key in each.stores]
    spans = [each.stores[key] for each in having]
    ends = [max(each.until, each.ended) for each in spans]
    if until >= time.time():
        return Offer(having[-1], ends[-1]) if having else None
    before, after, rival = timeline.nearest(ends, until)
    index, moment = before, 0 if before is None else ends[before]
    if after is not None:
        span = spans[after]
        # Until its first increment, a chain has only its snapshot, which may be older than the chain before it.
        is_begun = span.began <= until if span.folder else before is None or spans[before].since == span.since
        if span.since <= until and (is_begun or moment < span.since + 1e-5):
            index, moment = after, until if is_begun else span.since
    if index is None:
        return None
    # The last copy of a chain has all its increments, and the latest word on them.
    same = [each for each, span in zip(having, spans) if span.folder and span.folder == spans[index].folder]
    is_elsewhere = rival is not None and having[rival] not in same
    gaps = (
        [timeline.on_a_wrong_clock(f"the copy {having[rival].id[:8]}", ends[rival])]
        if is_elsewhere and rival is not None
        else []
    )
    return Offer((same or [having[index]])[-1], moment, gaps)


def one_store(store: Store, there: place.Place, copy: SentCopy, folder: str) -> StagedStore:
    """Fetches no more than this store into the empty `folder`."""
    progress.report("fetching the copy off the host")
    staged = contents_of(there, copy.id)["stores"][place.key_of(store)]
    there.download(copy.id, folder, f"{STORES}/{staged['folder']}")
    return staged


def contents_of(there: place.Place, snapshot: str) -> PackingList:
    found = there.contents(snapshot)
    if records.fits(found, PackingList):
        contents = cast(PackingList, found)
        paths = [*contents["stores"], *contents["databases"], *contents.get("relinked", ())]
        names = [each["folder"] for each in contents["stores"].values()]
        names += [each["sha256"] for each in contents["databases"].values()]
        if all(map(str.isalnum, names)) and not any({"", ".."} & set(each.split("/")) for each in paths):
            return contents
    raise spoiled(f"its {CONTENTS} is missing or not ours")


def contents_in(folder: str) -> PackingList:
    contents = records.read(os.path.join(folder, CONTENTS), PackingList, FORMAT)
    if not contents:
        raise spoiled(f"its {CONTENTS} is missing")
    return contents


def as_of(top: str, staged: StagedStore, until: float, without: Mapping[str, float] | None = None) -> Fetched:
    """Applies the increments to the base, in place. It runs under Hermes' interpreter. `without` names the erased
    conversations, which a copy in an append-only repository still has."""
    folder = os.path.join(top, STORES, staged["folder"])
    base, whole = os.path.join(folder, BASE), increments_in(folder)
    if not is_intact(folder, staged):
        raise spoiled("its snapshot or one of its increments is missing or altered")
    headers = (
        [header for part in whole for header, _ in part.increments()][: staged["last"]] if until < time.time() else []
    )
    times, gaps = [staged["since"], *(each["taken_at"] for each in headers)], []
    last, _, rival = timeline.nearest(times, until) if until < time.time() else (None, None, None)
    if rival is not None:
        gaps.append(timeline.on_a_wrong_clock(f"its increment {rival}", times[rival]))
    # The file that has the last increment from before a loss may have later ones too.
    newest = staged["last"] if staged.get("is_of_lost_home") else None
    last, record = newest if until >= time.time() else last or 0, staged.get("known", known.nothing())
    disk.require(folder, _UNPACKED * sum(files.size(part.path) for part in whole), "the increments")
    try:
        applied = replay.onto(
            base, staged["follows"], [each for each in whole if each.first <= staged["last"]], last, record
        )
    except replay.BrokenChain as error:
        raise spoiled(error.reason) from None
    moment, following = applied[-1]["taken_at"] if applied else staged["since"], headers[len(applied) :]
    if len(applied) >= staged["last"]:
        moment = reach = max(moment, min(until, staged["until"]))
    else:
        changed_at = following[0]["taken_at"]
        reach = timeline.held_until(moment, following[0].get("since", changed_at), changed_at) if applied else moment
    notes = replay.on_checks(record, applied) + (
        timeline.on_a_pause(reach, until) if until != FOREVER and not gaps else []
    )
    counts = applied[-1]["counts"] if applied else {} if staged["last"] else staged["counts"]
    if without:
        with apply.editing(base) as store:
            gone = erased_rows.drop(store, without)
        counts = {name: count - gone[name] for name, count in counts.items()}
    return {"path": base, "moment": moment, "counts": counts, "gaps": gaps, "notes": notes}


def increments_in(folder: str) -> list[parts.ChainFile]:
    """Returns the increments that follow one another from the first on."""
    found = (each for hour in files.names_in(folder) for each in parts.in_folder(os.path.join(folder, hour)))
    whole: list[parts.ChainFile] = []
    for part in sorted(found, key=lambda each: (each.first, -each.last)):
        if part.first == (whole[-1].last if whole else 0) + 1:
            whole.append(part)
    return whole


def is_laid_out(folder: str, staged: StagedStore) -> bool:
    whole = increments_in(folder)
    return files.exists(os.path.join(folder, BASE)) and (whole[-1].last if whole else 0) >= staged["last"]


def is_intact(folder: str, staged: StagedStore) -> bool:
    has_base = is_laid_out(folder, staged) and files.sha256(os.path.join(folder, BASE)) == staged["sha256"]
    return has_base and not any(map(parts.ChainFile.problem, increments_in(folder)))


def holds(folder: str, database: StagedDatabase) -> bool:
    path = os.path.join(folder, database["sha256"])
    return files.exists(path) and files.sha256(path) == database["sha256"]


def spoiled(reason: str) -> StatedbError:
    return StatedbError(
        f"The copy off the host cannot be used, because {reason}.",
        step("Name an earlier time in {restore_from}."),
        code="unusable_copy",
    )
