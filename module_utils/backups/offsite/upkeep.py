"""A host removes its own old copies, once a day. If it may not, it notes that maintenance is due."""

from __future__ import annotations

import time

from ... import dates
from ...catalog.offsite import place, series
from ...catalog.offsite.formats import FORMAT, UPKEEP, Upkeep
from ...catalog.offsite.place import Place
from ...hermes.store import Store
from ...host import restic
from ...next_step import name_of, words
from ...text import counted
from . import retention

_DAY, _HOUR = 86400, 3600
# Maintenance is meant to run once a week.
_OVERDUE = 8 * _DAY


def run(home: Store, keep: int, *, at_once: bool = False, there: Place | None = None) -> list[str]:
    """Returns the lines for the operator. With `at_once`, it does not wait for the next day."""
    there, last = there or place.of(home), _read(home)
    there.restic.cache = place.cache_of(home)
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
            cause = f"The host's login may not remove them. {words([retention.ANOTHER_LOGIN])}"
    overdue = [each for each in retention.expired(present, keep + _OVERDUE, now) if each.id in mine]
    since, setting = dates.text_of(overdue[0].at) if overdue else None, name_of("offsite_keep")
    note(home, f"{there} has copies that are past {setting}, from {since} on. {cause}" if since else "")
    return lines


def note(home: Store, due: str) -> None:
    assert home.offsite
    place.save_record(home, UPKEEP, Upkeep(format=FORMAT, repository=home.offsite.shown, at=time.time(), due=due))


def why_due(store: Store) -> str | None:
    """Returns why maintenance is due, if it is."""
    last = _read(store)
    return last["due"] or None if last else None


def _read(store: Store) -> Upkeep | None:
    """What was found in another repository says nothing of the present one."""
    last = place.read_record(store, UPKEEP, Upkeep)
    return None if last and store.offsite and last["repository"] != store.offsite.shown else last
