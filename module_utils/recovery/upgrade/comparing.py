"""What a home lacks of what it had when Hermes was stopped for the upgrade."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict

from ...catalog.files import states
from ...catalog.files.states import FilesState
from ...catalog.unpack import unpack
from ...hermes import config_file, cron_jobs, own_files
from ...hermes.store import Store
from ...hermes.tables import ENDED_COLUMN, MESSAGES, SESSIONS
from ...host import files
from ...sqlite_errors import is_of_the_disk
from ...text import first_of
from ...writer import checks

_LISTED = 5
# A migration may renumber messages, and Hermes stores a transcript anew when a user retries a turn.
_GONE = f"""
SELECT count(*) FROM earlier.{MESSAGES} old LEFT JOIN earlier.{SESSIONS} own ON own.id = old.session_id
WHERE CASE
    WHEN own.id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM main.{SESSIONS} WHERE id = own.id)
        THEN NOT (:prunes AND own.{ENDED_COLUMN} IS NOT NULL)
    WHEN EXISTS (
        SELECT 1 FROM main.{MESSAGES} WHERE id = old.id AND session_id IS old.session_id AND content IS old.content
    ) THEN 0
    ELSE NOT EXISTS (
        SELECT 1 FROM main.{MESSAGES} WHERE session_id = old.session_id AND role IS old.role AND content IS old.content
        AND (timestamp IS old.timestamp OR id > (SELECT max(id) FROM earlier.{MESSAGES}))
    )
END
"""
_LAYOUT = "SELECT CAST(sql AS BLOB) FROM {}.sqlite_master WHERE sql IS NOT NULL ORDER BY 1"


class Compared(TypedDict):
    gone: int
    kept: int
    is_migrated: bool
    problem: str | None


def messages(present: str, earlier: str, prunes: bool) -> Compared:
    """Runs under Hermes' interpreter. A Hermes that `prunes` was set to delete old conversations before the upgrade."""
    try:
        with closing(sqlite3.connect(f"{Path(present).as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
            connection.execute("ATTACH ? AS earlier", [f"{Path(earlier).as_uri()}?mode=ro"])
            (gone,) = connection.execute(_GONE, {"prunes": prunes}).fetchone()
            (had,) = connection.execute(f"SELECT count(*) FROM earlier.{MESSAGES}").fetchone()
            now, before = (connection.execute(_LAYOUT.format(each)).fetchall() for each in ("main", "earlier"))
    except sqlite3.Error as error:
        if is_of_the_disk(error):
            raise
        return Compared(gone=0, kept=0, is_migrated=True, problem=checks.said(error))
    return Compared(gone=gone, kept=had - gone, is_migrated=now != before, problem=None)


def unpacked(copy: str, scratch: str) -> str:
    return unpack(copy, scratch).path


def is_set_to_prune(folder: str) -> bool:
    return bool(config_file.setting(folder, "sessions", "auto_prune"))


def changed_files(main: Store, pinned: FilesState) -> dict[str, str | None]:
    """Returns the pinned files that differ now, each with its present checksum, or None if it is gone or empty."""
    now = {each: _checksum(main, each.path) for each in pinned.entries() if each.kind == states.FILE}
    return {each.path: found for each, found in now.items() if found != (each.sha256 if each.size else None)}


def lost_files(main: Store, pinned: FilesState) -> Iterator[str]:
    """Yields a clause for the cron jobs that are gone, and one for the memories."""
    if names := gone_jobs(main, pinned):
        yield f"these cron jobs of {main.folder} are gone: {', '.join(first_of(names, _LISTED))}"
    memories = [each.path for each in pinned.entries("memories") if own_files.is_memory(each.path) and each.size]
    if names := [each for each in memories if not _checksum(main, each)]:
        yield f"these memories of {main.folder} are gone: {', '.join(first_of(names, _LISTED))}"


def gone_jobs(main: Store, pinned: FilesState) -> list[str]:
    content = b""
    with main.account.acting(), suppress(OSError):
        content = Path(main.folder, own_files.CRON_JOBS).read_bytes()
    had = (each for each in pinned.entries(own_files.CRON_JOBS) if each.kind == states.FILE)
    return [name for each in had for name in cron_jobs.gone_from(content, pinned.read(each))]


def has_newer_settings(main: Store, pinned: FilesState) -> bool:
    had = (each for each in pinned.entries(config_file.CONFIG) if each.kind == states.FILE)
    with main.account.acting():
        mark = config_file.migration_mark(config_file.text(main.folder))
    return any(config_file.migration_mark(pinned.read(each)) != mark for each in had)


def _checksum(main: Store, name: str) -> str | None:
    path = os.path.join(main.folder, name)
    with main.account.acting(), suppress(OSError):
        return files.sha256(path) if os.path.isfile(path) and files.size(path) else None
    return None
