"""Events from the kernel and from systemd: in the journal, or else in the files of a syslog daemon."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..catalog.formats import DISK_FULL
from ..dates import text_of
from ..hermes import logs
from ..host import accounts, programs
from ..text import printable
from .formats import Event
from .telling import IO_ERROR, KILLED, OOM_KILL, OTHER_DISK, REBOOT, UNCLEAN_REBOOT

LOG_FOLDER = "/var/log"

_FILES = ("syslog", "messages", "kern.log")  # the first two include the third
_MOST_ENTRIES = 30_000
_MOST_BYTES = 4 << 20
_PATIENCE = 3
_BOOT_TAKES = 300
_SENDERS = ("kernel", "systemd", "systemd-shutdown", "systemd-journald", "systemd-journal", "rsyslogd")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

# The time is in seconds from journalctl, and in RFC 3339 or without a year from a syslog daemon.
_LINE = re.compile(
    rf"^(\d+\.\d+|\d{{4}}-\S+|\w{{3}} [ \d]\d [\d:]{{8}}) \S+ ({'|'.join(_SENDERS)})(\[\d+\])?: (.{{0,300}})",
    re.MULTILINE,
)
_BOOT = re.compile(r"^(\[[ \d.]+\] )?Linux version \d")
_SHUTDOWN = re.compile(
    r"Journal stopped|Syncing filesystems and block|exiting on signal 15|Shutting down\."
    r"|Reached target .*(Shutdown|Reboot|Power.Off|Halt)"
)
_RESUMED = re.compile(r"Journal started|\] start$")
_REPLAYED = re.compile(r"corrupted or uncleanly shut down|EXT4-fs \(\S+\): recovery complete")

_DEVICE, _UNIT = r"([\w.-]{1,32})", r"^([\w@.\\:-]{1,100}\.service):? "
# Only the name that a pattern captures is taken from a line.
_OF_KERNEL = (
    (r"Killed process \d+ \((.{1,16}?)\)[ ,]", OOM_KILL, "the kernel killed {} for lack of memory"),
    (rf"error, dev {_DEVICE}, sector", IO_ERROR, "the kernel reported an I/O error on {}"),
    (rf"Buffer I/O error on dev(?:ice)? {_DEVICE},", IO_ERROR, "the kernel reported an I/O error on {}"),
    (rf"(?:EXT4-fs|BTRFS) error \(device {_DEVICE}", IO_ERROR, "the kernel reported a filesystem error on {}"),
    (rf"BTRFS warning \(device {_DEVICE}.*csum failed", IO_ERROR, "data on {} did not match its checksum"),
    (rf"XFS \({_DEVICE}\): .*(?:I/O error|orruption)", IO_ERROR, "the kernel reported a filesystem error on {}"),
    (rf"\({_DEVICE}\): Remounting filesystem read-only", IO_ERROR, "the kernel made {} read-only after an error"),
    (r"(nfs): server \S+ not responding", IO_ERROR, "an NFS server did not answer"),
)
_OF_UNITS = (
    (_UNIT + r".*timed out\. Killing", KILLED, "systemd killed {}, which did not stop in time"),
    (_UNIT + r"Main process exited, code=killed, status=9/", KILLED, "{} was ended by SIGKILL"),
    (_UNIT + r".*killed by the OOM killer", OOM_KILL, "a process of {} was killed for lack of memory"),
)
_PATTERNS = {
    sender: [(re.compile(pattern), kind, message) for pattern, kind, message in table]
    for sender, table in (("kernel", _OF_KERNEL), ("systemd", _OF_UNITS))
}


class _Logged(NamedTuple):
    at: float
    sender: str
    pid: str
    text: str


def read(start: float, end: float, path: str, units: Collection[str]) -> tuple[list[Event], list[str]]:
    """Returns the events, and what could not be read. `units` are those that held the store at `path`."""
    lines, gap = _journal(start, end)
    sources, not_read = [lines], []
    if gap:
        lines, other_gap = _syslog(start, end)
        sources.append(lines)
        not_read = [f"the journal of the kernel and of systemd: {gap}", other_gap] if other_gap else []
    if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        not_read.append("the host's logs: this runs in a container")
    disks = _disks(path)
    return [each for lines in sources for each in (*_boots(lines), *_troubles(lines, disks, units))], not_read


def _journal(start: float, end: float) -> tuple[list[_Logged], str | None]:
    if not shutil.which("journalctl"):
        return [], "this host has no journalctl"
    command = ["journalctl", "--quiet", "--no-pager", "--reverse", "--output=short-unix"]
    within = [f"--since=@{start:.0f}", f"--until=@{end + 1:.0f}", *(f"SYSLOG_IDENTIFIER={each}" for each in _SENDERS)]
    try:
        done = programs.run([*command, f"--lines={_MOST_ENTRIES}", *within], _PATIENCE)
        # Any entry of root's from before shows that we may read the system's journal, and that it reaches back.
        older = programs.run([*command, "--lines=1", f"--until=@{start:.0f}", "_UID=0"], _PATIENCE).output
    except programs.TimedOut:
        return [], f"journalctl did not answer within {_PATIENCE} s"
    except OSError as error:
        return [], f"journalctl cannot be run ({error.strerror})"
    lines = list(_parsed(done.output))[::-1]
    of_system = [each for each in lines if each.sender == "kernel" or each.pid == "[1]"]
    if done.output.count("\n") >= _MOST_ENTRIES:
        return lines, f"only the last {_MOST_ENTRIES:,} entries were read"
    if done.status and done.errors and accounts.is_root():
        return lines, f"journalctl ended with status {done.status}"
    if older[:1].isdigit():
        return lines, None
    if of_system:
        return lines, f"it has nothing from before {text_of(of_system[0].at)}"
    return lines, "it has nothing from that time" if accounts.is_root() else "reading it needs root or the group adm"


def _syslog(start: float, end: float) -> tuple[list[_Logged], str | None]:
    gap = f"syslog: {LOG_FOLDER} has no {', '.join(_FILES[:-1])} or {_FILES[-1]} from that time"
    for name in _FILES:
        path, lines, reaches_back = os.path.join(LOG_FOLDER, name), list[_Logged](), False
        try:
            for tail in logs.tails(LOG_FOLDER, name, start, _MOST_BYTES):
                found = list(_parsed(tail.lines.decode(errors="replace")))
                reaches_back = bool(found and found[0].at <= start) or (reaches_back and not tail.follows_a_gap)
                lines += (each for each in found if start <= each.at <= end)
        except FileNotFoundError:
            break
        except OSError as error:
            gap = f"{path}: {error.strerror}"
            continue
        if lines or reaches_back:
            return lines, None if reaches_back else f"{path}: earlier lines are rotated away, or too far from its end"
    return [], gap


def _parsed(text: str) -> Iterator[_Logged]:
    for stamp, *rest in _LINE.findall(text):
        with suppress(ValueError, OverflowError):
            yield _Logged(_seconds(stamp), *rest)


def _seconds(stamp: str) -> float:
    if not stamp[0].isalpha():
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() if "T" in stamp else float(stamp)
    now, month = datetime.now(), _MONTHS.index(stamp[:3]) + 1
    day, hour, minute, second = map(int, re.findall(r"\d+", stamp))
    year = now.year - (month > now.month)
    return time.mktime((year, month, day, hour, minute, second, 0, 0, -1))


def _boots(lines: Iterable[_Logged]) -> Iterator[Event]:
    """A boot is called unclean only on evidence: a log that breaks off, or a filesystem that had to be repaired."""
    boot: Event | None = None
    alive = shut_down = 0.0
    for line in lines:
        if line.sender == "kernel" and _BOOT.match(line.text):
            if boot:
                yield boot
            if shut_down and shut_down > alive - _BOOT_TAKES:
                boot = rebooted(line.at, "after a clean shutdown")
            elif 0 < alive < line.at - 5:
                boot = rebooted(line.at, "and its log shows no shutdown before that", UNCLEAN_REBOOT)
            else:
                boot = rebooted(line.at)
            alive = shut_down = 0
        elif boot and line.at < boot["at"] + _BOOT_TAKES and _REPLAYED.search(line.text):
            if "clean" not in boot["message"].split():
                boot = rebooted(boot["at"], "and found that it had not been shut down", UNCLEAN_REBOOT)
        elif line.sender != "kernel" and (line.sender != "systemd" or line.pid in ("[1]", "")):  # no user's manager
            alive = line.at
            shut_down = line.at if _SHUTDOWN.search(line.text) else 0 if _RESUMED.search(line.text) else shut_down
    if boot:
        yield boot


def rebooted(at: float, how: str = "and no log shows how it had gone down", kind: str = REBOOT) -> Event:
    return Event(at=at, kind=kind, subject="", message=f"the host rebooted, {how}")


def _troubles(lines: Iterable[_Logged], disks: set[str], units: Collection[str]) -> Iterator[Event]:
    for line in lines:
        if line.sender.startswith("systemd-journal") and "No space left on device" in line.text:
            yield Event(at=line.at, kind=DISK_FULL, subject="", message="the disk of the system's journal was full")
        for pattern, kind, message in _PATTERNS.get(line.sender, ()):
            if not (match := pattern.search(line.text)):
                continue
            name = printable(match[1])
            if kind == IO_ERROR and disks and name not in disks:
                elsewhere = f"{message.format(name)}, but the store is on another disk"
                yield Event(at=line.at, kind=OTHER_DISK, subject=name, message=elsewhere)
            elif line.sender == "kernel" or name.startswith("hermes") or name in units:
                yield Event(at=line.at, kind=kind, subject=name, message=message.format(name))


def _disks(path: str) -> set[str]:
    """Returns the kernel's names for the devices under a file, or none if they are not known."""
    found = set[str]()
    with suppress(OSError):
        device = os.stat(os.path.dirname(path)).st_dev
        pending = [f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"]
        for each in (os.path.realpath(link) for link in pending if os.path.exists(link)):
            found.add(os.path.basename(each))
            if os.path.exists(f"{each}/partition"):
                pending.append(os.path.dirname(each))
            elif os.path.exists(f"{each}/loop"):
                return set()  # its file may be on any disk
            else:
                pending += (f"{each}/slaves/{name}" for name in os.listdir(f"{each}/slaves"))
        return found
    return set()
