"""The hashes and definitions with which the next increment compares the store."""

from __future__ import annotations

import hashlib
import os
from contextlib import closing

from ...catalog import archives
from ...catalog.increments import chains, replay
from ...catalog.increments.chains import Chain
from ...catalog.increments.replay import BrokenChain
from ...hermes import search
from ...host import files
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from .by_hash import Sweep
from .hashes import Hashes


def hash_all(snapshot: str, folder: str | None, scratch: str) -> tuple[str, str]:
    """Hashes the rows of a snapshot, with the increments in a chain's `folder` if one is given. Returns the new file
    of hashes, and a digest of the snapshot's definitions. It runs under Hermes' interpreter."""
    path, _ = archives.fetch(snapshot, scratch)
    with PageFile(path) as pages:
        database = Database(pages)
        # SQLite cannot edit a tree that is sorted by a collation that it lacks. A lean snapshot has no such tree.
        digest = "" if database.schema.extensions else definitions(database)
    if folder:
        replay.all_onto(path, Chain(folder))
    hashed = os.path.join(scratch, chains.HASHES)
    files.remove(hashed)
    with closing(Hashes(hashed, os.path.join(scratch, "seen.db"))) as known, PageFile(path) as pages:
        sweep = Sweep(known, scratch, keep_edits=False)
        sweep.run(Database(pages))
        if sweep.faults:
            raise BrokenChain(folder or snapshot, "its snapshot has damaged pages")
        sweep.adopt()
    files.remove(path)
    return hashed, digest


def definitions(database: Database) -> str:
    """Returns two digests: of the definitions that a lean snapshot has too, and of those of search."""
    schema = database.schema
    entries = sorted(
        (each.name, each.sql or "") for each in schema.entries.values() if not each.name.startswith("sqlite_")
    )
    groups = (
        [each for each in entries if search.is_search(each[0], schema) == of_search] for of_search in (False, True)
    )
    return " ".join(hashlib.sha256(ascii(each).encode()).hexdigest()[:16] for each in groups)
