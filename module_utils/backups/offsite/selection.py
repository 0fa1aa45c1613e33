"""Chooses what goes into a copy: the home, what Hermes' own links lead to, and the memory provider's files."""

from __future__ import annotations

import math
import os
import re
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...catalog.offsite.formats import USER_HOME
from ...hermes import homes, memory_provider
from ...hermes.store import Store
from ...host import files, hard_links, mounts
from ...quantities import size_text
from ...sqlitefile.pages import SIDECARS
from . import rules
from .trees import Amount, Walked, Walker

# For all that lies outside the home together. The host holds it a second time, for restic to read.
LIMIT = Amount(10**9, 50_000)

_SYSTEM = re.compile(r"(/usr(/local)?)?/(s?bin|lib(x?32|64|exec)?)/|/usr/share/|/proc/|/sys/")


@dataclass
class Selection:
    """The keys are names in the copy."""

    skipped: list[str] = field(default_factory=list)  # patterns for restic
    databases: dict[str, str] = field(default_factory=dict)  # each with the path to read it from
    outside: dict[str, str] = field(default_factory=dict)  # plain files, folders and links, each with its path
    followed: dict[str, str] = field(default_factory=dict)  # this and the rest are as in PackingList
    relinked: dict[str, str] = field(default_factory=dict)
    links_out: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    omitted: dict[str, list[str]] = field(default_factory=dict)


class _Piece(NamedTuple):
    """Something outside the home, which is taken whole or not at all."""

    name: str
    path: str
    is_link: bool


def of(
    home: Store, stores: Mapping[str, Store], known: Collection[str], excluded: Sequence[str], ours: Collection[str]
) -> Selection:
    """`stores` and the `known` databases are by their names. `ours` are the folders that hold what is sent."""
    chooser = _Chooser(home, stores, Walker(home.folder, stores, known, excluded, ours), excluded)
    with home.account.acting():
        profiles = [os.path.relpath(each, home.folder) for each in homes.profiles(home.folder).values()]
    wanted = (each for each in profiles if not rules.is_in_excluded(f"{each}/{homes.STORE}", excluded))
    declared = {each: memory_provider.paths_of(home, os.path.normpath(f"{home.folder}/{each}")) for each in wanted}
    with home.account.acting():
        return chooser.run(declared)


def user_home_of(home: Store) -> str:
    """Returns what ~ means to the programs that we run as the Hermes user."""
    return os.path.realpath(home.account.spawn_options()["env"].get("HOME") or home.account.home)


class _Chooser:
    def __init__(self, home: Store, stores: Mapping[str, Store], walker: Walker, excluded: Sequence[str]) -> None:
        self._home, self._stores, self._walker, self._excluded = home.folder, stores, walker, excluded
        self._container = home.installation.container if home.installation else None
        self._user_home, self._found, self._room = user_home_of(home), Selection(), LIMIT
        self._places = {"": home.folder}  # the folders and files that are in the copy, by their names there
        self._links: dict[str, str] = {}  # those that are still to be looked at
        self._dropped: dict[str, rules.Omission] = {}

    def run(self, declared: Mapping[str, list[str] | None]) -> Selection:
        found, top = self._found, _literal(self._home)
        found.skipped = [f"{top}/{profile}{each}" for profile in ("", "profiles/*/") for each in rules.VOLATILE]
        found.skipped += [f"{top}/{profile}{homes.STORE}" for profile in ("", "profiles/*/")]
        found.skipped += [f"{top}/**/{each}" for each in rules.ANYWHERE]
        tree = self._walker.walk("", self._home, Amount(math.inf, math.inf))  # restic reports what cannot be read
        for name in (*tree.databases, *(each for each in tree.dropped if os.path.basename(each) not in rules.ANYWHERE)):
            found.skipped += [f"{top}/{_literal(name + suffix)}" for suffix in ("", *SIDECARS)]
        self._add(tree)

        parts = [part for profile, paths in declared.items() for part in self._provided(profile, paths)]
        # What is taken can have links of its own.
        while parts := parts + self._behind_own_links():
            self._take(list(dict.fromkeys(parts)))
            parts = []
        for name, path in self._links.items():
            if self._leads_out(name, path) and (self._container or os.path.exists(path)):
                found.links_out.append(name)
        self._find_names_in_use()
        self._describe_dropped()
        return found

    def _add(self, tree: Walked) -> None:
        self._found.databases.update(tree.databases)
        self._links.update(tree.links)
        self._dropped.update(tree.dropped)

    def _leave_out(self, name: str, why: str) -> None:
        self._found.left_out.append(f"{rules.shown(name)}: {why}")

    def _provided(self, profile: str, paths: list[str] | None) -> list[_Piece]:
        if paths is None:
            provider = f"the memory provider of {os.path.normpath(f'{profile}/config.yaml')}"
            self._leave_out(provider, "Hermes could not be asked for its files outside the home")
        parts = []
        for each in paths or ():
            below = each.removeprefix("~/")
            # In Hermes' image, the home is also the user's home.
            path = os.path.normpath(os.path.join(self._home if self._container else self._user_home, below))
            real, is_inside = os.path.realpath(path), mounts.is_within(path, self._home)
            if self._container and not (is_inside and os.path.exists(path)):
                self._leave_out(each, "the memory provider may have files there, inside Hermes' container")
            elif is_inside or not files.may_exist(path) or self._is_excluded(path, real):
                pass
            elif not mounts.is_within(path, self._user_home):
                self._leave_out(each, "the memory provider keeps it outside the user's home")
            else:
                name = f"{USER_HOME}/{os.path.relpath(path, self._user_home)}"
                parts += self._parts_of(_Piece(name, real, False))
        return parts

    def _behind_own_links(self) -> list[_Piece]:
        parts = []
        while own := [name for name in self._links if rules.is_hermes_own(name) and not self._container]:
            for name in own:
                path = self._links.pop(name)
                if self._leads_out(name, path):
                    parts += self._parts_of(_Piece(name, os.path.realpath(path), True))
        return parts

    def _leads_out(self, name: str, path: str) -> bool:
        """False for a link to a program, to what the operator has excluded, or to something else in the copy."""
        try:
            text, real = os.readlink(path), os.path.realpath(path)
        except OSError:
            return False  # it has just been removed
        if self._container and os.path.isabs(text):
            on_host = self._container.host_path(text)
            return not (_SYSTEM.match(text) or text.startswith("/dev/") or mounts.is_within(on_host or "/", self._home))
        is_program = rules.in_its_profile(os.path.dirname(name)) == "bin" and os.access(real, os.X_OK)
        is_special = os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real))
        if _SYSTEM.match(real) or is_program or is_special or self._is_excluded(real):
            return False
        return not self._relink(name, real, text)

    def _relink(self, name: str, real: str, text: str | None = None) -> bool:
        """True if the copy has the link's target already, so that the link can stay one."""
        # A rebuild makes a file of each store, and a folder of each link on the way to one.
        if rules.in_its_profile(name) == homes.STORE or any(key.startswith(name + "/") for key in self._stores):
            return False
        for place, path in self._places.items():
            if mounts.is_within(real, path) and rules.is_in_user_home(place) == rules.is_in_user_home(name):
                target = os.path.normpath(os.path.join(place, os.path.relpath(real, path)))
                if rules.is_hermes_own(name) and self._is_lost(target):
                    continue
                written = os.path.normpath(os.path.join(os.path.dirname(name), text or "/"))
                stays_inside = name not in self._found.outside and not written.startswith(("/", "../"))
                if written != target and not stays_inside:
                    self._found.relinked[name] = target
                return True
        return False

    def _is_lost(self, name: str) -> bool:
        """A new install brings the programs back, and the operator has chosen the exclusions. But people also keep
        their own files in Hermes' checkout."""
        parts = name.split("/")
        if {"hermes-agent", ".cache"} & set(parts[:-1]) and not rules.is_excluded(name, self._excluded):
            return True
        reasons = (self._dropped.get("/".join(parts[: depth + 1])) for depth in range(len(parts)))
        return any(each and (each.may_be_missed or each == rules.CACHE) for each in reasons)

    def _is_excluded(self, *paths: str) -> bool:
        return any(rules.is_excluded_outside(each, self._excluded) for each in paths)

    def _parts_of(self, part: _Piece) -> list[_Piece]:
        """A profile is taken piece by piece, so that a large workspace does not cost it its settings."""
        name, path, _ = part
        if mounts.is_within(self._home, path) or mounts.is_within(self._user_home, path):
            self._leave_out(name, f"it leads to {path}, which holds a whole home")
            return []
        try:
            is_folder = stat.S_ISDIR(os.stat(path).st_mode)
            if not (is_folder and (name == "profiles" or rules.is_profile(name))):
                return [part]
            names = sorted(os.listdir(path))
        except OSError:
            self._leave_out(name, f"it leads to {path}, which is missing or cannot be read")
            return []
        self._found.outside[name] = self._places[name] = path
        if part.is_link:
            self._found.followed[name] = path
        parts = []
        for each in (_Piece(f"{name}/{each}", f"{path}/{each}", False) for each in names):
            is_profile = rules.is_profile(each.name) and not os.path.islink(each.path)
            if is_profile and not rules.is_excluded(each.name, self._excluded):
                parts += self._parts_of(each)
            else:
                parts.append(each)
        return parts

    def _take(self, parts: list[_Piece]) -> None:
        """The smallest come first, since settings, keys and memories are small."""
        trees = [(part, self._walker.walk(part.name, part.path, self._room)) for part in parts]
        for part, tree in sorted(trees, key=lambda each: (each[1].size, each[0].name.count("/"))):
            if part.is_link and self._relink(part.name, part.path):
                continue
            if not tree.fits(self._room):
                limit = f"{size_text(LIMIT.size)} and {LIMIT.files:,} files"
                self._leave_out(part.name, f"{part.path} is over the limit of {limit} for all outside the home")
                continue
            self._room = Amount(self._room.size - tree.size, self._room.files - len(tree.plain))
            self._add(tree)
            self._found.outside.update(tree.plain)
            for name in tree.unread:
                self._leave_out(name, "it lies outside the home, and cannot be read")
            if part.name not in tree.links and (tree.plain or tree.databases):
                self._places[part.name] = part.path
                if part.is_link or rules.is_in_user_home(part.name):
                    self._found.followed[part.name] = part.path

    def _find_names_in_use(self) -> None:
        found = self._found.databases
        candidates = [*found.values(), *(each.path for each in self._stores.values())]
        for name, path in found.items():
            in_use = hard_links.name_in_use(path, candidates)
            if not in_use:
                self._leave_out(name, "its newest rows, since it is in use under another name that cannot be found")
            found[name] = in_use or path

    def _describe_dropped(self) -> None:
        for name, reason in sorted(self._dropped.items()):
            if reason.may_be_missed:
                self._leave_out(re.sub(r"(?<=retired-wal-).*", "*", name), reason.text)
            elif reason.text:
                self._found.omitted.setdefault(reason.text, []).append(rules.shown(name))


def _literal(path: str) -> str:
    """Returns a line for restic's --exclude-file, which expands variables and strips white space."""
    escaped = re.sub(r"[*?\[\\]", r"\\\g<0>", path).replace("$", "$$")
    return re.sub(r"\s$", r"[\g<0>]", escaped.replace("\n", "?"))
