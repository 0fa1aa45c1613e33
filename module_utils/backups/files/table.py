"""The table of a profile's present files. Increments are taken of it as of any database."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator

from ...catalog.files.formats import COLUMNS, FILE, FOLDER, FORMAT, LINK, SCHEMA, TABLE, UNSAVED, Entry
from ...errors import Unreadable
from ...hermes.own_files import Found
from ...host import disk, files
from ...quantities import size_text
from ...sqlitefile.pages import open_regular
from ...writer.connection import connect

LARGEST = 10_000_000
ROOM, MOST = 200_000_000, 20_000  # for all the files of a profile


class PresentFiles:
    """Changes last only once `commit` is called."""

    def __init__(self, path: str, folder: str) -> None:
        self._folder, self._path = folder, path
        if not files.exists(path):
            files.create(path).close()
        self._db = connect(path)
        self._db.execute("PRAGMA secure_delete = ON")
        self._db.execute("BEGIN IMMEDIATE")
        if not self._db.execute("PRAGMA user_version").fetchone()[0]:
            self._db.execute(SCHEMA)
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
        self.entries = {
            each.path: each for each in (Entry.of(*row) for row in self._db.execute(f"SELECT {COLUMNS} FROM {TABLE}"))
        }

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        self._db.execute("COMMIT")

    def content(self, path: str) -> bytes | None:
        """Returns nothing for a file that is missing, and None if that is not known."""
        ways = (self.entries.get(each) for each in (path, os.path.dirname(path)))
        if any(each and each.kind in (UNSAVED, LINK) for each in ways):
            return None
        row = self._db.execute(f"SELECT content FROM {TABLE} WHERE path = ?", (os.fsencode(path),)).fetchone()
        return row[0] or b"" if row else b""

    def update(self, found: Iterable[Found], unchanged: set[str]) -> list[str]:
        """Reads all but the `unchanged` files. Returns the paths whose rows have changed."""
        room, kept, changed = ROOM, set(), []
        for each in found:
            size = each.status.st_size if each.status and stat.S_ISREG(each.status.st_mode) else 0
            was = self.entries.get(each.path)
            if size > LARGEST:
                each = each._replace(problem=f"it is over the limit of {size_text(LARGEST)} for one file")
            elif size > room:
                each = each._replace(problem=f"it is past the limit of {size_text(ROOM)} for a profile's files")
            else:
                room -= size
            if was and was.kind != UNSAVED and each.path in unchanged and not each.problem:
                kept.add(each.path)
            elif row := self._read(each):
                kept.add(each.path)
                if row[0] != was or (row[0].kind == FILE and row[1] != self.content(each.path)):
                    self._put(*row)
                    changed.append(each.path)
        for path in self.entries.keys() - kept:
            self._db.execute(f"DELETE FROM {TABLE} WHERE path = ?", (os.fsencode(path),))
            del self.entries[path]
            changed.append(path)
        return changed

    def _put(self, entry: Entry, content: bytes | None) -> None:
        disk.require(os.path.dirname(self._path), 2 * entry.size, "Hermes' files")
        self._db.execute(f"REPLACE INTO {TABLE} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*entry.as_stored(), content))
        self.entries[entry.path] = entry

    def _read(self, found: Found) -> tuple[Entry, bytes | None] | None:
        """Returns None for a file that has just been removed."""
        path, status, link, _, problem = found
        if not (problem or status):
            return Entry(path, LINK, link=link), None
        mode = stat.S_IMODE(status.st_mode) if status else 0
        if not problem and status and stat.S_ISDIR(status.st_mode):
            return Entry(path, FOLDER, mode, link=link), None
        try:
            if not problem:
                with open(open_regular(os.path.join(self._folder, path)), "rb") as file:
                    content = file.read(LARGEST + 1)
                if len(content) <= LARGEST:
                    return Entry(path, FILE, mode, len(content), hashlib.sha256(content).hexdigest(), link), content
        except FileNotFoundError:
            return None
        except (OSError, Unreadable) as error:
            problem = f"it cannot be read ({getattr(error, 'strerror', None) or 'it is no file'})"
        return Entry(path, UNSAVED, mode, link=link, problem=problem or "it grew while it was read"), None


def within_the_limit(found: Iterable[Found]) -> Iterator[Found]:
    for count, each in enumerate(found):
        if count == MOST:
            yield Found(each.path, None, problem=f"it and all after it are past the limit of {MOST:,} files")
            return
        yield each
