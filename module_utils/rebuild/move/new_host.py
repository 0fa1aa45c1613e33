"""The new host's plan, and its steps while the home is copied. Each can be done twice."""

from __future__ import annotations

import os

from ... import progress
from ...backups.offsite import whole_home
from ...errors import StatedbError
from ...hermes import fence
from ...host import accounts, disk, mounts
from ...next_step import step
from ...text import printable
from .. import services
from . import arrival, arrived_stores, former_home, old_host, old_paths, serving, withdrawing
from .formats import (
    BACKUPS,
    HOME,
    MOVED,
    NAMED,
    RECEIVING,
    WITHDRAWING,
    Arrival,
    Departure,
    Standing,
)
from .site import MoveAnswer, Site


def survey(site: Site, old: Standing) -> MoveAnswer:
    """Changes nothing."""
    home, record, controls = site.home, arrival.record_of(site), site.settings.controls
    standing = arrival.standing(site, record)
    if standing["machine"] == old["machine"] and any(
        mounts.is_within(*pair) for pair in ((home.folder, old["home"]), (old["home"], home.folder))
    ):
        raise StatedbError(
            f"{site.request.move_from} and {site.request.move_to} are the same machine, with the same home. Check "
            "their addresses in the inventory.",
            code="bad_setting",
        )
    if not home.location.top:
        cause = f"{home.account.name} has no place for backups outside {home.folder}."
        if not accounts.is_root():
            raise accounts.NeedsRoot(cause)
        raise StatedbError(cause, step("Name a home on a lasting disk with {hermes_home}."), code="bad_path")
    existing = services.existing(home, controls)
    gaps = [f"WARNING: {each}" for each in fence.gaps(existing)]
    services.require_control(home, controls, existing)
    if old["state"] == MOVED and (refusal := fence.refusal(home)):
        raise refusal  # the home has left this host too, so its record of the arrival says nothing of the present
    if old["state"] in old_host.HANDED_OVER:
        return {"standing": standing, "summary": []}
    arrival.require_free(site, record)
    whole_home.require_hermes(home)
    wanted = serving.to_start(site, existing, old)
    if "sizes" in old:
        _require_room(site, old["sizes"])
    names, served = [name for each in wanted for name in each.names], [each.store.profile for each in wanted]
    return {
        "standing": standing,
        "summary": [
            f"Plan: take it into {home.folder}, as {home.account.name}",
            *(["set aside the home that this host had before it moved away"] if former_home.of(site) else []),
            f"then start Hermes ({', '.join(names)})" if names else "there is no service to start",
            *serving.unserved(site, old, served),
            *old_paths.lines(site, old),
            *gaps,
        ],
    }


def prepare(site: Site) -> MoveAnswer:
    """Whatever is enabled here would start at a boot, and answer for the same bot."""
    home, record, controls = site.home, arrival.record_of(site), site.settings.controls
    arrival.require_free(site, record)
    if record["state"] == WITHDRAWING:
        record = withdrawing.take_out(site, record)
    if not former_home.of(site):
        site.forget(Departure)
    origin = site.request.move_from
    record = site.save_arrival({**record, "state": RECEIVING, "released": None, "origin": origin, "set_aside": ""})
    arrival.fence_and_stop(site)
    arrival.require_free(site, record)
    services.require_control(home, controls, services.existing(home, controls))
    with home.account.acting():
        receiver = arrival.receiver(site)
        if not os.path.isdir(arrival.staged(site)):
            receiver.clear()
    return {"changed": True, "standing": arrival.standing(site, record)}


def receive(site: Site, piece: bytes) -> MoveAnswer:
    record = _require_receiving(site)
    with site.home.account.acting():
        arrival.receiver(site).apply(piece)
    return {"changed": True, "standing": arrival.standing(site, record)}


def check(site: Site) -> MoveAnswer:
    """Finds damage, or a Hermes that cannot use the stores, while the old host still serves."""
    record = _require_receiving(site)
    for key in arrived_stores.keys_in(arrival.staged(site), site.home.account):
        progress.report(printable(f"trying Hermes on {key}"))
        arrived_stores.require_usable(site.home, arrival.staged(site), key)
    return {"standing": arrival.standing(site, record)}


def _require_receiving(site: Site) -> Arrival:
    record = site.read(Arrival)
    if not record or record["state"] != RECEIVING:
        raise StatedbError(f"Another run has ended the copy to {site.home.folder}. Run this again.", code="other_run")
    return record


def _require_room(site: Site, sizes: dict[str, int]) -> None:
    """What an earlier run has brought is counted as it arrives."""
    home, needs = site.home, dict[int, tuple[str, int]]()
    with home.account.acting():
        if arrival.receiver(site).piece:
            return
        wanted = [(home.folder, sizes[HOME]), (site.path(), sizes[BACKUPS] + sizes[NAMED])]
        for folder, size in (*wanted, (home.work_dir or home.folder, sizes["largest"])):
            device = os.stat(disk.nearest(folder)).st_dev
            needs[device] = folder, size + needs.get(device, ("", 0))[1]
        for folder, size in needs.values():
            disk.require(folder, size, "the move")
