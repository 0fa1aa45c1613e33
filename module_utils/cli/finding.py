"""The command that finds conversations."""

from __future__ import annotations

import argparse
import os

from .. import next_step
from ..catalog.search import find as search
from ..catalog.search import summary
from ..catalog.search.formats import FORMAT, SearchResult
from ..errors import StatedbError
from ..hermes import homes, places
from ..hermes.store import Store
from ..next_step import Step
from ..recovery import store_probe
from . import copies, invocation
from .terminal import INCOMPLETE, Answer


def find(arguments: argparse.Namespace) -> Answer:
    if arguments.limit is not None and arguments.limit < 1:
        raise StatedbError("--limit must be 1 or more. Leave it out to see all.", code="bad_usage")
    if not (arguments.deleted or "".join(arguments.words).strip()):
        raise StatedbError("There is nothing to search for. Add some words, or --deleted.", code="bad_usage")
    store = copies.store_of(arguments)
    if not store.offsite:
        store_probe.require_a_store(store)
    results: list[SearchResult] = []
    for each in _all_profiles(store) if arguments.all_profiles else [store]:
        with next_step.worded_by(invocation.wording(arguments, None if each is store else each.named_path)):
            result = search.find(each, arguments.words, deleted=arguments.deleted, as_command=_as_command)
        results.append({**result, "conversations": result["conversations"][: arguments.limit]})
    others = ", ".join(sorted(places.profiles(store.folder, store.account).keys() - {store.profile}))
    if others and not arguments.all_profiles:
        results[0]["notes"].append(f"Not searched: the profiles {others}. Add --all-profiles for them.")
    lines = [line for each in results for line in summary.lines(each, deleted=arguments.deleted)]
    return _status(results), {"format": FORMAT, "stores": results} if arguments.all_profiles else results[0], lines


def _all_profiles(store: Store) -> list[Store]:
    folders = places.profiles(homes.split_profile(store.folder)[0], store.account).values()
    found = {each.path: each for each in map(store.sibling, map(os.path.realpath, folders))}
    return [each for each in found.values() if store_probe.ever_had_a_store(each)] or [store]


def _as_command(step: Step) -> str:
    return next_step.words([step]).strip("`")


def _status(results: list[SearchResult]) -> int:
    """That nothing was found is only an answer if there is nowhere else to look."""
    has_found = any(each["total"] for each in results)
    is_complete = not any(each["not_checked"] or (each["not_searched"] and not has_found) for each in results)
    return 0 if is_complete else INCOMPLETE
