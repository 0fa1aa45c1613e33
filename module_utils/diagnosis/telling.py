"""Words the cause of damage, for the command, the reports and the alerts."""

from __future__ import annotations

from ..catalog.formats import DISK_FULL, LOST_LOCKS, NEW_HOLDER, UPGRADE
from ..dates import text_of
from ..quantities import duration_text
from ..text import printable
from . import formats
from .formats import Cause

REBOOT, UNCLEAN_REBOOT, OOM_KILL, KILLED = "reboot", "unclean_reboot", "oom_kill", "killed"
IO_ERROR, OTHER_DISK, REPAIR, COMPLAINT = "io_error", "other_disk", "repair", "complaint"

KINDS = {
    REBOOT: "a reboot",
    UNCLEAN_REBOOT: "a reboot without a shutdown",
    OOM_KILL: "an out-of-memory kill",
    KILLED: "a kill of Hermes",
    IO_ERROR: "an I/O error",
    OTHER_DISK: "an I/O error on another disk",
    DISK_FULL: "a full disk",
    UPGRADE: "an upgrade",
    NEW_HOLDER: "a new holder",
    LOST_LOCKS: "a holder without its locks",
    REPAIR: "an attempt at repair",
    COMPLAINT: "an error in Hermes' log",
}
SIGNATURES = {
    formats.ZEROED_PAGES: "pages were filled with zeros",
    formats.FOREIGN_BYTES: "bytes that are no database's were written into the store",
    formats.MISPLACED_PAGE: "a page was written to the wrong place",
    formats.STALE_PAGE: "a page is older than the rest of the store",
    formats.FLIPPED_BITS: "single bits have changed",
    formats.TRUNCATED: "the file was cut short",
    formats.FOREIGN_WAL: "the WAL does not belong to this file",
    formats.UNREADABLE_SECTORS: "the disk cannot read parts of the file",
    formats.SEARCH_ONLY: "only the search index is damaged",
    formats.DELETED_FILES: "the store's files were deleted or replaced",
    formats.UNKNOWN: "the damage has no known pattern",
}
FOREIGN_KINDS = {"log": "a log line", "json": "JSON", "tls": "TLS records", "text": "text", "binary": "binary data"}

_NO_SUSPECT = "Nothing that was seen points to a cause, so none is named."


def lines(cause: Cause) -> list[str]:
    """What was seen comes first, and what is inferred has a heading of its own."""
    events = [f"{text_of(each['at'])}{_place(cause, each['at'])}: {each['message']}" for each in cause["events"]]
    nothing = "Nothing was found" + (" in the sources that could be read." if cause["not_read"] else ".")
    suspects = [
        line
        for rank, each in enumerate(cause["likely"], 1)
        for line in (
            f"{rank}. {_sentence(each['cause'])}",
            *(f"   Evidence: {evidence}" for evidence in each["evidence"]),
            f"   To prevent it: {each['prevention']}",
        )
    ]
    sections = {
        "Seen in the files": cause["seen"],
        "When": [_window(cause)],
        "What else happened then": events or [nothing],
        "Could not be read": cause["not_read"],
        "Likely causes (inferred, the likeliest first)": suspects or [_NO_SUSPECT],
        "Earlier incidents": cause["repeats"],
    }
    told = [f"Cause: {what(cause)} ({cause['signature']})."]
    for heading, some in sections.items():
        told += [f"  {heading}:", *(f"    {line}" for line in some)] if some else []
    return list(map(printable, told))


def one_line(cause: Cause) -> str:
    inferred = f"Likeliest: {cause['likely'][0]['cause']}." if cause["likely"] else "What did it is not known."
    return printable(f"Cause: {what(cause)}. {inferred}")


def what(cause: Cause) -> str:
    kind = FOREIGN_KINDS.get(cause["foreign_kind"] or "")
    if kind and cause["signature"] == formats.FOREIGN_BYTES:
        return f"the store was overwritten with {kind}"
    return SIGNATURES.get(cause["signature"], cause["signature"])


def _window(cause: Cause) -> str:
    sound, damaged = cause["last_sound_at"], cause["first_damaged_at"]
    if sound is not None and damaged is not None:
        return f"Between {text_of(sound)} and {text_of(damaged)}, which is {duration_text(max(0, damaged - sound))}."
    if damaged is not None:
        return f"Before {text_of(damaged)}. No backup or probe shows when the store was last sound."
    return "No backup or probe shows that." if sound is None else f"After {text_of(sound)}."


def _place(cause: Cause, at: float) -> str:
    if at < (cause["last_sound_at"] or at):
        return " (before the damage)"
    return " (after the damage)" if at > (cause["first_damaged_at"] or at) else ""


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
