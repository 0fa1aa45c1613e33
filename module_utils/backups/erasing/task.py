"""What is to be erased from some files, and how that went."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, TypedDict

from ...errors import Busy, NoSpace, StatedbError, explain
from ...host import files
from ...next_step import Step, step, words
from ...writer.apply import NotApplicable

_FAULTS = (StatedbError, OSError, sqlite3.Error, NotApplicable, EOFError, zlib.error, ValueError)
_PASSING = (NoSpace.code, Busy.code, "permission_denied")


class Unreached(TypedDict):
    path: str
    reason: str
    step: str


class Swept(TypedDict):
    rewritten: list[str]
    removed: list[str]  # only scratch files and drafts
    clean: int
    not_reached: list[Unreached]


class Beginning(NamedTuple):
    at: float
    message_id: int


class Task:
    """One task goes through all the files, and learns from each."""

    def __init__(self, ids: Iterable[str], *, dry_run: bool) -> None:
        self.ids, self.dry_run = sorted(set(ids)), dry_run
        self.swept = Swept(rewritten=[], removed=[], clean=0, not_reached=[])
        self.beginnings: dict[str, Beginning] = {}  # of the conversations that have been met
        self.met: set[str] = set()

    def done(self, path: str, *, is_changed: bool) -> None:
        if is_changed:
            self.swept["rewritten"].append(path)
        else:
            self.swept["clean"] += not any(each["path"] == path for each in self.swept["not_reached"])

    def missed(self, path: str, reason: str, remedy: Step | None = None) -> None:
        remedy = remedy or step("If you can do without it, remove {}, and run this again.", path)
        self.swept["not_reached"].append(Unreached(path=path, reason=reason.rstrip("."), step=words([remedy])))

    @contextmanager
    def trying(self, path: str) -> Iterator[None]:
        """One file's fault must not keep the conversation in all the others."""
        try:
            yield
        except _FAULTS as error:
            if isinstance(error, (StatedbError, OSError)) or explain(error).code == NoSpace.code:
                failure = explain(error)
                self.missed(path, failure.cause, step("Then run this again.") if failure.code in _PASSING else None)
            else:  # its words could quote a conversation
                self.missed(path, f"it is damaged ({type(error).__name__})")

    def is_in_line(self, line: bytes) -> bool:
        """Whether a line of an increment may name one of them: as a value, or within a value's own JSON."""
        return any(each in line for each in self._in_json)

    def is_in_file(self, path: str) -> bool:
        marks = [each.encode(encoding) for each in self.ids for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
        return files.contains(path, marks)

    @cached_property
    def _in_json(self) -> list[bytes]:
        texts = [json.dumps(each, ensure_ascii=False)[1:-1] for each in self.ids]
        marks = [text + end for text in texts for end in '"\\'] + [each.encode().hex() for each in self.ids]
        return [each.encode() for each in marks]
