"""The picture that an idle tick compares the host with. It is a cache: without it, the engine runs."""

from typing import Optional, TypedDict

# What identifies a file and who may use it, or else the number of an error. For a folder, also the names in it.
Outline = tuple[object, Optional[list[str]]]


class TimedFile(TypedDict):
    """A record of ours in which a job that finds nothing changes only some times."""

    path: str
    content: bytes
    places: dict[str, list[int]]  # of each job's times in the content
    mode: int
    as_user: Optional[tuple[int, int, list[int]]]  # the uid, gid and groups, if root has to take them on


class WatchedParts(TypedDict):
    """What the watch job looks at besides the files that all jobs depend on."""

    room: dict[str, int]  # the bytes that must be free in each folder
    least_inodes: int
    files: dict[str, object]
    outlines: dict[str, Outline]
    checksums: list[tuple[str, list[tuple[int, int]], int]]  # of the parts of a file that the job reads
    logs: dict[str, int]  # how far each has been read
    journal: Optional[list[str]]  # the command that prints its new entries
    phrases: list[bytes]
    inodes: set[int]  # of the databases and their sidecars
    users: list[str]


class IdlePicture(TypedDict):
    format: int
    uid: int
    until: float  # when a job is due that needs the engine
    longest_pause: float
    every: dict[str, int]  # the interval of each job that an idle tick stands in for
    files: dict[str, object]
    folders: dict[str, tuple[object, Outline]]
    watched: Optional[WatchedParts]  # None if the next watch needs the engine
    locks: list[str]
    timed: list[TimedFile]  # the jobs' state comes last, since it says that the others are done
