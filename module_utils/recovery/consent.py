"""Decides whether a new store may be installed, or needs the operator's consent first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from ..errors import StatedbError
from ..hermes.tables import MESSAGES
from ..next_step import WordedStep, step
from ..salvage.formats import Report, unit_of
from ..wording import AGAIN, Wording
from . import stakes
from .settings import ANY_LOSS, Settings


class Consent(TypedDict):
    accept_loss: int
    unconfirmed: str | None  # the host's name, if the operator still has to confirm it
    unattended: bool


def lacks_confirmation(settings: Settings) -> bool:
    return settings.kind.needs_confirmation and settings.host_name not in settings.confirm


def of(settings: Settings) -> Consent:
    return {
        "accept_loss": ANY_LOSS if settings.kind.discards_all else settings.accept_loss,
        "unconfirmed": settings.host_name if lacks_confirmation(settings) else None,
        "unattended": settings.unattended,
    }


def is_of_its_kind(report: Report) -> bool:
    """Whether a session store has messages. Another database may have any tables."""
    return "database" in report or (MESSAGES in report["tables"] and not report.get("counts_rows"))


def objection(report: Report | None, given: Consent) -> StatedbError | None:
    """Returns the reason why the new store may not be installed, or None. In a session store only lost messages need
    consent, and in another database the lost and doubtful rows of every table."""
    if not report:
        return None
    if report["problems"]:
        return StatedbError(
            f"The rebuilt store failed its checks ({'; '.join(report['problems'][:3])}). Please report this, with "
            "the report.",
            code="not_verified",
        )
    if not is_of_its_kind(report):
        return StatedbError(
            "No table of messages could be read, so the result is no Hermes store.",
            step("Check the path, or name an older copy in {extra_sources} or Hermes' interpreter in {hermes_python}."),
            code="no_messages",
        )
    if given["unattended"] and (at_stake := stakes.beyond_lossless(report)):
        return StatedbError(f"A recovery needs a person's decision. {at_stake}", code="needs_consent")
    if given["unconfirmed"]:
        return StatedbError(
            "This needs the host's name as confirmation.",
            step("To go ahead, run: {again}", confirm=given["unconfirmed"]),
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
        return StatedbError(at_stake, step("To accept that, run: {again}", accept_loss=True), code="needs_consent")
    return StatedbError(
        f"Not every {unit_of(report)[:-1]} can be saved. {at_stake}",
        step("If you have another copy, name it in {extra_sources}."),
        step("To accept the loss, run: {again}", accept_loss=True if at_most is None else at_most),
        code="needs_consent",
    )


def laid_out(summary: list[str], steps: Iterable[WordedStep], wording: Wording, hint: str | None = None) -> list[str]:
    """Gives the command that consents a line of its own, to be pasted, with the `hint` below it. The steps may come
    from a journal, which is the Hermes user's word, so the command is made here and only with these options."""
    asked = (each["options"] for each in steps if each["options"].keys() in ({"accept_loss"}, {"confirm"}))
    options = next(asked, None)
    command = wording.operation(AGAIN, options) if options else None
    lines: list[str] = []
    for line in summary:
        if command and command in line:
            before, _, after = line.partition(command)
            lines += filter(None, (before.rstrip(), f"    {command}", hint, after.strip()))
        else:
            lines.append(line)
    return lines
