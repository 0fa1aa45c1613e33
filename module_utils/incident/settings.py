"""What the operator decides about a recovery."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import StatedbError
from ..hermes.services import Controls
from ..hermes.tables import MESSAGES
from ..salvage.report import Report, describe_loss

ANY_LOSS = -1


@dataclass
class Settings:
    controls: Controls = field(default_factory=Controls)
    accept_loss: int = 0  # the most messages that may be lost or partial, or ANY_LOSS
    sources: Sequence[str] = ()
    end_foreign_holders: bool = False
    settle_seconds: float = 10
    start_timeout: float = 120
    command: str = "ansible-playbook hermes_ops.statedb.recover"  # how to run this again, for messages

    def __post_init__(self) -> None:
        if bool(self.controls.stop_command) != bool(self.controls.start_command):
            raise StatedbError(
                "Only one of statedb_stop_command and statedb_start_command is set. Set both, or neither."
            )
        if self.settle_seconds < 0 or self.start_timeout <= 0:
            raise StatedbError("statedb_settle_seconds cannot be negative, and statedb_start_timeout must be above 0.")


def parse_consent(value: Any) -> int:
    """`true`, `false` or a number, as YAML, INI files and `-e` deliver them."""
    word = str(value).strip().lower().replace(",", "").replace("_", "")
    if word in ("true", "yes", "on"):
        return ANY_LOSS
    if word in ("false", "no", "off", "none", ""):
        return 0
    if word.isdecimal():
        return int(word)
    raise StatedbError(f"statedb_accept_loss is {value!r}. Use true, false, or the most messages that may be lost.")


def objection(report: Report, accepted: int, command: str) -> str | None:
    """Why this recovery may not be installed. Of all losses, only that of messages needs consent."""
    if report["problems"]:
        return (
            f"The rebuilt store failed its checks ({'; '.join(report['problems'][:3])}). "
            "Please report this, with the report."
        )
    if MESSAGES not in report["tables"]:
        return (
            "No table of messages could be read, so the result is no Hermes store. Check the path, or name an older "
            "copy in statedb_extra_sources, or Hermes' interpreter in statedb_hermes_python."
        )
    at_most = report["message_loss"]["at_most"]
    if accepted == ANY_LOSS or (at_most is not None and at_most <= accepted):
        return None
    beyond = f", more than the {accepted:,} that you accepted" if accepted else ""
    return (
        f"Not every message can be saved ({describe_loss(report)}){beyond}. If you have another copy, name it in "
        f"statedb_extra_sources. To accept the loss, run this with any other options that you gave: {command} "
        f"-e statedb_accept_loss={'true' if at_most is None else at_most}"
    )
