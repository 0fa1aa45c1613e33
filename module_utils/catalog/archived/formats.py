"""The records of an archive. docs/reference/formats.md lists their fields."""

from typing import Optional, TypedDict

FORMAT = 1
FOLDER, RECORD, LEFT = "archived", "archive.json", "left.json"
REGISTER = "archives"

# A conversation's number of messages, its highest message id, the latest time in it, and its parent.
ArchivedConversation = tuple[int, int, float, Optional[str]]


class Cutoff(TypedDict):
    """Up to when conversations are archived. An incident's journal has it."""

    at: float
    message_id: int  # a later message was written since then, whatever its time says; -1 if that is not known
    note: str


class ArchiveRecord(TypedDict):
    format: int
    name: str
    number: int  # of two archives with the same conversation, the higher has the later version
    revision: int  # each erasure raises it
    store: str
    archived_at: float
    ended_before: float
    size: int
    sha256: str
    counts: dict[str, int]
    conversations: dict[str, ArchivedConversation]


class RegisteredArchive(TypedDict):
    """It lies apart from its archive, which is then found under other settings, and missed if it is gone."""

    format: int
    snapshots: str  # the folder of snapshots in which it was last seen


class LeftRecord(TypedDict):
    """Those of an archive's conversations that the store lacked after the last operation."""

    format: int
    conversations: list[str]
