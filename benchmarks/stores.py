"""The stores that the speed benchmarks share, each made when it is first needed."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from testbed import external_layout, incident
from testbed.hermes import fill

_INLINE_BYTES = 99_000_000


class Stores:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    @cached_property
    def inline(self) -> Path:
        fill(self.scratch / "seed", sessions=incident.SESSIONS, messages=incident.MESSAGES)
        return self.scratch / "seed" / "state.db"

    @cached_property
    def external(self) -> Path:
        path = Path(shutil.copy(self.inline, self.scratch / "external.db"))
        external_layout.convert(path)
        return path

    @cached_property
    def tenfold(self) -> Path:
        return self.times(10)

    def times(self, count: int) -> Path:
        """Every conversation so many times, through Hermes' own triggers."""
        path = Path(shutil.copy(self.inline, self.scratch / f"times-{count}.db"))
        self._repeat(path, count, at_once=True)
        return path

    def one_by_one(self, count: int) -> Path:
        """Like `times`, but each message is a commit of its own, as Hermes writes them. The pages of the tables and of
        search then lie among each other, and search has many segments to merge."""
        path = Path(shutil.copy(self.inline, self.scratch / f"one-by-one-{count}.db"))
        self._repeat(path, count, at_once=False)
        return path

    def _repeat(self, path: Path, count: int, *, at_once: bool) -> None:
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
            db.execute("PRAGMA main.locking_mode = EXCLUSIVE")
            db.execute("ATTACH ? AS seed", (str(self.inline),))
            every_row = [(0, 2**62)]
            messages = every_row if at_once else db.execute("SELECT id, id FROM seed.messages").fetchall()
            for copy in range(1, count):
                renamed = {name: f"{name} || '-{copy}'" for name in ("id", "session_id", "parent_session_id", "title")}
                for table, values, spans in (
                    ("sessions", renamed, every_row),
                    ("messages", {**renamed, "id": "NULL"}, messages),
                ):
                    columns = [values.get(name, name) for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
                    rows = f"SELECT {', '.join(columns)} FROM seed.{table} WHERE rowid BETWEEN ? AND ?"
                    db.executemany(f"INSERT INTO main.{table} {rows}", spans)
            db.execute("PRAGMA main.journal_mode = WAL")

    def of_size(self, size: int) -> Path:
        """A store of about so many bytes, which the caller may change."""
        if size >= _INLINE_BYTES:
            return self.times(round(size / _INLINE_BYTES))
        share, home = size / _INLINE_BYTES, self.scratch / f"of-{size}"
        fill(home, sessions=round(incident.SESSIONS * share), messages=round(incident.MESSAGES * share))
        return home / "state.db"

    @contextmanager
    def home_with(self, store: Path) -> Iterator[Path]:
        folder = self.scratch / "host"
        (folder / "home").mkdir(parents=True)
        try:
            yield Path(shutil.copy(store, folder / "home" / "state.db")).parent
        finally:
            shutil.rmtree(folder)
