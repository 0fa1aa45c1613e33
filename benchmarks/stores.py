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
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
            db.execute("ATTACH ? AS seed", (str(self.inline),))
            for copy in range(1, count):
                renamed = {name: f"{name} || '-{copy}'" for name in ("id", "session_id", "parent_session_id", "title")}
                for table, values in (("sessions", renamed), ("messages", {**renamed, "id": "NULL"})):
                    columns = [values.get(name, name) for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
                    db.execute(f"INSERT INTO main.{table} SELECT {', '.join(columns)} FROM seed.{table}")
            db.execute("PRAGMA main.journal_mode = WAL")
        return path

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
