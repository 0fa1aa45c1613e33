"""What the steps on the new host share: its record, the place where the home gathers, and its fence."""

from __future__ import annotations

import os

from ...errors import StatedbError
from ...hermes import fence, homes
from ...hermes.services import Services
from ...next_step import step
from .. import install, services
from . import former_home
from .formats import (
    BACKUPS,
    FORMAT,
    HOME,
    NAMED,
    RECEIVING,
    WITHDRAWING,
    WITHDRAWN,
    Arrival,
    Standing,
)
from .receiving import Receiver
from .site import Site


def record_of(site: Site) -> Arrival:
    return site.read(Arrival) or Arrival(
        format=FORMAT,
        state=RECEIVING,
        origin=site.request.move_from,
        released=None,
        names=[],
        provided=[],
        started_at=0,
        highest={},
        set_aside="",
        problem="",
        strays={},
        summary=[],
    )


def require_free(site: Site, record: Arrival) -> None:
    if record["state"] == WITHDRAWING or former_home.of(site):
        return  # what is in the home is about to be set aside
    try:
        install.require_unused(site.home)
    except StatedbError as error:
        remedy = step("To move here all the same, stop Hermes on {}, and move that home away.", site.request.move_to)
        raise StatedbError(error.cause, remedy, code=error.code) from None


def staged(site: Site) -> str:
    """It lies inside the home, which may be a mount point."""
    return os.path.join(site.home.folder, homes.REBUILT, "arriving")


def roots(site: Site) -> dict[str, str]:
    return {HOME: staged(site), BACKUPS: site.path(BACKUPS), NAMED: site.path(NAMED)}


def receiver(site: Site) -> Receiver:
    return Receiver(site.path("received.json"), roots(site))


def standing(site: Site, record: Arrival) -> Standing:
    with site.home.account.acting():
        got = receiver(site)
    strays = record["strays"] if record["state"] == WITHDRAWN else {}
    own = site.standing(record["state"], record["released"])
    return {**own, "piece": got.piece, "is_whole": got.is_whole, "strays": strays}


def fence_and_stop(site: Site) -> None:
    home, controls = site.home, site.settings.controls
    existing = services.existing(home, controls)
    fence.put_up(home, existing, f"a move from {site.request.move_from}")
    for each in existing:
        # A unit that is between two restarts holds no store, and a stop command may fail if nothing runs.
        Services(each.store, controls, each.units, [one for one in each.containers if one.container.running]).stop()
    services.stop(home, controls)
