"""The steps of Molecule's upgrade scenario on a host. Run there as root, as `python -m testbed.upgraded_host STEP`."""

from __future__ import annotations

import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

from testbed import compare
from testbed import host_state as state
from testbed.watched_host import run

# Each release, with the layout that it gives a store.
OLDER, NEWER = ("0.18.2", 19), ("0.19.0", 22)
JOBS, MEMORY = state.HOME / "cron/jobs.json", state.HOME / "memories/MEMORY.md"
JOB, NOTE = "Water the plants", "The spare key is with the neighbours.\n"


def install_the_older() -> None:
    """The image's Hermes is root's. This one is the Hermes user's, who can then upgrade it."""
    run("find", sys.prefix, "-type", "d", "-exec", "chown", state.USER, "{}", "+")
    run(sys.executable, "-m", "pip", "uninstall", "--quiet", "--yes", "hermes-agent")
    _as_hermes("-m", "pip", "install", "--no-compile", "--no-index", "-f", "/opt/wheels", f"hermes-agent=={OLDER[0]}")


def furnish() -> None:
    _as_hermes("-c", f"from cron.jobs import create_job; create_job({JOB!r}, 'every 24h')")
    MEMORY.write_text(NOTE)
    shutil.chown(MEMORY, state.USER, state.USER)


def is_older() -> None:
    assert _release() == OLDER, _release()


def is_newer() -> None:
    assert _release() == NEWER, _release()


def has_everything() -> None:
    _check("intact")
    assert [job["prompt"] for job in json.loads(JOBS.read_text())["jobs"]] == [JOB]
    assert MEMORY.read_text() == NOTE


def serves() -> None:
    _check("stores_a_turn")


def is_untouched() -> None:
    _check("untouched")
    assert not state.kept_for(state.HOME).exists()


def was_stopped_once() -> None:
    _check("restarted_once")


def _release() -> tuple[str, int]:
    with compare.private_copy(state.store("default")) as db:
        return metadata.version("hermes-agent"), db.execute("SELECT version FROM schema_version").fetchone()[0]


def _as_hermes(*arguments: str) -> None:
    run("runuser", "--user", state.USER, "--", sys.executable, *arguments, cwd="/")


def _check(name: str) -> None:
    run(sys.executable, Path(__file__).with_name("host_checks.py"), name)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
