"""Tells what an installer has put into a folder from the user's own files beside it."""

from __future__ import annotations

import csv
import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...errors import Unreadable
from ...host import files
from ...sqlitefile.pages import open_regular

VENV_MARK = "pyvenv.cfg"

_OF_A_VENV = (
    *(VENV_MARK, "lib/python[0-9]*", "lib/pypy[0-9]*", "lib64/python[0-9]*", "include/python[0-9]*", "include/site"),
    *("bin/python", "bin/python[0-9]", "bin/python[0-9].*[0-9t]", "bin/pip", "bin/pip[0-9]*", "bin/pydoc.bat"),
    *("bin/[aA]ctivate", "bin/[aA]ctivate.*", "bin/activate_this.py", "bin/deactivate.bat"),
)
_TOP_OF_A_VENV = {VENV_MARK, "bin", "lib", "lib64", "include", "share", "etc", ".gitignore", ".lock", "CACHEDIR.TAG"}
_FACTS = "facts.json"
_INSTALLERS_WORK = (_FACTS, ".*lock", ".staging*", "fetch-" + "[0-9a-f]" * 12 + "*")


def is_only_a_venv(folder: str, names: Sequence[str]) -> bool:
    """Under another name it may be a project, with files of its own in bin/ or lib/."""
    return os.path.basename(folder) in ("venv", ".venv") and VENV_MARK in names and set(names) <= _TOP_OF_A_VENV


def of_a_venv(folder: str) -> Iterator[str]:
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


def of_hermes_tools(folder: str, names: Sequence[str]) -> list[str]:
    """Returns what Hermes' installer keeps in tools/. A new host has its own, which a rebuild must not replace."""
    packages = files.read_json(os.path.join(folder, _FACTS)).get("packages")
    entries = {}
    if isinstance(packages, dict):
        entries = {name: str(each["entry"]) for name, each in packages.items() if "entry" in _as_dict(each)}
    # Earlier versions stay after an update, under names like python-3.14.0-linux-x64.
    patterns = [*map(glob.escape, entries.values()), *(f"{glob.escape(name)}-*-linux-*" for name in entries)]
    if not entries and _FACTS in names and fnmatch.filter(names, "python-*-linux-*"):
        patterns = ["*-*-linux-*"]
    if not patterns:
        return []
    return [
        os.path.join(folder, name) for each in (*patterns, *_INSTALLERS_WORK) for name in fnmatch.filter(names, each)
    ]


def _as_dict(value: object) -> dict[object, object]:
    return value if isinstance(value, dict) else {}
