"""What a Molecule host looks like right now: its stores, units, files and acknowledged writes."""

from __future__ import annotations

import json
import subprocess
import time
from pathlib import Path
from typing import Any

USER = "agent"
HOME = Path(f"/home/{USER}/.hermes")
RECORDS = Path("/var/lib/testbed")
WRITER_UNIT = "hermes-writer.service"


class Host:
    """A host as its entry in the scenario's vars/plan.yml describes it."""

    def __init__(self) -> None:
        plan = json.loads((RECORDS / "plan.json").read_text())
        self.scope: str = plan["scope"]
        self.damage: dict[str, str] = plan["damage"]
        self.profiles = list(self.damage)
        self.units = [*map(gateway_unit, self.profiles), WRITER_UNIT]

    def unit(self, name: str) -> dict[str, str]:
        manager = ["--user", f"--machine={USER}@"] if self.scope == "user" else []
        shown = subprocess.check_output(["systemctl", *manager, "show", name], text=True)
        return dict(line.split("=", 1) for line in shown.splitlines())

    def last_stop(self, name: str) -> float:
        """Return the time at which a unit was last told to stop."""
        since_boot = int(self.unit(name)["ActiveExitTimestampMonotonic"]) / 1e6
        return time.time() - time.monotonic() + since_boot


def kept_for(home: Path) -> Path:
    """Give the folder beside a home in which statedb keeps what belongs to it, or to one of its profiles."""
    root, profile = (home.parents[1], home.name) if home.parent.name == "profiles" else (home, "default")
    return root.parent / ".statedb" / ("hermes" if root.name == ".hermes" else f"home-{root.name}") / profile


def snapshots_of(home: Path) -> Path:
    return kept_for(home) / "state-db-snapshots"


def incidents_of(home: Path) -> Path:
    return kept_for(home) / "state-db-incidents"


def home(profile: str) -> Path:
    return HOME if profile == "default" else HOME / "profiles" / profile


def store(profile: str) -> Path:
    return home(profile) / "state.db"


def original(profile: str) -> Path:
    return RECORDS / f"{profile}.db"


def suffix(profile: str) -> str:
    return "" if profile == "default" else f"-{profile}"


def gateway_unit(profile: str) -> str:
    return f"hermes-gateway{suffix(profile)}.service"


def identity(profile: str) -> dict[str, Any]:
    status = store(profile).stat()
    return {"inode": status.st_ino, "access": f"{status.st_uid}:{status.st_gid} {status.st_mode:o}"}


def starts(unit: str) -> int:
    return (RECORDS / "starts").read_text().split().count(unit)


def acknowledged() -> list[str]:
    # What follows the last newline may be half written.
    return (RECORDS / "acks").read_text().split("\n")[:-1]


def files() -> list[str]:
    kept = kept_for(HOME).parent
    return sorted(str(path.relative_to(top)) for top in (HOME, kept) for path in top.rglob("*"))
