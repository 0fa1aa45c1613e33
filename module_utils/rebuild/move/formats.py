"""What a move stores on its two hosts, and what they tell each other."""

from __future__ import annotations

from typing import Optional, TypedDict

from ...hermes.formats import StoredServices

FORMAT = 1

# The old host. It may serve again at will until it is RELEASED, and then only once the new host has WITHDRAWN.
COPYING, STOPPING, STOPPED, RELEASED, RESUMING, MERGING, MOVED = (
    *("copying", "stopping", "stopped"),
    *("released", "resuming", "merging", "moved"),
)
# The new host. Its Hermes can run only in the three states from STARTED to SETTLED.
RECEIVING, INSTALLING, STARTED, SERVING, SETTLED, WITHDRAWING, WITHDRAWN = (
    *("receiving", "installing", "started", "serving"),
    *("settled", "withdrawing", "withdrawn"),
)

# The first part of a name that is sent.
HOME, BACKUPS, NAMED = "home", "backups", "named"
FILE, FOLDER, LINK, GONE = "file", "folder", "link", "gone"


class Departure(TypedDict):
    format: int
    state: str
    to: str
    services: dict[str, StoredServices]  # what was stopped, by the profile's folder
    released: Optional[str]  # noqa: UP045  # the last piece, once the new host may start on it
    seen: Optional[dict[str, list[int]]]  # noqa: UP045  # the databases' files as they were read after the stop
    names: list[str]  # what was sent, as few files and folders as leave the programs out
    left_out: list[str]


class Arrival(TypedDict):
    format: int
    state: str
    origin: str
    released: Optional[str]  # noqa: UP045
    names: list[str]  # the files and links that are moved into the home
    provided: list[str]  # those of the memory provider that the user's home did not have
    started_at: float
    highest: dict[str, int]  # the highest message id of each store, as it came
    set_aside: str
    problem: str
    strays: dict[str, int]  # the stores that were set aside with messages of this host's own, and how many
    summary: list[str]


class ToSend(TypedDict):
    name: str
    path: str
    link: Optional[str]  # noqa: UP045  # the text to send in place of the link's own


class SentEntry(TypedDict):
    kind: str
    stamp: list[int]  # empty if the file may change without changing this
    mode: int
    link: str
    blocks: list[str]


class SentSoFar(TypedDict):
    """What the receiver has, once it has applied `piece`."""

    format: int
    piece: str
    previous: str
    entries: dict[str, SentEntry]
    waiting: list[ToSend]  # the last one is next
    gone: list[str]
    block: int  # where the next file goes on
    size: int


class EntryChange(TypedDict, total=False):
    name: str
    kind: str
    link: str
    mode: int
    blocks: list[list[int]]  # the number and the length of each block whose bytes follow
    size: int  # this and the rest come with a file's last block
    mtime: int
    digest: str


class PieceHead(TypedDict):
    piece: str
    after: str  # empty if the receiver is to begin anew
    is_last: bool
    changes: list[EntryChange]


class ReceivedSoFar(TypedDict):
    format: int
    piece: str
    is_whole: bool


class Mention(TypedDict):
    """A setting that holds a path of the old host."""

    file: str
    line: int
    key: str
    path: str


class Standing(TypedDict, total=False):
    """What one host tells the other. It passes through the playbook, so it holds nothing secret."""

    state: str
    home: str
    user: str
    user_home: str
    machine: str
    piece: str
    is_whole: bool
    released: Optional[str]  # noqa: UP045
    sizes: dict[str, int]
    serving: list[str]  # the profiles whose services run
    gateways: list[str]
    mentions: list[Mention]
    strays: dict[str, int]
    to_merge: dict[str, int]  # those that the old host has been stopped for, and the highest id that each came with
    merged: list[str]
