"""What a store once was, by which one can tell that it has been wiped."""

from __future__ import annotations

from typing import Any, TypedDict

from .findings import WIPED, Finding, finding


class History(TypedDict):
    highest_id: int  # that the store has ever given to a message
    as_of: float  # no message with an id up to that is younger


def judge_history(facts: dict[str, Any], history: History | None) -> list[Finding]:
    """Pruning lowers counts, but never the id counter, and never gives an old id to a new message."""
    highest = 0 if facts["is_blank"] else facts["highest_message_id"]
    if not history or highest is None:
        return []
    if highest * 2 < history["highest_id"]:
        message = f"message ids have fallen to {highest}; a snapshot has seen {history['highest_id']}"
        return [finding(WIPED, "history", message)]
    first = facts["first_message"]
    if first and first["id"] <= history["highest_id"] and first["at"] > history["as_of"]:
        message = (
            f"its first message, {first['id']}, is younger than a snapshot that had reached {history['highest_id']}"
        )
        return [finding(WIPED, "history", message)]
    return []
