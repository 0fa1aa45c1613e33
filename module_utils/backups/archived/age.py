"""Which conversations are old enough to be archived? Any doubt keeps one in the store."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from ... import dates
from ...catalog import history, timeline
from ...catalog.archived import absence
from ...catalog.archived.formats import ArchivedConversation, Cutoff
from ...catalog.past.losses import highest_id
from ...catalog.points import points
from ...errors import StatedbError
from ...hermes import tables
from ...hermes.store import Store
from ...hermes.tables import ENDED_COLUMN, MESSAGES, OWNER_COLUMN, PARENT_COLUMN, SESSIONS
from ...host import files
from ...sqlitefile.pages import CONTENT
from ...text import counted
from ...writer import belonging
from ...writer.apply import Target

_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_TIMES = ("started_at", ENDED_COLUMN, "last_activity_at")


class OldEnough(NamedTuple):
    conversations: dict[str, ArchivedConversation]
    notes: list[str]


def cutoff(store: Store, age: int) -> Cutoff:
    """One look at the clock proves nothing, so the age counts back from a time that the store and its backups bear
    out."""
    now, good = time.time(), points(store, trusting=True).good
    with store.account.acting():
        statuses = [files.status_of(store.path + suffix) for suffix in CONTENT]
    written = max((each.st_mtime for each in statuses if each and each.st_size), default=now)
    backed_up = [each.at for each in good]
    in_use = sorted(each for each in (*backed_up, *_times_of_use(store, now)) if each <= now)
    since, cause = min(
        (min(now, written), "the store was last written then"),
        (timeline.for_expiry([*backed_up, now])[-1], "the backups pause there"),
        (timeline.for_expiry([*in_use, now])[-1], "the conversations pause there"),
    )
    note = ""
    if now - since > timeline.LONG_GAP:
        note = (
            f"Age is counted back from {dates.text_of(since)}, because {cause}, and the clock may have jumped. If it "
            "is right, the rest follows once Hermes and the backups have run for a day."
        )
    dated = zip(good, timeline.trusted([each.at for each in good]))
    reached = [highest_id(each.landmarks) for each, at in dated if each.landmarks and at and at >= since - age]
    return {"at": since - age, "message_id": reached[0] if reached else -1, "note": note}


def _times_of_use(store: Store, now: float) -> list[float]:
    """Returns when conversations began and ended. In a home that is new, a pause between them is no jump of this
    host's clock: they were brought here."""
    with store.account.acting():
        entries = [files.status_of(os.path.join(store.folder, each), follow=False) for each in os.listdir(store.folder)]
    if all(now - each.st_mtime < timeline.LONG_GAP for each in entries if each):
        return []
    found = history.in_store(store, partial(absence.values_in, columns=_TIMES))
    if found is None:
        raise StatedbError(f"The dates in {store.path} could not be read. Run this again.", code="store_changed")
    return [each for each in found if isinstance(each, (int, float)) and tables.is_plausible_time(each)]


def select(store: Target, limit: Cutoff, staying: Collection[str]) -> OldEnough:
    known = described(store)
    ended = store.connection.execute(f"SELECT id FROM {SESSIONS} WHERE typeof({ENDED_COLUMN}) IN ('real', 'integer')")
    old = {name for (name,) in ended if name in known and known[name][2] < limit["at"]}
    misdated = {
        name
        for name in old
        if not tables.is_plausible_time(known[name][2]) or known[name][1] > limit["message_id"] >= 0
    }
    in_use = (old - misdated) & {*staying, *_in_use(store)}
    going = old - misdated - in_use
    parents = dict(store.connection.execute(f"SELECT id, {PARENT_COLUMN} FROM {SESSIONS}"))
    needed = going & belonging.ancestors(parents.keys() - going, parents)
    unended = sum(each[2] < limit["at"] for each in known.values()) - len(old)
    reasons = {
        "never ended": unended,
        "from which one in the store descends": len(needed),
        "pinned, or in use by Hermes": len(in_use),
        "dated by a wrong clock, or added since a recent backup": len(misdated),
    }
    notes = [f"Not archived: {counted(count, 'old conversations')} ({why})." for why, count in reasons.items() if count]
    return OldEnough({name: known[name] for name in sorted(going - needed)}, notes)


def described(store: Target) -> dict[str, ArchivedConversation]:
    """Leaves out a conversation whose id is no text, or that has a time that is no number."""
    times = ", ".join(f"ifnull({each}, 0)" for each in _TIMES if each in store.schema.tables[SESSIONS].position)
    of_messages = f"SELECT {OWNER_COLUMN}, count(*), max(id), max(timestamp) FROM {MESSAGES} GROUP BY 1"
    said = {name: rest for name, *rest in store.connection.execute(of_messages)}
    found = {}
    for name, parent, at in store.connection.execute(f"SELECT id, {PARENT_COLUMN}, max(0, {times}) FROM {SESSIONS}"):
        count, highest, last = said.get(name, (0, 0, 0))
        if isinstance(name, str) and all(isinstance(each, (int, float)) for each in (at, last)):
            found[name] = count, highest, max(at, last), parent if isinstance(parent, str) else None
    return found


def named_in(table: str, column: str, value: Any) -> list[str]:
    """Returns what may be the ids of conversations in a value."""
    if not isinstance(value, str):
        return []
    before = tables.MENTIONS.get(table, {}).get(column, "")
    return _STRING.findall(value) if before is None else [value.removeprefix(before)]


def _in_use(store: Target) -> Iterator[str]:
    for name, (columns, condition) in tables.IN_USE.items():
        present = store.schema.tables[name].position if name in store.schema.tables else {}
        if condition and condition.split()[0] not in present:
            continue
        for column in (each for each in columns if each in present):
            for (value,) in store.connection.execute(f"SELECT {column} FROM {name} WHERE {condition or 1}"):
                yield from named_in(name, column, value)
