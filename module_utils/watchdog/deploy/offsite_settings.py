"""Tries the settings for the copies off the host before the jobs get them."""

from __future__ import annotations

from contextlib import suppress

from ...backups.offsite import repository, send
from ...backups.offsite.repository import Ready
from ...catalog.offsite import place
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import restic_address
from ...host.restic import ResticSettings
from ...host.restic_settings import StoredRepository
from .. import offsite_access
from ..config import Config
from ..paths import JobsFolder
from .changes import HostChanges


def for_the_jobs(given: ResticSettings, store: Store) -> StoredRepository:
    return given.of_repository(place.name_of(given.host, store.account.name)).as_stored()


class Rollout:
    def __init__(self, given: ResticSettings | None, config: Config, store: Store, changes: HostChanges) -> None:
        self._given, self._config, self._changes = given, config, changes
        wanted = store.wanted._replace(
            offsite=given, snapshot_dir=config.snapshot_dir, with_held_keys=offsite_access.with_held_keys
        )
        self._home = place.home_of(store).given(wanted)
        self._ready: Ready | None = None

    def before_the_jobs(self, folders: list[JobsFolder]) -> tuple[Config, list[str]]:
        """Returns the config for the jobs in the first of the folders, and any trouble. That is not raised, since the
        jobs on the host must not wait for the repository."""
        config, changes = self._config, self._changes
        if not self._given:
            return config, []
        send.require_apart(self._given, self._home.folder)
        try:
            self._ready = repository.ready(self._home, dry_run=changes.dry_run)
        except (StatedbError, OSError) as error:
            if changes.dry_run and explain(error).code == "no_restic" and not self._given.restic_path:
                return config, []  # a real run installs it first
            trouble = f"{explain(error)} Then run this again."
            if present := _present(folders):
                kept = "Until then, the jobs keep the settings that they had for the copies off the host."
                return config.changed(offsite=present), [f"{trouble} {kept}"]
            return config, [f"{trouble} The other jobs do not depend on it."]
        changes.made += self._ready.changes
        self._ready.changes = []
        return config, []

    def after_the_jobs(self) -> None:
        if self._ready and self._given:
            jobs = offsite_access.jobs_of(self._given, self._home.folder, self._home.account)
            self._ready.retire_old_keys(self._home, jobs)
            self._changes.made += self._ready.changes
            self._changes.warnings += self._ready.warnings


def _present(folders: list[JobsFolder]) -> StoredRepository | None:
    """Root's jobs never take over the Hermes user's settings, which name a program and its environment."""
    for folder in (each for each in folders if each.runner.uid in (0, folders[0].runner.uid)):
        with suppress(StatedbError):
            config = folder.read()
            present = config.sending.offsite if config else None
            if present and not restic_address.fault(present["repository"]):
                return present
    return None
