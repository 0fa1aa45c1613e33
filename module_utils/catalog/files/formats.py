"""The table that holds a profile's files. docs/reference/formats.md describes it."""

from __future__ import annotations

import os
from typing import NamedTuple

FORMAT = 1  # the database's user_version
TABLE = "files"
# Paths are bytes, since a file's name need not be text. The content comes last, so that a listing need not read it.
SCHEMA = f"""
CREATE TABLE {TABLE} (
    path BLOB PRIMARY KEY, kind TEXT, mode INTEGER, size INTEGER, sha256 TEXT, link BLOB, problem TEXT, content BLOB
) WITHOUT ROWID
"""

FILE, FOLDER = "file", "folder"
LINK = "link"  # one that was not followed
UNSAVED = "unsaved"


class Entry(NamedTuple):
    """A row without its content."""

    path: str
    kind: str
    mode: int = 0
    size: int = 0
    sha256: str | None = None
    link: str | None = None  # the link's text, if the path was a symlink. The rest is then about its target.
    problem: str | None = None  # why it is UNSAVED

    @classmethod
    def of(
        cls, path: bytes, kind: str, mode: int, size: int, sha256: str | None, link: bytes | None, problem: str | None
    ) -> Entry:
        return cls(os.fsdecode(path), kind, mode, size, sha256, os.fsdecode(link) if link else None, problem)

    def as_stored(self) -> tuple[object, ...]:
        link = os.fsencode(self.link) if self.link else None
        return os.fsencode(self.path), self.kind, self.mode, self.size, self.sha256, link, self.problem

    def is_within(self, path: str) -> bool:
        return not path or f"{self.path}/".startswith(f"{path}/")


COLUMNS = ", ".join(Entry._fields)
