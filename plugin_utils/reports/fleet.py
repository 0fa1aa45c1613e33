"""Every store of the fleet in one table, worst first."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import TypedDict, cast

from ...module_utils import advisories, release, wording
from ...module_utils.findings import EXIT_STATUS, HEALTHY, SEARCH_DAMAGED, UNKNOWN, Advisory
from ...module_utils.hermes.homes import STORE
from ...module_utils.quantities import duration_text, size_text
from ...module_utils.text import aligned, counted, first_of
from ...module_utils.watchdog import job_status
from ..answers import FoundStore
from .rendering import moment, number

FORMAT = 1
UNREACHABLE, NO_STORE = "unreachable", "no_store"
_CRITICAL = [verdict for verdict, status in EXIT_STATUS.items() if status == 2]
VERDICTS = (*_CRITICAL, UNREACHABLE, UNKNOWN, SEARCH_DAMAGED, HEALTHY, NO_STORE)
WELL = (HEALTHY, NO_STORE)

_HEADINGS = (
    "Host",
    "Store",
    "Verdict",
    "Size",
    "Sessions",
    "Messages",
    "Holders",
    "Snapshot",
    "Restorable",
    "Offsite",
    "Watchdog",
    "Next",
)
_NUMERIC = range(3, 10)
_OLD_SNAPSHOT = 48 * 3600
_FINDINGS_SHOWN = 3
_HOSTS_NAMED = 8
_STORES_NAMED = 3


class DatabaseFacts(TypedDict):
    host: str
    user: str
    profile: str
    database: str
    path: str
    verdict: str
    size: int | None


class StoreRow(TypedDict):
    """A session store, or another database that needs attention."""

    verdict: str
    store: str | None
    database: str | None
    is_protected: bool
    has_open_alert: bool
    path: str | None
    profile: str | None
    user: str | None
    size: int | None
    sessions: int | None
    messages: int | None
    holders: int | None
    snapshot_age_seconds: int | None
    restorable_age_seconds: int | None
    offsite_age_seconds: int | None
    watchdog: str | None
    watchdog_release: str | None
    watchdog_outdated: bool
    watchdog_problems: list[str]
    maintenance_due: str | None
    findings: list[str]
    advisories: list[Advisory]
    not_checked: list[str]


class HostRows(TypedDict):
    rows: list[StoreRow]
    databases: list[DatabaseFacts]
    command: str  # how a command for this host begins
    hint: str | None


class FleetRow(StoreRow):
    host: str
    next: str | None
    command: str | None


class FleetReport(TypedDict):
    """health.json"""

    format: int
    at: str
    hosts: int
    totals: dict[str, int]
    stores: list[FleetRow]
    databases: list[DatabaseFacts]


class _RowOnThePage(TypedDict):
    cells: list[str]
    verdict: str
    tone: str
    path: str
    weak: dict[int, bool]  # by column
    evidence: list[str]
    warnings: list[tuple[str, str]]  # headline and message
    command: str | None


class FleetPage(TypedDict):
    at: str
    extent: str
    attention: int
    totals: list[tuple[str, int, str]]
    headings: tuple[str, ...]
    numeric: range
    rows: list[_RowOnThePage]
    databases: list[tuple[str, str, str, str, str]]  # where, name, verdict, tone and size
    advisories: dict[str, list[str]]


def rows_of(stores: list[FoundStore], others: list[FoundStore], unseen: list[str]) -> list[StoreRow]:
    """Returns one host's table rows, from the result of statedb_health."""
    with_home = len({store["label"] for store in (*stores, *others)}) > 1
    rows = [_row(store, with_home=with_home) for store in stores]
    unwell = (each for each in others if each["verdict"] != HEALTHY or each["advisories"])
    rows += [_row_of_another(each, with_home=with_home) for each in unwell]
    if unseen:
        rows.append(without_store(UNKNOWN, " ".join(unseen)))
    return rows or [without_store(NO_STORE)]


def databases_of(host: str, others: list[FoundStore]) -> list[DatabaseFacts]:
    return [
        DatabaseFacts(
            host=host,
            user=each["user"],
            profile=each["profile"],
            database=str(each["database"]),
            path=each["path"],
            verdict=_verdict(each),
            size=each["size"],
        )
        for each in others
    ]


def without_store(verdict: str, reason: str = "") -> StoreRow:
    return cast(
        StoreRow,
        {
            **dict.fromkeys(StoreRow.__annotations__),
            **{name: [] for name in ("watchdog_problems", "advisories", "not_checked")},
            "verdict": verdict,
            **dict.fromkeys(("watchdog_outdated", "is_protected", "has_open_alert"), False),
            "findings": [" ".join(reason.split())] if reason else [],
        },
    )


def compile_report(hosts: dict[str, HostRows]) -> FleetReport:
    rows: list[FleetRow] = []
    for host, note in hosts.items():
        for row in note["rows"]:
            playbook = _next(row)
            command = playbook and wording.playbook(note["command"], playbook, host)
            rows.append({"host": host, **row, "next": playbook, "command": command})
    rows.sort(key=lambda row: (VERDICTS.index(row["verdict"]), not _warnings(row), not row["next"]))
    return {
        "format": FORMAT,
        "at": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "hosts": len(hosts),
        "totals": dict(Counter(row["verdict"] for row in rows)),
        "stores": rows,
        "databases": sorted(
            (each for note in hosts.values() for each in note["databases"]),
            key=lambda each: VERDICTS.index(each["verdict"]),
        ),
    }


def as_lines(report: FleetReport, limit: str | None) -> list[str]:
    """Returns the evidence, the table and the commands as lines of text. `limit` is this run's --limit."""
    rows = report["stores"]
    evidence = [f"{_name(row)}: {line}" for row in rows for line in _evidence(row)]
    lines = [*evidence, ""] if evidence else []
    lines += aligned([[heading.upper() for heading in _HEADINGS], *map(_cells, rows)], _NUMERIC)
    lines += ["", _totals(report)]
    lines += _advisories(rows)
    to_run = list(_commands(rows, limit))
    return [*lines, "Next, run:", *(f"    {command}" for command in to_run)] if to_run else lines


def page_facts(report: FleetReport) -> FleetPage:
    notes: dict[str, list[str]] = {}
    for row in report["stores"]:
        for message in (*_notes(row), *row["not_checked"]):
            notes.setdefault(message, []).append(_name(row))
    totals = [(_words(verdict), count, _tone(verdict)) for verdict, count in _verdicts(report).items()]
    if warned := sum(bool(_warnings(row)) for row in report["stores"]):
        totals.append(("with a warning", warned, "warn"))
    return {
        "at": moment(datetime.fromisoformat(report["at"]).timestamp()),
        "extent": _extent(report),
        "attention": sum(map(_needs_attention, report["stores"])),
        "totals": totals,
        "headings": _HEADINGS,
        "numeric": _NUMERIC,
        "rows": [
            {
                "cells": _cells(row),
                "verdict": _words(row["verdict"]),
                "tone": _tone(row["verdict"]),
                "path": row["path"] or "",
                "weak": {
                    7: _has_sessions(row) and _lacks_snapshot(row),
                    8: _has_sessions(row) and row["restorable_age_seconds"] is None,
                    10: row["watchdog"] not in (None, job_status.OK) or row["watchdog_outdated"],
                },
                "evidence": [
                    *row["findings"],
                    *(f"Watchdog: {each}" for each in _of_the_watchdog(row)),
                    *_of_the_repository(row),
                ],
                "warnings": [(advisories.WARNINGS[each["check"]], each["message"]) for each in _warnings(row)],
                "command": row["command"],
            }
            for row in report["stores"]
        ],
        "databases": [
            (
                f"{each['host']} ({each['profile']})",
                each["database"],
                _words(verdict),
                _tone(verdict),
                _size(each["size"]),
            )
            for each in report["databases"]
            for verdict in [each["verdict"]]
        ],
        "advisories": notes,
    }


def _row(store: FoundStore, *, with_home: bool) -> StoreRow:
    return StoreRow(
        verdict=_verdict(store),
        store=_profile(store, with_home=with_home),
        database=STORE,
        is_protected=True,
        has_open_alert=store["has_open_alert"],
        path=store["path"],
        profile=store["profile"],
        user=store["user"],
        size=store["size"],
        sessions=store["counts"].get("sessions"),
        messages=store["counts"].get("messages"),
        holders=len(store["holders"]),
        snapshot_age_seconds=store["snapshot_age_seconds"],
        restorable_age_seconds=store["restorable_age_seconds"],
        offsite_age_seconds=store["offsite_age_seconds"],
        watchdog=store["watchdog"]["status"],
        watchdog_release=store["watchdog"]["release"],
        watchdog_outdated=store["watchdog"]["outdated"],
        watchdog_problems=store["watchdog"]["problems"],
        maintenance_due=store["maintenance_due"],
        findings=[each["message"] for each in store["findings"]],
        advisories=store["advisories"],
        not_checked=store["not_checked"],
    )


def _row_of_another(store: FoundStore, *, with_home: bool) -> StoreRow:
    return {
        **without_store(_verdict(store)),
        "store": f"{_profile(store, with_home=with_home)}: {store['database']}",
        "database": store["database"],
        "is_protected": store["is_protected"],
        "path": store["path"],
        "profile": store["profile"],
        "user": store["user"],
        "size": store["size"],
        "findings": [each["message"] for each in store["findings"]],
        "advisories": store["advisories"],
    }


def _verdict(store: FoundStore) -> str:
    return store["verdict"] if store["verdict"] in VERDICTS else UNKNOWN


def _profile(store: FoundStore, *, with_home: bool) -> str:
    return os.path.join(store["label"], store["profile"]) if with_home else store["profile"]


def _has_sessions(row: StoreRow) -> bool:
    return row["database"] == STORE


def _size(size: int | None) -> str:
    return "-" if size is None else size_text(size)


def _next(row: StoreRow) -> str | None:
    """Returns the playbook that the operator should run next for this store, if any."""
    if row["verdict"] in (UNREACHABLE, UNKNOWN):
        return "health"
    if row["verdict"] not in WELL:
        return "recover" if row["is_protected"] else None
    if row["maintenance_due"] and not row["watchdog_outdated"] and row["watchdog"] != job_status.STALLED:
        return "maintenance"
    if row["watchdog"] in (job_status.NONE, job_status.STALLED, job_status.UNDELIVERED) or row["watchdog_outdated"]:
        return "watchdogs"
    return "snapshot" if _has_sessions(row) and _lacks_snapshot(row) else None


def _lacks_snapshot(row: StoreRow) -> bool:
    return row["snapshot_age_seconds"] is None or row["snapshot_age_seconds"] > _OLD_SNAPSHOT


def _cells(row: FleetRow) -> list[str]:
    ages = (row["snapshot_age_seconds"], row["restorable_age_seconds"], row["offsite_age_seconds"])
    return [
        row["host"],
        row["store"] or "-",
        row["verdict"],
        _size(row["size"]),
        *map(number, (row["sessions"], row["messages"], row["holders"])),
        *("-" if not _has_sessions(row) else "none" if age is None else duration_text(age) for age in ages),
        f"{row['watchdog']}, old" if row["watchdog_outdated"] else row["watchdog"] or "-",
        row["next"] or "",
    ]


def _evidence(row: FleetRow) -> list[str]:
    lines = [*row["findings"], *(f"watchdog: {each}" for each in _of_the_watchdog(row))]
    return [*first_of(lines, _FINDINGS_SHOWN), *_of_the_repository(row)]


def _of_the_repository(row: FleetRow) -> list[str]:
    return [f"Maintenance is due. {row['maintenance_due']}"] if row["maintenance_due"] else []


def _of_the_watchdog(row: FleetRow) -> list[str]:
    if not row["watchdog_outdated"]:
        return list(row["watchdog_problems"])
    its = f"release {row['watchdog_release']}" if row["watchdog_release"] else "an earlier release"
    return [*row["watchdog_problems"], f"it is of {its}, and this workstation has {release.VERSION}"]


def _warnings(row: StoreRow) -> list[Advisory]:
    return [each for each in row["advisories"] if each["check"] in advisories.WARNINGS]


def _notes(row: StoreRow) -> list[str]:
    return [each["message"] for each in row["advisories"] if each["check"] not in advisories.WARNINGS]


def _needs_attention(row: StoreRow) -> bool:
    return row["verdict"] not in WELL or row["has_open_alert"] or bool(_warnings(row))


def _advisories(rows: list[FleetRow]) -> Iterator[str]:
    """Yields each advisory once, with the stores that it applies to."""
    stores: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        for said in (*(("Note", each) for each in _notes(row)), *(("Warning", e["message"]) for e in _warnings(row))):
            stores.setdefault(said, {})[_name(row)] = None
    for (kind, message), names in sorted(stores.items(), key=lambda pair: pair[0][0]):
        where = ", ".join(names) if len(names) <= _STORES_NAMED else counted(len(names), "stores")
        yield f"{kind} for {where}: {message.rstrip('.')}."


def _commands(rows: list[FleetRow], limit: str | None) -> Iterator[str]:
    """Yields one command for all hosts that need the same playbook. Playbooks leave alone what needs no work."""
    groups: dict[str, dict[str, None]] = {}
    for row in rows:
        if command := row["command"]:
            groups.setdefault(command.removesuffix(f" --limit {shlex.quote(row['host'])}"), {})[row["host"]] = None
    for command, hosts in groups.items():
        named = ",".join(hosts) if len(hosts) <= _HOSTS_NAMED else limit
        yield f"{command} --limit {shlex.quote(named)}" if named else command


def _totals(report: FleetReport) -> str:
    counts = ", ".join(f"{count:,} {_words(verdict)}" for verdict, count in _verdicts(report).items())
    return f"{_extent(report)}: {counts}"


def _verdicts(report: FleetReport) -> dict[str, int]:
    """Unlike the totals, this also counts the other databases that have no row."""
    verdicts = [row["verdict"] for row in report["stores"] if row["database"] in (STORE, None)]
    return Counter(sorted([*verdicts, *(each["verdict"] for each in report["databases"])], key=VERDICTS.index))


def _extent(report: FleetReport) -> str:
    counts = [counted(report["hosts"], "hosts"), counted(sum(map(_has_sessions, report["stores"])), "stores")]
    if report["databases"]:
        counts.append(counted(len(report["databases"]), "other databases"))
    return ", ".join(counts)


def _name(row: FleetRow) -> str:
    return f"{row['host']} ({row['store']})" if row["store"] not in (None, "default") else row["host"]


def _words(verdict: str) -> str:
    return verdict.replace("_", " ")


def _tone(verdict: str) -> str:
    return "bad" if verdict in _CRITICAL else {HEALTHY: "good", NO_STORE: "quiet"}.get(verdict, "warn")
