"""What Hermes' logs and home show when its store is in trouble."""

from __future__ import annotations

import fnmatch
import re
from typing import NamedTuple

LOG_FOLDER = "logs"
# errors.log has every warning. The others repeat some of them, among lines that quote conversations.
ERROR_LOG = "errors.log"
LOGS = (ERROR_LOG, "agent.log", "gateway.log", "gui.log")


class Signature(NamedTuple):
    meaning: str
    critical: bool
    at_least: int = 1  # lines between two looks


_WRITE = Signature("Hermes cannot write to its store", True)
_DAMAGE = Signature("Hermes reports damage to its store", True)
_SEARCH = Signature("Hermes reports broken search", False)
_FILES = Signature("the store's files were deleted or replaced under Hermes", True)
_FULL = Signature("Hermes reports a full disk", True)
# Hermes waits and tries again, so a single one is routine.
_LOCKED = Signature("Hermes keeps finding its store locked", False, at_least=5)

# From the gateway. A chat says the same, with the phrase before it in the table.
NO_STORE = "SQLite session store not available"

_OWN = {
    "Session DB append_message failed": _WRITE,
    "Session DB creation failed": _WRITE,
    "Session DB transcript append failed": _WRITE,
    "Session DB transcript pending queue full": _WRITE,
    "session will NOT be indexed": _WRITE,
    NO_STORE: _WRITE,
    "state.db routing save failed": _WRITE,
    "Failed to create session row": _WRITE,
    "session storage could not be written": _WRITE,
    "FTS-corruption error": _SEARCH,
    "FTS indexes remain corrupt": _SEARCH,
    "FTS search hit a corruption error": _SEARCH,
    "rebuild of stale FTS indexes failed": _SEARCH,
    "Deferred stale state.db FTS rebuild": _SEARCH,
    "FTS repair remains blocked": _SEARCH,
    "FTS repair has been blocked": _SEARCH,
    "FTS repair is blocked": _SEARCH,
    "reported structural corruption": _DAMAGE,
    "is structurally corrupt": _DAMAGE,
    "was empty or damaged": _DAMAGE,
    "schema is malformed": _DAMAGE,
    "deleted state.db-wal": _FILES,
    "Captured the retired WAL generation": _FILES,
    "was replaced underneath": _FILES,
    "write lock unavailable": _LOCKED,
    "state.db repair lock": _LOCKED,
}
# SQLite and the kernel say these of any file.
_GENERAL = {
    "database disk image is malformed": _DAMAGE,
    "file is not a database": _DAMAGE,
    "disk I/O error": _DAMAGE,
    "database or disk is full": _FULL,
    "No space left on device": _FULL,
    "database is locked": _LOCKED,
}
SIGNATURES = {**_OWN, **_GENERAL}
ANY = re.compile(b"|".join(re.escape(text.encode()) for text in SIGNATURES))

_CAUSES = (*_GENERAL, "attempt to write a readonly database", "unable to open database file", "Permission denied")
_LABEL = re.compile(r"(?:[\d-]{10} [\d:,.]{8,15} )?(DEBUG|INFO|WARNING|ERROR|CRITICAL)(?: \[[^\]]*\])? ([\w.]+:)?")
# A tool's output, and the fallback to DELETE mode, which gives an I/O error as its reason.
_NO_FAULT = re.compile(r"Tool (?!session_search\b)\S+ returned error|WAL journal_mode unsupported")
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
    """The signature in a line, and SQLite's reason for it. Nothing else is ever taken from a log, since a line
    can quote a conversation. One that quotes a signature, in a message or a tool's output, does not count.
    `record` is the first line of the entry that a traceback's line belongs to."""
    label, context = _LABEL.match(line) or _LABEL.match(record), f"{record} {line}"
    level, logger = (label[1], label[2] or "") if label else (None, "")
    if level in ("DEBUG", "INFO") or (needs_label and not label) or _NO_FAULT.search(context):
        return None
    own = next((text for text in _OWN if text in line), None)
    cause = next((text for text in _CAUSES if text in line), None)
    if own:
        return own, cause
    from_a_tool = logger.startswith("tools.") and "session" not in logger
    elsewhere = from_a_tool or ("state.db" not in context and _OTHER_DATABASE.search(context))
    return (cause, None) if cause in _GENERAL and not elsewhere else None


def artefacts(store: str, names: list[str]) -> list[str]:
    """Among the names beside a store, those that a repair leaves behind, by Hermes or by hand."""
    found = {name for pattern in _ARTEFACTS for name in fnmatch.filter(names, pattern.format(store))}
    return sorted(name for name in found if not name.endswith(("-wal", "-shm", "-journal", ".partial", ".lock")))
