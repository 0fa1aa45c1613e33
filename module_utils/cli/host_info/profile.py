"""What is told of a profile beside its session store: its other databases, and its files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypedDict

from ...alerts.message import CRITICAL
from ...catalog import checks, members
from ...catalog.history import history
from ...catalog.past import losses
from ...errors import StatedbError, explain
from ...findings import DAMAGED, EXIT_STATUS, HEALTHY, UNKNOWN, Advisory, Finding, finding, ranked
from ...health import handles, locking, probe, several
from ...hermes import databases, homes
from ...hermes.services import Controls
from ...hermes.store import Store
from ...host import holders
from ...next_step import advice
from ...recovery import store_probe
from ...recovery.journal import Journal
from ...text import first_of
from ...watchdog import installed, problems
from ...watchdog.formats import Problem

_NAMES_SHOWN = 6
_ITS_OWN = (*losses.HEADLINES, locking.LOST_LOCKS, locking.PINNED_WAL)


class Watched(NamedTuple):
    """What the watchdogs have to add."""

    ignored: Sequence[str] = ()
    alerts: dict[str, Problem] = {}  # noqa: RUF012 (the critical ones, by database; it is never changed)
    acknowledged: Sequence[str] = ()


class OtherDatabase(TypedDict):
    database: str  # its path within the profile
    path: str
    verdict: str
    findings: list[Finding]
    advisories: list[Advisory]
    size: int | None
    is_protected: bool


def is_whole(store: Store, typed: str) -> bool:
    """A folder means the whole profile, and the path of a database means that one alone."""
    path = store.account.expand(typed)
    return store.has_sessions and os.path.realpath(path) == store.folder


def not_looked_at(store: Store) -> list[str]:
    """For a session store that was named by its own path."""
    names = [each.name for each in members.databases(store, search=False)] if store.has_sessions else []
    listed = ", ".join(first_of(names, _NAMES_SHOWN))
    return [f"The profile has other databases: {listed}. To include them, name {store.folder}"] if names else []


def watched(store: Store, ignored: Sequence[str] = (), parent: str | None = None, config: str | None = None) -> Watched:
    alerts, acknowledged = {}, []
    with suppress(StatedbError, OSError, LookupError):  # the watchdogs' own status says so
        if found := installed.find(store, parent, config):
            ignored, acknowledged = [*ignored, *found.config.checks.ignored], found.config.checks.acknowledged
            with found.folder.runner.acting():
                alerts = found.config.memory.read()["problems"]
    prefix, own = f"{problems.DATABASE}/{store.profile}/", f"{problems.STORE}/{store.profile}"
    named = {key.removeprefix(prefix): each for key, each in alerts.items() if key.startswith(prefix)}
    named = {name: each for name, each in named.items() if _is_a_name(name) and not databases.is_ignored(name, ignored)}
    named.update({homes.STORE: alerts[own]} if own in alerts else {})
    return Watched(ignored, {name: each for name, each in named.items() if _critical_findings(each)}, acknowledged)


def others(
    store: Store, seen: Watched, depth: str, controls: Controls | None = None, *, dry_run: bool = False
) -> list[OtherDatabase]:
    """Probes each protected database, and adds those of which only the watchdogs know a fault."""
    probed = members.databases(store, known=seen.alerts, ignored=seen.ignored)
    sizes = sound([each for each in probed if each.name not in seen.alerts], depth, dry_run=dry_run)
    found: list[OtherDatabase] = [
        {**_entry(each, []), "size": sizes[each.name]}
        if each.name in sizes
        else _probed(each, seen, depth, controls, dry_run)
        for each in probed
    ]
    return found + [_entry(store.database(name), faults) for name, faults in unprotected(seen).items()]


def sound(stores: Sequence[Store], depth: str, *, dry_run: bool = True) -> dict[str, int]:
    """Looks at the other databases among a profile's `stores` all at once. Returns the size of each that is healthy, by
    its name. Any other needs a probe of its own, which says what is wrong."""
    stores, found = [each for each in stores if not (each.has_sessions or each.is_files)], {}
    with suppress(Exception):
        with holders.one_look():
            stores = [each for each in stores if not (_is_badly_held(each) or store_probe.around(each))]
        marks = [None if dry_run or depth != probe.FULL else checks.last_increment(each) for each in stores]
        asked = [(each.path, history(each)) for each in stores]
        sizes = stores[0].runtime.call(several.sizes_if_sound, asked, depth) if stores else []
        for store, mark, size in zip(stores, marks, sizes):
            if size is not None:
                checks.note(store, mark, [])
                found[store.name] = size
    return found


def _is_badly_held(store: Store) -> bool:
    scan = holders.scan(store.path)
    return bool(handles.judge(scan) or locking.advisories(store.path, scan))


def unprotected(seen: Watched) -> dict[str, list[Finding]]:
    """Returns the watchdogs' findings on the databases that they only check."""
    why = "it lies where statedb keeps no backups and makes no repairs"
    remark = finding(UNKNOWN, "watchdog", f"{why}. {to_ignore()}".rstrip(" ."), code="watchdog_alert")
    return {
        name: [*_critical_findings(problem), remark]
        for name, problem in seen.alerts.items()
        if name != homes.STORE and not databases.is_protected(name)
    }


def open_alert(store: Store, seen: Watched) -> list[Finding]:
    """An alert stays open until the watchdogs' next check, so one from before the last repair does not count."""
    problem = seen.alerts.get(store.name)
    if not problem or any(
        each.data.get("installed") and each.ended_at > problem["since"] for each in Journal.all(store)
    ):
        return []
    return _critical_findings(problem)


def advisories_of_files(store: Store) -> list[Advisory]:
    try:
        past = history(store.files)
    except (StatedbError, OSError) as error:
        return [{"check": "files", "message": f"the backups of Hermes' files cannot be read: {explain(error)}"}]
    return list(map(losses.advisory, past["setbacks"])) if past else []


def also_healthy(names: Sequence[str]) -> list[str]:
    return [f"Also healthy: {', '.join(first_of(names, _NAMES_SHOWN))}"] if names else []


def to_ignore() -> str:
    return advice("To leave it out of the checks, name it in {health_ignore}.")


def _probed(store: Store, seen: Watched, depth: str, controls: Controls | None, dry_run: bool) -> OtherDatabase:
    try:
        result = store_probe.examine(store, depth, controls, dry_run=dry_run)
    except Exception as error:  # one database must not hide the verdicts on the others
        failure = explain(error)
        return _entry(store, [finding(UNKNOWN, "error", str(failure), code=failure.code)])
    result = probe.heeding(result, seen.acknowledged)
    found = result["findings"]
    if result["verdict"] in (HEALTHY, UNKNOWN):
        found = ranked(found + open_alert(store, seen))
    return {
        **_entry(store, found),
        # The others are about the host, and the session store has them too.
        "advisories": [each for each in result["advisories"] if each["check"] in _ITS_OWN],
        "size": result["size"],
    }


def _entry(store: Store, found: list[Finding]) -> OtherDatabase:
    return OtherDatabase(
        database=store.name,
        path=store.path,
        verdict=found[0]["verdict"] if found else HEALTHY,
        findings=found,
        advisories=[],
        size=None,
        is_protected=databases.is_protected(store.name),
    )


def _critical_findings(problem: Problem) -> list[Finding]:
    found = {}
    for sign in (each for each in problem["signs"].values() if each["severity"] == CRITICAL):
        verdict = next((each for each in sign.get("faults") or () if EXIT_STATUS.get(each) == 2), DAMAGED)
        found[sign["headline"]] = finding(
            verdict, "watchdog", f"the watchdogs say that {sign['headline']}", code="watchdog_alert"
        )
    return ranked(list(found.values()))


def _is_a_name(name: str) -> bool:
    """The Hermes user can write the watchdogs' state."""
    return name not in (homes.FILES, homes.STORE) and homes.is_plain_path(name)
