"""Finds a store's gateway, on the host or in a container, and checks that it really uses the store."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypedDict, cast

from ..errors import Unreadable
from ..host import files, holders, processes
from ..sqlitefile.pages import open_regular
from . import homes, launches, logs, signatures
from .store import Store

_PID_FILE, _STATE_FILE = "gateway.pid", "gateway_state.json"
# After this many seconds a gateway has opened its store, even if it is still waiting for a chat platform.
LONGEST_START = 120
_LOG_READ = 16 << 20


class _Written(TypedDict, total=False):
    """What a gateway writes of itself. The Hermes user can put anything in those files."""

    pid: object
    start_time: object
    gateway_state: object
    session_store: object
    served_profiles: list[object]


class Gateway(NamedTuple):
    process: processes.Process
    folder: str  # the gateway's own profile. It opens the stores of other profiles only when it first needs them.
    state: _Written  # gateway_state.json, or empty if another process wrote that file

    @property
    def has_started(self) -> bool:
        age = time.time() - processes.started_at(self.process)
        return self.state.get("gateway_state", "starting") != "starting" or age > LONGEST_START

    @property
    def store_status(self) -> str | None:
        said = self.state.get("session_store")
        return said.get("status") if isinstance(said, dict) else None

    @property
    def is_leaving(self) -> bool:
        return self.state.get("gateway_state") in ("draining", "stopping", "stopped")


def find(store: Store, scan: holders.Scan) -> Gateway | None:
    """Returns the store's gateway. It need not be a holder: a gateway that could not open its store keeps running."""
    root = homes.split_profile(store.folder)[0]
    shared = _read(store, root, _STATE_FILE).get("served_profiles")
    folders = [store.folder, root] if isinstance(shared, list) and store.profile in shared else [store.folder]
    for folder in dict.fromkeys(folders):
        for process in _named_in(store, folder):
            if _serves(process, store, folder, scan):
                state = _read(store, folder, _STATE_FILE)
                # In a container, a new gateway can have the pid of the previous one.
                is_own = state.get("pid") == process.own_pid and state.get("start_time") in (None, process.born)
                return Gateway(process, folder, state if is_own else {})
    return None


def files_of(store: Store) -> list[str]:
    """Returns the files by which `find` knows the gateway."""
    folders = dict.fromkeys((store.folder, homes.split_profile(store.folder)[0]))
    return [os.path.join(each, name) for each in folders for name in (_PID_FILE, _STATE_FILE, launches.GATEWAY_LOCK)]


def why_without_store(gateway: Gateway, store: Store, scan: holders.Scan) -> str | None:
    """Returns evidence that the gateway stores nothing. Open descriptors prove little: a failed open can leak them."""
    process, is_own = gateway.process, gateway.folder == store.folder
    held = {handle.file for holder in scan.holders if holder.process.pid == process.pid for handle in holder.handles}
    status = gateway.store_status
    # The gateway reports the worst status among the stores of all its profiles.
    serves_others = len(gateway.state.get("served_profiles") or ()) > 1
    if status in ("unavailable", "retrying") and not (serves_others and held):
        return f"it reports its store as {status}"
    # Later Hermes releases close the store of a parked profile.
    if not is_own or status == "ok":
        return None
    if not held and process.open_files():
        return "it does not have the store open"
    if held == {os.path.basename(store.path)} and _is_in_wal_mode(store):
        return "it has the file open, but not its WAL"
    return complaint(gateway, store)


def complaint(gateway: Gateway, store: Store) -> str | None:
    """Returns the log's evidence, which counts even during startup. Later releases retry, and then report "ok"."""
    if gateway.folder != store.folder or gateway.store_status == "ok":
        return None
    is_logged = _has_logged_no_store(store, int(processes.started_at(gateway.process)))
    return "it logged that it could not open the store" if is_logged else None


def _named_in(store: Store, folder: str) -> Iterator[processes.Process]:
    """Yields the processes that the gateway's files name. Those hold in-container pids; /proc/locks has the host's."""
    named = [_read(store, folder, name).get("pid") for name in (_PID_FILE, launches.GATEWAY_LOCK)]
    lock = holders.identity(os.path.join(folder, launches.GATEWAY_LOCK))
    locking = [pid for _, pid, file in holders.lock_table() if file[1] == lock[1]] if lock else []
    for pid in dict.fromkeys(each for each in (*locking, *named) if isinstance(each, int)):
        process = processes.describe(pid)
        if process and process.own_pid in named:
            yield process


def _serves(process: processes.Process, store: Store, folder: str, scan: holders.Scan) -> bool:
    """Confirms the process. A pid file is no proof: it outlives a crash, is copied, and the Hermes user can edit it."""
    is_theirs, lock = process.uid == store.account.uid, holders.identity(os.path.join(folder, launches.GATEWAY_LOCK))
    holds = any(holder.process.pid == process.pid for holder in scan.holders)
    if lock and (is_theirs or holds) and lock in map(holders.identity, process.open_files().values()):
        return True
    if not launches.is_service(process):
        return False
    return holds or (is_theirs and launches.folder_of(process, store.account.home) == folder)


def _read(store: Store, folder: str, name: str) -> _Written:
    with store.account.acting():
        return cast(_Written, files.read_json(os.path.join(folder, name)))


def _is_in_wal_mode(store: Store) -> bool:
    with store.account.acting(), suppress(OSError, Unreadable), open(open_regular(store.path), "rb") as file:
        return file.read(20)[18:] == b"\2\2"
    return False


def _has_logged_no_store(store: Store, since: float) -> bool:
    path = os.path.join(store.folder, signatures.LOG_FOLDER, signatures.ERROR_LOG)
    with store.account.acting(), suppress(OSError, Unreadable), open(open_regular(path), "rb") as file:
        # A plain search first: matching every signature costs a hundred times as much.
        if signatures.NO_STORE.encode() in file.read(_LOG_READ):
            return signatures.NO_STORE in logs.first_times(store.folder, since)
    return False
