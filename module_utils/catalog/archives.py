"""Opens a source file: a database, a gzipped database, or a member of a zip archive."""

from __future__ import annotations

import gzip
import os
import tempfile
import zipfile
import zlib
from typing import IO

from .. import progress
from ..errors import StatedbError, Unreadable
from ..hermes import homes
from ..host import capture, disk, files, holders
from ..sqlitefile import btree, header, sectors
from ..sqlitefile.pages import CONTENT, open_regular

MEMBER_MARK = "!"
# How far an archive may expand beyond the size that a database header in it gives.
MAX_EXPANSION = 200
SMALL_ARCHIVE = 64 << 20

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"


def split(name: str) -> tuple[str, str | None]:
    """Returns (archive, member) for `backup.zip!profiles/work/state.db`, and (name, None) for a plain file."""
    archive, mark, member = name.rpartition(".zip" + MEMBER_MARK)
    return (archive + ".zip", member) if mark and not os.path.lexists(name) else (name, None)


def is_archive(path: str) -> bool:
    return _magic(path).startswith((_GZIP, _ZIP))


def _magic(path: str) -> bytes:
    with open(open_regular(path), "rb") as file:
        return sectors.read(file.fileno(), 4, 0)


def fetch(name: str, scratch: str) -> tuple[str, list[str]]:
    """Returns the path of an unpacked file that will not change, and notes on any damage to its archive."""
    path, member = split(name)
    try:
        magic = _magic(path)
    except FileNotFoundError:
        raise Unreadable(f"{path} does not exist. Check the path.", code="bad_path") from None
    archived = magic.startswith(_GZIP) or magic == _ZIP
    if not archived and not files.exists(path + "-shm") and not holders.scan(path).holders:
        return os.path.realpath(path), []
    target = os.path.join(tempfile.mkdtemp(dir=scratch), homes.STORE)
    if not archived:
        disk.require(scratch, disk.database_size(path), f"a copy of {path}")
        capture.capture(os.path.realpath(path), target, insist=True)
        return target, []
    if magic == _ZIP:
        return target, _unzip(path, member, target)
    with sectors.Stream(path) as stream, gzip.open(stream) as packed:
        return target, _unpack(packed, path, os.path.getsize(path), target)  # type: ignore[arg-type]


def members(path: str) -> list[str]:
    try:
        with sectors.Stream(path) as stream, zipfile.ZipFile(stream) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, OSError, NotImplementedError, UnicodeError):
        return []


def _unzip(path: str, member: str | None, target: str) -> list[str]:
    """Members are written under names of our own, so none can land outside the scratch folder."""
    names = members(path)
    stores = [name for name in names if os.path.basename(name) == homes.STORE]
    stores = stores or [name for name in names if name.endswith(".db")]
    member = member or (homes.STORE if homes.STORE in names else stores[0] if len(stores) == 1 else None)
    if member not in names or member is None:
        choice = "Is it whole, and a Hermes backup?"
        if stores:
            choice = f"Name one of {', '.join(stores[:5])} as {path}{MEMBER_MARK}MEMBER."
        raise Unreadable(f"{path} has no {member or homes.STORE}. {choice}")
    notes = []
    with sectors.Stream(path) as stream, zipfile.ZipFile(stream) as archive:
        for suffix in CONTENT:
            if member + suffix in names:
                try:
                    packed = archive.open(member + suffix)
                except (RuntimeError, zipfile.BadZipFile) as error:
                    raise Unreadable(f"{path} cannot be unpacked ({error}). Unpack it by hand.") from None
                with packed:
                    notes += _unpack(packed, path, archive.getinfo(member + suffix).compress_size, target + suffix)
    return notes


def _stated_size(start: bytes) -> int:
    """Returns the size that the database header states. A sound store can compress by any factor."""
    known = header.parse(start)
    return known.page_size * btree.u32(start, 28) if known else 0


def _unpack(packed: IO[bytes], path: str, packed_size: int, target: str) -> list[str]:
    limit = max(SMALL_ARCHIVE, MAX_EXPANSION * packed_size)
    written = checked = 0
    with files.create(target) as file:
        try:
            # Read in small pieces: a read that hits damage loses everything it had unpacked.
            while chunk := packed.read1(1 << 16):  # type: ignore[attr-defined]
                if written >= checked:
                    checked += 16 << 20
                    disk.require(os.path.dirname(target), 16 << 20, f"unpacking {path}")
                    progress.report("unpacking", written)
                if not written:
                    limit += _stated_size(chunk)
                written += file.write(chunk)
                if written > limit:
                    raise StatedbError(
                        f"{path} expands to more than {MAX_EXPANSION} times its size, and no database "
                        "header in it accounts for that. If it is a store, unpack it by hand and name the result.",
                        code="unusable_copy",
                    )
        except EOFError:
            return ["The archive is cut short; what could be unpacked was read."]
        except (zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
            # Past a fault in a deflate stream, wrong bytes look as good as right ones.
            raise Unreadable(
                f"{path} fails its checksum, so no byte of it can be trusted. Use another copy.", code="bad_checksum"
            ) from None
    return []
