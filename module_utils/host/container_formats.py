"""The fields that we read of `docker container inspect`. podman prints null for some that are empty."""

from __future__ import annotations

from typing import TypedDict


class _Config(TypedDict, total=False):
    Image: str
    User: str
    Env: list[str] | None
    Labels: dict[str, str] | None
    StopTimeout: int | None


class _State(TypedDict, total=False):
    Running: bool
    Restarting: bool
    Pid: int
    StartedAt: str
    Health: dict[str, str] | None


class _HostConfig(TypedDict, total=False):
    NetworkMode: str
    PidMode: str
    IpcMode: str
    AutoRemove: bool
    VolumesFrom: list[str] | None


class _Mount(TypedDict, total=False):
    Source: str
    Destination: str
    RW: bool


class Inspected(TypedDict, total=False):
    Id: str
    Name: str
    Image: str
    Args: list[str] | None
    Config: _Config | None
    State: _State | None
    HostConfig: _HostConfig | None
    Mounts: list[_Mount] | None
