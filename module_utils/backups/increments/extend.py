"""Adds one increment to a chain. It reads the store by its pages, under a reader's locks, and compares their hashes."""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain as concatenate

from ...catalog import archives
from ...catalog.increments import chains, parts, replay
from ...catalog.increments.formats import FORMAT, Head, IncrementHeader
from ...catalog.past import doubts, landmarks, losses
from ...catalog.past.formats import Doubt, Landmarks, Setback
from ...catalog.past.lineage import SAME_LINE
from ...catalog.past.losses import History
from ...catalog.snapshots import manifests
from ...errors import Unreadable
from ...findings import DAMAGED, WIPED, Finding
from ...health import probe, structure
from ...hermes import search
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import capture, disk, files
from ...sqlitefile import wal
from ...sqlitefile.database import Database
from ...sqlitefile.pages import CONTENT, PageFile
from .by_hash import EDITED, Sweep
from .hashes import Hashes

# If more messages change at once, the whole table is in doubt until its next check.
_MOST_NAMED = 1000


@dataclass
class Seen:
    """What one look at the store showed."""

    at: float
    stamp: str | None
    findings: list[Finding] = field(default_factory=list)
    inode: int = 0
    definitions: str = ""
    landmarks: Landmarks = field(default_factory=lambda: Landmarks(identity=None, highest_id=None, marks=[]))
    sequences: dict[str, int] = field(default_factory=dict)
    was_swept: bool = False
    setback: Setback | None = None  # since the last point

    def follows(self, earlier: Landmarks) -> bool:
        return landmarks.relate(self.landmarks, earlier).kind == SAME_LINE

    def continues(self, head: Head) -> bool:
        """A swap, a migration or a step back in time begins a new chain."""
        is_the_same = (self.inode, self.definitions) == (head["inode"], head["definitions"])
        return is_the_same and self.follows(head["landmarks"])


@dataclass
class Addition:
    seen: Seen
    path: str | None = None  # the new increment, if any row had changed
    rows: Counter[str] = field(default_factory=Counter)
    altered: list[int] = field(default_factory=list)  # the ids of old messages that have changed
    doubts: list[Doubt] = field(default_factory=list)


OnRecord = Callable[[Addition], None]


def stamp(path: str) -> str | None:
    """Returns a text that changes with every write to the store, or None if it is too soon to rely on that."""
    facts: list[object] = []
    for suffix in CONTENT:
        status = files.status_of(path + suffix)
        if status and abs(time.time() - status.st_ctime) < files.TIME_GRAIN:
            return None
        facts.append(status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with suppress(FileNotFoundError), open(path + "-wal", "rb") as log:
        facts.append(log.read(wal.HEADER_SIZE).hex())
    return ascii(facts)


def look(
    path: str,
    history: History | None,
    asked: Sequence[Landmarks | None],
    then: Callable[[Seen, Database, Callable[[], None]], None] = lambda *_: None,
) -> Seen:
    """Checks the store's outline and its past. If both are sound, `then` reads on under the same locks."""

    def read(pause: Callable[[], None]) -> Seen:
        seen = Seen(parts.now(), stamp(path))
        try:
            pages = capture.open_live(path)
        except Unreadable as error:
            seen.findings.append(probe.unreadable(error, path))
            return seen
        with pages:
            seen.at, database = parts.now(), Database(pages)
            seen.findings += [each for each in structure.outline(database) if each["verdict"] in (DAMAGED, WIPED)]
            seen.landmarks = sampled = landmarks.look(database, [history, *asked])
            wiped, _, seen.setback = losses.judge(sampled, history, seen.findings)
            seen.findings += wiped
            seen.inode, seen.definitions = os.stat(path).st_ino, definitions(database)
            seen.sequences = database.counters() or {}
            if not seen.findings:
                then(seen, database, pause)
            seen.findings[:0] = structure.unreadable(sum(pages.unread.values()))
        return seen

    return capture.yielding(path, read)


def extend(chain: chains.Chain, path: str, history: History | None, on_record: OnRecord, *, insist: bool) -> Addition:
    """The chain's hashes must be those of its last increment. The order of the writes lets a crash cost only those.
    `on_record` is called before anything is published. With `insist`, even an empty increment is."""
    assert chain.head
    root, hashes, head, last = os.path.dirname(chain.folder), chain.path(chains.HASHES), chain.head, _last_header(chain)
    disk.require(root, 0, "an increment")
    head = {**head, "generation": files.generation(path)}
    with disk.scratch(root) as scratch, closing(Hashes(hashes, os.path.join(scratch, "seen.db"))) as known:
        sweep, checksums = Sweep(known, scratch, last and last["sequences"], last.get("held", ()) if last else ()), {}

        def sweep_if_it_fits(seen: Seen, database: Database, pause: Callable[[], None]) -> None:
            if seen.continues(head):
                sweep.run(database, pause)
                seen.findings += structure.of_faults(sweep.faults, database.schema)
                suspect = [each for each, how in sweep.alterations().items() if how != EDITED]
                checksums.update(doubts.checksums(database, suspect[: _MOST_NAMED + 1]))
                # Rows that were saved beside damage may not fit the others, so a mended store needs a new chain.
                seen.was_swept = bool(sweep.faults or not sweep.held)

        done = Addition(look(path, history, [head["landmarks"]], sweep_if_it_fits))
        if not done.seen.was_swept:
            return done
        header, draft = _header(chain, done.seen, sweep, last), os.path.join(scratch, "increment.gz")
        parts.write(draft, concatenate([parts.header_line(header)], sweep.lines(done.rows)))
        done.altered = list(sweep.alterations())
        done.doubts = _doubts(sweep.alterations(), checksums, head["last"], header["since"])
        zeroed = sorted(sweep.zeroed - sweep.held)
        done.doubts += [doubts.new(doubts.CONTRADICTED, name, head["last"], header["since"]) for name in zeroed]
        on_record(done)
        is_as_before = last and (last["sequences"], last.get("held")) == (header["sequences"], header.get("held"))
        if done.rows or not (sweep.held or (is_as_before and not insist)):
            done.path = parts.publish(draft, chain.folder, header["number"], header["number"], done.seen.at)
        sweep.adopt()
    new: Head = {**head, "swept_at": done.seen.at, "stamp": None, "hashes_sha256": files.sha256(hashes)}
    if done.path:
        new["last"] = header["number"]
    if MESSAGES not in sweep.held:
        new["landmarks"] = landmarks.kept(done.seen.landmarks, head["landmarks"])
    if not sweep.held:
        new["certain_until"] = done.seen.at
    if not done.seen.findings and sweep.is_one_commit:
        new["stamp"] = done.seen.stamp
    chain.save(new)
    return done


def hash_all(snapshot: str, folder: str | None, scratch: str) -> tuple[str, str]:
    """Hashes the rows of a snapshot, with the increments in a chain's `folder` if one is given. Returns the new file
    of hashes, and a digest of the snapshot's definitions. It runs under Hermes' interpreter."""
    path, _ = archives.fetch(snapshot, scratch)
    with PageFile(path) as pages:
        database = Database(pages)
        # SQLite cannot edit a tree that is sorted by a collation that it lacks. A lean snapshot has no such tree.
        digest = "" if database.schema.extensions else definitions(database)
    if folder:
        replay.all_onto(path, chains.Chain(folder))
    hashed = os.path.join(scratch, chains.HASHES)
    files.remove(hashed)
    with closing(Hashes(hashed, os.path.join(scratch, "seen.db"))) as known, PageFile(path) as pages:
        sweep = Sweep(known, scratch, keep_edits=False)
        sweep.run(Database(pages))
        if sweep.faults:
            raise replay.BrokenChain(folder or snapshot, "its snapshot has damaged pages")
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


def _header(chain: chains.Chain, seen: Seen, sweep: Sweep, last: IncrementHeader | None) -> IncrementHeader:
    assert chain.head and chain.manifest
    since = chain.head["certain_until"] or manifests.taken_at(chain.manifest)
    is_counted = sweep.is_one_commit or not sweep.held
    header: IncrementHeader = {
        "format": FORMAT,
        "number": chain.head["last"] + 1,
        "taken_at": seen.at,
        "since": since,
        "snapshot": chain.head["snapshot_sha256"][:16],
        "counts": {
            name: sweep.counts[name]
            for name in (SESSIONS, MESSAGES)
            if is_counted and name in sweep.counts.keys() - sweep.held
        },
        "sequences": {name: value for name, value in seen.sequences.items() if name not in sweep.held},
        "state": parts.DAMAGED if sweep.held else parts.EXACT if sweep.is_one_commit else parts.MIXED,
    }
    if sweep.held:
        before = last.get("held", {}) if last else {}
        header["held"] = {
            name: before.get(name, last["taken_at"] if last and before else since) for name in sorted(sweep.held)
        }
    return header


def _doubts(alterations: dict[int, str], checksums: dict[str, str], after: int, since: float) -> list[Doubt]:
    if len(checksums) > _MOST_NAMED:
        return [doubts.new(doubts.CONTRADICTED, MESSAGES, after, since)]
    kinds = {
        kind: {key: checksums[key] for key in checksums if alterations.get(int(key)) == kind}
        for kind in doubts.ABOUT_MESSAGES
    }
    return [doubts.new(kind, MESSAGES, after, since, rows) for kind, rows in kinds.items() if rows]


def _last_header(chain: chains.Chain) -> IncrementHeader | None:
    newest = sorted(parts.in_folder(chain.folder), key=lambda part: (part.last, part.first))[-1:]
    headers = [header for part in newest for header, _ in part.increments()]
    return headers[-1] if headers else None
