"""Gives the new host of a move the settings of the old host's watchdogs, for when the inventory does not have them."""

from __future__ import annotations

import json
import os
from dataclasses import replace

from ..errors import StatedbError
from ..host import restic
from ..host.restic_settings import StoredRepository
from ..next_step import advice, step
from ..rebuild.move import steps
from ..rebuild.move.site import MoveAnswer, MoveRequest
from ..watchdog import installed
from ..watchdog.deploy import deploy, settings

_WORST_TO_LOSE = ("alerts", "heartbeat_url", "offsite")

_OF_A_HOST = ("program", "metrics_dir", "ca_file", "playbook_command")


def plan(request: MoveRequest, watchdog_dir: str | None) -> MoveAnswer:
    """Adds whether the home has watchdogs, and which of their settings it would be worst to lose."""
    answer = steps.take(steps.PLAN_OLD, request)
    answer["watched"] = []
    if not answer["problem"]:
        wanted = request.wanted._replace(home=answer["standing"]["home"], user=answer["standing"]["user"])
        found = None
        try:
            found = installed.find(steps.site_of(request._replace(wanted=wanted), is_new=False).home, watchdog_dir)
        except StatedbError as error:
            answer["summary"].append(f"WARNING: the watchdogs' settings cannot move with the home: {error.cause}")
        values = settings.variables_of(found.config) if found else {}
        answer["watched"] = ["watchdogs", *(name for name in _WORST_TO_LOSE if values[name])] if found else []
    return answer


def read(request: MoveRequest, watchdog_dir: str | None) -> MoveAnswer:
    """The answer holds webhooks and tokens."""
    home = steps.site_of(request, is_new=False).home
    found = installed.find(home, watchdog_dir)
    if not found:
        return {"piece": ""}
    values = {**settings.variables_of(found.config), "offsite": found.config.sending.offsite}
    return {"piece": json.dumps({"values": values, "is_roots": not found.folder.runner.uid, "user": home.account.name})}


def protect(request: MoveRequest, piece: str, watchdog_dir: str | None, command: str, main: str) -> MoveAnswer:
    home, wanted, controls = steps.site_of(request, is_new=True).home, request.wanted, request.settings.controls
    given, present = json.loads(piece), installed.find(home, watchdog_dir)
    if present and (present.config.alerting.channels or not given["values"]["alerts"]):
        own = settings.variables_of(present.config)
        lost = [name for name in _WORST_TO_LOSE if given["values"][name] and not own[name]]
        lines = [f"The watchdogs on {request.move_to} keep the settings that they have."]
        lines += [f"WARNING: they lack the setting {name}, which {request.move_from} had." for name in lost]
        return {"changed": False, "summary": lines}
    if (deploy.takes_root(home) or not home.account.uid) and not given["is_roots"]:
        raise StatedbError(
            "Root runs the watchdogs here, and takes no settings from a user of the old host.",
            step("Set {alerts} for this host, and run {watchdogs}."),
            code="wrong_user",
        )
    values = {name: value for name, value in given["values"].items() if name not in _OF_A_HOST}
    with home.account.acting():
        paths = {name: given["values"][name] for name in ("metrics_dir", "ca_file") if given["values"].get(name)}
        lacking = {name: path for name, path in paths.items() if not os.path.exists(path)}
        offsite, about_it = _offsite(values["offsite"], is_same_user=given["user"] == home.account.name)
    values.update(
        {name: path for name, path in paths.items() if name not in lacking},
        offsite=offsite,
        hermes_home=home.folder,
        hermes_user=home.account.name,
        hermes_python=wanted.python,
        host_name=request.move_to,
        services=list(controls.units),
        stop_command=controls.stop_command,
        start_command=controls.start_command,
        snapshot_dir=wanted.snapshot_dir,
        work_dir=wanted.work_dir,
        watchdog_dir=watchdog_dir,
        playbook_command=command,
    )
    result, troubles = deploy.deploy(values, main, dry_run=False)
    if troubles:
        raise StatedbError(f"The watchdogs need your care. {' '.join(troubles)}", code="bad_setting")
    lines = [
        f"The watchdogs have the settings that they had on {request.move_from}.",
        *result["summary"][:1],
        *about_it,
    ]
    lines += [f"WARNING: {each}" for each in result["warnings"]]
    lines += [
        f"WARNING: this host has no {path}, so the setting {name} was left out." for name, path in lacking.items()
    ]
    return {"changed": result["changed"], "summary": lines}


def _offsite(stored: StoredRepository | None, *, is_same_user: bool) -> tuple[restic.ResticSettings | None, list[str]]:
    """The jobs have the password of one repository only. Under another user's name they would make a second with it,
    which the inventory's password does not open."""
    if not stored:
        return None, []
    there = restic.ResticSettings(**stored)
    if there.restic_path and not os.path.exists(there.restic_path):
        there = replace(there, restic_path=None)
    if is_same_user and (os.path.isdir(there.repository) or not there.is_folder):
        return there, [
            advice("The copies off the host keep their name, so a rebuild needs {options}.", rebuild_from=there.host)
        ]
    cause = f"this host has no {there.repository}" if is_same_user else "the repository is that of another user"
    remedy = advice("Set {offsite} for this host, and run {watchdogs}.")
    return None, [f"WARNING: no copies go off this host, since {cause}. {remedy}"]
