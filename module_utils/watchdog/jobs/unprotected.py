"""The health job's check of the databases that get no backups, such as those in a workspace or a browser's profile."""

from __future__ import annotations

import os

from ... import findings
from ...health import probe
from ...hermes import databases
from ...host import capture, disk, holders
from .. import problems
from ..problems import STORE, Problems
from ..profiles import Outcome, Profile
from . import copy_checks

_PATIENCE = 1.0


def check(profile: Profile, in_full: bool) -> Outcome:
    config, store, outcome = profile.config, profile.store, Outcome()
    for name in (each for each in profile.recall()[0].get("databases", []) if not databases.is_protected(each)):
        with store.account.acting():
            path = os.path.realpath(os.path.join(store.folder, name))
            if holders.identity(path) == holders.identity(store.path) or capture.keeps_readers_out(path, _PATIENCE):
                continue
        depth = probe.FULL if in_full or disk.database_size(path) <= config.checks.quick_above else probe.QUICK
        seen = store.runtime.call(copy_checks.check_database, path, depth, profile.reserve())
        outcome = next((Outcome(no_space=each["message"]) for each in seen if each["check"] == "space"), outcome)
        remedy = config.on_host(*config.argv("recover", "--source", path, "--output", f"{path}.recovered"))
        doubts = [each for each in seen if each["check"] == findings.RELEASE]
        sign = problems.sign_of(seen, name, remedy) or problems.unjudged(doubts, name, config)
        # An unknown verdict is neither good nor bad news.
        if sign or findings.verdict(seen) == findings.HEALTHY:
            with config.memory.edit() as state:
                for each in probe.DEPTHS if depth == probe.FULL else (depth,):
                    Problems(state, profile.name, name).note(STORE, each, sign if each == depth else None)
    return outcome
