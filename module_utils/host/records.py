"""Reads the JSON files that statedb stores. A missing file, an unreadable file and a file from a later release are
three different cases, and every caller has to handle each."""

from __future__ import annotations

import json
from functools import cache
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ..errors import StatedbError, Unreadable
from ..sqlitefile.pages import open_regular

T = TypeVar("T")
_fields = cache(get_type_hints)


class BadRecord(StatedbError):
    """The file exists, or may exist, but cannot be read or parsed."""

    code = "record_unreadable"


class TooNew(BadRecord):
    """A later release of statedb wrote the file."""

    code = "record_too_new"


def read(path: str, shape: type[T], version: int, required: type = object) -> T | None:
    """Returns None only if the file does not exist. `shape` is a TypedDict that fits every version up to
    this one. Fields that it does not name are kept."""
    try:
        with open(open_regular(path), "rb") as file:
            content = json.load(file)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BadRecord(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, RecursionError, Unreadable):
        raise BadRecord(f"{path} is cut short or garbled") from None
    found = content.get("format") if isinstance(content, dict) else None
    if isinstance(found, int) and found > version:
        raise TooNew(f"{path} was written by a later release of statedb")
    if found not in range(1, version + 1) or not (fits(content, shape) and fits(content, required)):
        raise BadRecord(f"{path} lacks a field, or has a value of the wrong kind")
    return cast(T, content)


def fits(value: Any, kind: Any) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return True
    if origin is Union:
        return any(fits(value, each) for each in inner)
    if origin is list:
        return isinstance(value, list) and all(fits(each, inner[0]) for each in value)
    if origin is tuple:
        return isinstance(value, (list, tuple)) and len(value) == len(inner) and all(map(fits, value, inner))
    if origin is dict:
        return isinstance(value, dict) and all(fits(each, inner[1]) for each in value.values())
    if hasattr(kind, "__required_keys__"):
        has_all = isinstance(value, dict) and kind.__required_keys__ <= value.keys()
        return has_all and all(fits(value[name], each) for name, each in _fields(kind).items() if name in value)
    return isinstance(value, (int, float) if kind is float else kind)
