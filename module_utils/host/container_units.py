"""The systemd units that run containers. Such a unit may remove its containers on stop and recreate them on start."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from . import accounts, files, processes
from .containers import COMPOSE, Container
from .systemd import Manager, Status

_PROGRAMS = ("docker", "podman", "docker-compose", "podman-compose")
_NOTES = "/run/statedb"


def find(chosen: Sequence[Container]) -> dict[str, Status]:
    """Returns the unit that runs each container, by container id. A unit that only started its containers and exited is
    left out: they can be stopped directly, and stopping the unit would take down a whole compose project."""
    if not chosen:
        return {}
    clients = [each for each in processes.everything() if each.unit and _is_engine(each.argv[:2])]
    names = {each.unit.name for each in clients if each.unit and each.unit.uid is None}
    names.update(filter(None, (each.labels.get("PODMAN_SYSTEMD_UNIT") for each in chosen)))
    found = {}
    for status in Manager().show(sorted(name for name in names if name.endswith(".service"))):
        # A docker or podman client that runs under cron or sshd does not make that unit the container's owner.
        own = [each for each in clients if status.main_pid in (each.pid, each.parent)]
        for container in chosen:
            is_run = (_runs(each.argv, os.path.realpath(f"/proc/{each.pid}/cwd"), container) for each in own)
            if container.labels.get("PODMAN_SYSTEMD_UNIT") == status.unit.name or any(is_run):
                found[container.id] = status
    return found


def starting(chosen: Sequence[Container]) -> list[Status]:
    """Returns the units whose command starts one of the containers, such as `docker compose up -d` at a boot."""
    units = filter(runs_containers, Manager().installed("*.service")) if chosen else ()
    return [each for each in units if any(_runs(each.argv, each.working_folder or "/", one) for one in chosen)]


def starts(words: Sequence[str], folder: str, container: Container) -> bool:
    """Whether a command in these words, run in that folder, starts the container."""
    commands = (words[at:] for at, word in enumerate(words) if _is_engine([word]))
    return any(_runs(each, folder, container) for each in commands)


def runs_containers(status: Status) -> bool:
    return _is_engine(status.argv)


def note(status: Status, home: str) -> None:
    """Notes that the unit ran this home's containers. Once it has removed them, only the Hermes user's journal would
    say so. The note lasts until the next boot, when systemd starts what is enabled."""
    if accounts.is_root():
        with suppress(OSError):
            files.make_folder(_NOTES)
            files.create(_note_of(status, home)).close()


def is_noted(status: Status, home: str) -> bool:
    return os.path.exists(_note_of(status, home))


def _note_of(status: Status, home: str) -> str:
    return os.path.join(_NOTES, hashlib.sha256(os.fsencode(f"{status.unit.name}\0{home}")).hexdigest())


def _is_engine(words: Sequence[str]) -> bool:
    return any(os.path.basename(word) in _PROGRAMS for word in words)


def _runs(argv: Sequence[str], folder: str, container: Container) -> bool:
    words = [word.rpartition("=")[2] for word in argv[1:]]
    if "up" not in words:
        return ("run" in words or "start" in words) and container.name in words
    project = container.labels.get(COMPOSE + "project")
    if any(word.partition("=")[0] in ("-p", "--project-name") for word in argv):
        return project in words
    named = {os.path.realpath(os.path.join(folder, word)) for word in words if word.endswith((".yml", ".yaml"))}
    own = [container.labels.get(COMPOSE + "project.working_dir", "")]
    if named:
        own = container.labels.get(COMPOSE + "project.config_files", "").split(",")
    places = named or {folder, *words}
    return bool(project) and any(os.path.realpath(os.path.join(folder, each)) in places for each in own)
