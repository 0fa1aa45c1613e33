"""The steps of a rebuild that change the host. The role calls them in this order, for each home of the plan."""

from __future__ import annotations

from functools import partial
from typing import TypedDict

from ..host import accounts
from ..recovery.settings import Settings
from . import install, plan, services, targets

PLAN, FETCH, INSTALL, START = ALL = ("plan", "fetch", "install", "start")


class StepDone(TypedDict):
    changed: bool
    summary: list[str]


def take(step: str, request: plan.RebuildRequest, settings: Settings, copy: str) -> StepDone:
    wanted = request.wanted
    assert wanted.home
    account = accounts.by_name(wanted.user) if wanted.user else accounts.current()
    home = targets.store_of(account.expand(wanted.home), account, wanted)
    lines = None
    if step == FETCH and not install.under_way(home, request.origin.host, request.restore_from):
        targets.make_home(home.folder, home.account)
        home = targets.store_of(home.folder, account, wanted)
        there, chosen, last = plan.chosen_again(request, home, copy)
        lines = install.fetch(home, there, chosen, last, request.restore_from)
    elif step == INSTALL:
        lines = install.move_in(home, partial(services.stop, home, request.controls)) or None
    elif step == START and (record := install.read(home)) and record["state"] == install.MOVED:
        lines = services.start(home, settings)
        install.save(home, {**record, "state": install.DONE})
    return {"changed": lines is not None, "summary": lines or []}
