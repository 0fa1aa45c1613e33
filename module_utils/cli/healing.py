"""statedb heal: the eight steps of a recovery, on the host and without Ansible."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys

from ..errors import Busy, NotBegun, StatedbError
from ..hermes import homes
from ..hermes.services import Controls
from ..hermes.store import Store
from ..host.accounts import NEEDS_ROOT
from ..process.worker import PROGRAM
from ..recovery import consent, outcome, prepare, store_probe
from ..recovery.cutover import run
from ..recovery.outcome import Result
from ..recovery.settings import Settings, accepted_loss
from ..setting import names
from . import copies
from .terminal import INCOMPLETE, UNVERIFIED, Answer

# The engine's messages name the playbook's variables.
_IN_A_COMMAND = {
    "-e statedb_accept_loss=": "--accept-loss ",
    "statedb_stop_command": "--stop-command",
    "statedb_start_command": "--start-command",
    "statedb_services": "--service",
    "statedb_hermes_python or --hermes-python": "--hermes-python",
    "statedb_hermes_python": "--hermes-python",
    NEEDS_ROOT: "Run this with sudo.",
}
_CARRIED = ("dest", "hermes_python", "stop_command", "start_command")


def heal(arguments: argparse.Namespace) -> Answer:
    store = copies.store_of(arguments)
    if not store.offsite:
        store_probe.require_a_store(store)
    settings = _settings(arguments, store)
    result = prepare.predict(store, settings) if arguments.check else _recover(store, settings)
    lines = []
    for line in result["summary"]:
        text, command, rest = consent.split(line, settings.command)
        lines += [_in_its_own_words(each) for each in (text, command and f"    {command}", rest) if each]
    with store.account.acting():
        others = homes.profiles(store.folder).keys() - {store.profile}
    if others:
        lines.append(f"Not looked at: the profiles {', '.join(sorted(others))}. Name the folder of each to heal it.")
    status = 0 if outcome.succeeded(result) else INCOMPLETE if result["outcome"] == outcome.REFUSED else UNVERIFIED
    return status, {**result, "summary": lines}, [lines[0], *(f"  {line}" for line in lines[1:])]


def _settings(arguments: argparse.Namespace, store: Store) -> Settings:
    controls = Controls(names(arguments.service), arguments.stop_command, arguments.start_command)
    try:
        return Settings(controls, accepted_loss(arguments.accept_loss), command=_again(arguments, store))
    except StatedbError as error:
        message = _in_its_own_words(str(error)).replace("statedb_accept_loss", "--accept-loss")
        raise StatedbError(message, code=error.code) from None


def _in_its_own_words(message: str) -> str:
    return re.sub("|".join(map(re.escape, _IN_A_COMMAND)), lambda found: _IN_A_COMMAND[found[0]], message)


def _recover(store: Store, settings: Settings) -> Result:
    try:
        prepared = prepare.prepare(store, settings, run.resume(store, settings))
        if prepared["outcome"] != outcome.READY:
            return prepared
        return run.commit([(store, prepared["incident"])], settings)[0]
    except (Busy, NotBegun) as error:
        return outcome.turned_away(store, error)


def _again(arguments: argparse.Namespace, store: Store) -> str:
    """Returns this command without --check and --accept-loss."""
    program = os.path.abspath(sys.argv[0]) if os.path.basename(sys.argv[0]) == PROGRAM else "statedb"
    given = [
        *((name, getattr(arguments, name)) for name in _CARRIED),
        *(("service", each) for each in arguments.service),
    ]
    options = [f"--{name.replace('_', '-')}={value}" for name, value in given if value]
    return shlex.join([program, "heal", os.path.abspath(store.account.expand(arguments.path)), *options])
