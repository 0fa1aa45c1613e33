"""Walks a folder, and sorts what it has: plain files, databases, links, and what stays out of a copy."""

from __future__ import annotations

import csv
import fnmatch
import glob
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import Unreadable
from ...hermes import databases, homes
from ...host import files, mounts
from ...sqlitefile.pages import SIDECARS, open_regular
from . import rules

_VENV_CFG = "pyvenv.cfg"
_OF_A_VENV = (
    *(_VENV_CFG, "lib/python[0-9]*", "lib/pypy[0-9]*", "lib64/python[0-9]*", "include/python[0-9]*", "include/site"),
    *("bin/python", "bin/python[0-9]", "bin/python[0-9].*[0-9t]", "bin/pip", "bin/pip[0-9]*", "bin/pydoc.bat"),
    *("bin/[aA]ctivate", "bin/[aA]ctivate.*", "bin/activate_this.py", "bin/deactivate.bat"),
)
_TOP_OF_A_VENV = {_VENV_CFG, "bin", "lib", "lib64", "include", "share", "etc", ".gitignore", ".lock", "CACHEDIR.TAG"}
_FACTS = "facts.json"
_INSTALLERS_WORK = (_FACTS, ".*lock", ".staging*", "fetch-" + "[0-9a-f]" * 12 + "*")


class Amount(NamedTuple):
    size: float
    files: float


@dataclass
class Walked:
    """The keys are names in the copy, and the values are the paths on this host."""

    plain: dict[str, str] = field(default_factory=dict)  # files, folders and links
    databases: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, rules.Omission] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    size: int = 0

    def fits(self, room: Amount) -> bool:
        return self.size <= room.size and len(self.plain) <= room.files


class Walker:
    def __init__(
        self, home: str, stores: Collection[str], known: Collection[str], excluded: Sequence[str], ours: Collection[str]
    ) -> None:
        """`stores` and the `known` databases are names. `ours` are the paths of folders that hold copies."""
        self._home, self._stores, self._known, self._excluded, self._ours = home, stores, known, excluded, ours
        self._programs: set[str] = set()
        self._sidecars: set[str] = set()

    def walk(self, name: str, path: str, room: Amount) -> Walked:
        """Follows no link. It stops as soon as the tree is too large for the `room`."""
        tree, waiting = Walked(), [(name, path)]
        while waiting and tree.fits(room):
            name, path = waiting.pop()
            try:
                waiting += reversed(self._sort(name, path, tree))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                tree.unread.append(name)
        return tree

    def _sort(self, name: str, path: str, tree: Walked) -> list[tuple[str, str]]:
        """Returns what a folder has, in an order that puts a database before its sidecars."""
        if name in self._sidecars:
            return []
        if reason := name and self._against(name, path):
            tree.dropped[name] = reason
            self._sidecars.update(name + suffix for suffix in SIDECARS)
            return []
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            return self._enter(name, path, tree)
        if stat.S_ISLNK(status.st_mode):
            tree.plain[name] = tree.links[name] = path
        elif self._is_database(name, path, status):
            tree.databases[name] = path
            self._sidecars.update(name + suffix for suffix in SIDECARS)
        elif stat.S_ISREG(status.st_mode):
            tree.plain[name] = path
        if rules.in_its_profile(name) != homes.STORE:
            tree.size += status.st_size
        return []

    def _against(self, name: str, path: str) -> rules.Omission | None:
        if name in self._stores or path in self._ours:
            return rules.OF_THIS_HOST
        if not mounts.is_within(path, self._home) and rules.is_excluded_outside(path, self._excluded):
            return rules.EXCLUDED
        return rules.PROGRAM if path in self._programs else rules.against(name, self._excluded)

    def _enter(self, name: str, path: str, tree: Walked) -> list[tuple[str, str]]:
        names = sorted(os.listdir(path))
        if name and _is_only_a_venv(path, names):
            tree.dropped[name] = rules.PROGRAM
            return []
        if _VENV_CFG in names:
            self._programs.update(_of_a_venv(path))
        if rules.in_its_profile(name) == "tools":
            self._programs.update(_of_hermes_tools(path, names))
        tree.plain[name] = path
        return [(os.path.join(name, each), os.path.join(path, each)) for each in names]

    def _is_database(self, name: str, path: str, status: os.stat_result) -> bool:
        own = rules.in_its_profile(name)
        # Nothing writes to a file like state.db.bak, so restic can read it, and the host need not hold it twice.
        is_at_rest = own.startswith(homes.STORE + ".") and "/" not in own and status.st_nlink == 1
        if is_at_rest and not os.path.exists(path + "-shm"):
            return False
        return databases.is_database(path, own, name in self._known)


def _is_only_a_venv(folder: str, names: Sequence[str]) -> bool:
    """Under another name it may be a project, with files of its own in bin/ or lib/."""
    return os.path.basename(folder) in ("venv", ".venv") and _VENV_CFG in names and set(names) <= _TOP_OF_A_VENV


def _of_a_venv(folder: str) -> Iterator[str]:
    """Yields the paths of the interpreter, the packages, and the scripts and data that each package has recorded."""
    top = glob.escape(folder)
    for pattern in _OF_A_VENV:
        yield from glob.glob(f"{top}/{pattern}")
    for record in glob.glob(f"{top}/lib*/py*/site-packages/*.dist-info/RECORD"):
        packages = os.path.dirname(os.path.dirname(record))
        # Without the record, the package's scripts are kept.
        with suppress(OSError, Unreadable, csv.Error), open(open_regular(record), errors="surrogateescape") as file:
            for row in csv.reader(line for line in file if line.startswith("../")):
                yield os.path.normpath(os.path.join(packages, row[0]))


def _of_hermes_tools(folder: str, names: Sequence[str]) -> list[str]:
    """Returns what Hermes' installer keeps in tools/. A new host has its own, which a rebuild must not replace."""
    packages = files.read_json(os.path.join(folder, _FACTS)).get("packages")
    listed = packages.items() if isinstance(packages, dict) else ()
    entries = {name: str(each["entry"]) for name, each in listed if isinstance(each, dict) and "entry" in each}
    # Earlier versions stay after an update, under names like python-3.14.0-linux-x64.
    patterns = [*map(glob.escape, entries.values()), *(f"{glob.escape(name)}-*-linux-*" for name in entries)]
    if not entries and _FACTS in names and fnmatch.filter(names, "python-*-linux-*"):
        patterns = ["*-*-linux-*"]
    if not patterns:
        return []
    return [
        os.path.join(folder, name) for each in (*patterns, *_INSTALLERS_WORK) for name in fnmatch.filter(names, each)
    ]
