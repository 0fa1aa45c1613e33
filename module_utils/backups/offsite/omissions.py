"""Words what a copy leaves out."""

from __future__ import annotations

from collections.abc import Sequence

from ...catalog.offsite.formats import PackingList
from ...text import first_of, printable
from . import rules

_LINKS_NAMED, _LINES, _NAMES = 10, 50, 12


def left_out(contents: PackingList) -> list[str]:
    """Returns what a user might miss. An entry stays the same for as long as it holds, so it can be told once."""
    by_folder: dict[str, list[str]] = {}
    for name in contents["links_out"]:
        own = rules.in_its_profile(name)
        by_folder.setdefault(name.removesuffix(own) + own.partition("/")[0], []).append(name)
    entries = list(contents.get("left_out", []))
    for folder, names in by_folder.items():
        if len(names) > _LINKS_NAMED:
            entries.append(f"{folder}: what its many links lead to outside the home")
        else:
            entries += [f"{name}: what this link leads to outside the home" for name in names]
    return sorted(set(map(printable, entries)))


def warnings(entries: Sequence[str]) -> list[str]:
    return [f"WARNING: not in the copy: {each}" for each in first_of(entries, _LINES)]


def on_purpose(contents: PackingList) -> list[str]:
    omitted = sorted(contents.get("omitted", {}).items())
    return [printable(f"left out ({kind}): {', '.join(first_of(names, _NAMES))}") for kind, names in omitted]
