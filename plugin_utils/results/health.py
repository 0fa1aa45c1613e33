"""Turns each host's probe results into rows, and all hosts' rows into the fleet table."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...module_utils.findings import UNKNOWN
from .. import notes
from ..reports import fleet, saving
from . import recovery
from .told import Discovered, Given, RoleReport, StoreResult, sentences

_TOPIC = "health"
_BEFORE_THE_CAUSE = re.compile(r".*(over|via) ssh: ", re.DOTALL)


def of_host(given: Given) -> RoleReport:
    found, checked = given.found(), given.checked
    rows = _rows(found)
    note = fleet.HostRows(
        rows=rows,
        databases=fleet.databases_of(given.host, found.others),
        command=checked.get("command", "ansible-playbook"),
        hint=checked.get("hint"),
    )
    # For the table. Reading every host's variables would be much slower in a large fleet.
    notes.leave(_TOPIC, given.host, note)
    told = RoleReport([_entry(row) for row in rows if row["verdict"] != fleet.NO_STORE])
    told.lines = recovery.healings(given, found.stores)
    if any(row["verdict"] not in (*fleet.WELL, *checked.get("tolerated", ())) for row in rows):
        # Use the same text for every host, since Ansible prints each distinct error once, and at length.
        told.failure = "It needs attention; see the table."
    return told


def table(names: Iterable[str], limit: str | None, folder: str | None) -> list[str]:
    """Returns the fleet table of those hosts that were probed. With `folder`, it also saves the report there."""
    hosts: dict[str, fleet.HostRows] = {host: note for host in names if (note := notes.read(_TOPIC, host))}
    compiled = fleet.compile_report(hosts)
    lines = fleet.as_lines(compiled, limit)
    if any(row["command"] for row in compiled["stores"]):
        lines += dict.fromkeys(note["hint"] for note in hosts.values() if note["hint"])
    return [*lines, "", saving.fleet(compiled, folder)] if folder else lines


def _rows(found: Discovered) -> list[fleet.StoreRow]:
    if found.error and found.is_unreachable:
        return [fleet.without_store(fleet.UNREACHABLE, _BEFORE_THE_CAUSE.sub("", found.error))]
    if found.error:
        return [fleet.without_store(UNKNOWN, found.error)]
    return fleet.rows_of(found.stores, found.others, [*found.not_checked, *filter(None, [found.problem])])


def _entry(row: fleet.StoreRow) -> StoreResult:
    return StoreResult(
        path=row["path"],
        profile=row["profile"],
        user=row["user"],
        database=row["database"],
        verdict=row["verdict"],
        changed=False,
        problem=sentences(row["findings"]),
    )
