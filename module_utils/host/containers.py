"""Containers of Docker and podman, through their command lines. Only root's are seen."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import StatedbError
from . import accounts
from .accounts import Account

ENGINES = ("docker", "podman")
# An interpreter in an image, as `podman:IMAGE:/path/to/python`.
IN_IMAGE = re.compile(rf"({'|'.join(ENGINES)}):([^-].*?):(/.*)")

# The engines' own ten seconds would kill Hermes in the middle of its last writes.
_LEAST_GRACE = 60


class Container(NamedTuple):
    engine: str
    id: str
    name: str
    image: str
    running: bool
    started_at: str
    removes_itself: bool
    unit: str | None  # the systemd unit that podman says it runs in
    user: str
    environment: dict[str, str]
    mounts: dict[str, str]  # each place inside that can be written, with the host's path
    grace: int

    def host_path(self, inside: str) -> str | None:
        places = [place for place in self.mounts if _within(inside, place)]
        place = max(places, key=len, default=None)
        if not place:
            return None
        path = os.path.realpath(os.path.join(self.mounts[place], os.path.relpath(inside, place)))
        # A link on the volume means nothing out here.
        return path if _within(path, os.path.realpath(self.mounts[place])) else None

    def sees(self, folder: str) -> bool:
        return any(_within(folder, os.path.realpath(source)) for source in self.mounts.values())


def engines() -> list[str]:
    return list(filter(shutil.which, ENGINES if accounts.is_root() else ()))


def everything() -> list[Container]:
    found: dict[str, Container] = {}
    for engine in engines():
        try:
            ids = _run(engine, ["ps", "--all", "--quiet"], 20).stdout.split()
            # It fails if one has gone meanwhile, and still describes the others.
            described = json.loads(_run(engine, ["container", "inspect", *ids], 20).stdout) if ids else []
        except (StatedbError, ValueError):
            continue
        # `docker` may be podman under another name.
        found.update({each["Id"]: _container(engine, each) for each in described})
    return list(found.values())


def change(verb: str, chosen: Sequence[Container]) -> None:
    for container in chosen:
        options = ["-t", str(container.grace)] if verb == "stop" else []
        done = _run(container.engine, [verb, *options, container.id], container.grace + 120)
        if done.returncode:
            raise StatedbError(f"{container.engine} {verb} {container.name} failed: {' '.join(done.stderr.split())}.")


def command(python: str, account: Account, variables: dict[str, str], paths: Iterable[str]) -> list[str]:
    """Runs an image's interpreter beside the container, so also while that is stopped. The host's `paths` keep
    their names in it. It sees the host's processes, since it must know who opens the store."""
    match = IN_IMAGE.fullmatch(python)
    assert match
    engine, image, program = match.groups()
    options = ["--rm", "--interactive", "--pull=never", "--network=none", "--pid=host", "--log-driver=none"]
    options += [f"--user={account.uid}:{account.gid}", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    # Relabelling the volume for this container would lock Hermes' own out of it.
    options += ["--security-opt=label=disable", "--workdir=/", "--no-healthcheck", "--env=HOME=/tmp"]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    shared: list[str] = []
    for path in sorted(set(paths)):
        shared += [path] * (path != "/" and not any(_within(path, other) for other in shared))
    for path in shared:
        options.append(f"--mount=type=bind,source={path},target={path}" if ":" in path else f"--volume={path}:{path}")
    return [engine, "run", *options, f"--entrypoint={program}", image]


def _within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _container(engine: str, facts: dict[str, Any]) -> Container:
    config, state = facts.get("Config") or {}, facts.get("State") or {}
    return Container(
        engine=engine,
        id=facts["Id"],
        name=facts.get("Name", "").lstrip("/"),
        image=facts.get("Image", ""),
        running=bool(state.get("Running") or state.get("Restarting")),
        started_at=state.get("StartedAt", ""),
        removes_itself=bool((facts.get("HostConfig") or {}).get("AutoRemove")),
        unit=(config.get("Labels") or {}).get("PODMAN_SYSTEMD_UNIT"),
        user=config.get("User") or "",
        environment=dict(variable.partition("=")[::2] for variable in config.get("Env") or ()),
        mounts={
            each["Destination"]: each["Source"]
            for each in facts.get("Mounts") or ()
            if each.get("Source") and each.get("RW", True)
        },
        grace=max(config.get("StopTimeout") or 0, _LEAST_GRACE),
    )


def _run(engine: str, words: list[str], timeout: float) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [engine, *words], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise StatedbError(f"{engine} {words[0]} did not end within {timeout:.0f} s.") from None
