"""Makes and lists the changes of one deployment. In check mode, it only lists them."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields

from ...errors import StatedbError
from ...host import files
from ...text import printable
from ...wording import COLLECTION
from ..config import PARTS, Config

HEADER = f"# Written by {COLLECTION}. A rollout replaces it.\n"
# The name of a home's one entry in a scheduler. Releases 0.1.0 and 0.2.0 had an entry for each lane, named after it.
ENTRY = "jobs"

# Fields that a record keeps out of its repr are secret, and so is any field that this release does not know.
_OPEN = {"format", *(each.name for record in (Config, *PARTS.values()) for each in fields(record) if each.repr)}
_OPEN_IN_A_CHANNEL = ("type", "name")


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

    def write(self, path: str, content: bytes, mode: int = 0o600, *, is_config: bool = False) -> bool:
        """Write the file if its content or mode differs. Returns whether it did differ."""
        present = b""
        with suppress(OSError), open(path, "rb") as file:
            present = file.read()
            if present == content and stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode:
                return False
        self.show(path, *(_as_config(present, content) if is_config else map(_as_text, (present, content))))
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


def _as_text(content: bytes) -> str:
    return "".join(f"{printable(line)}\n" for line in content.decode(errors="replace").splitlines())


def _as_config(before: bytes, after: bytes) -> tuple[str, str]:
    """Render one line for each setting. For a secret, show only whether it changed."""
    old, new = ({name: (value, is_open) for name, value, is_open in _settings(each)} for each in (before, after))

    def text(settings: dict[str, tuple[object, bool]]) -> Iterator[str]:
        for name, (value, is_open) in sorted(settings.items()):
            hidden = "(hidden)" if name not in old or old[name][0] == value else "(hidden, and changed)"
            yield printable(f"{name}: {json.dumps(value) if is_open or not value else hidden}") + "\n"

    return "".join(text(old)), "".join(text(new))


def _settings(content: bytes) -> Iterator[tuple[str, object, bool]]:
    """Yields each setting's name and value, and whether the value may be shown."""
    try:
        settings = json.loads(content or b"{}")
        for name, value in settings.items():
            if name != "channels":
                yield name, value, name in _OPEN
        for number, channel in enumerate(settings.get("channels", ()), 1):
            for name, value in channel.items():
                yield f"channel {number}, {name}", value, name in _OPEN_IN_A_CHANNEL
    except (ValueError, AttributeError, TypeError):
        yield "what cannot be read", content, False
