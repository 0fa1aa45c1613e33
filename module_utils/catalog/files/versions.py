"""The versions that a file or a folder has had, in the order of the points."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

from ... import dates
from ...errors import StatedbError, explain
from ...hermes import own_files
from ...hermes.store import Store
from ...host import disk
from ...next_step import advice
from ...quantities import size_text
from ...text import aligned, first_of, printable
from .. import archives
from ..choice import Choice
from ..increments import chains
from ..points import Backup, missing, points
from .formats import FILE, UNSAVED, Entry
from .states import FilesState

FORMAT = 1

_NAMES_SHOWN = 3


class Version(NamedTuple):
    source: str  # the first point that has it
    at: float
    entries: dict[str, Entry]  # empty while there is nothing at that path


class ListedVersion(TypedDict):
    point: str
    at: float
    exists: bool
    size: int
    mode: int | None
    sha256: str | None
    changed: list[str]
    problem: str | None


class Versions(TypedDict):
    format: int
    path: str
    versions: list[ListedVersion]
    not_checked: list[str]
    summary: list[str]


def of(store: Store, path: str) -> tuple[list[Version], list[str]]:
    """Oldest first. Also returns why some may be missing."""
    own = store.files
    present, states = points(own), dict[str, dict[str, Entry]]()
    unread = [*present.unread, *(text for _, text in missing(own))]
    for backup in present.backups:
        try:
            with store.account.acting(), disk.scratch(own.snapshots) as scratch:
                states.update(_states(backup, path, scratch))
        except (StatedbError, OSError) as error:
            unread.append(str(explain(error)).rstrip("."))
    found: list[Version] = []
    for point in (one for each in present.all for one in each.unfolded()):
        if point.gap:
            unread.append(point.gap.reason)
        elif point.source in states and states[point.source] != (found[-1].entries if found else {}):
            found.append(Version(point.source, point.at, states[point.source]))
    return found, list(dict.fromkeys(unread))


def listing(store: Store, path: str) -> Versions:
    found, unread = of(store, path)
    if not (found or unread):
        raise never_saved(store, path)
    listed = [_listed(path, each, before) for each, before in zip(found, [None, *found])]
    table = [["TIME (UTC)", "SIZE", "MODE", "CHANGE"]]
    for each, before in zip(listed, [None, *listed]):
        size, mode = (size_text(each["size"]), f"{each['mode'] or 0:o}") if each["exists"] else ("-", "-")
        table.append([dates.exactly(each["at"]), size, mode, printable(_change(path, each, before))])
    lines = [f"The versions of {printable(os.path.join(store.folder, path))}:", *aligned(table, to_the_right=[1])]
    if wanted := next((each for each in reversed(listed[:-1]) if each["exists"] and not each["problem"]), None):
        lines.append(
            advice(
                "To put back the one before the last change, run {restore}.", files=[path], restore_from=wanted["point"]
            )
        )
    lines += [f"Not checked: {each}" for each in unread]
    return Versions(
        format=FORMAT, path=os.path.join(store.folder, path), versions=listed, not_checked=unread, summary=lines
    )


def never_saved(store: Store, path: str) -> StatedbError:
    kinds = f"the settings at the top of a profile, and the folders {', '.join(own_files.FOLDERS)}"
    why = "Check its name." if own_files.covers(path) else f"Only Hermes' databases and own files are saved: {kinds}."
    return StatedbError(f"No backup of {store.folder} on this host has {path}. {why}", code="no_copy")


def last_with(store: Store, path: str) -> Version | None:
    """Returns the last version at which this path was there, and was saved."""
    with suppress(StatedbError, OSError):
        saved = (
            each for each in reversed(of(store, path)[0]) if any(one.kind != UNSAVED for one in each.entries.values())
        )
        return next(saved, None)
    return None


def _states(backup: Backup, path: str, scratch: str) -> Iterator[tuple[str, dict[str, Entry]]]:
    """Yields the name of each point with its entries. Those of two points that are alike are one object."""
    base = backup.base if backup.chain else backup
    if not (base and base.is_intact):
        return
    entries = {
        each.path: each for each in FilesState(archives.fetch(base.path, scratch)[0], Choice(base.path)).entries(path)
    }
    if not backup.chain:
        yield backup.source, entries
        return
    with chains.reading(backup.chain.snapshots):
        for header, lines in (each for part in backup.chain.links().whole for each in part.increments()):
            edited = dict(filter(None, (_edited(line, entries, path) for line in lines)))
            if edited:
                entries = {name: each for name, each in {**entries, **edited}.items() if each}
            yield backup.chain.source(header["number"]), entries


def _edited(line: bytes, entries: dict[str, Entry], path: str) -> tuple[str, Entry | None] | None:
    verb, _, (key,), *rest = json.loads(line)
    name = os.fsdecode(bytes.fromhex(key["blob_hex"]))
    if not Entry(name, "").is_within(path):
        return None
    if not rest:
        return name, None
    values: dict[str, Any] = {field: rest[0][field] for field in Entry._fields[1:] if field in rest[0]}
    if values.get("link"):
        values["link"] = os.fsdecode(bytes.fromhex(values["link"]["blob_hex"]))
    return name, (entries[name] if verb == "patch" else Entry(name, ""))._replace(**values)


def _listed(path: str, version: Version, before: Version | None) -> ListedVersion:
    now, was, own = version.entries, before.entries if before else {}, version.entries.get(path)
    return {
        "point": version.source,
        "at": version.at,
        "exists": bool(now),
        "size": sum(each.size for each in now.values()),
        "mode": own.mode if own else None,
        "sha256": own.sha256 if own and own.kind == FILE else None,
        "changed": sorted(name for name in now.keys() | was.keys() if now.get(name) != was.get(name)),
        "problem": own.problem if own else None,
    }


def _change(path: str, version: ListedVersion, before: ListedVersion | None) -> str:
    if version["problem"]:
        return f"not saved: {version['problem']}"
    if not version["exists"]:
        return "deleted"
    if not (before and before["exists"]):
        return "made" if before else "first saved"
    inside = [os.path.relpath(each, path) for each in version["changed"] if each != path]
    if inside:
        return ", ".join(first_of(inside, _NAMES_SHOWN))
    return "mode changed" if version["sha256"] == before["sha256"] else "changed"
