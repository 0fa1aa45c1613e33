"""The new host's steps after a failure. Each can be done twice."""

from __future__ import annotations

import base64
import os
import time
from contextlib import suppress

from ...backups.offsite import selection
from ...catalog.offsite.formats import USER_HOME
from ...errors import StatedbError
from ...hermes import fence, homes, service_discovery
from ...hermes.services import Services
from ...host import files
from ...sqlitefile.pages import CONTENT, SIDECARS
from ...text import counted, printable
from .. import install
from . import arrival, arrived_stores, former_home, old_paths
from .formats import (
    HOME,
    RECEIVING,
    RELEASED,
    SERVING,
    SETTLED,
    WITHDRAWING,
    WITHDRAWN,
    Arrival,
    Standing,
    ToSend,
)
from .sending import Sender
from .site import MoveAnswer, Site

SENT_BACK = "sent-back"

_FAILED = "failed-move-"
_LONGEST_START = 30


def withdraw(site: Site, old: Standing | None) -> MoveAnswer:
    """Makes sure that Hermes does not run here and will not, unless it has been proved to serve."""
    record = arrival.record_of(site)
    is_the_same = bool(old and old["released"] and old["released"] == record["released"])
    if record["state"] in (SERVING, SETTLED):
        summary = told(site, record, old) if old and is_the_same else []
        return {"standing": arrival.standing(site, record), "summary": summary}
    if record["state"] == RECEIVING:
        # Only the host that has the last piece could have started on it.
        piece = arrival.standing(site, record)["piece"]
        record = site.save_arrival({**record, "state": WITHDRAWN, "released": piece or None, "problem": ""})
    elif record["state"] != WITHDRAWN:
        record = take_out(site, record)
    standing = arrival.standing(site, record)
    if old and old["state"] == RELEASED and old["released"] == record["released"]:
        came_with = {f"{_FAILED}{record['set_aside']}/{key}": highest for key, highest in record["highest"].items()}
        readable = (name for name, count in record["strays"].items() if count != arrived_stores.UNKNOWN)
        standing["to_merge"] = {name: came_with[name] for name in readable if name in came_with}
    summary = [*_how_to_give_up(site), *former_home.lines(site), *_about_strays(site, record)]
    return {"changed": True, "standing": standing, "summary": summary}


def send_back(site: Site, old: Standing, *, is_first: bool) -> MoveAnswer:
    top = os.path.join(site.home.folder, homes.REBUILT)
    paths = [os.path.join(top, name + suffix) for name in arrival.record_of(site)["strays"] for suffix in CONTENT]
    with site.home.account.acting():
        sender = Sender(site.path(SENT_BACK))
        if is_first:
            sources = [ToSend(name=f"{HOME}/{os.path.relpath(each, top)}", path=each, link=None) for each in paths]
            sender.begin(sources, old["piece"])
        piece = sender.next_piece(old["piece"])
    return {"piece": base64.b64encode(piece).decode(), "standing": Standing(is_whole=not sender.amounts[1])}


def forget_merged(site: Site, old: Standing) -> MoveAnswer:
    record = arrival.record_of(site)
    strays = {name: count for name, count in record["strays"].items() if name not in old["merged"]}
    return {"changed": True, "standing": arrival.standing(site, site.save_arrival({**record, "strays": strays}))}


def take_out(site: Site, record: Arrival) -> Arrival:
    """Takes what was moved in out of the home again, and keeps it: Hermes may have added to it."""
    home = site.home
    record = site.save_arrival({**record, "state": WITHDRAWING})
    _await_a_slow_start(site, record["started_at"])
    arrival.fence_and_stop(site)
    name = _FAILED + record["set_aside"]
    kept, staged = os.path.join(home.folder, homes.REBUILT, name), arrival.staged(site)
    with home.account.acting():
        arrival.receiver(site).forget()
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
        arrival.receiver(site).clear()
    return record


def told(site: Site, record: Arrival, old: Standing) -> list[str]:
    request = site.request
    return [
        f"Moved {old['home']} from {request.move_from} to {site.home.folder} on {request.move_to}.",
        *record["summary"],
        *former_home.lines(site),
        *old_paths.lines(site, old),
        *_about_strays(site, record),
    ]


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


def _how_to_give_up(site: Site) -> list[str]:
    """A home that has moved away keeps its fence: it still has the keys, and a boot would start a second gateway."""
    home, here, lines = site.home, site.request.move_to, []
    if fence.read(home) and not fence.moved_to(home):
        lift = fence.how_to_lift(home)
        lines.append(f"Hermes is kept from starting on {here}. To give up the move, run there: {lift}")
    with home.account.acting():
        arrived = list(filter(files.may_exist, arrival.roots(site).values()))
    if arrived:
        lines.append(f"What has arrived on {here}, with its secrets, waits for the next run in {', '.join(arrived)}.")
    return lines


def _about_strays(site: Site, record: Arrival) -> list[str]:
    top = os.path.join(site.home.folder, homes.REBUILT)
    with site.home.account.acting():
        strays = {path: count for name, count in record["strays"].items() if files.may_exist(path := f"{top}/{name}")}
        kept = [name for name in files.names_in(top) if name.startswith(_FAILED)]
    lines = [f"The home as a failed start left it, with its secrets, is in {top}/{name}." for name in kept]
    for path, count in strays.items():
        amount = (
            "may have stored messages" if count == arrived_stores.UNKNOWN else f"stored {counted(count, 'messages')}"
        )
        lines.append(f"WARNING: Hermes {amount} on {site.request.move_to} before it failed. They are in {path}.")
        if record["state"] != WITHDRAWN:
            lines.append(arrived_stores.how_to_merge(path, site.request.move_to))
    return list(map(printable, lines))
