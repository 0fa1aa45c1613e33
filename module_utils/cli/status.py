"""The command that shows a home on one screen: its databases, their backups and its open problems. It only reads."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Iterator
from typing import TypedDict

from .. import advisories, dates, findings, next_step, release
from ..alerts.message import CRITICAL, OK, WARNING
from ..catalog import members
from ..catalog.files import setbacks, stamps
from ..catalog.history import history
from ..catalog.offsite import place
from ..catalog.past import losses
from ..catalog.points import points
from ..errors import StatedbError, explain
from ..findings import EXIT_STATUS, HEALTHY, UNKNOWN, Finding, finding
from ..health import probe
from ..hermes import discovery, homes, places
from ..hermes.services import Controls
from ..hermes.store import Store, Wanted
from ..host import accounts, containers, disk, files
from ..quantities import duration_text
from ..recovery import store_probe
from ..recovery.files import planning
from ..recovery.journal import END, Journal
from ..text import aligned, counted, first_of
from ..watchdog import installed
from ..watchdog.config import NEVER
from ..watchdog.deploy.deploy import AUTO
from ..watchdog.formats import State
from ..watchdog.installed import Watchdogs
from ..wording import ForCommand
from . import invocation, jobs
from .jobs import OpenProblem, open_problem
from .terminal import Answer

FORMAT = 1
NOTE = "note"
SAVED, NOT_SAVED, LOST, NO_FILES = "saved", "not_saved", "lost", "none"

# In order of precedence. A note says what is not protected, and is no fault.
_STATUS = {CRITICAL: 2, UNKNOWN: 3, WARNING: 1, OK: 0}
_FULL_UP_TO = 50_000_000
_LINES_SHOWN = 3
_OUTDATED = "It passes a full check now. If you have just repaired it, the watchdogs' next checks end this alert."


class _Kept(TypedDict):
    profile: str
    verdict: str
    newest_point: float | None
    newest_off_host: float | None


class DatabaseRow(_Kept):
    name: str
    path: str
    depth: str | None
    findings: list[Finding]


class FilesRow(_Kept):
    left_out: list[str]


class WatchdogsRow(TypedDict):
    folder: str
    scheduler: str
    alerts: list[str]
    heal: str
    offsite: str | None
    stopped: list[str]


class Overview(TypedDict):
    format: int
    home: str
    status: str
    verdict: str | None  # the worst of the databases'
    databases: list[DatabaseRow]
    files: list[FilesRow]
    watchdogs: WatchdogsRow | None
    problems: list[OpenProblem]


def status(arguments: argparse.Namespace) -> Answer:
    home, found, more = home_at(arguments.path, arguments), None, []
    try:
        found = installed.find(
            home, arguments.watchdog_dir and invocation.absolute(arguments.watchdog_dir), arguments.config
        )
    except StatedbError as error:
        more.append(open_problem("", UNKNOWN, "the watchdogs' settings cannot be read", [str(error)], None))
    if not (found or more):
        unwatched = ["Nothing takes backups of this home, or checks it."]
        if containers.installed() and not accounts.is_root():
            unwatched = ["If Hermes runs in a container, its watchdogs are root's. Then run this with sudo."]
        more.append(open_problem("", NOTE, "no watchdogs were found", unwatched, _command(home, "watchdogs")))
    seen = look(installed.set_up(home, found), found, arguments.depth, more)
    ending = [] if seen["problems"] else ["No problem is known."]
    return _STATUS[seen["status"]], seen, [*_heading(seen), *table(seen), *problem_lines(seen), *ending]


def home_at(path: str, arguments: argparse.Namespace) -> Store:
    """Returns the session store of the home or profile at this path, or of the one that has this database."""
    wanted = Wanted(python=arguments.hermes_python, dest=vars(arguments).get("dest"))
    store = discovery.store_at(path, wanted)
    with store.account.acting():
        is_typo = not (store.has_sessions or files.may_exist(store.path)) and store.name not in members.with_backups(
            store
        )
        has_marks = homes.is_home(store.folder) or homes.is_home(homes.split_profile(store.folder)[0])
        is_closed = os.path.isdir(store.folder) and not os.access(store.folder, os.X_OK, effective_ids=True)
    if is_closed:
        raise StatedbError(
            f"{store.account.name} cannot enter {store.folder}. Run this as its owner.", code="permission_denied"
        )
    if (
        is_typo
        or os.path.basename(store.main.named_path) != homes.STORE
        or not (has_marks or places.was_home(store.folder))
    ):
        raise StatedbError(
            f"{path} is no Hermes home. Name the folder that has Hermes' config.yaml and state.db, such as ~/.hermes.",
            code="no_home",
        )
    return store.main


def look(home: Store, found: Watchdogs | None, depth: str | None, more: list[OpenProblem]) -> Overview:
    seen = Overview(
        format=FORMAT, home=home.folder, status=OK, verdict=HEALTHY, databases=[], files=[], watchdogs=None, problems=[]
    )
    state = _state_of(found, seen) if found else None
    for name, folder in places.profiles(home.folder, home.account).items():
        store = home.sibling(os.path.realpath(folder))
        with next_step.worded_by(_wording(store)):
            _look_at_profile(seen, name, store, found, state, depth)
    with home.account.acting():
        if homes.hides_profiles(home.folder):
            evidence = [f"Give {os.path.join(home.folder, 'profiles')} back to {home.account.name}."]
            seen["problems"].append(open_problem("", UNKNOWN, "the profiles cannot be listed", evidence, None))
    if found and state:
        _look_at_watchdogs(seen, home, found, state)
    order = [*_STATUS, NOTE]
    seen["problems"] = sorted([*seen["problems"], *more], key=lambda each: order.index(each["severity"]))
    seen["status"] = next((each["severity"] for each in seen["problems"] if each["severity"] != NOTE), OK)
    seen["verdict"] = min((each["verdict"] for each in seen["databases"]), key=list(EXIT_STATUS).index, default=None)
    return seen


def table(seen: Overview) -> list[str]:
    rows = [["PROFILE", "DATABASE", "VERDICT", "NEWEST POINT (UTC)", "OFF THE HOST"]]
    for kept in seen["files"]:
        for each in (each for each in seen["databases"] if each["profile"] == kept["profile"]):
            rows.append(_cells(each, each["name"], " (quick look)" if each["depth"] == probe.QUICK else ""))
        rows.append(_cells(kept, "Hermes' files", ""))
    return list(aligned(rows, ()))


def problem_lines(seen: Overview) -> list[str]:
    return [line for each in seen["problems"] for line in jobs.lines_of(each)]


def _look_at_profile(
    seen: Overview, name: str, store: Store, found: Watchdogs | None, state: State | None, depth: str | None
) -> None:
    problems, config = seen["problems"], found and found.config
    was_seen = state and name in state["profiles"] and state["profiles"][name].get("had_store")
    databases, controls = [store], config.controls if config else Controls()
    try:
        if not (was_seen or store_probe.ever_had_a_store(store.given(store.wanted._replace(offsite=None)))):
            databases = []
            problems.append(open_problem(name, NOTE, "it has no state.db, and nothing shows that it had one", [], None))
        databases += members.databases(store, ignored=config.checks.ignored if config else ())
    except (StatedbError, OSError) as error:
        problems.append(open_problem(name, UNKNOWN, "its databases cannot be listed", [str(explain(error))], None))
    acknowledged = config.checks.acknowledged if config else []
    rows = [_database(name, each, depth, controls, acknowledged, problems) for each in databases]
    own = _files(name, store, problems)
    seen["databases"] += rows
    seen["files"].append(own)
    lacking = [each["name"] for each in rows if each["verdict"] == HEALTHY and not each["newest_point"]]
    lacking += ["Hermes' files"] if own["verdict"] == NOT_SAVED else []
    if lacking:
        headline = f"there is no backup yet of {', '.join(first_of(lacking, _LINES_SHOWN))}"
        problems.append(open_problem(name, NOTE, headline, [], _command(store, "snapshot")))
    if config and config.profiles and name not in config.profiles:
        evidence = [f"They are set to watch only {', '.join(config.profiles)}."]
        command = f"{_command(store.sibling(config.home), 'watchdogs')} --profile off"
        problems.append(open_problem(name, NOTE, "the watchdogs leave it out", evidence, command))


def _database(
    profile: str,
    store: Store,
    depth: str | None,
    controls: Controls,
    acknowledged: list[str],
    problems: list[OpenProblem],
) -> DatabaseRow:
    row = DatabaseRow(**_kept(profile, store, problems), name=store.name, path=store.path, depth=None, findings=[])
    try:
        with store.account.acting():
            depth = depth or (probe.FULL if disk.database_size(store.path) <= _FULL_UP_TO else probe.QUICK)
        result = store_probe.examine(store, depth, controls, dry_run=True)
    except (StatedbError, OSError) as error:
        failure = explain(error)
        row["findings"] = [finding(UNKNOWN, "error", str(failure), code=failure.code)]
    else:
        row["findings"], row["depth"] = result["findings"], result["depth"]
        for each in (each for each in result["advisories"] if each["check"] in losses.HEADLINES):
            headline, _, evidence = each["message"].partition(": ")
            problems.append(open_problem(profile, WARNING, f"{store.name}: {headline}", [evidence], None))
        told = advisories.to_tell(result["advisories"], acknowledged)
        for check, headline in advisories.WARNINGS.items():
            lines = [each["message"] for each in told if each["check"] == check]
            # The session store has those about the disk too.
            if lines and (store.has_sessions or check not in advisories.OF_ROOM):
                problems.append(open_problem(profile, WARNING, headline, lines, None))
    row["verdict"] = verdict = findings.verdict(row["findings"])
    if verdict != HEALTHY:
        severity = next(name for name, status in _STATUS.items() if status == EXIT_STATUS[verdict])
        messages = first_of([each["message"] for each in row["findings"]], _LINES_SHOWN)
        command = None if verdict == UNKNOWN else _command(store, "recover")
        problems.append(open_problem(profile, severity, f"{store.name} has the verdict {verdict}", messages, command))
    return row


def _files(profile: str, store: Store, problems: list[OpenProblem]) -> FilesRow:
    row = FilesRow(**_kept(profile, store.files, problems), left_out=[])
    row["verdict"] = SAVED if row["newest_point"] else NOT_SAVED
    try:
        if not (row["newest_point"] or members.has_had_files(store)):
            row["verdict"] = NO_FILES
        past, is_lost = history(store.files), bool(setbacks.of_lost_home(store))
        with store.account.acting():
            last = stamps.read(store)
        is_cut_off = any(each.state != END for each in Journal.all(store.files))
        # A repository that has not taken a copy yet may be one that does not answer.
        if not (is_lost or is_cut_off) and (row["newest_off_host"] or not row["newest_point"]):
            is_lost = planning.is_needed(store.files)
    except (StatedbError, OSError) as error:
        problems.append(
            open_problem(profile, UNKNOWN, "Hermes' files cannot be looked at", [str(explain(error))], None)
        )
        return {**row, "verdict": UNKNOWN}
    for each in (each for each in (past["setbacks"] if past else ()) if each["kind"] != losses.HOME_LOST):
        problems.append(open_problem(profile, WARNING, losses.HEADLINES[each["kind"]], [losses.explain(each)], None))
    if is_lost or is_cut_off:
        headline = losses.HEADLINES[losses.HOME_LOST] if is_lost else "a restore of Hermes' files was interrupted"
        accept = next_step.advice("If this was meant, run {snapshot}.", snapshot_accept=True)
        with store.account.acting():
            evidence = [accept] if is_lost and files.size(store.path) else []
        problems.append(open_problem(profile, CRITICAL, headline, evidence, _command(store, "recover")))
    row["left_out"] = last["left_out"] if last else []
    if row["left_out"]:
        headline = f"the backups leave out {counted(len(row['left_out']), 'files')}"
        remedy = "Make such a file smaller or readable, or have it sent with the copies off the host."
        problems.append(open_problem(profile, NOTE, headline, [*first_of(row["left_out"], 10), remedy], None))
    return {**row, "verdict": LOST} if is_lost else row


def _kept(profile: str, store: Store, problems: list[OpenProblem]) -> _Kept:
    """The time off the host is the one on record, since a repository can take long to answer."""
    row = _Kept(profile=profile, verdict=UNKNOWN, newest_point=None, newest_off_host=None)
    try:
        present = points(store, trusting=True)
        row.update({"newest_point": present.newest_time(), "newest_off_host": place.sent_until(store)})
        unread, last = present.unread, next(reversed(present.good), None)
    except (StatedbError, OSError) as error:
        unread, last = [str(explain(error))], None
    name, catalog = "Hermes' files" if store.is_files else store.name, _command(store, "catalog")
    if unread:
        problems.append(open_problem(profile, UNKNOWN, f"a backup of {name} cannot be read", unread[:1], catalog))
    if last and last.gap:
        problems.append(open_problem(profile, WARNING, f"a backup of {name} is spoiled", [last.gap.reason], catalog))
    return row


def _state_of(found: Watchdogs, seen: Overview) -> State | None:
    try:
        with found.folder.runner.acting():
            return found.config.memory.read()
    except StatedbError as error:
        seen["problems"].append(open_problem("", UNKNOWN, "the watchdogs' memory cannot be read", [str(error)], None))
        return None


def _look_at_watchdogs(seen: Overview, home: Store, found: Watchdogs, state: State) -> None:
    config, shown = found.config, {each["profile"] for each in seen["files"]}
    for row in seen["databases"]:
        key = "/".join(
            ("store", row["profile"]) if row["name"] == homes.STORE else ("database", row["profile"], row["name"])
        )
        signs = state["problems"][key]["signs"].values() if key in state["problems"] else ()
        if row["verdict"] not in (HEALTHY, UNKNOWN):
            state["problems"].pop(key, None)  # it has been told above
        elif row["depth"] != probe.FULL and signs:
            # They have checked more than a quick look does.
            faults = [fault for each in signs for fault in each.get("faults") or () if fault in EXIT_STATUS]
            row["verdict"], row["depth"] = min(faults, key=list(EXIT_STATUS).index, default=UNKNOWN), None
        elif row["verdict"] == HEALTHY:
            for each in (each for each in signs if each.get("faults") and (each["probe_after"] or 0) < time.time()):
                each["evidence"].append(_OUTDATED)
    with found.folder.runner.acting(), next_step.worded_by(config.for_command()):
        known = jobs.report(config, state)
        seen["problems"] += jobs.troubles(config, state, known)
    warned = {each["headline"] for each in seen["problems"]} & set(advisories.WARNINGS.values())
    news = (each for each in known["problems"] if each["headline"] not in warned)
    seen["problems"] += [each for each in news if shown & set(each["profile"].split(", "))]
    if config.scheduler == AUTO:
        command = f"{_command(home, 'watchdogs')} --scheduler cron"
        seen["problems"].append(open_problem("", WARNING, "no scheduler starts the watchdogs", [], command))
    if release.is_older(config.release):
        headline = f"the watchdogs are older than this command, which is {release.VERSION}"
        seen["problems"].append(open_problem("", NOTE, headline, [], _command(home, "watchdogs")))
    seen["watchdogs"] = WatchdogsRow(
        folder=config.folder,
        scheduler=config.scheduler,
        alerts=[each["name"] for each in config.alerting.channels],
        heal=config.healing.heal,
        offsite=config.repository.shown if config.repository else None,
        stopped=known["stopped"],
    )


def _heading(seen: Overview) -> Iterator[str]:
    has_only_notes = seen["status"] == OK and seen["problems"]
    yield f"{seen['home']}: {'no fault was found, but not all is protected' if has_only_notes else seen['status']}"
    if its := seen["watchdogs"]:
        alerts = ", ".join(its["alerts"]) or "syslog only"
        copies = f"copies to {its['offsite']}" if its["offsite"] else "no copies off the host"
        healing = "off" if its["heal"] == NEVER else its["heal"]
        yield f"Watchdogs: scheduler {its['scheduler']}, alerts to {alerts}, healing {healing}, {copies}"


def _cells(row: _Kept, name: str, remark: str) -> list[str]:
    point, sent = (
        dates.text_of(at).removesuffix(" UTC") if at else "none" for at in (row["newest_point"], row["newest_off_host"])
    )
    if row["newest_point"] and row["newest_point"] <= time.time():
        point += f", {duration_text(time.time() - row['newest_point'])} ago"
    return [row["profile"], name, row["verdict"] + remark, point, sent]


def _wording(store: Store) -> ForCommand:
    present = next_step.in_use()
    assert isinstance(present, ForCommand)
    return present._replace(
        store=[store.folder, *present.store[1:]], copies=present.copies if store.wanted.dest else ()
    )


def _command(store: Store, operation: str) -> str:
    wording = _wording(store)
    if operation == "catalog" and not (store.has_sessions or store.is_files):
        wording = wording._replace(store=[store.named_path, *wording.store[1:]])
    return (wording.operation(operation, {}) or "")[1:-1]
