"""One upgrade, for the templates of an incident."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from ...module_utils import dates
from ...module_utils.recovery.outcome import FAILED, RECOVERED, ROLLED_BACK
from ..answers import RanCommand, UpgradeAnswer
from .incident import IncidentPage, Section
from .rendering import Code
from .timeline import STEP, Milestone

_STEPS = {
    "capture": "Began to pin a point of the whole home",
    "prepared": "The point was pinned",
    "stop": "Began to stop Hermes",
    "command": "Began to run the upgrade command",
    "migrate": "Let the new Hermes migrate each store",
    "start": "Started Hermes",
    "verify": "Began to verify that Hermes serves, and has everything",
    "go back": "Began to go back to the old release",
    "downgrade": "Began to run the downgrade command",
    "put back": "Began to put the pinned databases and files back",
    "end": "Ended",
}
_OF_GOING_BACK = {"capture": "Began to get ready", "prepared": "Was ready to go back"}


def page_facts(result: UpgradeAnswer, host: str, go_back: list[str]) -> IncidentPage:
    """`go_back` has the command that takes this upgrade back, and then what has to be added to it."""
    outcome = result["outcome"]
    done = "taken back" if result.get("go_back") else "upgraded"
    sections = [Section("What was done", items=result["summary"][1:])] if result["summary"][1:] else []
    sections += [*map(_command, result.get("commands", ())), _kept(result), *_way_back(result, go_back)]
    return {
        "title": f"Upgrade {result['incident']} on {host}",
        "outcome": done if outcome == RECOVERED else outcome.replace("_", " "),
        "ended": ended(result),
        "tone": {RECOVERED: "good", ROLLED_BACK: "warn"}.get(outcome, "bad"),
        "message": result["msg"],
        "path": Code(result["home"]),
        "figures": list(_figures(result)),
        "cause": None,
        "signature": "",
        "why": [],
        "timeline": list(_timeline(result)),
        "remarks": [],
        "sections": sections,
        "map": None,
    }


def ended(result: UpgradeAnswer) -> str:
    try:
        return dates.text_of(_time(result["steps"][-1]["at"]))
    except (LookupError, ValueError, ArithmeticError):
        return "an unknown time"  # the Hermes user can edit a journal


def _timeline(result: UpgradeAnswer) -> Iterator[Milestone]:
    words = {**_STEPS, **(_OF_GOING_BACK if result.get("go_back") else {})}
    for each in result["steps"]:
        yield Milestone(STEP, _time(each["at"]), words.get(each["step"], each["step"]))
        if each["step"] == "stop":
            words["stop"] = "Made sure that no Hermes runs"  # a command may have started one


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _figures(result: UpgradeAnswer) -> Iterator[tuple[str, str]]:
    yield "Release before", result.get("release_before") or "unknown"
    after = "Release after" if result["outcome"] == RECOVERED else "Release that was tried"
    yield after, result.get("release_after") or "unknown"
    yield "Pinned point", result.get("pin") or "none"
    if result["outcome"] != FAILED:  # or else Hermes may still be down
        yield "Downtime", f"{result['downtime_seconds']:.1f} s" if result.get("downtime_seconds") else "none"


def _command(ran: RanCommand) -> Section:
    ending = "did not end by itself" if ran["status"] is None else f"exited with status {ran['status']}"
    lines = ran["output"].splitlines()
    printed = f"Its output is in {ran['log']} on the host, and ends as follows." if lines else "It printed nothing."
    return Section(f"The {ran['name']} command", [f"It {ending} after {ran['seconds']:.1f} s. {printed}"], output=lines)


def _kept(result: UpgradeAnswer) -> Section:
    rows = [[label, Code(path)] for label, path in {"Journal": result["folder"], **result.get("kept", {})}.items()]
    return Section("Files kept on the host", headings=("What", "Where"), rows=rows)


def _way_back(result: UpgradeAnswer, go_back: list[str]) -> Iterator[Section]:
    if result["outcome"] == RECOVERED and not result.get("go_back"):
        text = "This installs the old release again, and keeps the conversations since."
        yield Section("How to go back", [text, *go_back[1:]], command=go_back[0])
