"""What lies in a Hermes home."""

from __future__ import annotations

import glob
import os
import re
import zlib
from collections.abc import Sequence

from ..host import files, holders, processes
from ..host.accounts import Account
from ..host.processes import Process

STORE = "state.db"
DEFAULT_PROFILE = "default"
SNAPSHOTS = "state-db-snapshots"
INCIDENTS = "state-db-incidents"
UNIT_PATTERN = "hermes*.service"

_SERVICE_WORDS = {"gateway", "dashboard", "serve"}


def is_home(folder: str) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in (STORE, "config.yaml", "profiles", SNAPSHOTS))


def profiles(home: str) -> dict[str, str]:
    """The folder of each profile; each is a full home of its own."""
    root, name = split_profile(home)
    if root != home:
        return {name: home}
    named = sorted(glob.glob(os.path.join(glob.escape(home), "profiles", "*", "")))
    found = {os.path.basename(path[:-1]): path[:-1] for path in named}
    # A gateway of several profiles makes a folder of this name, which is no profile.
    stray = found.pop(DEFAULT_PROFILE, None)
    has_store = stray and os.path.exists(os.path.join(stray, STORE))
    return {DEFAULT_PROFILE: home, **found, **({"profiles/default": stray} if stray and has_store else {})}


def split_profile(folder: str) -> tuple[str, str]:
    """The home that a profile's folder lies in, and the profile's name."""
    parent, name = os.path.split(folder)
    return (os.path.dirname(parent), name) if os.path.basename(parent) == "profiles" else (folder, DEFAULT_PROFILE)


def label(home: str, account: Account) -> str:
    """A short name for a home, unique on its host and fit for a file or a unit."""
    user = re.sub(r"[^\w.-]", "_", account.name, flags=re.ASCII)
    is_usual = home == os.path.realpath(os.path.join(account.home, ".hermes"))
    return user if is_usual else f"{user}-{zlib.crc32(os.fsencode(home)):08x}"


def command(python: str, folder: str, *words: str) -> list[str]:
    """Hermes' command line, for use with HERMES_HOME. Unless it is told the profile, it takes the one last used."""
    profile = ["--profile", DEFAULT_PROFILE] if os.path.exists(os.path.join(folder, "active_profile")) else []
    return [python, "-m", "hermes_cli.main", *profile, *words]


def own_copies(path: str) -> list[str]:
    """Those that Hermes makes of a store, in a backup or when it sets the file aside. Oldest first."""
    folder, name = map(glob.escape, os.path.split(path))
    patterns = (
        f"state-snapshots/*/{name}",
        f"{name}.zeroed-*.bak",
        f"{name}.notadb-*.bak",
        f"{name}.malformed-backup-*[0-9]",
    )
    found = (match for pattern in patterns for match in glob.glob(os.path.join(folder, pattern)))
    return sorted(filter(os.path.isfile, found), key=os.path.getmtime)


def served_by(argv: Sequence[str], environment: dict[str, str], user_home: str) -> str:
    """The folder that Hermes works in when it is started like this."""
    folder = os.path.normpath(environment.get("HERMES_HOME") or os.path.join(user_home, ".hermes"))
    for at, word in enumerate(argv):
        option, _, name = word.partition("=")
        if option in ("-p", "--profile"):
            name = name or "".join(argv[at + 1 : at + 2])
            root = split_profile(folder)[0]
            folder = root if name == DEFAULT_PROFILE else os.path.join(root, "profiles", name)
    return os.path.realpath(folder)


def runs_hermes(argv: Sequence[str]) -> bool:
    return any(os.path.basename(word) == "hermes" or word.startswith("hermes_cli") for word in argv[:3])


def hermes_processes() -> list[Process]:
    """Those that see the same files as we do; a container's paths mean nothing here."""
    found = filter(None, map(processes.describe, processes.pids()))
    root = holders.identity("/")
    return [
        each for each in found if runs_hermes(each.argv) and holders.identity(f"/proc/{each.pid}/root") in (root, None)
    ]


def is_service(process: Process) -> bool:
    """Whether this is one of Hermes' long-running commands, and not someone's chat."""
    return runs_hermes(process.argv) and not _SERVICE_WORDS.isdisjoint(process.argv[:6])


def named_in_pid_file(folder: str) -> Process | None:
    pid = files.read_json(os.path.join(folder, "gateway.pid")).get("pid")
    return processes.describe(pid) if isinstance(pid, int) else None


def unsaved_turns(folder: str) -> dict[str, int]:
    """Turns that Hermes set aside when it could not store them: counted, never touched."""
    transcripts = glob.glob(os.path.join(glob.escape(folder), "sessions", "*.jsonl"))
    pending = glob.glob(os.path.join(glob.escape(folder), "pending_messages", "*.json*"))
    lines = 0
    for path in filter(os.path.isfile, transcripts):
        try:
            with open(path, "rb") as file:
                lines += sum(1 for line in file if line.strip())
        except OSError:
            continue
    return {"transcript_files": len(transcripts), "transcript_lines": lines, "pending_files": len(pending)}
