"""Which conversations have these words, or are gone from the store, and how does each come back?"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing

from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import holders
from ...next_step import Step, advice, step
from ...process import threads
from ...text import counted
from .. import candidates, erasures
from ..points import Points, missing, points
from . import backups, reading
from .contents import Contents, Conversation
from .formats import FORMAT, FoundConversation, LastPoint, SearchResult
from .reading import Reading
from .sightings import Sighting, Sightings
from .words import Words

_LONGEST_TITLE = 200


def find(store: Store, typed: Sequence[str], *, deleted: bool, as_command: Callable[[Step], str]) -> SearchResult:
    """With `deleted`, only what the store no longer has is found. What it has lost comes first, and the later
    before the earlier. `as_command` words the step that restores a conversation."""
    words = Words(typed)
    if not (words.all or deleted):
        raise StatedbError("There is nothing to search for. Give words, or ask for what is deleted.", code="bad_usage")
    if not store.has_sessions:
        raise StatedbError(f"{store.path} is no session store. Name a Hermes home.", code="bad_path")
    result = SearchResult(
        format=FORMAT, path=store.path, conversations=[], total=0, points=0, not_checked=[], not_searched=[], notes=[]
    )
    present, sightings = points(store), Sightings(words)
    result["points"] = sum(each.stands_for for each in present.all)
    has_unseen_rows = any(each.stale for each in holders.scan(store.path).holders)
    # The store is read after its points were listed, so that a new conversation does not look deleted.
    with store.account.acting(), closing(backups.OnTheHost(store, present, sightings)) as on_the_host:
        with threads.beside(on_the_host.prepare):
            live = _read_store(store, Words() if deleted else words, has_unseen_rows, result)
        on_the_host.search()
    result["not_checked"] += dict.fromkeys(
        [*present.unread, *(text for _, text in missing(store)), *on_the_host.faults]
    )
    _look_elsewhere(store, present, sightings, result)
    _forget_the_erased(store, sightings)
    matching = {} if deleted else _with_all(words, live.contents)
    found = []
    for name in dict.fromkeys([*matching, *sightings.best]):
        sighting, in_store = sightings.best.get(name), live.has(name)
        has_words = name in matching or (False if live.is_whole or in_store is False else None)
        shown = matching.get(name) or sightings.best[name].conversation
        entry = _entry(name, shown, sighting, as_command)
        entry.update({"in_store": in_store, "words_in_store": has_words if words.all else None})
        entry["archived"] = in_store is False and name in on_the_host.archived
        order = sighting.point.order if sighting else (len(present.all), 0)
        found.append(((in_store is not True, not has_words, order, shown.last_message_at or 0), entry))
    entries = [entry for _, entry in sorted(found, key=lambda pair: pair[0], reverse=True)]
    if deleted:
        if unknown := sum(each["in_store"] is None for each in entries):
            what = counted(unknown, "conversations")
            result["not_checked"].append(f"whether the store still has {what} of its backups")
        entries = [each for each in entries if each["in_store"] is False and not each["archived"]]
    return {**result, "conversations": entries, "total": len(entries)}


def _forget_the_erased(store: Store, sightings: Sightings) -> None:
    """A copy that the erasure did not reach may still have them. Hermes may have used an id again since."""
    for name, at in erasures.times(store).items():
        if name in sightings.best and (sightings.best[name].conversation.last_message_at or 0) <= at:
            del sightings.best[name]


def _with_all(words: Words, contents: Contents) -> dict[str, Conversation]:
    return {name: each for name, each in contents.conversations.items() if each.words == words.all}


def _look_elsewhere(store: Store, present: Points, sightings: Sightings, result: SearchResult) -> None:
    """The copies off the host are fetched only if the host has no point."""
    with store.account.acting():
        others = candidates.others(store, present)
    if others:
        what = counted(len(others), "other files")
        result["notes"].append(advice("Not searched: {} that may be a copy of the store. See {catalog}.", what))
    if present.all:
        result["not_searched"] += ["the copies off the host, which may go back further"] if store.offsite else []
        return
    try:
        if store.offsite and backups.off_the_host(store, sightings):
            result["not_searched"].append("the copies off the host before the newest one")
            return
    except backups.FAULTS as error:
        result["not_checked"].append(f"the copies off the host: {explain(error)}")
        return
    hint = advice("If they are in another folder, name it with {snapshot_dir}.")
    result["not_searched"].append(f"the store's past, since {store.snapshots} has no backup. {hint}")


def _read_store(store: Store, words: Words, has_unseen_rows: bool, result: SearchResult) -> Reading:
    repair = advice("Before any restore, run {recover}.")
    try:
        live = reading.of_store(store, words)
    except backups.FAULTS as error:
        failure = explain(error)
        if failure.code == "bad_path" and not result["points"]:
            raise
        result["not_checked"].append(f"the store itself: {failure}")
        return Reading(Contents(words), False, False)
    if has_unseen_rows:
        result["not_checked"].append(f"what Hermes has written to deleted files of the store. {repair}")
        return Reading(live.contents, False, False)
    if not live.is_whole:
        result["not_checked"].append(f"part of the store, which is damaged. {repair}")
    elif not live.contents.headings and result["points"]:
        first = advice("If it was wiped, run {recover} instead of a restore. That brings back all that it had.")
        result["notes"].append(f"The store is missing or empty. {first}")
    return live


def _entry(
    name: str, shown: Conversation, sighting: Sighting | None, as_command: Callable[[Step], str]
) -> FoundConversation:
    title, point, command = shown.heading and shown.heading.title, None, None
    if sighting:
        problem = sighting.point.problem or (None if sighting.conversation.heading else "it has only its messages")
        point = LastPoint(name=sighting.point.source, at=sighting.point.at, problem=problem)
        if not problem:
            command = as_command(step("{restore}", sessions=name, restore_from=point["name"]))
    return FoundConversation(
        id=name,
        title=title[:_LONGEST_TITLE] if title else None,
        excerpt=shown.excerpt,
        started_at=shown.heading.started_at if shown.heading else None,
        last_message_at=shown.last_message_at,
        messages=shown.messages,
        in_store=None,
        archived=False,
        words_in_store=None,
        last_point=point,
        restore=command,
    )
