"""The watch job: new log lines, and the checks that cost the same whatever the store's size."""

from __future__ import annotations

import os
import time

from ..alerts.message import CRITICAL, WARNING
from ..errors import StatedbError
from ..health import findings, handles, probe
from ..health.findings import UNKNOWN, WIPED, Finding, finding
from ..hermes import census, signatures
from ..hermes.signatures import SIGNATURES
from ..host import disk, holders, processes
from ..incident.journal import Journal
from ..quantities import size_text
from ..snapshots import manifests
from ..text import counted
from . import logs, problems
from .logs import Hits
from .memory import State
from .problems import DISK, STORE, Problems, Sign
from .profiles import Profile

QUICK = "quick"
# Free space has to rise this far above the reserve to end the alert, so that it does not flap.
_MARGIN = 1.1
_GATEWAY_START = 120


def read_logs(profile: Profile, since: float | None, from_journal: Hits) -> None:
    notes, _ = profile.recall()
    hits, cursors = logs.read(profile.store.folder, notes.get("logs", {}), since)
    hits += from_journal
    folder, name = os.path.split(profile.store.path)
    artefacts = signatures.artefacts(name, os.listdir(folder)) if os.path.isdir(folder) else []
    config = profile.config
    # While lines keep coming, a sound file proves nothing: Hermes' own handle may be at fault.
    recover, quiet = config.playbook("recover"), time.time() + config.quiet_period
    with profile.edit() as (notes, found):
        new = [f"{each} has appeared" for each in artefacts if each not in notes.get("artefacts", artefacts)]
        if new:
            found.note(STORE, "artefacts", Sign(WARNING, "a repair has left a copy of the store", new, recover, quiet))
        _note_hits(found, hits, recover, quiet)
        _note_storeless_gateway(profile, notes, found, hits, since)
        notes.update(logs=cursors, artefacts=artefacts)


def _note_hits(found: Problems, hits: Hits, command: str, quiet: float) -> None:
    tallies = [(key, count) for key, count in hits.most_common() if count >= SIGNATURES[key[0]].at_least]
    tallies.sort(key=lambda hit: not SIGNATURES[hit[0][0]].critical)
    if not tallies:
        return
    lines: dict[tuple[str, str | None], str] = {}
    for (text, cause, place), count in tallies:
        line = f'"{text}"{f" ({cause})" * bool(cause)}: {counted(count, "new lines")} in {place}'
        lines.setdefault((text, cause), line)
    worst = SIGNATURES[tallies[0][0][0]]
    sign = Sign(CRITICAL if worst.critical else WARNING, worst.meaning, list(lines.values()), command, quiet)
    before = found.seen(STORE, "logs")
    keep = before and before.severity == CRITICAL and not worst.critical
    found.note(STORE, "logs", before._replace(probe_after=quiet) if before and keep else sign)


def _note_storeless_gateway(profile: Profile, notes: State, found: Problems, hits: Hits, since: float | None) -> None:
    """A gateway that could not open its store at its start never tries again, however sound the file is."""
    logged = any(text == signatures.NO_STORE for text, _, _ in hits)
    sign = found.seen(STORE, "gateway")
    gateway = census.gateway(profile.store, []) if logged or sign else None
    if gateway and logged and processes.started_at(gateway) > (since or 0) - _GATEWAY_START:
        notes["storeless_gateway"] = gateway.pid
        evidence = (
            f"The gateway (pid {gateway.pid}) stores nothing until it is restarted. If the store is sound, do that."
        )
        headline = "the gateway runs without its store"
        found.note(STORE, "gateway", Sign(CRITICAL, headline, [evidence], profile.config.playbook("recover")))
    elif sign and not sign.probe_after and not (gateway and gateway.pid == notes.get("storeless_gateway")):
        found.note(STORE, "gateway", sign._replace(probe_after=time.time()))


def check(profile: Profile) -> None:
    """Raises if the store could not be read at all."""
    store, config = profile.store, profile.config
    notes, _ = profile.recall()
    if not profile.expects_store(notes):
        return
    if os.path.isdir(os.path.dirname(store.path)):
        _check_disk(profile)
        seen, highest = _examine(profile)
    else:
        seen, highest = [finding(WIPED, "exists", f"{os.path.dirname(store.path)} is gone")], None
    sign = problems.sign_of(seen, "the store", config.playbook("recover"))
    unread = next((each for each in seen if (each["verdict"], each["check"]) == (UNKNOWN, "read")), None)
    if unread and not sign:
        raise StatedbError(unread["message"])
    earlier, seen_at = notes.get("highest_id", 0), notes.get("highest_id_at", 0)
    if highest is not None and not sign and highest < earlier and not profile.was_replaced_since(seen_at):
        profile.notify("the store has gone back", f"Message ids have fallen from {earlier} to {highest}.")
    with profile.edit() as (notes, found):
        before = found.seen(STORE, QUICK)
        if sign or not before:
            found.note(STORE, QUICK, sign)
        elif not before.probe_after:
            # The holder of a deleted WAL, for one, can do its damage as it leaves.
            found.note(STORE, QUICK, before._replace(probe_after=time.time()))
        notes["had_store"] = True
        if highest is not None and not sign:
            notes.update(highest_id=highest, highest_id_at=time.time())


def _examine(profile: Profile) -> tuple[list[Finding], int | None]:
    store = profile.store
    history = manifests.history(store)
    result = probe.examine(store.path, probe.QUICK, history)
    # Starting Hermes' interpreter costs more than all the rest, but only its SQLite can speak for search.
    if findings.verdict(result["findings"]) == findings.SEARCH_DAMAGED:
        result = store.runtime.call(probe.examine, path=store.path, depth=probe.QUICK, history=history)
    seen = result["findings"] + handles.judge(holders.scan(store.path)) + Journal.unfinished(store)
    return seen, result["highest_message_id"]


def _check_disk(profile: Profile) -> None:
    folder = os.path.dirname(profile.store.path)
    free, reserve = disk.free_bytes(folder), profile.size("disk_reserve")
    with profile.edit() as (_, found):
        sign = None
        if free < reserve * (_MARGIN if found.seen(DISK, "free") else 1):
            evidence = f"{size_text(free)} is free in {folder}; the reserve is {size_text(reserve)}"
            sign = profile.disk_sign("the disk is nearly full", evidence)
        elif not disk.has_inodes(folder):
            sign = profile.disk_sign("the disk is nearly full", f"no inodes are left in {folder}")
        if sign and (free < min(reserve, disk.RESERVE) or not disk.has_inodes(folder)):
            sign = sign._replace(severity=CRITICAL, headline="the disk is full, and Hermes' writes will fail")
        found.note(DISK, "free", sign)
