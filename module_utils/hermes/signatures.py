"""What Hermes' logs and home show when its store is in trouble."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

LOG_FOLDER = "logs"
# errors.log has every warning. The others repeat some of them, among lines that quote conversations.
ERROR_LOG = "errors.log"
LOGS = (ERROR_LOG, "agent.log", "gateway.log", "gui.log")


class Signature(NamedTuple):
    meaning: str
    # Set only for a critical signature. It matches the probe's verdict, if a probe can see the same fault.
    fault: str | None = None
    at_least: int = 1  # how many such lines must appear between two checks

    @property
    def critical(self) -> bool:
        return self.fault is not None


DISK_FULL = "disk_full"
# Hermes logs these faults whatever is wrong with its store.
OF_ANY_CAUSE = ("not_writable", "unreadable")

_FILES = Signature("the store's files were deleted or replaced under Hermes", "stale_handles")
WRITE = Signature("Hermes cannot write to its store", "not_writable")
_READ = Signature("Hermes cannot read its store", "unreadable")
_DAMAGE = Signature("Hermes reports damage to its store", "damaged")
_FULL = Signature("Hermes reports a full disk", DISK_FULL)
_SEARCH = Signature("Hermes reports broken search")
_SCHEMA = Signature("Hermes cannot bring its store's tables up to date")
_UNSAVED = Signature("Hermes has left messages out of its store")
# Hermes copes with these, so a single one is routine.
_BEHIND = _UNSAVED._replace(at_least=5)
_LOCKED = Signature("Hermes keeps finding its store locked", at_least=5)

# The gateway logs this. An interactive chat logs it too, but with the phrase that precedes it in the table below.
NO_STORE = "SQLite session store not available"

# The first of these phrases that a line contains wins. Deleted files come first, since a failed write can cite them.
# Not listed: lines about successful self-repair, and lines that a connection logs as it closes after a listed fault.
_OWN = {
    "deleted state.db-wal": _FILES,
    "Captured the retired WAL generation": _FILES,
    "Could not capture the retired WAL": _FILES,
    "was replaced underneath": _FILES,
    "Session DB append_message failed": WRITE,
    "Session DB creation failed": WRITE,
    "Session DB transcript append failed": WRITE,
    "Session DB transcript pending queue full": WRITE,
    "Session DB refused further writes": WRITE,
    "session will NOT be indexed": WRITE,
    NO_STORE: WRITE,
    "session store unavailable": WRITE,
    "Broadcasting state.db failure": WRITE,
    "state.db routing save failed": WRITE,
    "Failed to create session row": WRITE,
    "session row creation failed": WRITE,
    "failed to materialize session row": WRITE,
    "missing and could not be recreated": WRITE,
    "session storage could not be written": WRITE,
    "NOT be persisted to the session DB": WRITE,
    "Incremental tool-call persistence failed": WRITE,
    "start session persistence failed": WRITE,
    "session persist failed": WRITE,
    "_persist_session failed": WRITE,
    "Failed to persist ACP session": WRITE,
    "Shutdown transcript flush failed": WRITE,
    "Failed to drain transcript spool": WRITE,
    "JSONL divert failed": WRITE,
    "Could not detach corrupt FTS": WRITE,
    "Transcript read failed": _READ,
    "state.db routing load failed": _READ,
    "SessionDB unavailable": _READ,
    "reported structural corruption": _DAMAGE,
    "is structurally corrupt": _DAMAGE,
    "state.db is corrupt": _DAMAGE,
    "was empty or damaged": _DAMAGE,
    "Failed to quarantine invalid": _DAMAGE,
    "refusing to quarantine": _DAMAGE,
    "schema is malformed": _DAMAGE,
    "state.db FAILED integrity check": _DAMAGE,
    "state.db failed integrity check": _DAMAGE,
    "state.db schema repair could not": _DAMAGE,
    "state.db repair skipped": _DAMAGE,
    "state.db repair aborted": _DAMAGE,
    "state.db repair promotion failed": _DAMAGE,
    "state.db REINDEX pass failed": _DAMAGE,
    "state.db dedup repair pass failed": _DAMAGE,
    "FTS-corruption error": _SEARCH,
    "FTS indexes remain corrupt": _SEARCH,
    "FTS search hit a corruption error": _SEARCH,
    "rebuild of stale FTS indexes failed": _SEARCH,
    "Deferred stale state.db FTS rebuild": _SEARCH,
    "Deferred startup FTS rebuild": _SEARCH,
    "Skipping Session DB FTS rebuild": _SEARCH,
    "FTS rebuild failed": _SEARCH,
    "FTS rebuild made no progress": _SEARCH,
    "FTS in-place rebuild pass failed": _SEARCH,
    "FTS repair remains blocked": _SEARCH,
    "FTS repair has been blocked": _SEARCH,
    "FTS repair is blocked": _SEARCH,
    "UTF-8 in FTS content": _SEARCH,
    "behind SCHEMA_SQL": _SCHEMA,
    "writable reconcile could not add": _SCHEMA,
    "Session DB transcript append rejected": _UNSAVED,
    "Spooled transcript row": _UNSAVED,
    "Agent-history shutdown preservation failed": _UNSAVED,
    "recover after repairing state.db": _UNSAVED,
    "Exit flush persisted": _UNSAVED,
    "SessionDB init did not return": _UNSAVED,
    "Persisted transcript lagged": _BEHIND,
    "write lock unavailable": _LOCKED,
    "state.db repair lock": _LOCKED,
}
# SQLite and the kernel report these for any file. They classify the lines that contain none of the phrases above.
_GENERAL = {
    "database disk image is malformed": _DAMAGE,
    "malformed database schema": _DAMAGE,
    "file is not a database": _DAMAGE,
    "disk I/O error": _DAMAGE,
    "database or disk is full": _FULL,
    "No space left on device": _FULL,
    "fts5: corrupt": _SEARCH,
    "database is locked": _LOCKED,
}
SIGNATURES = {**_OWN, **_GENERAL}


def _any_of(texts: Iterable[str]) -> str:
    """Builds a regex in which phrases share their prefixes. `re` would try a flat list's every phrase at every byte."""
    branches = []
    for _, group in groupby(sorted(texts), key=lambda text: text[:1]):
        alike = list(group)
        start = os.path.commonprefix(alike)  # noqa: RUF071 - these are no paths
        rest = _any_of(text[len(start) :] for text in alike) if len(alike) > 1 else ""
        branches.append(re.escape(start) + rest)
    return f"(?:{'|'.join(branches)})"


ANY = re.compile(_any_of(SIGNATURES).encode())

_CAUSES = (*_GENERAL, "attempt to write a readonly database", "unable to open database file", "Permission denied")
_LABEL = re.compile(r"(?:[\d-]{10} [\d:,.]{8,15} )?(DEBUG|INFO|WARNING|ERROR|CRITICAL)(?: \[[^\]]*\])? ([\w.]+:)?")
_TOOL_OUTPUT = re.compile(r"Tool (?!session_search\b)\S+ returned error")
# These lines can quote an SQLite error even though the store is intact.
_NO_FAULT = (
    # Hermes is choosing a journal mode.
    "WAL journal_mode unsupported",
    "DELETE journal_mode failed",
    "verify the on-disk journal mode",
    # A check found the store in use, or a backup is unusable.
    "check-failed: database is locked",
    "Refusing SQLite restore from",
)
# Hermes retries maintenance when the store is busy or the disk is full. So only damage that it finds counts.
_UPKEEP = (
    "VACUUM",
    "FTS optimize",
    "FTS incremental merge",
    "auto-maintenance",
    "auto-archive",
    "prompt dedupe paused",
    "startup schema reconcile",
)
_OTHER_DATABASE = re.compile(r"kanban|\.db\b|\.sqlite")
_ARTEFACTS = (
    "{}.bak*",
    "{}.corrupt*",
    "{}.malformed-backup*",
    "{}.zeroed-*",
    "{}.notadb-*",
    "{}.repair-attempts.json",
    "*.retired-wal-*",
)


def phrases(line: str, *, needs_label: bool, record: str = "") -> tuple[str, str | None] | None:
    """Returns the signature in a line, and SQLite's reason for it. Nothing else is ever taken from a log, since a line
    can quote a conversation. A signature that is quoted in a message or a tool's output does not count. `record` is the
    first line of the log record that a traceback line belongs to."""
    label, context = _LABEL.match(line) or _LABEL.match(record), f"{record} {line}"
    level, logger = (label[1], label[2] or "") if label else (None, "")
    if level in ("DEBUG", "INFO") or (needs_label and not label):
        return None
    if _TOOL_OUTPUT.search(context) or any(text in context for text in _NO_FAULT):
        return None
    own = next((text for text in _OWN if text in line), None)
    cause = next((text for text in _CAUSES if text in line), None)
    if own:
        return own, cause
    from_a_tool = logger.startswith("tools.") and "session" not in logger
    elsewhere = from_a_tool or ("state.db" not in context and _OTHER_DATABASE.search(context))
    if cause not in _GENERAL or elsewhere:
        return None
    gave_way = _GENERAL[cause] in (_FULL, _LOCKED) and any(text in context for text in _UPKEEP)
    return None if gave_way else (cause, None)


def faults(found: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """Maps each kind of critical fault in results of `phrases` to its meaning. A write that fails on a damaged store
    yields two kinds."""
    known = (SIGNATURES[text] for pair in found if SIGNATURES[pair[0]].critical for text in pair if text in SIGNATURES)
    return {each.fault: each.meaning for each in known if each.fault}


def artefacts(store: str, names: list[str]) -> list[str]:
    """Returns the file names beside a store that were left by a repair, whether Hermes' own or a manual one."""
    found = {name for pattern in _ARTEFACTS for name in fnmatch.filter(names, pattern.format(store))}
    return sorted(name for name in found if not name.endswith(("-wal", "-shm", "-journal", ".partial", ".lock")))
