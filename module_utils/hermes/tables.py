"""What Hermes' tables are for. A table that is not named here is data, and is carried over."""

from __future__ import annotations

import re
import time
from typing import Any

from ..sqlitefile.schema import Schema

MESSAGES = "messages"
SESSIONS = "sessions"
META = "state_meta"

# They name processes that have been stopped by the time the new store is in use.
LEASES = frozenset({"compression_locks", "session_turn_leases", "gateway_heartbeats"})
# With a receipt missing, Hermes would do finished work again.
LEDGER = frozenset({"runtime_epoch", "session_admissions", "worker_executions", "worker_receipts"})

STALE_SEARCH_KEYS = ("fts_stale", "fts_rebuild_deferral")
UNFINISHED_SEARCH_KEYS = ("fts_rebuild_high_water", "fts_rebuild_progress")
LAYOUT_KEY = "fts_storage_version"
IDENTITY_KEY = "store_instance_id"

# When each row was made. Hermes never changes these.
TIME_COLUMNS = {MESSAGES: "timestamp", SESSIONS: "started_at"}
# A message's place in its conversation and in time: with its id, what makes it that message.
MESSAGE_IDENTITY = ("session_id", "timestamp")
# Rewinding or compacting a transcript hides messages through this column.
VISIBILITY_COLUMN = "active"
# Holds a message id, and is filled in again by Hermes where it is NULL.
DERIVED_ID_COLUMN = "display_order"

PLACEHOLDER_LABEL = "[recovered placeholder]"
UNKNOWN_SESSION = "recovered-unknown-session"

_SEARCH_BOOKKEEPING = re.compile(
    r"fts_(stale|rebuild_(deferral|high_water|progress)|optimize_available|tool_full_content_high_water|cjk_.*)"
)
_YEAR_2000 = 946684800


def is_store(schema: Schema) -> bool:
    messages = schema.tables.get(MESSAGES)
    return bool(messages and messages.rowid_column and {"role", "content", *MESSAGE_IDENTITY} <= set(messages.position))


def is_search_bookkeeping(table: str, key: tuple[Any, ...]) -> bool:
    """Whether this row describes search indexes that a rebuild has replaced."""
    return table == META and isinstance(key[0], str) and bool(_SEARCH_BOOKKEEPING.fullmatch(key[0]))


def time_range() -> tuple[float, float]:
    """The times that a conversation can really have."""
    return _YEAR_2000, time.time() + 366 * 86400


def stand_ins(table: str, known: dict[str, Any], when: float) -> dict[str, Any]:
    """Values for the columns that a rebuilt row cannot do without, where they are lost."""
    if table == MESSAGES:
        # Not `user`: text of unknown origin must not come back as an instruction.
        role = "tool" if known.get("tool_call_id") else "assistant"
        return {"session_id": UNKNOWN_SESSION, "role": role, "timestamp": when}
    if table == SESSIONS:
        return {"source": "recovered", "started_at": when}
    return {}


def label(table: str, known: dict[str, Any]) -> dict[str, Any]:
    """What marks a placeholder in Hermes' own lists. A lost system prompt stays empty: the model
    would take a label for its instructions, and Hermes builds a new prompt for an empty one."""
    if table != SESSIONS:
        return {}
    return {"title": f"{PLACEHOLDER_LABEL} {known.get('title') or known['id']}"}
