"""The changes of one rollout, made or in check mode only listed."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from ..host import files


@dataclass
class Changes:
    dry_run: bool
    made: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def wanted(self, change: str) -> bool:
        """List a change. True if it is to be made."""
        self.made.append(change)
        return not self.dry_run

    def write(self, path: str, content: bytes, mode: int = 0o600) -> bool:
        """True if the file was otherwise."""
        with suppress(OSError), open(path, "rb") as file:
            if file.read() == content and stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode:
                return False
        if self.wanted(f"write {path}"):
            files.make_folder(os.path.dirname(path))
            files.write(path, content, mode)
        return True

    def remove(self, path: str) -> None:
        if os.path.lexists(path) and self.wanted(f"remove {path}"):
            files.remove(path)
