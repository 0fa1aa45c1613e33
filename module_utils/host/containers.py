"""Controls Docker and podman containers through their command lines. Only root's containers are visible."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

from ..errors import StatedbError
from . import accounts, programs
from .accounts import Account
from .mounts import is_within

ENGINES = ("docker", "podman")
# An interpreter in an image, as `podman:IMAGE:/path/to/python`.
IN_IMAGE = re.compile(rf"({'|'.join(ENGINES)}):([^-].*?):(/.*)")
COMPOSE = "com.docker.compose."

# The engines' default of ten seconds would kill Hermes in the middle of its last writes.
_LEAST_GRACE = 60
_HEALTH_PATIENCE = 120.0
WORKER = "statedb-worker-"
_VOLUME = re.compile(r"/volumes/[^/]+/_data(/|$)")

_PATIENCE, _GLANCE = 20.0, 2.0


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


class _RestartPolicy(TypedDict, total=False):
    Name: str
    MaximumRetryCount: int


class _HostConfig(TypedDict, total=False):
    RestartPolicy: _RestartPolicy | None
    NetworkMode: str
    PidMode: str
    IpcMode: str
    AutoRemove: bool
    VolumesFrom: list[str] | None


class _Mount(TypedDict, total=False):
    Source: str
    Destination: str
    RW: bool


class _Inspected(TypedDict, total=False):
    """The fields that we read of `docker container inspect`. podman prints null for some that are empty."""

    Id: str
    Name: str
    Image: str
    Args: list[str] | None
    Config: _Config | None
    State: _State | None
    HostConfig: _HostConfig | None
    Mounts: list[_Mount] | None


class Searches:
    """What the searches of this process have met. A search does not wait for the same engine twice."""

    def __init__(self) -> None:
        self.unanswered: set[str] = set()  # the engines whose containers could not be listed, though they may matter
        self.passed_over: set[str] = set()  # the engines that were too slow for a glance
        self.failing: set[str] = set()  # the engines that answered with an error, as when their daemon is off
        self.is_insisting = False


searches = Searches()


class Container(NamedTuple):
    engine: str
    id: str
    name: str
    image: str
    image_name: str  # the image's tag, which stays the same across an upgrade
    running: bool
    pid: int
    started_at: str
    health: str  # empty without a health check
    removes_itself: bool
    user: str
    arguments: list[str]
    environment: dict[str, str]
    labels: dict[str, str]
    mounts: dict[str, str]  # writable mounts: path in the container -> path on the host
    borrows_from: list[str]  # ids or names of the containers whose network, processes or volumes it shares
    grace: int
    restart_policy: str  # as `--restart` takes it, or empty for none

    def host_path(self, inside: str) -> str | None:
        places = [place for place in self.mounts if is_within(inside, place)]
        place = max(places, key=len, default=None)
        if not place:
            return None
        path = os.path.realpath(os.path.join(self.mounts[place], os.path.relpath(inside, place)))
        # A symlink on the volume must not lead to a host path outside the volume.
        return path if is_within(path, os.path.realpath(self.mounts[place])) else None

    def needs(self, other: Container) -> str | None:
        """Returns the compose `depends_on` condition that `other` must meet before this container starts."""
        if self.labels.get(COMPOSE + "project") == other.labels.get(COMPOSE + "project"):
            for dependency in self.labels.get(COMPOSE + "depends_on", "").split(","):
                service, _, condition = dependency.partition(":")
                if service == other.labels.get(COMPOSE + "service"):
                    return condition.partition(":")[0] or "service_started"
        return "service_started" if {other.id, other.name} & set(self.borrows_from) else None


def installed() -> list[str]:
    return list(filter(shutil.which, ENGINES))


def engines() -> list[str]:
    return installed() if accounts.is_root() else []


def insist() -> bool:
    """Makes the searches wait for a slow engine from now on. Returns True if one was passed over until now."""
    searches.is_insisting, missed = True, bool(searches.passed_over)
    searches.passed_over.clear()
    return missed


def everything(*, is_search: bool = False) -> list[Container]:
    """Returns all containers except statedb's own workers. A search does not know yet that any container matters, so it
    only glances at each engine, until `insist` is called."""
    found: dict[str, Container] = {}
    for engine in engines():
        described = _inspect(engine, "container", ["ps", "--all", "--quiet"], is_search)
        # `docker` may be podman under another name.
        found.update({each["Id"]: _container(engine, each) for each in described})
    return [each for each in found.values() if not each.name.startswith(WORKER)]


def volumes() -> list[str]:
    """Returns the folder of each named volume. A volume outlives `compose down`."""
    listing = ["volume", "ls", "--quiet"]
    described = (each for engine in engines() for each in _inspect(engine, "volume", listing, is_search=True))
    return [os.path.realpath(each["Mountpoint"]) for each in described if each.get("Mountpoint")]


def is_on_a_volume(folder: str) -> bool:
    return bool(_VOLUME.search(folder))


def in_start_order(chosen: Iterable[Container]) -> list[Container]:
    """Sorts each container after its dependencies, and otherwise by the time of its last start."""
    waiting, ordered = sorted(chosen, key=lambda each: each.started_at), []
    while waiting:
        free = (each for each in waiting if not any(each.needs(other) for other in waiting if other is not each))
        ordered.append(next(free, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


def stop(container: Container) -> None:
    change(container, ["stop", "-t", str(container.grace), container.id])


def start(container: Container, beside: Sequence[Container]) -> None:
    """Waits for healthy dependencies, but starts the container even if the wait fails: it was running before."""
    awaited = {each.id for each in beside if container.needs(each) == "service_healthy"}
    deadline = time.monotonic() + _HEALTH_PATIENCE
    while awaited and time.monotonic() < deadline:
        awaited = {each.id for each in everything() if each.id in awaited and each.health == "starting"}
        time.sleep(0.5 if awaited else 0)
    change(container, ["start", container.id])


def command(python: str, name: str, account: Account, variables: dict[str, str], paths: Iterable[str]) -> list[str]:
    """Returns a command that runs an image's interpreter in a new container, so it works while Hermes' is stopped.
    `paths` are mounted under their host names. Host processes are visible, to find out who opens the store."""
    match = IN_IMAGE.fullmatch(python)
    assert match
    engine, image, program = match.groups()
    options = ["--rm", "--interactive", "--pull=never", "--network=none", "--pid=host", "--log-driver=none"]
    # Use the host's uid and gid, even if the daemon remaps user ids.
    options += [f"--user={account.uid}:{account.gid}", "--userns=host", f"--name={name}"]
    options += ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
    # An SELinux relabel of the volume for this container would lock Hermes' container out of it.
    options += ["--security-opt=label=disable", "--workdir=/", "--no-healthcheck", "--env=HOME=/tmp"]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    shared: list[str] = []
    for path in sorted(set(paths)):
        if path != "/" and not any(is_within(path, other) for other in shared):
            shared.append(path)
    # The image's /root is closed to other users too, so cover it with an open tmpfs.
    if any(path.startswith("/root/") for path in shared):
        options.append("--tmpfs=/root:mode=0755")
    for path in shared:
        options.append(_bind(path) if ":" in path else f"--volume={path}:{path}")
    return [engine, "run", *options, f"--entrypoint={program}", image]


def end_worker(python: str, name: str) -> None:
    """Kills the worker's container. Killing the docker or podman client would leave it running."""
    with suppress(StatedbError):
        programs.run([python.partition(":")[0], "kill", name], 20)


def _bind(path: str) -> str:
    """The option is a line of CSV. Unquoted, a comma in a folder's name could add another source to it."""
    quoted = path.replace('"', '""')
    return f'--mount=type=bind,"source={quoted}","target={quoted}"'


def change(container: Container, words: list[str]) -> None:
    done = programs.run([container.engine, *words], container.grace + 120)
    if done.status:
        said = " ".join((done.errors or done.output).split()).rstrip(".")
        message = f"{container.engine} {words[0]} {container.name} failed: {said}."
        raise StatedbError(message, code="service_command_failed")


def _inspect(engine: str, kind: str, listing: list[str], is_search: bool) -> list[Any]:
    """A container engine that hangs must not block the recovery of a native Hermes, so it is only noted."""
    if is_search and engine in searches.unanswered | searches.passed_over:
        return []
    is_glance = is_search and not searches.is_insisting
    patience = _GLANCE if is_glance else _PATIENCE
    try:
        listed = programs.run([engine, *listing], patience)
        if listed.status:
            searches.failing.add(engine)
        names = listed.output.split()
        # `inspect` fails if one name has disappeared meanwhile, but still describes the others.
        return list(json.loads(programs.run([engine, kind, "inspect", *names], patience).output)) if names else []
    except (programs.TimedOut, ValueError):
        (searches.passed_over if is_glance else searches.unanswered).add(engine)
        return []


def _container(engine: str, facts: _Inspected) -> Container:
    config, state, host = facts.get("Config") or {}, facts.get("State") or {}, facts.get("HostConfig") or {}
    modes = filter(None, (host.get("NetworkMode"), host.get("PidMode"), host.get("IpcMode")))
    lenders = [mode.removeprefix("container:") for mode in modes if mode.startswith("container:")]
    writable = (each for each in facts.get("Mounts") or () if each.get("Source") and each.get("RW", True))
    policy = host.get("RestartPolicy") or {}
    restarts, retries = policy.get("Name", ""), policy.get("MaximumRetryCount")
    return Container(
        engine=engine,
        id=facts["Id"],
        name=facts.get("Name", "").lstrip("/"),
        image=facts.get("Image", ""),
        image_name=config.get("Image") or facts.get("Image", ""),
        running=bool(state.get("Running") or state.get("Restarting")),
        pid=state.get("Pid") or 0,
        started_at=state.get("StartedAt", ""),
        health=(state.get("Health") or {}).get("Status") or "",
        removes_itself=bool(host.get("AutoRemove")),
        user=config.get("User") or "",
        arguments=facts.get("Args") or [],
        environment=dict(variable.partition("=")[::2] for variable in config.get("Env") or ()),
        labels=config.get("Labels") or {},
        mounts={each["Destination"]: each["Source"] for each in writable},
        borrows_from=lenders + [each.partition(":")[0] for each in host.get("VolumesFrom") or ()],
        grace=max(config.get("StopTimeout") or 0, _LEAST_GRACE),
        restart_policy="" if restarts == "no" else f"{restarts}:{retries}" if retries else restarts,
    )
