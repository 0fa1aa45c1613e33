"""The work of the health and snapshot jobs on one copy. It runs under Hermes' interpreter."""

from __future__ import annotations

from collections.abc import Callable

from ...backups import rotation
from ...backups.snapshots import take
from ...backups.snapshots.image import Image
from ...backups.snapshots.retention import Policy
from ...catalog.past.history import History
from ...errors import StatedbError, explain
from ...findings import Finding
from ...health import environment, probe
from ...host import disk, files
from ..profiles import Outcome, failed_or_full


def check_and_save(
    path: str,
    scratch: str,
    dest: str,
    kinds: list[str],
    policy: Policy,
    reserve: int,
    history: History | None,
    stale: list[str],
) -> tuple[list[Finding], dict[str, Outcome]]:
    """Returns the store's findings, and the outcome for each snapshot kind in `kinds`. A snapshot that fails does not
    prevent the other snapshot or the check."""
    with disk.keeping_free(reserve):
        image = Image(path, scratch, history)
        series = {kind: take.Series(image, dest, kind, stale, max_bytes=policy.max_bytes) for kind in kinds}
        taken: list[take.Saved] = []
        early = {kind: _attempt(each.prepare, taken) for kind, each in series.items()}
        found = image.checked["findings"] + image.against_history().findings + environment.permissions(path)
        outcomes = {kind: done for kind, done in early.items() if done is not None}
        outcomes.update(
            {kind: _attempt(each.save, taken) or {} for kind, each in series.items() if kind not in outcomes}
        )
        if any(each["changed"] and not each["suspect"] for each in taken):
            rotation.rotate(dest, path, policy)
    return found, outcomes


def check_database(path: str, depth: str, reserve: int) -> list[Finding]:
    with disk.keeping_free(reserve):
        found = probe.examine(path, depth)["findings"]
    # Another program's database may legitimately be read-only, or be deleted at any time.
    return [each for each in found if each["check"] != "permissions" and files.may_exist(path)]


def _attempt(step: Callable[[], take.Saved | None], taken: list[take.Saved]) -> Outcome | None:
    """Returns None if the snapshot has yet to be saved."""
    try:
        snapshot = step()
    except take.Unsound:
        return {"skipped": True}
    except (StatedbError, OSError) as error:
        return failed_or_full(explain(error))
    if not snapshot:
        return None
    taken.append(snapshot)
    return {"skipped": True} if snapshot.get("suspect") else {}
