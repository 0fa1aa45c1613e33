"""Spares the health job its copy of a database that has the very bytes that passed the last full check. All of them are
read and hashed, so damage that leaves the file's times alone is found as soon."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress

from ...backups.increments import extend
from ...errors import StatedbError
from ...hermes import config_file
from ...host import disk, files
from ...sqlitefile.pages import CONTENT
from ..formats import LastPass
from ..profiles import Profile

Hashed = tuple[str, str]


def look(profile: Profile) -> Hashed | None:
    """Returns the stamp and a digest of the database's files. None if it is being written, or cannot be read."""
    path = profile.store.path
    with profile.store.account.acting(), suppress(StatedbError, OSError):
        if stamp := extend.stamp(path):
            return stamp, " ".join(files.sha256(path + each) for each in CONTENT if files.exists(path + each))
    return None


def holds(profile: Profile, seen: Hashed | None) -> bool:
    """An open problem or a disk that runs short needs the whole job, which ends or raises its alert."""
    state, store = profile.config.memory.read(), profile.store
    last = profile.within(state)[0].get("last_pass")
    if not (last and seen) or state["problems"]:
        return False
    with store.account.acting():
        needs = disk.recovery_needs(store.path, store.work_dir)
        has_room = all(disk.free_bytes(folder) >= needed + profile.reserve() for folder, needed in needs.items())
    return has_room and last["digest"] == _digest(profile, seen, last["programs"])


def note(profile: Profile, seen: Hashed | None, programs: list[str], *, has_passed: bool) -> None:
    """`seen` is from before the copy was made. `programs` are the files of what checked it."""
    with profile.store.account.acting():
        is_what_was_checked = seen and seen[0] == extend.stamp(profile.store.path)
    with profile.edit() as (notes, _):
        notes.pop("last_pass", None)
        if seen and has_passed and is_what_was_checked:
            notes["last_pass"] = LastPass(digest=_digest(profile, seen, programs), programs=programs)


def _digest(profile: Profile, seen: Hashed, programs: list[str]) -> str:
    """Another Hermes, SQLite or statedb, or other settings, may judge the same bytes differently."""
    facts: list[object] = [seen, profile.config.release, profile.config.written_at]
    with profile.store.account.acting():
        for path in (*programs, os.path.join(profile.store.folder, config_file.CONFIG)):
            with suppress(OSError):
                status = os.stat(path)
                facts.append((path, status.st_ino, status.st_ctime_ns))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
