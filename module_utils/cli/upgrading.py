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
from . import copies, healing, hooks, operation
from .host_info import profile
from .options import Parameters
from .terminal import Answer


def settings(store: Store, parameters: Parameters, recovery: Settings | None = None) -> UpgradeSettings:
    named = setting.names(parameters.get("health_ignore"))
    seen = profile.watched(store, named, parameters.get("watchdog_dir"), parameters.get("config"))
    own = setting.values_for(UpgradeSettings, parameters)
    return UpgradeSettings(recovery or operation.settings(parameters), ignored=seen.ignored, **own)


def upgrade(arguments: argparse.Namespace) -> Answer:
    store = copies.store_of(arguments)
    given = settings(store, vars(arguments), healing.settings_of(store, UPGRADE, arguments))
    result = run.predict(store, given) if arguments.check else run.begin(store, given)
    if result["outcome"] == outcome.READY and not arguments.check:
        incident = result["incident"]
        (result,) = hooks.around(lambda reason: [run.conclude(store, incident, given, reason)], result, arguments)
    headline, *details = result["summary"]
    return healing.status_of(result), result, [headline, *(f"  {line}" for line in details)]
