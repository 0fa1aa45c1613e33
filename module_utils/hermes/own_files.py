"""Which files of a profile are Hermes' own: its settings, secrets, memories, skills, cron jobs, scripts and hooks."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..host import mounts
from ..sqlitefile.pages import SIDECARS
from . import databases, homes

CRON_JOBS = "cron/jobs.json"

# The order is that in which they are saved, so that a limit costs the skills and never a memory.
FOLDERS = (
    *("memories", "cron", "auth", "mcp-tokens", "vault", "pairing", "platforms/pairing"),
    *("hooks", "scripts", "skins", "skill-bundles", "plugins", "skills"),
)
_BOARDS = "kanban/boards/*/board.json"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


_AT_THE_TOP = _any_of("*.yaml", "*.yml", "*.json", "*.toml", "*.md", "*.env", ".env.*", "active_profile")
# These describe running processes, or Hermes makes them again.
_PASSING_AT_THE_TOP = _any_of(
    *("*cache*", "gateway_state.json", "processes.json", "channel_directory.json", ".skills_prompt_snapshot.json"),
    *(".update_*", ".restart_*", "*_seen_*", "*_thread_counts.json", "*build-stamp.json", "*.db.*"),
)
_PASSING = _any_of(
    *("cron/output", "cron/ticker_*", "cron/*.lock", "cron/.*.tmp", "memories/*.lock", "memories/.*.tmp"),
    *("skills/.*.lock", "skills/.hub/index-cache", "skills/.hub/quarantine", "skills/.curator_backups"),
)
_ANYWHERE = _any_of(
    *(".git", "node_modules", "site-packages", ".venv", "venv", "__pycache__", "*.pyc", ".cache"),
    *(homes.BESIDE + "*", ".*.partial"),
)


class Found(NamedTuple):
    path: str  # within the profile
    status: os.stat_result | None  # of a link's target. None if that is missing or not followed, or with a `problem`
    link: str | None = None
    leads_out: bool = False
    problem: str | None = None


def covers(path: str) -> bool:
    """Whether this path within a profile would be saved, to judge by its name."""
    parts = path.split("/")
    ways = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    if any(map(_ANYWHERE.match, parts)) or any(map(_PASSING.match, ways)):
        return False
    if any(each in FOLDERS for each in ways):
        return True
    if len(parts) == 1:
        return bool(_AT_THE_TOP.match(path)) and not _PASSING_AT_THE_TOP.match(path)
    return len(parts) == 4 and fnmatch.fnmatchcase(path, _BOARDS)


def is_memory(path: str) -> bool:
    return os.path.dirname(path) == "memories" and path.endswith(".md")


def is_written_in_service(path: str) -> bool:
    """Whether Hermes keeps in it what its users have told it, or have asked for."""
    return path.startswith(("memories/", "cron/", "skills/", "pairing/", "platforms/pairing/"))


def is_credential(path: str) -> bool:
    """Whether it holds tokens that Hermes renews by itself."""
    return path.split("/")[0] in ("auth.json", "auth", ".anthropic_oauth.json", "mcp-tokens")


def find(folder: str, known_databases: Collection[str], *, follows_out: bool) -> Iterator[Found]:
    """Yields a folder before what is in it. Links are followed, but only with `follows_out` to outside the home."""
    home = homes.split_profile(folder)[0]

    def is_database(path: str) -> bool:
        return databases.is_protected(path) and databases.is_database(f"{folder}/{path}", path, path in known_databases)

    def walk(path: str, above: tuple[str, ...]) -> Iterator[Found]:
        full, link = os.path.join(folder, path), None
        try:
            status, real = os.lstat(full), os.path.join(above[-1], os.path.basename(path))
            if stat.S_ISLNK(status.st_mode):
                link, real = os.readlink(full), os.path.realpath(full)
                leads_out = not mounts.is_within(real, home)
                is_a_loop = any(mounts.is_within(each, real) for each in (folder, *above))
                if is_a_loop or (leads_out and not follows_out) or not os.path.exists(full):
                    yield Found(path, None, link, leads_out and not is_a_loop)
                    return
                status = os.stat(full)
            names = sorted(os.listdir(full)) if stat.S_ISDIR(status.st_mode) else None
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            yield Found(path, None, link, problem=f"it cannot be read ({error.strerror})")
            return
        if names is not None:
            yield Found(path, status, link)
            for name in (each for each in names if not (_ANYWHERE.match(each) or _PASSING.match(f"{path}/{each}"))):
                yield from walk(f"{path}/{name}", (*above, real))
        elif stat.S_ISREG(status.st_mode):
            owner = next((path.removesuffix(each) for each in SIDECARS if path.endswith(each)), None)
            may_be_one = not status.st_size % 512 or path.endswith(".db") or path in known_databases
            if not (is_database(owner) if owner else may_be_one and is_database(path)):
                yield Found(path, status, link)

    top = (name for name in sorted(os.listdir(folder)) if name not in FOLDERS and covers(name))
    boards = (os.path.relpath(each, folder) for each in sorted(glob.glob(os.path.join(glob.escape(folder), _BOARDS))))
    for path in (*top, *filter(covers, boards), *FOLDERS):
        yield from walk(path, (os.path.realpath(os.path.dirname(os.path.join(folder, path))),))
