"""Turns each host's probe results into rows, and all hosts' rows into the fleet table."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.findings import UNKNOWN
from .. import notes
from ..reports import fleet, saving
from . import recovery
from .told import Given, Told, entry, sentences

_TOPIC = "health"
_BEFORE_THE_CAUSE = re.compile(r".*(over|via) ssh: ", re.DOTALL)


def of_host(given: Given) -> Told:
    rows, checked = _rows(given), given.checked
    note = {"rows": rows, "command": checked.get("command", "ansible-playbook"), "hint": checked.get("hint")}
    remember(given.host, note)
    told = Told([entry(row, sentences(row["findings"])) for row in rows if row["verdict"] != fleet.NO_STORE])
    told.lines = recovery.healings(given, given.found()["stores"])
    told.more["row_note"] = note
    if any(row["verdict"] not in (*fleet.WELL, *checked.get("tolerated", ())) for row in rows):
        # Use the same text for every host, since Ansible prints each distinct error once, and at length.
        told.failure = "It needs attention; see the table."
    return told


def remember(host: str, note: dict[str, Any]) -> None:
    """Saves a host's rows for the fleet table. Reading every host's variables would be much slower in a large fleet."""
    notes.leave(_TOPIC, host, note)


def table(task_vars: Mapping[str, Any], folder: str | None) -> list[str]:
    """Returns the fleet table of the play's hosts that were probed. With `folder`, it also saves the report there."""
    hosts = {host: note for host in task_vars["ansible_play_hosts_all"] if (note := notes.read(_TOPIC, host))}
    compiled = fleet.compile_report(hosts)
    lines = fleet.as_lines(compiled, task_vars.get("ansible_limit"))
    if any(row["command"] for row in compiled["stores"]):
        lines += dict.fromkeys(note["hint"] for note in hosts.values() if note["hint"])
    return [*lines, "", saving.fleet(compiled, folder)] if folder else lines


def _rows(given: Given) -> list[fleet.Row]:
    found = given.found()
    if found.get("unreachable") or found.get("connection_lost"):
        return [fleet.without_store(fleet.UNREACHABLE, _BEFORE_THE_CAUSE.sub("", found["error"]))]
    return [fleet.without_store(UNKNOWN, found["error"])] if found["error"] else fleet.rows_of(found)
