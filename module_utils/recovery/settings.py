"""The operator's settings for a recovery or another operation."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import quantities
from ..errors import BadSetting
from ..hermes.services import Controls
from ..next_step import name_of, step
from ..setting import declare, names
from . import locking
from .operations.request import RECOVER, Operation, operation_named
from .planned import FileFaults

ANY_LOSS = -1


def accepted_loss(value: object, _: str = "") -> int:
    """Reads `true`, `false` or a number, as YAML, INI files and `-e` deliver them."""
    word = str(value).strip().lower().replace(",", "").replace("_", "")
    if word in ("true", "yes", "on"):
        return ANY_LOSS
    if word in ("false", "no", "off", "none", ""):
        return 0
    if word.isdecimal():
        return int(word)
    raise BadSetting(f"{name_of('accept_loss')} is {value!r}. Use true, false, or the most messages that may be lost.")


@dataclass
class Settings:
    controls: Controls = field(default_factory=Controls)
    accept_loss: int = declare(False, accepted_loss)  # the most messages or rows at stake, or ANY_LOSS
    extra_sources: Sequence[str] = declare([], names, "list")
    end_foreign_holders: bool = False
    settle_seconds: float = declare(10, kind="float")
    start_timeout: float = declare(120, kind="float")
    operation: str = RECOVER
    restore_from: str | None = None
    upload_label: str | None = None  # the uploaded copy's name on the workstation
    uploaded: str | None = None  # the uploaded copy's path on the host
    host_name: str = field(default_factory=lambda: os.uname().nodename)
    confirm: Sequence[str] = declare([], names, "list")
    sessions: Sequence[str] = declare([], names, "list")
    files: Sequence[str] = declare([], names, "list")  # files, folders and databases of the profile
    import_unsaved: bool = declare(False, kind="bool")
    archive_after: int = declare("off", quantities.age)  # in seconds; 0 means never
    erase_unknown: bool = False  # also ids that neither the store nor a backup has
    named_home: str | None = None  # the Hermes home as the inventory gives it
    damage: FileFaults | None = None  # from the plan of this same run
    run: str = field(default_factory=lambda: secrets.token_hex(8))  # shared by the incidents of one run
    unattended: bool = False  # the watchdogs are at work, so there is nobody to accept any doubt

    @property
    def operator(self) -> str:
        return locking.WATCHDOGS if self.unattended else locking.operator()

    @property
    def kind(self) -> Operation:
        return operation_named(self.operation)

    def __post_init__(self) -> None:
        if self.sessions:
            if not self.kind.for_sessions:
                raise BadSetting(
                    f"{name_of('sessions')} is set, but only a restore or an erasure can work on single conversations.",
                    step("Run {restore}, or leave it out."),
                )
            self.operation = self.kind.for_sessions
        if self.archive_after and self.kind.with_an_age:
            self.operation = self.kind.with_an_age
        if bool(self.controls.stop_command) != bool(self.controls.start_command):
            raise BadSetting(
                f"Only one of {name_of('stop_command')} and {name_of('start_command')} is set. Set both, or neither."
            )
        if self.settle_seconds < 0 or self.start_timeout <= 0:
            raise BadSetting(
                f"{name_of('settle_seconds')} cannot be negative, and {name_of('start_timeout')} must be above 0."
            )
