"""Where Hermes has a conversation besides its store. Use this with the Hermes user's rights."""

from __future__ import annotations

import gzip
import json
import os
import zipfile
import zlib
from collections.abc import Collection
from typing import IO

from ..errors import Unreadable
from ..host import files
from ..sqlitefile.pages import open_regular

TRANSCRIPTS, LOGS = ("sessions", "pending_messages"), "logs"
RESPONSES = "response_store.db"  # of Hermes' API server, with whole histories
ROUTES = "sessions/sessions.json"
UNREADABLE = (OSError, Unreadable, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError)


def drop_routes(folder: str, ids: Collection[str]) -> None:
    """Hermes must be stopped. It copies the store's routes to this file, and takes up any that the store lacks, so a
    chat would go on under the id of a conversation that is gone."""
    path = os.path.realpath(os.path.join(folder, ROUTES))
    if not files.exists(path):
        return
    try:
        with open(open_regular(path), "rb") as file:
            routes = dict(json.load(file))
    except (ValueError, TypeError, RecursionError):
        return  # Hermes cannot read it either
    kept = {key: each for key, each in routes.items() if not _leads_to(each, ids)}
    if kept != routes:
        files.write(path, json.dumps(kept, indent=2).encode(), os.stat(path).st_mode & 0o777)


def _leads_to(route: object, ids: Collection[str]) -> bool:
    return isinstance(route, dict) and str(route.get("session_id")) in ids


def files_in(folder: str) -> list[str]:
    """Raises if a folder cannot be listed."""

    def fail(error: OSError) -> None:
        if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            raise error

    paths = (os.path.join(top, name) for top, _, names in os.walk(folder, onerror=fail) for name in names)
    return sorted(filter(os.path.isfile, paths))


def names_any(path: str, ids: Collection[str]) -> bool:
    """Whether a file has one of the ids in its name or its bytes, which are unpacked. Each row of a conversation has
    its id, so this also finds those in a damaged database and in free pages. Raises one of UNREADABLE."""
    wanted = [each.encode(errors="surrogateescape") for each in ids]
    if _is_named_for(path, ids):
        return True
    with open(open_regular(path), "rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic.startswith(b"\x1f\x8b"):
            with gzip.open(file) as unpacked:
                return _has(unpacked, wanted)
        if magic != b"PK\x03\x04":
            return _has(file, wanted)
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    if _is_named_for(member.filename, ids) or _has(stream, wanted):
                        return True
    return False


def _is_named_for(path: str, ids: Collection[str]) -> bool:
    name = os.path.basename(path)
    stem = os.path.splitext(name)[0]
    return stem in ids or stem.removeprefix("session_") in ids or any(f"_dump_{each}_" in name for each in ids)


def _has(stream: IO[bytes] | gzip.GzipFile, wanted: list[bytes]) -> bool:
    overlap, window = max(map(len, wanted), default=1), b""
    while piece := stream.read(files.CHUNK):
        window = window[-overlap:] + piece
        if any(each in window for each in wanted):
            return True
    return False


def may_name(path: str, ids: Collection[str]) -> bool:
    try:
        return names_any(path, ids)
    except UNREADABLE:
        return True
