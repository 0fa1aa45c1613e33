"""The result of a search, as lines of text."""

from __future__ import annotations

from collections.abc import Iterator

from ... import dates
from ...text import counted
from ..archived import shelf
from .formats import FoundConversation, SearchResult


def lines(result: SearchResult, *, deleted: bool) -> list[str]:
    total, shown = result["total"], result["conversations"]
    what = "deleted conversations" if deleted else "conversations"
    found = counted(total, what) if total else f"no {what.removesuffix('s')}"
    is_partial = result["not_checked"] or (result["not_searched"] and not total)
    heading = f"Found {found} in {result['path']} and its {counted(result['points'], 'points')} on the host"
    remarks = [
        *([f"Only the first {len(shown):,} are shown."] if len(shown) < total else []),
        *(f"Not checked: {each.rstrip('.')}." for each in result["not_checked"]),
        *(f"Not searched: {each.rstrip('.')}." for each in result["not_searched"]),
        *result["notes"],
    ]
    return [
        heading + (", but the search is not complete." if is_partial else "."),
        *(line for each in shown for line in _of_conversation(each)),
        *([""] if shown and remarks else []),
        *remarks,
    ]


def _of_conversation(found: FoundConversation) -> Iterator[str]:
    times = dict.fromkeys(dates.text_of(at) for at in (found["started_at"], found["last_message_at"]) if at)
    yield ""
    yield f"{found['id']}  {found['title'] or '(no title)'}"
    yield f"  {counted(found['messages'], 'messages')}, {' to '.join(times) or 'without dates'}. {_fate(found)}"
    if found["excerpt"]:
        yield f"  > {found['excerpt']}"
    point = found["last_point"]
    if not point:
        yield "  No point has it with these words."
        return
    kind = "archive" if point["name"].endswith(shelf.SUFFIX) and found["archived"] else "last point"
    last = f"  The {kind} that has it is of {dates.text_of(point['at'])}"
    if point["problem"]:
        yield f"{last}. It cannot be restored from there, because {point['problem']}."
        return
    yield f"{last}. {'To set it back to that point' if found['in_store'] else 'To restore it'}, run:"
    yield f"    {found['restore']}"


def _fate(found: FoundConversation) -> str:
    if found["in_store"] is None:
        return "Damage hides whether the store still has it."
    if found["archived"]:
        return "It is archived."
    if not found["in_store"]:
        return "It is deleted."
    if found["words_in_store"] is None:
        return "It is in the store, but damage may hide these words."
    return "It is in the store." if found["words_in_store"] else "It is in the store, but no longer has these words."
