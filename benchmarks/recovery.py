"""The time, memory and downtime of a recovery."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import baselines
from benchmarks.measuring import Cost, best, compare, megabytes, row, run, statedb
from benchmarks.stores import Stores
from testbed import incident, podman
from testbed.hermes import REPO
from tests.support.host import Host

_CAP = 512 << 20
_MAIN = (
    "from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.main import main; raise SystemExit(main())"
)


def speed(stores: Stores) -> None:
    floor, small = _against_the_floor(stores, stores.inline, 5)
    compare(f"`statedb recover`, inline, {_size(stores.inline)}", "the floor", floor.seconds, small.seconds, 1.3)
    floor, ours = _against_the_floor(stores, stores.external, 5)
    compare(f"The same, external content, {_size(stores.external)}", "the floor", floor.seconds, ours.seconds, 1.8)
    floor, large = _against_the_floor(stores, stores.tenfold, 1)
    compare(f"The same, inline, {_size(stores.tenfold)}", "a tenth of the size", small.seconds, large.seconds, 12)
    compare("The same run", "the floor", floor.seconds, large.seconds, None)
    tenth = f"a tenth of the size: {megabytes(small.peak)}"
    row("Its peak memory", tenth, megabytes(large.peak), large.peak / small.peak, "under 256 MB", large.peak < 256e6)


def downtime(stores: Stores) -> None:
    store = stores.times(11)
    with stores.home_with(store) as home, Host(home) as host:
        host.damage_unseen()
        host.start()
        began = time.perf_counter()
        played = host.play("recover")
        whole = time.perf_counter() - began
        if played.returncode:
            sys.exit(played.stdout)
        host.assert_no_commit_lost()
        offline = json.loads((host.incidents[0] / "journal.json").read_text())["offline_seconds"]
    work = f"Downtime of `recover.yml`, {_size(store)}, live writer"
    met = offline < min(10, whole / 5)
    row(work, f"the whole run: {whole:.0f} s", f"{offline:.1f} s", offline / whole, "under 10 s, and 0.2", met)
    store.unlink()


def under_a_cap(stores: Stores) -> None:
    """In a container, whose limit counts every process, and the page cache too."""
    store = stores.times(23)
    incident.damage(store)
    folder, output = store.parent, store.with_name("capped.db")
    options = [f"--memory={_CAP}", f"--memory-swap={_CAP}", f"--volume={folder}:{folder}", f"--volume={REPO}:/repo:ro"]
    start = podman.run("--rm", "--network=none", "--env=PYTHONPATH=/repo/.collections", *options)
    limits = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    if subprocess.run([*start, "sh", "-c", limits], capture_output=True, text=True).stdout.split() != [str(_CAP)]:
        sys.exit("This machine does not limit a container's memory.")
    cost = run([*start, "python3", "-c", _MAIN, "recover", "--source", store, "--output", output])
    work = f"`statedb recover`, {_size(store)}, with 512 MiB of memory"
    row(work, "", f"{cost.seconds:.0f} s", None, "complete and verified", output.exists())
    store.unlink()
    output.unlink()


def _against_the_floor(stores: Stores, sound: Path, rounds: int) -> list[Cost]:
    with stores.home_with(sound) as home:
        incident.damage(home / "state.db")
        return best(
            rounds, stores.scratch, lambda folder: baselines.rebuild(sound, folder / "new.db"), partial(_recover, home)
        )


def _recover(home: Path, folder: Path) -> Cost:
    return statedb("recover", "--source", home / "state.db", "--output", folder / "new.db")


def _size(store: Path) -> str:
    return megabytes(store.stat().st_size)
