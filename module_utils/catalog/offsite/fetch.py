"""Reads a store in the layout of an upload, and brings it back from the copies off the host, as of some time."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ... import dates, progress
from ...errors import StatedbError
from ...hermes.store import Store
from ...host import disk, files, records
from ...next_step import step
from ..increments import parts, replay
from . import place
from .formats import BASE, CONTENTS, FORMAT, STORES, PackingList, StagedDatabase, StagedStore
from .tags import SentCopy

FOREVER = float("inf")

_UNPACKED = 10  # about how many times its size an increment adds to a store, with SQLite's journal
# A copy on the host that comes so near to the wanted time is as good as any that was sent.
_NEAR = 60


class Offer(NamedTuple):
    copy: SentCopy
    moment: float  # the time of the rows that it gives


class Fetched(TypedDict):
    path: str  # a database without search, for salvage to make a store of
    moment: float
    counts: dict[str, int]
    has_more: bool  # it also has the new rows that could be read while the store was damaged


class Remote(NamedTuple):
    there: place.Place
    offer: Offer
    until: float

    def __str__(self) -> str:
        return f"the copy {self.offer.copy.id[:8]} in {self.there}"

    @property
    def reason(self) -> str:
        return f"off the host, with the rows of {dates.text_of(self.offer.moment)}"

    def fetch(self, store: Store, folder: str) -> str:
        """Returns a database in `folder` that has the store's rows."""
        with store.account.acting():
            files.make_folder(folder)
            top = os.path.realpath(tempfile.mkdtemp(dir=folder))
        staged = one_store(store, self.there, self.offer.copy, top)
        return store.runtime.call(as_of, top, staged, self.until)["path"]


def better_than(store: Store, local: float, until: float) -> Remote | None:
    """`local` is the nearest time to `until` that the host's own copies reach. Nothing is fetched."""
    if not store.offsite or local >= min(until, time.time()) - _NEAR:
        return None
    there, copies = place.listed(store)
    best = offer(copies, place.key_of(store), until)
    return Remote(there, best, until) if best and best.moment > local + 1e-3 else None


def offer(copies: Sequence[SentCopy], key: str, until: float) -> Offer | None:
    """Returns the copy that comes nearest to `until` for a store. One that was sent later has the minutes before it."""
    having = [each for each in copies if key in each.stores and each.stores[key].since <= until]
    past = [each for each in having if each.stores[key].until <= until]
    reaching = next((each for each in having if each.stores[key].until > until), None)
    if reaching:
        return Offer(reaching, until)
    # The newest, and not the one with the latest rows: after a rebuild from an earlier time, they differ.
    return Offer(past[-1], past[-1].stores[key].until) if past else None


def one_store(store: Store, there: place.Place, copy: SentCopy, folder: str) -> StagedStore:
    """Fetches no more than this store into the empty `folder`."""
    progress.report("fetching the copy off the host")
    there.download(copy.id, folder, CONTENTS)
    with store.account.acting():
        staged = contents_in(folder)["stores"][place.key_of(store)]
    there.download(copy.id, folder, f"{STORES}/{staged['folder']}")
    return staged


def contents_in(folder: str) -> PackingList:
    contents = records.read(os.path.join(folder, CONTENTS), PackingList, FORMAT)
    if contents:
        paths = [*contents["stores"], *contents["databases"], *contents.get("relinked", ())]
        names = [each["folder"] for each in contents["stores"].values()]
        names += [each["sha256"] for each in contents["databases"].values()]
        if all(map(str.isalnum, names)) and not any({"", ".."} & set(each.split("/")) for each in paths):
            return contents
    raise spoiled(f"its {CONTENTS} is missing or not ours")


def as_of(top: str, staged: StagedStore, until: float) -> Fetched:
    """Applies the increments to the base, in place. It runs under Hermes' interpreter."""
    folder = os.path.join(top, STORES, staged["folder"])
    base, whole = os.path.join(folder, BASE), increments_in(folder)
    if not is_intact(folder, staged):
        raise spoiled("its snapshot or one of its increments is missing or altered")
    last, is_the_end = staged["last"], until >= staged["until"]
    if not is_the_end:
        headers = (header for part in whole for header, _ in part.increments())
        in_time = (each for each in headers if each["taken_at"] <= until and each["state"] != parts.DAMAGED)
        last = max((each["number"] for each in in_time), default=0)
    disk.require(folder, _UNPACKED * sum(files.size(part.path) for part in whole), "the increments")
    try:
        applied = replay.onto(base, staged["follows"], whole, last)
    except replay.BrokenChain as error:
        raise spoiled(error.reason) from None
    sound = [each for each in applied if each["state"] != parts.DAMAGED]
    if is_the_end:
        has_more = bool(applied) and applied[-1]["state"] == parts.DAMAGED
        return {"path": base, "moment": staged["until"], "counts": staged["counts"], "has_more": has_more}
    if sound:
        return {"path": base, "moment": sound[-1]["taken_at"], "counts": sound[-1]["counts"], "has_more": False}
    return {"path": base, "moment": staged["since"], "counts": {}, "has_more": False}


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
