"""What an upgrade would do and how it has ended, in words and as a result."""

from __future__ import annotations

from contextlib import suppress
from typing import TypedDict, cast

from ...errors import StatedbError, reason_of
from ...findings import UNKNOWN
from ...hermes import services
from ...hermes.services import Services
from ...hermes.store import Store
from ...host import accounts
from ...host.records import BadRecord
from ...next_step import Step, advice, name_of, step, words
from ...quantities import duration_text
from ...text import counted, printable
from ..formats import BegunStep, UpgradeFacts
from ..journal import END, PREPARED, REPLACED, Journal
from ..operations.request import NothingToDo
from ..outcome import FAILED, HEALTHY, READY, RECOVERED, REFUSED, Result
from . import commands, install
from .home import UpgradeIncident
from .planning import UpgradePlan
from .settings import UpgradeSettings

_LINES_SHOWN = 8


class ToldCommand(TypedDict):
    name: str
    status: int | None
    seconds: float
    output: str
    log: str


class UpgradeResult(Result, total=False):
    pin: str
    release_before: str | None
    release_after: str | None
    commands: list[ToldCommand]
    databases: list[str]
    services: list[str]
    steps: list[BegunStep]
    go_back: bool
    latest: list[UpgradeResult]


def turned_away(root: Store, reason: StatedbError) -> UpgradeResult:
    if reason.code == NothingToDo.code:
        return _result(root, HEALTHY, f"Nothing to do. {reason}")
    return {**_result(root, REFUSED, f"Refused: {reason}"), **reason_of(reason)}


def predicted(root: Store, planned: UpgradePlan, settings: UpgradeSettings) -> UpgradeResult:
    version = planned.hermes.release["version"] if planned.hermes else None
    earlier = planned.takes_up.data["upgrade"] if planned.takes_up else None
    names, count = ", ".join(planned.running.names), counted(len(planned.databases), "databases")
    user = accounts.current() if install.is_in_a_container(root, planned.running) else root.account
    within = f"as {user.name}, for at most {duration_text(settings.upgrade_timeout)}"
    stop, start = ([f"stop {names}"], ["start Hermes"]) if names else ([], [])
    if earlier and settings.go_back:
        headline = f"{root.folder} can be taken back to Hermes {earlier['before']['version']}."
        steps = [*stop, f"run {name_of('downgrade_command')} {within}"]
        steps += [f"go back to {earlier['pin']}, with what was written since", *start, "verify it"]
    else:
        headline = f"Hermes{f' {version}' if version else ''} in {root.folder} is ready to be upgraded."
        steps = [f"keep {earlier['pin']} from the upgrade that failed" if earlier else f"pin {count} and Hermes' files"]
        steps += [
            *stop,
            f"run {name_of('upgrade_command')} {within}",
            "let the new Hermes migrate",
            *start,
            "verify it",
        ]
    result = _result(root, READY, headline)
    result["summary"].append(f"Plan: {'; '.join(steps)}.")
    if not names:
        result["summary"].append("Note: No Hermes service is running, so none would be started.")
    if not settings.downgrade_command:
        lacking = f"{name_of('downgrade_command')} is not set, so a failed upgrade cannot go back by itself"
        result["summary"].append(f"Note: {lacking}.")
    databases = [each.path for each in planned.databases]
    result.update({"changed": True, "verdict": planned.verdict, "release_before": version, "go_back": settings.go_back})
    return {**result, "databases": databases, "services": planned.running.names}


def unfinished(journal: Journal) -> UpgradeResult:
    said = f"The upgrade {journal.id} was interrupted at its step '{journal.state}', and is to be finished first."
    names = services.names_in(journal.data["services"]) if "services" in journal.data else []
    return {**_result(journal.store, READY, said), "changed": True, "incident": journal.id, "services": names}


def ready(facts: UpgradeFacts) -> str:
    return f"The home is pinned as {facts['pin']}."


def upgraded(facts: UpgradeFacts, running: Services) -> str:
    before, after = facts["before"]["version"], facts["after"]["version"]
    change = f"Hermes was upgraded from {before} to {after if after != before else 'another build of it'}"
    if facts["is_unchanged"]:
        change = f"Hermes is still {before}: {name_of('upgrade_command')} has changed neither its code nor its store"
        change += ". To use a new image, it has to make the containers anew" if running.containers else ""
    kept = f"It writes and searches, and has all {counted(facts['messages'], 'messages')} and every cron job."
    return f"{change}. {kept}{_if_idle(running)}"


def taken_back(facts: UpgradeFacts, running: Services) -> str:
    version = facts["before"]["version"]
    state = "serves again" if running else "is back"
    back = f"The old Hermes {state} ({version}), with its databases and files as pinned, and what was written since."
    opening = f"The upgrade failed. {facts['failure']}" if facts.get("failure") else "The upgrade was taken back."
    return f"{opening} {back}{_if_idle(running)}"


def not_begun(facts: UpgradeFacts, trouble: str | None) -> str:
    state = f"Hermes does not run: {trouble.rstrip('.')}. Start it by hand." if trouble else "Hermes runs as before."
    return f"No command was run, and nothing was changed. {facts['failure']} {state}"


def stranded(incident: UpgradeIncident, error: StatedbError, wanted: Services, *, runs: bool) -> tuple[str, list[Step]]:
    """Says what is installed, what state the data is in, whether Hermes runs, and how to go on from there."""
    facts, old = incident.facts, incident.facts["before"]["version"]
    failure = f"The upgrade failed. {facts['failure']} " if facts.get("failure") else ""
    why = f"The host has not gone back: {error}"
    found, names = facts.get("installed"), ", ".join(wanted.names)
    release = f"Hermes {found['version']} is installed" if found else "No Hermes that works can be found"
    if found and found["version"] == old and found != facts["before"]:
        release += ", in another build than before"
    if facts.get("is_put_back"):
        why, data = f"Going back has failed too. {error}", "The pinned databases and files are back"
    elif back := [each.store.named_path for each in _replacing(incident)]:
        data = f"Only these are back as pinned: {', '.join(back)}"
    else:
        data = "The databases and files are as the upgrade left them"
    state = "Hermes runs" if runs else f"Hermes is stopped{f' ({names})' if names else ''}"
    steps = [
        step(
            "To go back to Hermes {}, set {downgrade_command} to a command that installs it, and run {upgrade}.",
            old,
            go_back=True,
        )
    ]
    if facts["has_failed"] and not runs:
        steps.append(step("To try the upgrade again from the same point, correct the cause and run {upgrade}."))
    kept = f"All that the home had before is pinned as {facts['pin']}"
    return f"{failure}{why} {release}. {data}. {state}. {kept}. {words(steps)}", steps


def of(incident: UpgradeIncident, *, changed: bool, cause: StatedbError | None = None) -> UpgradeResult:
    lead, facts, data = incident.lead, incident.facts, incident.lead.data
    if lead.state in (PREPARED, END):
        prefix = "Refused: " if data["outcome"] == REFUSED else ""
        result = {**_result(lead.store, data["outcome"], prefix + data["message"]), "code": data.get("code")}
    else:
        said = f"{cause or ''} The upgrade stopped at its step '{lead.state}', and Hermes may be stopped."
        result = {
            **_result(lead.store, FAILED, f"{said.lstrip()} Run this again to finish it."),
            "code": "upgrade_unfinished",
        }
    told = [
        ToldCommand(
            name=each["name"],
            status=each["status"],
            seconds=each["seconds"],
            output=commands.output_of(lead.path(each["log"]), lead.store.account),
            log=lead.path(each["log"]),
        )
        for each in facts["commands"]
    ]
    kept = {f"Replaced {each.store.named_path}": each.path(REPLACED) for each in _replacing(incident)}
    before, after = facts["before"], facts.get("after")
    if lead.kind.goes_back:
        before, after = after or before, before
    names = services.names_in(data["services"]) if "services" in data else []
    ended: UpgradeResult = {
        **cast(UpgradeResult, result),
        "changed": changed,
        "verdict": data["verdict"],
        "incident": lead.id,
        "folder": lead.folder,
        "pin": facts["pin"],
        "go_back": lead.kind.goes_back,
        "release_before": before["version"],
        "release_after": after["version"] if after else None,
        "commands": told,
        "databases": [each.store.path for each in incident.of_databases],
        "services": names,
        "steps": data["steps"],
        "kept": kept,
        "downtime_seconds": data.get("downtime_seconds", 0),
        "next_steps": data.get("next_steps", []),
        "report": {"incident": data},
    }
    if lead.state != PREPARED and data["outcome"] != REFUSED:
        ended["summary"] += map(printable, _details(incident, ended))
    return ended


def _details(incident: UpgradeIncident, result: UpgradeResult) -> list[str]:
    facts, lines = incident.facts, list[str]()
    for each in result["commands"]:
        lines.append(f"Output of the {each['name']} command ({each['seconds']:.1f} s): {each['log']}")
        lines += [f"    {line}" for line in each["output"].splitlines()[-_LINES_SHOWN:] if each["status"] != 0]
    lines += facts["notes"]
    for journal in _replacing(incident):
        with suppress(BadRecord):
            if not (report := journal.report()):
                continue
            lines += [f"{journal.store.name}: {note}" for note in report["notes"]]
            if count := report.get("left_behind", {}).get("messages"):
                lines.append(f"Only in the store that was replaced: {counted(count, 'messages')}")
    lines += [f"{label}: {path}" for label, path in result["kept"].items()]
    if any(each.data.get("unsaved_views") for each in incident.journals):
        lines.append(advice("Hermes wrote to files that were deleted. To bring those rows in, run {recover}."))
    if result["services"] and "downtime_seconds" in incident.lead.data and not facts.get("is_left_stopped"):
        lines.append(f"Downtime: {result['downtime_seconds']:.1f} s ({', '.join(result['services'])})")
    if facts.get("stands") and result["outcome"] == RECOVERED:
        way = advice("To go back, also days later, run {upgrade} and your {downgrade_command}.", go_back=True)
        lines.append(f"Pinned: {facts['pin']}. {way}")
    return lines


def _replacing(incident: UpgradeIncident) -> list[Journal]:
    done = (each for each in incident.of_run(incident.lead.data.get("run")) if each.data.get("installed"))
    return [each for each in done if not each.store.is_files]


def _if_idle(running: Services) -> str:
    return "" if running else " No Hermes service was running, so none was started."


def _result(root: Store, outcome: str, message: str) -> UpgradeResult:
    return {
        "outcome": outcome,
        "code": None,
        "changed": False,
        "path": root.path,
        "home": root.folder,
        "profile": root.profile,
        "verdict": UNKNOWN,
        "msg": message,
        "summary": [message],
    }
