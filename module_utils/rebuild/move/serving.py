"""Puts the home in place on the new host and starts Hermes, which is fenced until then. It can be done twice."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ...backups.offsite import outside, selection
from ...catalog.offsite.formats import USER_HOME
from ...errors import StatedbError, explain
from ...hermes import fence, homes
from ...hermes.services import Services
from ...host import files, holders
from ...next_step import step
from ...recovery.cutover import verification
from ...sqlitefile.pages import SIDECARS
from ...text import printable
from .. import install, services, user_home
from . import arrival, arrived_backups, arrived_stores, former_home, withdrawing
from .formats import (
    INSTALLING,
    MOVED,
    RECEIVING,
    RELEASED,
    SERVING,
    SETTLED,
    STARTED,
    Arrival,
    Standing,
)
from .site import MoveAnswer, Site


def start(site: Site, old: Standing) -> MoveAnswer:
    home, record = site.home, arrival.record_of(site)
    if (
        record["state"] == RECEIVING
        and old["state"] == RELEASED
        and old["released"] == arrival.standing(site, record)["piece"]
    ):
        record = site.save_arrival(_about_to_install(site, record, old))
    is_released = old["state"] in (RELEASED, MOVED) and old["released"] == record["released"]
    if not is_released or record["state"] not in (INSTALLING, STARTED, SERVING, SETTLED):
        cause = record["problem"] or f"{site.request.move_to} does not have the home that was handed over."
        raise StatedbError(cause, code="move_unfinished")
    answer = MoveAnswer(changed=record["state"] != SETTLED)
    if record["state"] in (INSTALLING, STARTED):
        try:
            record, began = _serve(site, record, old)
        except (StatedbError, OSError) as error:
            # The workstation may be gone, and a gateway that fails now and then must not go on answering.
            with suppress(StatedbError, OSError):
                withdrawing.take_out(site, {**arrival.record_of(site), "problem": str(explain(error))})
            raise
    else:
        began = None
    if record["state"] == SERVING:
        with site.alone():
            lines = arrived_backups.settle(site, arrival.roots(site), record["set_aside"], old["home"])
        with home.account.acting():
            arrival.receiver(site).clear()
            outside.remove_tree(site.path(withdrawing.SENT_BACK))
        record = site.save_arrival({**record, "state": SETTLED, "names": [], "summary": record["summary"] + lines})
    if began:
        answer["starting_for"] = time.monotonic() - began
    return {**answer, "standing": arrival.standing(site, record), "summary": withdrawing.told(site, record, old)}


def to_start(site: Site, existing: list[Services], old: Standing) -> list[Services]:
    """A profile whose gateway the operator had stopped stays stopped. The top one's service may run them all."""
    own = [each for each in existing if each.store.profile in old["serving"]]
    is_enough = {each.store.profile for each in own} >= set(old["serving"])
    top = [each for each in existing if each.store.profile == homes.DEFAULT_PROFILE and each not in own]
    wanted = own if own and is_enough else [*top, *own]
    if (old["gateways"] and not any(each.has_gateway or each.by_command for each in wanted)) or (
        old["serving"] and not wanted
    ):
        raise StatedbError(
            f"{site.request.move_to} has no service that would run Hermes on {site.home.folder}.",
            step("As {}, run `hermes gateway install` there, or create its container.", site.home.account.name),
            step("Or name its unit in {services}, or set {start_command} and {stop_command}."),
            code="no_start_command",
        )
    return wanted


def unserved(site: Site, old: Standing, served: list[str]) -> list[str]:
    return [
        printable(
            f"WARNING: {site.request.move_to} has no service of its own for the profile {name}. Unless one gateway "
            f"serves them all, run `hermes --profile {name} gateway install` there."
        )
        for name in old["gateways"]
        if name not in served
    ]


def _about_to_install(site: Site, record: Arrival, old: Standing) -> Arrival:
    home, staged = site.home, arrival.staged(site)
    if any(holders.scan(each.path).holders for each in site.stores()):
        arrival.fence_and_stop(site)  # a service that was installed during the copy
    former_home.set_aside(site)
    arrival.require_free(site, record)
    with home.account.acting():
        names = [
            os.path.relpath(os.path.join(folder, name), staged)
            for folder, folders, others in os.walk(staged)
            for name in (*others, *(each for each in folders if os.path.islink(os.path.join(folder, each))))
        ]
        outer = (each.removeprefix(USER_HOME + "/") for each in names if each.startswith(USER_HOME + "/"))
        provided = [each for each in outer if not files.may_exist(os.path.join(selection.user_home_of(home), each))]
    keys = arrived_stores.keys_in(staged, home.account)
    return {
        **record,
        "state": INSTALLING,
        "released": old["released"],
        "names": names,
        "provided": [] if home.installation else provided,
        "started_at": time.time(),
        "highest": {key: arrived_stores.highest_id(home, os.path.join(staged, key)) for key in keys},
        "set_aside": time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(2).hex(),
        "problem": "",
        "summary": [],
    }


def _serve(site: Site, record: Arrival, old: Standing) -> tuple[Arrival, float]:
    """Also returns when Hermes was told to start."""
    home, settings = site.home, site.settings
    if record["state"] == INSTALLING:
        aside = os.path.join(home.folder, homes.REBUILT, f"set-aside-{record['set_aside']}")
        with home.account.acting():
            arrival.receiver(site).forget()
            install.put_in_place(arrival.staged(site), home.folder, aside, _databases(record))
            lines = [f"What was there before is in {aside}."] if files.exists(aside) else []
            _flush(home.folder, record["names"])
        record = site.save_arrival({**record, "state": STARTED, "summary": [*user_home.put_back(home), *lines]})
    fence.lift(home)
    wanted = to_start(site, services.existing(home, settings.controls), old)
    began = time.monotonic()
    for each in wanted:
        # Unlike a unit, a command would start a second Hermes.
        if not (each.by_command and holders.scan(each.store.path).holders):
            each.start()
    for each in wanted or [Services(home, settings.controls)]:
        if trouble := verification.verify(each, settings, None):
            raise StatedbError(
                f"Hermes does not serve on {site.request.move_to}: {trouble.message}. See its log there, then run "
                "this again.",
                code="start_failed",
            )
    names = ", ".join(name for each in wanted for name in each.names)
    lines = [f"Hermes serves ({names})." if names else "There is no service to start."]
    lines += [*unserved(site, old, [each.store.profile for each in wanted]), *record["summary"]]
    return site.save_arrival({**record, "state": SERVING, "summary": lines}), began


def _databases(record: Arrival) -> list[str]:
    """Any file may be one. Its sidecars come with it, or else must not be there."""
    return [name for name in record["names"] if not name.endswith(tuple(SIDECARS))]


def _flush(home: str, names: list[str]) -> None:
    """The files were flushed as they came, so only their new names are left."""
    for folder in {"", *(os.path.dirname(name) for name in names if name.count("/") <= 2)}:
        files.sync(os.path.join(home, folder))
