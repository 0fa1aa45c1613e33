"""The operator's settings for an upgrade."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import BadSetting
from ...next_step import name_of
from ...quantities import duration
from ...setting import declare
from ..settings import Settings


def _command(value: object, name: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise BadSetting(f"{name} is no shell command. Give it as text, in quotes.")
    return value.strip()


def _time_limit(value: object, name: str) -> int:
    """As for the other timeouts, a bare number is seconds."""
    return duration(f"{value}s" if str(value).strip().isdecimal() else value, name)


@dataclass
class UpgradeSettings:
    recovery: Settings = field(default_factory=Settings)
    upgrade_command: str = declare("", _command, "str")
    downgrade_command: str = declare("", _command, "str")
    upgrade_timeout: int = declare("30m", _time_limit)  # for each command, and for each migration
    go_back: bool = declare(False, kind="bool")
    upgrade_again: bool = declare(False, kind="bool")
    ignored: Sequence[str] = ()  # databases that are neither checked nor pinned

    @property
    def checksum(self) -> str:
        """By this a later run knows the upgrade command, whose text may hold a secret."""
        return hashlib.sha256(self.upgrade_command.encode(errors="backslashreplace")).hexdigest()

    def require_a_command(self) -> None:
        if self.go_back and not self.downgrade_command:
            raise BadSetting(f"Set {name_of('downgrade_command')} to a command that installs the old Hermes again.")
        if not (self.go_back or self.upgrade_command):
            raise BadSetting(f"Set {name_of('upgrade_command')} to your own command, such as 'hermes update'.")
