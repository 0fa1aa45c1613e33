"""The old host's steps. They write nothing into the home, and each can be done twice."""

from __future__ import annotations

import base64
import os
import signal
import time
from collections.abc import Iterable, Iterator

from ... import findings, progress
from ...backups.offsite import outside
from ...errors import NoSpace, StatedbError
from ...health import probe
from ...hermes import fence, homes, service_discovery
from ...hermes.services import Services
from ...hermes.store import Store
from ...host import capture, disk, files, freezer, holders
from ...next_step import step
from ...quantities import size_text
from ...recovery import locking, plan, store_probe
from ...recovery.cutover import verification
from ...text import counted, printable
from .. import services
from . import contents, old_paths
from .formats import (
    BACKUPS,
    COPYING,
    FORMAT,
    HOME,
    MERGING,
    MOVED,
    NAMED,
    RELEASED,
    RESUMING,
    SERVING,
    SETTLED,
    STOPPED,
    STOPPING,
    WITHDRAWN,
    Departure,
    Standing,
)
from .receiving import Receiver
from .sending import Sender
from .site import MoveAnswer, Site

HANDED_OVER = (RELEASED, RESUMING, MERGING, MOVED)
RETURNED = "returned"

_SENT = "sent"


def survey(site: Site) -> MoveAnswer:
    """Changes nothing."""
    home, record, to = site.home, record_of(site), site.request.move_to
    standing = _standing(site, record)
    standing["mentions"] = old_paths.find(site)
    if record["state"] in HANDED_OVER:
        if record["to"] != to:
            raise StatedbError(
                printable(f"{home.folder} was handed over to {record['to']}, and not to {to}."),
                step("Run this again with {options}.", move_to=record["to"]),
                code="home_moved",
            )
        fence.gaps(_startable(site, record))
        said = "has moved" if record["state"] == MOVED else "is being moved"
        return {"standing": standing, "summary": [f"{home.folder} {said} to {to}; what is left will be done"]}
    if record["state"] != COPYING:
        # Hermes may be down, so nothing must keep the run from either moving it or starting it again.
        fence.gaps(_startable(site, record))
        summary = [f"Hermes was stopped to move {home.folder}; what is left will be done"]
        return {"standing": standing, "summary": summary}
    if refusal := fence.refusal(home):
        raise refusal
    _require_fit(site)
    running = _stoppable(site)
    gaps = fence.gaps(_startable(site, record))
    found = contents.of(site)
    with home.account.acting():
        standing["sizes"] = sizes = found.sizes()
        copies = contents.copies_folder(site)
        try:
            disk.require(copies, 0 if os.path.isdir(copies) else found.size_of_databases(), "a copy of the databases")
        except NoSpace as error:
            raise NoSpace(error.cause, step("A folder on another disk can take it: set {work_dir}.")) from None
    standing["serving"] = [each.store.profile for each in running]
    standing["gateways"] = [each.store.profile for each in running if each.has_gateway]
    names = sorted({name for each in running for name in each.names})
    return {
        "standing": standing,
        "summary": [
            f"Plan: move {home.folder}, of {home.account.name}, to {to}",
            f"copy {size_text(sizes[HOME])} of the home and {size_text(sizes[BACKUPS] + sizes[NAMED])} of backups",
            f"then stop Hermes for good ({', '.join(names)})" if names else "no service of Hermes runs here",
            *(f"WARNING: {one} is ended, and stays so if the move fails" for each in running for one in each.foreign),
            *(f"not moved: {each}" for each in found.left_out),
            *(f"WARNING: {each}" for each in gaps),
        ],
    }


def begin(site: Site, new: Standing) -> MoveAnswer:
    """Begins a round of copying. The round after the stop was begun by the stop itself."""
    record = record_of(site)
    with site.home.account.acting():
        is_begun = record["state"] == STOPPED and Sender(site.path(_SENT)).can_go_on(new["piece"])
    if not is_begun:
        _require_state(site, record, COPYING, STOPPING, STOPPED)
        _list(site, record, new, is_last=False)
    return send(site, new)


def send(site: Site, new: Standing) -> MoveAnswer:
    _require_state(site, record_of(site), COPYING, STOPPING, STOPPED)
    with site.home.account.acting():
        sender = Sender(site.path(_SENT))
        piece = sender.next_piece(new["piece"])
    size, waiting = sender.amounts
    return {
        "piece": base64.b64encode(piece).decode(),
        "progress_text": f"{size_text(size)} sent, {counted(waiting, 'files')} to go",
        "standing": Standing(is_whole=not waiting),
    }


def stop(site: Site, new: Standing) -> MoveAnswer:
    record = _require_state(site, record_of(site), COPYING, STOPPING, STOPPED)
    with site.alone():
        running = _stoppable(site)
        # What an earlier run has stopped is still to be started again, if it comes to that.
        noted = {**{each.store.folder: each.as_dict() for each in running}, **record["services"]}
        record = site.save_departure({**record, "state": STOPPING, "to": site.request.move_to, "services": noted})
        startable = _startable(site, record)
        barred = fence.put_up(site.home, startable, f"a move to {record['to']}")
        progress.report("stopping Hermes")
        began = time.monotonic()
        if site.settings.end_foreign_holders:
            freezer.send({each.process.pid for one in running for each in one.foreign}, signal.SIGTERM)
        services.stop(site.home, site.settings.controls)
        quiet_at = time.monotonic()
        record = _list(site, {**record, "state": STOPPED}, new, is_last=True)
    return {
        "changed": True,
        "standing": _standing(site, record),
        "summary": [f"Kept from starting on {site.request.move_from}: {', '.join(barred)}."] if barred else [],
        "stop_seconds": quiet_at - began if running else 0,
        "quiet_for": time.monotonic() - quiet_at,
    }


def release(site: Site, new: Standing) -> MoveAnswer:
    """From here on, this host serves again only once the new one has said that it does not, and will not."""
    home, record = site.home, _require_state(site, record_of(site), STOPPED, RELEASED)
    if record["state"] == STOPPED:
        stores = [each.path for each in site.stores()]
        with home.account.acting():
            has_all = (
                record["seen"] is not None and new["is_whole"] and Sender(site.path(_SENT)).has_sent_all(new["piece"])
            )
            changed = changed_since_the_stop(record, stores)
        if not has_all:
            raise StatedbError(
                f"{record['to']} does not have the last changes. Run this again.", code="move_unfinished"
            )
        users = [holder for each in _running(site) for holder in (*each.names, *map(str, each.foreign))]
        if changed or users:
            cause = f"{users[0]} runs again" if users else f"{changed[0]} has changed"
            raise StatedbError(
                printable(f"{cause} after the stop. Find out what starts or writes it, then run this again."),
                code="foreign_holder",
            )
        record = site.save_departure({**record, "state": RELEASED, "released": new["piece"]})
    return {"changed": True, "standing": _standing(site, record)}


def finish(site: Site, new: Standing) -> MoveAnswer:
    home, record = site.home, _require_state(site, record_of(site), RELEASED, MOVED)
    if new["state"] not in (SERVING, SETTLED) or new["released"] != record["released"]:
        raise StatedbError(f"{record['to']} does not serve this home. Run this again.", code="move_unfinished")
    is_new = record["state"] != MOVED
    fence.mark_moved(home, record["to"])
    _tidy(site)
    record = site.save_departure({**record, "state": MOVED})
    lines = [
        f"The old home is left as it was, in {home.folder} on {site.request.move_from}, and still has the secrets. "
        "Hermes cannot start there, also after a reboot.",
        "To move back, run the move with the two names swapped. To use the old home as it is instead, first stop "
        f"Hermes on {record['to']} for good, then run: {fence.how_to_lift(home)}",
        *(f"Not moved: {each}" for each in record["left_out"]),
        *(f"WARNING: {each}" for each in fence.gaps(_startable(site, record))),
    ]
    return {"changed": is_new, "standing": _standing(site, record), "summary": lines}


def resume(site: Site, new: Standing | None) -> MoveAnswer:
    """Lets Hermes serve here again. `new` is None if the new host has not answered."""
    home, record, here = site.home, record_of(site), site.request.move_from
    if record["state"] == COPYING:
        with home.account.acting():
            outside.remove_tree(contents.copies_folder(site))
        return {"standing": _standing(site, record), "summary": [f"Hermes on {here} was not stopped."]}
    has_withdrawn = new and new["state"] == WITHDRAWN and new["released"] == record["released"]
    if record["state"] == MOVED or (record["state"] == RELEASED and not has_withdrawn):
        raise StatedbError(
            f"Hermes stays stopped on {here}, since it may run on {record['to']}. Run this again once that host "
            f"answers. If it is off for good, run this on {here}, and start Hermes there: "
            f"`{fence.how_to_lift(home)}`.",
            code="move_unfinished",
        )
    record = site.save_departure({**record, "state": RESUMING})
    fence.lift(home)
    stopped = list(_recorded(site, record))
    problems = [_start(each) for each in stopped]
    troubles = [verification.verify(each, site.settings, problem) for each, problem in zip(stopped, problems)]
    with home.account.acting():
        outside.remove_tree(contents.copies_folder(site))
    record = site.save_departure({**record, "state": COPYING, "services": {}, "released": None})
    for trouble in filter(None, troubles):
        raise StatedbError(
            f"Hermes does not serve on {here} either: {trouble.message}. Its home is as it was, and nothing of the "
            "move keeps it from starting. See its log, and start it there.",
            code="start_failed",
        )
    said = f"Hermes serves again on {here}." if stopped else f"Hermes did not run on {here}, and can be started again."
    return {"changed": True, "standing": _standing(site, record), "summary": [said]}


def take_back(site: Site, piece: bytes) -> MoveAnswer:
    """Receives the stores in which the new host has put messages before it failed."""
    folder = site.path(RETURNED)
    with site.home.account.acting():
        receiver = Receiver(folder + ".json", {HOME: folder})
        receiver.apply(piece)
    return {"changed": True, "standing": Standing(piece=receiver.piece, is_whole=receiver.is_whole)}


def changed_since_the_stop(record: Departure, also: Iterable[str] = ()) -> list[str]:
    """Returns the files of those databases, and of the ones that were sent. A mere reader makes an empty WAL."""
    seen = record["seen"] or {}
    paths = {*also, *(path.removesuffix("-wal").removesuffix("-journal") for path in seen)}
    now = {name: mark for path in paths for name, mark in capture.fingerprints(path).items()}
    was, now = ({os.path.realpath(name): mark for name, mark in each.items() if mark[1]} for each in (seen, now))
    return sorted(name for name in {*was, *now} if was.get(name) != now.get(name))


def record_of(site: Site) -> Departure:
    """Whoever has lifted the fence by hand has ended the move."""
    found = site.read(Departure)
    if found and (found["state"] in (COPYING, STOPPING, RESUMING, MERGING) or fence.read(site.home)):
        return found
    to = site.request.move_to
    return Departure(format=FORMAT, state=COPYING, to=to, services={}, released=None, seen=None, names=[], left_out=[])


def _require_state(site: Site, record: Departure, *states: str) -> Departure:
    if record["state"] not in states:
        cause = f"Another run has taken the move of {site.home.folder} to the state {record['state']}."
        raise StatedbError(f"{cause} Run this again.", code="other_run")
    return record


def _standing(site: Site, record: Departure) -> Standing:
    profiles = {homes.split_profile(folder)[1]: each for folder, each in record["services"].items()}
    gateways = [name for name, each in profiles.items() if each.get("has_gateway")]
    return {**site.standing(record["state"], record["released"]), "serving": list(profiles), "gateways": gateways}


def _list(site: Site, record: Departure, new: Standing, *, is_last: bool) -> Departure:
    progress.report("looking for changes")
    found = contents.of(site)
    with site.home.account.acting():
        seen = found.fingerprints() if is_last else None
        sources = contents.sources(found, contents.copies_folder(site), is_last=is_last)
        Sender(site.path(_SENT)).begin(sources, new["piece"])
    return site.save_departure({**record, "seen": seen, "names": found.names, "left_out": found.left_out})


def _require_fit(site: Site) -> None:
    with site.home.account.acting():
        if homes.hides_profiles(site.home.folder):
            cause = f"The profiles in {site.home.folder} cannot be listed."
            raise StatedbError(f"{cause} Give {site.home.account.name} access to them.", code="permission_denied")
    for store in filter(store_probe.ever_had_a_store, site.stores()):
        if who := locking.owner(store):
            raise StatedbError(f"A recovery is at work on {store.path} ({who}). Wait for it.", code="other_run")
        result = store_probe.examine(store, probe.QUICK, site.settings.controls, dry_run=True)
        if result["verdict"] != findings.HEALTHY:
            raise StatedbError(
                f"{store.path} is not fit to be moved ({result['verdict']}): {result['findings'][0]['message']}.",
                step("Run {recover} first."),
                code="recover_first",
            )


def _scans(site: Site) -> Iterator[tuple[Store, holders.Scan]]:
    return ((store, holders.scan(store.path)) for store in site.stores())


def _running(site: Site) -> list[Services]:
    found = (service_discovery.running(store, site.settings.controls, scan) for store, scan in _scans(site))
    return [each for each in found if each or each.foreign]


def _stoppable(site: Site) -> list[Services]:
    found = []
    for store, scan in _scans(site):
        running = service_discovery.running(store, site.settings.controls, scan)
        if scan.stale:
            cause = f"{scan.stale[0]} holds deleted files of {store.path}, which a stop would lose."
            raise StatedbError(cause, step("Run {recover} first."), code="recover_first")
        for refusal in (*plan.stop_refusals(running, scan, site.settings), *plan.bystanders(running, [store.path])):
            raise refusal
        found += [running] if running or running.foreign else []
    return found


def _recorded(site: Site, record: Departure) -> Iterator[Services]:
    for store in site.stores():
        if store.folder in record["services"]:
            found = service_discovery.recorded(store, site.settings.controls, record["services"][store.folder])
            yield from [found] if found or found.gone else []


def _startable(site: Site, record: Departure) -> list[Services]:
    """A unit that is stopped may still start at a boot."""
    return [*_running(site), *_recorded(site, record), *services.existing(site.home, site.settings.controls)]


def _start(stopped: Services) -> str | None:
    try:
        stopped.start()
    except StatedbError as error:
        return str(error)
    return None


def _tidy(site: Site) -> None:
    with site.home.account.acting():
        for folder in (contents.copies_folder(site), site.path(_SENT)):
            outside.remove_tree(folder)
        files.sync(site.path())
