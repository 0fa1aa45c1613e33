"""The work of the health and snapshot jobs on one copy. It runs under Hermes' interpreter."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypedDict

from ...advisories import LOW_DISK
from ...backups.snapshots import take
from ...backups.snapshots.image import Image
from ...catalog.snapshots.manifests import FULL
from ...errors import StatedbError, explain
from ...findings import Advisory, Finding
from ...health import environment, expectations, other_sqlite, probe
from ...hermes import installed, selftest
from ...host import disk, files
from ..profiles import Outcome, failed_or_full


class Advice(TypedDict):
    advisories: list[Advisory]
    settled: list[str]  # the checks that could look
    programs: list[str]  # the files of the interpreter and the Hermes that looked


def advice_on(path: str, profile_folder: str) -> Advice:
    """The advisories of a session store that need no copy. Call this before one is made, since that takes up room."""
    seen = probe.examine(path, probe.QUICK)
    unexpected, unchecked = expectations.compare(path, profile_folder)
    settled = [LOW_DISK, expectations.JOURNAL_MODE] if selftest.has_hermes() and not unchecked else [LOW_DISK]
    found = seen["advisories"] + unexpected
    return Advice(advisories=found, settled=[] if seen["findings"] else settled, programs=installed.programs())


def check_and_save(
    path: str, folder: str | None, scratch: str, dest: str | None, max_bytes: int, reserve: int, past: take.Before
) -> tuple[list[Finding], Advice, Outcome | None]:
    """Returns the store's findings and, with a `dest`, the outcome of its snapshot. Only a session store has the
    `folder` of its profile."""
    advice = advice_on(path, folder) if folder else Advice(advisories=[], settled=[], programs=installed.programs())
    with disk.keeping_free(reserve):
        image = Image(path, scratch, past.history, past.altered)
        series = take.Series(image, dest, FULL, past, max_bytes=max_bytes) if dest else None
        outcome = _attempt(series.prepare) if series else None
        found = image.checked["findings"] + image.against_history().findings + environment.permissions(path)
        advice["advisories"] += image.checked["advisories"]
        advice["settled"] += (
            [other_sqlite.CHECK, expectations.UNMIGRATED] if selftest.has_hermes() and not found else []
        )
        return found, advice, _attempt(series.save) if series and outcome is None else outcome


def check_database(path: str, depth: str, reserve: int) -> list[Finding]:
    with disk.keeping_free(reserve):
        found = probe.examine(path, depth)["findings"]
    # Another program's database may legitimately be read-only, or be deleted at any time.
    return [each for each in found if each["check"] != "permissions" and files.may_exist(path)]


def _attempt(step: Callable[[], take.Saved | None]) -> Outcome | None:
    """Returns None if the snapshot has yet to be saved."""
    try:
        snapshot = step()
    except take.Unsound:
        return {"skipped": True}
    except (StatedbError, OSError) as error:
        return failed_or_full(explain(error))
    if not snapshot:
        return None
    return {"skipped": True} if snapshot.get("suspect") else {}
