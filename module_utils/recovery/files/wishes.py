"""What is to lie where, so that files are as they were at a point. Use it with the Hermes user's rights.

A path that was a link becomes that link again, and its target gets the content. A link that has taken the place of a
plain file is replaced itself, so nothing is written to a place that the backup knows nothing of.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from ...backups.files import table
from ...catalog import members
from ...catalog.files import formats as entries
from ...catalog.files.formats import Entry
from ...catalog.files.states import FilesState
from ...hermes import databases, homes, own_files
from ...hermes.seeds import Seeds
from ...hermes.store import Store
from ...host import files, mounts
from . import nodes
from .formats import StoredReplacement
from .nodes import FILE, FOLDER, LINK, FileNode, Replacement, kind_of


class Wishes:
    def __init__(self, store: Store, state: FilesState) -> None:
        self.store, self.state, self.top = store, state, os.path.realpath(store.folder)
        self.entries = {each.path: each for each in state.entries()}
        self.by_place: dict[str, Replacement] = {}
        self.not_in_the_copy: list[str] = []  # it was too large then, or could not be read
        self.in_no_backup: list[str] = []  # it is so now
        self.written_since: list[str] = []
        self._children: dict[str, list[Entry]] = {}
        for each in self.entries.values():
            self._children.setdefault(os.path.dirname(each.path), []).append(each)

    def restore(self, path: str) -> None:
        """The file or folder becomes exactly what it was."""
        for entry in self.tops(path):
            self._restore(entry, self._place_of(entry.path), is_named=entry.path == path)

    def fill_in(self, seeds: Seeds) -> None:
        """Only what is missing, empty or one of Hermes' defaults is replaced."""
        for entry in self.tops(""):
            self._fill_in(entry, self._place_of(entry.path), seeds)

    def go_on_with(self, begun: Sequence[StoredReplacement]) -> None:
        """What a killed run has left half done no longer looks like Hermes' default."""
        for stored in begun:
            name, place = stored["name"], os.path.normpath(os.path.join(self.top, stored["place"]))
            now, new = nodes.at(place), nodes.from_record(stored["new"])
            if kind_of(now) in (None, FOLDER) or now in (nodes.from_record(stored["old"]), new):
                self.written_since = [each for each in self.written_since if each != name]
                if kind_of(new) != FILE:
                    self._want(name, place, new)
                elif now != new and name in self.entries:
                    self._want_entry(self.entries[name], place)

    def tops(self, path: str) -> list[Entry]:
        """Of a folder such as `kanban`, the backups have only some files deep inside."""
        within = {name: each for name, each in self.entries.items() if each.is_within(path)}
        return [each for name, each in within.items() if os.path.dirname(name) not in within]

    def _restore(self, entry: Entry, place: str, *, is_named: bool = False) -> None:
        if entry.kind == entries.UNSAVED:
            self.not_in_the_copy.append(entry.path)
            return
        target = self._target(entry, place)
        if not is_named and any(self._is_in_no_backup(entry.path, each) for each in {place, target} if each):
            self.in_no_backup.append(entry.path)
            return
        if target != place:
            self._want(entry.path, place, FileNode(LINK, content=entry.link or ""))
        if target:
            self._want_entry(entry, target)
        if target and entry.kind == entries.FOLDER:
            for child in self._children.get(entry.path, ()):
                self._restore(child, os.path.join(target, os.path.basename(child.path)))
        for folder in filter(None, {place, target}):
            self._remove_extras(entry.path, folder, is_a_folder=folder == target and entry.kind == entries.FOLDER)

    def _remove_extras(self, name: str, folder: str, *, is_a_folder: bool) -> None:
        if not nodes.is_real(folder) or os.path.realpath(os.path.join(self.top, name)) != folder:
            return
        for child in files.names_in(folder):
            path, place = f"{name}/{child}", os.path.join(folder, child)
            if (is_a_folder and path in self.entries) or place in self.by_place:
                continue
            if self._saved_now.get(path):
                self._want(path, place, None)
                self._remove_extras(path, place, is_a_folder=False)
            elif path in self._saved_now:
                self.in_no_backup.append(path)

    def _fill_in(self, entry: Entry, place: str, seeds: Seeds) -> None:
        if entry.kind == entries.UNSAVED:
            self.not_in_the_copy += [] if files.may_exist(place) else [entry.path]
            return
        target = self._target(entry, place)
        if os.path.islink(place) and os.path.exists(place):
            target = os.path.realpath(place)
        elif target != place and self._is_free(entry.path, place, seeds):
            self._want(entry.path, place, FileNode(LINK, content=entry.link or ""))
        elif target != place:
            self.written_since.append(entry.path)
            target = place if entry.kind == entries.FOLDER and nodes.is_real(place) else None
        if not target or entry.kind == entries.LINK:
            return
        if entry.kind == entries.FOLDER and nodes.is_real(target):
            if seeds.is_bundled_skill(entry.path):
                self._restore(entry._replace(link=None), target)
                return
        elif self._is_free(entry.path, target, seeds):
            self._want_entry(entry, target)
        else:
            is_same = os.path.isfile(target) and os.access(target, os.R_OK, effective_ids=True)
            self.written_since += [] if is_same and files.sha256(target) == entry.sha256 else [entry.path]
            return
        for child in self._children.get(entry.path, ()):
            self._fill_in(child, os.path.join(target, os.path.basename(child.path)), seeds)

    def _is_free(self, name: str, place: str, seeds: Seeds) -> bool:
        if self._is_in_no_backup(name, place):
            return False
        kind = kind_of(nodes.at(place))
        if kind == FOLDER:
            return not os.listdir(place)
        return seeds.is_seed(name, nodes.content_at(place)) if kind == FILE else kind in (None, LINK)

    def _place_of(self, path: str) -> str:
        """Folders above it that are missing come back too, without their other files."""
        above, name = os.path.split(path)
        if not above:
            return os.path.join(self.top, name)
        place = self._place_of(above)
        if files.is_folder(place):
            return os.path.join(os.path.realpath(place), name)
        entry = self.entries.get(above) or Entry(above, entries.FOLDER, 0o700)
        target = self._target(entry, place) or place
        if target != place:
            self._want(above, place, FileNode(LINK, content=entry.link or ""))
        if not nodes.is_real(target):
            self._want_entry(entry, target)
        return os.path.join(target, name)

    def _target(self, entry: Entry, place: str) -> str | None:
        """Returns where the content belongs. If a link led into a folder that is gone, as on a disk that is no longer
        mounted, the content takes the link's own place."""
        if entry.kind == entries.LINK:
            return None
        target = os.path.realpath(os.path.join(os.path.dirname(place), entry.link)) if entry.link else place
        is_inside = mounts.is_within(target, homes.split_profile(self.top)[0])
        return target if is_inside or os.path.isdir(os.path.dirname(target)) else place

    def _want_entry(self, entry: Entry, place: str) -> None:
        if entry.kind == entries.FOLDER:
            self._want(entry.path, place, FileNode(FOLDER, entry.mode))
        else:
            node, read = FileNode(FILE, entry.mode, entry.sha256 or ""), partial(self.state.read, entry)
            self.by_place[place] = Replacement(entry.path, place, nodes.at(place), node, read, entry.size)

    def _want(self, name: str, place: str, node: FileNode | None) -> None:
        self.by_place[place] = Replacement(name, place, nodes.at(place), node)

    def _is_in_no_backup(self, name: str, place: str) -> bool:
        status = files.status_of(place, follow=False) if nodes.is_real(os.path.dirname(place)) else None
        if not status or not stat.S_ISREG(status.st_mode):
            return False
        is_readable = status.st_size <= table.LARGEST and os.access(place, os.R_OK, effective_ids=True)
        return not is_readable or (databases.is_protected(name) and databases.is_database(place, name, False))

    @cached_property
    def _saved_now(self) -> dict[str, bool]:
        """Each path that a backup would look at now, and whether it would get its content."""
        found = own_files.find(self.store.folder, members.with_backups(self.store), follows_out=True)
        return dict(self._within_the_limits(table.within_the_limit(found)))

    def _within_the_limits(self, found: Iterator[own_files.Found]) -> Iterator[tuple[str, bool]]:
        room = table.ROOM
        for each in found:
            size = each.status.st_size if each.status and stat.S_ISREG(each.status.st_mode) else 0
            fits = size <= min(room, table.LARGEST)
            room -= size if fits else 0
            is_readable = os.access(os.path.join(self.top, each.path), os.R_OK, effective_ids=True)
            yield each.path, bool(each.link or (fits and is_readable and not each.problem))
