"""Tries the settings for the copies off the host before the jobs get them."""

from __future__ import annotations

import os
from contextlib import suppress

from ...backups.offsite import repository, send
from ...backups.offsite.repository import Ready
from ...catalog.offsite import place
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import accounts, restic_address
from ...host.restic import Settings
from .. import config as configs
from .. import offsite_access, paths
from ..config import Config
from .changes import Changes


def for_the_jobs(given: Settings, store: Store) -> dict[str, object]:
    return given.of_repository(place.name_of(given.host, store.account.name)).as_stored()


class Rollout:
    def __init__(self, given: Settings | None, config: Config, store: Store, changes: Changes) -> None:
        self._given, self._config, self._changes = given, config, changes
        wanted = store.wanted._replace(
            offsite=given, snapshot_dir=config.snapshot_dir, with_held_keys=offsite_access.with_held_keys
        )
        self._home = place.home_of(store).given(wanted)
        self._ready: Ready | None = None

    def before_the_jobs(self, former: list[Config]) -> list[str]:
        """Returns the trouble instead of raising it: the jobs on the host must not wait for the repository."""
        if not self._given:
            return []
        config, changes = self._config, self._changes
        send.require_apart(self._given, self._home.folder)
        try:
            self._ready = repository.ready(self._home, dry_run=changes.dry_run)
        except (StatedbError, OSError) as error:
            if changes.dry_run and explain(error).code == "no_restic" and not self._given.restic_path:
                return []  # a real run installs it first
            trouble = f"{explain(error)} Then run this again."
            if present := next(filter(None, map(self._present, (config, *former))), None):
                config.offsite = present
                return [f"{trouble} Until then, the jobs keep the settings that they had for the copies off the host."]
            return [f"{trouble} The other jobs do not depend on it."]
        changes.made += self._ready.changes
        self._ready.changes = []
        return []

    def after_the_jobs(self) -> None:
        if self._ready and self._given:
            jobs = offsite_access.jobs_of(self._given, self._home.folder, self._home.account)
            self._ready.retire_old_keys(self._home, jobs)
            self._changes.made += self._ready.changes
            self._changes.warnings += self._ready.warnings

    def _present(self, config: Config) -> dict[str, object] | None:
        """Root's jobs never take over the Hermes user's settings, which name a program and its environment."""
        is_the_users = config.user == self._home.account.name
        if is_the_users and self._config.user != config.user:
            return None
        with (self._home.account if is_the_users else accounts.current()).acting(), suppress(StatedbError):
            present = configs.read(os.path.join(config.folder, paths.CONFIG))
            if present and present.offsite and not restic_address.fault(present.offsite["repository"]):
                return present.offsite
        return None
