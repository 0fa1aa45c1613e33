"""A fence keeps a home's Hermes from starting, also after a reboot, until it is lifted. It changes nothing in the home.

Its record is written first and removed last, so a fence that is only partly up or down still counts as standing."""

from __future__ import annotations

import glob
import hashlib
import os
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from ..errors import StatedbError
from ..host import accounts, container_units, crontabs, files, records, start_blocks
from ..host.containers import Container
from ..host.systemd import Manager, Status
from ..next_step import name_of
from ..sqlitefile.pages import open_regular
from ..text import printable
from . import homes, places
from .container_services import ContainerService
from .formats import Fence
from .start_lines import Starts
from .store import Store

RECORD = "fence.json"

_FORMAT = 1
_DRAFT = ".fence-"


class Commands(Protocol):
    @property
    def start_command(self) -> str | None: ...


class Startable(Protocol):
    store: Store
    units: list[Status]
    containers: list[ContainerService]
    command_homes: list[str]

    @property
    def controls(self) -> Commands: ...


class _Table(NamedTuple):
    user: str
    lines: list[str]
    starting: list[int]
    problem: str | None = None


def gaps(services: Sequence[Startable]) -> list[str]:
    """Returns a sentence for each way to start Hermes that no fence can bar. It changes nothing."""
    if not services:
        return []
    if (system := _unit_names(services[0].store, services, is_system=True)) and not accounts.is_root():
        raise accounts.NeedsRoot(f"Only root can keep {', '.join(system)} from starting at the next boot.")
    found = [
        f"The container {each.name} restarts always, which this {each.engine} cannot change, so a boot may start it."
        for each in _containers(services)
        if not start_blocks.can_block(each)
    ]
    starts = _starts(services[0].store, services)
    tables = _tables(services[0].store, starts)
    found += [f"The crontab of {each.user} may start Hermes: {each.problem}" for each in tables if each.problem]
    found += [
        f"Take Hermes out of {printable(place)}, which starts it, and which statedb does not edit."
        for place in starts.in_the_systems_files()
    ]
    if any(each.command_homes for each in services):
        found.append(
            f"Hermes is started with {name_of('start_command')}. statedb bars the lines of a crontab that run it, but "
            "not a supervisor or a login script. If one of those starts Hermes, switch that off."
        )
    return found


def put_up(store: Store, services: Sequence[Startable], reason: str) -> list[str]:
    """Returns the names of what it bars. What runs is left running, so call it before the stop."""
    gaps(services)
    if not read(store):
        _write(store, Fence(format=_FORMAT, reason=reason, moved_to=None, at=time.time()))
    system, inside = _unit_names(store, services, is_system=True), _containers(services)
    own = sorted({*_unit_names(store, services, is_system=False), *_units_of_an_absent_user(store)})
    start_blocks.block_units(_tag(store), system, None)
    start_blocks.block_units(_tag(store), own, store.account)
    start_blocks.block_containers(_tag(store), inside)
    barred = [*system, *own, *(f"container {each.name}" for each in inside if start_blocks.can_block(each))]
    for table in _tables(store, _starts(store, services)):
        start_blocks.block_lines(_tag(store), table.user, table.lines, table.starting)
        barred += [f"line {at + 1} of the crontab of {table.user}" for at in table.starting]
    return barred


def mark_moved(store: Store, host: str) -> None:
    if moved_to(store) != host:
        _write(store, Fence(format=_FORMAT, reason=f"a move to {host}", moved_to=host, at=time.time()))


def lift(store: Store) -> bool:
    """Returns whether a fence stood. It starts nothing."""
    start_blocks.remove(_tag(store), store.account)
    found = _records(store)
    with store.account.acting():
        for path in found:
            files.remove(path)
            files.sync(os.path.dirname(path))
    return bool(found)


def read(store: Store) -> Fence | None:
    """A record that is there but cannot be read is a fence all the same."""
    for path in _records(store):
        with store.account.acting(), suppress(records.BadRecord):
            return records.read(path, Fence, _FORMAT)
        return Fence(format=_FORMAT, reason="a move or an upgrade", moved_to=None, at=0)
    return None


def moved_to(store: Store) -> str | None:
    standing = read(store)
    return printable(standing["moved_to"]) if standing and standing["moved_to"] else None


def describe(standing: Fence) -> str:
    if standing["moved_to"]:
        return printable(f"this home has moved to {standing['moved_to']}, and Hermes is kept from starting here")
    return printable(f"{standing['reason']} has not ended, and keeps Hermes from starting. Run it again")


def refusal(store: Store) -> StatedbError | None:
    standing = read(store)
    if not standing:
        return None
    said = describe(standing)
    return StatedbError(
        f"{said[0].upper()}{said[1:]}. To use this home as it is, make sure that no other host runs its gateway, and "
        f"run this on the host: `{how_to_lift(store)}`.",
        code="home_moved" if standing["moved_to"] else "fenced",
    )


def how_to_lift(store: Store) -> str:
    commands = start_blocks.commands_to_remove(_tag(store), store.account)
    return " && ".join([*commands, shlex.join(["rm", "-f", *(_records(store) or _places(store)[:1])])])


def _home(store: Store) -> str:
    return homes.split_profile(store.folder)[0]


def _tag(store: Store) -> str:
    return hashlib.sha256(os.fsencode(_home(store))).hexdigest()[:12]


def _places(store: Store) -> list[str]:
    """The last is for a home that has no place outside it."""
    folders = (store.location.top, *store.location.others, os.path.join(_home(store), homes.INCIDENTS))
    return [os.path.join(each, RECORD) for each in folders if each]


def _records(store: Store) -> list[str]:
    """A failing disk under the backups must not keep a recovery from starting Hermes. The units stay barred anyway."""
    paths = _places(store)
    with store.account.acting():
        return list(filter(os.path.lexists, paths))


def _write(store: Store, fence: Fence) -> None:
    if store.location.top:
        places.make_top(store.location.top, store.account)
    path = _places(store)[0]
    with store.account.acting():
        files.make_folder(os.path.dirname(path))
        files.write_alone(path, files.json_bytes(fence), _DRAFT)


def _starts(store: Store, services: Sequence[Startable]) -> Starts:
    commands = {(each.controls.start_command or "").strip() for each in services} - {""}
    return Starts(_home(store), store.account, sorted(commands), _containers(services))


def _tables(store: Store, starts: Starts) -> list[_Table]:
    found = []
    for user in start_blocks.cron_users(store.account):
        try:
            lines = crontabs.read(user)
        except crontabs.CrontabFailed as error:
            found.append(_Table(user, [], [], str(error)))
            continue
        plain = start_blocks.unblocked(_tag(store), lines)
        found.append(_Table(user, lines, starts.in_table(plain, is_the_users=user == store.account.name)))
    return found


def _containers(services: Sequence[Startable]) -> list[Container]:
    return list({one.container.id: one.container for each in services for one in each.containers}.values())


def _unit_names(store: Store, services: Sequence[Startable], *, is_system: bool) -> list[str]:
    units = [one for each in services for one in each.units]
    # One that is stopped, and starts Hermes through a script, shows only in its environment whose it is.
    installed = Manager(None if is_system else store.account).installed(homes.UNIT_PATTERN)
    units += [each for each in installed if _is_for(each, store) and not each.transient]
    units += container_units.starting(_containers(services)) if is_system else []
    return sorted({each.unit.name for each in units if (each.unit.uid is None) == is_system})


def _is_for(unit: Status, store: Store) -> bool:
    folder = unit.environment.get("HERMES_HOME")
    return bool(folder and homes.split_profile(os.path.realpath(folder))[0] == _home(store))


def _units_of_an_absent_user(store: Store) -> list[str]:
    """Without lingering, a user's manager runs only during a login, and the next login starts these."""
    if Manager(store.account).available:
        return []
    settings = [os.fsencode(f"HERMES_HOME={_home(store)}{end}") for end in ('"', "\n", "/profiles/")]
    found = []
    with store.account.acting():
        for path in glob.glob(os.path.join(glob.escape(start_blocks.unit_folder(store.account)), homes.UNIT_PATTERN)):
            with suppress(OSError, StatedbError), open(open_regular(path), "rb") as file:
                text = file.read(files.CHUNK)
                found += [os.path.basename(path)] if any(each in text for each in settings) else []
    return found
