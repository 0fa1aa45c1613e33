"""The watch job: new log lines, and the checks that cost the same whatever the store's size."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ... import findings
from ...alerts.message import CRITICAL, WARNING
from ...catalog import observed
from ...catalog.history import history, note_wipe
from ...catalog.past import landmarks
from ...catalog.past.losses import History
from ...errors import StatedbError
from ...findings import UNKNOWN, WIPED, Finding, finding
from ...health import handles, locking, probe, services
from ...health.services import GATEWAY
from ...hermes import gateway, signatures
from ...host import disk, holders, sqlite_locks
from ...quantities import size_text
from ...recovery import store_probe
from ...text import counted
from ..config import Remedy
from ..problems import DISK, FREE, LOGS, STORE, Problems, Sign
from ..profiles import Profile
from . import advising, log_files, setbacks

QUICK = "quick"
# Free space has to rise this far above the reserve to end the alert, so that it does not flap.
_MARGIN = 1.1


def watch(profile: Profile, since: float | None, from_journal: log_files.Hits, by_hand: bool) -> None:
    try:
        _read_logs(profile, since, from_journal)
    finally:
        check(profile, by_hand=by_hand)  # even if a log cannot be read


def _read_logs(profile: Profile, since: float | None, from_journal: log_files.Hits) -> None:
    notes, _ = profile.recall()
    folder, name = os.path.split(profile.store.path)
    with profile.store.account.acting():
        hits, cursors = log_files.read(profile.store.folder, notes.get("logs", {}), since)
        artefacts = signatures.artefacts(name, os.listdir(folder)) if os.path.isdir(folder) else []
    hits += from_journal
    config = profile.config
    # While error lines keep coming, a sound file proves nothing: Hermes' own connection may be at fault.
    recover, quiet = config.remedy("recover"), time.time() + config.checks.quiet_period
    with profile.edit() as (notes, found):
        new = [f"{each} has appeared" for each in artefacts if each not in notes.get("artefacts", artefacts)]
        if new:
            found.note(STORE, "artefacts", Sign(WARNING, "a repair has left a copy of the store", new, recover, quiet))
        if not notes.pop("has_old_log_lines", False):
            _note_hits(found, hits, recover, quiet)
        notes.update({"logs": cursors, "artefacts": artefacts})


def _note_hits(found: Problems, hits: log_files.Hits, remedy: Remedy, quiet: float) -> None:
    tallies = [(key, count) for key, count in hits.most_common() if count >= signatures.SIGNATURES[key[0]].at_least]
    tallies.sort(key=lambda hit: not signatures.SIGNATURES[hit[0][0]].critical)
    if not tallies:
        return
    lines: dict[tuple[str, str | None], str] = {}
    for (text, cause, place), count in tallies:
        quoted = f'"{text}" ({cause})' if cause else f'"{text}"'
        lines.setdefault((text, cause), f"{quoted}: {counted(count, 'new lines')} in {place}")
    worst = signatures.SIGNATURES[tallies[0][0][0]]
    before = found.seen(STORE, LOGS)
    if before and before["severity"] == CRITICAL and not worst.critical:
        before["probe_after"] = quiet
    else:
        severity, faults = CRITICAL if worst.critical else WARNING, signatures.faults(lines)
        found.note(STORE, LOGS, Sign(severity, worst.meaning, list(lines.values()), remedy, quiet, faults))


def _note_gateway(profile: Profile, scan: holders.Scan) -> None:
    """A gateway that could not open its store at its start may never try again, however sound the file is."""
    store = profile.store
    seen = services.judge_gateway(gateway.find(store, scan), store, scan)
    headline, remedy = "the gateway runs without its store", profile.config.remedy("recover")
    with profile.edit() as (_, found):
        found.note_until_checked(GATEWAY, Sign(CRITICAL, headline, [seen[0]["message"]], remedy) if seen else None)


def _note_locks(profile: Profile, scan: holders.Scan, seen: list[Finding], by_hand: bool) -> None:
    store = profile.store
    lost, unseen = locking.of_lost_locks(store.path, scan)
    with store.account.acting():
        pinned = locking.of_the_wal(store.path, scan)
    # A fault takes the warning's place, and does not end it.
    is_blind = unseen or any(each["verdict"] != findings.SEARCH_DAMAGED for each in seen)
    advising.note(profile, lost + pinned, () if is_blind else (locking.LOST_LOCKS, locking.PINNED_WAL), by_hand=by_hand)
    if store.has_sessions:
        observed.note(store, scan, sqlite_locks.lockless(store.path, scan).lost if lost else ())


def check(profile: Profile, *, by_hand: bool = False) -> None:
    """Raises if the store could not be read at all."""
    store = profile.store
    notes, _ = profile.recall()
    # Raise on a permission error: a store in an unreadable folder must not be reported as missing.
    with suppress(FileNotFoundError, NotADirectoryError):
        os.stat(store.path)
    if not profile.expects_store(notes):
        return
    if os.path.isdir(os.path.dirname(store.path)):
        if store.has_sessions:
            _check_disk(profile)
        scan = holders.scan(store.path)
        past = history(store)
        seen, now = _examine(profile, scan, past, setbacks.last_look(notes))
        _note_locks(profile, scan, seen, by_hand)
        if store.has_sessions:
            _note_gateway(profile, scan)
        elif now and findings.verdict(seen) != WIPED:
            seen += setbacks.since_an_unsaved_look(profile, now, seen)
    else:
        seen = [finding(WIPED, "exists", f"{os.path.dirname(store.path)} is gone", code="store_missing")]
        now, past = None, None
    seen = profile.of_concern(seen)
    sign = profile.sign_of(seen)
    if profile.database and findings.verdict(seen) == WIPED:
        look_at_the_store(profile)
        if past:
            note_wipe(store, past)
    unread = next((each for each in seen if each["verdict"] == UNKNOWN and each["check"] != "handles"), None)
    if unread and not sign:
        raise StatedbError(unread["message"], code=unread["code"])
    if now and not sign:
        setbacks.watch(profile, now, past)
    with profile.edit() as (notes, found):
        found.note_until_checked(QUICK, sign)
        notes["had_store"] = True


def look_at_the_store(profile: Profile) -> None:
    """Call this before another loss is noted. If the whole home has gone, the store's alert is the only one."""
    if not profile.main.recall()[1].is_wiped:
        with suppress(StatedbError, OSError):
            check(profile.main)


def _examine(
    profile: Profile, scan: holders.Scan, past: History | None, last_look: History | None
) -> tuple[list[Finding], landmarks.Look | None]:
    store = profile.store
    with store.account.acting():
        result = probe.examine(store.path, probe.QUICK, past, asked=[last_look])
    # Only Hermes' SQLite can confirm search damage. Starting it costs more than all the rest, so do it only then.
    if findings.verdict(result["findings"]) == findings.SEARCH_DAMAGED:
        result = store.runtime.call(probe.examine, store.path, probe.QUICK, past, asked=[last_look])
    seen = result["findings"] + handles.judge(scan) + store_probe.around(store)
    return seen, result["landmarks"]


def _check_disk(profile: Profile) -> None:
    folder = os.path.dirname(profile.store.path)
    free, reserve = disk.free_bytes(folder), profile.reserve()
    with profile.edit() as (_, found):
        sign = None
        if free < reserve * (_MARGIN if found.seen(DISK, FREE) else 1):
            evidence = f"{size_text(free)} is free in {folder}; the reserve is {size_text(reserve)}"
            sign = profile.disk_sign("the disk is nearly full", evidence)
        elif not disk.has_inodes(folder):
            sign = profile.disk_sign("the disk is nearly full", f"no inodes are left in {folder}")
        if sign and (free < min(reserve, disk.RESERVE) or not disk.has_inodes(folder)):
            sign = sign._replace(severity=CRITICAL, headline="the disk is full, and Hermes' writes will fail")
        found.note(DISK, FREE, sign)
