"""Takes what the operator has excluded out of the table of Hermes' own files, before that leaves the host.

An excluded file or folder keeps a row that says so, and nothing else. So nobody takes it for deleted.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import PurePath

from ...catalog.files.formats import COLUMNS, TABLE, UNSAVED, Entry
from ...catalog.increments import parts
from ...catalog.increments.parts import ChainFile
from ...catalog.offsite.formats import split_key
from ...errors import explain
from ...host import files, mounts
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.schema import Schema
from ...writer import edits
from ...writer.connection import connect
from . import rules

_WHY = "it is excluded from the copies off the host"


class Sieve:
    """A path that was withheld once stays so for the rest of its chain, since an increment may build on its row."""

    def __init__(self, home: str, key: str, folder: str, excluded: Sequence[str], withheld: Iterable[str]) -> None:
        """`key` is the table's, and `folder` its profile's. Use it as the Hermes user."""
        self._home, self._profile, self._folder, self._excluded = home, split_key(key)[0], folder, excluded
        self.withheld = set(withheld)

    def clear(self, base: str) -> None:
        try:
            self._clear(base)
        except sqlite3.Error as error:  # as when the disk fills up
            raise explain(error) from None

    def _clear(self, base: str) -> None:
        with closing(connect(base, disposable=True)) as connection:
            rows = connection.execute(f"SELECT path, link FROM {TABLE}").fetchall()
            self._learn(rows)
            for path in (os.fsdecode(each) for each, _ in rows):
                if self._is_below(path) or path in self.withheld:
                    connection.execute(f"DELETE FROM {TABLE} WHERE path = ?", (os.fsencode(path),))
                if path in self.withheld and not self._is_below(path):
                    marks = ", ".join("?" * len(Entry._fields))
                    connection.execute(f"INSERT INTO {TABLE} ({COLUMNS}) VALUES ({marks})", _row(path))
            # Free pages may still have a file that was deleted before the snapshot.
            connection.execute("VACUUM")

    def copy(self, part: ChainFile, base: str, folder: str) -> None:
        with PageFile(base) as pages:
            schema = Database(pages).schema
        changes = (edits.from_line(line, schema) for _, lines in part.increments() for line in lines)
        self._learn([(each.key[0], (each.values or {}).get("link")) for each in changes if each])
        draft = os.path.join(folder, "draft")
        files.make_folder(folder)
        files.remove(draft)
        parts.write(draft, self._sifted(part, schema))
        parts.publish(draft, folder, part.first, part.last, part.taken_at)

    def _sifted(self, part: ChainFile, schema: Schema) -> Iterator[bytes]:
        for header, lines in part.increments():
            yield parts.header_line({**header, "counts": {}})
            for line in lines:
                edit = edits.from_line(line, schema)
                if not edit or self._is_below(path := os.fsdecode(edit.key[0])):
                    continue
                if path in self.withheld and edit.values is not None:
                    line = edits.to_line(edits.Edit(TABLE, edit.key, dict(zip(Entry._fields, _row(path)))))
                yield line

    def _learn(self, rows: Iterable[tuple[bytes, bytes | None]]) -> None:
        for path, link in sorted((os.fsdecode(path), os.fsdecode(link or b"")) for path, link in rows):
            if not self._is_below(path) and self._is_excluded(path, link):
                self.withheld.add(path)

    def _is_excluded(self, path: str, link: str) -> bool:
        """A link's row has the content of its target, and the link may have been changed since."""
        full = os.path.join(self._folder, path)
        ways = [full, os.path.join(os.path.dirname(full), link)] if link else [full]
        targets = {*map(os.path.realpath, ways), *map(os.path.normpath, ways)}
        # The profile may itself lie outside the home.
        names = {
            path,
            *(os.path.relpath(each, self._folder) for each in targets if mounts.is_within(each, self._folder)),
        }
        return any(
            rules.is_withheld(self._profile + name, target, self._home, self._excluded)
            for name in names
            for target in targets
        )

    def _is_below(self, path: str) -> bool:
        return any(str(each) in self.withheld for each in PurePath(path).parents)


def _row(path: str) -> tuple[object, ...]:
    return Entry(path, UNSAVED, problem=_WHY).as_stored()
