"""What Hermes' migrations do to a row. Hermes migrates a store only once, so we do the same to a row that arrives
later, and undo it for a row that goes into an older store."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

from ..sqlitefile.record import Named
from ..sqlitefile.schema import Table
from .tables import PROMPT_COLUMN, SESSIONS

UID, USAGE, INLINE_PROMPT = "message_uid", "session_model_usage", "system_prompt"

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


def uid_of(message: tuple[Any, ...]) -> str:
    """From a message's id, session and time. It is not random, so that the same recovery gives the same store."""
    return uuid.uuid5(uuid.NAMESPACE_OID, ascii(message)).hex


def usage_of(session: Named) -> Named | None:
    """Returns the usage row that assigns all of a session's tokens to its model, if it has used any."""
    if not any(session.get(name) for name in _TOKENS):
        return None
    totals = {name: value for name, value in session.items() if value is not None}
    times = {"first_seen": session["started_at"], "last_seen": totals.get("ended_at", session["started_at"])}
    return {"model": "unknown", **totals, **times, "session_id": session["id"]}


def with_its_prompt(row: Named, older: Table, prompt_of: Callable[[str], Any]) -> Named:
    """A newer Hermes keeps a session's system prompt in a table of its own, where an older one does not look."""
    if older.name != SESSIONS or PROMPT_COLUMN in older.position or not row.get(PROMPT_COLUMN):
        return row
    return {**row, INLINE_PROMPT: prompt_of(row[PROMPT_COLUMN]) or row.get(INLINE_PROMPT)}
