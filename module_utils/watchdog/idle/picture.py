"""Makes the picture for the idle ticks, after a tick in which the jobs found all well and nothing new."""

from __future__ import annotations

import glob
import marshal
import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ...backups.increments import extend, take
from ...catalog.files import stamps
from ...catalog.increments import chains
from ...catalog.increments.chains import Chain
from ...catalog.points import points
from ...errors import StatedbError
from ...hermes import databases, fence, own_files
from ...hermes.store import Store
from ...host import files
from ...process.worker import PROGRAM
from ...recovery import locking
from ...sqlitefile.pages import CONTENT, open_regular
from .. import metrics, profiles
from ..config import FRESHNESS, HEAL, INCREMENT, WATCH, Config
from ..formats import State
from ..jobs import roster
from ..profiles import Profile
from . import tick, watching
from .formats import IdlePicture, Outline, TimedFile
from .watching import NotIdle, Users

# The jobs for which an idle tick can stand in.
_STOOD_IN_FOR = (WATCH, INCREMENT, HEAL)


def forget(config: Config) -> None:
    with suppress(OSError):  # on a disk that is read-only, an idle tick cannot note its time either
        files.remove(os.path.join(config.folder, tick.NAME))


def users_before(config: Config) -> Users | None:
    """Call this before the watch job runs. Only what it can have seen may go into the picture."""
    with suppress(StatedbError, OSError):
        return Users(time.time(), tick.users_of(watching.inodes(_parts(config, config.memory.read()))))
    return None


def leave(config: Config, users: Users | None) -> None:
    """`users` is given if the watch job has run in this tick. Without a picture, the next tick runs the engine."""
    with suppress(NotIdle, StatedbError, OSError):
        files.write(os.path.join(config.folder, tick.NAME), marshal.dumps(dict(_take(config, users))))


def _take(config: Config, users: Users | None) -> IdlePicture:
    now, state, schedule = time.time(), config.memory.read(), config.schedule
    parts = _parts(config, state)
    if state["problems"] or state["outbox"] or not parts or config.memory.is_in_refuge:
        raise NotIdle
    every = {job: seconds for job, seconds in schedule.every.items() if job in _STOOD_IN_FOR}
    every.update({HEAL: schedule.tick} if HEAL in every else {})
    seen_at = _last_look(parts, state, INCREMENT if INCREMENT in every else WATCH)
    exact = {path: tick.status(path) for each in parts for path in _sources(each.store)}
    watching.require_older(exact, seen_at)
    folders = {path: _of_folder(path) for each in parts if not each.database for path in _folders(each.store)}
    watching.require_older({path: each[0] for path, each in folders.items()}, seen_at)
    for each in parts:
        if not each.database:
            _add_backups(each.store, exact, folders)
        folders[each.store.path + "-shm"] = None, tick.outline(each.store.path + "-shm", with_names=False)
    exact.update({path: tick.status(path) for path in (config.path, os.path.join(config.folder, PROGRAM))})
    # The heartbeat and the metrics need the engine.
    is_heard = config.alerting.heartbeat_url or config.alerting.metrics_file
    watched = watching.of(config, parts, state, users) if users and not is_heard else None
    marks = {job: round(now // 0.01 / 100 + number / 1000, 3) for number, job in enumerate((tick.TICK, *every), 1)}
    if not watched:
        marks.pop(WATCH)
        del every[WATCH]
    others = (seconds for job, seconds in schedule.every.items() if job not in every and seconds)
    with ExitStack() as stack:
        saved = [(each.store, chain) for each in parts if (chain := _chain_of(each, state, stack))]
        timed = _mark_the_times(config, parts, saved, state, marks)
    for file in timed:
        exact.pop(file["path"], None)
    return IdlePicture(
        format=tick.FORMAT,
        uid=os.geteuid(),
        until=min(schedule.next_snapshot(now), *((now // each + 1) * each for each in (take.TRUST, *others))),
        longest_pause=2 * schedule.pace(FRESHNESS),
        every=every,
        files=exact,
        folders=folders,
        watched=watched,
        locks=[config.memory.lock("memory"), *(os.path.dirname(chain.folder) for _, chain in saved)],
        timed=timed,
    )


def _parts(config: Config, state: State) -> list[Profile]:
    return [each for profile in profiles.find(config) for each in (profile, *roster.remembered(profile, state))]


def _last_look(parts: Sequence[Profile], state: State, job: str) -> float:
    """Returns when the job last began. Every job must have had its turn, and none may have more to do."""
    now = time.time()
    for part in parts:
        notes, schedule = part.within(state)[0], part.config.schedule
        if notes.get("put_off") or "locked_since" in notes or fence.read(part.store) or locking.is_taken(part.store):
            raise NotIdle
        for name in part.every:
            record = notes["jobs"].get(name, {})
            started = record.get("started", 0)
            is_done = record.get("finished", 0) >= started and not record.get("failures")
            is_well = name not in _STOOD_IN_FOR or record.get("succeeded") == started or record.get("no_store")
            is_due = name != HEAL and schedule.period(name, started) != schedule.period(name, now)
            if is_due or not (is_done and is_well):
                raise NotIdle
    return min(part.within(state)[0]["jobs"][job]["started"] for part in parts)


def _sources(store: Store) -> list[str]:
    """Returns the files that the jobs save, and those that may become a database of Hermes'."""
    if store.is_files:
        return _own_files(store, folders=False)
    expected = [os.path.join(store.folder, name) for name in databases.HERMES_OWN if store.has_sessions]
    return [*(path + suffix for path in (store.path, store.named_path) for suffix in CONTENT), *expected]


def _folders(store: Store) -> set[str]:
    """Returns the folders in which a job would notice a new name."""
    with store.account.acting():
        boards = glob.glob(os.path.join(glob.escape(store.folder), "kanban", "boards", "*"))
    named = (*own_files.FOLDERS, "platforms", "gateway", "kanban", "kanban/boards", "profiles")
    usual = (store.folder, os.path.dirname(store.path), *(os.path.join(store.folder, each) for each in named))
    return {*usual, *boards, *_own_files(store, folders=True)}


def _own_files(store: Store, *, folders: bool) -> list[str]:
    with store.account.acting():
        known = stamps.read(store)
    found = known["files"].items() if known else ()
    return [os.path.join(store.folder, path) for path, (mode, *_) in found if stat.S_ISDIR(mode) == folders]


def _of_folder(path: str) -> tuple[object, Outline]:
    return tick.status(path), tick.outline(path)


def _add_backups(store: Store, exact: dict[str, object], folders: dict[str, tuple[object, Outline]]) -> None:
    """Those of the other databases lie among the store's."""
    top, kept = store.location.top, [*store.snapshot_folders, *store.incident_folders]
    above = [top, os.path.join(top, store.location.name)] if top else []
    with store.account.acting():
        folders.update({path: _of_folder(path) for path in (*above, *kept)})
        for folder, inner, names in (found for each in kept for found in os.walk(each)):
            folders.update({path: _of_folder(path) for path in (os.path.join(folder, name) for name in inner)})
            exact.update({path: tick.status(path) for path in (os.path.join(folder, name) for name in names)})


def _chain_of(part: Profile, state: State, stack: ExitStack) -> Chain | None:
    """Returns the chain that is up to date, locked. This looks at the backups after their picture was taken."""
    store, record = part.store, part.within(state)[0]["jobs"].get(INCREMENT, {})
    with store.account.acting():
        if INCREMENT not in part.every or ((record.get("no_store") or store.is_files) and not files.exists(store.path)):
            return None
    stack.enter_context(chains.writing(store, store.snapshots, 0))
    last = points(store, trusting=True).all[-1:]
    chain = last[0].chain if last and last[0].backup.is_intact else None
    with store.account.acting():
        if not (chain and chain.head and chain.head["stamp"] and chain.head["stamp"] == extend.stamp(store.path)):
            raise NotIdle
    return chain


def _mark_the_times(
    config: Config, parts: Sequence[Profile], saved: Sequence[tuple[Store, Chain]], seen: State, marks: dict[str, float]
) -> list[TimedFile]:
    """Gives each job's times one value of its own, by which their places in the files are then found."""
    timed = []
    for store, chain in saved:
        assert chain.head
        with store.account.acting():
            chain.save({**chain.head, "certain_until": marks[INCREMENT]})
            timed.append(_timed(chain.path(chains.HEAD), marks, store))
    with config.memory.edit() as state:
        if state["serial"] != seen["serial"]:
            raise NotIdle
        state["last_tick"] = marks[tick.TICK]
        for notes in (each.within(state)[0] for each in parts):
            for job in marks.keys() & notes["jobs"].keys():
                record = notes["jobs"][job]
                if record.get("succeeded") == record["started"]:
                    record["succeeded"] = marks[job]
                record["started"] = record["finished"] = marks[job]
            if WATCH in marks and "highest_id_at" in notes:
                notes["highest_id_at"] = marks[WATCH]
        if WATCH in marks:
            state["watched_at"] = marks[WATCH]
    if config.alerting.metrics_file:
        metrics.write(config, [each for each in parts if not each.database])
        timed.append(_timed(config.alerting.metrics_file, marks))
    memory = _timed(config.memory.path, marks)
    if memory["content"] != files.json_bytes(state):  # a job that was run by hand may have found something since
        raise NotIdle
    return [*timed, memory]


def _timed(path: str, marks: dict[str, float], store: Store | None = None) -> TimedFile:
    with open(open_regular(path), "rb") as file:
        content, mode = file.read(), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    places = {
        job: [each.start() for each in re.finditer(re.escape(b"%.3f" % at) + rb"\b", content)]
        for job, at in marks.items()
    }
    account = store.account if store and store.account.uid != os.getuid() else None
    as_user = (account.uid, account.gid, os.getgrouplist(account.name, account.gid)) if account else None
    return TimedFile(
        path=path, content=content, places={job: at for job, at in places.items() if at}, mode=mode, as_user=as_user
    )
