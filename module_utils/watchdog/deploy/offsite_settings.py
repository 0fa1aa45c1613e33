"""Tries the settings for the copies off the host before the jobs get them."""

from __future__ import annotations

import dataclasses

from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...offsite import place, repository, send
from ..config import Config
from .changes import Changes


def settle(config: Config, former: list[Config], store: Store, changes: Changes) -> list[str]:
    """Returns the trouble instead of raising it: the jobs on the host must not wait for the repository."""
    if not config.repository:
        return []
    home = place.home_of(dataclasses.replace(store, offsite=config.repository).with_snapshots_in(config.snapshot_dir))
    send.require_apart(config.repository, home.folder)
    try:
        if there := repository.make(home, dry_run=changes.dry_run):
            changes.wanted(f"make the repository {there}")
    except (StatedbError, OSError) as error:
        if changes.dry_run and explain(error).code == "no_restic" and not config.repository.restic_path:
            return []  # a real run installs it first
        return [f"{explain(error)} Then run this again. The jobs on the host do not depend on it."]
    return []
