"""The SQLite files in a home besides its store."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import stat
from collections.abc import Collection, Sequence

from ..host import hard_links
from ..sqlitefile.header import MAGIC
from .homes import BESIDE, INCIDENTS, REBUILT, SNAPSHOTS, STORE

# Profiles are homes of their own. The other folders hold copies, programs or other programs' files.
_OURS = (SNAPSHOTS, INCIDENTS, REBUILT)
_OTHERS_AT_THE_TOP = (*_OURS, "profiles", "state-snapshots", "backups", "hermes-agent", "sandboxes")
_OTHER_FOLDERS = (".git", "node_modules", "site-packages", "__pycache__", "*.retired-wal-*", BESIDE + "*")
# Copies are skipped: a damaged file that was set aside would raise an alert forever.
_COPIES = (STORE + "*", "*.bak*", "*corrupt*", "*backup*", "*.old", "*.partial", "*.incomplete*", "*.quarantine.db")
_LIKELY_COPIES = ("*.db[.~_-]*", "*.sqlite*[.~]*", "*[-_. ]copy*", "*[-_.]old.*", "*.orig")
HERMES_OWN = (
    "kanban.db",
    "response_store.db",
    "memory_store.db",
    "projects.db",
    "verification_evidence.db",
    "shared-state.db",
    "cron/executions.db",
)
# Hermes adds databases to these folders from release to release. A sidecar shows that such a file has been one.
_HERMES_FOLDERS = ("cron", "gateway")
# A task may put any file in the place of its database.
_WORKSPACES = ("kanban/workspaces/*", "kanban/boards/*/workspaces/*")
# What lies there is the agent's work, a browser's or a cache. It may be huge, and comes and goes.
_UNPROTECTED = (
    *_WORKSPACES,
    *(
        f"{each}/*"
        for each in ("workspace", "workspaces", "home", "tmp", "logs", "node", "mcp-installs", "checkpoints")
    ),
    *(f"{each}/*" for each in ("cache", "*_cache", "*.cache", "browser[-_]*", "chrome-debug", *_OTHERS_AT_THE_TOP)),
    "kanban/boards/_archived/*",
)
_DEEPEST = 6
PLUGIN_FOLDERS = ("plugins", "plugin-data")


def find(home: str, known: Collection[str], ignored: Sequence[str]) -> list[str]:
    """Returns paths relative to the home. A file needs an SQLite header, unless it is `known` or one of Hermes' own."""
    found: list[str] = []

    def keep_known(error: OSError) -> None:
        """Keeps the known databases of a folder that cannot be listed, since they may still exist."""
        if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            folder = os.path.join(error.filename, "")
            found.extend(path for path in known if os.path.join(home, path).startswith(folder))

    for folder, folders, names in os.walk(home, onerror=keep_known):
        inside = "" if folder == home else os.path.relpath(folder, home)
        folders[:] = [
            name
            for name in folders
            if inside.count("/") + 2 <= _DEEPEST
            and not _matches(name, _OTHER_FOLDERS + (() if inside else _OTHERS_AT_THE_TOP))
            and not _matches(os.path.join(inside, name), ignored)
        ]
        for name in names:
            path = os.path.join(inside, name)
            is_wanted = (not is_a_copy(name) or is_protected(path)) and not _matches(path, ignored)
            if is_wanted and is_database(os.path.join(folder, name), path, path in known):
                found.append(path)
    # Under another name than the one in use, a database lacks its WAL, and may look damaged.
    paths = {name: os.path.realpath(os.path.join(home, name)) for name in found}
    candidates = [*paths.values(), os.path.join(home, STORE)]
    return sorted(name for name, path in paths.items() if hard_links.name_in_use(path, candidates) == path)


def of_hermes(home: str) -> list[str]:
    """Returns those of Hermes' own that are there, without walking the home."""
    boards = glob.glob(os.path.join(glob.escape(home), "kanban/boards/*/kanban.db"))
    names = (*HERMES_OWN, *(os.path.relpath(each, home) for each in boards))
    return [name for name in names if is_database(os.path.join(home, name), name, False)]


def is_protected(name: str) -> bool:
    """Whether a database at this path within its profile gets backups and repairs. The others are only checked."""
    *folders, last = name.split("/")
    is_a_namesake = last == STORE and name.partition("/")[0] in PLUGIN_FOLDERS
    is_aside = _matches(last, _COPIES + _LIKELY_COPIES) and not is_a_namesake
    is_aside |= any(_matches(each, _OTHER_FOLDERS) for each in folders)
    return not (is_aside or _matches(name, _UNPROTECTED)) and len(folders) < _DEEPEST


def is_ignored(name: str, patterns: Sequence[str]) -> bool:
    """A pattern for a folder covers all that is in it."""
    parts = name.split("/")
    return any(_matches("/".join(parts[: depth + 1]), patterns) for depth in range(len(parts)))


def archives(home: str, name: str) -> list[str]:
    """If this is a board, returns the names under which Hermes' own command has put away boards of its name."""
    folder, slug = os.path.split(os.path.dirname(name))
    pattern = os.path.join(glob.escape(os.path.join(home, folder, "_archived", slug)) + "-[0-9]*", "kanban.db")
    found = (
        (os.path.basename(os.path.dirname(each)) for each in glob.glob(pattern)) if folder == "kanban/boards" else ()
    )
    # The name ends with the time, and perhaps with a number. Another board's name may begin like this one.
    return [each for each in found if re.fullmatch(r"-\d{9,}(-\d+)?", each.removeprefix(slug))]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_a_copy(name: str) -> bool:
    return _matches(name, _COPIES)


def is_database(path: str, in_its_profile: str, known: bool) -> bool:
    """A file that has lost its header still counts if it is `known` to have had one, or is one of Hermes' own."""
    folder, name = os.path.split(in_its_profile)
    expected = (
        in_its_profile in (STORE, *HERMES_OWN)
        or (name == "kanban.db" and os.path.dirname(folder) == "kanban/boards")
        or (folder in _HERMES_FOLDERS and name.endswith(".db") and os.path.exists(path + "-wal"))
    )
    known = known and not _matches(in_its_profile, _WORKSPACES)
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not (status.st_size or known):
            return False
        if expected or known or status.st_size % 512:
            return expected or known
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return known or expected
