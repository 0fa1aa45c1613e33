"""Sends a home off the host: all that has points whenever it has changed, and the rest of it now and then."""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TypedDict

from ... import dates, progress
from ...catalog import members
from ...catalog.archived import shelf
from ...catalog.offsite import erased, fetch, formats, place, series, tags
from ...catalog.offsite.formats import CONTENTS, FORMAT, OTHERS, OUTSIDE, STORES, OwnSeries, PackingList, Sent
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import DATABASES, FILES, SentBy, SentCopy
from ...catalog.points import points
from ...errors import BadSetting, StatedbError, explain
from ...hermes import homes
from ...hermes.store import Store
from ...hermes.tables import MESSAGES
from ...host import disk, files, mounts, records
from ...host.restic import ResticSettings
from ...host.restic_settings import REPOSITORY
from ...next_step import advice, name_of, step
from ...quantities import size_text
from ...text import counted, first_of, printable
from .. import moving
from . import archived, outside, rules, selection, staging

_NAMES_SHOWN, _OMISSIONS_SHOWN = 5, 12
_STEP = 0.001  # between the orders of two copies, while the clock is behind them


class Uploaded(TypedDict):
    changed: bool
    repository: str
    snapshot: str | None
    added: int
    stores: dict[str, float]
    waiting: list[str]  # the stores that have no snapshot yet
    problems: list[str]
    warnings: list[str]  # about the repository
    left_out: list[str]  # what a user might miss, sorted; an entry stays the same for as long as it holds
    summary: list[str]


def require_apart(settings: ResticSettings, home: str) -> None:
    if settings.is_folder and mounts.is_within(os.path.realpath(settings.repository), home):
        raise BadSetting(
            f"The repository in {name_of('offsite')} is inside {home}, and would be lost with it. Name another disk."
        )


def send(
    home: Store,
    its_stores: Mapping[str, Store],
    excluded: Sequence[str],
    *,
    ignored: Sequence[str] = (),
    every: int = 0,
    patience: float = 0,
    there: Place | None = None,
) -> Uploaded:
    """`its_stores` are the session stores, by their paths within the home. `ignored` are the other databases that get
    no increments. The whole home is sent once in `every` seconds, or else now."""
    assert home.offsite
    require_apart(home.offsite, home.folder)
    there = there or place.of(home)
    with locked(home, there, patience):
        patterns = rules.as_patterns(excluded, home.folder, home.account.home)
        return _Upload(home, there, _with_points(home, its_stores, patterns, ignored), patterns, every).run()


def unstage(store: Store, patience: float) -> None:
    """The chain that was being sent of this store is not sent again. The next upload begins with the present one."""
    home = place.home_of(store)
    path = os.path.join(place.folder_of(home), DATABASES, CONTENTS)
    with locked(home, place.of(home), patience), home.account.acting(), suppress(records.BadRecord):
        contents = records.read(path, PackingList, FORMAT)
        if contents and contents["stores"].pop(place.key_of(store), None):
            files.write_json(path, contents)


def forget_the_files(home: Store) -> None:
    """Has the next upload send the files again. A copy that named a snapshot which has been replaced would be none."""
    if sent := place.last_sent(home):
        outdated: Sent = {**sent, "files_at": 0, "digest": ""}
        place.save_record(home, formats.SENT, outdated)


def may_leave(home: Store, excluded: Sequence[str], main_key: str, store: Store) -> bool:
    """`main_key` is that of the profile's session store. That one and the table of files stay only with the profile."""
    if store.has_sessions or store.is_files:
        return not rules.is_in_excluded(main_key, excluded)
    return not rules.is_withheld(formats.split_key(main_key)[0] + store.name, store.path, home.folder, excluded)


def _with_points(
    home: Store, stores: Mapping[str, Store], excluded: Sequence[str], ignored: Sequence[str]
) -> dict[str, Store]:
    return {
        formats.split_key(key)[0] + each.name: each
        for key, store in stores.items()
        for each in (store, store.files, *members.databases(store, search=False, ignored=ignored))
        if may_leave(home, excluded, key, each)
    }


class _Upload:
    def __init__(self, home: Store, there: Place, stores: Mapping[str, Store], excluded: Sequence[str], every: int):
        self._home, self._folder, self._place, self._every = home, place.folder_of(home), there, every
        self._stores, self._excluded = stores, excluded
        self._top, self._name = os.path.join(self._folder, DATABASES), place.short_path(home.folder, home.account)
        self._added, self._waiting, self._failures, self._warnings = 0, list[str](), list[str](), list[str]()
        self._highest_order, self._on_archives = 0.0, list[str]()
        self._contents: PackingList = {"format": FORMAT, "stores": {}, "databases": {}, "problems": [], "links_out": []}
        with home.account.acting():
            try:
                self._contents = records.read(os.path.join(self._top, CONTENTS), PackingList, FORMAT) or self._contents
            except records.TooNew:
                raise
            except records.BadRecord:
                pass  # it only describes files that can be made again

    def run(self) -> Uploaded:
        sent, now, every = place.last_sent(self._home, self._place), time.time(), self._every
        before = set(self._contents["stores"])
        # What has been excluded since must not go once more.
        if sent and before <= self._stores.keys():
            sent = self._finish_chains(sent)
        waiting_since = sent["waiting_since"] if sent and sent["waiting"] else now
        is_recent = bool(sent and every and sent["files_at"] // every == now // every)
        self._stage_stores(verify=not is_recent)
        self._exchange_archives(in_any_case=not is_recent)
        # A database that no longer goes as points has to go as a plain copy from now on.
        if sent and is_recent and before <= self._contents["stores"].keys():
            files_id, files_at = sent["files"], sent["files_at"]
        else:
            files_id, files_at, sent = self._send_files(), now, None
        self._save()
        if sent and sent["digest"] == self._digest():
            return self._result(None)
        return self._result(self._send_databases(files_id, files_at, waiting_since)[0])

    def _finish_chains(self, sent: Sent) -> Sent:
        """A chain ends with each repair, and the repair may have put its last increments in doubt. They go first."""
        staged, before = self._contents["stores"], self._digest()
        for key in staged.keys() & self._stores.keys() if before == sent["digest"] else ():
            with suppress(StatedbError, OSError):  # the newest rows matter more
                top, withheld = os.path.join(self._top, STORES), self._withheld(key)
                staged[key] = {**staged[key], **staging.finish_chain(self._stores[key], top, staged[key], withheld)}
        if self._digest() == before:
            return sent
        self._save()
        self._waiting = sent["waiting"]
        _, record = self._send_databases(sent["files"], sent["files_at"], sent["waiting_since"])
        self._waiting = []
        return record

    def _exchange_archives(self, *, in_any_case: bool) -> None:
        """They go before the first copy that lacks their conversations."""
        stores = {key: each for key, each in self._stores.items() if each.has_sessions}
        if in_any_case or archived.on_the_host(stores) != self._contents.get("archives", []):
            record = self._series
            if archived.on_the_host(stores):  # their tags name the series
                place.save_record(self._home, formats.SERIES, record)
            done = archived.exchange(
                self._place, self._name, stores, record["id"], {record["id"], *record["continues"]}
            )
            self._added, self._on_archives = self._added + done.added, done.lines
            self._failures += done.problems
            self._contents["archives"] = [] if done.problems else archived.on_the_host(stores)

    def _withheld(self, key: str) -> staging.Withheld:
        return staging.Withheld(self._home.folder, key, self._excluded if formats.is_files(key) else ())

    def _digest(self) -> str:
        """Where Hermes is idle only `until` moves on, which is not worth a snapshot every few minutes."""
        stores = self._contents["stores"].items()
        state = {
            key: (each["folder"], each["last"], "known" in each and each["known"]["doubts"]) for key, each in stores
        }
        return hashlib.sha256(files.json_bytes(state)).hexdigest()

    def _send_databases(self, files_id: str, files_at: float, waiting_since: float) -> tuple[str, Sent]:
        its_tags = [f"{FILES}={files_id}", *tags.of_contents(self._contents)]
        if self._waiting or self._failures or self._contents["problems"]:
            its_tags.append("incomplete")
        snapshot, at, unread = self._upload(DATABASES, self._top, its_tags)
        if unread or not snapshot:
            raise StatedbError(f"restic could not read all of {self._top}. Check this host's disk.", code="io_error")
        record: Sent = {
            "format": FORMAT,
            "repository": str(self._place),
            "at": at,
            "files": files_id,
            "files_at": files_at,
            "digest": self._digest(),
            "stores": self._untils(),
            "waiting": self._waiting,
            "waiting_since": waiting_since,
        }
        place.save_record(self._home, formats.SENT, record)
        return snapshot, record

    def _stage_stores(self, *, verify: bool) -> None:
        """One store's trouble must not keep the others on the host."""
        before, self._contents["stores"] = self._contents["stores"], {}
        top = os.path.join(self._top, STORES)
        for key, store in self._stores.items():
            staged, withheld = before.get(key), self._withheld(key)
            try:
                staged = staging.stage_store(store, top, staged, withheld, verify=verify)
            except (StatedbError, OSError) as error:
                self._failures.append(f"The newest state of {rules.shown(key)} could not be sent. {explain(error)}")
            with store.account.acting():
                if staged and withheld.fits(staged) and fetch.is_laid_out(os.path.join(top, staged["folder"]), staged):
                    self._contents["stores"][key] = {**staged, "size": disk.database_size(store.path)}
                    if count := shelf.messages_left(store):
                        self._contents["stores"][key]["archived"] = count
                elif store.has_sessions and files.size(store.path):
                    self._waiting.append(key)
        self._save()

    def _send_files(self) -> str:
        home, contents = self._home, self._contents
        listing = os.path.join(self._folder, "excluded")
        ours = [
            os.path.realpath(each) for each in (self._folder, self._place.settings.repository) if os.path.isabs(each)
        ]
        session_stores = {key: each for key, each in self._stores.items() if each.has_sessions}
        known = {*contents["databases"], *contents["stores"]} - session_stores.keys()
        # A file that Hermes removes while restic is at work counts as unread, so there is a second try.
        for _ in range(2):
            chosen = selection.of(home, session_stores, known, self._excluded, ours)
            with home.account.acting():
                files.write(listing, os.fsencode("".join(f"{each}\n" for each in chosen.skipped)))
            snapshot, _, unread = self._upload(FILES, home.folder, [], f"--exclude-file={listing}")
            if not unread:
                break
        self._stage_the_rest(chosen)
        for key, store in session_stores.items():
            try:
                erased.send(store, self._place, key)
            except records.BadRecord as error:
                self._failures.append(str(error))
        contents["whole_after"] = {key: f"{each['folder']}:{each['last']}" for key, each in contents["stores"].items()}
        if unread:
            names = ", ".join(first_of(unread, _NAMES_SHOWN))
            remedy = advice("Give that user access, or name it in {offsite_exclude}.")
            contents["problems"].append(f"{home.account.name} cannot read {names}. {remedy}")
        return snapshot

    def _stage_the_rest(self, chosen: selection.Selection) -> None:
        home, contents, top = self._home, self._contents, os.path.join(self._top, OUTSIDE)
        with home.account.acting():
            left_out, problems = outside.stage(chosen.outside, top)
            staged = {name for name in chosen.followed if files.exists(os.path.join(top, name))}
        as_points = contents["stores"]
        whole = {
            name: path
            for name, path in chosen.databases.items()
            if name not in as_points or staging.needs_a_plain_copy(self._stores[name], as_points[name])
        }
        others = staging.stage_others(home, os.path.join(self._top, OTHERS), contents["databases"], whole)
        contents["databases"], contents["problems"] = others["staged"], problems + others["problems"]
        contents["left_out"], contents["omitted"] = chosen.left_out + left_out + others["left_out"], chosen.omitted
        contents["links_out"], contents["relinked"] = chosen.links_out, chosen.relinked
        staged.update(contents["databases"], chosen.databases.keys() & as_points.keys())
        contents["followed"] = {name: path for name, path in chosen.followed.items() if name in staged}

    def _save(self) -> None:
        """Writes the list of contents, and then removes what is not on it."""
        contents = self._contents
        listed = {
            STORES: {each["folder"] for each in contents["stores"].values()},
            OTHERS: {each["sha256"] for each in contents["databases"].values()},
        }
        with self._home.account.acting():
            files.make_folder(self._top)
            files.write_json(os.path.join(self._top, CONTENTS), contents)
            for kind, remove in ((STORES, shutil.rmtree), (OTHERS, files.remove)):
                for name in set(files.names_in(os.path.join(self._top, kind))) - listed[kind]:
                    remove(os.path.join(self._top, kind, name))

    def _upload(self, kind: str, folder: str, more_tags: Sequence[str], *options: str) -> tuple[str, float, list[str]]:
        """Returns the snapshot's id and time, and what could not be read. It goes to the home's own series."""
        assert self._home.offsite
        progress.report(f"sending the {kind}")
        at, record = time.time(), self._series
        # Before the upload, so that a copy of ours is known as ours even if we are killed.
        record["until"] = order = round(
            max(record["until"] + _STEP, self._highest_order + _STEP, at), 6
        )  # as its tag has it
        place.save_record(self._home, formats.SERIES, record)
        machine = record["machine"], series.this_boot(), os.uname().nodename
        job = series.digest(self._place.settings.password) if self._home.offsite.opens == REPOSITORY else ""
        source = SentBy(record["id"], record["continues"], *machine, self._identity, job, self._every)
        its_tags = [*tags.of_snapshot(kind, self._name, at, order), *more_tags, *tags.of_source(source)]
        snapshot, added, unread = self._place.upload(folder, its_tags, *options)
        self._added += added
        return snapshot, at, unread

    @cached_property
    def _series(self) -> OwnSeries:
        there, present = self._place, self._place.copies()
        self._trim_cache(present)
        self._highest_order = max((each.order for each in present if each.home == self._name), default=0)
        copies = place.usable(present, self._name)
        record = place.read_record(self._home, formats.SERIES, OwnSeries, there.settings)
        continues = dict(place.own_limits(self._home, there, copies))
        if record and record["machine"] == series.this_machine():
            is_shared = any(each.source.series == record["id"] and each.order > record["until"] for each in copies)
            if not is_shared:
                del continues[record["id"]]
                return {**record, "continues": continues}
        for head in series.heads(copies) if not continues and self._identity else ():
            if (head.source.machine, head.source.store) == (series.this_machine(), self._identity):
                continues = series.limits_after(head)  # the same store, which has only lost our records
        others = [each for each in series.heads(copies) if not series.within([each], continues)]
        new = f"s{os.urandom(3).hex()}"  # with a letter, so that YAML reads no number
        if others:
            self._warnings.append(
                f"{there} also has copies from another home of this name: {'; '.join(map(series.describe, others))}. "
                f"This home's are kept apart, as the series {new}, and a rebuild will ask which is meant. If those are "
                "from another host, give it another name or another repository: each can read the other's copies."
            )
        machine = series.this_machine()
        record = OwnSeries(format=FORMAT, repository=str(there), id=new, machine=machine, until=0, continues=continues)
        return {**record, "replaces_a_home": not continues and any(each.source.machine == machine for each in others)}

    @cached_property
    def _identity(self) -> str:
        present = points(self._stores[homes.STORE]).manifests if homes.STORE in self._stores else []
        good = [each for each in present if not each.get("suspect")]
        first = good[-1].get("first_message") if good else None
        return series.digest(first["id"], first["at"]) if first else ""

    def _trim_cache(self, present: Sequence[SentCopy]) -> None:
        """Before 0.17.1, restic never drops a removed snapshot from its cache."""
        ids = {each.id for each in present} | {each.id for each in self._place.archives()}
        with self._home.account.acting():
            for path in glob.glob(f"{glob.escape(place.cache_of(self._home))}/*/snapshots/*/*"):
                if os.path.basename(path) not in ids:
                    files.remove(path)

    def _untils(self) -> dict[str, float]:
        return {key: each["until"] for key, each in self._contents["stores"].items()}

    def _result(self, snapshot: str | None) -> Uploaded:
        contents, home = self._contents, self._home.folder
        lines = [f"{home} has not changed since it was sent to {self._place}"]
        if snapshot:
            lines = [f"sent {home} to {self._place} ({size_text(self._added)} new, before compression)"]
        untils = {key: until for key, until in self._untils().items() if formats.has_sessions(key)}
        for key, until in untils.items():
            messages = counted(contents["stores"][key]["counts"].get(MESSAGES, 0), "messages")
            lines.append(f"{key}: {messages}, as of {dates.text_of(until)}")
        if others := list(map(rules.shown, formats.other_databases(contents["stores"], contents["databases"]))):
            lines.append(f"other databases: {', '.join(first_of(others, _NAMES_SHOWN))}")
        if followed := [rules.shown(name) for name in contents.get("followed", ())]:
            lines.append(printable(f"from outside the home: {', '.join(first_of(followed, _NAMES_SHOWN))}"))
        for kind, names in sorted(contents.get("omitted", {}).items()):
            lines.append(printable(f"left out ({kind}): {', '.join(first_of(names, _OMISSIONS_SHOWN))}"))
        lines += self._on_archives
        left_out = rules.left_out(contents)
        return {
            "changed": bool(snapshot or self._on_archives),
            "repository": str(self._place),
            "snapshot": snapshot,
            "added": self._added,
            "stores": untils,
            "waiting": self._waiting,
            "problems": [*self._failures, *contents["problems"]],
            "warnings": self._warnings,
            "left_out": left_out,
            "summary": lines + rules.as_warnings(left_out),
        }


@contextmanager
def locked(home: Store, there: Place, patience: float) -> Iterator[None]:
    folder = place.folder_of(home)
    with home.account.acting():
        if not files.is_folder(home.folder):
            by_hand = step("Check that its disk is mounted, or bring its files back with restic restore.")
            raise StatedbError(f"{home.folder} is gone.", step("Run {rebuild}.", otherwise=by_hand), code="no_home")
    moving.make_ready(home)
    with home.locked(folder, patience, f"Another run is sending {home.folder} off the host. Try again later.") as fd:
        with home.account.acting():
            disk.sweep(folder)
        there.restic.cache, there.restic.locks = place.cache_of(home), [fd]
        try:
            yield
        finally:
            there.restic.locks = ()
