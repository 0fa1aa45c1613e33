"""What Hermes' tables are for. A table that is not named here is data, and is carried over."""

from __future__ import annotations

import hashlib
import re
import time
from typing import Any

from ..sqlitefile.record import Named
from ..sqlitefile.schema import Schema, Table
from . import releases

MESSAGES = "messages"
SESSIONS = "sessions"
META = "state_meta"
PROMPTS, PROMPT_COLUMN = "system_prompts", "system_prompt_hash"

# These tables name processes that will have been stopped by the time the new store is in use.
LEASES = frozenset({"compression_locks", "session_turn_leases", "gateway_heartbeats"})
# If a receipt in these tables is lost, Hermes repeats work that it has finished.
LEDGER = frozenset({"runtime_epoch", "session_admissions", "worker_executions", "worker_receipts"})

# Counters that must never fall, whatever is restored or reset.
GENERATIONS, GENERATION_COLUMN = "conversation_generations", "generation"
VERSION = "schema_version"

STALE_SEARCH_KEYS = ("fts_stale", "fts_rebuild_deferral")
UNFINISHED_SEARCH_KEYS = ("fts_rebuild_high_water", "fts_rebuild_progress")
LAYOUT_KEY = "fts_storage_version"
IDENTITY_KEY = "store_instance_id"

# Hermes itself writes to these tables, so anything that makes such a write fail is a fault.
WRITTEN = frozenset(
    {MESSAGES, SESSIONS, META, PROMPTS, GENERATIONS, VERSION, *LEASES, *LEDGER}
    | {"session_model_usage", "gateway_routing", "gateway_hygiene_state", "async_delegations", "delivery_obligations"}
    | {"telegram_dm_topic_mode", "telegram_dm_topic_bindings"}
)

# The column that says when a row was created. Hermes never changes its value.
TIME_COLUMNS = {MESSAGES: "timestamp", SESSIONS: "started_at"}
# A message's conversation and time. Together with its id, they identify the message.
MESSAGE_IDENTITY = ("session_id", "timestamp")
SAME_MESSAGE = (*MESSAGE_IDENTITY, "role", "content", "tool_call_id", "tool_calls")
# Hermes writes these columns only once, so a difference between two copies of a message is damage.
FIXED_COLUMNS = ("role", "tool_call_id", "finish_reason", "reasoning", "reasoning_content", "reasoning_details")
# What is sent to the model in place of the text. Hermes sets and drops these as it goes.
SENT_COLUMNS = ("api_content", "codex_reasoning_items", "codex_message_items")
WHAT_WAS_SAID = (*MESSAGE_IDENTITY, *FIXED_COLUMNS, *SENT_COLUMNS, "content", "tool_calls", "tool_name")
# Rewinding or compacting a transcript hides messages through this column.
VISIBILITY_COLUMN = "active"
# Holds a message id, and is filled in again by Hermes where it is NULL.
DERIVED_ID_COLUMN = "display_order"

COUNT_COLUMN = "message_count"
# The results of this tool quote other conversations, each with its id.
SEARCH_TOOL = "session_search"

# A row with this column is part of that conversation.
OWNER_COLUMN = "session_id"
PARENT_COLUMN, ENDED_COLUMN = "parent_session_id", "ended_at"
# The columns of a session that can hold the hash of a prompt. Not every layout declares them as references.
PROMPT_COLUMNS = (PROMPT_COLUMN, "tool_names")
ROUTING, DELEGATIONS, TOPICS = "gateway_routing", "async_delegations", "telegram_dm_topic_bindings"
# Rows that name a conversation without being part of it: by table and column, the text before its id. None means that
# the id is a string somewhere in the column's JSON.
MENTIONS: dict[str, dict[str, str | None]] = {
    ROUTING: {"entry_json": None},
    DELEGATIONS: {PARENT_COLUMN: "", "origin_session": "", "origin_ui_session_id": ""},
    META: {"key": "goal:"},
    "session_turn_leases": {"conversation_id": ""},
}

# Hermes may still go on with a conversation that one of these rows names: by table, its columns and a condition. The
# condition begins with a column that an earlier release may lack.
IN_USE: dict[str, tuple[tuple[str, ...], str]] = {
    ROUTING: (("entry_json",), ""),
    TOPICS: ((OWNER_COLUMN,), ""),
    DELEGATIONS: (tuple(MENTIONS[DELEGATIONS]), "delivery_state = 'pending'"),
    SESSIONS: (("id",), "pinned"),
}

PLACEHOLDER_LABEL = "[recovered placeholder]"
UNKNOWN_SESSION = "recovered-unknown-session"

_SEARCH_BOOKKEEPING = re.compile(
    r"fts_(stale|rebuild_(deferral|high_water|progress)|optimize_available|tool_full_content_high_water|cjk_.*)"
)
_YEAR_2000 = 946684800


def is_store(schema: Schema) -> bool:
    """True if the schema is a Hermes store's. Many programs have a messages table, but Hermes' has far more columns."""
    messages = schema.tables.get(MESSAGES)
    if not messages or messages.rowid_column != "id":
        return False
    return {"role", "content", *MESSAGE_IDENTITY} <= messages.position.keys() and is_hermes_own(messages)


def lacks_messages(schema: Schema) -> bool:
    """True if the schema is that of a Hermes store whose messages table is gone or has lost its definition."""
    if MESSAGES in schema.tables or (SESSIONS in schema.tables and not is_hermes_own(schema.tables[SESSIONS])):
        return False
    names = {entry.table for entry in (*schema.entries.values(), *schema.rejected)}
    # An intact view or search table named messages, with its own shadow tables, belongs to another program.
    signs = {SESSIONS, META} if MESSAGES in schema.entries else {MESSAGES, SESSIONS, META, "messages_fts_data"}
    return len(names & signs) > 1


def could_be_key(table: str, first_value: Any) -> bool:
    """Tells prompt rows from setting rows. Both consist of two texts, but only a prompt's key is a hash."""
    is_hash = isinstance(first_value, str) and bool(re.fullmatch(r"[0-9a-f]{64}", first_value))
    return {PROMPTS: is_hash, META: not is_hash}.get(table, True)


def matches_its_hash(prompt: Named) -> bool:
    text = prompt.get("prompt")
    # An empty prompt is a placeholder from an earlier recovery.
    return isinstance(text, str) and (not text or hashlib.sha256(text.encode()).hexdigest() == prompt.get("hash"))


def is_search_bookkeeping(table: str, key: tuple[Any, ...]) -> bool:
    """Whether this row describes search indexes that a rebuild has replaced."""
    return table == META and isinstance(key[0], str) and bool(_SEARCH_BOOKKEEPING.fullmatch(key[0]))


def is_bookkeeping(table: str, key: tuple[Any, ...]) -> bool:
    """True for a row about search indexes or their layout. Such a row is never carried over to another file."""
    return is_search_bookkeeping(table, key) or (table, key) == (META, (LAYOUT_KEY,))


def is_later_generation(row: Named, other: Named) -> bool:
    counters = [each.get(GENERATION_COLUMN) for each in (row, other)]
    ours, theirs = (each if isinstance(each, int) else 0 for each in counters)
    return ours > theirs


def time_range() -> tuple[float, float]:
    """Returns the earliest and the latest plausible timestamp of a conversation."""
    return _YEAR_2000, time.time() + 366 * 86400


def is_plausible_time(value: Any) -> bool:
    earliest, latest = time_range()
    return isinstance(value, (int, float)) and earliest <= value <= latest


def stand_ins(table: str, known: Named, when: float) -> Named:
    """Returns substitutes for the required columns of a rebuilt row, to use where the real values are lost."""
    if table == MESSAGES:
        # Not `user`: text of unknown origin must not come back as an instruction.
        role = "tool" if known.get("tool_call_id") else "assistant"
        return {"session_id": UNKNOWN_SESSION, "role": role, "timestamp": when}
    if table == SESSIONS:
        return {"source": "recovered", "started_at": when}
    return {}


def label(table: str, known: Named) -> Named:
    """Returns the values that mark a placeholder in Hermes' own lists. A lost system prompt stays empty: the model
    would take a label for its instructions, and Hermes replaces an empty prompt with a new one."""
    if table != SESSIONS:
        return {}
    return {"title": f"{PLACEHOLDER_LABEL} {known.get('title') or known['id']}"}


def is_hermes_own(table: Table) -> bool:
    """True if the table has most of the columns of Hermes' first release. Not all: damage can garble a name."""
    first = releases.of_first_release(table.name)
    return 3 * len(first & table.position.keys()) >= 2 * len(first)
