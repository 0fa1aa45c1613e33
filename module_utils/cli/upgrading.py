"""The command `upgrade`, and the settings that it shares with the module."""

from __future__ import annotations

import argparse

from .. import setting
from ..hermes.store import Store
from ..recovery import outcome
from ..recovery.operations.request import UPGRADE
from ..recovery.settings import Settings
from ..recovery.upgrade import run
from ..recovery.upgrade.settings import UpgradeSettings
from ..recovery.upgrade.telling import UpgradeResult
from . import copies, healing, hooks, operation
from .host_info import profile
from .options import Parameters
from .terminal import UNVERIFIED, Answer


def settings(store: Store, parameters: Parameters, recovery: Settings | None = None) -> UpgradeSettings:
    named = setting.names(parameters.get("health_ignore"))
    seen = profile.watched(store, named, parameters.get("watchdog_dir"), parameters.get("config"))
    own = setting.values_for(UpgradeSettings, parameters)
    return UpgradeSettings(recovery or operation.settings(parameters), ignored=seen.ignored, **own)


def upgrade(arguments: argparse.Namespace) -> Answer:
    store = copies.store_of(arguments)
    given = settings(store, vars(arguments), healing.settings_of(store, UPGRADE, arguments))
    result, failed_hook = run.predict(store, given) if arguments.check else run.begin(store, given), None
    if result["outcome"] == outcome.READY and not arguments.check:
        result, failed_hook = _between_the_hooks(store, given, result, arguments)
    headline, *details = result["summary"]
    status = UNVERIFIED if failed_hook else healing.status_of(result)
    return status, result, [headline, *(f"  {line}" for line in details)]


def _between_the_hooks(
    store: Store, given: UpgradeSettings, ready: UpgradeResult, arguments: argparse.Namespace
) -> tuple[UpgradeResult, str | None]:
    variables = {"HERMES_HOME": ready["home"], "STATEDB_INCIDENT": ready["incident"]}
    if failure := hooks.run("before_stop", arguments.before_stop, given.upgrade_timeout, **variables):
        reason = f"{failure} Nothing was stopped. Correct that, then run this again."
        return run.conclude(store, ready["incident"], given, reason), None
    result = run.conclude(store, ready["incident"], given)
    # Also after a failure or a refusal, since it may have to undo what the first hook did.
    failure = hooks.run(
        "after_start", arguments.after_start, given.upgrade_timeout, **variables, STATEDB_OUTCOME=result["outcome"]
    )
    result["summary"] += filter(None, [failure])
    return result, failure
