"""Puts together why a store broke. A recovery and an alert must go ahead whatever happens here."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import cast

from ..catalog import archives, verdicts
from ..catalog.points import points
from ..catalog.snapshots import manifests
from ..diagnosis import events, signature, suspects, window
from ..diagnosis.formats import UNKNOWN, Cause, Damage
from ..errors import StatedbError, Unreadable
from ..findings import Finding
from ..health import probe, structure
from ..health.result import Examined
from ..hermes.store import Store
from ..host import capture, disk, holders
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from .journal import CAPTURE, STOP, Journal
from .outcome import RECOVERED, cause_in

_LARGEST_UNPACKED = 100_000_000  # of a snapshot that is unpacked only to compare with


def of_store(store: Store, found: Sequence[Finding], probed: Examined | None = None) -> Cause | None:
    """`found` is what a check has just seen, and `probed` its whole result. Without damage there is no cause."""
    if not verdicts.damage_in(found):
        return None
    seen_at = time.time()
    with _still(store) as copy:
        return of_copy(store, copy, found, probed, seen_at)


def of_copy(store: Store, copy: str, found: Sequence[Finding], probed: Examined | None, seen_at: float) -> Cause | None:
    """`copy` was captured after the check, and SQLite has not opened it."""
    damage = verdicts.damage_in(found)
    if not damage:
        return None
    not_read: list[str] = []
    what, when, journals = _what(store, copy, damage, not_read), window.Window(None, seen_at), list[Journal]()
    with _or_say("The backups and earlier incidents", not_read):
        journals = Journal.all(store)
        when = window.of(store, copy, damage, what["signature"], seen_at, _last_swap(journals))
    return _assembled(store, what, when, damage, probed, journals, not_read)


def of_source(store: Store, source: str) -> Cause | None:
    """For a file that is salvaged without a probe. Only if its pages look sound is it worth a full one."""
    with suppress(Exception):
        if source != store.path or _is_packed(store):
            return None
        with _still(store) as copy:
            with store.account.acting():
                found = _of_pages(copy)
            if found:
                return of_copy(store, copy, found, None, time.time())
            seen = store.runtime.call(probe.examine, store.path, probe.FULL)
            return of_copy(store, copy, seen["findings"], seen, time.time())
    return None


def of_incident(journal: Journal) -> Cause | None:
    """An incident of an earlier release has no cause on record, but it has its findings and maybe its capture."""
    if cause := cause_in(journal.data):
        return cause
    damage = _damage_of(journal)
    if not damage or journal.store.is_files:
        return None
    store, not_read, copy = journal.store, list[str](), journal.path(CAPTURE, os.path.basename(journal.store.path))
    what = _unknown(damage)
    if journal.has(CAPTURE):
        what = _what(store, copy, damage, not_read)
    else:
        not_read.append("The damaged files are no longer kept.")
    earlier = [each for each in Journal.all(store) if each.ended_at < journal.ended_at]
    when = window.Window(None, journal.began(journal.data["steps"][0]["step"]))
    return _assembled(store, what, when, damage, None, earlier, not_read)


def _damage_of(journal: Journal) -> list[Finding]:
    names = ("verdict", "check", "code", "message")
    found = (each for each in journal.data.get("findings", ()) if isinstance(each, dict))
    # The findings of 0.1.0 have no code.
    return verdicts.damage_in([cast(Finding, {**dict.fromkeys(names, ""), **each}) for each in found])


def _assembled(
    store: Store,
    what: Damage,
    when: window.Window,
    damage: Sequence[Finding],
    probed: Examined | None,
    earlier: Sequence[Journal],
    not_read: list[str],
) -> Cause:
    cause: Cause = {
        **what,
        "tables": sorted({name for each in damage if (name := each.get("table"))}),
        "last_sound_at": when.last_sound_at,
        "first_damaged_at": when.first_damaged_at,
        "events": [],
        "not_read": not_read,
        "likely": [],
        "repeats": [],
    }
    with _or_say("The events of that time", not_read):
        version = probed["sqlite_version"] if probed and store.runtime.is_hermes else None
        cause["events"], unread = events.around(store, *when, sqlite_version=version)
        not_read += unread
        cause["likely"] = suspects.likely(cause, probed["advisories"] if probed else [])
        # A run that was refused leaves an incident too, but it is about this same damage.
        mended = (cause_in(each.data) for each in earlier if each.data.get("outcome") == RECOVERED)
        cause["repeats"] = suspects.repeats(cause, list(filter(None, mended)))
    return cause


def _what(store: Store, copy: str, damage: Sequence[Finding], not_read: list[str]) -> Damage:
    with _or_say("The damaged pages", not_read), store.account.acting(), ExitStack() as stack:
        return signature.of_copy(copy, damage, earlier=partial(_last_snapshot, store, stack))
    return _unknown(damage)


def _unknown(damage: Sequence[Finding]) -> Damage:
    seen = [f"A check found that {each['message'].rstrip('.')}." for each in damage[:3]]
    return {"signature": UNKNOWN, "foreign_kind": None, "pages": [], "seen": seen}


def _last_snapshot(store: Store, stack: ExitStack) -> str | None:
    with suppress(StatedbError, OSError):
        last = points(store, trusting=True).newest(manifests.FULL)
        if last and last.backup.size <= _LARGEST_UNPACKED:
            return archives.fetch(last.source, stack.enter_context(store.scratch()))[0]
    return None


def _last_swap(journals: Sequence[Journal]) -> window.Swap | None:
    """An operation's new file was verified before the stop. A rollback's is the old one, with any damage it had."""
    installed = [each for each in journals if each.data.get("installed")]
    if not installed:
        return None
    at = installed[-1].began(STOP)
    if not installed[-1].kind.undoes:
        return window.Swap(at, at)
    undone = cause_in(installed[-2].data) if len(installed) > 1 else None
    return window.Swap(at, undone["last_sound_at"] if undone else None)


def _is_packed(store: Store) -> bool:
    with store.account.acting():
        return archives.is_archive(store.path)


def _of_pages(copy: str) -> list[Finding]:
    try:
        with PageFile(copy) as pages:
            database = Database(pages)
            found = [*structure.outline(database), *structure.every_page(database)]
            return structure.unreadable(sum(pages.unread.values())) + found
    except Unreadable as error:
        return [probe.unreadable(error, copy)]


@contextmanager
def _still(store: Store) -> Iterator[str]:
    """Yields a copy of the store if that is in use, and otherwise, or on a full disk, its own path."""
    with ExitStack() as stack:
        path = store.path
        with suppress(StatedbError, OSError):
            if holders.scan(store.path).holders:
                scratch = stack.enter_context(store.scratch())
                with store.account.acting():
                    disk.require(scratch, disk.database_size(store.path), "a copy")
                    capture.capture(store.path, os.path.join(scratch, "copy.db"))
                path = os.path.join(scratch, "copy.db")
        yield path


@contextmanager
def _or_say(source: str, not_read: list[str]) -> Iterator[None]:
    """An error's own words could quote the store, so only those of the system are passed on."""
    try:
        yield
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else type(error).__name__
        not_read.append(f"{source} could not be read ({reason}).")
