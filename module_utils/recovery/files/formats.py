"""The record of what an operation has done to Hermes' own files (see docs/reference/formats.md)."""

from typing import Optional, TypedDict

FORMAT = 1
RECORD = "files.json"


class StoredNode(TypedDict):
    kind: str
    mode: int
    content: str  # a file's checksum, or a link's text


class StoredReplacement(TypedDict):
    name: str  # the path within the profile
    place: str  # where links lead it, relative to the profile's folder
    old: Optional[StoredNode]
    new: Optional[StoredNode]
    kept: Optional[str]  # the old file, within the incident's folder
    draft: Optional[str]  # like `place`
    undoes: Optional[str]  # the incident whose replacement this takes back


class FilesRecord(TypedDict):
    format: int
    files: list[str]  # the paths that were named
    restore_from: Optional[str]  # as it was typed
    point: Optional[str]  # what that meant when the run began
    replacements: list[StoredReplacement]
