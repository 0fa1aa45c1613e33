"""Small things that tests do to stores."""

import hashlib
import io
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.request import SalvageRequest

from testbed import history, pages
from testbed.hermes import hermes_python

STATEDB = Path(sys.executable).with_name("statedb")


def short_history(built_once, layout):
    return history.History(built_once(f"short-{layout}", partial(history.build, **history.SHORT[layout])))


def query(path, statement, *arguments):
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(statement, arguments).fetchall()


def column(path, statement, *arguments):
    return [row[0] for row in query(path, statement, *arguments)]


def run_sql(path, script):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(script)


def tree(path, name):
    """Of a sound, closed store."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
    return pages.read_tree(io.BytesIO(path.read_bytes()), page_size(path), root)


def page_size(path):
    with open(path, "rb") as file:
        size = int.from_bytes(file.read(18)[16:], "big")
    return 65536 if size == 1 else size


def destroy(path, numbers):
    size = page_size(path)
    with open(path, "r+b") as file:
        for number in numbers:
            file.seek((number - 1) * size)
            file.write(b"\xff" * size)


def rows_on(tree, page):
    return sorted(rowid for rowid, extents in tree.rows.items() if extents[0][0] == page)


def indexes_of(path, table):
    return column(path, "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = ?", table)


def digests(folder):
    """Every file under a folder."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }


def salvage(*sources, found=(), with_hermes=False):
    """The new store and its report. In this process, which is quick, unless Hermes is needed."""
    folder = sources[0].parent
    output = folder / f"output-{len(os.listdir(folder))}.db"
    if with_hermes:
        report = SalvageRequest(list(map(str, sources)), str(output), Wanted(python=str(hermes_python()))).recover(
            allow_partial=True
        )
    else:
        report = recover.recover(list(map(str, sources)), list(map(str, found)), str(output), True)
    assert report["verified"], report["problems"]
    assert report == json.loads(Path(f"{output}.recovery.json").read_text())
    return output, report


def statedb(*arguments, **options):
    command = [STATEDB, *map(str, arguments), "--hermes-python", hermes_python()]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
