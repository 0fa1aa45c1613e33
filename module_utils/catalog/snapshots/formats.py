"""The manifest fields that other code relies on. docs/reference/formats.md lists them all."""

from typing import Optional, TypedDict

from ..past.formats import Known, Landmarks, Message, Setback

# A place in a store's sequence of points: the chain and the increment before it, and a count of the snapshots since.
Position = tuple[int, int, int]


class Sizes(TypedDict):
    """In bytes, just before a snapshot was taken."""

    store: int  # without its WAL, whose rows it includes
    free: int  # beside the store
    backups: int  # all of this store's
    free_for_backups: int


class _Required(TypedDict):
    format: int
    kind: str
    store: str
    taken_at: str
    size: int
    sha256: str
    counts: dict[str, int]


class ManifestFields(_Required, total=False):
    state_sha256: str
    search: str
    suspect: Optional[str]
    highest_message_id: Optional[int]
    first_message: Optional[Message]
    newest_message_at: Optional[float]
    landmarks: Landmarks
    setbacks: list[Setback]  # only in 0.2.0
    known: Known
    position: Position
    inode: int
    generation: Optional[int]  # of the inode
    after_operation: bool
    starts_over: bool
    label: str
    pinned: bool
    sqlite_version: str
    not_checked: list[str]
    sizes: Sizes
    without: list[str]  # digests of the ids of the erased conversations, of which it is known to have no byte
    has_only_rows: bool  # an erasure has built it anew, so nothing that was deleted is left in it
    archived: int  # the messages that had been moved into archives


class Manifest(ManifestFields):
    snapshot: str  # the snapshot file's path; not stored in the manifest
