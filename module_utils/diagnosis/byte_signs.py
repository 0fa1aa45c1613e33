"""Tells what kind of bytes lie where SQLite's own should be. Only the name of the kind leaves this file."""

from __future__ import annotations

import re
from typing import NamedTuple

from .formats import FLIPPED_BITS, FOREIGN_BYTES, ZEROED_PAGES

_KINDS = {"log": "a log line", "json": "JSON", "tls": "a TLS record", "text": "text", "binary": "binary data"}
_CHARACTER = rb"(?:[\t\n\r\x1b -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3})"
_TEXT = re.compile(_CHARACTER + b"+")
_JSON = re.compile(rb'\{\s*"[^"\n]{1,80}"\s*:')
_LOG = re.compile(rb"\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b|Traceback \(most")
# A record's type, the protocol's version, and a length of at most 18 KiB.
_TLS = re.compile(rb"[\x14-\x17]\x03[\x01-\x04][\x00-\x48].", re.DOTALL)
_SHORTEST_TEXT = 8
_SHORTEST_NOISE = 24
_SAMPLE = 128
_MOST_FLIPS = 16
_LONGEST_JUDGED = 1 << 16


class Clue(NamedTuple):
    signature: str
    page: int  # 0 for the WAL, and -1 for no page
    what: str  # completes "Page 7 ..." or "The WAL ...", or else is a whole sentence
    foreign_kind: str | None = None


def zeros(page: int) -> Clue:
    return Clue(ZEROED_PAGES, page, "has zeros where its content should be")


def foreign(page: int, kind: str) -> Clue:
    return Clue(FOREIGN_BYTES, page, f"has {_KINDS[kind]} where its content should be", kind)


def flipped(page: int) -> Clue:
    return Clue(FLIPPED_BITS, page, "differs by single bits from what it should hold")


def written_from(data: bytes, page: int) -> Clue:
    """Names bytes that are known not to be SQLite's, and that begin where `data` does."""
    if not any(data[:_SHORTEST_TEXT]):
        return zeros(page)
    text = _TEXT.match(data)
    if text and text.end() >= min(len(data), _SHORTEST_TEXT):
        return foreign(page, _kind_of_text(text[0]))
    return foreign(page, "tls" if _TLS.match(data) else "binary")


def written_over(data: bytes, spot: int, page: int) -> Clue | None:
    """Names the bytes at `spot`, where a structure should begin, unless they could be the store's own."""
    if not any(data[spot : spot + _SHORTEST_TEXT]):
        return zeros(page)
    for record in _TLS.finditer(data, 0, spot + 8):
        end = record.end() + int.from_bytes(record[0][3:], "big")
        if spot < end and is_noise(data[record.end() : end], shortest=16):
            return foreign(page, "tls")
    if is_noise(data[spot:]) or is_noise(data[max(0, spot - _SAMPLE + 4) : spot + 4]):
        return foreign(page, "binary")
    run = next((each for each in _TEXT.finditer(data) if each.end() >= spot + 4), None)
    if run and run.start() <= spot + 1 and len(run[0]) >= 2 * _SHORTEST_TEXT:
        # In a page that was half written, stored text lies there too. What a program prints ends its line.
        lines = run[0].rpartition(b"\n")[0]
        if run.start() + len(lines) >= spot:
            return foreign(page, _kind_of_text(lines))
    return None


def printed_into(text: bytes, page: int) -> Clue | None:
    """For a value that no program's output belongs in."""
    kind = _kind_of_text(text)
    return foreign(page, kind) if kind != "text" else None


def changed(now: bytes, before: bytes, page: int) -> Clue | None:
    """Names the difference between two versions of the same bytes, unless SQLite could have made it."""
    if len(now) != len(before) or now == before:
        return None
    difference = (int.from_bytes(now, "big") ^ int.from_bytes(before, "big")).to_bytes(len(now), "big")
    unlike = difference.replace(b"\0", b"")
    if len(unlike) <= _MOST_FLIPS and all(map(is_one_bit, unlike)):
        return flipped(page)
    new = now[len(now) - len(difference.lstrip(b"\0")) : len(difference.rstrip(b"\0"))]
    # One write changes most of the bytes that it covers, unless it writes zeros.
    if len(new) < _SHORTEST_TEXT or (any(new) and 2 * len(unlike) < len(new)):
        return None
    new = new if not any(new) else new[:_LONGEST_JUDGED]
    is_foreign = not any(new) or _TEXT.fullmatch(new) or _TLS.match(new) or is_noise(new)
    return written_from(new, page) if is_foreign else None


def is_one_bit(difference: int) -> bool:
    return difference > 0 and not difference & (difference - 1)


def is_noise(data: bytes, shortest: int = _SHORTEST_NOISE) -> bool:
    """Whether the data begins like encrypted or compressed bytes: few repeats, and half of them above 127."""
    sample = data[:_SAMPLE]
    high = sum(byte >> 7 for byte in sample)
    is_varied = len(sample) >= shortest and len(set(sample)) >= 0.68 * len(sample)
    return is_varied and 0.25 < high / len(sample) < 0.75 and not _TEXT.fullmatch(sample)


def _kind_of_text(text: bytes) -> str:
    """A log line may quote JSON, and JSON may hold a time, so what comes first decides."""
    found = [(match.start(), kind) for kind, form in (("json", _JSON), ("log", _LOG)) if (match := form.search(text))]
    return min(found)[1] if found else "text"
