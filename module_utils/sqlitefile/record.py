"""Records: varints, serial types and values."""

from __future__ import annotations

import struct
from typing import Any

NoneType = type(None)

_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)
_TYPES = (NoneType, int, int, int, int, int, int, float, int, int)
_MAX_HEADER = 98307  # 32,767 columns of three bytes each, and the header's own size
_float_at = struct.Struct(">d").unpack_from

# A row's values by column. Only the store's own schema knows their names and types.
Named = dict[str, Any]


class MalformedRecord(ValueError):
    """Bytes that SQLite cannot have written as a record."""


class RawText(bytes):
    """A TEXT value that no `str` can carry byte for byte."""


class CutText(str):
    """The start of a TEXT value whose end is gone."""


class Unknown:
    """A value whose bytes are gone."""


UNKNOWN = Unknown()


def is_lost(value: Any) -> bool:
    """True if all or part of the value is lost."""
    return value is UNKNOWN or isinstance(value, CutText)


def byte_length(value: Any) -> int | None:
    """Returns the length of a text or blob in bytes. Damage changes a value's bytes, but never their number."""
    return len(value.encode()) if isinstance(value, str) else len(value) if isinstance(value, bytes) else None


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The unsigned integer at an offset, and the offset after it. Raises IndexError past the end."""
    value = 0
    for byte in data[at : at + 8]:
        at += 1
        if byte < 0x80:
            return value << 7 | byte, at
        value = value << 7 | byte & 0x7F
    return value << 8 | data[at], at + 1


def serial_types(payload: bytes) -> tuple[list[int], int]:
    """The serial type of each value, and the offset of the first value."""
    try:
        end, at = payload[0], 1
        if end >= 0x80:
            end, at = varint(payload, 0)
        if not at < end <= min(len(payload), _MAX_HEADER):
            raise MalformedRecord
        header = payload[at:end]
        if header.isascii():
            return list(header), end
    except IndexError:
        raise MalformedRecord from None
    types, high = [], 0
    for byte in header:
        if byte < 0x80:
            types.append(high | byte)
            high = 0
        elif high >> 42:
            raise MalformedRecord
        else:
            high = (high | byte & 0x7F) << 7
    if header[-1] >= 0x80:
        raise MalformedRecord
    return types, end


def width(serial: int) -> int:
    if serial >= 12:
        return (serial - 12) >> 1
    if serial >= 10:
        raise MalformedRecord
    return _WIDTHS[serial]


def storage_types(payload: bytes, size: int) -> tuple[type, ...]:
    """The Python type of each value of a record of `size` bytes, from its header alone."""
    types, start = serial_types(payload)
    found: list[type] = []
    for serial in types:
        if serial >= 12:
            start += (serial - 12) >> 1
            if start > size:
                raise MalformedRecord  # carving tries every offset of a text, and most end here
            found.append(str if serial & 1 else bytes)
        elif serial >= 10:
            raise MalformedRecord
        else:
            start += _WIDTHS[serial]
            found.append(_TYPES[serial])
    if start != size:
        raise MalformedRecord
    return tuple(found)


def text(raw: bytes, encoding: str = "utf-8") -> str | RawText:
    try:
        value = raw.decode(encoding)
    except UnicodeDecodeError:
        return RawText(raw)
    # SQLite would replace or drop these characters when it converts them back from UTF-8.
    if encoding != "utf-8" and ("\ufffe" in value or "\uffff" in value or value.startswith("\ufeff")):
        return RawText(raw)
    return value


def decode(payload: bytes, encoding: str) -> list[Any]:
    """The values of a whole record."""
    types, at = serial_types(payload)
    values: list[Any] = []
    add = values.append
    try:
        for serial in types:
            if serial == 0:
                add(None)
            elif serial >= 12:
                end = at + ((serial - 12) >> 1)
                add(text(payload[at:end], encoding) if serial & 1 else payload[at:end])
                at = end
            elif serial == 7:
                add(_float_at(payload, at)[0])
                at += 8
            elif serial < 7:
                end = at + _WIDTHS[serial]
                add(int.from_bytes(payload[at:end], "big", signed=True))
                at = end
            elif serial < 10:
                add(serial - 8)
            else:
                raise MalformedRecord
    except (struct.error, OverflowError):
        raise MalformedRecord from None
    if at != len(payload):
        raise MalformedRecord
    return values


def decode_torn(prefix: bytes, size: int, encoding: str) -> list[Any]:
    """Decodes a truncated record. A text that is cut keeps its start, and other missing values are UNKNOWN."""
    storage_types(prefix, size)
    types, at = serial_types(prefix)
    values: list[Any] = []
    for serial in types:
        length = width(serial)
        raw = prefix[at : at + length]
        at += length
        if len(raw) < length:
            is_text = serial >= 13 and serial & 1
            values.append(CutText(raw.decode(encoding, "ignore")) if raw and is_text else UNKNOWN)
        elif serial >= 12:
            values.append(text(raw, encoding) if serial & 1 else raw)
        else:
            values.append(decode(bytes((2, serial)) + raw, encoding)[0])
    return values


def has_zero_run(payload: bytes) -> bool:
    """Whether text or numbers hold a run of zeros, as a write that never reached the disk leaves."""
    if payload[-1] and bytes(16) not in payload:
        return False
    types, at = serial_types(payload)
    # Zeros are normal in a blob and in a float of 0.0, so only the bytes between such values are searched.
    start, ends_in_zero = at, False
    for serial in types:
        length = width(serial)
        if (serial >= 12 and not serial & 1) or (serial == 7 and not any(payload[at : at + length])):
            if bytes(16) in payload[start:at] or (serial == 7 and ends_in_zero):
                return True
            start, ends_in_zero = at + length, False
        elif length:
            # No text ends in two zeros, and the integer 0 takes no bytes. Such zeros before a float of 0.0 are damage.
            value = payload[at : at + length]
            ends_in_zero = value.endswith(bytes(2)) if serial >= 12 else not any(value)
        at += length
    rest = payload[start:]
    return bytes(16) in rest or rest.endswith(bytes(8))
