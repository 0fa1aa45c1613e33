"""What healing needs from a rollout: a scheduler that outlives Hermes, and the right to stop and start its units."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Collection

from ...errors import BadSetting
from ...hermes import homes, service_discovery
from ...hermes.services import Controls, Services
from ...hermes.store import Store
from ...host import accounts, files, holders, sudo, systemd
from ...host.accounts import Account, NeedsRoot
from ...next_step import Step, advice, name_of, step
from .. import profiles
from ..config import CONFIG, HEAL, Config, JobsFolder
from .changes import HEADER, HostChanges, RolloutFailed

FOLDER = "/etc/sudoers.d"

_PLAIN_NAME = re.compile(r"\w[\w.@-]*", re.ASCII)


def plan(config: Config, store: Store, runner: Account, vouched: Collection[str], changes: HostChanges) -> list[str]:
    """Returns the system units that the jobs need a right to. Raises if healing could not work on this host. `vouched`
    are the units that the operator has named."""
    if bool(config.healing.stop_command) != bool(config.healing.start_command):
        raise BadSetting(advice("Only one of {stop_command} and {start_command} is set. Set both, or neither."))
    if HEAL not in config.schedule.every:
        return []
    if config.scheduler == "hermes":
        raise BadSetting(
            "Hermes' cron stops with Hermes, so it could not finish a healing.",
            _or_never(f"Set {name_of('scheduler')} to cron or systemd"),
        )
    stores = [each.store for each in profiles.find(config, store.account)]
    running = [service_discovery.running(each, config.controls, holders.scan(each.path)) for each in stores]
    changes.warnings += [
        f"The gateway of {each.store.folder} runs under no service manager, so its store cannot be healed. "
        + advice("Run `hermes gateway install`, or set {stop_command} and {start_command}.")
        for each in running
        if each.gateway and not each.ends(each.gateway.process)
    ]
    return [_grantable(each, vouched, runner) for each in _system_units(config, running)] if runner.uid else []


def apply(home: str, folder: JobsFolder, granted: list[str], changes: HostChanges) -> None:
    """Write or remove the rule. Root is needed only if the rule has to change."""
    runner = folder.runner
    # sudo skips a file that has a dot in its name, so the name holds only numbers.
    path = os.path.join(FOLDER, f"statedb-{runner.uid}-{zlib.crc32(os.fsencode(home)):08x}")
    commands = [systemd.by_sudo(verb, name) for name in granted for verb in systemd.VERBS]
    lines = [f"#{runner.uid} ALL = (root) NOPASSWD: {' '.join(each)}\n" for each in commands]
    rule = "".join([HEADER, *lines]).encode() if lines else b""
    if not accounts.is_root():
        # Only root can read a rule, so compare with what the last rollout has granted.
        before = files.read_json(os.path.join(folder.path, CONFIG)).get("granted", [])
        if before != granted or not (files.may_exist(path) if rule else not os.path.exists(path)):
            verb = f"let {runner.name} stop and start {', '.join(granted)}" if rule else f"remove {path}"
            raise NeedsRoot(f"Only root can {verb}.")
    elif not rule:
        changes.remove(path)
    else:
        _require_that_sudo_takes(rule)
        changes.write(path, rule, 0o440)
    if not changes.dry_run:
        _require_that_sudo_obeys(path, commands, runner)


def _system_units(config: Config, running: list[Services]) -> list[systemd.Status]:
    """Stopped units count too, since they may run on the day of a fault."""
    folders, manager = {each.store.folder for each in running}, systemd.Manager()
    found = [each for each in manager.installed(homes.UNIT_PATTERN) if service_discovery.folder_of(each) in folders]
    found += manager.show(config.controls.unit_names)
    found += [status for each in running for status in each.units if status.unit.uid is None]
    return sorted({each.unit: each for each in found}.values(), key=lambda each: each.unit.name)


def _grantable(status: systemd.Status, vouched: Collection[str], runner: Account) -> str:
    """The Hermes user can make a unit look like Hermes', so only the operator can vouch for another user's unit."""
    name = status.unit.name
    if status.user not in (runner.name, str(runner.uid)) and name not in Controls(list(vouched)).unit_names:
        raise BadSetting(
            f"{name} uses the store, but runs as {status.user}.",
            _or_never(f"To let {runner.name} stop and start it, name it in {name_of('services')}"),
        )
    if not _PLAIN_NAME.fullmatch(name):
        raise BadSetting(f"A rule of sudo's cannot name {name!r}.", _or_never("Rename the unit"))
    return name


def _or_never(remedy: str) -> Step:
    return step("{}, or set {heal} to never.", remedy)


def _require_that_sudo_takes(rule: bytes) -> None:
    """A file that sudo cannot parse would lock out everyone."""
    visudo = sudo.checker()
    if not visudo or not os.path.isdir(FOLDER):
        raise RolloutFailed("Healing stops Hermes' system units through sudo.", _or_never("Install sudo"))
    if said := sudo.complaint(visudo, rule):
        raise RolloutFailed(f"visudo refuses the rule ({said}). Please report this.")


def _require_that_sudo_obeys(path: str, commands: list[list[str]], runner: Account) -> None:
    for command in commands:
        if reason := sudo.obstacle(runner, command):
            raise RolloutFailed(
                f"sudo would not run `{' '.join(command)}` for the jobs of {runner.name} ({reason}).",
                _or_never(
                    f"Make sure that /etc/sudoers includes {FOLDER}, that no rule after {path} asks that user for a "
                    "password, and that requiretty is off for that user"
                ),
            )
