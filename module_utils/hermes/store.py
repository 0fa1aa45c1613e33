"""One store, with the account and the interpreter that work on it."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from ..errors import Busy
from ..host import containers, disk, files, holders, locks, restic
from ..host.accounts import Account
from ..host.processes import Process
from ..host.systemd import Manager
from . import homes, in_container, launches, places, runtime
from .in_container import Installation
from .runtime import Runtime

# Adds the passwords that the host itself has for the repository of a home and its user.
HeldKeys = Callable[[restic.ResticSettings, str, Account], restic.ResticSettings]


class Wanted(NamedTuple):
    """What the operator has set: which stores are meant, and what they are worked on with."""

    user: str | None = None
    home: str | None = None
    python: str | None = None
    profiles: Sequence[str] = ()
    work_dir: str | None = None
    snapshot_dir: str | None = None  # for the whole host, with a folder USER/PROFILE for each store
    offsite: restic.ResticSettings | None = None
    dest: str | None = None  # the snapshot folder of this one store
    last_python: str | None = None  # an image's interpreter, as a fallback for when no container is left
    with_held_keys: HeldKeys | None = None


def make(
    folder: str,
    account: Account,
    wanted: Wanted,
    *,
    name: str = homes.STORE,
    path: str | None = None,
    container: Installation | None = None,
) -> Store:
    """Makes every `Store`. `name` is for another database of the profile, `path` for a file that is no profile's, and
    `container` for a home that is still empty."""
    home, work_dir = homes.split_profile(folder)[0], account.expand((wanted.work_dir or "").strip())
    offsite, complete = wanted.offsite, wanted.with_held_keys
    store = Store(
        path=path or os.path.realpath(os.path.join(folder, homes.STORE)),
        folder=folder,
        account=account,
        work_dir=os.path.realpath(work_dir) if work_dir else None,
        offsite=complete(offsite, home, account) if offsite and complete else offsite,
        wanted=wanted,
        container=container,
    )
    return store if name == homes.STORE else replace(store.database(name), has_own_dest=bool(wanted.dest))


@dataclass(frozen=True)
class Store:
    path: str  # with symlinks resolved, since SQLite keeps the sidecars beside the real file
    folder: str  # the Hermes home or profile that it belongs to
    account: Account
    work_dir: str | None  # the folder for copies; None means beside the store
    offsite: restic.ResticSettings | None  # where the home has copies off the host
    wanted: Wanted = field(repr=False)
    container: Installation | None
    name: str = homes.STORE  # its path within the profile
    parent: Store | None = field(default=None, repr=False, compare=False)  # the session store, if this is not it
    has_own_dest: bool = False  # the operator has named this very database, and a folder for its snapshots

    @property
    def has_sessions(self) -> bool:
        """False for the profile's other databases, and for its files."""
        return not self.parent

    @property
    def is_a_profile(self) -> bool:
        """True for a profile's own session store, beside which it may have other databases and files."""
        return self.has_sessions and os.path.basename(self.named_path) == homes.STORE

    @property
    def is_files(self) -> bool:
        return self.name == homes.FILES

    @property
    def main(self) -> Store:
        return self.parent or self

    @property
    def files(self) -> Store:
        """Hermes' own files, as the table that backups/files/ keeps of them."""
        return self.database(homes.FILES)

    @property
    def named_path(self) -> str:
        """The path that leads to this store again, also if the file is a link to another place."""
        is_stray = self.has_sessions and self.path != os.path.realpath(os.path.join(self.folder, self.name))
        return self.path if is_stray else os.path.join(self.folder, self.name)

    def database(self, name: str) -> Store:
        """Returns another database of the same profile."""
        main = self.main
        if name == homes.STORE:
            return main
        folder = main._of_database(main.snapshots, name) if name == homes.FILES else main.folder
        with self.account.acting():
            path = os.path.realpath(os.path.join(folder, name))
        return replace(main, path=path, name=name, parent=main)

    @property
    def profile(self) -> str:
        return homes.split_profile(self.folder)[1]

    @cached_property
    def location(self) -> places.Location:
        return (
            self.parent.location
            if self.parent
            else places.locate(self.folder, os.path.basename(self.path), self.account)
        )

    def locate_again(self) -> None:
        for each in (self, self.main):
            vars(each).pop("location", None)

    @property
    def named_snapshots(self) -> str | None:
        """The folder for new snapshots, if the operator has chosen it."""
        dest = self.wanted.dest
        return os.path.abspath(self.account.expand(dest)) if dest else self._in_snapshot_dir(self.location.name)

    @property
    def snapshots(self) -> str:
        """The folder for new snapshots."""
        if self.parent and (self.is_files or not self.has_own_dest):
            return self._of_database(self.parent.snapshots, self.name)
        return self.named_snapshots or self._usual(homes.SNAPSHOTS)[0]

    @property
    def snapshot_folders(self) -> list[str]:
        """Returns the folder for new snapshots, and then those that may have some from before."""
        if self.parent:
            shared = self.parent.snapshot_folders
            own = [self._of_database(each, self.name) for each in shared]
            # A database that was named with a folder has its snapshots right there, as all had in earlier releases.
            with self.account.acting():
                pattern = f"{glob.escape(os.path.basename(self.path))}*.gz"
                mixed = [each for each in shared if glob.glob(os.path.join(glob.escape(each), pattern))]
            return list(dict.fromkeys((self.snapshots, *own, *mixed)))
        usual = self._usual(homes.SNAPSHOTS)
        # Earlier releases gave profiles/default the same folder as the home.
        by_name = self._in_snapshot_dir(self.profile) if self.profile == homes.DEFAULT_PROFILE else None
        with self.account.acting():
            found = [each for folder in usual for each in (folder, *places.moved_into(folder))]
        return list(dict.fromkeys(filter(None, (self.snapshots, None if self.wanted.dest else by_name, *found))))

    @property
    def incident_folders(self) -> list[str]:
        """Returns the folder in which incidents are kept, and then the others that may have some."""
        return self._usual(homes.INCIDENTS)

    def in_the_home(self, kind: str) -> str:
        """Incidents lie beside the real store file there, since hard links and renames cannot cross filesystems."""
        return os.path.join(os.path.dirname(self.main.path) if kind == homes.INCIDENTS else self.folder, kind)

    def folders_of_profile(self, name: str) -> list[str]:
        """Returns the folders outside the home that another of its profiles has under this name."""
        found = (self.location.top and os.path.join(self.location.top, name), self._in_snapshot_dir(name))
        with self.account.acting():
            return [each for each in found if each and files.may_exist(each)]

    @property
    def folders_of_databases(self) -> list[str]:
        """Returns the folders that have one for the backups of each other database, named for its quoted path."""
        return list(map(self._of_databases, self.main.snapshot_folders))

    def _of_databases(self, snapshots: str) -> str:
        usual = self._usual(homes.SNAPSHOTS)
        is_usual = snapshots in usual or snapshots.rpartition(f"/{places.MOVED}")[0] in usual
        with self.account.acting():
            return places.of_databases(snapshots, self.folder, self.location.name, is_usual=is_usual)

    def _of_database(self, snapshots: str, name: str) -> str:
        return os.path.join(self._of_databases(snapshots), quote(os.fsencode(name), safe=""))

    def _usual(self, kind: str) -> list[str]:
        return [*self.location.folders(kind), self.in_the_home(kind)]

    def _in_snapshot_dir(self, name: str) -> str | None:
        parent = self.account.expand((self.wanted.snapshot_dir or "").strip())
        return os.path.abspath(os.path.join(parent, self.account.name, name)) if parent else None

    def sibling(self, folder: str) -> Store:
        """Returns the store of a profile of the same home."""
        return self.main if folder == self.folder else make(folder, self.account, self.wanted._replace(dest=None))

    def given(self, wanted: Wanted) -> Store:
        """Returns the same store under other settings."""
        main = make(self.folder, self.account, wanted, path=self.main.path, container=self.container)
        return replace(main.database(self.name), has_own_dest=self.has_own_dest) if self.parent else main

    @cached_property
    def installation(self) -> Installation | None:
        """Returns the container installation that uses this store, or None for a native Hermes."""
        if self.parent:
            return self.parent.installation
        return self.container or in_container.serving(self.folder)

    @cached_property
    def runtime(self) -> Runtime:
        if self.parent:
            return self.parent.runtime._replace(in_process=self.is_files)
        if containers.IN_IMAGE.fullmatch(self.wanted.python or self.wanted.last_python or ""):
            containers.insist()
        if self.wanted.python:
            found = runtime.named(self.account, self.folder, self.account.expand(self.wanted.python))
        else:
            found = self._find_runtime()
            # With no Hermes on the host, it may be in a container of an engine that was too slow for a glance.
            if not found.is_hermes and containers.searches.passed_over and containers.insist():
                vars(self).pop("installation", None)  # the cached answer
                found = self._find_runtime()
        kept_in = map(os.path.dirname, self.location.folders(homes.SNAPSHOTS))
        return found._replace(work_dir=self.work_dir, folders=(*kept_in, self.snapshots))

    def _find_runtime(self) -> Runtime:
        images = list(self.installation.interpreters()) if self.installation else []
        if self.wanted.last_python and containers.IN_IMAGE.fullmatch(self.wanted.last_python):
            images.append(self.wanted.last_python)
        return runtime.find(self.account, self.folder, images, self._programs(), self._running(is_ours=False))

    @contextmanager
    def scratch(self, parent: str | None = None) -> Iterator[str]:
        """Yields a scratch folder, which is created and removed with the Hermes user's rights."""
        stack = ExitStack()
        with self.account.acting():
            folder = stack.enter_context(disk.scratch(parent or self.work_dir or disk.work_folder(self.path)))
        try:
            yield folder
        finally:
            with self.account.acting():
                stack.close()

    @contextmanager
    def locked(self, folder: str, patience: float, refusal: str) -> Iterator[int]:
        """Makes a folder with the Hermes user's rights, locks it, and yields its descriptor."""
        with ExitStack() as stack:
            with self.account.acting():
                files.make_folder(folder)
                fd = stack.enter_context(files.opened_folder(folder))
            if not locks.acquire(fd, patience):
                raise Busy(refusal, code="other_run")
            yield fd

    def _programs(self) -> Iterator[str]:
        """Yields the programs that this account's Hermes was started with, those of the store's holders first."""
        for holder in holders.scan(self.path).holders:
            if holder.process.uid == self.account.uid:
                yield from programs_of(holder.process)
        yield from self._running(is_ours=True)
        for manager in (Manager(self.account), Manager()):
            for status in manager.installed(homes.UNIT_PATTERN):
                if status.user == self.account.name:
                    yield from _launcher_in(status.argv)
                    yield from status.argv[:1]

    def _running(self, *, is_ours: bool) -> Iterator[str]:
        """Yields the programs of the account's Hermes processes, either those of this home or those of the others."""
        root = homes.split_profile(self.folder)[0]
        for process in launches.on_host():
            if process.uid == self.account.uid:
                served = homes.split_profile(launches.folder_of(process, self.account.home))[0]
                if (served == root) == is_ours:
                    yield from programs_of(process)


def programs_of(process: Process) -> Iterator[str]:
    yield from _launcher_in(process.argv)
    program = process.argv[0]
    if launches.has_title(process):
        # The process's executable is the base Python, not the venv's. Its loaded libraries show which venv it uses.
        site_packages = re.compile(r"(.*)/lib(?:64)?/python[^/]*/site-packages/")
        environments = map(site_packages.match, process.mapped_files())
        yield from dict.fromkeys(f"{each[1]}/bin/python" for each in environments if each)
    elif "/" in program:
        yield os.path.join(os.path.realpath(f"/proc/{process.pid}/cwd"), program)
    else:
        yield shutil.which(program, path=process.environment().get("PATH")) or program


def _launcher_in(argv: Sequence[str]) -> Iterator[str]:
    """Yields the launcher of the checkout that the installer's `python -c` code puts on sys.path."""
    for checkout in re.findall(r"""sys\.path\.insert\(0, ['"](/.*?)['"]\)""", " ".join(argv))[:1]:
        yield os.path.join(checkout, runtime.OWN_LAUNCHER)
