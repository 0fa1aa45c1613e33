"""Lists what moves: what a copy off the host would hold, what that leaves out to save room, and the backups."""

from __future__ import annotations

import hashlib
import math
import os
import stat
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from ...backups.offsite import outside, rules, selection
from ...backups.offsite.trees import Amount, Walker
from ...catalog.archived import shelf
from ...catalog.archived.formats import FOLDER as FOLDER_OF_ARCHIVES
from ...catalog.offsite.formats import USER_HOME
from ...errors import Busy, StatedbError
from ...hermes import fence, homes
from ...host import capture, disk, files, mounts
from ...sqlitefile.pages import CONTENT
from ...text import first_of, printable
from .formats import BACKUPS, HOME, NAMED, ToSend
from .site import FOLDER, Site

# They are about this host. The last says where its watchdogs are.
OF_THIS_HOST = (FOLDER, fence.RECORD, "state-db-watchdogs.json")

_ALSO_AT_THE_TOP = ("checkpoints", homes.SNAPSHOTS, homes.INCIDENTS)
_FETCHED_AGAIN = ("node_modules", "site-packages", ".cache")
_NAMES_SHOWN = 5
_PATIENCE = 5.0


class MovingHome(NamedTuple):
    plain: dict[str, ToSend]
    databases: dict[str, str]  # each name with the path of the live file
    left_out: list[str]
    names: list[str]  # as in Departure

    def sizes(self) -> dict[str, int]:
        sizes = dict.fromkeys((HOME, BACKUPS, NAMED), 0)
        for name, source in self.plain.items():
            status = files.status_of(source["path"], follow=False)
            sizes[name.partition("/")[0]] += status.st_size if status else 0
        sizes[HOME] += self.size_of_databases()
        return {**sizes, "largest": max(map(disk.database_size, self.databases.values()), default=0)}

    def size_of_databases(self) -> int:
        return sum(map(disk.database_size, self.databases.values()))

    def fingerprints(self) -> dict[str, list[int]]:
        return {path: mark for each in self.databases.values() for path, mark in capture.fingerprints(each).items()}


def of(site: Site) -> MovingHome:
    home, stores = site.home, site.stores()
    named = {each.location.name: each.named_snapshots for each in stores if each.named_snapshots}
    ours = [each for each in (home.work_dir and copies_folder(site), *named.values()) if each]
    chosen = selection.of(home, {}, (), (), ours)
    with home.account.acting():
        tree = Walker(home.folder, (), (), (), ours).walk("", home.folder, Amount(math.inf, math.inf))
        paths = {**tree.plain, **chosen.outside}
        also = [name for name, why in tree.dropped.items() if why.may_be_missed or _is_also_wanted(name)]
        for name in also:
            paths.update(_below(name, os.path.join(home.folder, name)))
        found = {_in(HOME, name): path for name, path in paths.items() if name not in chosen.databases}
        if top := home.location.top:
            kept = (name for name in files.names_in(top) if name not in OF_THIS_HOST and not name.startswith("."))
            found.update(each for name in kept for each in _below(f"{BACKUPS}/{name}", os.path.join(top, name)))
        for key, folder in named.items():
            if not (top and mounts.is_within(folder, top)):
                found.update(_below(f"{NAMED}/{key}", os.path.realpath(folder)))
        # An archive is the only copy, so one that an earlier setting has left elsewhere goes too.
        for store in stores:
            for each in (each for each in shelf.of(store).all if each.snapshots not in store.snapshot_folders):
                place = os.path.join(BACKUPS, store.location.name, homes.SNAPSHOTS, FOLDER_OF_ARCHIVES)
                found.update(_below(f"{place}/{each.record['name']}", each.folder))
        outer = {**chosen.outside, **chosen.databases}.items()
        provided = [name for name, path in outer if rules.is_in_user_home(name) and not os.path.isdir(path)]
        unread = [os.path.join(home.folder, name) for name in tree.unread]
        unread += [path for path in (*found.values(), *chosen.databases.values()) if _is_unreadable(path)]
    if unread:
        raise StatedbError(
            printable(
                f"{home.account.name} cannot read {', '.join(first_of(unread, _NAMES_SHOWN))}, so the home cannot be "
                "moved whole. Give that user access, or take that out of the home, then run this again."
            ),
            code="permission_denied",
        )
    links = {
        _in(HOME, name): os.path.relpath(f"/{target}", os.path.dirname(f"/{name}"))
        for name, target in chosen.relinked.items()
    }
    lines = [each for each in chosen.left_out if not any(each.startswith(name.partition("wal-")[0]) for name in also)]
    lines += [f"{name}: what this link leads to outside the home" for name in chosen.links_out]
    if programs := chosen.omitted.get(rules.PROGRAM.text, []):
        lines.append(f"{', '.join(first_of(programs, _NAMES_SHOWN))}: programs, which each host installs for itself")
    packages = [name for name in tree.dropped if os.path.basename(name) in _FETCHED_AGAIN]
    if caches := [*packages, *chosen.omitted.get(rules.CACHE.text, ())]:
        names = first_of([each for each in caches if each not in also], _NAMES_SHOWN)
        lines += [f"{', '.join(names)}: caches and packages"] if names else []
    return MovingHome(
        {name: ToSend(name=name, path=path, link=links.get(name)) for name, path in found.items()},
        {_in(HOME, name): path for name, path in chosen.databases.items()},
        list(map(printable, lines)),
        [*_around([*programs, *packages], [*paths, *chosen.databases]), *provided],
    )


def copies_folder(site: Site) -> str:
    tag = hashlib.sha256(os.fsencode(site.home.folder)).hexdigest()[:12]
    return os.path.join(site.home.work_dir, f"statedb-move-{tag}") if site.home.work_dir else site.path("copies")


def sources(found: MovingHome, copies: str, *, is_last: bool) -> list[ToSend]:
    """Copies each database as of one commit. Until the last round, one that its program keeps locked can wait."""
    outside.remove_tree(copies)
    files.make_folder(copies)
    disk.require(copies, found.size_of_databases(), "a copy of the databases")
    listed = dict(found.plain)
    for number, (name, path) in enumerate(found.databases.items()):
        copy = os.path.join(copies, str(number))
        try:
            mode = os.stat(path).st_mode & 0o777
            _capture(path, copy, is_last or rules.in_its_profile(name.partition("/")[2]) == homes.STORE)
        except FileNotFoundError:
            continue  # it has just been removed
        except Busy:
            if is_last or os.path.basename(name) == homes.STORE:
                raise
            continue
        for suffix in (each for each in CONTENT if files.size(copy + each) or not each):
            os.chmod(copy + suffix, mode | stat.S_IRUSR)
            listed[name + suffix] = ToSend(name=name + suffix, path=copy + suffix, link=None)
    return [listed[name] for name in sorted(listed, key=_parts)]


def _capture(path: str, copy: str, is_needed: bool) -> None:
    try:
        capture.capture(path, copy, rescue=False, patience=None if is_needed else _PATIENCE)
    except Busy:
        if not capture.past_the_lock(path, copy):
            raise


def _around(programs: list[str], names: list[str]) -> list[str]:
    """Returns the topmost of these names that have none of the programs below them. A profile counts as a whole."""
    holding = {
        str(folder) for each in programs if not each.startswith("profiles/") for folder in PurePath(each).parents
    }
    holding.add("")
    own = (each for each in names if each != USER_HOME and not rules.is_in_user_home(each))
    return sorted(each for each in own if each not in holding and os.path.dirname(each) in holding)


def _is_also_wanted(name: str) -> bool:
    return rules.in_its_profile(name) in _ALSO_AT_THE_TOP


def _below(name: str, path: str) -> Iterator[tuple[str, str]]:
    """Yields every file, folder and link, without following any."""
    status, last = files.status_of(path, follow=False), os.path.basename(path)
    if not status or last.startswith(disk.SCRATCH_PREFIX) or last in (FOLDER, fence.RECORD, ".lock"):
        return
    if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and not last.endswith("-shm"):
        yield name, path
    for each in files.names_in(path) if stat.S_ISDIR(status.st_mode) else ():
        yield from _below(f"{name}/{each}", os.path.join(path, each))


def _is_unreadable(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path) and not os.access(path, os.R_OK, effective_ids=True)


def _in(first: str, name: str) -> str:
    return f"{first}/{name}" if name else first


def _parts(name: str) -> list[str]:
    return name.split("/")
