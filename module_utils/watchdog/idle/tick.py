"""A tick that only compares the host with a picture of it, and notes the time if nothing has changed.

It judges nothing. At any difference, doubt or error it leaves the tick to the engine, which then makes a new picture.
The zipapp runs this file before it loads the engine, so it imports only what costs no time: `json` alone would take
longer than all the rest.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import stat
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from .formats import IdlePicture, Outline, TimedFile, WatchedParts

NAME, FORMAT = "idle.cache", 1
TICK, WATCH = "tick", "watch"
TIME_WIDTH = 14  # as in 1772373900.001

_MOST_READ = 1 << 20
_DRAFT = ".idle.partial"


def suffices(folder: str) -> bool:
    """Returns False if the engine has to run. `folder` is that of the jobs."""
    held: list[int] = []
    try:
        with open(os.path.join(folder, NAME), "rb") as file:
            picture: IdlePicture = marshal.loads(file.read())
        _lock(folder, fcntl.LOCK_SH, held)  # uninstalling waits for it
        return picture["format"] == FORMAT and picture["uid"] == os.geteuid() and _tick(picture, held)
    except Exception:
        return False
    finally:
        for fd in held:
            os.close(fd)


def _tick(picture: IdlePicture, held: list[int]) -> bool:
    now = time.time()
    if now >= picture["until"] or any(status(path) != was for path, was in picture["files"].items()):
        return False
    if not all(_has_the_same_names(path, *was) for path, was in picture["folders"].items()):
        return False
    last = {job: float(text) for job, text in _times_in(picture["timed"][-1]).items()}
    if not 0 <= now - last[TICK] < picture["longest_pause"]:
        return False
    due = [job for job, every in picture["every"].items() if now // every != last[job] // every]
    if WATCH in due and not (picture["watched"] and _is_calm(picture["watched"])):
        return False
    new = dict.fromkeys((TICK, *due), b"%.3f" % now)
    for path in picture["locks"]:
        _lock(path, fcntl.LOCK_EX, held)
    for file, old in [(each, _times_in(each)) for each in picture["timed"]] if due else ():
        if old.keys() & new.keys():
            _write(file, _with_times(file, {**old, **new}))
    return True


def status(path: str) -> object:
    """Returns a value that changes with the file, its rights, and the file that it links to."""
    try:
        found = [os.lstat(path)]
        found += [os.stat(path)] if stat.S_ISLNK(found[0].st_mode) else []
    except OSError as error:
        return error.errno
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]


def outline(path: str, *, with_names: bool = True) -> Outline:
    """For what changes all the time in ways that do not matter, as a folder does in which a file is replaced."""
    try:
        found = os.stat(path)
        names = sorted(os.listdir(path)) if with_names else None
    except OSError as error:
        return error.errno, None
    return (found.st_ino, found.st_mode, found.st_uid, found.st_gid, os.access(path, os.W_OK)), names


def _has_the_same_names(path: str, exact: object, was: Outline) -> bool:
    return status(path) == exact or outline(path, with_names=was[1] is not None) == was


def checksum(path: str, extents: Sequence[tuple[int, int]]) -> int:
    fd, total = _open(path), 0
    try:
        for start, length in extents:
            for at in range(start, start + length, _MOST_READ):
                total = zlib.crc32(os.pread(fd, min(_MOST_READ, start + length - at), at), total)
    finally:
        os.close(fd)
    return total


def users_of(inodes: Collection[int]) -> list[str]:
    """Returns a line for each process that has one of these files open, and for each lock on one."""
    found = set()
    with open("/proc/locks") as table:
        for words in map(str.split, table):
            if words[-3].rpartition(":")[2] in map(str, inodes):
                found.add(" ".join(words[1:]))
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            descriptors = os.listdir(f"/proc/{pid}/fd")
        except OSError:
            continue
        for link in (f"/proc/{pid}/fd/{each}" for each in descriptors):
            try:
                if os.readlink(link).startswith("/") and (inode := os.stat(link).st_ino) in inodes:
                    found.add(f"{pid} {inode}")
            except OSError:
                continue
    return sorted(found)


def _is_calm(watched: WatchedParts) -> bool:
    """Whether the watch job would see just what it saw the last time, and no error in a log."""
    for folder, least in watched["room"].items():
        disk = os.statvfs(folder)
        is_short = disk.f_bavail * disk.f_frsize < least or (disk.f_files and disk.f_favail < watched["least_inodes"])
        if is_short or disk.f_flag & os.ST_RDONLY:
            return False
    if any(status(path) != was for path, was in watched["files"].items()):
        return False
    if any(outline(path, with_names=was[1] is not None) != was for path, was in watched["outlines"].items()):
        return False
    if any(checksum(path, extents) != was for path, extents, was in watched["checksums"]):
        return False
    texts = [_rest_of(path, start) for path, start in watched["logs"].items()]
    texts += [_output_of(watched["journal"])] if watched["journal"] else []
    if any(len(text) >= _MOST_READ or phrase in text for text in filter(None, texts) for phrase in watched["phrases"]):
        return False
    return users_of(watched["inodes"]) == watched["users"]


def _open(path: str) -> int:
    """The Hermes user can put a link anywhere, and for root to open some devices is enough to do harm."""
    place = os.open(path, os.O_PATH)
    try:
        if stat.S_IFMT(os.fstat(place).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise OSError(f"{path} is no file.")
        return os.open(f"/proc/self/fd/{place}", os.O_RDONLY | os.O_NONBLOCK)
    finally:
        os.close(place)


def _rest_of(path: str, start: int) -> bytes:
    with open(_open(path), "rb") as file:
        return os.pread(file.fileno(), _MOST_READ, start)


def _output_of(command: list[str]) -> bytes:
    """If the program hangs, this tick notes no time. After a few such ticks, the pause brings in the engine."""
    read_end, write_end = os.pipe()
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 2)]
    with open(read_end, "rb") as pipe:
        with open(write_end, "wb"):
            actions = [*quiet, (os.POSIX_SPAWN_DUP2, write_end, 1)]
            pid = os.posix_spawn(command[0], command, os.environ, file_actions=actions)
        output = pipe.read(_MOST_READ)
    os.waitpid(pid, 0)
    return output


def _lock(path: str, kind: int, held: list[int]) -> None:
    held.append(_open(path))
    fcntl.flock(held[-1], kind | fcntl.LOCK_NB)


def _times_in(file: TimedFile) -> dict[str, bytes]:
    """Raises if anything else in the file has changed."""
    content = _rest_of(file["path"], 0)
    times = {job: content[places[0] : places[0] + TIME_WIDTH] for job, places in file["places"].items()}
    if content != _with_times(file, times):
        raise ValueError(file["path"])
    return times


def _with_times(file: TimedFile, times: dict[str, bytes]) -> bytes:
    content = bytearray(file["content"])
    for job, places in file["places"].items():
        for at in places:
            content[at : at + TIME_WIDTH] = times[job]
    return bytes(content)


def _write(file: TimedFile, content: bytes) -> None:
    """Root writes into a user's folder only with that user's rights."""
    if not file["as_user"]:
        _replace(file["path"], content, file["mode"])
        return
    (uid, gid, groups), own = file["as_user"], (os.getegid(), os.getgroups())
    try:
        os.setgroups(groups)
        os.setegid(gid)
        os.seteuid(uid)
        _replace(file["path"], content, file["mode"])
    finally:
        os.seteuid(0)
        os.setegid(own[0])
        os.setgroups(own[1])


def _replace(path: str, content: bytes, mode: int) -> None:
    draft = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}{_DRAFT}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        os.rename(draft, path)
    except OSError:
        os.unlink(draft)
        raise
