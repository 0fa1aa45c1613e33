"""Hermes in a container, with its home on a volume."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..host import accounts, containers, holders, processes, routes
from ..host.containers import Container
from ..host.mounts import is_within
from ..host.processes import Process
from ..host.systemd import Manager
from . import homes, launches, places

_IMAGE_HOME, _IMAGE_UID = "/opt/data", 10000
_IMAGE_PYTHONS = (
    "/opt/hermes/.venv/bin/python",
    "/opt/hermes/bin/python",
    "/usr/local/bin/python3",
    "/usr/bin/python3",
)
_USUAL_VOLUMES = ("/var/lib/docker/volumes/*/_data", "/var/lib/containers/storage/volumes/*/_data")


class Installation(NamedTuple):
    container: Container
    folder: str  # on the host
    account: accounts.Account | None  # None if Hermes runs as root, or its user is unknown
    processes: list[Process]  # Hermes' processes. The container can be running without any.

    @property
    def root(self) -> str:
        return homes.split_profile(self.folder)[0]

    @property
    def is_hermes(self) -> bool:
        """False for another container that mounts the home too, such as a backup's."""
        return bool(self.processes) or self.runs_gateway or "HERMES_HOME" in self.container.environment

    @property
    def runs_gateway(self) -> bool:
        """True if starting the container starts the gateway for `folder`."""
        command = " ".join(self.container.arguments)
        return bool(re.search(r"(?<!\S)gateway(?: run\b|$)", command)) and not re.search(r"(-p|--profile)[ =]", command)

    def interpreters(self) -> Iterator[str]:
        programs = (os.path.normpath(each.argv[0]) for each in self.processes)
        own = (each for each in programs if os.path.isabs(each) and not self.container.host_path(each))
        for python in dict.fromkeys((*(f"{os.path.dirname(each)}/python3" for each in own), *_IMAGE_PYTHONS)):
            yield f"{self.container.engine}:{self.container.image}:{python}"


def may_use(root: str) -> bool:
    """True if a running container seems to use this home. This is much faster than asking Docker or podman."""
    home = holders.identity(root)
    for process in _inside():
        environment = process.environment()
        inner = (environment.get("HERMES_HOME", _IMAGE_HOME), os.path.join(environment.get("HOME", "/"), ".hermes"))
        if any(holders.identity(f"/proc/{process.pid}/root{homes.split_profile(each)[0]}") == home for each in inner):
            return True
    return False


def find(*, empty_too: bool = False, about: Sequence[str] = ()) -> list[Installation]:
    """Returns the installations, running ones first. Skips a stopped container whose home a native Hermes now uses.
    With `empty_too`, the home need not exist yet. A slow engine is waited for only if there are signs of Hermes in a
    container: for one of the homes that the caller asks `about`, or else anywhere on the host."""
    known = containers.everything(is_search=True)
    if containers.searches.passed_over and _has_signs(about) and containers.insist():
        known = containers.everything(is_search=True)
    inside = [each for each in _inside() if launches.runs_hermes(each.argv)] if known else []
    newest_first = sorted(known, key=lambda each: each.started_at, reverse=True)
    found = (_installation(each, [one for one in inside if _is_in(one, each)], empty_too) for each in newest_first)
    kept = [each for each in found if each and (each.container.running or not _is_leftover(each))]
    if not kept and containers.searches.failing and _is_running(about):
        containers.searches.unanswered.update(containers.searches.failing)
    return sorted(kept, key=lambda each: (not each.processes, not each.container.running, not each.is_hermes))


def serving(folder: str) -> Installation | None:
    root = homes.split_profile(folder)[0]
    return next((each for each in find(about=[root]) if each.root == root and each.is_hermes), None)


def has_home(container: Container, root: str) -> bool:
    installation = _installation(container, [], empty_too=True)
    return bool(installation and installation.root == root)


def was_used(volume: str) -> bool:
    marks = ("gateway_state.json", homes.SNAPSHOTS, homes.INCIDENTS)
    return any(os.path.exists(os.path.join(volume, name)) for name in marks) or places.was_home(volume)


def _has_signs(about: Sequence[str]) -> bool:
    """True if the files or the processes suggest a container. Neither takes an engine."""
    if about:
        owners = (accounts.by_uid(os.stat(each).st_uid) for each in about if os.path.isdir(each))
        on_disk = any(map(containers.is_on_a_volume, about)) or not all(each.has_entry for each in owners)
    else:
        volumes = (each for pattern in _USUAL_VOLUMES for each in glob.glob(pattern))
        on_disk = any(was_used(each) or os.path.exists(os.path.join(each, homes.STORE)) for each in volumes)
    return on_disk or _is_running(about)


def _is_running(about: Sequence[str]) -> bool:
    if about:
        return any(may_use(each) for each in about if os.path.isdir(each))
    # A rootless container is in its user's slice, and no engine of root's would list it.
    roots = (each for each in _inside() if not (each.unit and each.unit.uid))
    return any(launches.runs_hermes(each.argv) for each in roots)


def _is_in(process: Process, container: Container) -> bool:
    """A user can name a cgroup of their own after any container, but cannot enter its mount namespace."""
    if process.container != container.id or not container.pid:
        return False
    return holders.identity(f"/proc/{process.pid}/ns/mnt") == holders.identity(f"/proc/{container.pid}/ns/mnt")


def _inside() -> list[Process]:
    return [each for each in processes.everything() if each.container] if containers.engines() else []


def _installation(container: Container, running: list[Process], empty_too: bool) -> Installation | None:
    """Trusts only the container's own settings. Anyone inside it can start a process with another environment."""
    environment = container.environment
    if "HERMES_HOME" in environment:
        inner = [environment["HERMES_HOME"]]
    else:
        inner = [_IMAGE_HOME, os.path.join(environment.get("HOME", "/root"), ".hermes")]
        inner += [each for each in container.mounts if each.endswith("/.hermes")]
    folder = next(filter(None, map(container.host_path, inner)), None)
    if folder and _is_redirected(container, folder):
        return None
    if folder and homes.is_home(folder):
        return Installation(container, folder, _account(container, running, os.stat(folder)), running)
    # A volume that was made anew is root's until the container first starts.
    if folder and not empty_too and os.path.isdir(folder) and (keeper := places.keeper(folder)):
        return Installation(container, folder, _account(container, running, os.stat(folder)) or keeper, running)
    if not (folder and empty_too and "HERMES_HOME" in environment):
        return None
    # The official image's entry point would give the home to this user at its first start.
    usual = accounts.by_uid(_IMAGE_UID)._replace(gid=_IMAGE_UID) if inner == [_IMAGE_HOME] else None
    owner = os.stat(folder if os.path.isdir(folder) else "/")
    return Installation(container, folder, _account(container, running, owner) or usual, running)


def _is_redirected(container: Container, folder: str) -> bool:
    """True if a user's link in the source of the mount leads to a folder that is neither that user's nor Hermes'."""
    declared = _declared(container)
    inner = declared[0] if declared else _IMAGE_UID
    owner = os.stat(folder).st_uid if os.path.isdir(folder) else None
    if owner in (inner, processes.on_host(container.pid, inner, "uid")):
        return False
    ways = (each for each in map(routes.to, container.mounts.values()) if is_within(folder, each.end))
    layers = {link.uid for each in ways for link in each.links}
    return not all(uid == owner or accounts.by_uid(uid).may_make(folder) for uid in layers)


def _account(container: Container, running: list[Process], home: os.stat_result) -> accounts.Account | None:
    """Returns Hermes' account with the host's ids, which differ from the container's under userns-remap."""
    inner_root = processes.on_host(container.pid, 0, "uid")
    ids = [(each.uid, each.gid) for each in running if each.uid != inner_root]
    declared = _declared(container)
    if declared and container.running:
        uid, gid = declared
        ids.append((processes.on_host(container.pid, uid, "uid"), processes.on_host(container.pid, gid, "gid")))
    # The image's entry point makes Hermes' user the owner of the home.
    if home.st_uid:
        ids.append((home.st_uid, home.st_gid))
    if declared:
        ids.append(declared)
    return accounts.by_uid(ids[0][0])._replace(gid=ids[0][1]) if ids else None


def _declared(container: Container) -> tuple[int, int] | None:
    environment, (uid, _, gid) = container.environment, container.user.partition(":")
    uid = environment.get("HERMES_UID") or environment.get("PUID") or uid
    gid = environment.get("HERMES_GID") or environment.get("PGID") or gid
    return (int(uid), int(gid if gid.isdecimal() else uid)) if uid.isdecimal() and int(uid) else None


def _is_leftover(stopped: Installation) -> bool:
    """True if a native Hermes has used the home since the container stopped. That never happens on a named volume."""
    root = stopped.root
    if containers.is_on_a_volume(root) or not homes.is_home(root):
        return False
    owner, declared = accounts.by_uid(os.stat(root).st_uid), _declared(stopped.container)
    if not owner.has_entry:
        return False
    # A start of the container would have changed the owner.
    if owner.uid != (declared[0] if declared else _IMAGE_UID):
        return True
    installs = (os.path.join(root, "hermes-agent"), os.path.join(owner.home, ".local", "bin", "hermes"))
    units = (each for manager in (Manager(), Manager(owner)) for each in manager.installed(homes.UNIT_PATTERN))
    used = [launches.folder_of(each, owner.home) for each in launches.on_host() if each.uid == owner.uid]
    for unit in units:
        if launches.runs_hermes(unit.argv) and os.path.basename(unit.argv[0]) not in containers.ENGINES:
            used.append(launches.served_by(unit.argv, unit.environment, owner.home))
    return any(map(os.path.exists, installs)) or root in (homes.split_profile(each)[0] for each in used)
