"""./dev bench: print each benchmark as a Markdown table."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import crashes, rivals, salvage, speed
from testbed.crash.harness import OPERATIONS


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("only", nargs="?", choices=("salvage", "speed", "crashes", "soak"), help="run just this one")
    parser.add_argument("--seeds", type=int, default=1, help="samples of each kind of damage on each layout")
    parser.add_argument("--sqlite3", metavar="PATH", help="an sqlite3 shell whose .recover works, to compare with")
    parser.add_argument("--operation", action="append", choices=OPERATIONS, help="crash only this one")
    arguments = parser.parse_args()
    if arguments.sqlite3 and not rivals.can_recover(arguments.sqlite3):
        parser.error(f"{arguments.sqlite3} cannot run .recover. Name a shell that was built with sqlite_dbpage.")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "salvage"):
            salvage.run(Path(scratch), arguments.seeds, arguments.sqlite3)
        if arguments.only in (None, "speed"):
            speed.run(Path(scratch))
        held = arguments.only not in (None, "soak") or crashes.run_soak(Path(scratch))
        held &= arguments.only not in (None, "crashes") or crashes.run(Path(scratch), arguments.operation or OPERATIONS)
    sys.exit(not held)


if __name__ == "__main__":
    main()
