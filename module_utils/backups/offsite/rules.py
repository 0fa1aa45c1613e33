"""Says by its name whether a path belongs into a copy, and words what does not. A name is a path within the home."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from ...catalog.offsite.formats import USER_HOME, PackingList, is_files, split_key
from ...hermes import homes
from ...host import disk, mounts
from ...sqlitefile.pages import SIDECARS
from ...text import first_of, printable

_LINKS_NAMED, _MOST_WARNINGS = 10, 50


class Omission(NamedTuple):
    text: str
    may_be_missed: bool = False


PROGRAM, CACHE, EXCLUDED = Omission("programs"), Omission("caches"), Omission("excluded")
OF_THIS_HOST = Omission("")  # our own folders, and what describes running processes
_COPIES = Omission("Hermes' own copies of earlier states", True)
_BROWSER = Omission("a browser's profile, with its logins", True)
_RETIRED = Omission("what Hermes saved of a deleted WAL", True)

ANYWHERE = (
    *("node_modules", "site-packages", "__pycache__", ".cache", "*.pyc", "gateway.pid", "cron.pid"),
    *(disk.SCRATCH_PREFIX + "*", homes.BESIDE, homes.BESIDE + "-[0-9]*"),
)
# At the top of a profile. These can appear while restic is at work.
VOLATILE = (*(homes.STORE + suffix for suffix in SIDECARS), homes.INCIDENTS, homes.SNAPSHOTS)

_AT_THE_TOP = {
    PROGRAM: ("hermes-agent", "installs", "runtimes", "node"),
    CACHE: ("checkpoints",),
    OF_THIS_HOST: (
        *(*VOLATILE, homes.REBUILT + "*", homes.STORE + "*.lock", homes.STORE + ".repair-attempts.json"),
        *("*.pid", "gateway.lock", "gateway_state.json", "processes.json"),
    ),
    _COPIES: ("backups", "state-snapshots"),
    _BROWSER: ("browser-profile", "browser-profiles", "browser_profile", "browser_profiles", "chrome-debug"),
    _RETIRED: (".retired-wal-*", homes.STORE + ".retired-wal-*"),
}
_PROGRAMS = ("bin/uv", "bin/uvx", "bin/tirith")
# Of cache/, these hold what people sent and what Hermes made for them. Conversations refer to it.
_MEDIA = ("images", "audio", "videos", "documents", "screenshots", "citations", "generated")
# In other folders, such as a workspace, a link can lead to anything that the agent has worked on.
_OWN_FOLDERS = (
    *("memories", "skills", "skill-bundles", "plugins", "hooks", "scripts", "tools", "models", "skins", "cron"),
    *("sessions", "pending_messages", "gateway", "state", "platforms", "pairing", "whatsapp", "auth", "mcp-tokens"),
    *("vault", "hindsight", "byterover", "kanban", "cache"),
)


def against(name: str, excluded: Sequence[str]) -> Omission | None:
    own = in_its_profile(name)
    parent, last = os.path.split(own)
    if _matches(last, ANYWHERE):
        return OF_THIS_HOST
    if is_excluded(name, excluded):
        return EXCLUDED
    if own in _PROGRAMS:
        return PROGRAM
    if parent == "cache" and last not in _MEDIA:
        return CACHE
    return None if parent else next((reason for reason, names in _AT_THE_TOP.items() if _matches(own, names)), None)


def is_hermes_own(name: str) -> bool:
    """True for the files and folders whose links are followed."""
    first, *below = in_its_profile(name).split("/")
    is_in_own_folder = first in _OWN_FOLDERS and not (first == "kanban" and "workspaces" in below)
    return not below or is_in_own_folder or is_profile(name) or is_in_user_home(name)


def is_profile(name: str) -> bool:
    return os.path.dirname(name) == "profiles"


def is_in_user_home(name: str) -> bool:
    return name.startswith(USER_HOME + "/")


def in_its_profile(name: str) -> str:
    return split_key(name)[1]


def shown(name: str) -> str:
    if is_files(name):
        return f"Hermes' own files in {os.path.dirname(name) or 'the home'}"
    return "~" + name.removeprefix(USER_HOME) if is_in_user_home(name) else name


def as_patterns(given: Sequence[str], home: str, user_home: str) -> list[str]:
    """Takes exclusions as people write them: relative to the home, or as full paths."""
    full = (os.path.normpath(re.sub(r"^~(?=/)", lambda _: os.path.realpath(user_home), each)) for each in given)
    patterns = [each.removeprefix(home).lstrip("/") if mounts.is_within(each, home) else each for each in full]
    # As in .gitignore, /logs can mean the home's own, unless the machine has something of that name.
    return patterns + [each.lstrip("/") for each in patterns if each.startswith("/") and not glob.glob(each)]


def is_excluded(name: str, excluded: Sequence[str]) -> bool:
    return any(_matches(each, excluded) for each in (name, in_its_profile(name)))


def is_excluded_outside(path: str, excluded: Sequence[str]) -> bool:
    """Only a full path in the setting can name something outside the home."""
    patterns = [each for each in excluded if each.startswith("/")]
    return bool(patterns) and any(_matches(str(each), patterns) for each in (path, *PurePath(path).parents))


def is_in_excluded(store: str, excluded: Sequence[str]) -> bool:
    """Only a folder can take a store with it. A pattern such as *.db is surely not meant to."""
    return any(is_excluded(str(each), excluded) for each in list(PurePath(store).parents)[:-1])


def is_withheld(name: str, real: str, home: str, excluded: Sequence[str]) -> bool:
    """Whether the operator has excluded this name, a folder above it, or the `real` path that it leads to."""
    if mounts.is_within(real, home):
        names = {name, os.path.relpath(real, home)}
    elif is_excluded_outside(real, excluded):
        return True
    else:
        names = {name}
    return any(is_excluded(each, excluded) or is_in_excluded(each, excluded) for each in names)


def left_out(contents: PackingList) -> list[str]:
    """Returns what a user might miss. An entry stays the same for as long as it holds, so it can be told once."""
    by_folder: dict[str, list[str]] = {}
    for name in contents["links_out"]:
        own = in_its_profile(name)
        by_folder.setdefault(name.removesuffix(own) + own.partition("/")[0], []).append(name)
    entries = list(contents.get("left_out", []))
    for folder, names in by_folder.items():
        if len(names) > _LINKS_NAMED:
            entries.append(f"{folder}: what its many links lead to outside the home")
        else:
            entries += [f"{name}: what this link leads to outside the home" for name in names]
    return sorted(set(map(printable, entries)))


def as_warnings(entries: Sequence[str]) -> list[str]:
    return [f"WARNING: not in the copy: {each}" for each in first_of(entries, _MOST_WARNINGS)]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
