"""The time, memory and downtime of a recovery."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import baselines
from benchmarks.measuring import Cost, compare, medians, megabytes, row, run, statedb
from benchmarks.stores import Stores
from testbed import incident, podman
from testbed.hermes import REPO
from tests.support.host import Host, wait_for

_CAP = 512 << 20
_MAIN = (
    "from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.main import main; raise SystemExit(main())"
)


def speed(stores: Stores) -> None:
    floor, small = _against_the_floor(stores, stores.inline, 5)
    compare(f"`statedb recover`, inline, {_size(stores.inline)}", "the floor", floor.seconds, small.seconds, 1.3)
    floor, ours = _against_the_floor(stores, stores.external, 5)
    compare(f"The same, external content, {_size(stores.external)}", "the floor", floor.seconds, ours.seconds, 1.8)
    floor, large = _against_the_floor(stores, stores.tenfold, 3)
    compare(f"The same, inline, {_size(stores.tenfold)}", "a tenth of the size", small.seconds, large.seconds, 12)
    compare("The same run", "the floor", floor.seconds, large.seconds, None)
    tenth = f"a tenth of the size: {megabytes(small.peak)}"
    row("Its peak memory", tenth, megabytes(large.peak), large.peak / small.peak, "under 256 MB", large.peak < 256e6)


def with_an_older_copy(stores: Stores) -> None:
    home = stores.scratch / "with-older"
    incident.build(home)
    store, (older,) = home / "state.db", home.glob("state.db.malformed-backup-*")
    floor, ours = _against_the_floor(stores, store, 5, "--source", older)
    work = f"`statedb recover`, inline, {_size(store)}, with an older copy named"
    compare(work, "the floor", floor.seconds, ours.seconds, 1.3)


def downtime(stores: Stores) -> None:
    store = stores.one_by_one(11)
    floor, command = _against_the_floor(stores, store, 3)
    whole, offline = _under_a_writer(stores, store)
    compare(f"Offline in `recover.yml`, {_size(store)}, live writer", "the floor", floor.seconds, offline, 0.05)
    merged = _under_a_writer(stores, store, "--optimize")[1]
    compare("The same, if Hermes merges its search indexes last", "the floor", floor.seconds, merged, 0.05)
    compare("All of the first, without the settling time", "`statedb recover`", command.seconds, whole, 1.6)
    store.unlink()
    store = stores.one_by_one(33)
    compare(f"Offline, {_size(store)}", "a third of the size", offline, _under_a_writer(stores, store)[1], 2)
    store.unlink()


def _under_a_writer(stores: Stores, store: Path, *options: str) -> list[float]:
    """Returns the medians of the playbook's time without the settling, and of how much of it Hermes was offline."""
    return list(map(median, zip(*(_once_under_a_writer(stores, store, options) for _ in range(3)))))


def _once_under_a_writer(stores: Stores, store: Path, options: tuple[str, ...]) -> tuple[float, float]:
    with stores.home_with(store) as home, Host(home, "--abruptly", *options) as host:
        host.damage_unseen()
        host.start()
        os.sync()
        began = time.perf_counter()
        played = host.play("recover", statedb_settle_seconds=0)
        whole = time.perf_counter() - began
        if played.returncode:
            sys.exit(played.stdout)
        host.assert_no_commit_lost()
        return whole, json.loads((host.incidents[0] / "journal.json").read_text())["offline_seconds"]


def unattended(stores: Stores) -> None:
    """The benchmark stands in for cron, and starts the jobs when the next minute begins."""
    with stores.home_with(stores.inline) as home, Host(home) as host:
        variables = {"statedb_scheduler": "none", "statedb_watchdog_dir": str(host.outside / "jobs")}
        played = host.play("watchdogs", statedb_heal="lossless", **variables)
        if played.returncode:
            sys.exit(played.stdout)
        (program,) = host.outside.glob("jobs/*/statedb.pyz")
        run([sys.executable, program, "run"])
        incident.damage(host.store)
        host.start(commits=False)
        time.sleep(60 - time.time() % 60)
        began, commits = time.perf_counter(), len(host.acked)
        jobs = subprocess.Popen([sys.executable, program, "run", "--due"])
        wait_for(lambda: len(host.acked) > commits, 600)
        seconds = 60 + time.perf_counter() - began
        if jobs.wait() or len(host.pids) != 2:
            sys.exit("The writer stores again, but not because it was healed.")
    work = f"From damage to Hermes storing again, unattended, {_size(stores.inline)}"
    row(work, "the longest wait for a job: 60 s", f"{seconds:.0f} s", seconds / 60, "under 3 minutes", seconds < 180)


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


def _against_the_floor(stores: Stores, sound: Path, rounds: int, *more: str | Path) -> list[Cost]:
    with stores.home_with(sound) as home:
        incident.damage(home / "state.db")
        return medians(
            rounds,
            stores.scratch,
            lambda folder: baselines.rebuild(sound, folder / "new.db"),
            partial(_recover, home, more),
        )


def _recover(home: Path, more: tuple[str | Path, ...], folder: Path) -> Cost:
    return statedb("recover", "--source", home / "state.db", *more, "--output", folder / "new.db")


def _size(store: Path) -> str:
    return megabytes(store.stat().st_size)
