"""./dev bench: print each benchmark as a Markdown table."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from benchmarks import rivals, salvage, speed


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("only", nargs="?", choices=("salvage", "speed"), help="run just this one")
    parser.add_argument("--seeds", type=int, default=1, help="samples of each kind of damage on each layout")
    parser.add_argument("--sqlite3", metavar="PATH", help="an sqlite3 shell whose .recover works, to compare with")
    arguments = parser.parse_args()
    if arguments.sqlite3 and not rivals.can_recover(arguments.sqlite3):
        parser.error(f"{arguments.sqlite3} cannot run .recover. Name a shell that was built with sqlite_dbpage.")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "speed":
            salvage.run(Path(scratch), arguments.seeds, arguments.sqlite3)
        if arguments.only != "salvage":
            speed.run(Path(scratch))


if __name__ == "__main__":
    main()
