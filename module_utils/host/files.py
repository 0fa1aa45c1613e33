"""Private files, and changes to folders that survive a power cut."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import stat
import struct
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

from .. import progress
from ..errors import StatedbError
from ..sqlitefile import sectors
from ..sqlitefile.pages import open_regular

CHUNK = 1 << 20
# A write this soon after the last can leave a file's times as they were.
TIME_GRAIN = 2.0
_COMPARED = 1 << 17
_FS_IOC_GETVERSION = 0x80007601 | struct.calcsize("l") << 16
NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)


def create(path: str) -> IO[bytes]:
    """Open for writing a file that only its owner can read."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    drop_acls(fd)
    return open(fd, "wb")


def make_folder(path: str) -> None:
    if not os.path.isdir(path):
        if not os.path.lexists(os.path.dirname(path)):
            make_folder(os.path.dirname(path))
        os.makedirs(path, mode=0o700, exist_ok=True)
        drop_acls(path)
        sync(os.path.dirname(path))


def drop_acls(file: str | int) -> None:
    """Removes inherited ACLs. A default ACL overrides the umask, and a later chmod would let the ACL's users in."""
    for name in ("system.posix_acl_access", "system.posix_acl_default"):
        with suppress(OSError, AttributeError):  # the file has no ACL, or the system does not support them
            os.removexattr(file, name)


@contextmanager
def closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def opened_folder(path: str) -> Iterator[int]:
    with closing(os.open(path, os.O_RDONLY | os.O_DIRECTORY)) as fd:
        yield fd


def copy(
    source: str | int,
    target: str,
    *,
    limit: int | None = None,
    stage: str = "",
    between: Callable[[], None] | None = None,
    rescue: bool = False,
) -> int:
    """Copies a path or an open file up to its current size, ignoring later growth. With `rescue`, unreadable sectors
    are marked in the copy instead of raising an error. Returns the number of unreadable bytes."""
    read = sectors.read if rescue else sectors.read_all
    done = unread = 0
    opened = nullcontext(source) if isinstance(source, int) else closing(open_regular(source))
    with opened as fd, create(target) as writer:
        total = os.fstat(fd).st_size if limit is None else limit
        while done < total and (piece := read(fd, min(total - done, CHUNK), done)):
            done += writer.write(piece)
            unread += sectors.unread_in(piece)
            if stage and not done % (64 * CHUNK):
                progress.report(stage, done, total)
            if between and done < total:
                between()
    return unread


def refresh(fd: int, target: str, between: Callable[[], None] | None = None, *, rescue: bool = True) -> int:
    """Like `copy`, onto an outdated copy. It writes only what differs."""
    read = sectors.read if rescue else sectors.read_all
    done = unread = 0
    with open(target, "r+b") as copied:
        while piece := read(fd, _COMPARED, done):
            if piece != os.pread(copied.fileno(), len(piece), done):
                copied.seek(done)
                copied.write(piece)
            done, unread = done + len(piece), unread + sectors.unread_in(piece)
            if between and not done % CHUNK:
                between()
        copied.truncate(done)
    return unread


def status_of(path: str, *, follow: bool = True) -> os.stat_result | None:
    """Returns None only if the file does not exist. Other errors are raised, where os.path would hide them."""
    try:
        return os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return None


def exists(path: str, *, follow: bool = True) -> bool:
    return status_of(path, follow=follow) is not None


def may_exist(path: str) -> bool:
    try:
        return exists(path, follow=False)
    except OSError:
        return True


def size(path: str) -> int:
    status = status_of(path)
    return status.st_size if status else 0


def identity(path: str) -> tuple[int, int] | None:
    status = status_of(path)
    return (status.st_dev, status.st_ino) if status else None


def lasting_identity(folder: str) -> list[int | None] | None:
    """Returns a folder's inode number, and its generation if the filesystem has one. A reboot can change the device
    number, and a new folder often gets the inode number of one that was just deleted."""
    with suppress(OSError), opened_folder(folder) as fd:
        return [os.fstat(fd).st_ino, generation(folder)]
    return None


def generation(path: str) -> int | None:
    """Tells apart the files that have had one inode number. It opens the file, so call it while no lock is held."""
    with suppress(OSError), closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as fd:
        return struct.unpack_from("I", fcntl.ioctl(fd, _FS_IOC_GETVERSION, bytes(8)))[0] or None
    return None


def is_folder(path: str) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def names_in(folder: str) -> list[str]:
    """Returns [] only if the folder is empty or missing. Other errors are raised, where a glob would hide them."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def sync(path: str) -> None:
    """Flush a file or a folder to the disk."""
    with closing(os.open(path, os.O_RDONLY)) as fd:
        os.fsync(fd)


def rename(source: str, target: str) -> None:
    os.rename(source, target)
    sync(os.path.dirname(target))


def sync_tree(top: str) -> None:
    for folder, _, names in os.walk(top):
        for name in (*names, "."):
            sync(os.path.join(folder, name))


def try_rename(source: str, target: str) -> bool:
    """Flushes a file and renames it. Returns False if the target is on another filesystem."""
    sync(source)
    try:
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def copy_into_place(source: str, target: str) -> None:
    """The copy gets its name only once it is whole and flushed."""
    copy(source, target + ".partial")
    sync(target + ".partial")
    rename(target + ".partial", target)


def publish(source: str, target: str) -> None:
    """Moves a finished file to its final name atomically. Refuses to overwrite an existing file."""
    sync(source)
    try:
        os.link(source, target)
    except OSError as error:
        if os.path.lexists(target):
            raise StatedbError(
                f"{target} exists already, and is never overwritten. Choose another name.", code="output_exists"
            ) from None
        if error.errno not in NO_HARD_LINKS:
            raise
        os.rename(source, target)  # a filesystem without hard links
    remove(source)
    sync(os.path.dirname(target))


def write(path: str, content: bytes, mode: int = 0o600, prefix: str = ".") -> None:
    """Replaces a file atomically. `prefix` begins the name of its draft."""
    fd, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=prefix, suffix=".partial")
    try:
        with open(fd, "wb") as file:
            file.write(content)
            file.flush()
            drop_acls(fd)
            os.fchmod(fd, mode)
            os.fsync(fd)
        rename(draft, path)
    finally:
        remove(draft)


def write_alone(path: str, content: bytes, prefix: str) -> None:
    """Like `write`, but first removes the drafts with this prefix that a killed run has left."""
    folder = os.path.dirname(path)
    for name in (each for each in names_in(folder) if each.startswith(prefix)):
        remove(os.path.join(folder, name))
    write(path, content, prefix=prefix)


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def write_json(path: str, content: Any) -> None:
    write(path, json_bytes(content))


def read_json(path: str) -> dict[str, Any]:
    """Returns the object in a JSON file, or {} if the file is missing, unreadable or invalid. Use it only where that is
    harmless: statedb's own files are read through `records`."""
    try:
        with open(open_regular(path), "rb") as file:
            content = json.load(file)
    except (OSError, ValueError, StatedbError):
        return {}
    return content if isinstance(content, dict) else {}


def require_readable(path: str) -> None:
    """Reads the whole file, if it exists, and raises an error if any byte is unreadable."""
    with suppress(FileNotFoundError), sectors.Stream(path) as file:
        while file.read(CHUNK):
            pass


def contains(path: str, marks: Collection[bytes]) -> bool:
    seam, overlap = b"", max(map(len, marks), default=1)
    with sectors.Stream(path) as file:
        while chunk := file.read(CHUNK):
            chunk = seam + chunk
            if any(each in chunk for each in marks):
                return True
            seam = chunk[-overlap:]
    return False


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with sectors.Stream(path) as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()
