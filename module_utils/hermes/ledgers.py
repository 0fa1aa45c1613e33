"""The rows on which Hermes acts when it starts. In an older copy, their work may have been done since."""

from __future__ import annotations

from typing import NamedTuple

from .tables import SESSIONS

# Hermes gives up on a reply after a day. It resumes a turn for an hour, unless that is set to be longer.
_A_DAY_AGO = "strftime('%s', 'now') - 86400"
_RESUMES, _RESTS = "'\"resume_pending\": true'", "'\"resume_pending\": false'"
CHANGED_AT = "updated_at"


class Ledger(NamedTuple):
    table: str
    what: str  # its rows, for the operator
    columns: tuple[str, ...]  # those that `is_owed` reads; the first holds the state
    is_owed: str  # an SQL condition
    give_up: str  # an SQL assignment, after which Hermes leaves the row alone
    progress: tuple[str, ...] | None = None  # the columns that follow the work; None if the row is about nothing else


LEDGERS = (
    # Finished rows are pruned after a week, or beyond 500 rows.
    Ledger(
        "delivery_obligations",
        "outgoing messages",
        ("state", "attempts", "created_at"),
        f"state IN ('pending', 'attempting', 'failed') AND attempts < 3 AND created_at >= {_A_DAY_AGO}",
        "state = 'abandoned'",
    ),
    # A result begins a turn, and so does a delegation whose process is gone, in 0.19.0 at any age. Finished rows are
    # pruned after a week, or beyond 50 rows.
    Ledger(
        "async_delegations",
        "delegations",
        ("delivery_state",),
        "delivery_state = 'pending'",
        "delivery_state = 'delivered', "
        "state = CASE WHEN state IN ('running', 'finalizing') THEN 'unknown' ELSE state END",
    ),
    # The gateway takes over a conversation from the terminal, and begins a turn in it.
    Ledger(
        SESSIONS,
        "handoffs",
        ("handoff_state",),
        "handoff_state = 'pending'",
        "handoff_state = 'failed'",
        ("handoff_state", "handoff_error"),
    ),
    # The rest of the entry names a chat's conversation, which a restored store may not have.
    Ledger(
        "gateway_routing",
        "interrupted turns",
        ("entry_json", CHANGED_AT),
        f"instr(entry_json, {_RESUMES}) AND {CHANGED_AT} >= {_A_DAY_AGO}",
        f"entry_json = replace(entry_json, {_RESUMES}, {_RESTS})",
        (),
    ),
)
