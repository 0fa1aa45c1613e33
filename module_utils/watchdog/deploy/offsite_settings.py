"""Tries the settings for the copies off the host before the jobs get them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...backups.offsite import repository, send
from ...catalog.offsite import place
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import restic_address
from ...host.restic import ResticSettings
from ...host.restic_settings import StoredRepository
from .. import offsite_access
from ..config import Config, JobsFolder
from .changes import HostChanges


def for_the_jobs(given: ResticSettings, store: Store) -> StoredRepository:
    return given.of_repository(place.name_of(given.host, store.account.name)).as_stored()


@contextmanager
def tried(
    given: ResticSettings | None,
    config: Config,
    store: Store,
    folders: list[JobsFolder],
    changes: HostChanges,
    *,
    must_work: bool,
) -> Iterator[tuple[Config, list[str]]]:
    """Yields the config for the jobs in the first of the folders, and any trouble. Unless it `must_work`, that is not
    raised, since the jobs on the host must not wait for the repository. Old keys are retired once the block has
    installed the jobs."""
    if not given:
        yield config, []
        return
    wanted = store.wanted._replace(
        offsite=given, snapshot_dir=config.snapshot_dir, with_held_keys=offsite_access.with_held_keys
    )
    home = place.home_of(store).given(wanted)
    send.require_apart(given, home.folder)
    try:
        ready = repository.ready(home, dry_run=changes.dry_run)
    except (StatedbError, OSError) as error:
        if must_work:
            raise
        trouble = f"{explain(error)} Then run this again."
        if changes.dry_run and explain(error).code == "no_restic" and not given.restic_path:
            yield config, []  # a real run installs it first
        elif present := _present(folders):
            kept = "Until then, the jobs keep the settings that they had for the copies off the host."
            yield config.changed(offsite=present), [f"{trouble} {kept}"]
        else:
            yield config, [f"{trouble} The other jobs do not depend on it."]
        return
    yield config, []
    ready.retire_old_keys(home, offsite_access.jobs_of(given, home.folder, home.account))
    changes.made += ready.changes
    changes.warnings += ready.warnings


def _present(folders: list[JobsFolder]) -> StoredRepository | None:
    """Root's jobs never take over the Hermes user's settings, which name a program and its environment."""
    for folder in (each for each in folders if each.runner.uid in (0, folders[0].runner.uid)):
        with suppress(StatedbError):
            config = folder.read()
            present = config.sending.offsite if config else None
            if present and not restic_address.fault(present["repository"]):
                return present
    return None
