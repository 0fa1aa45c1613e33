"""Keeps the old files, writes the new ones beside them, and then renames each into place.

All that needs room is done before the first rename. All of this runs with the Hermes user's rights.
"""

from __future__ import annotations

import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Sequence

from ...errors import Busy, StatedbError
from ...host import disk, files, mounts
from ..journal import REPLACED
from . import nodes
from .formats import StoredReplacement
from .nodes import FILE, FOLDER, LINK, Replacement, kind_of

_DRAFT = ".statedb-restore."
_OUTSIDE = "outside-the-home"
_BLOCK = 4096


class ChangedMeanwhile(Busy):
    def __init__(self, place: str) -> None:
        super().__init__(f"Something keeps writing to {place}. Stop that, then run this again.")


def require_possible(replacements: Sequence[Replacement], incidents: str) -> None:
    needs, folders = Counter[int](), dict[int, str]()

    def add(folder: str, size: int) -> None:
        device = os.stat(folder).st_dev
        folders.setdefault(device, folder)
        needs[device] += size + _BLOCK

    for each in replacements:
        folder, is_a_mode = _nearest(each.place), kind_of(each.old) == kind_of(each.new) == FOLDER
        if not is_a_mode and not os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
            raise StatedbError(
                f"The Hermes user cannot write in {folder}, where {each.name} belongs. Correct its owner or its mode, "
                "then run this again.",
                code="permission_denied",
            )
        add(folder, each.size)
        if kind_of(each.old) == FILE:
            if (mount := mounts.of(each.place)) and mount.point == each.place:
                cause = f"{each.place} is a mount point, so it cannot be replaced. Run this outside the container."
                raise StatedbError(cause, code="bad_path")
            add(disk.nearest(incidents), files.size(each.place))
    for device, size in needs.items():
        disk.require(folders[device], size, "putting the files back")


def keep(replacement: Replacement, profile: str, incident: str) -> StoredReplacement:
    """Copies the old file into the incident's folder, and returns what the record must say before the next step."""
    name, place, old, new = replacement[:4]
    within, kept = os.path.relpath(place, profile), None
    if old and old.kind == FILE:
        first = os.path.join(incident, REPLACED, within if mounts.is_within(place, profile) else _OUTSIDE + place)
        # A run that goes on after a kill can find another version than the one it has kept.
        names = itertools.chain([first], (f"{first}.~{number}~" for number in itertools.count(1)))
        kept = next(each for each in names if not files.exists(each) or files.sha256(each) == old.content)
        if not files.exists(kept):
            files.make_folder(os.path.dirname(kept))
            files.copy_into_place(place, kept)
            if files.sha256(kept) != old.content:
                raise ChangedMeanwhile(place)
    return {
        "name": name,
        "place": within,
        "old": old.stored() if old else None,
        "new": new.stored() if new else None,
        "kept": kept and os.path.relpath(kept, incident),
        "draft": os.path.relpath(_draft_for(place), profile) if kind_of(new) in (FILE, LINK) else None,
        "undoes": replacement.undoes,
    }


def write_drafts(replacements: Sequence[Replacement]) -> dict[str, str]:
    """Returns each draft by the place that it is for."""
    drafts = {each.place: _draft_for(each.place) for each in replacements}
    for each in replacements:
        if each.new and each.new.kind == LINK:
            os.symlink(each.new.content, drafts[each.place])
        elif each.new and each.new.kind == FILE:
            with files.create(drafts[each.place]) as file:
                file.write(each.read())
                file.flush()
                os.fchmod(file.fileno(), each.new.mode)
                os.fsync(file.fileno())
    return drafts


def remove_drafts(stored: Iterable[StoredReplacement], profile: str) -> None:
    for draft in (each["draft"] for each in stored):
        if draft and os.path.basename(draft).startswith(_DRAFT):
            path = os.path.normpath(os.path.join(profile, draft))
            if files.exists(path, follow=False):
                os.unlink(path)


def put_in_place(replacements: Sequence[Replacement], drafts: dict[str, str]) -> None:
    """Nothing is replaced that differs from what was kept."""
    gone = set()
    for each in reversed(replacements):
        # A rename can replace neither a folder by a file, nor a file by a folder.
        if each.old and (not each.new or (each.old.kind == FOLDER) != (each.new.kind == FOLDER)):
            _require(each.place, each.old)
            (os.rmdir if each.old.kind == FOLDER else os.unlink)(each.place)
            gone.add(each.place)
    for each in (each for each in replacements if each.new):
        if kind_of(each.new) == FOLDER:
            files.make_folder(each.place)
        else:
            files.make_folder(os.path.dirname(each.place))
            _require(each.place, None if each.place in gone else each.old)
            os.rename(drafts[each.place], each.place)
    folders = {each.place: each.new.mode for each in reversed(replacements) if each.new and each.new.kind == FOLDER}
    for folder in sorted({os.path.dirname(each.place) for each in replacements} - folders.keys()):
        if nodes.is_real(folder):
            files.sync(folder)
    # The modes come last, since a folder may be read-only.
    for folder, mode in folders.items():
        with files.opened_folder(folder) as fd:
            os.fchmod(fd, mode)
            os.fsync(fd)


def _require(place: str, node: nodes.FileNode | None) -> None:
    if nodes.at(place) != node or not nodes.is_real(os.path.dirname(place)):
        raise ChangedMeanwhile(place)


def _nearest(place: str) -> str:
    """Returns the folder above it that exists now, and is on the filesystem where it will lie."""
    folder = os.path.dirname(place)
    while not nodes.is_real(folder):
        folder = os.path.dirname(folder)
    return folder


def _draft_for(place: str) -> str:
    return os.path.join(_nearest(place), f"{_DRAFT}{hashlib.sha256(os.fsencode(place)).hexdigest()[:16]}.partial")
