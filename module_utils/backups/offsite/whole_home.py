"""Makes a whole home from the copies off the host, in a scratch folder. A rebuild installs it, and a drill tries it."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypedDict

from ... import progress
from ...catalog import timeline
from ...catalog.offsite import fetch
from ...catalog.offsite.formats import CONTENTS, OTHERS, OUTSIDE, STORES, PackingList, StagedStore
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...errors import StatedbError
from ...hermes import runtime, selftest
from ...hermes.store import Store
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import disk, files
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import QUARANTINED
from ...salvage.report import summary
from ...sqlitefile.pages import SIDECARS
from ...writer import owed_work
from . import outside, rules

HOME = "home"

_WITH_SEARCH = 5  # about how many times larger search makes a store


class Chosen(NamedTuple):
    copy: SentCopy  # for the files and the other databases
    stores: dict[str, fetch.Offer]
    until: float


class BuiltStore(TypedDict):
    moment: float
    counts: dict[str, int]
    notes: list[str]


def choose(copies: Sequence[SentCopy], until: float) -> Chosen | None:
    """Returns None if the copies begin after `until`."""
    places = timeline.nearest([each.at for each in copies], until)[:2] if until < time.time() else (-1, None)
    before, after = ([] if each is None or not copies else [copies[each]] for each in places)
    keys = dict.fromkeys(key for each in (*before, *after) for key in each.stores)
    offers = {key: found for key in keys if (found := fetch.offer(copies, key, until))}
    return Chosen((before or after)[0], offers, until) if before or offers else None


def require_hermes(home: Store) -> None:
    if not home.runtime.is_hermes:
        raise StatedbError(
            "Hermes' interpreter was not found, and only Hermes can prove that a store works.",
            step("Install Hermes, or name its interpreter with {hermes_python}."),
            code="no_interpreter",
        )


def make(home: Store, there: Place, chosen: Chosen, scratch: str) -> tuple[PackingList, dict[str, BuiltStore]]:
    """Leaves the home in the folder HOME of `scratch`. `home` gives the user and the interpreter."""
    require_hermes(home)
    top = os.path.join(scratch, HOME)
    with home.account.acting():
        disk.require(scratch, 0, "the home")
        files.make_folder(top)
    if chosen.copy.files:
        progress.report("fetching the files")
        there.download(chosen.copy.files, top)
    progress.report("fetching the databases")
    there.download(chosen.copy.id, os.path.join(scratch, chosen.copy.id))
    for snapshot in {each.copy.id for each in chosen.stores.values()} - {chosen.copy.id}:
        there.download(snapshot, os.path.join(scratch, snapshot), CONTENTS, STORES)
    if not home.account.uid:
        _give_to_root(scratch)
    with home.account.acting():
        contents = fetch.contents_in(os.path.join(scratch, chosen.copy.id))
        lay_out(contents, os.path.join(scratch, chosen.copy.id), scratch, home.folder)
    built = {}
    for key, offer in chosen.stores.items():
        folder = os.path.join(scratch, offer.copy.id)
        with home.account.acting():
            staged = fetch.contents_in(folder)["stores"][key]
        built[key] = home.runtime.call(build_store, scratch, folder, staged, chosen.until, key)
        built[key]["notes"] += [f"WARNING: {each}" for each in offer.gaps]
    return contents, built


def lay_out(contents: PackingList, folder: str, scratch: str, home: str) -> None:
    """Adds all but the stores from the fetched `folder` to the files in `scratch`, which are to be moved to `home`."""
    top, draft = os.path.join(scratch, HOME), os.path.join(scratch, "database")
    outside.lay_over(os.path.join(folder, OUTSIDE), top)
    for name, target in contents.get("relinked", {}).items():
        outside.relink(top, name, target, home)
    for name, each in contents["databases"].items():
        source = os.path.join(folder, OTHERS, each["sha256"])
        if not fetch.holds(os.path.join(folder, OTHERS), each):
            raise fetch.spoiled(f"its {name} does not match its checksum")
        disk.require(scratch, files.size(source), f"the database {rules.shown(name)}")
        files.copy(source, draft)  # two databases can be alike
        _put(draft, top, name, each["mode"])


def build_store(scratch: str, folder: str, staged: StagedStore, until: float, key: str) -> BuiltStore:
    """Runs under Hermes' interpreter, whose own code opens, searches and writes to a copy of the result."""
    top, fetched = os.path.join(scratch, HOME), fetch.as_of(folder, staged, until)
    # The new store, and the copy of it that is tried.
    disk.require(scratch, 2 * _size_with_search(staged, files.size(fetched["path"])), f"the store {key}")
    with disk.scratch(folder) as work:
        report = recover.build([fetched["path"]], [], work)
        counts = {name: report["tables"][name]["rows"] for name in (SESSIONS, MESSAGES) if name in report["tables"]}
        problems = report["problems"]
        if counts.get(MESSAGES, -1) < fetched["counts"].get(MESSAGES, 0):
            problems.append(f"it has {counts.get(MESSAGES, 0)} of its {fetched['counts'].get(MESSAGES, 0)} messages")
        if not problems:
            tried = os.path.join(work, recover.TRIED)
            problem = runtime.here().in_home(work).call(selftest.read_and_search, path=tried, counts=counts)
            problems += filter(None, [problem])
        if problems:
            raise StatedbError(
                f"The store {key} from off the host fails its checks: {'; '.join(problems[:3])}.",
                step("Check that this host's Hermes is not older than the lost one's."),
                step("If it is not, name an earlier time in {restore_from}."),
                code="not_verified",
            )
        owed = owed_work.ids(owed_work.find(os.path.join(work, recover.BUILT)))
        _put(os.path.join(work, recover.BUILT), top, key, staged["mode"])
        if files.exists(os.path.join(work, QUARANTINED)):
            _put(os.path.join(work, QUARANTINED), top, f"{key}.quarantine.db", 0o600)
    files.remove(fetched["path"])
    notes = [f"Not checked: {each}" for each in report["not_checked"]]
    notes += [*fetched["notes"], *(f"WARNING: {each}" for each in (*fetched["gaps"], *report.get("in_doubt", ())))]
    return {"moment": fetched["moment"], "counts": counts, "notes": [*notes, *summary.may_repeat(owed)]}


def _size_with_search(staged: StagedStore, rows: int) -> int:
    """The live store is no measure if it was wiped, or is mostly free pages."""
    live = staged.get("size", 0)
    return min(live, 2 * _WITH_SEARCH * rows) if live >= rows else _WITH_SEARCH * rows


def _put(source: str, top: str, name: str, mode: int) -> None:
    """A link on the way becomes a folder, so nothing is written elsewhere."""
    with ExitStack() as stack:
        path = top
        for part in name.split("/"):
            files.make_folder(path)
            stack.enter_context(outside.writable(path))
            path = os.path.join(path, part)
            if os.path.islink(path):
                os.unlink(path)
        for suffix in SIDECARS:
            files.remove(path + suffix)
        os.chmod(source, mode)
        os.rename(source, path)


def _give_to_root(top: str) -> None:
    """restic gives the files to whoever runs it, except that root gets the owners of the lost host."""
    for folder, folders, names in os.walk(top):
        for name in (*folders, *names):
            os.chown(os.path.join(folder, name), 0, 0, follow_symlinks=False)
