"""Brings a store back from the copies off the host, as of some time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ... import progress
from ...errors import StatedbError
from ...hermes.store import Store
from ...host import disk, files, records
from ...next_step import step
from ..increments import parts, replay
from . import laid_out, place
from .formats import BASE, CONTENTS, FORMAT, STORES, PackingList, StagedStore
from .place import Place
from .tags import SentCopy

FOREVER = float("inf")

_UNPACKED = 10  # about how many times its size an increment adds to a store, with SQLite's journal


class Offer(NamedTuple):
    copy: SentCopy
    moment: float  # the time of the rows that it gives


class Fetched(TypedDict):
    path: str  # a database without search, for salvage to make a store of
    moment: float
    counts: dict[str, int]
    has_more: bool  # it also has the new rows that could be read while the store was damaged


def offer(copies: Sequence[SentCopy], key: str, until: float) -> Offer | None:
    """Returns the copy that comes nearest to `until` for a store. One that was sent later has the minutes before it."""
    having = [each for each in copies if key in each.stores and each.stores[key].since <= until]
    past = [each for each in having if each.stores[key].until <= until]
    reaching = next((each for each in having if each.stores[key].until > until), None)
    if reaching:
        return Offer(reaching, until)
    # The newest, and not the one with the latest rows: after a rebuild from an earlier time, they differ.
    return Offer(past[-1], past[-1].stores[key].until) if past else None


def one_store(store: Store, there: Place, copy: SentCopy, folder: str) -> StagedStore:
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
    base, whole = os.path.join(folder, BASE), laid_out.increments_in(folder)
    if not laid_out.is_intact(folder, staged):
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


def spoiled(reason: str) -> StatedbError:
    return StatedbError(
        f"The copy off the host cannot be used, because {reason}.",
        step("Name an earlier time in {restore_from}."),
        code="unusable_copy",
    )
