"""Losses of Hermes' files that are rarely meant. Each stays on record, and keeps its backup, until the files are back
or the operator accepts it."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ...errors import StatedbError
from ...hermes import cron_jobs, own_files
from ...hermes.own_files import CRON_JOBS
from ...hermes.store import Store
from ...host import files
from ...text import counted
from .. import history, known
from ..past import landmarks, losses
from ..past.formats import Setback
from ..past.losses import HOME_LOST, JOBS_VANISHED, MEMORY_EMPTIED
from ..points import points
from . import stamps
from .formats import Entry
from .stamps import Stamps

# Returns a file's content, nothing for one that is missing, and None if that is not known.
Reader = Callable[[str], "bytes | None"]

_MOST_TRACES, _TRACE = 50, 5


def is_watched(path: str) -> bool:
    return path == CRON_JOBS or own_files.is_memory(path)


def of_changes(changed: Sequence[str], before: Reader, now: Reader, copy: str) -> Iterator[Setback]:
    """`copy` is the point that has the files as they were `before`."""
    for path in filter(is_watched, changed):
        old, new = before(path), now(path)
        if not old or new is None:
            continue
        if path == CRON_JOBS:
            yield from _of_jobs(old, new, copy)
        elif old.strip() and not new.strip(b"\0 \t\r\n"):
            evidence = f"{path} had {counted(len(old.splitlines()), 'lines')}, and is now empty or missing"
            yield Setback(kind=MEMORY_EMPTIED, evidence=evidence, copy=copy, files=[path], traces=_traces(path, old))


def of_the_home(store: Store, before: Stamps | None, now: Mapping[str, stamps.Stamp], copy: str) -> Setback | None:
    """The home was deleted if no file has survived as the same file, and two of three hold: some are missing, its
    folder is another, and its store is wiped."""
    if not before:
        return None
    # `rm -rf HOME/*` leaves the hidden ones.
    had = {path: each for path, each in before["files"].items() if stat.S_ISREG(each[0]) and not path.startswith(".")}
    if not had or any(stamps.is_same_file(each, now.get(path)) for path, each in had.items()):
        return None
    with store.account.acting():
        is_another = before["folder"] != files.lasting_identity(store.folder)
    gone = sorted(had.keys() - now.keys())
    if not ((is_another and gone) or ((is_another or gone) and _is_wiped(store.main))):
        return None
    tops = sorted({each.partition("/")[0] for each in gone or had})
    evidence = f"{store.folder} was deleted or emptied, with its {counted(len(had), 'files')}"
    return Setback(kind=HOME_LOST, evidence=evidence, copy=copy, files=tops)


def of_lost_home(store: Store) -> str | None:
    """Returns the last point from before the home was deleted, if its files have not been brought back since."""
    present = points(store.files)
    with store.account.acting():
        noted = [each["copy"] for _, each in history.open_setbacks(present) if each["kind"] == HOME_LOST]
        before, now = stamps.read(store), {}
        with suppress(FileNotFoundError, NotADirectoryError):
            now = stamps.of(own_files.find(store.folder, (), follows_out=True))
    last = present.newest()
    unnoted = of_the_home(store, before, now, last.source) if last and not noted else None
    return noted[0] if noted else unnoted["copy"] if unnoted else None


def end_lost_home(store: Store) -> None:
    _end(store, lambda setback: setback["kind"] == HOME_LOST)


def traced(lost_home: Setback, before: Mapping[str, Entry], now: Mapping[str, Entry]) -> list[Setback]:
    """Notes which files the home's loss has cost. If it cost none, it is no setback."""
    traces = sorted(_of_files(before) - _of_files(now))
    return [{**lost_home, "traces": traces}] if traces else []


def settle(store: Store, content: Reader, entries: Mapping[str, Entry]) -> None:
    """Ends those of which at least half is back as it was. A lost home must also lack no file."""

    def is_back(setback: Setback) -> bool:
        wanted = set(setback.get("traces", ()))
        if setback["kind"] == HOME_LOST:
            there = _of_files(entries)
            if {each[:_TRACE] for each in wanted} - {each[:_TRACE] for each in there}:
                return False
        else:
            there = {each for path in setback.get("files", ()) for each in _traces(path, content(path) or b"", None)}
        return bool(wanted) and 2 * len(wanted & there) >= len(wanted)

    _end(store, is_back)


def _of_files(entries: Mapping[str, Entry]) -> set[str]:
    return {_trace(each.path) + _trace(each.sha256) for each in entries.values() if each.sha256}


def _end(store: Store, is_over: Callable[[Setback], bool]) -> None:
    present = points(store.files, trusting=True)
    with store.account.acting():
        for backup in (each for each in present.backups if each.known["setbacks"]):
            with known.editing(backup.source) as noted:
                noted["setbacks"] = [each for each in noted["setbacks"] if not is_over(each)]


def _of_jobs(old: bytes, new: bytes, copy: str) -> Iterator[Setback]:
    """Hermes' own command removes one job at a time, and leaves a file that can be read."""
    had, left = cron_jobs.listed(old) or [], cron_jobs.listed(new) if new.strip() else None
    ids = {str(each.get("id")) for each in left or ()}
    gone = [each for each in had if str(each.get("id")) not in ids and not cron_jobs.ends_by_itself(each)]
    is_many = len(gone) >= landmarks.SEVERAL and 2 * len(gone) > len(had)
    if is_many or (gone and left is None) or (len(gone) > 1 and not left):
        how = "is missing or cannot be read" if left is None else f"now has {len(left):,}"
        evidence = f"{CRON_JOBS} had {counted(len(had), 'jobs')}, and {how}"
        traces = [_trace(str(each.get("id"))) for each in gone[:_MOST_TRACES]]
        yield Setback(kind=JOBS_VANISHED, evidence=evidence, copy=copy, files=[CRON_JOBS], traces=traces)


def _traces(path: str, content: bytes, most: int | None = _MOST_TRACES) -> list[str]:
    if path == CRON_JOBS:
        return [_trace(str(each.get("id"))) for each in cron_jobs.listed(content) or ()]
    # Hermes parts the entries of a memory by a line with just this sign.
    lines = (each.strip() for each in content.decode(errors="replace").splitlines())
    return [_trace(each) for each in lines if each not in ("", "§")][:most]


def _trace(text: str) -> str:
    """So short that the text cannot be guessed from it."""
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:_TRACE]


def _is_wiped(store: Store) -> bool:
    with suppress(StatedbError, OSError):
        past = history.history(store)
        with store.account.acting():
            is_gone = not files.size(store.path)
        seen = history.in_store(store, partial(landmarks.look, asked=[past]))
        return bool(past and (is_gone or losses.judge(seen, past).findings)) or not os.path.isdir(store.folder)
    return False
