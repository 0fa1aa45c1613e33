"""Checks the two hosts of a move, and what the run needs to work on both at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import StatedbError
from .variables import Values

_EXAMPLE = "-e statedb_move_from=OLD -e statedb_move_to=NEW"


def check(values: Values, task_vars: Mapping[str, Any]) -> None:
    if problem := _problem(values, task_vars):
        raise StatedbError(f"{problem} Nothing was changed.")


def _problem(values: Values, task_vars: Mapping[str, Any]) -> str | None:
    hosts = {f"statedb_{name}": values[name] for name in ("move_from", "move_to")}
    for name, host in hosts.items():
        if not host:
            return f"{name} is not set. Name both hosts as the inventory does: {_EXAMPLE}."
        if host not in task_vars["groups"]["all"]:
            return f"{name} is {host!r}, which is no host of the inventory. Name one host, and no group."
    if values["move_from"] == values["move_to"]:
        return f"statedb_move_from and statedb_move_to both name {values['move_to']}. Name two hosts."
    if set(task_vars["ansible_play_batch"]) != set(hosts.values()):
        return (
            "A move runs on exactly its two hosts, in one batch. Leave out --limit, and name them on the command "
            f"line: {_EXAMPLE}."
        )
    if task_vars.get("ansible_forks", 2) < 2:
        return "A move works on both hosts at once. Add --forks 2."
    if values["profiles"]:
        return "statedb_profiles is set, but a move takes the whole home. Add -e '{statedb_profiles: []}'."
    return None
