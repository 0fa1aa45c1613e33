"""What /proc says about a process."""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    uid: int | None = None  # of the user whose manager runs it; None for the system's


class Process(NamedTuple):
    pid: int
    uid: int
    name: str
    argv: list[str]  # can hold a prompt or a secret, so it is never reported
    unit: Unit | None
    has_terminal: bool
    gid: int = 0
    container: str | None = None  # the id of the container that it is in
    born: int = 0  # in ticks since the boot

    def environment(self) -> dict[str, str]:
        entries = (entry.partition("=") for entry in _read(self.pid, "environ").split("\0"))
        return {name: value for name, _, value in entries}


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def describe(pid: int) -> Process | None:
    """The process, or None once it has ended."""
    ids = re.findall(r"^[UG]id:\s+\d+\s+(\d+)", _read(pid, "status"), re.MULTILINE)
    head, _, tail = _read(pid, "stat").rpartition(")")
    fields = tail.split()
    if len(ids) < 2 or not fields or (fields[0] == "Z" and fields[17] == "1"):
        return None
    argv, cgroups = _read(pid, "cmdline").rstrip("\0").split("\0"), _read(pid, "cgroup")
    container = re.search(r"(?:docker[-/]|libpod-(?:payload-)?)([0-9a-f]{64})", cgroups)
    name, has_terminal = head.partition("(")[2], fields[4] != "0"
    return Process(
        pid,
        int(ids[0]),
        name,
        argv,
        unit_of(cgroups),
        has_terminal,
        int(ids[1]),
        container and container[1],
        int(fields[19]),
    )


def started_at(process: Process) -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + process.born / os.sysconf("SC_CLK_TCK")


def unit_of(cgroups: str) -> Unit | None:
    """The systemd unit in the text of /proc/PID/cgroup."""
    paths = dict(line.split(":", 2)[1:] for line in cgroups.splitlines() if line.count(":") >= 2)
    uid = None
    for part in (paths.get("name=systemd") or paths.get("", "")).split("/"):
        manager = re.fullmatch(r"user@(\d+)\.service", part)
        if manager:
            uid = int(manager[1])
        elif part.endswith((".service", ".scope")):
            return Unit(part, uid)
    return None


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
