"""Makes a whole home from the copies off the host, in a scratch folder. A rebuild installs it, and a drill tries it."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from ... import dates, progress
from ...catalog import erasures, timeline
from ...catalog.choice import Choice
from ...catalog.files.states import FilesState
from ...catalog.offsite import erased, fetch, formats
from ...catalog.offsite.formats import OTHERS, OUTSIDE, STORES, PackingList, StagedDatabase, StagedStore
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...errors import NoSpace, StatedbError, explain
from ...hermes import homes, runtime, selftest
from ...hermes.store import Store
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import disk, files
from ...host.restic_errors import Failed
from ...next_step import advice, step
from ...salvage import recover
from ...salvage.formats import QUARANTINED
from ...salvage.options import Options
from ...salvage.report import summary
from ...writer import apply, owed_work
from ...writer import erased as erased_rows
from . import newer_files, outside, rules

HOME = "home"

_WITH_SEARCH = 5  # about how many times larger search makes a store


class Chosen(NamedTuple):
    copy: SentCopy  # for all that has no points
    stores: dict[str, fetch.Offer]
    until: float


class BuiltStore(TypedDict):
    moment: float
    counts: dict[str, int]
    notes: list[str]


class Made(NamedTuple):
    contents: PackingList
    stores: dict[str, BuiltStore]  # the session stores
    databases: list[str]
    notes: list[str]
    problems: list[str]  # what is missing from the home, or older than the rest
    erased: dict[str, dict[str, float]]  # the record of erasures of each session store


def choose(copies: Sequence[SentCopy], until: float) -> Chosen | None:
    """Returns None if the copies begin after `until`."""
    places = timeline.nearest([each.at for each in copies], until)[:2] if until < time.time() else (-1, None)
    before, after = ([] if each is None or not copies else [copies[each]] for each in places)
    keys = dict.fromkeys(key for each in (*before, *after) for key in each.stores)
    offers = {key: found for key in keys if (found := fetch.offer(copies, key, until))}
    for copy in before:
        # A database that was given up, and made again after that time, had no rows then.
        for key in formats.other_databases(offers.keys() - copy.stores.keys()):
            if offers[key].copy.order < copy.order:
                del offers[key]
    return Chosen((before or after)[0], offers, until) if before or offers else None


def require_hermes(home: Store) -> None:
    if not home.runtime.is_hermes:
        raise StatedbError(
            "Hermes' interpreter was not found, and only Hermes can prove that a store works.",
            step("Install Hermes, or name its interpreter with {hermes_python}."),
            code="no_interpreter",
        )


def make(home: Store, there: Place, chosen: Chosen, scratch: str) -> Made:
    """Leaves the home in the folder HOME of `scratch`. `home` gives the user and the interpreter."""
    return _Making(home, there, chosen, scratch, is_whole=True).run()


def make_only_points(home: Store, there: Place, chosen: Chosen, scratch: str) -> Made:
    """The same, but it fetches nothing beyond `chosen.stores`."""
    return _Making(home, there, chosen, scratch, is_whole=False).run()


class _Making:
    """Only a session store that cannot be built stops it. Trouble with anything else is named."""

    def __init__(self, home: Store, there: Place, chosen: Chosen, scratch: str, *, is_whole: bool) -> None:
        self._home, self._there, self._chosen, self._scratch, self._is_whole = home, there, chosen, scratch, is_whole
        self._top, self._folder = os.path.join(scratch, HOME), os.path.join(scratch, chosen.copy.id)
        self._lists: dict[str, PackingList] = {}
        self._erased: dict[str, dict[str, float]] = {}

    def run(self) -> Made:
        home, chosen = self._home, self._chosen
        require_hermes(home)
        self._download_all()
        self._read_erasures()
        contents = self._lists[chosen.copy.id]
        made = Made(contents, {}, [], [], list(contents["problems"]) if self._is_whole else [], self._erased)
        with home.account.acting():
            outside.lay_over(os.path.join(self._folder, OUTSIDE), self._top)
        for key in filter(formats.is_files, chosen.stores):
            self._lay_files(key, made)
        with home.account.acting():
            for name, target in contents.get("relinked", {}).items():
                outside.relink(self._top, name, target, home.folder)
        plain = contents["databases"] if self._is_whole else {}
        # A link to a database leads to its plain copy, which the points then replace.
        for key in sorted({*plain, *formats.other_databases(chosen.stores)}, key=lambda each: each in chosen.stores):
            self._bring_database(key, plain.get(key), made)
        for key in filter(formats.has_sessions, chosen.stores):
            made.stores[key] = self._build(key, key)
        with home.account.acting():
            for folder in homes.profiles(self._top).values():
                profile = "" if folder == self._top else f"profiles/{os.path.basename(folder)}/"
                made.notes.extend(newer_files.settle_cron_jobs(self._top, profile, contents.get("relinked", {})))
        return made

    def _read_erasures(self) -> None:
        """The host's own record may have outlived the home, and know of one that never got off the host."""
        self._erased = erased.of_home(self._there, self._chosen.copy.home)
        plain = self._lists[self._chosen.copy.id]["databases"]
        for key in filter(formats.has_sessions, {*self._chosen.stores, *plain}):
            store = self._home.sibling(os.path.normpath(os.path.join(self._home.folder, os.path.dirname(key))))
            if known := erasures.times(store):
                self._erased[key] = erasures.united((self._erased.get(key, {}), known))

    def _download_all(self) -> None:
        home, chosen = self._home, self._chosen
        with home.account.acting():
            disk.require(self._scratch, 0, "the home")
            files.make_folder(self._top)
        if chosen.copy.files and self._is_whole:
            progress.report("fetching the files")
            self._there.download(chosen.copy.files, self._top)
        progress.report("fetching the databases")
        for snapshot in dict.fromkeys((chosen.copy.id, *(each.copy.id for each in chosen.stores.values()))):
            self._download(snapshot)
        if not home.account.uid:
            _give_to_root(self._scratch)

    def _download(self, snapshot: str) -> None:
        """If restic finds something spoiled, the parts are fetched one by one, and their checksums tell which it is."""
        there, folder = self._there, os.path.join(self._scratch, snapshot)
        contents = self._lists[snapshot] = fetch.contents_of(there, snapshot)
        keys = [key for key, offer in self._chosen.stores.items() if offer.copy.id == snapshot]
        paths = {key: f"{STORES}/{contents['stores'][key]['folder']}" for key in keys}
        vital = [path for key, path in paths.items() if formats.has_sessions(key)]
        rest = [path for path in paths.values() if path not in vital]
        if self._is_whole and snapshot == self._chosen.copy.id:
            vital.append(OUTSIDE)
            rest += [f"{OTHERS}/{each['sha256']}" for each in contents["databases"].values()]
        if not (vital or rest) or _arrives(there, snapshot, folder, *vital, *rest):
            return
        if vital:
            there.download(snapshot, folder, *vital)
        for path in rest:
            _arrives(there, snapshot, folder, path)

    def _staged(self, key: str) -> tuple[str, StagedStore]:
        snapshot = self._chosen.stores[key].copy.id
        return os.path.join(self._scratch, snapshot), self._lists[snapshot]["stores"][key]

    def _build(self, key: str, name: str) -> BuiltStore:
        until, without = self._chosen.until, self._erased.get(key)
        built = self._home.runtime.call(build_store, self._scratch, *self._staged(key), until, key, name, without)
        built["notes"] += [f"WARNING: {each}" for each in self._chosen.stores[key].gaps]
        return built

    def _lay_files(self, key: str, made: Made) -> None:
        home, chosen, (folder, staged) = self._home, self._chosen, self._staged(key)
        is_lost, offer, hourly_at = staged.get("is_of_lost_home", False), chosen.stores[key], chosen.copy.files_at
        profile = formats.split_key(key)[0]
        try:
            fetched = home.runtime.call(fetch.as_of, folder, staged, chosen.until)
            state = FilesState(fetched["path"], Choice("The copy off the host"), home.account.acting)
            with home.account.acting():
                is_later = (
                    fetch.has_later_points(self._chosen.copy, made.contents, key, offer) or hourly_at > chosen.until
                )
                if is_lost or not self._is_whole or is_later:
                    overlay = newer_files.NewerFiles(self._top, profile, made.contents.get("relinked", {}))
                    overlay.lay(state, staged.get("withheld", ()), is_of_lost_home=is_lost)
        except (StatedbError, OSError) as error:
            cause = _cause_in_the_copy(error)
            made.problems.append(f"{rules.shown(key)} are only as of {dates.text_of(hourly_at)}. {cause}")
            return
        made.notes.extend(f"WARNING: {rules.shown(key)}: {each}" for each in (*offer.gaps, *fetched["gaps"]))
        if is_lost:
            made.notes.append(
                f"{rules.shown(key)} are from before it was deleted. Where Hermes has written another since, that is "
                f"in {newer_files.AFTER_THE_LOSS}."
            )

    def _bring_database(self, key: str, plain: StagedDatabase | None, made: Made) -> None:
        """If the copy has it both as points and whole, the later one counts, and the other is to fall back on."""
        offer, until, ways = self._chosen.stores.get(key), self._chosen.until, []
        if offer and not formats.has_sessions(key):
            ways.append((offer.moment, partial(self._from_points, key, made)))
        if plain:
            at = plain.get("at", self._chosen.copy.files_at)
            ways.append((at, partial(self._from_plain_copy, key, plain)))
            if at <= until and not (offer and fetch.has_later_points(self._chosen.copy, made.contents, key, offer)):
                ways.reverse()
        causes = []
        for at, bring in ways:
            try:
                bring()
            except (StatedbError, OSError) as error:
                causes.append(_cause_in_the_copy(error))
                continue
            made.databases.append(key)
            if causes:
                made.problems.append(f"{rules.shown(key)} is only as of {dates.text_of(at)}. {causes[0]}")
            return
        profile, name = formats.split_key(key)
        remedy = advice("For an earlier copy of it, run {restore}.", files=[name], restore_from="TIME")
        made.problems.append(f"{rules.shown(profile + name)} could not be brought back. {causes[0]} {remedy}")

    def _from_points(self, key: str, made: Made) -> None:
        with self._home.account.acting():
            name = outside.resolved(self._top, key, made.contents.get("relinked", {})) or key
        warnings = (each for each in self._build(key, name)["notes"] if each.startswith("WARNING: "))
        made.notes.extend(each.replace("WARNING: ", f"WARNING: {key}: ", 1) for each in warnings)

    def _from_plain_copy(self, key: str, plain: StagedDatabase) -> None:
        source, draft = os.path.join(self._folder, OTHERS, plain["sha256"]), os.path.join(self._scratch, "database")
        with self._home.account.acting():
            if not fetch.holds(os.path.dirname(source), plain):
                raise fetch.spoiled("it does not match its checksum")
            disk.require(self._scratch, files.size(source), f"the database {rules.shown(key)}")
            files.copy(source, draft)  # two databases can be alike
        if self._erased.get(key):
            self._home.runtime.call(_leave_out, draft, key, self._erased[key])
        with self._home.account.acting():
            outside.put(draft, self._top, key, plain["mode"])


def _arrives(there: Place, snapshot: str, folder: str, *paths: str) -> bool:
    try:
        there.download(snapshot, folder, *paths)
    except Failed as error:
        if error.code != Failed.code:  # the network, the login or the disk is at fault, and not the copy
            raise
        return False
    return True


def _cause_in_the_copy(error: StatedbError | OSError) -> str:
    """Raises what is this host's fault. Mending that and trying again brings everything back."""
    failure = explain(error)
    if isinstance(error, OSError) or isinstance(failure, NoSpace):
        raise error
    return failure.cause


def _leave_out(path: str, key: str, times: dict[str, float]) -> None:
    """For a store that was sent whole. It is built again, since its free pages and search would keep the text."""
    with apply.editing(path) as store:
        gone = erased_rows.drop(store, times)
    if not sum(gone.values()):
        return
    with disk.scratch(os.path.dirname(path)) as work:
        disk.require(work, 2 * files.size(path), f"the store {key}")
        if problems := recover.build([path], [], work, options=Options(is_sound=True))["problems"]:
            raise fetch.spoiled(f"{key} fails its checks: {problems[0]}")
        os.replace(os.path.join(work, recover.BUILT), path)


def build_store(
    scratch: str,
    folder: str,
    staged: StagedStore,
    until: float,
    key: str,
    name: str,
    without: dict[str, float] | None = None,
) -> BuiltStore:
    """Runs under Hermes' interpreter, whose own code opens, searches and writes to a copy of a session store. `name` is
    the result's path in the home."""
    top, fetched = os.path.join(scratch, HOME), fetch.as_of(folder, staged, until, without)
    has_sessions, size = formats.has_sessions(key), files.size(fetched["path"])
    # The new store, and the copy of it that is tried.
    disk.require(scratch, 2 * (_size_with_search(staged, size) if has_sessions else size), f"the store {key}")
    with disk.scratch(folder) as work:
        report = recover.build([fetched["path"]], [], work, options=Options(is_sound=True))
        counts = {each: report["tables"][each]["rows"] for each in (SESSIONS, MESSAGES) if each in report["tables"]}
        problems = report["problems"]
        if has_sessions and counts.get(MESSAGES, 0) < fetched["counts"].get(MESSAGES, 0):
            problems.append(f"it has {counts.get(MESSAGES, 0)} of its {fetched['counts'].get(MESSAGES, 0)} messages")
        if has_sessions and counts and not problems:
            tried = os.path.join(work, recover.TRIED)
            problem = runtime.here().in_home(work).call(selftest.read_and_search, path=tried, counts=counts)
            problems += filter(None, [problem])
        if problems:
            raise StatedbError(
                f"{key} from off the host fails its checks: {'; '.join(problems[:3])}.",
                step("Check that this host's Hermes is not older than the lost one's."),
                step("If it is not, name an earlier time in {restore_from}."),
                code="not_verified",
            )
        owed = owed_work.ids(owed_work.find(os.path.join(work, recover.BUILT))) if has_sessions else {}
        outside.put(os.path.join(work, recover.BUILT), top, name, staged["mode"])
        warnings = [*fetched["gaps"], *report.get("in_doubt", ())]
        if has_sessions and counts:
            warnings += filter(None, [runtime.here().in_home(work).call(selftest.if_too_new, path=tried)])
        if files.exists(os.path.join(work, QUARANTINED)):
            outside.put(os.path.join(work, QUARANTINED), top, f"{name}.quarantine.db", 0o600)
            warnings.append(f"Rows that did not fit are in {name}.quarantine.db.")
    files.remove(fetched["path"])
    notes = [f"Not checked: {each}" for each in report["not_checked"]]
    notes += [*fetched["notes"], *(f"WARNING: {each}" for each in warnings)]
    return {"moment": fetched["moment"], "counts": counts, "notes": [*notes, *summary.may_repeat(owed)]}


def _size_with_search(staged: StagedStore, rows: int) -> int:
    """The live store is no measure if it was wiped, or is mostly free pages."""
    live = staged.get("size", 0)
    return min(live, 2 * _WITH_SEARCH * rows) if live >= rows else _WITH_SEARCH * rows


def _give_to_root(top: str) -> None:
    """restic gives the files to whoever runs it, except that root gets the owners of the lost host."""
    for folder, folders, names in os.walk(top):
        for name in (*folders, *names):
            os.chown(os.path.join(folder, name), 0, 0, follow_symlinks=False)
