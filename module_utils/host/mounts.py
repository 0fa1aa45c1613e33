"""Finds the mount that a path is on, and makes private bind mounts past folders that a user cannot enter."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import NamedTuple

from ..errors import StatedbError
from . import files, routes

_OWN = "/proc/thread-self/ns/mnt"
_CLONE_FS, _CLONE_NEWNS = 0x200, 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 1 << 12, 1 << 14, 1 << 19


class Mount(NamedTuple):
    device: int  # as in /proc/locks. On btrfs and overlayfs, `stat` reports a different device.
    kind: str
    options: list[str]
    point: str = "/"


class Passage(NamedTuple):
    closed: str  # the topmost parent of `folder` that the user cannot enter
    folder: str


def of(path: str) -> Mount | None:
    """Returns the mount that the path is on, or None if /proc does not show it."""
    path, best, found = os.path.realpath(path), "", None
    with suppress(OSError), open("/proc/self/mountinfo", errors="surrogateescape") as table:
        for line in table:
            place, _, source = line.rstrip("\n").partition(" - ")
            _, _, device, _, point, *_ = place.split(" ")
            point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), point)
            if len(point) >= len(best) and is_within(path, point):
                kind, *_, options = source.split(" ")
                best, found = point, Mount(os.makedev(*map(int, device.split(":"))), kind, options.split(","), point)
    return found


def is_passing(path: str) -> bool:
    """True if what is at the path ends with a reboot, or with the container that we run in."""
    mount = of(path)
    is_in_a_container = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
    return bool(mount and (mount.kind in ("tmpfs", "ramfs", "overlay") or (mount.point == "/" and is_in_a_container)))


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


@contextmanager
def through(passages: Sequence[Passage]) -> Iterator[None]:
    """Runs the block, and the programs it starts, in a private mount namespace; needs root. There, each closed folder
    is covered by an open one that holds only the way to the passage's folder. Permissions on disk do not change."""
    if not passages:
        yield
        return
    with _returning():
        _enter(_namespace(tuple(passages), tuple(each.folder for each in passages if os.path.lexists(each.folder))))
        yield


@cache
def _namespace(passages: tuple[Passage, ...], present: tuple[str, ...]) -> int:
    """A folder that is not `present` is then seen to be missing."""
    with _returning(), ExitStack() as stack:
        _call("unshare", _CLONE_NEWNS)
        _mount("none", "/", None, _MS_REC | _MS_SLAVE)
        ends = {folder: stack.enter_context(routes.pinned(folder)) for folder in present}
        stack.callback(os.umask, os.umask(0o022))
        for closed in {each.closed for each in passages}:
            _mount("statedb", closed, b"tmpfs", 0, b"mode=0755")
        for folder, source in sorted(ends.items()):
            os.makedirs(folder, exist_ok=True)
            _mount(source, folder, None, _MS_BIND | _MS_REC)
        return os.open(_OWN, os.O_RDONLY)


@contextmanager
def _returning() -> Iterator[None]:
    """Restores this thread's mount namespace and working folder after the block."""
    with files.closing(os.open(".", os.O_PATH)) as folder, files.closing(os.open(_OWN, os.O_RDONLY)) as own:
        try:
            yield
        finally:
            _enter(own)
            os.fchdir(folder)


def _enter(namespace: int) -> None:
    _call("unshare", _CLONE_FS)  # setns fails while this thread shares its working folder with other threads
    _call("setns", namespace, _CLONE_NEWNS)


def _mount(source: str, target: str, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind, flags, options)


def _call(name: str, *arguments: object) -> None:
    import ctypes  # imported late, since some builds of Python lack it

    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise StatedbError(
            f"Hermes' user cannot reach its home from the host, and root may not make a private mount of it "
            f"({name}: {os.strerror(ctypes.get_errno())}). Run this as a root that has CAP_SYS_ADMIN.",
            code="unsupported_host",
        )
