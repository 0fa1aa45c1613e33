"""The jobs as one timer in the Hermes user's own systemd manager."""

from __future__ import annotations

import os
import time
from collections.abc import Collection

from ...host import accounts, programs
from ...host.systemd import Manager
from ...next_step import step
from ..config import LANES, Config
from .changes import ENTRY, HEADER, HostChanges, NoScheduler

_SERVICE = """\
[Unit]
Description=statedb: start the jobs that are due

[Service]
Type=oneshot
# A timer does not start a service that is still active, and a snapshot can take hours. So each run gets a unit of
# its own. With KillMode=process, a Hermes that a healing has started outlives that unit.
ExecStart=systemd-run --user --quiet --collect --description=statedb \\
  --property=KillMode=process --property=LogLevelMax=notice {command}
# Else the manager logs each start. Before systemd 249 it does so anyway.
LogLevelMax=notice
"""
_TIMER = """\
[Unit]
Description=statedb: start the jobs that are due

[Timer]
OnCalendar=*:0/{minutes}
AccuracySec=1s

[Install]
WantedBy=timers.target
"""


def linger(account: accounts.Account, changes: HostChanges) -> None:
    """Enable lingering, without which a user's timers stop at logout. This is the only step that may need root."""
    if not Manager().available:
        raise NoScheduler("systemd does not run on this host.", step("Set {scheduler} to cron or hermes."))
    if os.path.exists(f"/var/lib/systemd/linger/{account.name}"):
        return
    command = ["loginctl", "--no-ask-password", "enable-linger", account.name]
    if changes.wanted(f"let the systemd manager of {account.name} run without a login"):
        if programs.run(command, 60).status:
            raise NoScheduler(
                f"The timers would stop when {account.name} logs out. Run `sudo loginctl enable-linger {account.name}` "
                "on the host, then run this again."
            )
        deadline = time.monotonic() + 30
        while not Manager(account).available and time.monotonic() < deadline:
            time.sleep(0.1)


def install(config: Config, changes: HostChanges) -> None:
    name, timer = _name(config, ENTRY), f"{_name(config, ENTRY)}.timer"
    facts = {"command": " ".join(map(_quote, config.argv("run", "--due"))), "minutes": config.schedule.tick // 60}
    written = False
    for kind, text in (("service", _SERVICE), ("timer", _TIMER)):
        written |= changes.write(_path(f"{name}.{kind}"), os.fsencode(HEADER + text.format(**facts)), 0o644)
    manager = Manager(accounts.current())
    is_running = any(status.state == "active" for status in manager.show([timer]))
    is_enabled = os.path.exists(_path("timers.target.wants", timer))
    if (written or not is_enabled or not is_running) and changes.wanted("enable and start the timer"):
        for verb, names in (("daemon-reload", []), ("enable", [timer]), ("restart", [timer])):
            manager.change(verb, names, 60)
    remove(config, changes, LANES)


def remove(config: Config, changes: HostChanges, entries: Collection[str] = (ENTRY, *LANES)) -> None:
    manager, timers = Manager(accounts.current()), [f"{_name(config, entry)}.timer" for entry in entries]
    paths = [_path("timers.target.wants", name) for name in timers]
    paths += [_path(f"{_name(config, entry)}.{kind}") for entry in entries for kind in ("timer", "service")]
    if not any(map(os.path.lexists, paths)):
        return
    loaded = [status.unit.name for status in manager.show(timers)]
    if loaded and changes.wanted("stop the timers"):
        manager.change("stop", loaded, 60)
    for path in paths:
        changes.remove(path)
    if manager.available and not changes.dry_run:
        manager.change("daemon-reload", [], 60)


def _name(config: Config, entry: str) -> str:
    return f"statedb-{config.name}-{entry}"


def _path(*names: str) -> str:
    return os.path.join(accounts.current().home, ".config", "systemd", "user", *names)


def _quote(word: str) -> str:
    """systemd expands variables twice, in the service and in the unit of the run."""
    return '"' + word.replace('"', '\\"').replace("%", "%%").replace("$", "$$$$") + '"'
