"""Units of systemd, in the system's manager or a user's."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..errors import StatedbError
from . import accounts, programs, sudo
from .processes import Unit

_PROPERTIES = (
    "Id,LoadState,ActiveState,SubState,MainPID,User,Environment,ExecStart,TimeoutStopUSec,Transient,InvocationID,"
    "WorkingDirectory"
)
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_LONGEST_WAIT = 3600.0

VERBS = ("stop", "start")


class Status(NamedTuple):
    unit: Unit
    state: str
    substate: str
    main_pid: int
    user: str
    environment: dict[str, str]
    argv: list[str]
    stop_timeout: float
    transient: bool
    invocation: str
    working_folder: str = ""

    @property
    def wanted(self) -> bool:
        """True if the unit is running or starting: a unit between two restarts will open the store again."""
        return self.state in ("active", "activating", "reloading")


class Manager:
    """The system's systemd manager or, if an account is given, that user's manager. The `granted` units are stopped
    and started through sudo."""

    def __init__(self, account: accounts.Account | None = None, granted: Collection[str] = ()) -> None:
        self.account, self._granted = account, granted
        self.uid = account.uid if account else None

    @property
    def available(self) -> bool:
        if not self.account:
            return os.path.isdir("/run/systemd/system")
        return os.path.exists(f"/run/user/{self.uid}/systemd/private")

    def show(self, names: Sequence[str]) -> list[Status]:
        """Returns the loaded units that match these names and patterns."""
        if not names or not self.available:
            return []
        shown = self._run(["show", "--all", f"--property={_PROPERTIES}"], names, 30).output
        units = (dict(line.partition("=")[::2] for line in block.splitlines()) for block in shown.split("\n\n"))
        found = {unit["Id"]: self._status(unit) for unit in units if unit.get("LoadState", "not-found") != "not-found"}
        return list(found.values())

    def installed(self, pattern: str) -> list[Status]:
        """Returns the matching units, running or not. systemd unloads a stopped unit, so each is asked for by name."""
        if not self.available:
            return []
        listed = self._run(["list-unit-files", "--no-legend", "--full"], [pattern], 30).output
        names = [name for name in re.findall(r"^\S+", listed, re.MULTILINE) if "@." not in name]
        return self.show([pattern, *names])

    def may_control(self, name: str) -> bool:
        """True if this user may stop and start the unit. systemd checks permission before it validates a job, so we
        request invalid jobs and see which error comes back."""
        if self.account or accounts.is_root():
            return True
        if name in self._granted:
            return not any(sudo.obstacle(accounts.current(), by_sudo(verb, name)) for verb in VERBS)
        stop = self._run(["stop", "--job-mode=isolate"], [name], 30).errors
        start = self._run(["start", "--job-mode=triggering"], [name], 30).errors
        # Before systemd 245 the second mode is unknown, and that error also contains "triggering".
        return "only valid for start" in stop and "triggering" in start

    def change(self, verb: str, names: Sequence[str], timeout: float) -> None:
        if verb == "start":
            # A unit that crashed on the damaged store may have used up its start limit.
            self._run(["reset-failed"], names, 30)
        granted, others = ([name for name in names if (name in self._granted) == side] for side in (True, False))
        # A rule of sudo's matches one exact command, so each of those units gets its own call.
        results = [programs.run([*sudo.COMMAND, *by_sudo(verb, name)], timeout) for name in granted]
        if others or not granted:
            results.append(self._run([verb], others, timeout))
        for done in (each for each in results if each.status):
            message = " ".join(done.errors.split()) or f"systemctl {verb} failed."
            raise StatedbError(message, code="service_command_failed")

    def reload(self) -> None:
        """A manager that does not run reads the files when it starts."""
        if self.available and (done := self._run(["daemon-reload"], [], 120)).status:
            said = " ".join(done.errors.split()).rstrip(".")
            raise StatedbError(f"systemctl daemon-reload failed: {said}.", code="service_command_failed")

    def _run(self, words: list[str], names: Sequence[str], timeout: float) -> programs.Done:
        command = ["systemctl", "--no-ask-password", "--no-pager", *words]
        options: accounts.SpawnOptions = {}
        if self.account:
            command.append("--user")
            runtime = f"/run/user/{self.uid}"
            bus = f"unix:path={runtime}/bus"
            options = self.account.spawn_options(XDG_RUNTIME_DIR=runtime, DBUS_SESSION_BUS_ADDRESS=bus)
        return programs.run([*command, "--", *names], timeout, **options)

    def _status(self, unit: dict[str, str]) -> Status:
        try:
            variables = shlex.split(unit.get("Environment", ""))
        except ValueError:
            variables = []
        command = re.search(r"argv\[\]=(.*?) ; ", unit.get("ExecStart", ""))
        return Status(
            unit=Unit(unit["Id"], self.uid),
            state=unit.get("ActiveState", ""),
            substate=unit.get("SubState", ""),
            main_pid=int(unit.get("MainPID") or 0),
            user=self.account.name if self.account else unit.get("User") or "root",
            environment=dict(variable.partition("=")[::2] for variable in variables),
            argv=command[1].split() if command else [],
            stop_timeout=seconds(unit.get("TimeoutStopUSec", "")),
            transient=unit.get("Transient") == "yes",
            invocation=unit.get("InvocationID", ""),
            working_folder=unit.get("WorkingDirectory", "").lstrip("!-"),
        )


def by_sudo(verb: str, name: str) -> list[str]:
    """Returns the command as a rule of sudo's names it."""
    return ["/usr/bin/systemctl" if os.path.exists("/usr/bin/systemctl") else "/bin/systemctl", verb, name]


def seconds(span: str) -> float:
    """Parses a time span as systemctl prints it, such as `1min 30s`. An unlimited span counts as one hour."""
    parts = re.findall(r"([\d.]+)(us|ms|s|min|h|d)\b", span)
    return min(sum(float(count) * _SECONDS[unit] for count, unit in parts) or _LONGEST_WAIT, _LONGEST_WAIT)
