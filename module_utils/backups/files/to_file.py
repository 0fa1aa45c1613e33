"""Writes one of Hermes' files or folders, as it was at some time, to a new path."""

from __future__ import annotations

import os
import stat
from typing import TypedDict

from ...catalog import members
from ...catalog.files import states, versions
from ...catalog.files.formats import FILE, UNSAVED, Entry
from ...catalog.files.states import FilesState
from ...errors import StatedbError
from ...hermes import cron_jobs
from ...hermes.store import Store
from ...host import files
from ...next_step import step
from ...salvage import recover
from ...text import counted, printable


class RestoredFiles(TypedDict):
    output: str
    source: str
    taken_at: float | None
    gaps: list[str]
    files: list[str]
    summary: list[str]


def restore(store: Store, path: str, wanted: str, output: str) -> RestoredFiles:
    output = os.path.abspath(store.account.expand(output))
    with store.account.acting():
        recover.require_free(output)
    with store.scratch(os.path.dirname(output)) as scratch:
        state, draft = states.state_at(store, wanted, scratch), os.path.join(scratch, "restored")
        entries = saved_at(store, state, path)
        states.write_out(state, path, draft)
        jobs = [state.read(each) for each in entries if each.path == cron_jobs.JOBS and each.kind == FILE]
        with store.account.acting():
            _publish(draft, output)
    chosen, written = state.choice, [each.path for each in entries if each.kind == FILE]
    gaps = [
        *chosen.gaps,
        *(printable(f"{each.path} was not saved: {each.problem}.") for each in entries if each.problem),
    ]
    lines = [
        f"Wrote {output}: {printable(path)}, {counted(len(written), 'files')}.",
        f"Restored from: {chosen}",
        *gaps,
        *chosen.notes,
    ]
    lines += [
        f"{each} is a database. Restore it by its own name."
        for each in sorted(members.with_backups(store))
        if each.startswith(path + "/")
    ]
    lines += [line for each in jobs for line in cron_jobs.may_repeat(each)]
    return RestoredFiles(
        output=output, source=chosen.source, taken_at=chosen.taken_at, gaps=gaps, files=written, summary=lines
    )


def saved_at(store: Store, state: FilesState, path: str) -> list[Entry]:
    """Returns the entries at a path. Raises an error that names a better point if none was saved."""
    entries = state.entries(path)
    if any(each.kind != UNSAVED for each in entries):
        return entries
    above = (each for each in state.entries() if each.problem and Entry(path, "").is_within(each.path))
    problem, last = next((each.problem for each in above), None), versions.last_with(store, path)
    if not (problem or last):
        raise versions.never_saved(store, path)
    cause = (
        f"{path} was not saved at {state.choice}: {problem}." if problem else f"There was no {path} at {state.choice}."
    )
    steps = [step("For its last version, use {options}.", restore_from=last.source)] if last else []
    raise StatedbError(cause, *steps, code="no_copy")


def _publish(draft: str, output: str) -> None:
    mode = os.lstat(draft).st_mode
    if stat.S_ISREG(mode):
        os.chmod(draft, mode | stat.S_IRUSR)
        files.publish(draft, output)
    elif stat.S_ISDIR(mode):
        os.chmod(draft, mode | stat.S_IRWXU)  # a folder that cannot be written cannot be moved either
        os.mkdir(output)
        files.rename(draft, output)
    else:
        os.symlink(os.readlink(draft), output)
        return
    os.chmod(output, stat.S_IMODE(mode))
