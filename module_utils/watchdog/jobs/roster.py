"""Which other databases of a profile the jobs look after, and which of them they can read just now."""

from __future__ import annotations

import time
from contextlib import suppress

from ...alerts.message import WARNING
from ...catalog import members
from ...errors import StatedbError, explain
from ...hermes import databases, homes
from ...host import capture, holders
from ...process import deadline
from ...quantities import duration_text
from ..formats import State
from ..problems import JOBS, SNAPSHOTS, Problems, Sign
from ..profiles import Profile

_WALK = "walk"
# How long to wait for a lock: the first time, and when it was there the last time too.
_PATIENCE, _GLANCE = 1.0, 0.05
_LOCKED_TOO_LONG = 3600


def remembered(profile: Profile, state: State) -> list[Profile]:
    """Returns the profile's files, and then its other databases, as the jobs last found them."""
    names = profile.within(state)[0].get("others", {}).keys() - {homes.FILES}
    return [profile.other(name) for name in (homes.FILES, *sorted(names))]


def find(profile: Profile, *, search: bool) -> list[Profile]:
    """Like `remembered`, after a new look. Only a `search` walks the home. A failure does not stop the jobs."""
    config, schedule, sign = profile.config, profile.config.schedule, None
    try:
        with deadline.within(schedule.job_deadline if search else schedule.watch_deadline):
            _update(profile, search)
    except (Exception, deadline.Overdue) as error:
        cause = explain(error).cause if isinstance(error, Exception) else "It took too long."
        remedy = config.on_host(*config.argv("run", "health"))
        sign = Sign(WARNING, "the databases cannot be listed", [f"Profile {profile.name}: {cause}"], remedy)
    if search:
        with profile.edit() as (_, found):
            found.note(JOBS, _WALK, sign)
    return remembered(profile, config.memory.read())


def _update(profile: Profile, search: bool) -> None:
    store, ignored, before = profile.store, profile.config.checks.ignored, profile.recall()[0]
    walked, watched = before.get("databases", []), before.get("others", {}).keys() - {homes.FILES}
    known = {*walked, *watched}
    if search:
        with store.account.acting():
            walked = databases.find(store.folder, known, ignored)
    found = {
        each.name: each for each in members.databases(store, search=False, known={*known, *walked}, ignored=ignored)
    }
    if found.keys() == watched and not search:
        return
    for name in found.keys() - watched:
        with suppress(StatedbError, OSError):  # its first backup will say what is wrong with that folder
            members.remember(found[name])
    only_checked = {name for name in walked if not databases.is_protected(name)}
    with profile.config.memory.edit() as state:
        notes, _ = profile.within(state)
        if search:
            notes["databases"] = sorted(only_checked)
        for name in found:
            profile.other(name).within(state)
        for gone in known - only_checked - found.keys():
            notes.get("others", {}).pop(gone, None)
            Problems(state, profile.name, gone).end_all()


def is_kept_locked(database: Profile) -> bool:
    """A program can keep its database to itself for as long as it runs. That is told once, and never waited for."""
    since = database.recall()[0].get("locked_since")
    with database.store.account.acting():
        is_locked = capture.keeps_readers_out(database.store.path, _GLANCE if since else _PATIENCE)
    if not (since or is_locked):
        return False
    with database.edit() as (notes, _):
        if not is_locked:
            notes.pop("locked_since", None)
            return False
        # Or a problem that waits for a check of this file would ask for one at every tick.
        notes["checked_file"] = list(holders.identity(database.store.path) or ()) or None
        lasted = time.time() - notes.setdefault("locked_since", time.time())
        is_news = lasted > _LOCKED_TOO_LONG and not notes.get("left_out")
        if is_news:
            notes["left_out"] = [database.database]
    if is_news:
        evidence = f"Its program has kept it locked for {duration_text(lasted)}. The jobs go on when it lets go."
        database.send_notice(Sign(WARNING, f"{database.title} gets no checks and no increments", [evidence]), SNAPSHOTS)
    return True
