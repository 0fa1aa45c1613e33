"""The layout of a Hermes home."""

from __future__ import annotations

import errno
import glob
import os
import re
import zlib
from contextlib import suppress

from ..host import files
from ..host.accounts import Account

STORE = "state.db"
FILES = "statedb-files.db"  # our table of Hermes' own files, which lies with the backups
DEFAULT_PROFILE = "default"
BESIDE = ".statedb"
SNAPSHOTS = "state-db-snapshots"
INCIDENTS = "state-db-incidents"
REBUILT = "state-db-rebuild"
MOVING = ".move"  # with a home's backups. No profile can have this name
UNIT_PATTERN = "hermes*.service"


def is_home(folder: str) -> bool:
    """A folder that fails with an I/O error counts as a home. One that we may not enter is left for root to find."""
    marks = (os.path.join(folder, name) for name in (STORE, "config.yaml", "profiles", SNAPSHOTS))
    try:
        return any(files.exists(mark, follow=False) for mark in marks)
    except OSError as error:
        return error.errno == errno.EIO


def profiles(home: str) -> dict[str, str]:
    """Returns the folder of each profile, by name. Each is a full home of its own."""
    root, name = split_profile(home)
    if root != home:
        return {name: home}
    found = {}
    with suppress(OSError):  # see `hides_profiles`
        paths = {name: os.path.join(home, "profiles", name) for name in files.names_in(os.path.join(home, "profiles"))}
        found = {name: path for name, path in paths.items() if not name.startswith(".") and _may_be_a_folder(path)}
    # A gateway that serves several profiles creates profiles/default, which is not a profile.
    stray = found.pop(DEFAULT_PROFILE, None)
    has_store = stray and files.may_exist(os.path.join(stray, STORE))
    return {DEFAULT_PROFILE: home, **found, **({"profiles/default": stray} if stray and has_store else {})}


def _may_be_a_folder(path: str) -> bool:
    try:
        return files.is_folder(path)
    except OSError as error:
        return error.errno != errno.ELOOP


def hides_profiles(home: str) -> bool:
    """True if the home may have profiles that `profiles` cannot list."""
    try:
        os.listdir(os.path.join(home, "profiles"))
    except OSError as error:
        return not isinstance(error, (FileNotFoundError, NotADirectoryError))
    return False


def split_profile(folder: str) -> tuple[str, str]:
    """Returns the home that contains a profile's folder, and the profile's name."""
    parent, name = os.path.split(folder)
    return (os.path.dirname(parent), name) if os.path.basename(parent) == "profiles" else (folder, DEFAULT_PROFILE)


def is_plain_path(name: str) -> bool:
    """Whether a stored path is relative, and by its name cannot lead out of a profile."""
    return not {"", ".", ".."} & set(name.split("/"))


def label(home: str, account: Account) -> str:
    """Returns a short name for a home, unique on its host and safe in a file or unit name."""
    user = re.sub(r"[^\w.-]", "_", account.name, flags=re.ASCII)
    is_usual = home == os.path.realpath(os.path.join(account.home, ".hermes"))
    return user if is_usual else f"{user}-{zlib.crc32(os.fsencode(home)):08x}"


def command(program: str, folder: str, *words: str) -> list[str]:
    """Returns a Hermes command line for an interpreter or launcher, to run with HERMES_HOME set. It names the profile,
    because Hermes would otherwise take the one last used."""
    profile = ["--profile", DEFAULT_PROFILE] if os.path.exists(os.path.join(folder, "active_profile")) else []
    entry = [] if os.path.basename(program) == "hermes" else ["-m", "hermes_cli.main"]
    return [program, *entry, *profile, *words]


def own_copies(path: str) -> list[str]:
    """Returns the copies that Hermes made of a store, as a backup or when it set the file aside. Oldest first."""
    folder, name = map(glob.escape, os.path.split(path))
    set_aside = (f"{name}.zeroed-*.bak", f"{name}.notadb-*.bak", f"{name}.malformed-backup-*[0-9]")
    patterns = (f"state-snapshots/*/{name}", *set_aside)
    found = (match for pattern in patterns for match in glob.glob(os.path.join(folder, pattern)))
    return sorted(filter(os.path.isfile, found), key=os.path.getmtime)
