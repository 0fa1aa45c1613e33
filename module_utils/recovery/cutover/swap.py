"""Step 6: renames the new store into place. At no instant is the store missing, or is the new store beside the old
WAL."""

from __future__ import annotations

import os
import signal
import stat
import time
from contextlib import ExitStack, suppress

from ...errors import Busy, StatedbError, Unreadable
from ...host import capture, files, freezer
from ...host.lease import Lease
from ...sqlitefile.leaves import PageSet
from ...sqlitefile.pages import SIDECARS, PageFile, needs_its_wal
from ..journal import FOLDED

_PAUSES = 3
_SPENT = ".spent"
_LONGEST_WAIT = 15.0  # the kernel lets a blocked open() through after 45 s


def swap(
    path: str, lease: Lease | None, new: str, aside: str, *, has_visitors: bool = False, unlike: PageSet | None = None
) -> None:
    """Put `new` in place of the leased store. The old files keep their names in the folder `aside`. A database that
    `has_visitors` is opened at any time by programs that nobody can stop, and those are led on to the new file.
    `unlike` has the pages in which the store differs from a copy that was made for the swap beforehand."""
    if any(files.size(new + suffix) for suffix in ("-wal", "-journal")):
        raise StatedbError(
            "The new store could not be written whole. Check the disk, then run this again.", code="bad_write"
        )
    if not lease:
        _fill_vacancy(path, new, aside)
        return
    _match_permissions(lease.fd, new)
    files.sync(new)
    with ExitStack() as leases:
        held = [lease]
        folded = new + FOLDED
        if _fold(path, lease, folded, unlike):
            held.append(leases.enter_context(Lease(folded)))
        _link_aside(path, aside)
        if lease.broken and not (has_visitors and _can_be_led_on(lease)):
            unlink_aside(path, aside)
            raise Busy(f"A process opened {path} just before the swap. Run this again.", code="foreign_holder")
        try:
            if len(held) > 1:
                # The old file needs its WAL, and the new one must never see it. The folded copy bridges the gap.
                files.remove(folded + _SPENT)
                os.link(folded, folded + _SPENT)  # freeing its space takes time, and can wait until Hermes runs
                files.rename(folded, path)
            for suffix in SIDECARS:
                files.remove(path + suffix)
            files.sync(os.path.dirname(path))
            files.rename(new, path)
        finally:
            if has_visitors:
                _lead_on(held)
            _stop_latecomers(held)


def unlink_aside(path: str, aside: str) -> None:
    """Remove the hard links in `aside` if the old store is still in place: they must not pass for a copy."""
    name = os.path.join(aside, os.path.basename(path))
    if files.identity(name) == files.identity(path) is not None:
        for suffix in (*SIDECARS, ""):
            files.remove(name + suffix)
        with suppress(OSError):
            os.rmdir(aside)


def _fill_vacancy(path: str, new: str, aside: str) -> None:
    """Install where no store exists. A hard link is used, so a store that Hermes made meanwhile is not replaced."""
    _link_aside(path, aside)
    if not files.exists(path, follow=False):
        for suffix in SIDECARS:
            files.remove(path + suffix)
    files.sync(os.path.dirname(path))
    try:
        files.publish(new, path)
    except StatedbError:
        unlink_aside(path, aside)
        raise Busy(
            f"A process made a new {path} just before the swap. Run this again.", code="foreign_holder"
        ) from None


def _fold(path: str, lease: Lease, target: str, unlike: PageSet | None) -> bool:
    """If the store has commits in a sidecar file, write a copy that includes them. Returns whether it did. A copy
    that was made before the stop only needs to be brought up to date."""
    log = "valid"
    with suppress(Unreadable):
        log = log if needs_its_wal(path, lease.fd) else "none"
    with suppress(Unreadable), PageFile(path, fd=lease.fd, log=log) as pages:
        if pages.overlay.page_count:
            if not files.exists(target):
                files.copy(lease.fd, target, rescue=True)
            elif unlike is None or pages.log.damaged_frames:
                files.refresh(lease.fd, target)
            else:
                capture.write_pages(pages, unlike, target)
            capture.fold(pages, target)
            _match_permissions(lease.fd, target)
            files.sync(target)
            return True
    if log == "none" and files.size(path + "-wal"):
        os.fsync(lease.fd)  # a checkpoint has done so, unless it was cut off
    return False


def _link_aside(path: str, aside: str) -> None:
    files.make_folder(aside)
    for suffix in ("", *SIDECARS):
        name = os.path.join(aside, os.path.basename(path) + suffix)
        if files.exists(path + suffix, follow=False) and files.identity(name) != files.identity(path + suffix):
            os.link(path + suffix, name)
    files.sync(aside)


def _match_permissions(old: int, new: str) -> None:
    status = os.fstat(old)
    with suppress(PermissionError):  # the owner may no longer be in the file's group
        os.chown(new, status.st_uid, status.st_gid)
    files.drop_acls(new)
    os.chmod(new, stat.S_IMODE(status.st_mode))
    with suppress(OSError):  # ACLs and SELinux labels, where the filesystem has them
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))


def _can_be_led_on(lease: Lease) -> bool:
    waiting = lease.breakers()
    try:
        for pid in waiting:
            os.kill(pid, 0)
    except OSError:
        return False
    return bool(waiting) and min(waiting) > 0 and time.monotonic() - lease.taken_at < _LONGEST_WAIT


def _lead_on(leases: list[Lease]) -> None:
    """A pause interrupts a blocked open(). The kernel then begins that call again, and finds the new file."""
    for _ in range(_PAUSES):
        waiting = {pid for lease in leases if lease.broken for pid in lease.breakers() if pid > 0}
        if not waiting:
            return
        with suppress(Busy, OSError), freezer.frozen(waiting):
            pass


def _stop_latecomers(leases: list[Lease]) -> None:
    """Kill processes that are blocked in open(): they would get the old file with the new sidecars and corrupt both.
    They have read nothing yet, so no data of the store is lost."""
    for lease in leases:
        if lease.broken:
            for pid in lease.breakers():
                if pid > 0:
                    with suppress(OSError):  # step 8 finds another user's process by its handles
                        os.kill(pid, signal.SIGKILL)
