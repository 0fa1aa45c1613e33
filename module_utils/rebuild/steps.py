"""The steps of a rebuild that change the host. The role calls them in this order, for each home of the plan."""

from __future__ import annotations

import os
from functools import partial

from ..catalog.offsite import place
from ..catalog.offsite.formats import FORMAT, SERIES, Series
from ..catalog.offsite.place import Place
from ..catalog.offsite.tags import Copy
from ..hermes import homes
from ..hermes.store import Store
from ..host import accounts, files, records
from ..recovery.settings import Settings
from . import install, plan, services, targets
from .plan import Request

PLAN, FETCH, INSTALL, START = ALL = ("plan", "fetch", "install", "start")


def take(step: str, request: Request, settings: Settings, copy: str) -> dict[str, object]:
    wanted = request.wanted
    assert wanted.home
    account = accounts.by_name(wanted.user) if wanted.user else accounts.current()
    home = targets.store_of(account.expand(wanted.home), account, wanted)
    lines = None
    if step == FETCH and not install.under_way(home, request.origin.host, request.restore_from):
        targets.make_home(home.folder, home.account)
        home = targets.store_of(home.folder, account, wanted)
        there, chosen, last = plan.chosen_again(request, home, copy)
        _note_the_series(home, there, last)
        lines = install.fetch(home, there, chosen, request.restore_from)
    elif step == INSTALL:
        lines = install.move_in(home, partial(services.stop, home, request.controls)) or None
        _continue_the_series(home)
    elif step == START:
        lines = _start(home, settings)
    return {"changed": lines is not None, "summary": lines or []}


def _note_the_series(home: Store, there: Place, last: Copy) -> None:
    """No machine has this record's name, so the first upload begins a series that continues the lost host's."""
    continues = dict(last.source.continues)
    record = Series(
        format=FORMAT, repository=str(there), id=last.source.series, machine="", until=last.at, continues=continues
    )
    with home.account.acting():
        files.make_folder(os.path.join(home.folder, homes.REBUILT))
        files.write_json(os.path.join(home.folder, homes.REBUILT, SERIES), record)


def _continue_the_series(home: Store) -> None:
    noted = os.path.join(home.folder, homes.REBUILT, SERIES)
    with home.account.acting():
        record = records.read(noted, Series, FORMAT)
    if record:
        place.save_series(home, record)
        with home.account.acting():
            files.remove(noted)


def _start(home: Store, settings: Settings) -> list[str] | None:
    with home.account.acting():
        record = install.read(home)
    if not record or record["state"] != install.MOVED:
        return None
    lines = services.start(home, settings)
    install.save(home, {**record, "state": install.DONE})
    return lines
