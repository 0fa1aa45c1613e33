"""The services that an incident's journal names, the files that identify a profile, and a fence."""

from typing import Optional, TypedDict


class StoredContainer(TypedDict, total=False):
    engine: str
    id: str
    name: str
    supervised: list[str]
    by_unit: bool


class StoredServices(TypedDict, total=False):
    units: list[dict[str, str]]
    containers: list[StoredContainer]
    command_homes: list[str]
    has_gateway: bool


class Release(TypedDict):
    version: str
    build: str  # a digest of its code, since a checkout changes without a new version


class ProfileMarker(TypedDict):
    format: int
    id: str
    folder: str  # the name of the folder that has its backups
    names: list[str]  # all that it has had, the present one last
    inode: Optional[list[Optional[int]]]  # the number and the generation of the profile's folder


class ProfileRecord(ProfileMarker):
    paths: list[str]  # where the profile has been
    home: Optional[str]  # the token of the home that it was last seen in
    deleted: bool


class HomeToken(TypedDict):
    format: int
    token: str


class Fence(TypedDict):
    format: int
    reason: str  # such as "a move to agent-2"
    moved_to: Optional[str]  # set once Hermes serves on that host
    at: float
