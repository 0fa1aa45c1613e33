"""The home that a move has left on this host, when the home now moves back. Nothing of it is deleted.

If it stayed, what was deleted since would come back, and the memory provider would go on with its old files."""

from __future__ import annotations

import os

from ...backups.offsite import rules, selection
from ...catalog.offsite.formats import USER_HOME
from ...hermes import fence, homes
from ...host import files
from ...sqlitefile.pages import SIDECARS
from ...text import printable
from .. import install
from . import old_host
from .formats import MOVED, Departure
from .site import Site

_FOLDER = "moved-away-"


def of(site: Site) -> Departure | None:
    """Returns None if a session store has changed here since, for it may then have what the other host lacks."""
    record = site.read(Departure)
    if not (record and record["state"] == MOVED and fence.moved_to(site.home)):
        return None
    stores = tuple(os.path.realpath(each.path) for each in site.stores())
    with site.home.account.acting():
        # One that is missing was set aside by a run that was killed.
        changed = filter(files.size, old_host.changed_since_the_stop(record, stores))
        is_used = any(each.startswith(stores) for each in changed)
    return None if is_used else record


def set_aside(site: Site) -> None:
    """It can be done twice. The programs stay."""
    home, record = site.home, of(site)
    if record:
        aside = os.path.join(home.folder, homes.REBUILT, _FOLDER + (record["released"] or "")[:8])
        outer = selection.user_home_of(home), os.path.join(aside, USER_HOME)
        with home.account.acting():
            for name in filter(homes.is_plain_path, record["names"]):
                source, target = outer if rules.is_in_user_home(name) else (home.folder, aside)
                for suffix in ("", *SIDECARS):
                    install.set_aside(source, target, name.removeprefix(USER_HOME + "/") + suffix)
        site.forget(Departure)


def lines(site: Site) -> list[str]:
    top = os.path.join(site.home.folder, homes.REBUILT)
    with site.home.account.acting():
        kept = [name for name in files.names_in(top) if name.startswith(_FOLDER)]
    return [printable(f"The home that this host had before it moved away is in {top}/{name}.") for name in kept]
