"""The watch job's part of the picture: all that it reads, so that an idle tick misses nothing that it would see."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...catalog.history import history
from ...health import probe
from ...hermes import gateway, signatures
from ...host import disk, files
from ...sqlitefile.pages import CONTENT, SIDECARS
from ..config import WATCH, Config
from ..formats import State
from ..jobs import journald, log_files, setbacks
from ..profiles import Profile
from . import tick
from .formats import WatchedParts


class NotIdle(Exception):
    """The next tick needs the engine."""


class Users(NamedTuple):
    """The processes that had the databases open, and their locks."""

    at: float
    lines: list[str]


def require_older(statuses: Mapping[str, object], moment: float) -> None:
    """Then a job that began at that moment has seen the files just as they are."""
    for each in statuses.values():
        if isinstance(each, list) and any(status[-1] > (moment - files.TIME_GRAIN) * 1e9 for status in each):
            raise NotIdle


def inodes(parts: Sequence[Profile]) -> set[int]:
    paths = (part.store.path + suffix for part in parts if not part.store.is_files for suffix in ("", *SIDECARS))
    return {status.st_ino for status in map(files.status_of, paths) if status}


def of(config: Config, parts: Sequence[Profile], state: State, users: Users) -> WatchedParts | None:
    """Returns None if the next watch needs the engine."""
    watched = WatchedParts(
        room={},
        least_inodes=disk.INODES_NEEDED,
        files={},
        outlines={},
        checksums=[],
        logs={},
        journal=journald.command(state.get("journal_cursor"), state["watched_at"]),
        phrases=[each.encode() for each in signatures.SIGNATURES],
        inodes=inodes(parts),
        users=users.lines,
    )
    with suppress(NotIdle):
        for part in (each for each in parts if not each.store.is_files):
            _add_database(watched, part, state)
            if not part.database:
                _add_profile(watched, part, state)
        if state["watched_at"] >= users.at and tick.users_of(watched["inodes"]) == users.lines:
            return watched
    return None


def _add_database(watched: WatchedParts, part: Profile, state: State) -> None:
    store, notes = part.store, part.within(state)[0]
    require_older({each: tick.status(store.path + each) for each in CONTENT}, notes["jobs"][WATCH]["started"])
    asked = [history(store), setbacks.last_look(notes)]
    with store.account.acting():
        if not files.size(store.path):
            return
        read = {store.path + each: [(0, size)] for each in CONTENT[1:] if (size := files.size(store.path + each))}
        read[store.path] = probe.quick_extents(store.path, asked)
        if not read[store.path]:
            raise NotIdle
        watched["checksums"] += [(path, extents, tick.checksum(path, extents)) for path, extents in read.items()]
    folder = os.path.dirname(store.path)
    watched["room"][folder] = max(part.reserve(), disk.RESERVE)
    watched["outlines"].update({str(each): tick.outline(str(each), with_names=False) for each in Path(folder).parents})


def _add_profile(watched: WatchedParts, profile: Profile, state: State) -> None:
    store, notes = profile.store, profile.within(state)[0]
    of_the_gateway = {path: tick.status(path) for path in gateway.files_of(store)}
    # A gateway that is still starting is judged anew as time passes.
    require_older(of_the_gateway, notes["jobs"][WATCH]["started"] - gateway.LONGEST_START)
    watched["files"].update(of_the_gateway)
    logs = os.path.join(store.folder, signatures.LOG_FOLDER)
    watched["outlines"][logs] = tick.outline(logs)
    with store.account.acting():
        unread = log_files.unread(store.folder, notes.get("logs", {}))
        # The end of what has been read shows whether it is still the same log.
        ends = {path: [(max(0, start - 256), min(start, 256))] for path, start in unread.items()}
        watched["checksums"] += [(path, extents, tick.checksum(path, extents)) for path, extents in ends.items()]
    watched["logs"].update(unread)
