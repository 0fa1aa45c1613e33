"""Checks the holders of a store, and reports those that hold deleted or replaced files."""

from __future__ import annotations

from typing import TypedDict

from .. import findings
from ..findings import STALE_HANDLES, UNKNOWN, Advisory, Finding, finding
from ..host import accounts, holders, processes
from ..host.holders import HolderFacts, Scan
from . import locking

_NO_PROC = "/proc is not mounted, so the holders of the store are unknown; mount it with: mount -t proc proc /proc"


class Handles(TypedDict):
    path: str
    verdict: str
    findings: list[Finding]
    advisories: list[Advisory]
    holders: list[HolderFacts]
    complete: bool
    not_checked: list[str]


def check(path: str) -> Handles:
    scan = holders.scan(path)
    found = judge(scan)
    lost, unseen = locking.of_lost_locks(path, scan)
    return {
        "path": path,
        "verdict": findings.verdict(found),
        "findings": found,
        "advisories": lost,
        "holders": [holder.as_dict() for holder in scan.holders],
        "complete": scan.complete,
        "not_checked": limits(scan) + unseen,
    }


def judge(scan: Scan) -> list[Finding]:
    if not processes.are_visible():
        return [finding(UNKNOWN, "proc", _NO_PROC, code="no_proc")]
    found = []
    for holder in scan.holders:
        if holder.stale:
            files = ", ".join(sorted({f"a {handle.state} {handle.file}" for handle in holder.stale}))
            message = f"{holder} holds {files}"
            found.append(finding(STALE_HANDLES, "handles", message, code="deleted_files_held", pid=holder.process.pid))
        elif not holder.inspected:
            message = f"{holder} has a lock on the store and cannot be inspected; run this as root"
            found.append(finding(UNKNOWN, "handles", message, code="holder_unseen", pid=holder.process.pid))
    return findings.ranked(found)


def limits(scan: Scan) -> list[str]:
    if scan.complete:
        return []
    if not processes.are_visible():
        return ["Without /proc, no process was seen"]
    if processes.are_hidden():
        return ["/proc hides other users' processes (hidepid), so holders among them are unknown. Run this as root"]
    if accounts.is_root():
        return ["Even root cannot inspect some processes here, so only their file locks were checked"]
    return [f"Without root, only {accounts.current().name}'s own processes and the lock table were seen"]
