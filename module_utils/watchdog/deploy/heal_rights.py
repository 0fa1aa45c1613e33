"""What healing needs from a rollout: a scheduler that outlives Hermes, and the right to stop and start its units."""

from __future__ import annotations

import os
import re
import zlib

from ...errors import StatedbError
from ...hermes import homes, service_discovery
from ...hermes.services import Services
from ...hermes.store import Store, Wanted, make
from ...host import accounts, files, holders, sudo, systemd
from ...host.accounts import Account, NeedsRoot
from ...host.systemd import Manager, Status
from ..config import HEAL, Config
from ..paths import CONFIG
from .changes import Changes, RolloutFailed

FOLDER = "/etc/sudoers.d"

_PLAIN_NAME = re.compile(r"\w[\w.@-]*", re.ASCII)
_OTHERWISE = "or set statedb_heal to never."


def plan(config: Config, store: Store, runner: Account, changes: Changes) -> list[str]:
    """Returns the system units that the jobs need a right to. Raises if healing could not work on this host."""
    if HEAL not in config.every:
        return []
    if config.scheduler == "hermes":
        raise StatedbError(
            "Hermes' cron stops with Hermes, so it could not finish a healing. Set statedb_scheduler to cron or "
            f"systemd, {_OTHERWISE}",
            code="bad_setting",
        )
    if bool(config.stop_command) != bool(config.start_command):
        message = "Only one of statedb_stop_command and statedb_start_command is set. Set both, or neither."
        raise StatedbError(message, code="bad_setting")
    stores = _stores(config, store)
    running = [service_discovery.running(each, config.controls, holders.scan(each.path)) for each in stores]
    changes.warnings += [
        f"The gateway of {each.store.folder} runs under no service manager, so its store cannot be healed. Run "
        "`hermes gateway install`, or set statedb_stop_command and statedb_start_command."
        for each in running
        if each.gateway and not each.ends(each.gateway.process)
    ]
    return [_grantable(each, config, runner) for each in _system_units(config, running)] if runner.uid else []


def apply(config: Config, runner: Account, changes: Changes) -> None:
    """Write or remove the rule. Root is needed only if the rule has to change."""
    path, rule = _path(config, runner), _rule(config, runner)
    if not accounts.is_root():
        # Only root can read a rule, so compare with what the last rollout has granted.
        before = files.read_json(os.path.join(config.folder, CONFIG)).get("granted", [])
        if before != config.granted or not (files.may_exist(path) if rule else not os.path.exists(path)):
            verb = f"let {runner.name} stop and start {', '.join(config.granted)}" if rule else f"remove {path}"
            raise NeedsRoot(f"Only root can {verb}.")
    elif not rule:
        changes.remove(path)
    else:
        _require_that_sudo_takes(rule)
        changes.write(path, rule, 0o440)
    if not changes.dry_run:
        _require_that_sudo_obeys(path, config.granted, runner)


def _stores(config: Config, store: Store) -> list[Store]:
    with store.account.acting():
        profiles = homes.profiles(config.home)
    wanted = (os.path.realpath(each) for name, each in profiles.items() if name in (config.profiles or [name]))
    return [
        store if each == store.folder else make(each, store.account, Wanted(python=config.hermes_python))
        for each in wanted
    ]


def _system_units(config: Config, running: list[Services]) -> list[Status]:
    """Stopped units count too, since they may run on the day of a fault."""
    folders, manager = {each.store.folder for each in running}, Manager()
    found = [each for each in manager.installed(homes.UNIT_PATTERN) if service_discovery.folder_of(each) in folders]
    found += manager.show(config.controls.unit_names)
    found += [status for each in running for status in each.units if status.unit.uid is None]
    return sorted({each.unit: each for each in found}.values(), key=lambda each: each.unit.name)


def _grantable(status: Status, config: Config, runner: Account) -> str:
    """The Hermes user can make a unit look like Hermes', so only the inventory can vouch for another user's unit."""
    name = status.unit.name
    if status.user not in (runner.name, str(runner.uid)) and name not in config.controls.unit_names:
        raise StatedbError(
            f"{name} uses the store, but runs as {status.user}. To let {runner.name} stop and start it, name it in "
            f"statedb_services, {_OTHERWISE}",
            code="bad_setting",
        )
    if not _PLAIN_NAME.fullmatch(name):
        raise StatedbError(f"A rule of sudo's cannot name {name!r}. Rename the unit, {_OTHERWISE}", code="bad_setting")
    return name


def _path(config: Config, runner: Account) -> str:
    """sudo skips a file that has a dot in its name, so the name holds only numbers."""
    return os.path.join(FOLDER, f"statedb-{runner.uid}-{zlib.crc32(os.fsencode(config.home)):08x}")


def _rule(config: Config, runner: Account) -> bytes:
    commands = [" ".join(systemd.by_sudo(verb, name)) for name in config.granted for verb in systemd.VERBS]
    lines = [f"#{runner.uid} ALL = (root) NOPASSWD: {each}\n" for each in commands]
    return "".join(["# Written by hermes_ops.statedb. A rollout replaces it.\n", *lines]).encode() if lines else b""


def _require_that_sudo_takes(rule: bytes) -> None:
    """A file that sudo cannot parse would lock out everyone."""
    visudo = sudo.checker()
    if not visudo or not os.path.isdir(FOLDER):
        raise RolloutFailed(f"Healing stops Hermes' system units through sudo. Install sudo, {_OTHERWISE}")
    if said := sudo.complaint(visudo, rule):
        raise RolloutFailed(f"visudo refuses the rule ({said}). Please report this.")


def _require_that_sudo_obeys(path: str, units: list[str], runner: Account) -> None:
    for command in (systemd.by_sudo(verb, name) for name in units for verb in systemd.VERBS):
        if reason := sudo.obstacle(runner, command):
            raise RolloutFailed(
                f"sudo would not run `{' '.join(command)}` for the jobs of {runner.name} ({reason}). Make sure that "
                f"/etc/sudoers includes {FOLDER}, that no rule after {path} asks that user for a password, and that "
                f"requiretty is off for that user, {_OTHERWISE}"
            )
