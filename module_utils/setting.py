"""Declares each setting once, as a dataclass field. Its module option is derived from that field."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .next_step import name_of


def declare(default: object, read: Callable[[Any, str], object] = lambda value, _: value, kind: str = "raw") -> Any:
    """`default` is as an operator would type it. `read(value, variable_name)` validates and converts a value."""
    option = {"type": kind, "default": default, **({"elements": "str"} if kind == "list" else {})}
    return dataclasses.field(default_factory=lambda: read(default, ""), metadata={"option": option, "read": read})


def options_of(record: Any) -> dict[str, dict[str, Any]]:
    return {each.name: each.metadata["option"] for each in dataclasses.fields(record) if each.metadata}


def values_for(record: Any, given: Mapping[str, object]) -> dict[str, Any]:
    """Returns the values in `given` that are settings of the dataclass `record`, validated and converted."""
    fields = (each for each in dataclasses.fields(record) if each.metadata and given.get(each.name) is not None)
    return {each.name: each.metadata["read"](given[each.name], name_of(each.name)) for each in fields}


def names(values: Iterable[str] | None, _: str = "") -> list[str]:
    """Strips each name, because a list that is typed as `a, b` is split at the comma and keeps the space."""
    return [value.strip() for value in values or () if value.strip()]
