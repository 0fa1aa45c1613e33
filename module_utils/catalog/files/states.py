"""A profile's files as they were at one point."""

from __future__ import annotations

import hashlib
import os
import sqlite3
from contextlib import closing, nullcontext
from typing import Any

from ...errors import StatedbError
from ...hermes import homes
from ...hermes.store import Store
from ...host import disk, files
from ...host.records import TooNew
from ...next_step import step
from ...writer.connection import connect
from .. import choice as choices
from ..choice import Choice
from ..points import Rights
from ..unpack import unpack
from .formats import COLUMNS, FILE, FOLDER, FORMAT, LINK, TABLE, UNSAVED, Entry

__all__ = ["FILE", "FOLDER", "LINK", "UNSAVED", "Entry", "FilesState", "state_at", "write_out"]


class FilesState:
    def __init__(self, path: str, choice: Choice, acting: Rights = nullcontext) -> None:
        """`path` is a table of files that nothing else is using."""
        self.path, self.choice, self.acting = path, choice, acting
        if self._query("PRAGMA user_version")[0][0] > FORMAT:
            raise TooNew(f"{choice.source} was written by a later release of statedb. Use that.")

    def entries(self, path: str = "") -> list[Entry]:
        """Returns the entry at this path and all below it, a folder before what is in it."""
        found = [Entry.of(*row) for row in self._query(f"SELECT {COLUMNS} FROM {TABLE} ORDER BY path")]
        if not all(homes.is_plain_path(each.path) for each in found):
            raise self._spoiled("it has a path that leads out of the profile")
        return [each for each in found if each.is_within(path)]

    def read(self, entry: Entry) -> bytes:
        rows = self._query(f"SELECT content FROM {TABLE} WHERE path = ?", os.fsencode(entry.path))
        content = rows[0][0] if rows else None
        if not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != entry.sha256:
            raise self._spoiled(f"its {entry.path} does not match its checksum")
        return content

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            with self.acting(), closing(connect(self.path)) as connection:
                return connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._spoiled(f"it has no table of files that can be read ({error})") from None

    def _spoiled(self, reason: str) -> StatedbError:
        cause = f"{self.choice.source} cannot be used, because {reason}."
        return StatedbError(cause, step("Name an earlier time in {restore_from}."), code="bad_checksum")


def state_at(store: Store, wanted: str, scratch: str) -> FilesState:
    chosen = choices.choose(store.files, wanted)
    source, chosen = chosen.fetched(store.files, scratch)
    with store.account.acting():
        return FilesState(unpack(source, scratch).path, chosen, store.account.acting)


def write_out(state: FilesState, path: str, target: str) -> None:
    """Writes a file or a folder to a path that is still free. What is UNSAVED is left out."""
    entries = [each for each in state.entries(path) if each.kind != UNSAVED]
    places = {each: os.path.normpath(os.path.join(target, os.path.relpath(each.path, path or "."))) for each in entries}
    with state.acting():
        disk.require(disk.nearest(os.path.dirname(target)), sum(each.size for each in entries), path or "the files")
        # Links come last, so that nothing is written through one.
        for entry in sorted(entries, key=lambda each: each.kind == LINK):
            files.make_folder(places[entry] if entry.kind == FOLDER else os.path.dirname(places[entry]))
            if entry.kind == FILE:
                files.write(places[entry], state.read(entry), entry.mode)
            elif entry.kind == LINK and entry.link:
                os.symlink(entry.link, places[entry])
        for entry in (each for each in reversed(entries) if each.kind == FOLDER):
            os.chmod(places[entry], entry.mode)
