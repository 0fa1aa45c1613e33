"""Lays out a store for an upload: the rows of a checked snapshot, and the increments that follow it.

The layout is made for deduplication. A gzip file shares nothing with yesterday's, and search indexes change all over,
so the snapshot is unpacked and loses its search. Increments have a folder for each hour, so that restic need not store
the list of all of them again with each upload.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from typing import NamedTuple

from ...catalog import archives
from ...catalog.increments import chains
from ...catalog.increments.chains import Chain
from ...catalog.increments.parts import ChainFile
from ...catalog.offsite import laid_out
from ...catalog.offsite.formats import BASE, StagedStore
from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...errors import StatedbError
from ...hermes.store import Store
from ...host import disk, files
from ...next_step import step
from ...writer import lean
from ...writer.blueprint import Unbuildable

_CLOCK_SLACK = 3600


class _Newest(NamedTuple):
    manifest: Manifest
    chain: Chain | None
    until: float

    @property
    def name(self) -> str:
        """Two chains can begin at one snapshot, and each numbers its increments from 1."""
        began = self.chain.head["started_at"] if self.chain and self.chain.head else 0
        return hashlib.sha256(f"{self.manifest['store']} {self.manifest['sha256']} {began}".encode()).hexdigest()[:16]


def stage(store: Store, top: str, before: StagedStore | None, *, verify: bool) -> StagedStore | None:
    """Brings the store's folder in `top` up to date. If the host has nothing newer that is good, `before` stays."""
    with store.account.acting():
        source, status = _newest(store), files.status_of(store.path)
        if before and verify and not laid_out.is_intact(os.path.join(top, before["folder"]), before):
            shutil.rmtree(os.path.join(top, before["folder"]), ignore_errors=True)
            before = None
    if not source or (before and source.until < before["until"] < time.time() + _CLOCK_SLACK):
        return before
    folder, manifest = os.path.join(top, source.name), source.manifest
    if not before or before["folder"] != source.name:
        with store.scratch(store.work_dir or os.path.dirname(os.path.dirname(top))) as scratch:
            base = store.runtime.call(make_base, manifest, scratch)
            with store.account.acting():
                shutil.rmtree(folder, ignore_errors=True)
                _bring(base, os.path.join(folder, BASE))
                checksum = files.sha256(os.path.join(folder, BASE))
    else:
        checksum = before["sha256"]
    staged: StagedStore = {
        "folder": source.name,
        "sha256": checksum,
        "follows": manifest["sha256"],
        "since": manifests.taken_at(manifest),
        "until": source.until,
        "last": 0,
        "counts": manifest["counts"],
        "mode": status.st_mode & 0o777 if status else before["mode"] if before else 0o600,
    }
    if source.chain:
        with store.account.acting(), chains.reading(source.chain.snapshots):
            whole = _whole(source.chain)
            _copy_increments(whole, folder)
            sound = source.chain.last_sound(whole)
        staged["last"] = whole[-1].last if whole else 0
        staged["counts"] = sound["counts"] if sound else staged["counts"]
    return staged


def make_base(manifest: Manifest, scratch: str) -> str:
    """Runs under Hermes' interpreter."""
    if not manifests.is_intact(manifest):
        raise StatedbError(
            f"{manifest['snapshot']} does not match its checksum.", step("Run {snapshot}."), code="bad_checksum"
        )
    path, _ = archives.fetch(manifest["snapshot"], scratch)
    if manifest.get("search") == "none":
        return path
    try:
        lean.build(path, os.path.join(scratch, BASE), for_increments=True)
    except Unbuildable:
        return path
    return os.path.join(scratch, BASE)


def _newest(store: Store) -> _Newest | None:
    """A chain counts before the lean snapshots that were taken during it, since each would be a new base."""
    for chain in chains.of_store(store)[-1:]:
        with chains.reading(chain.snapshots):
            links = chain.links_as_verified()
            until = chain.certain_until(links)
        if until and chain.manifest and not links.gaps:
            later = [each for each in manifests.good_of(store) if manifests.taken_at(each) > until + _CLOCK_SLACK]
            if not later:
                return _Newest(chain.manifest, chain, until)
    return next((_Newest(each, None, manifests.taken_at(each)) for each in reversed(manifests.good_of(store))), None)


def _whole(chain: Chain) -> list[ChainFile]:
    links = chain.links_as_verified()
    if links.gaps:
        raise StatedbError(f"{links.gaps[0].reason}. Try again.", code="broken_chain")
    return links.whole


def _copy_increments(whole: list[ChainFile], folder: str) -> None:
    """The chain's files are folded as they age. Those that are here already stay as they are."""
    present = laid_out.increments_in(folder)
    reached = present[-1].last if present else 0
    for part in (each for each in whole if each.last > reached):
        hour = time.strftime("%Y%m%d-%H", time.gmtime(part.taken_at))
        target = part._replace(path=os.path.join(folder, hour, os.path.basename(part.path)))
        _bring(part.path, target.path)
        if problem := target.problem():
            files.remove(target.path)
            raise StatedbError(f"{problem}. Check this host's disk.", code="bad_checksum")
        for replaced in (each for each in present if part.first <= each.first <= part.last):
            files.remove(replaced.path)


def _bring(source: str, target: str) -> None:
    files.make_folder(os.path.dirname(target))
    disk.require(os.path.dirname(target), files.size(source), "a copy to send off the host")
    files.copy(source, target + ".partial")
    files.sync(target + ".partial")
    files.rename(target + ".partial", target)
