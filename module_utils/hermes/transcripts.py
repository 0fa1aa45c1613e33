"""Reads the turns that Hermes set aside when it could not store them. Their files are never changed.

A file sessions/ID.jsonl has one turn a line. Each failed write appends all the unsaved turns again. Older releases kept
whole conversations under the same name. Hermes replays most of pending_messages/ by itself at its next start.
"""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..host import files
from ..sqlitefile.pages import open_regular
from ..sqlitefile.record import Named
from .tables import is_plausible_time

# How much of a file an import has dealt with: a number of bytes, and their checksum.
Progress = tuple[int, str]

_TRANSCRIPTS, _PENDING = "sessions", "pending_messages"
_ROLES = ("user", "assistant", "tool", "system")
_NEVER_REPLAYED = "shutdown-with-unpersisted-agent-history"


class Turn(NamedTuple):
    said: str  # who said what, in a form that can be compared
    at: float | None
    platform_id: str | None
    fields: Named  # whichever columns of a message this Hermes release has
    offset: int  # in its file

    @property
    def is_of_a_whole_transcript(self) -> bool:
        """Older releases wrote the time as text, and not the time that they stored."""
        return isinstance(self.fields.get("timestamp"), str)


class Transcript(NamedTuple):
    session: str
    turns: list[Turn]  # without the repeats
    dealt_with: int  # the turns before this offset
    progress: Progress


class Pending(NamedTuple):
    turn: Turn
    session: str | None
    routing_key: str | None  # how Hermes finds the session, if the file does not name it
    queued_at: float | None


def said(role: object, content: object, tool_call_id: object, tool_calls: object) -> str:
    return json.dumps([role, content or "", tool_call_id or None, tool_calls or None], sort_keys=True, default=repr)


def turn_of(fields: Named, offset: int = 0) -> Turn:
    at, platform_id = fields.get("timestamp"), fields.get("platform_message_id") or fields.get("message_id")
    if isinstance(at, str):
        with suppress(ValueError, OverflowError):
            at = datetime.fromisoformat(at.replace("Z", "+00:00")).timestamp()
    words = said(*(fields.get(name) for name in ("role", "content", "tool_call_id", "tool_calls")))
    when = at if isinstance(at, (int, float)) and is_plausible_time(at) else None
    return Turn(words, when, str(platform_id) if platform_id else None, fields, offset)


def read(folder: str, done: Mapping[str, Progress]) -> Iterator[Transcript]:
    """Yields the transcripts that have lines beyond those that are `done`."""
    for path in _listed(folder, _TRANSCRIPTS, "[!.]*.jsonl"):
        with open(open_regular(path), "rb") as file:
            content = file.read()
        session = os.path.basename(path).removesuffix(".jsonl")
        length, checksum = done.get(session, (0, ""))
        dealt_with = length if _checksum(content[:length]) == checksum else 0
        if dealt_with < len(content):
            turns = _without_repeats(*_parse(content))
            yield Transcript(session, turns, dealt_with, (len(content), _checksum(content)))


def up_to(folder: str, times: Mapping[str, float], done: Mapping[str, Progress]) -> dict[str, Progress]:
    """Counts the transcripts of these conversations as dealt with, up to the first turn that is known to be later."""
    found = {}
    for session, at in times.items():
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            with open(open_regular(os.path.join(folder, _TRANSCRIPTS, f"{session}.jsonl")), "rb") as file:
                content = file.read()
            end = next((each.offset for each in _parse(content)[0] if each.at and each.at > at), len(content))
            length, checksum = done.get(session, (0, ""))
            if length < end or _checksum(content[:length]) != checksum:
                found[session] = end, _checksum(content[:end])
    return found


def is_there(folder: str, session: str) -> bool:
    return files.may_exist(os.path.join(folder, _TRANSCRIPTS, f"{session}.jsonl"))


def pending(folder: str) -> list[Pending]:
    """Returns the turns that Hermes is about to replay."""
    found = []
    for path in _listed(folder, _PENDING, "*.json"):
        with open(open_regular(path), "rb") as file, suppress(ValueError, AttributeError):
            payload = json.load(file)
            data, queued_at = payload.get("data") or {}, turn_of({"timestamp": payload.get("ts")}).at
            fields = data.get("message") or {"role": "user", "content": data.get("text")}
            if isinstance(fields, dict) and payload.get("reason") != _NEVER_REPLAYED:
                found.append(Pending(turn_of(fields), data.get("session_id"), payload.get("session_key"), queued_at))
    return found


def count_lines(folder: str) -> dict[str, int]:
    """Counts the files and their lines, whatever is in them."""
    counts = {"transcript_files": 0, "transcript_lines": 0, "pending_files": 0}
    try:
        paths = _listed(folder, _TRANSCRIPTS, "[!.]*.jsonl")
        counts.update(transcript_files=len(paths), transcript_lines=sum(map(_lines_in, paths)))
    except OSError:
        counts["unlisted_folders"] = 1
    try:
        counts["pending_files"] = len(_listed(folder, _PENDING, "[!.]*.json*"))
    except OSError:
        counts["unlisted_folders"] = counts.get("unlisted_folders", 0) + 1
    return counts


def _lines_in(path: str) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return sum(1 for line in file if line.strip())
    return 0


def _listed(folder: str, name: str, pattern: str) -> list[str]:
    names = fnmatch.filter(files.names_in(os.path.join(folder, name)), pattern)
    return list(filter(os.path.isfile, (os.path.join(folder, name, each) for each in names)))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _parse(content: bytes) -> tuple[list[Turn], bool]:
    """Returns the turns, and whether the last line is torn."""
    turns, offset, is_torn = [], 0, False
    for line in content.split(b"\n"):
        try:
            fields = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError):
            is_torn = True
        else:
            is_torn = is_torn and not line.strip()
            if isinstance(fields, dict) and fields.get("role") in _ROLES:
                turns.append(turn_of(fields, offset))
        offset += len(line) + 1
    return turns, is_torn


def _without_repeats(lines: list[Turn], is_torn: bool) -> list[Turn]:
    """A run of lines is a repeat if it is the run just before it over again. A text that someone said twice is not."""
    # The agent and the gateway can both set a turn aside, each with its own time.
    marks = [(each.said, each.platform_id or each.at) for each in lines]
    kept: list[Turn] = []
    kept_marks: list[tuple[object, ...]] = []
    places: dict[tuple[object, ...], list[int]] = {}
    at = 0
    while at < len(lines):
        starts = places.setdefault(marks[at], [])
        runs = (kept_marks[start:] for start in starts)
        if is_torn:
            runs = (run[: len(marks) - at] for run in runs)
        repeated = next((len(run) for run in runs if marks[at : at + len(run)] == run), 0)
        # With a time or an id, the same line is the same turn wherever it stands.
        if not repeated and not (starts and (lines[at].at or lines[at].platform_id)):
            starts.append(len(kept))
            kept.append(lines[at])
            kept_marks.append(marks[at])
        at += repeated or 1
    return kept
