"""Lists what has the conversations and is not ours to change: Hermes' own files, other people's copies, and other
conversations. It only reads."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Collection, Iterator

from ...catalog import archives, candidates, descents
from ...catalog.offsite import place
from ...catalog.points import points
from ...errors import StatedbError, explain
from ...hermes import homes, places, traces
from ...hermes.store import Store
from ...host import files
from ...next_step import advice, step
from ...sqlitefile.pages import CONTENT, SIDECARS
from . import at_the_stop, choosing
from .parts import ErasurePart, OutOfReach

_AGAIN = "Then run this again."


def look(store: Store, ids: Collection[str]) -> ErasurePart:
    present = points(store)
    with store.account.acting():
        others = [each for each in candidates.others(store, present) if not candidates.is_of_an_incident(store, each)]
        left = [*_in_copies(store, others, ids), *_in_hermes_files(store, ids), *_in_responses(store, ids)]
        left += _set_aside(store, ids)
    return {"changed": False, "summary": [], "left": [*left, *_in_other_conversations(store, ids)]}


def _in_copies(store: Store, others: list[str], ids: Collection[str]) -> Iterator[OutOfReach]:
    home = homes.split_profile(store.folder)[0]
    # An archive that cannot be opened is not among the copies, and may have the text all the same.
    patterns = [
        *(os.path.join(glob.escape(each), "backups", "*.zip") for each in (home, store.folder)),
        os.path.join(glob.escape(store.account.home), "hermes-backup-*.zip"),
        glob.escape(store.path) + "*.quarantine.db",
    ]
    found = [*(archives.split(each)[0] for each in others), *(each for one in patterns for each in glob.glob(one))]
    for path in dict.fromkeys(found):
        together = [path + each for each in CONTENT if files.may_exist(path + each)]
        if reason := _reason(together, ids, "this copy is not one of ours, and it names them"):
            yield {"path": path, "reason": reason, "step": f"Remove it: rm {shlex.join(together)}"}


def _set_aside(store: Store, ids: Collection[str]) -> Iterator[OutOfReach]:
    """What a rebuild or a move has kept may be the only copy of something else, or be needed to finish it."""
    home = place.home_of(store)
    moving = os.path.join(home.location.top or home.in_the_home(homes.INCIDENTS), homes.MOVING)
    for top in (os.path.join(home.folder, homes.REBUILT), moving):
        for path in (os.path.join(top, each) for each in files.names_in(top) if not each.endswith(".json")):
            paths, named = traces.files_in(path) or [path], "a rebuild or a move has left it, and it names them"
            if any(os.path.basename(each).startswith("piece-") for each in paths):
                reason: str | None = "a move has left it, and it may have them"
            else:
                reason = _reason(list(filter(os.path.isfile, paths)), ids, named)
            if reason:
                remedy = f"Once that has ended, and you have all that you need from it: rm -r {shlex.quote(path)}"
                yield {"path": path, "reason": reason, "step": remedy}


def _in_hermes_files(store: Store, ids: Collection[str]) -> Iterator[OutOfReach]:
    for name in (*traces.TRANSCRIPTS, traces.LOGS):
        folder = os.path.join(store.folder, name)
        try:
            paths = traces.files_in(folder)
        except OSError as error:
            reason = f"it cannot be listed ({error.strerror})"
            yield {"path": folder, "reason": reason, "step": f"Let {store.account.name} read it. {_AGAIN}"}
            continue
        if name == traces.LOGS:
            if why := _reason(paths, ids, "Hermes' logs name them, and quote the start of messages"):
                command = f"find {shlex.quote(folder + '/')} -type f -exec truncate -s 0 {{}} +"
                yield {"path": folder, "reason": why, "step": f"Empty them: {command}"}
            continue
        for path in paths:
            is_routes = path == os.path.join(store.folder, traces.ROUTES)
            if not is_routes and (why := _reason([path], ids, "Hermes has written them to this file")):
                yield {"path": path, "reason": why, "step": f"Remove it: rm {shlex.quote(path)}"}


def _in_responses(store: Store, ids: Collection[str]) -> Iterator[OutOfReach]:
    responses = store.database(traces.RESPONSES)
    live = [each for suffix in ("", *SIDECARS) if files.may_exist(each := responses.path + suffix)]
    folders = list(filter(files.may_exist, responses.snapshot_folders))
    backups = [path for each in folders for path in traces.files_in(each)]
    if why := _reason([*live, *backups], ids, "Hermes' API server has their history in it, or in its backups"):
        command = f"rm -r {shlex.join([*live, *folders])}"
        remedy = f"API clients lose their earlier responses if you stop Hermes, and run: {command}"
        yield {"path": responses.path, "reason": why, "step": remedy}


def _reason(paths: list[str], ids: Collection[str], if_named: str) -> str | None:
    for path in paths:
        try:
            if traces.names_any(path, ids):
                return if_named
        except FileNotFoundError:
            continue
        except traces.UNREADABLE:
            return f"{'it' if len(paths) == 1 else path} cannot be read, and so may have them"
    return None


def _in_other_conversations(store: Store, ids: Collection[str]) -> Iterator[OutOfReach]:
    erased = at_the_stop.of_the_present_file(store)
    if copied := [each for each in (erased["copied_into"] if erased else ()) if each not in ids]:
        reason = f"these branched from them, or found them in a search, and have a copy: {choosing.listed(copied)}"
        yield {
            "path": store.path,
            "reason": reason,
            "step": advice("To erase those too, run {erase}.", sessions=copied),
        }
    home = homes.split_profile(store.folder)[0]
    for name, folder in places.profiles(home, store.account).items():
        other = store.sibling(os.path.realpath(folder))
        try:
            there = [] if other.path == store.path else [each.id for each in descents.of_store(other)]
        except (StatedbError, OSError) as error:
            yield {"path": other.path, "reason": "it could not be searched", "step": str(explain(error))}
            continue
        if shared := sorted(set(there).intersection(ids)):
            by_hand = step("Run this again, with {} as the path.", other.folder)
            remedy = advice("Run this again, with {} in {profiles}.", name, otherwise=by_hand)
            yield {"path": other.path, "reason": f"this profile has {choosing.listed(shared)} too", "step": remedy}
