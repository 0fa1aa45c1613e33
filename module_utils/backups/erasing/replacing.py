"""Erases conversations from the copies off the host. restic cannot change a snapshot, so each copy that has one is
fetched, cleared and sent again under its old tags. Only then is the old one removed, and its space freed.

Of the copies that one chain has had every few minutes, the last has all the increments. So only that one is sent again,
and the first of each hour, which leads to that hour's files.
"""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ... import progress
from ...catalog.offsite import erased, fetch, place, series, tags
from ...catalog.offsite.formats import CONTENTS, OTHERS, OUTSIDE, STORES, PackingList, StagedStore, split_key
from ...catalog.offsite.tags import FILES, MARK, SentCopy
from ...errors import StatedbError
from ...hermes import homes, traces
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import files
from ...host.restic_errors import Denied
from ..offsite import outside, upkeep
from .task import Swept

PATIENCE = 180
_REPLACES, _CLEARED = "replaces=", "cleared="
_NOTHING_UNUSED = re.compile(r"total prune:\s+0 blobs")

# Clears a folder that has the layout of an upload.
Sweep = Callable[[str], Swept]


class Replaced(NamedTuple):
    copies: int  # that had the conversations
    has_freed: bool
    unread: list[str]  # a sentence for each copy that stays as it is


class Replacing:
    """`home` is as the copies name it, and `key` is the store's path within that."""

    def __init__(self, there: place.Place, home: str, key: str, ids: Collection[str], scratch: str, clear: Sweep):
        self._there, self._home, self._key, self._ids = there, home, key, sorted(ids)
        self._scratch, self._clear, self._acting = scratch, clear, there.restic.account.acting
        self._mark = _CLEARED + erased.digest([f"{key} {each}" for each in ids])
        self._responses = split_key(key)[0] + traces.RESPONSES
        self._tags: dict[str, list[str]] = {}
        self._copies: list[SentCopy] = []
        self._cleared: dict[str, PackingList | None] = {}  # by the folder in scratch. None if it had nothing to clear
        self._new_files: dict[str, str | None] = {}  # likewise, by the start of the old snapshot's id
        self._naming: dict[object, bool] = {}
        self._is_a_preview = False

    def run(self, *, dry_run: bool) -> Replaced:
        """Raises Denied if the repository lets nothing be removed. It then has one copy more."""
        self._is_a_preview, there = dry_run, self._there
        if not dry_run:
            self._forget_the_replaced()
        self._copies = place.usable(self._list(), self._home)
        needed, going, unread, dirty = _needed(self._copies), list[SentCopy](), list[str](), set[object]()
        for done, copy in enumerate(needed):
            progress.report("clearing the copies off the host", done, len(needed))
            try:
                reasons = set() if self._mark in self._tags[copy.id] else self._replace(copy)
            except (StatedbError, OSError) as error:
                if getattr(error, "code", "") not in ("unusable_copy", "offsite_failed"):
                    raise
                unread.append(f"The copy {copy.id[:8]} could not be cleared. {getattr(error, 'cause', error)}")
                continue
            if reasons and not (dry_run or dirty):
                upkeep.forget(there, [copy.id], PATIENCE)  # before hundreds are sent that could not be taken back
            elif reasons:
                going.append(copy)
            dirty |= reasons
            self._drop_scratch(needed[done + 1 :])
        redone = [each for each in self._copies if self._mark in self._tags[each.id]]
        spare = [each for each in self._copies if each not in needed and each not in redone]
        # After a kill, only the copies that were sent again show which chains and files had anything.
        dirty.update(part for each in redone for part in self._parts(each))
        spare = [each for each in spare if dirty & self._parts(each) and not (unread and self._is_needed_yet(each))]
        count = len(going) + len(spare) + bool(dirty and not dry_run and not redone)
        if dry_run:
            return Replaced(count, False, unread)
        upkeep.forget(there, [each.id for each in (*spare, *going)], PATIENCE)
        self._forget_the_replaced()
        upkeep.forget(there, self._left_over(), PATIENCE)
        return Replaced(count, self._free(), unread)

    def _list(self) -> list[SentCopy]:
        listed = json.loads(self._there.run("snapshots", "--json", "--no-lock", f"--tag={MARK}").output)
        self._tags = {each["id"]: each["tags"] for each in listed or ()}
        return [each for each in self._there.copies() if each.id in self._tags]

    def _forget_the_replaced(self) -> None:
        """The files of a copy go once no copy needs them."""
        present = self._list()
        replaced = {each.removeprefix(_REPLACES) for own in self._tags.values() for each in own if _REPLACES in each}
        in_use = {each.files[:8] for each in present if each.id not in replaced}
        going = [each.id for each in present if each.id in replaced and each.id[:8] not in in_use]
        upkeep.forget(self._there, going, PATIENCE)

    def _left_over(self) -> list[str]:
        """What an interrupted upload has left is no copy, and yet may have the text. The last may still be going on."""
        present = [each for each in self._there.copies() if each.home == self._home]
        copies = place.usable(present, self._home)
        used, last = (
            {name for each in copies for name in (each.id[:8], each.files[:8])},
            copies[-1].order if copies else 0,
        )
        return [each.id for each in present if each.id[:8] not in used and each.order < last]

    def _is_needed_yet(self, copy: SentCopy) -> bool:
        """While the last copy of a chain is spoiled, the earlier ones are all that can be restored of it."""
        span = copy.stores.get(self._key)
        return span is not None and not any(self._chain_name(self._key, span.folder) in each for each in self._cleared)

    def _parts(self, copy: SentCopy) -> set[object]:
        chains = {span.folder for key, span in copy.stores.items() if key in (self._key, self._responses)}
        return {(copy.source.series, copy.files_at), *chains}

    def _replace(self, copy: SentCopy) -> set[object]:
        """Returns those of the copy's `_parts` that had something to erase."""
        contents, reasons = fetch.contents_of(self._there, copy.id), set[object]()
        new: PackingList = {**contents, "stores": dict(contents["stores"]), "databases": dict(contents["databases"])}
        its_tags, laid = self._tags[copy.id], dict[str, str]()
        if self._key in contents["stores"]:
            old = contents["stores"][self._key]
            folder = self._chain(copy, contents, self._key)
            if cleared := self._cleared[folder]:
                new["stores"][self._key] = cleared["stores"][self._key]
                its_tags = [self._recounted(each, new["stores"][self._key]) for each in its_tags]
                reasons.add(copy.stores[self._key].folder)
            laid[f"{STORES}/{old['folder']}"] = folder
        for name in filter(self._may_be_a_store, contents["databases"]):
            folder = self._plain(copy, contents, name)
            if cleared := self._cleared[folder]:
                new["databases"][name] = cleared["databases"][name]
                laid[f"{OTHERS}/{contents['databases'][name]['sha256']}"] = folder
                reasons.add((copy.source.series, copy.files_at))
        if self._has_responses(copy, contents):
            new["stores"].pop(self._responses, None)
            new["databases"].pop(self._responses, None)
            its_tags = [each for each in its_tags if tags.key_in(each) != self._responses]
            reasons.update(self._parts(copy) - {span.folder for key, span in copy.stores.items() if key == self._key})
        if new_files := self._files(copy):
            its_tags = [f"{FILES}={new_files}" if each.startswith(f"{FILES}=") else each for each in its_tags]
            reasons.add((copy.source.series, copy.files_at))
        if reasons and not self._is_a_preview:
            self._send(copy, contents, new, its_tags, laid)
        return reasons

    def _has_responses(self, copy: SentCopy, contents: PackingList) -> bool:
        """Hermes' API server keeps its last responses with their histories. A copy loses all of them, or none."""
        chain, plain = contents["stores"].get(self._responses), contents["databases"].get(self._responses)
        paths = [
            *([f"{STORES}/{chain['folder']}"] if chain else []),
            *([f"{OTHERS}/{plain['sha256']}"] if plain else []),
        ]
        state, top = (*paths, chain and chain["last"]), os.path.join(self._scratch, "responses")
        if paths and state not in self._naming:
            self._fetch(copy.id, top, *paths)
            with self._acting():
                self._naming[state] = any(traces.may_name(each, self._ids) for each in traces.files_in(top))
        return self._naming.get(state, False)

    def _may_be_a_store(self, name: str) -> bool:
        """Such as a store that the jobs did not watch, or a copy that someone has left in the home."""
        profile, within = split_key(name)
        return profile == split_key(self._key)[0] and (homes.STORE in within or within.startswith("state"))

    def _recounted(self, tag: str, staged: StagedStore) -> str:
        if not tag.startswith("store=") or tags.key_in(tag) != self._key:
            return tag
        start, *counts = tag.rsplit(":", 2)
        left = (min(int(old), staged["counts"].get(name, 0)) for old, name in zip(counts, (SESSIONS, MESSAGES)))
        return ":".join((start, *map(str, left)))

    def _chain_name(self, key: str, folder: str) -> str:
        return os.path.join(self._scratch, f"chain-{erased.digest([key])}-{folder}-")

    def _chain(self, copy: SentCopy, contents: PackingList, key: str) -> str:
        """Returns a folder with the chain as its last copy has it, cleared."""
        staged = contents["stores"][key]
        top = self._chain_name(key, staged["folder"]) + erased.digest([staged["sha256"], copy.source.series])
        if top in self._cleared:
            return top
        same = (each for each in self._copies if each.source.series == copy.source.series and key in each.stores)
        for last in reversed([each for each in same if each.stores[key].folder == staged["folder"]] or [copy]):
            theirs = contents if last is copy else fetch.contents_of(self._there, last.id)
            if theirs["stores"][key]["sha256"] == staged["sha256"]:
                break
        part: PackingList = {**theirs, "stores": {key: theirs["stores"][key]}, "databases": {}}
        return self._fetch_and_clear(last, part, f"{STORES}/{staged['folder']}", top)

    def _plain(self, copy: SentCopy, contents: PackingList, name: str) -> str:
        staged = contents["databases"][name]
        top = os.path.join(self._scratch, f"plain-{erased.digest([name, staged['sha256']])}")
        part: PackingList = {**contents, "stores": {}, "databases": {name: staged}}
        return top if top in self._cleared else self._fetch_and_clear(copy, part, f"{OTHERS}/{staged['sha256']}", top)

    def _fetch_and_clear(self, copy: SentCopy, part: PackingList, path: str, top: str) -> str:
        self._fetch(copy.id, top, path)
        with self._acting():
            files.write_json(os.path.join(top, CONTENTS), part)
        swept = self._clear(top)
        for left in swept["not_reached"]:
            raise StatedbError(left["reason"], code="unusable_copy")
        with self._acting():
            has_changed = swept["rewritten"] or swept["removed"]
            self._cleared[top] = fetch.contents_in(top) if has_changed else None
        return top

    def _fetch(self, snapshot: str, top: str, *only: str) -> None:
        with self._acting():
            outside.remove_tree(top)
            files.make_folder(top)
        self._there.download(snapshot, top, *only)

    def _files(self, copy: SentCopy) -> str | None:
        """Returns the snapshot that takes the place of the copy's files, if those name the conversations: Hermes'
        transcripts, copies that lie beside the store, or logs. Not every line says whose it is, so all logs go."""
        old = next((each for each in self._tags if copy.files and each.startswith(copy.files[:8])), None)
        if not old or self._mark in self._tags[old]:
            return None
        if old in self._new_files:
            return self._new_files[old]
        found = next((name for name, own in self._tags.items() if {_REPLACES + old, self._mark} <= set(own)), None)
        top, profile = os.path.join(self._scratch, FILES), split_key(self._key)[0]
        folders = [profile + each for each in (*traces.TRANSCRIPTS, traces.LOGS)]
        if not found:
            self._fetch(old, top, *folders, f"{glob.escape(self._key)}?*")
            with self._acting():
                found = old if self._traces_in(top, folders) else None
        if found == old and not self._is_a_preview:
            self._fetch(old, top)
            with self._acting():
                traces.drop_routes(os.path.join(top, profile), self._ids)
                for path in self._traces_in(top, folders):
                    files.remove(path)
            found = self._upload(top, old, self._tags[old])
        self._new_files[old] = found
        return found

    def _traces_in(self, top: str, folders: Sequence[str]) -> list[str]:
        """A link may lead out of the fetched copy."""
        real = os.path.realpath(top)
        *transcripts, logs = (
            [each for each in traces.files_in(os.path.join(real, folder)) if os.path.realpath(each) == each]
            for folder in folders
        )
        beside = glob.glob(os.path.join(glob.escape(real), f"{glob.escape(self._key)}?*"))
        copies = [path for each in beside for path in traces.files_in(each) or [each] if os.path.realpath(path) == path]
        found = [
            path
            for each in (*transcripts, filter(os.path.isfile, copies))
            for path in each
            if traces.may_name(path, self._ids)
        ]
        return found + (logs if any(traces.may_name(each, self._ids) for each in logs) else [])

    def _send(
        self, copy: SentCopy, old: PackingList, new: PackingList, its_tags: list[str], laid: dict[str, str]
    ) -> None:
        """`laid` has the parts of the old copy that lie in scratch already. They are lent to the new one."""
        top = os.path.join(self._scratch, "copy")
        paths = [f"{STORES}/{each['folder']}" for key, each in old["stores"].items() if key in new["stores"]]
        paths += [f"{OTHERS}/{each['sha256']}" for key, each in old["databases"].items() if key in new["databases"]]
        self._fetch(copy.id, top, CONTENTS, OUTSIDE, *(each for each in paths if each not in laid))
        with self._acting():
            kinds = ((folder, path.partition("/")[0]) for path, folder in laid.items())
            lent = [
                (os.path.join(folder, kind, name), os.path.join(top, kind, name))
                for folder, kind in kinds
                for name in files.names_in(os.path.join(folder, kind))
            ]
            lent = list({target: (source, target) for source, target in lent if not files.exists(target)}.values())
            for source, target in lent:
                files.make_folder(os.path.dirname(target))
                os.rename(source, target)
            files.write_json(os.path.join(top, CONTENTS), new)
        try:
            self._upload(top, copy.id, its_tags)
        finally:
            with self._acting():
                for source, target in lent:
                    os.rename(target, source)

    def _upload(self, top: str, old: str, its_tags: Sequence[str]) -> str:
        kept = [each for each in its_tags if each != MARK and not each.startswith((_REPLACES, _CLEARED))]
        snapshot, _, unread = self._there.upload(top, [*kept, _REPLACES + old, self._mark])
        if unread or not snapshot:
            upkeep.forget(self._there, [snapshot] if snapshot else [], PATIENCE)
            raise StatedbError("Not all of it could be read after it was fetched.", code="unusable_copy")
        return snapshot

    def _drop_scratch(self, coming: Sequence[SentCopy]) -> None:
        """Only the chains that are still to come take room."""
        wanted = tuple(
            self._chain_name(self._key, span.folder) for each in coming if (span := each.stores.get(self._key))
        )
        with self._acting():
            for top in [each for each in self._cleared if not each.startswith(wanted)]:
                outside.remove_tree(top)
                if "plain-" in top and self._cleared[top]:
                    del self._cleared[top]

    def _free(self) -> bool:
        """By default restic leaves some unused data in its files, and that may be the text."""
        progress.report("freeing their space")
        if self._is_tight():
            return False
        upkeep.alone(self._there, PATIENCE, "prune", "--max-unused=0")
        if not self._is_tight():
            raise Denied(f"{self._there} still has data that no copy uses.")
        return True

    def _is_tight(self) -> bool:
        said = upkeep.alone(self._there, PATIENCE, "prune", "--dry-run", "--max-unused=0").output
        return bool(_NOTHING_UNUSED.search(said))


def _needed(copies: Sequence[SentCopy]) -> list[SentCopy]:
    """Returns, in their order, the copies that together restore all that the others do."""
    firsts, lasts = dict[object, SentCopy](), dict[object, SentCopy]()
    for copy in copies:
        firsts.setdefault((copy.source.series, copy.files_at), copy)
        for key, span in copy.stores.items():
            lasts[copy.source.series, key, span.folder or copy.id] = copy
    marked = [*series.heads(copies), *(each for each, _ in place.collapses(copies))]
    ids = {each.id for each in (*firsts.values(), *lasts.values(), *marked)}
    return [each for each in copies if each.id in ids]
