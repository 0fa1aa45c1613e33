"""Sends a home off the host: its files and other databases now and then, and its stores whenever they have changed."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypedDict

from ... import dates, progress
from ...catalog.offsite import laid_out, place, tags
from ...catalog.offsite.formats import CONTENTS, FORMAT, OTHERS, OUTSIDE, SENT, STORES, PackingList, Sent
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import DATABASES, FILES
from ...errors import Busy, StatedbError, explain
from ...hermes.store import Store
from ...hermes.tables import MESSAGES
from ...host import disk, files, locks, mounts, records
from ...host.records import BadRecord, TooNew
from ...host.restic import ResticSettings
from ...next_step import advice, name_of, step
from ...quantities import size_text
from ...text import counted, first_of, printable
from . import omissions, other_databases, outside, rules, selection, stores
from .other_databases import DAMAGED
from .sender import Sender

_NAMES_SHOWN = 5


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
        raise StatedbError(
            f"The repository in {name_of('offsite')} is inside {home}, and would be lost with it. Name another disk.",
            code="bad_setting",
        )


def send(
    home: Store,
    its_stores: Mapping[str, Store],
    excluded: Sequence[str],
    *,
    every: int = 0,
    patience: float = 0,
    there: Place | None = None,
) -> Uploaded:
    """`its_stores` are by their paths within the home. The files are sent once in `every` seconds, or else now."""
    assert home.offsite
    require_apart(home.offsite, home.folder)
    there = there or place.of(home)
    with _locked(home, there, patience):
        return _Upload(home, Sender(there, home, its_stores, every)).run(its_stores, excluded, every)


class _Upload:
    def __init__(self, home: Store, sender: Sender) -> None:
        self._home, self._folder, self._sender, self._place = home, place.folder_of(home), sender, sender.there
        self._top, self._name = os.path.join(self._folder, DATABASES), place.short_path(home.folder, home.account)
        self._added, self._waiting, self._failures = 0, list[str](), list[str]()
        self._contents: PackingList = {"format": FORMAT, "stores": {}, "databases": {}, "problems": [], "links_out": []}
        with home.account.acting():
            try:
                self._contents = records.read(os.path.join(self._top, CONTENTS), PackingList, FORMAT) or self._contents
            except TooNew:
                raise
            except BadRecord:
                pass  # it only describes files that can be made again

    def run(self, its_stores: Mapping[str, Store], excluded: Sequence[str], every: int) -> Uploaded:
        sent, now = place.last_sent(self._home, self._place), time.time()
        waiting_since = sent["waiting_since"] if sent and sent["waiting"] else now
        excluded = rules.as_patterns(excluded, self._home.folder, self._home.account.home)
        its_stores = {key: each for key, each in its_stores.items() if not rules.is_in_excluded(key, excluded)}
        # A store that is no longer watched has to go as a plain database from now on.
        has_all = self._contents["stores"].keys() <= its_stores.keys()
        if sent and every and has_all and sent["files_at"] // every == now // every:
            files_id, files_at = sent["files"], sent["files_at"]
            self._stage_stores(its_stores, verify=False)
        else:
            self._stage_stores(its_stores, verify=True)
            files_id, files_at, sent = self._send_files(its_stores, excluded), now, None
        self._save()
        # Where Hermes is idle only `until` moves on, which is not worth a snapshot every few minutes.
        state = {key: (each["folder"], each["last"]) for key, each in self._contents["stores"].items()}
        digest = hashlib.sha256(files.json_bytes(state)).hexdigest()
        if sent and sent["digest"] == digest:
            return self._result(None)
        snapshot, at = self._send_databases(files_id)
        record: Sent = {
            "format": FORMAT,
            "repository": str(self._place),
            "at": at,
            "files": files_id,
            "files_at": files_at,
            "digest": digest,
            "stores": self._untils(),
            "waiting": self._waiting,
            "waiting_since": waiting_since,
        }
        place.save_record(self._home, SENT, record)
        return self._result(snapshot)

    def _stage_stores(self, its_stores: Mapping[str, Store], *, verify: bool) -> None:
        """One store's trouble must not keep the others on the host."""
        before, self._contents["stores"] = self._contents["stores"], {}
        for key, store in its_stores.items():
            staged = before.get(key)
            try:
                staged = stores.stage(store, os.path.join(self._top, STORES), staged, verify=verify)
            except (StatedbError, OSError) as error:
                self._failures.append(f"The newest rows of {key} could not be sent. {explain(error)}")
            with store.account.acting():
                if staged and laid_out.is_there(os.path.join(self._top, STORES, staged["folder"]), staged):
                    self._contents["stores"][key] = {**staged, "size": disk.database_size(store.path)}
                elif files.size(store.path):
                    self._waiting.append(key)
        self._save()

    def _send_files(self, its_stores: Mapping[str, Store], excluded: Sequence[str]) -> str:
        home, contents = self._home, self._contents
        listing = os.path.join(self._folder, "excluded")
        ours = [
            os.path.realpath(each) for each in (self._folder, self._place.settings.repository) if os.path.isabs(each)
        ]
        # A file that Hermes removes while restic is at work counts as unread, so there is a second try.
        for _ in range(2):
            chosen = selection.of(home, its_stores, contents["databases"], excluded, ours)
            with home.account.acting():
                files.write(listing, os.fsencode("".join(f"{each}\n" for each in chosen.skipped)))
            progress.report("sending the files")
            its_tags = tags.of_snapshot(FILES, self._name, time.time())
            snapshot, added, unread = self._sender.upload(home.folder, its_tags, f"--exclude-file={listing}")
            self._added += added
            if not unread:
                break
        self._stage_the_rest(chosen)
        if unread:
            names = ", ".join(first_of(unread, _NAMES_SHOWN))
            remedy = advice("Give that user access, or name it in {offsite_exclude}.")
            contents["problems"].append(f"{home.account.name} cannot read {names}. {remedy}")
        return snapshot

    def _stage_the_rest(self, chosen: selection.Selection) -> None:
        contents, top = self._contents, os.path.join(self._top, OUTSIDE)
        with self._home.account.acting():
            left_out, contents["problems"] = outside.stage(chosen.outside, top)
            staged = {name for name in chosen.followed if files.exists(os.path.join(top, name))}
        contents["left_out"], contents["omitted"] = chosen.left_out + left_out, chosen.omitted
        contents["links_out"], contents["relinked"] = chosen.links_out, chosen.relinked
        self._stage_databases(chosen.databases)
        staged.update(contents["databases"])
        contents["followed"] = {name: path for name, path in chosen.followed.items() if name in staged}

    def _stage_databases(self, paths: Mapping[str, str]) -> None:
        home, before, top = self._home, self._contents["databases"], os.path.join(self._top, OTHERS)
        with home.account.acting():
            kept = {name: before[name] for name in paths if name in before and _is_there(top, before[name]["sha256"])}
            same = {name for name in kept if kept[name]["stamp"] == other_databases.stamp(paths[name])}
        changed = {name: path for name, path in paths.items() if name not in same}
        self._contents["databases"] = kept
        if not changed:
            return
        progress.report("copying the other databases")
        with home.scratch(home.work_dir or self._folder) as scratch:
            copied = home.runtime.call(other_databases.copy_all, changed, list(kept), top, scratch)
        kept.update(copied["staged"])
        self._contents["problems"] += copied["problems"]
        self._contents["left_out"] += copied["left_out"]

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

    def _send_databases(self, files_id: str) -> tuple[str, float]:
        progress.report("sending the databases")
        at = time.time()
        its_tags = [*tags.of_snapshot(DATABASES, self._name, at), f"{FILES}={files_id}"]
        its_tags += tags.of_contents(self._contents)
        if self._waiting or self._failures or self._contents["problems"]:
            its_tags.append("incomplete")
        snapshot, added, unread = self._sender.upload(self._top, its_tags)
        if unread or not snapshot:
            raise StatedbError(f"restic could not read all of {self._top}. Check this host's disk.", code="io_error")
        self._added += added
        return snapshot, at

    def _untils(self) -> dict[str, float]:
        return {key: each["until"] for key, each in self._contents["stores"].items()}

    def _result(self, snapshot: str | None) -> Uploaded:
        contents, home = self._contents, self._home.folder
        lines = [f"{home} has not changed since it was sent to {self._place}"]
        if snapshot:
            lines = [f"sent {home} to {self._place} ({size_text(self._added)} new, before compression)"]
        for key, each in contents["stores"].items():
            messages = counted(each["counts"].get(MESSAGES, 0), "messages")
            lines.append(f"{key}: {messages}, as of {dates.text_of(each['until'])}")
        if others := [rules.shown(name) for name in contents["databases"] if not name.endswith(DAMAGED)]:
            lines.append(f"other databases: {', '.join(first_of(others, _NAMES_SHOWN))}")
        if followed := [rules.shown(name) for name in contents.get("followed", ())]:
            lines.append(printable(f"from outside the home: {', '.join(first_of(followed, _NAMES_SHOWN))}"))
        left_out = omissions.left_out(contents)
        lines += [*omissions.on_purpose(contents), *omissions.warnings(left_out)]
        return {
            "changed": bool(snapshot),
            "repository": str(self._place),
            "snapshot": snapshot,
            "added": self._added,
            "stores": self._untils(),
            "waiting": self._waiting,
            "problems": [*self._failures, *contents["problems"]],
            "warnings": self._sender.warnings,
            "left_out": left_out,
            "summary": lines,
        }


def _is_there(top: str, checksum: str) -> bool:
    return files.exists(os.path.join(top, checksum)) and files.sha256(os.path.join(top, checksum)) == checksum


@contextmanager
def _locked(home: Store, there: Place, patience: float) -> Iterator[None]:
    folder = place.folder_of(home)
    with ExitStack() as stack:
        with home.account.acting():
            if not files.is_folder(home.folder):
                by_hand = step("Check that its disk is mounted, or bring its files back with restic restore.")
                raise StatedbError(f"{home.folder} is gone.", step("Run {rebuild}.", otherwise=by_hand), code="no_home")
            files.make_folder(folder)
            fd = stack.enter_context(files.opened_folder(folder))
        if not locks.acquire(fd, patience):
            raise Busy(f"Another run is sending {home.folder} off the host. Try again later.", code="other_run")
        with home.account.acting():
            disk.sweep(folder)
        there.restic.cache, there.restic.locks = place.cache_of(home), [fd]
        try:
            yield
        finally:
            there.restic.locks = ()
