"""Compaction: builds a smaller file with the same rows, or with all but those of some conversations."""

from __future__ import annotations

import os
import sqlite3
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ... import progress
from ...errors import StatedbError
from ...hermes import homes, runtime
from ...hermes.tables import LEASES, META, VERSION
from ...host import capture, disk, programs
from ...next_step import step
from ...quantities import size_text
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.options import Options
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...writer import apply, belonging
from ...writer.blueprint import USE_HERMES_PYTHON, Unbuildable, unbuildable_families
from ..diff import by_row
from .request import BuildRequest, NothingToDo

# A saving below either limit is not worth stopping Hermes for.
LEAST_SHARE, LEAST_BYTES = 0.1, 1_000_000

_OPTIMIZE = "optimize-storage"
_LONGEST_OPTIMIZE = 6 * 3600
_HERMES_OWN = (*LEASES, META, VERSION)


def compact(state: str, request: BuildRequest, work: str) -> Report:
    with working_copy(state, work) as copy:
        before, note = disk.file_size(copy), optimize(state, copy, request)
        return if_worth_it(copy, before, request.labels[state], work, [note] if note else [])


def optimize(state: str, copy: str, request: BuildRequest) -> str | None:
    """Lets a Hermes that can do so shrink the working copy. Returns a note on how that went."""
    home = os.path.dirname(copy)
    can_optimize = not request.database and runtime.here().is_hermes and _OPTIMIZE in _hermes(home, "--help").output
    return _let_hermes_optimize(state, copy, home) if can_optimize else None


def if_worth_it(copy: str, before: int, label: str, work: str, notes: list[str]) -> Report:
    report = rebuilt(copy, label, work)
    after = disk.file_size(os.path.join(work, recover.BUILT))
    if before - after < max(before * LEAST_SHARE, LEAST_BYTES):
        sizes = f"{size_text(before)} would become {size_text(after)}"
        raise NothingToDo(" ".join([f"There is too little to gain: {sizes}.", *notes]))
    report["notes"] += notes
    return _whole(report, before, work)


@contextmanager
def working_copy(state: str, work: str) -> Iterator[str]:
    """Yields a copy of the captured store that may be edited, alone in a folder."""
    with PageFile(state) as pages:
        for name in unbuildable_families(Database(pages).schema):
            cause = f"SQLite {sqlite3.sqlite_version} cannot build {name}, so the store would lose it."
            raise Unbuildable(cause, USE_HERMES_PYTHON)
    with disk.scratch(work) as home:
        yield capture.whole_copy(state, os.path.join(home, homes.STORE))


def without(copy: str, ids: Collection[str], label: str, work: str, *, with_mentions: bool = False) -> Report:
    """Builds the rows of a working copy, less those of some conversations. Only rows are carried over, so nothing of
    the others is in the new file's free pages or search indexes."""
    before = disk.file_size(copy)
    with apply.editing(copy) as store:
        belonging.remove(store, ids, with_mentions=with_mentions)
        apply.mark_search_stale(store)
    return _whole(rebuilt(copy, label, work), before, work)


def rebuilt(copy: str, label: str, work: str) -> Report:
    report = recover.build([copy], [], work, labels={copy: label}, options=Options(compact=True, is_sound=True))
    if not report["complete"] and not by_row.between(copy, os.path.join(work, recover.BUILT), LEASES).counts():
        return _as_exact(report)
    return report


def _whole(report: Report, before: int, work: str) -> Report:
    if not report["complete"]:
        raise StatedbError(
            "Not every row could be carried over as it is.",
            step("Run {health}, and {recover} if it says so."),
            code="not_verified",
        )
    return {**report, "sizes": {"before": before, "after": disk.file_size(os.path.join(work, recover.BUILT))}}


def _as_exact(report: Report) -> Report:
    """Mark the report as complete. The store just passed its check, so odd values are what Hermes stored."""
    for table in report["tables"].values():
        table["partial_keys"] = []
    return {**report, "complete": True, "message_loss": {"lost": 0, "partial": 0, "at_most": 0}}


def _let_hermes_optimize(state: str, copy: str, home: str) -> str:
    """Run Hermes' optimizer on the copy. Its exit status is unreliable, so compare the rows afterwards."""
    progress.report(f"hermes sessions {_OPTIMIZE}")
    _hermes(home, _OPTIMIZE, "--yes", "--no-vacuum")
    original = capture.whole_copy(state, copy + ".original")
    changes = by_row.between(original, copy, _HERMES_OWN)
    altered = [name for name in changes.counts() if changes.earlier[name]]
    if not altered and by_row.has_tables_of(copy, original):
        os.unlink(original)
        return f"The copy went through hermes sessions {_OPTIMIZE}."
    capture.replace_copy(original, copy)
    return f"hermes sessions {_OPTIMIZE} changed or dropped rows, so its result was not used."


def _hermes(home: str, *words: str) -> programs.Done:
    """HOME is set to the scratch folder too, since Hermes treats any home below ~/.hermes as part of that one."""
    command = homes.command(sys.executable, home, "sessions", *words)
    return programs.run(command, _LONGEST_OPTIMIZE, env={**os.environ, "HERMES_HOME": home, "HOME": home})
