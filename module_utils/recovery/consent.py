"""Decides whether a new store may be installed, or needs the operator's consent first."""

from __future__ import annotations

import re
import shlex
from typing import TypedDict

from ..errors import StatedbError
from ..hermes.tables import MESSAGES
from ..salvage.formats import Report
from . import stakes
from .operations.request import MERGE, RESET
from .settings import ANY_LOSS, Settings


class Consent(TypedDict):
    accept_loss: int
    command: str  # how to run this again
    unconfirmed: str | None  # the host's name, if the operator still has to confirm it
    unattended: bool


def lacks_confirmation(settings: Settings) -> bool:
    """A reset discards everything, and a merge can bring back what was deleted on purpose."""
    return settings.operation in (RESET, MERGE) and settings.host_name not in settings.confirm


def of(settings: Settings) -> Consent:
    return {
        "accept_loss": ANY_LOSS if settings.operation == RESET else settings.accept_loss,
        "command": settings.command,
        "unconfirmed": settings.host_name if lacks_confirmation(settings) else None,
        "unattended": settings.unattended,
    }


def objection(report: Report | None, given: Consent) -> StatedbError | None:
    """Returns the reason why the new store may not be installed, or None. Only lost messages need consent."""
    if not report:
        return None
    if report["problems"]:
        return StatedbError(
            f"The rebuilt store failed its checks ({'; '.join(report['problems'][:3])}). Please report this, with "
            "the report.",
            code="not_verified",
        )
    if MESSAGES not in report["tables"]:
        return StatedbError(
            "No table of messages could be read, so the result is no Hermes store. Check the path, or name an older "
            "copy in statedb_extra_sources, or Hermes' interpreter in statedb_hermes_python.",
            code="no_messages",
        )
    if given["unattended"] and (at_stake := stakes.beyond_lossless(report)):
        return StatedbError(f"A recovery needs a person's decision. {at_stake}", code="needs_consent")
    again = f"run: {given['command']} -e"
    if given["unconfirmed"]:
        return StatedbError(
            f"This needs the host's name as confirmation. To go ahead, {again} "
            f"statedb_confirm={shlex.quote(given['unconfirmed'])}",
            code="needs_confirmation",
        )
    accepted, at_most = given["accept_loss"], report["message_loss"]["at_most"]
    if accepted == ANY_LOSS or (at_most is not None and at_most <= accepted):
        return None
    at_stake = stakes.describe(report)
    if accepted:
        at_stake += f" That may be more than the {accepted:,} that you accepted."
    if "left_behind" in report:
        # Suggest `true`: a number would be out of date as soon as Hermes stores another message.
        return StatedbError(
            f"{at_stake} To accept that, {again} statedb_accept_loss=true",
            code="needs_consent",
        )
    return StatedbError(
        f"Not every message can be saved. {at_stake} If you have another copy, name it in "
        f"statedb_extra_sources. To accept the loss, {again} "
        f"statedb_accept_loss={'true' if at_most is None else at_most}",
        code="needs_consent",
    )


def split(message: str, command: str) -> tuple[str, str, str]:
    """Split a message from `objection` into the text before its command, the command, and the text after it."""
    found = re.search(rf"{re.escape(command)} -e statedb_\w+=(?:'[^']*'|\S)+", message)
    if not found:
        return message, "", ""
    return message[: found.start()].rstrip(), found[0], message[found.end() :].strip()
