"""Which Hermes is installed right now, and as whom the operator's commands run."""

from __future__ import annotations

import fnmatch
import os
from contextlib import suppress
from typing import NamedTuple

from ...errors import StatedbError
from ...hermes import homes, in_container, installed, launches
from ...hermes.formats import Release
from ...hermes.services import Services
from ...hermes.store import Store, programs_of
from ...host import accounts, container_units, containers
from ...host.processes import Process


class Install(NamedTuple):
    python: str
    release: Release

    def on(self, store: Store) -> Store:
        return store.given(store.wanted._replace(python=self.python))


def is_in_a_container(root: Store, running: Services) -> bool:
    """Root runs the commands then, so no word of a journal counts. A command that was cut off may have left none."""
    by_unit = any(map(container_units.runs_containers, running.units))
    return bool(running.containers or by_unit or root.installation or containers.is_on_a_volume(root.folder))


def present(root: Store) -> Install | None:
    python = root.runtime.hermes_python
    if not python:
        return None
    release = root.runtime.call(installed.release)
    # Two images can have the same Hermes.
    return Install(python, {**release, "build": python} if containers.IN_IMAGE.fullmatch(python) else release)


def after_a_command(root: Store, earlier: str, running: Services) -> Install | None:
    """The command may have replaced the interpreter, the unit or the container. An image never changes, so the earlier
    one says nothing. A unit names the program that will really run."""
    if containers.IN_IMAGE.fullmatch(earlier):
        found = in_container.serving(root.folder)
        candidates: list[str | None] = list(found.interpreters()) if found else []
    elif root.wanted.python:
        candidates = [root.wanted.python]
    elif any(fnmatch.fnmatchcase(each.unit.name, homes.UNIT_PATTERN) for each in running.units):
        candidates = [None, earlier]
    else:
        candidates = [earlier]
    for python in candidates:
        with suppress(StatedbError, OSError):
            if install := present(root.given(root.wanted._replace(python=python, last_python=None))):
                return install
    return None


def is_made_at_the_start(root: Store, running: Services) -> bool:
    """Whether a unit makes the container anew each time, so that nothing shows its image while it is stopped."""
    return bool(running.units) and not in_container.serving(root.folder)


def programs(python: str) -> str | None:
    return None if containers.IN_IMAGE.fullmatch(python) else os.path.dirname(python)


def other_users(root: Store, python: str) -> list[tuple[Process, str]]:
    """Returns the processes that serve another home from this install, each with that home."""
    folder = programs(python)
    if not folder:
        return []
    is_a_venv = os.path.exists(os.path.join(os.path.dirname(folder), "pyvenv.cfg"))
    ours = (each for each in launches.on_host() if is_a_venv or each.uid == root.account.uid)
    found = []
    for each in (each for each in ours if folder in map(os.path.dirname, programs_of(each))):
        home = homes.split_profile(launches.folder_of(each, accounts.by_uid(each.uid).home))[0]
        if home != root.folder:
            found.append((each, home))
    return found
