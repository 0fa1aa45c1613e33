"""The new host's steps. Each can be done twice. Its Hermes is fenced, except from the start until a withdrawal."""

from __future__ import annotations

import base64
import os
import time
from contextlib import suppress

from ... import progress
from ...backups.offsite import outside, selection, whole_home
from ...catalog.offsite.formats import USER_HOME
from ...errors import StatedbError, explain
from ...hermes import fence, homes, service_discovery
from ...hermes.services import Services
from ...host import accounts, disk, files, holders, mounts
from ...next_step import step
from ...recovery.cutover import verification
from ...sqlitefile.pages import CONTENT, SIDECARS
from ...text import counted, printable
from .. import install, services, user_home
from . import arrived_backups, arrived_stores, old_host, old_paths
from .formats import (
    BACKUPS,
    FORMAT,
    HOME,
    INSTALLING,
    MOVED,
    NAMED,
    RECEIVING,
    RELEASED,
    SERVING,
    SETTLED,
    STARTED,
    WITHDRAWING,
    WITHDRAWN,
    Arrival,
    Departure,
    Standing,
    ToSend,
)
from .receiving import Receiver
from .sending import Sender
from .site import MoveAnswer, Site

_SENT = "sent-back"
_LONGEST_START = 30


def survey(site: Site, old: Standing) -> MoveAnswer:
    """Changes nothing."""
    home, record, controls = site.home, _record(site), site.settings.controls
    standing = _standing(site, record)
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
    if old["state"] in old_host.HANDED_OVER:
        return {"standing": standing, "summary": []}
    _require_free(site, record)
    whole_home.require_hermes(home)
    wanted = _to_start(existing, old)
    if (old["gateways"] and not any(each.has_gateway or each.by_command for each in wanted)) or (
        old["serving"] and not wanted
    ):
        raise StatedbError(
            f"{site.request.move_to} has no service that would run Hermes on {home.folder}. Nothing was changed.",
            step("As {}, run `hermes gateway install` there, or create its container.", home.account.name),
            step("Or name its unit in {services}, or set {start_command} and {stop_command}."),
            code="no_start_command",
        )
    if "sizes" in old:
        _require_room(site, old["sizes"])
    names, served = [name for each in wanted for name in each.names], [each.store.profile for each in wanted]
    return {
        "standing": standing,
        "summary": [
            f"Plan: take it into {home.folder}, as {home.account.name}",
            f"then start Hermes ({', '.join(names)})" if names else "there is no service to start",
            *_unserved(site, old, served),
            *old_paths.lines(site, old),
            *gaps,
        ],
    }


def prepare(site: Site) -> MoveAnswer:
    """Whatever is enabled here would start at a boot, and answer for the same bot."""
    home, record, controls = site.home, _record(site), site.settings.controls
    _require_free(site, record)
    if record["state"] == WITHDRAWING:
        record = _withdraw(site, record)
    site.forget(Departure)  # this host may have had the home before
    record = site.save_arrival({**record, "state": RECEIVING, "released": None, "origin": site.request.move_from})
    _fence_and_stop(site)
    install.require_unused(home)
    services.require_control(home, controls, services.existing(home, controls))
    with home.account.acting():
        receiver = _receiver(site)
        if not os.path.isdir(_staged(site)):
            receiver.clear()
    return {"changed": True, "standing": _standing(site, record)}


def receive(site: Site, piece: bytes) -> MoveAnswer:
    record = _require_receiving(site)
    with site.home.account.acting():
        _receiver(site).apply(piece)
    return {"changed": True, "standing": _standing(site, record)}


def check(site: Site) -> MoveAnswer:
    """Finds damage, or a Hermes that cannot use the stores, while the old host still serves."""
    record = _require_receiving(site)
    for key in arrived_stores.keys_in(_staged(site), site.home.account):
        progress.report(printable(f"trying Hermes on {key}"))
        arrived_stores.require_usable(site.home, _staged(site), key)
    return {"standing": _standing(site, record)}


def start(site: Site, old: Standing) -> MoveAnswer:
    home, record = site.home, _record(site)
    if (
        record["state"] == RECEIVING
        and old["state"] == RELEASED
        and old["released"] == _standing(site, record)["piece"]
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
                _withdraw(site, {**_record(site), "problem": str(explain(error))})
            raise
    else:
        began = None
    if record["state"] == SERVING:
        with site.alone():
            lines = arrived_backups.settle(site, _roots(site), record["set_aside"], old["home"])
        with home.account.acting():
            _receiver(site).clear()
            outside.remove_tree(site.path(_SENT))
        record = site.save_arrival({**record, "state": SETTLED, "names": [], "summary": record["summary"] + lines})
    if began:
        answer["starting_for"] = time.monotonic() - began
    return {**answer, "standing": _standing(site, record), "summary": _told(site, record, old)}


def withdraw(site: Site, old: Standing | None) -> MoveAnswer:
    """Makes sure that Hermes does not run here and will not, unless it has been proved to serve."""
    record = _record(site)
    is_the_same = bool(old and old["released"] and old["released"] == record["released"])
    if record["state"] in (SERVING, SETTLED):
        summary = _told(site, record, old) if old and is_the_same else []
        return {"standing": _standing(site, record), "summary": summary}
    if record["state"] == RECEIVING:
        # Only the host that has the last piece could have started on it.
        piece = _standing(site, record)["piece"]
        record = site.save_arrival({**record, "state": WITHDRAWN, "released": piece or None, "problem": ""})
    elif record["state"] != WITHDRAWN:
        record = _withdraw(site, record)
    barred = f"Hermes is kept from starting on {site.request.move_to}. To give up the move, run there: "
    lines = [barred + fence.how_to_lift(site.home)] if fence.read(site.home) else []
    return {"changed": True, "standing": _standing(site, record), "summary": [*lines, *_about_strays(site, record)]}


def send_back(site: Site, old: Standing, *, is_first: bool) -> MoveAnswer:
    top = os.path.join(site.home.folder, homes.REBUILT)
    paths = [os.path.join(top, name + suffix) for name in _record(site)["strays"] for suffix in CONTENT]
    with site.home.account.acting():
        sender = Sender(site.path(_SENT))
        if is_first:
            sources = [ToSend(name=f"{HOME}/{os.path.relpath(each, top)}", path=each, link=None) for each in paths]
            sender.begin(sources, old["piece"])
        piece = sender.next_piece(old["piece"])
    return {"piece": base64.b64encode(piece).decode(), "standing": Standing(is_whole=not sender.amounts[1])}


def _record(site: Site) -> Arrival:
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


def _require_receiving(site: Site) -> Arrival:
    record = site.read(Arrival)
    if not record or record["state"] != RECEIVING:
        raise StatedbError(f"Another run has ended the copy to {site.home.folder}. Run this again.", code="other_run")
    return record


def _require_free(site: Site, record: Arrival) -> None:
    if record["state"] == WITHDRAWING:
        return  # what is in the home is about to be set aside
    try:
        install.require_unused(site.home)
    except StatedbError as error:
        remedy = step("To move here all the same, stop Hermes on {}, and move that home away.", site.request.move_to)
        raise StatedbError(error.cause, remedy, code=error.code) from None


def _require_room(site: Site, sizes: dict[str, int]) -> None:
    """What an earlier run has brought is counted as it arrives."""
    home, needs = site.home, dict[int, tuple[str, int]]()
    with home.account.acting():
        if _receiver(site).piece:
            return
        wanted = [(home.folder, sizes[HOME]), (site.path(), sizes[BACKUPS] + sizes[NAMED])]
        for folder, size in (*wanted, (home.work_dir or home.folder, sizes["largest"])):
            device = os.stat(disk.nearest(folder)).st_dev
            needs[device] = folder, size + needs.get(device, ("", 0))[1]
        for folder, size in needs.values():
            disk.require(folder, size, "the move")


def _staged(site: Site) -> str:
    """It lies inside the home, which may be a mount point."""
    return os.path.join(site.home.folder, homes.REBUILT, "arriving")


def _roots(site: Site) -> dict[str, str]:
    return {HOME: _staged(site), BACKUPS: site.path(BACKUPS), NAMED: site.path(NAMED)}


def _receiver(site: Site) -> Receiver:
    return Receiver(site.path("received.json"), _roots(site))


def _standing(site: Site, record: Arrival) -> Standing:
    with site.home.account.acting():
        receiver = _receiver(site)
    strays = record["strays"] if record["state"] == WITHDRAWN else {}
    standing = site.standing(record["state"], record["released"])
    return {**standing, "piece": receiver.piece, "is_whole": receiver.is_whole, "strays": strays}


def _to_start(existing: list[Services], old: Standing) -> list[Services]:
    """A profile whose gateway the operator had stopped stays stopped. The top one's service may run them all."""
    own = [each for each in existing if each.store.profile in old["serving"]]
    is_enough = {each.store.profile for each in own} >= set(old["serving"])
    top = [each for each in existing if each.store.profile == homes.DEFAULT_PROFILE and each not in own]
    return own if own and is_enough else [*top, *own]


def _unserved(site: Site, old: Standing, served: list[str]) -> list[str]:
    return [
        printable(
            f"WARNING: {site.request.move_to} has no service of its own for the profile {name}. Unless one gateway "
            f"serves them all, run `hermes --profile {name} gateway install` there."
        )
        for name in old["gateways"]
        if name not in served
    ]


def _fence_and_stop(site: Site) -> None:
    home, controls = site.home, site.settings.controls
    existing = services.existing(home, controls)
    fence.put_up(home, existing, f"a move from {site.request.move_from}")
    for each in existing:
        # A unit that is between two restarts holds no store, and a stop command may fail if nothing runs.
        Services(each.store, controls, each.units, [one for one in each.containers if one.container.running]).stop()
    services.stop(home, controls)


def _about_to_install(site: Site, record: Arrival, old: Standing) -> Arrival:
    home, staged = site.home, _staged(site)
    if any(holders.scan(each.path).holders for each in site.stores()):
        _fence_and_stop(site)  # a service that was installed during the copy
    _require_free(site, record)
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
            _receiver(site).forget()
            install.put_in_place(_staged(site), home.folder, aside, _databases(record))
            lines = [f"What was there before is in {aside}."] if files.exists(aside) else []
            _flush(home.folder, record["names"])
        record = site.save_arrival({**record, "state": STARTED, "summary": [*user_home.put_back(home), *lines]})
    fence.lift(home)
    wanted = _to_start(services.existing(home, settings.controls), old)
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
    lines += [*_unserved(site, old, [each.store.profile for each in wanted]), *record["summary"]]
    return site.save_arrival({**record, "state": SERVING, "summary": lines}), began


def _databases(record: Arrival) -> list[str]:
    """Any file may be one. Its sidecars come with it, or else must not be there."""
    return [name for name in record["names"] if not name.endswith(tuple(SIDECARS))]


def _flush(home: str, names: list[str]) -> None:
    """The files were flushed as they came, so only their new names are left."""
    for folder in {"", *(os.path.dirname(name) for name in names if name.count("/") <= 2)}:
        files.sync(os.path.join(home, folder))


def _withdraw(site: Site, record: Arrival) -> Arrival:
    """Takes what was moved in out of the home again, and keeps it: Hermes may have added to it."""
    home = site.home
    record = site.save_arrival({**record, "state": WITHDRAWING})
    _await_a_slow_start(site, record["started_at"])
    _fence_and_stop(site)
    name = f"failed-move-{record['set_aside']}"
    kept, staged = os.path.join(home.folder, homes.REBUILT, name), _staged(site)
    with home.account.acting():
        _receiver(site).forget()
        made_here = [os.path.relpath(each, home.folder) for each in homes.profiles(home.folder).values()]
        stores = [os.path.normpath(os.path.join(each, homes.STORE)) for each in made_here]
        moved_in = [each for each in record["names"] if not files.exists(os.path.join(staged, each), follow=False)]
        for each in dict.fromkeys((*moved_in, *stores)):
            for suffix in ("", *SIDECARS):
                install.set_aside(home.folder, kept, each + suffix)
        # They would keep the next attempt's newer ones from their place.
        for each in (name + suffix for name in record["provided"] for suffix in ("", *SIDECARS)):
            install.set_aside(selection.user_home_of(home), os.path.join(kept, USER_HOME), each)
        os.sync()
    strays = dict(record["strays"])
    for key in arrived_stores.keys_in(kept, home.account):
        if count := arrived_stores.count_after(home, os.path.join(kept, key), record["highest"].get(key, 0)):
            strays[f"{name}/{key}"] = count
    record = site.save_arrival({**record, "state": WITHDRAWN, "strays": strays})
    with home.account.acting():
        _receiver(site).clear()
    return record


def _await_a_slow_start(site: Site, since: float) -> None:
    """A Hermes that a command has launched cannot be found until it opens its store, and would then answer."""
    home, controls = site.home, site.settings.controls
    deadline = time.monotonic() + min(_LONGEST_START, site.settings.start_timeout)
    while controls.start_command and service_discovery.is_starting(home, [home.folder], since):
        if time.monotonic() > deadline:
            with suppress(StatedbError):  # what is left may be no Hermes
                Services(home, controls, command_homes=[home.folder]).stop()
            return
        time.sleep(0.2)


def _about_strays(site: Site, record: Arrival) -> list[str]:
    top = os.path.join(site.home.folder, homes.REBUILT)
    with site.home.account.acting():
        strays = {path: count for name, count in record["strays"].items() if files.may_exist(path := f"{top}/{name}")}
        kept = [name for name in files.names_in(top) if name.startswith("failed-move-")]
    lines = [f"The home as a failed start left it, with its secrets, is in {top}/{name}." for name in kept]
    for path, count in strays.items():
        amount = (
            "may have stored messages" if count == arrived_stores.UNKNOWN else f"stored {counted(count, 'messages')}"
        )
        lines.append(f"WARNING: Hermes {amount} on {site.request.move_to} before it failed. They are in {path}.")
        if record["state"] != WITHDRAWN:
            lines.append(arrived_stores.how_to_merge(path, site.request.move_to))
    return list(map(printable, lines))


def _told(site: Site, record: Arrival, old: Standing) -> list[str]:
    request = site.request
    return [
        f"Moved {old['home']} from {request.move_from} to {site.home.folder} on {request.move_to}.",
        *record["summary"],
        *old_paths.lines(site, old),
        *_about_strays(site, record),
    ]
