"""One store, with the account and the interpreter that work on it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..host import holders
from ..host.accounts import Account
from ..host.processes import Process
from ..host.systemd import Manager
from . import homes, runtime
from .runtime import Runtime


@dataclass
class Store:
    path: str  # with links followed, since SQLite keeps the sidecars beside the real file
    folder: str  # the Hermes home or profile that it belongs to
    account: Account
    named_python: str | None = None
    work_dir: str | None = None  # for copies, if not beside the store

    @property
    def profile(self) -> str:
        return homes.split_profile(self.folder)[1]

    @cached_property
    def runtime(self) -> Runtime:
        named = self.account.expand(self.named_python) if self.named_python else None
        return runtime.find(self.account, self.folder, named, self._programs())._replace(work_dir=self.work_dir)

    def _programs(self) -> Iterator[str]:
        """What this account's Hermes was started with, the store's own holders first."""
        holding = [holder.process for holder in holders.scan(self.path).holders]
        for process in (*holding, *homes.hermes_processes()):
            if process.uid == self.account.uid:
                yield _program(process)
        for manager in (Manager(self.account), Manager()):
            for status in manager.show([homes.UNIT_PATTERN]):
                if status.user == self.account.name:
                    yield from status.argv[:1]


def _program(process: Process) -> str:
    program = process.argv[0]
    if "/" in program:
        return os.path.join(os.path.realpath(f"/proc/{process.pid}/cwd"), program)
    return shutil.which(program, path=process.environment().get("PATH")) or program
