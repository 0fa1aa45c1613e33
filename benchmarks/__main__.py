"""./dev bench: print each benchmark as a Markdown table."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from benchmarks import (
    causes,
    crashes,
    explaining,
    finding,
    fleet,
    idle,
    increments,
    jobs,
    measuring,
    memory,
    offsite,
    planned,
    recovery,
    rivals,
    salvage,
    week,
)
from benchmarks.stores import Stores
from tests.crash.rig.harness import OPERATIONS
from tests.crash.rig.moves import MOVES, MoveHarness
from tests.crash.rig.reads import GROUPS

SPEED: dict[str, Callable[..., None]] = {
    "recover": recovery.speed,
    "older-copy": recovery.with_an_older_copy,
    "downtime": recovery.downtime,
    "unattended": recovery.unattended,
    "capped": recovery.under_a_cap,
    "memory": memory.largest_process,
    "snapshots": jobs.snapshots,
    "watch": jobs.watch,
    "idle": idle.an_hour,
    "increments": increments.ticks,
    "increments-hour": increments.an_hour,
    "increments-restore": increments.restore,
    "increments-week": week.listing_and_restore,
    "find": finding.in_a_week,
    "why": explaining.against_a_probe,
    "offsite": offsite.a_day_and_a_rebuild,
    "fleet": fleet.sweep,
    "planned": planned.against_a_recovery,
}
ALL = ("salvage", "causes", "speed", "soak", "calm", "crashes")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"{', '.join(ALL)}; or of speed, {', '.join(SPEED)}")
    parser.add_argument("--seeds", type=int, default=1, help="samples of each kind of damage on each layout")
    parser.add_argument("--first-seed", type=int, default=0, help="where the ten seeds of causes begin")
    parser.add_argument("--sqlite3", metavar="PATH", help="an sqlite3 shell whose .recover works, to compare with")
    parser.add_argument("--size", type=_size, default=planned.SIZE, help="of the store for planned (default: 1GB)")
    operations = list(dict.fromkeys((*OPERATIONS, *MOVES, *GROUPS)))
    parser.add_argument("--operation", action="append", choices=operations, help="crash only this one")
    parser.add_argument("--faults", choices=("writes", "reads"), help="of the crashes, only these")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="of the failed writes, only one in N")
    arguments = parser.parse_args()
    if arguments.every < 1:
        parser.error("--every must be 1 or more.")
    wanted = arguments.only or ALL
    for name in set(wanted) - {*ALL, *SPEED}:
        parser.error(f"There is no benchmark {name!r}. See --help.")
    if arguments.sqlite3 and not rivals.can_recover(arguments.sqlite3):
        parser.error(f"{arguments.sqlite3} cannot run .recover. Name a shell that was built with sqlite_dbpage.")
    with tempfile.TemporaryDirectory() as folder:
        scratch, stores = Path(folder), Stores(Path(folder))
        if "salvage" in wanted:
            salvage.run(scratch, arguments.seeds, arguments.sqlite3)
        for number, name in enumerate(name for name in SPEED if name in wanted or "speed" in wanted):
            if not number:
                print(measuring.HEADING)
            SPEED[name](stores, *([arguments.size] if name == "planned" else []))
        held = "soak" not in wanted or crashes.run_soak(scratch)
        held &= "calm" not in wanted or crashes.run_calm(scratch)
        held &= "causes" not in wanted or causes.run(scratch, arguments.first_seed)
        for faults, known, run in (
            ("writes", OPERATIONS, partial(crashes.run, every=arguments.every)),
            ("writes", MOVES, partial(crashes.run, every=arguments.every, kind=MoveHarness)),
            ("reads", GROUPS, crashes.run_reads),
        ):
            chosen = [each for each in known if each in (arguments.operation or known)]
            if "crashes" in wanted and arguments.faults in (None, faults) and chosen:
                held &= run(scratch, chosen)
    sys.exit(not held)


def _size(text: str) -> int:
    try:
        size = quantities.size(text, "it")
    except StatedbError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if size < planned.SMALLEST:
        raise argparse.ArgumentTypeError("Give at least 10MB, with its unit.")
    return size


if __name__ == "__main__":
    main()
