"""One private copy of the store as of one commit. The health check and the snapshots are all made from it."""

from __future__ import annotations

import gzip
import hashlib
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import cached_property

from ... import findings, progress
from ...catalog.past import doubts, landmarks, losses
from ...catalog.past.formats import Doubt
from ...errors import NoSpace, StatedbError, Unreadable, explain
from ...findings import DAMAGED, SEARCH_DAMAGED, Finding, finding
from ...health import foreign_wal, probe, structure
from ...health.contents import ORPHANS
from ...health.result import Examined
from ...host import capture, disk, files
from ...next_step import step
from ...process import threads
from ...salvage import recover
from ...sqlitefile.database import Database
from ...sqlitefile.pages import SIDECARS, PageFile
from ...writer import lean
from ...writer.blueprint import Unbuildable, unbuildable_families


class Image:
    """The checks write to the file that they check, so call `prepare_full` and `prepare_lean` before `checked`."""

    def __init__(
        self,
        path: str,
        scratch: str,
        history: losses.History | None,
        altered: Sequence[Doubt] = (),
        *,
        lean_only: bool = False,
    ) -> None:
        self.path, self._scratch, self._lean_only = path, scratch, lean_only
        self._copy, self._lean, self._packed = (
            os.path.join(scratch, name) for name in ("copy.db", "lean.db", "all.gz")
        )
        self._size = disk.database_size(path)
        self._require(1, "a full check")
        self.free, self.free_in_scratch = disk.free_bytes(os.path.dirname(path)), disk.free_bytes(scratch)
        self.inode, self.generation, self.altered = os.stat(path).st_ino, files.generation(path), list(altered)
        self.taken_at = datetime.fromtimestamp(time.time(), timezone.utc)
        self._unread = capture.capture(path, self._copy)
        self._history = history
        self.landmarks: landmarks.Look | None = None
        self._is_whole = not self._unread and self._fold()
        self.folded_size = disk.file_size(self._copy)
        self._wants_packing = self._needed_later = self._lean_is_packed = False
        self._lean_counts: dict[str, int] | None = None
        self._obstacle: Unbuildable | None = None

    @cached_property
    def state(self) -> str:
        return files.sha256(self._copy)

    def prepare_full(self) -> None:
        self._require(2, "a snapshot")
        self._wants_packing = self._needed_later = self._is_whole

    def prepare_lean(self) -> None:
        self._require(1, "a lean snapshot")
        if self._is_whole and not self._lean_only and not self._build_lean(self._copy):
            self._needed_later = True

    @cached_property
    def checked(self) -> Examined:
        """The result of every check of a full probe."""
        twin = self._copy + ".checked" if self._needed_later else self._copy
        if self._needed_later:
            files.copy(self._copy, twin)
        with threads.beside(self._pack_meanwhile):
            result = probe.examine_copy(twin, rows_only=self._lean_only)
            progress.report("compressing")
        if not self._lean_only:
            files.remove(twin)
        result["findings"][:0] = structure.unreadable(self._unread)
        if not self._is_whole and findings.verdict(_without_orphans(result["findings"])) != DAMAGED:
            result["findings"].append(
                finding(DAMAGED, "wal", "the WAL is damaged or another database's", code="wal_damaged")
            )
        return {**result, "findings": findings.ranked(result["findings"])}

    @property
    def faults(self) -> list[Finding]:
        """The findings that bear on a snapshot, the worst first. What only Hermes' SQLite can judge is saved as is."""
        return findings.settled(_without_orphans(self.checked["findings"]))

    def against_history(self, found: Sequence[Finding] = ()) -> losses.Judgement:
        return losses.judge(self.landmarks, self._history, found)

    def full(self) -> tuple[str, str]:
        """Returns the compressed file, and the state of its search indexes: kept, rebuilt or none."""
        if findings.verdict(self.faults) != SEARCH_DAMAGED:
            return self._packed, "kept"
        # The conversations are sound, so a damaged index must not prevent their backup.
        files.remove(self._packed)
        pack(self._rebuilt or self.lean_database(), self._packed)
        return self._packed, "rebuilt" if self._rebuilt else "none"

    def lean_database(self) -> str:
        if self._lean_counts is None and not (
            self._build_lean(self._copy) or (self._rebuilt and self._build_lean(self._rebuilt))
        ):
            cause, steps = f"The data of {self.path} cannot be copied apart from its search.", [step("Run {recover}.")]
            if self._obstacle:
                cause += f" {self._obstacle.cause} Full snapshots are not affected."
                steps = list(self._obstacle.steps)
            raise StatedbError(cause, *steps, code="cannot_build")
        if not self.checked["counts"].items() <= (self._lean_counts or {}).items():
            raise StatedbError(
                f"A copy of {self.path} has other rows than the store. Check this host's memory.", code="bad_write"
            )
        return self._lean

    def pack_lean(self) -> str:
        if not self._lean_is_packed:
            disk.require(self._scratch, disk.file_size(self._lean), "a lean snapshot")
            pack(self._lean, self._lean + ".gz")
            self._lean_is_packed = True
        return self._lean + ".gz"

    def _pack_meanwhile(self) -> None:
        if self._wants_packing:
            pack(self._copy, self._packed)
        elif self._lean_only and self._is_whole and self._build_lean(self._copy):
            self.pack_lean()

    @cached_property
    def _rebuilt(self) -> str | None:
        with PageFile(self._copy) as pages:
            if unbuildable_families(Database(pages).schema):
                return None
        with suppress(StatedbError, sqlite3.Error):
            report = recover.build([self._copy], [], self._scratch)
            if report["verified"] and report["complete"]:
                return os.path.join(self._scratch, recover.BUILT)
        for name in (recover.BUILT, recover.TRIED):
            files.remove(os.path.join(self._scratch, name))
        return None

    def _build_lean(self, source: str) -> bool:
        """Returns False if the source is damaged. The check reports the details."""
        self._require(1, "a lean snapshot")
        try:
            self._lean_counts = lean.build(source, self._lean)
        except (StatedbError, sqlite3.Error) as error:
            files.remove(self._lean)
            if isinstance(explain(error), NoSpace):
                raise explain(error) from None
            if isinstance(error, Unbuildable):
                self._obstacle = error
            return False
        return True

    def _fold(self) -> bool:
        try:
            with PageFile(self._copy) as pages:
                if pages.log.damaged_frames or pages.foreign_sidecar or foreign_wal.judge(Database(pages)):
                    return False
                self.landmarks = landmarks.look(Database(pages), [self._history])
                ids = {key for each in self.altered for key in each["rows"]}
                self.altered = doubts.inherited(self.altered, doubts.checksums(Database(pages), ids))
                capture.fold(pages, self._copy)
        except Unreadable:
            return False
        for suffix in SIDECARS:
            files.remove(self._copy + suffix)
        return True

    def _require(self, copies: int, purpose: str) -> None:
        disk.require(self._scratch, copies * self._size, purpose)


def pack(source: str, target: str) -> None:
    with open(source, "rb") as plain, files.create(target) as file, gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
        shutil.copyfileobj(plain, packed, files.CHUNK)
    digest = hashlib.sha256()
    with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(target) as unpacked:
        while chunk := unpacked.read(files.CHUNK):
            digest.update(chunk)
    if digest.hexdigest() != files.sha256(source):
        raise StatedbError(
            "The snapshot does not read back as it was written, and was not kept. Check this host's disk and memory.",
            code="bad_write",
        )


def _without_orphans(found: list[Finding]) -> list[Finding]:
    """Messages without a session do not block a snapshot: Hermes still works, and they are worth saving."""
    return [each for each in found if each["check"] != ORPHANS]
