"""Makes and lists the changes of one deployment. In check mode, it only lists them."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from ...errors import StatedbError
from ...host import files
from ...wording import COLLECTION
from .file_diff import Shown, as_text

HEADER = f"# Written by {COLLECTION}. A rollout replaces it.\n"
# The name of a home's one entry in a scheduler. Releases 0.1.0 and 0.2.0 had an entry for each lane, named after it.
ENTRY = "jobs"


class NoScheduler(StatedbError):
    code = "no_scheduler"


class RolloutFailed(StatedbError):
    code = "rollout_failed"


@dataclass
class HostChanges:
    dry_run: bool
    made: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)

    def wanted(self, change: str) -> bool:
        """Record a change. Returns True if the caller should make it, and False in check mode."""
        self.made.append(change)
        return not self.dry_run

    def show(self, name: str, before: str, after: str) -> None:
        """Record a before and after for --diff. The caller must leave out secrets."""
        if before != after:
            self.diff.append({"before_header": name, "after_header": name, "before": before, "after": after})

    def write(self, path: str, content: bytes, mode: int = 0o600, *, shown: Shown = as_text) -> bool:
        """Write the file if its content or mode differs. Returns whether it did differ."""
        present = b""
        with suppress(OSError), open(path, "rb") as file:
            present = file.read()
            if present == content and stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode:
                return False
        self.show(path, *shown(present, content))
        if self.wanted(f"write {path}"):
            files.make_folder(os.path.dirname(path))
            files.write(path, content, mode)
        return True

    def remove(self, path: str) -> None:
        if not os.path.lexists(path):
            return
        self.show(path, "(a file)\n", "")
        if self.wanted(f"remove {path}"):
            files.remove(path)
