"""Writes the files of a chain again, under the same numbers and times."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from ...catalog import known
from ...catalog.increments import parts, replay
from ...catalog.increments.parts import ChainFile
from ...errors import StatedbError
from ...hermes.tables import MESSAGES, META
from ...host import files
from ...host.rewrites import Rewrite
from ...sqlitefile.schema import quote
from ...text import counted
from ...writer import apply
from ...writer.connection import connect
from .sieve import IncrementSieve
from .task import Task

_CHANGE_OF_A_MESSAGE = f'["patch","{MESSAGES}"'.encode()


class NewChain(NamedTuple):
    is_changed: bool
    whole: list[ChainFile]  # the drafts, up to the first gap
    counts: dict[str, int]  # the rows that those lead to


def intact(found: Sequence[ChainFile], task: Task) -> list[ChainFile]:
    problems = {each: each.problem() for each in found}
    for part, problem in problems.items():
        if problem:
            task.missed(part.path, problem)
    return [each for each in found if not problems[each]]


def may_name_them(found: Sequence[ChainFile], task: Task) -> bool:
    """If the snapshot has nothing of theirs, a row can become theirs only by a line with the id."""
    return any(task.is_in_line(line) for part in found for line in part.lines())


def without_a_snapshot(folder: str, found: Sequence[ChainFile], task: Task) -> None:
    is_open = any(line.startswith(_CHANGE_OF_A_MESSAGE) for part in found for line in part.lines())
    if is_open or may_name_them(found, task):
        task.missed(folder, "its snapshot is missing or spoiled, so the rows of its increments cannot be told apart")
    else:
        task.done(folder, is_changed=False)


def sift(copy: str, found: Sequence[ChainFile], follows: str | None, task: Task, rewrite: Rewrite) -> NewChain:
    """`copy` is the old snapshot, unpacked, and is used up. `found` are the intact files, in order."""
    whole: list[ChainFile] = []
    reached = 0
    with apply.editing(copy) as target:
        sieve = IncrementSieve(target, task)
        counts = sieve.counts()
        is_unbroken = True
        for part in found:
            rewrite.remove(part.path)
            if part.last <= reached:  # a fold was interrupted, and its new file has the same increments
                sieve.changes += may_name_them([part], task)
                continue
            if is_unbroken and part.first != reached + 1:
                is_unbroken, counts = False, sieve.counts()
            draft, reached = rewrite.draft(), part.last
            parts.write(draft, (line for each in part.increments() for line in sieve.lines(*each, follows)))
            rewrite.put(draft, parts.name_for(draft, os.path.dirname(part.path), *part[:3]), like=part.path)
            if sum(1 for _ in part._replace(path=draft).increments()) != part.last - part.first + 1:
                raise _misread()
            if is_unbroken:
                whole.append(part._replace(path=draft))
        if is_unbroken:
            counts = sieve.counts()
    files.remove(copy)
    if sieve.unknown:
        changes = counted(sieve.unknown, "changes")
        reason = f"it has {changes} to messages that were in its missing increments, and these may be theirs"
        task.missed(os.path.dirname(found[-1].path), reason)
    return NewChain(bool(sieve.changes or follows), whole, counts)


def read_back(copy: str, follows: str, new: NewChain) -> None:
    """Applies the drafts as a restore would. `copy` is the new snapshot, unpacked, and is used up."""
    applied = replay.onto(copy, follows, new.whole, None, known.nothing())
    # A replay leaves its own notes in the settings, and repairs the tables that a damaged store held back.
    is_exact = all(each["state"] != parts.DAMAGED for each in applied)
    with closing(connect(copy)) as connection:
        for name, count in new.counts.items() if is_exact else ():
            if name != META and connection.execute(f"SELECT count(*) FROM {quote(name)}").fetchone()[0] != count:
                raise _misread()
    files.remove(copy)


def _misread() -> StatedbError:
    return StatedbError("Its new increments do not read back as they should, so the old ones stay.", code="bad_write")
