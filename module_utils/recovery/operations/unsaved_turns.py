"""Finds the turns that Hermes set aside and the store lacks, and has Hermes' own code store them."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ...hermes import selftest, tables, transcripts
from ...hermes.transcripts import Pending, Progress, Transcript, Turn
from ...host import capture, disk
from ...sqlite_errors import quotes_a_value
from ...writer.connection import connect
from .request import ImportedTurns

_SAME_TIME = 0.001
_LONGEST_QUEUE = 600
# Hermes stores content that is no text, such as a list of parts, as JSON after this mark.
_JSON_CONTENT = "\0json:"


def count(path: str, folder: str, done: Mapping[str, Progress]) -> int:
    """`path` is a store that we built, and `folder` its Hermes home."""
    with closing(connect(path)) as connection:
        return sum(len(turns) for _, turns in _lacking(connection, folder, done))


def count_for_live(path: str, folder: str, done: Mapping[str, Progress]) -> int:
    if not any(transcripts.read(folder, done)):
        return 0
    with disk.scratch(disk.work_folder(path)) as scratch:
        disk.require(scratch, disk.database_size(path), "a look at the unsaved turns")
        capture.capture(path, os.path.join(scratch, "copy.db"), insist=True)
        return count(os.path.join(scratch, "copy.db"), folder, done)


def bring_in(path: str, folder: str, done: Mapping[str, Progress]) -> ImportedTurns:
    """Runs under Hermes' interpreter, while Hermes is stopped. If it is interrupted, the next call finds the rest."""
    with closing(connect(path)) as connection:
        lacking = list(_lacking(connection, folder, done))
    result: ImportedTurns = {"count": 0, "progress": {}, "problem": None}
    with closing(importlib.import_module(selftest.HERMES_MODULE).SessionDB(Path(path))) as store:
        # Each release takes more of a turn's fields than the one before.
        accepted = inspect.signature(store.append_message).parameters.keys() - {"session_id"}
        for transcript, turns in lacking:
            try:
                if turns and not store.get_session(transcript.session):
                    store.create_session(transcript.session, tables.stand_ins(tables.SESSIONS, {}, 0)["source"])
                for turn in turns:
                    fields = {**turn.fields, "timestamp": turn.at, "platform_message_id": turn.platform_id}
                    known = {name: fields[name] for name in accepted & fields.keys()}
                    store.append_message(transcript.session, **known)
                    result["count"] += 1
            except Exception as error:
                is_safe = isinstance(error, sqlite3.Error) and not quotes_a_value(error)
                cause = str(error) if is_safe else type(error).__name__
                result["problem"] = f"Hermes could not store a turn of {transcript.session!r} ({cause})"
            else:
                result["progress"][transcript.session] = transcript.progress
    return result


def _lacking(
    connection: sqlite3.Connection, folder: str, done: Mapping[str, Progress]
) -> Iterator[tuple[Transcript, list[Turn]]]:
    pending = transcripts.pending(folder)
    for transcript in transcripts.read(folder, done):
        stored = _rows(connection, f"{tables.MESSAGES} WHERE session_id = ? ORDER BY id", transcript.session)
        turns = _not_among(transcript.turns, [transcripts.turn_of(_decoded(row)) for row in stored])
        key = next(_rows(connection, f"{tables.SESSIONS} WHERE id = ?", transcript.session), {}).get("session_key")
        for waiting in list(pending):
            twins = [at for at, turn in enumerate(turns) if _will_be_replayed(turn, waiting, transcript.session, key)]
            if twins:
                del turns[twins[-1]]  # if a text was said twice, the one that is still waiting is the later
                pending.remove(waiting)
        yield transcript, [each for each in turns if each.offset >= transcript.dealt_with]


def _rows(connection: sqlite3.Connection, source: str, session: str) -> Iterator[dict[str, Any]]:
    """A row's columns differ from one Hermes to the next."""
    rows = connection.execute(f"SELECT * FROM {source}", (session.encode(errors="replace").decode(),))
    names = [column[0] for column in rows.description]
    return (dict(zip(names, row)) for row in rows)


def _will_be_replayed(turn: Turn, waiting: Pending, session: str, routing_key: object) -> bool:
    if not _may_be_the_same(turn, waiting.turn):
        return False
    if waiting.session or routing_key:
        return waiting.session == session if waiting.session else waiting.routing_key == routing_key
    return not (turn.at and waiting.queued_at) or abs(turn.at - waiting.queued_at) < _LONGEST_QUEUE


def _decoded(message: dict[str, Any]) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        message["tool_calls"] = json.loads(message["tool_calls"])
    if isinstance(message["content"], str) and message["content"].startswith(_JSON_CONTENT):
        with suppress(ValueError):
            message["content"] = json.loads(message["content"].removeprefix(_JSON_CONTENT))
    return message


def _not_among(turns: list[Turn], stored: list[Turn]) -> list[Turn]:
    """A turn is in the store if a message has its id, or its text and its time. A time may be missing or differ, so it
    is also there if its place in the conversation fits. Its text alone proves nothing: people repeat themselves."""
    ids = {(each.fields["role"], each.platform_id) for each in stored if each.platform_id}
    by_text: dict[str, list[Turn]] = {}
    for each in stored:
        by_text.setdefault(each.said, []).append(each)
    there = {
        at
        for at, turn in enumerate(turns)
        if (turn.fields["role"], turn.platform_id) in ids
        or any(turn.at and each.at and _may_be_the_same(turn, each) for each in by_text.get(turn.said, ()))
    }
    # From the end, so that of equal stretches the one that was stored last is taken.
    unsaved_texts, stored_texts = ([each.said for each in reversed(side)] for side in (turns, stored))
    for ours, theirs, size in SequenceMatcher(None, unsaved_texts, stored_texts, autojunk=False).get_matching_blocks():
        begins_both = (ours + size, theirs + size) == (len(turns), len(stored))
        for at in range(len(turns) - ours - size, len(turns) - ours):
            is_undated = turns[at].at is None and (size > 1 or not theirs or begins_both)
            if is_undated or turns[at].is_of_a_whole_transcript or (begins_both and size > 1):
                there.add(at)
    # Of a whole transcript, only turns after the store's last can be unsaved. The others were deleted or rewritten.
    last = max((at for at in there if turns[at].said == stored[-1].said), default=len(turns))
    there.update(at for at, turn in enumerate(turns) if turn.is_of_a_whole_transcript and at < last)
    return [turn for at, turn in enumerate(turns) if at not in there]


def _may_be_the_same(one: Turn, other: Turn) -> bool:
    if one.platform_id and other.platform_id:
        return (one.fields["role"], one.platform_id) == (other.fields.get("role"), other.platform_id)
    return one.said == other.said and (not (one.at and other.at) or abs(one.at - other.at) < _SAME_TIME)
