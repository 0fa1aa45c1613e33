"""Reads the JSON files that statedb stores. A missing file, an unreadable file and a file from a later release are
three different cases, and every caller has to handle each."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache, partial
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
    return _test_of(kind)(value)


@cache
def _test_of(kind: Any) -> Callable[[Any], bool]:
    """A tick reads a hundred records, so each type is taken apart only once."""
    origin, inner = get_origin(kind), [_test_of(each) for each in get_args(kind)]
    if kind in (Any, object):
        return lambda _: True
    if origin is Union:
        return lambda value: any(test(value) for test in inner)
    if origin is list:
        return lambda value: isinstance(value, list) and all(map(inner[0], value))
    if origin is tuple:
        return lambda value: (
            isinstance(value, (list, tuple))
            and len(value) == len(inner)
            and all(test(each) for test, each in zip(inner, value))
        )
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(map(inner[1], value.values()))
    if hasattr(kind, "__required_keys__"):
        return partial(_has_its_fields, kind)
    plain = (int, float) if kind is float else kind
    return lambda value: isinstance(value, plain)


def _has_its_fields(kind: Any, value: Any) -> bool:
    if not (isinstance(value, dict) and kind.__required_keys__ <= value.keys()):
        return False
    fields = _fields(kind)
    return all(_test_of(fields[name])(each) for name, each in value.items() if name in fields)
