"""Finds the conversations that the operator means, wherever they are, and asks for the confirmation."""

from __future__ import annotations

import difflib
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict

from ... import progress
from ...backups.erasing import sweep
from ...catalog import archives, descents, erasures
from ...catalog.archived import shelf
from ...catalog.increments.parts import in_folder
from ...catalog.offsite import fetch, place
from ...catalog.offsite.formats import BASE, STORES
from ...catalog.points import points
from ...errors import StatedbError, explain
from ...hermes import relatives
from ...hermes.relatives import Descent
from ...hermes.store import Store
from ...next_step import name_of, step
from ...sqlitefile.pages import PageFile
from ...text import counted, first_of, printable
from ..settings import Settings

SHOWN = 20

_FAULTS = (StatedbError, OSError, EOFError, zlib.error)
_AROUND = " \t\r\n'\"`[]"


class ChosenSessions(TypedDict):
    sessions: list[str]  # with their other parts
    in_the_store: list[str]
    summary: list[str]


def choose(store: Store, settings: Settings, *, is_a_preview: bool) -> ChosenSessions:
    """Nothing is changed. An unknown id is refused, since a slip would leave the real conversation in place."""
    if not store.is_a_profile:
        raise StatedbError(f"{store.path} is not the session store. Name a Hermes home.", code="bad_path")
    if not settings.sessions:
        raise StatedbError(
            f"{name_of('sessions')} is not set. Name the conversations to erase by their ids, which `hermes sessions "
            "list` and `statedb find` show.",
            code="bad_usage",
        )
    live, erased, unread = descents.of_store(store), erasures.ids(store), list[str]()
    known, present = set(live), {each.id for each in live}

    def lacking(among: Iterable[str]) -> list[str]:
        names = set(among)
        return [each for each in _as_meant(settings.sessions, names) if each not in names]

    known.update(_in_files(store, [each.path for each in shelf.of(store).all], unread))
    if lacking(present):
        known.update(_in_backups(store, unread))
    names = {each.id for each in known} | erased
    if lacking(names):
        names |= sweep.holding(store, lacking(names))
    for found in _off_the_host(store, unread) if store.offsite and lacking(names) else ():
        known |= found
        names |= {each.id for each in found}
        if not lacking(names):
            break
    if lacking(names) and not settings.erase_unknown:
        raise _unknown(store, lacking(names)[0], names, unread)
    named = _as_meant(settings.sessions, names)
    going = sorted(relatives.whole(named, known))
    lines = [f"To erase from {store.path} and all its copies: {listed(named)}"]
    if more := [each for each in going if each not in named]:
        lines.append(f"With {counted(len(more), 'sessions')} that compression or subagents have made: {listed(more)}")
    if gone := [each for each in going if each not in present]:
        lines.append(f"No longer in the store: {listed(gone)}")
    if not is_a_preview and settings.host_name not in settings.confirm:
        raise StatedbError(
            f"{'. '.join(lines)}. This cannot be undone, so it needs the host's name as confirmation.",
            step("To go ahead, run: {again}", confirm=settings.host_name),
            code="needs_confirmation",
        )
    return {"sessions": going, "in_the_store": sorted(present.intersection(going)), "summary": lines}


def listed(ids: Iterable[str]) -> str:
    return printable(", ".join(first_of(list(ids), SHOWN)))


def _as_meant(typed: Sequence[str], names: set[str]) -> list[str]:
    """An id may hold any character, so one that exists as it was typed is taken as it is."""
    folded = {each.casefold(): each for each in names}
    words = (
        word
        for each in typed
        for word in ([each] if each in names else (one.strip(_AROUND) for one in each.replace(",", " ").split()))
    )
    found = [each if each in names else folded.get(each.casefold(), each) for each in words if each]
    if not found:
        raise StatedbError(f"{name_of('sessions')} has no id. Name a conversation.", code="bad_usage")
    return list(dict.fromkeys(found))


def _unknown(store: Store, typed: str, names: set[str], unread: list[str]) -> StatedbError:
    # YAML reads an id that has only digits and underscores as a number.
    alike = sorted(each for each in names if typed in each or typed == each.replace("_", ""))
    alike = alike or difflib.get_close_matches(typed, names, cutoff=0.85)
    cause = f"Neither {store.path} nor a backup of it has the conversation {printable(typed)}. Nothing was changed."
    return StatedbError(
        " ".join((cause, *unread[:3], *([f"Did you mean {listed(alike)}?"] if alike else []))),
        step("Check the profile, and give the whole id."),
        step(
            "If it is right, the text may still be in the store's free pages or in a pulled copy: add {options}.",
            erase_unknown=True,
        ),
        code="no_such_session",
    )


def _in_files(store: Store, paths: Sequence[str], unread: list[str]) -> set[Descent]:
    found = set[Descent]()
    for done, path in enumerate(paths):
        progress.report("looking for the conversations", done, len(paths))
        try:
            with store.scratch() as scratch, store.account.acting():
                unpacked, _ = archives.fetch(path, scratch)
                with PageFile(unpacked) as pages:
                    found.update(descents.in_pages(pages))
        except _FAULTS as error:
            unread.append(f"{path} could not be searched. {explain(error).cause}")
    return found


def _in_backups(store: Store, unread: list[str]) -> set[Descent]:
    present = points(store)
    found = _in_files(store, [each.backup.path for each in present.snapshots()], unread)
    with store.account.acting():
        for chain in (each.chain for each in present.chains if each.chain):
            with suppress(*_FAULTS):  # the sweep names it
                found.update(descents.in_increments(in_folder(chain.folder)))
    return found


def _off_the_host(store: Store, unread: list[str]) -> Iterator[set[Descent]]:
    """Yields the sessions of each chain, the newest first."""
    try:
        there, copies = place.listed(store)
        key = place.key_of(store)
        last = {each.stores[key].folder or each.stores[key].since: each for each in copies if key in each.stores}
        for copy in reversed(last.values()):
            with store.scratch() as scratch:
                folder = os.path.join(scratch, STORES, fetch.one_store(store, there, copy, scratch)["folder"])
                with store.account.acting(), PageFile(os.path.join(folder, BASE)) as pages:
                    found = {*descents.in_pages(pages), *descents.in_increments(fetch.increments_in(folder))}
            yield found
    except _FAULTS as error:
        unread.append(f"The copies off the host could not be searched. {explain(error).cause}")
