"""A copy of a store that is about to be damaged, and the knowledge of which rows the damage spares."""

from __future__ import annotations

import io
import random
import shutil
import sqlite3
from contextlib import closing
from functools import cached_property
from pathlib import Path

from testbed import pages
from testbed.history import History


class Scene:
    """Damage changes `image` or the files; `truth` stays what the store held at its last commit."""

    def __init__(self, history: History, folder: Path, seed: int) -> None:
        self.history, self.rng = history, random.Random(seed)
        self.store, self.truth = folder / "state.db", history.newest
        self.pristine = history.newest.read_bytes()
        self.image = bytearray(self.pristine)
        self.page_size = int.from_bytes(self.pristine[16:18], "big")
        self.page_size = 65536 if self.page_size == 1 else self.page_size
        self.moved: dict[int, int] = {}  # pages that are whole, in another place
        self.written = False  # the damage has made the files itself; `image` only says what survives
        self._trees: dict[str, pages.Tree] = {}

    @cached_property
    def roots(self) -> dict[str, int]:
        with closing(sqlite3.connect(f"{self.history.newest.as_uri()}?immutable=1", uri=True)) as db:
            return {"sqlite_schema": 1, **dict(db.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage"))}

    @cached_property
    def free(self) -> tuple[list[int], list[int]]:
        return pages.free_pages(io.BytesIO(self.pristine), self.page_size)

    @cached_property
    def older_image(self) -> bytes:
        return self.history.older.read_bytes()

    def tree(self, name: str) -> pages.Tree:
        if name not in self._trees:
            self._trees[name] = pages.read_tree(io.BytesIO(self.pristine), self.page_size, self.roots[name])
        return self._trees[name]

    def page(self, number: int, image: bytes | bytearray | None = None) -> bytes:
        image = self.pristine if image is None else image
        return bytes(image[(number - 1) * self.page_size : number * self.page_size])

    def put(self, number: int, data: bytes, offset: int = 0) -> None:
        start = (number - 1) * self.page_size + offset
        self.image[start : start + len(data)] = data

    def some(self, numbers: list[int], most: int = 3) -> list[int]:
        return self.rng.sample(numbers, self.rng.randint(1, min(most, len(numbers))))

    def sql(self, script: str, *, is_truth: bool = False) -> None:
        """Damage through SQLite. `is_truth`: these rows are what the store is meant to hold."""
        self.save()
        with closing(sqlite3.connect(self.store, isolation_level=None)) as db:
            db.executescript(script)
        if is_truth:
            self.truth = Path(shutil.copy(self.store, self.store.with_name("truth.db")))

    def save(self) -> None:
        if not self.written:
            self.store.write_bytes(self.image)
        self.written = True

    def survives(self, table: str, rowid: int) -> bool:
        """Whether every byte of the row is still in the file, and still linked from its cell."""
        if self.image == self.pristine or rowid not in self.tree(table).rows:
            return True
        (leaf, start, end), *overflow = self.tree(table).rows[rowid]
        cell = self.page(self.moved.get(leaf, leaf), self.image)[start:end] == self.page(leaf)[start:end]
        return cell and all(self.page(page, self.image)[a:b] == self.page(page)[a:b] for page, a, b in overflow)
