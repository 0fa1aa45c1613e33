"""A host removes its own old copies, once a day. If it may not, it notes that maintenance is due."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ... import dates
from ...catalog.offsite import place, series
from ...catalog.offsite.formats import FORMAT, UPKEEP, Upkeep
from ...catalog.offsite.place import Place
from ...hermes.store import Store
from ...host import files, records, restic
from ...host.records import BadRecord
from ...text import counted
from . import retention

_DAY, _HOUR = 86400, 3600
# Maintenance is meant to run once a week.
_OVERDUE = 8 * _DAY


def run(home: Store, keep: int, *, at_once: bool = False) -> list[str]:
    """Returns the lines for the operator. With `at_once`, it does not wait for the next day."""
    assert home.offsite
    there, last = Place(home.offsite, home.account, cache=place.cache_of(home)), _read(home)
    if last and not at_once and abs(time.time() - last["at"]) < (_HOUR if last["due"] else _DAY):
        return []
    present, name, now = there.copies(), place.short_path(home.folder, home.account), time.time()
    own = place.own_limits(home, there, place.usable(present, name))
    mine = {each.id for each in series.within(present, own) if each.home == name}
    going = [each for each in retention.expired(present, keep, now, trusts_the_clock=False) if each.id in mine]
    cause, lines = "The host has sent nothing for a long time, or its clock has jumped, so it has kept them.", []
    if going:
        try:
            retention.remove(there, going, patience=0)
            mine -= {each.id for each in going}
            lines.append(f"removed {counted(len(going), 'old snapshots')} from {there}")
        except restic.Locked:
            return []  # the next upload tries again
        except restic.Denied:
            cause = "The host's login may not remove them, so give the workstation's in statedb_offsite_maintenance."
    overdue = [each for each in retention.expired(present, keep + _OVERDUE, now) if each.id in mine]
    since = dates.text_of(overdue[0].at) if overdue else None
    note(home, f"{there} has copies that are past statedb_offsite_keep, from {since} on. {cause}" if since else "")
    return lines


def note(home: Store, due: str) -> None:
    assert home.offsite
    record = Upkeep(format=FORMAT, repository=home.offsite.shown, at=time.time(), due=due)
    with home.account.acting():
        files.write_json(os.path.join(place.folder_of(home), UPKEEP), record)


def why_due(store: Store) -> str | None:
    """Returns why maintenance is due, if it is."""
    last = _read(store)
    return last["due"] or None if last else None


def _read(store: Store) -> Upkeep | None:
    with store.account.acting(), suppress(BadRecord):
        return records.read(os.path.join(place.folder_of(store), UPKEEP), Upkeep, FORMAT)
    return None
