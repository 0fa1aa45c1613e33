"""One store, with the account and the interpreter that work on it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

from ..host import containers, disk, holders, restic
from ..host.accounts import Account
from ..host.processes import Process
from ..host.systemd import Manager
from . import homes, in_container, launchers, launches, runtime
from .in_container import Installation
from .runtime import Runtime


@dataclass
class Store:
    path: str  # with symlinks resolved, since SQLite keeps the sidecars beside the real file
    folder: str  # the Hermes home or profile that it belongs to
    account: Account
    named_python: str | None = None
    work_dir: str | None = None  # the folder for copies; None means beside the store
    last_python: str | None = None  # an image's interpreter, as a fallback for when no container is left
    snapshots: str | None = None  # the snapshot folder; None means beside the store
    offsite: restic.Settings | None = None  # where the home has copies off the host

    @property
    def profile(self) -> str:
        return homes.split_profile(self.folder)[1]

    def with_snapshots_in(self, parent: str | None) -> Store:
        """Puts this store's snapshots in `parent`/USER/PROFILE, since `parent` serves the whole host."""
        if parent and parent.strip():
            self.snapshots = os.path.join(self.account.expand(parent.strip()), self.account.name, self.profile)
        return self

    @cached_property
    def installation(self) -> Installation | None:
        """Returns the container installation that uses this store, or None for a native Hermes."""
        return in_container.serving(self.folder)

    @cached_property
    def runtime(self) -> Runtime:
        if containers.IN_IMAGE.fullmatch(self.named_python or self.last_python or ""):
            containers.insist()
        if self.named_python:
            found = runtime.named(self.account, self.folder, self.account.expand(self.named_python))
        else:
            found = self._find_runtime()
            # With no Hermes on the host, it may be in a container of an engine that was too slow for a glance.
            if not found.is_hermes and containers.passed_over and containers.insist():
                self.installation = in_container.serving(self.folder)
                found = self._find_runtime()
        return found._replace(work_dir=self.work_dir)

    def _find_runtime(self) -> Runtime:
        images = list(self.installation.interpreters()) if self.installation else []
        if self.last_python and containers.IN_IMAGE.fullmatch(self.last_python):
            images.append(self.last_python)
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

    def _programs(self) -> Iterator[str]:
        """Yields the programs that this account's Hermes was started with, those of the store's holders first."""
        for holder in holders.scan(self.path).holders:
            if holder.process.uid == self.account.uid:
                yield from _programs_of(holder.process)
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
                    yield from _programs_of(process)


def _programs_of(process: Process) -> Iterator[str]:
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
        yield os.path.join(checkout, launchers.OWN_LAUNCHER)
