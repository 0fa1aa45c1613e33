"""What /proc says about a process."""

from __future__ import annotations

import glob
import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from . import mounts


class Unit(NamedTuple):
    name: str
    uid: int | None = None  # the user whose systemd manager runs the unit; None for a system unit


class Process(NamedTuple):
    pid: int
    uid: int
    name: str
    argv: list[str]  # can hold a prompt or a secret, so it is never reported
    unit: Unit | None
    has_terminal: bool
    gid: int = 0
    container: str | None = None  # the id of the container that it is in
    born: int = 0  # start time, in clock ticks since boot
    own_pid: int = 0  # the pid in the process's own namespace, which differs in a container
    parent: int = 0

    def environment(self) -> dict[str, str]:
        entries = (entry.partition("=") for entry in _read(self.pid, "environ").split("\0"))
        return {name: value for name, _, value in entries}

    def open_files(self) -> dict[str, str]:
        """Maps each open path, as the process sees it, to its link in /proc. Empty if access is denied."""
        found = {}
        for link in glob.glob(f"/proc/{self.pid}/fd/*"):
            with suppress(OSError):
                found[os.readlink(link)] = link
        return found

    def mapped_files(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"^(?:\S+ +){5}(/.*)", _read(self.pid, "maps"), re.MULTILINE)))

    def program(self) -> str:
        """Returns the file that it runs, which argv need not name. Empty if access is denied."""
        with suppress(OSError):
            return os.readlink(f"/proc/{self.pid}/exe").removesuffix(" (deleted)")
        return ""

    def is_alive(self) -> bool:
        now = describe(self.pid)
        return bool(now and now.born == self.born)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()] if are_visible() else []


def everything() -> list[Process]:
    return list(filter(None, map(describe, pids())))


def are_visible() -> bool:
    return os.path.isdir("/proc/self/fd")


def are_hidden() -> bool:
    """Whether /proc leaves out, or closes, the processes of other users."""
    mount = mounts.of("/proc")
    return bool(os.geteuid() and mount and any(each.startswith("hidepid=") for each in mount.options))


def exists(pid: int) -> bool:
    """True if the process exists, even if /proc hides it."""
    try:
        os.kill(pid, 0)
    except (PermissionError, ProcessLookupError) as error:
        return isinstance(error, PermissionError)
    return True


def on_host(pid: int, inner: int, kind: str) -> int:
    """Translates a uid or gid (see `kind`) from the process's user namespace to the host's."""
    for line in _read(pid, f"{kind}_map").splitlines():
        first, outer, count = map(int, line.split())
        if first <= inner < first + count:
            return outer + inner - first
    return inner


def describe(pid: int) -> Process | None:
    """Returns the process, or None if it has exited."""
    status = _read(pid, "status")
    ids = re.findall(r"^[UG]id:\s+\d+\s+(\d+)", status, re.MULTILINE)
    own_pid = re.search(r"^NSpid:.*\b(\d+)$", status, re.MULTILINE)
    head, _, tail = _read(pid, "stat").rpartition(")")
    fields = tail.split()
    if len(ids) < 2 or not fields or (fields[0] == "Z" and fields[17] == "1"):
        return None
    argv, cgroups = _read(pid, "cmdline").rstrip("\0").split("\0"), _read(pid, "cgroup")
    container = re.search(r"(?:docker[-/]|libpod-(?:payload-)?)([0-9a-f]{64})", cgroups)
    return Process(
        pid=pid,
        uid=int(ids[0]),
        gid=int(ids[1]),
        name=head.partition("(")[2],
        argv=argv,
        unit=unit_of(cgroups),
        has_terminal=fields[4] != "0",
        container=container and container[1],
        born=int(fields[19]),
        own_pid=int(own_pid[1]) if own_pid else pid,
        parent=int(fields[1]),
    )


def started_at(process: Process) -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + process.born / os.sysconf("SC_CLK_TCK")


def unit_of(cgroups: str) -> Unit | None:
    """Returns the systemd unit named in the text of /proc/PID/cgroup."""
    paths = dict(line.split(":", 2)[1:] for line in cgroups.splitlines() if line.count(":") >= 2)
    uid = None
    for part in (paths.get("name=systemd") or paths.get("", "")).split("/"):
        if manager := re.fullmatch(r"user@(\d+)\.service", part):
            uid = int(manager[1])
        elif part.endswith((".service", ".scope")):
            return Unit(part, uid)
    return None


def _read(pid: int, name: str) -> str:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())
    return ""
