"""Which sessions are parts of one conversation. Hermes goes on in a new session when it compresses one, and gives each
subagent a session of its own. A branch is another conversation, which begins with a copy of the messages."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from .tables import PARENT_COLUMN

COLUMNS = ("id", PARENT_COLUMN, "end_reason", "model_config")

_DELEGATE, _BRANCH, _RESET = "_delegate_from", "_branched_from", "_reset_from"


class Descent(NamedTuple):
    """What one state of a session's row says. A patch has only some of it."""

    id: str
    parent: str = ""
    end_reason: str = ""
    delegate_of: str = ""
    branch_of: str = ""
    is_fresh: bool = False  # it has a parent, and yet begins without any of its messages


def descent(row: Mapping[str, object]) -> Descent:
    name, parent, reason, config = (_text(row.get(each)) for each in COLUMNS)
    marks = {}
    with suppress(ValueError, TypeError, RecursionError):
        marks = dict(json.loads(config)) if "_from" in config else {}
    return Descent(name, parent, reason, _text(marks.get(_DELEGATE)), _text(marks.get(_BRANCH)), _RESET in marks)


def whole(named: Collection[str], known: Collection[Descent]) -> set[str]:
    """Returns the sessions with their earlier and later parts, and their subagents'. `known` may span backups."""
    compressed = {each.id for each in known if each.end_reason == "compression"}
    apart = {each.id for each in known if each.delegate_of or each.branch_of or each.is_fresh}
    along = defaultdict[str, set[str]](set)
    for each in known:
        if each.delegate_of:
            for owner in filter(None, (each.delegate_of, each.parent)):
                along[owner].add(each.id)
        elif each.parent in compressed and each.id not in apart:
            along[each.parent].add(each.id)
            along[each.id].add(each.parent)
    found, pending = set(named), list(named)
    while pending:
        new = along[pending.pop()] - found
        found |= new
        pending += new
    return found


def branches(of: Collection[str], known: Collection[Descent]) -> set[str]:
    """Older releases mark only the parent."""
    branched = {each.id for each in known if each.end_reason == "branched" and each.id in of}
    return {each.id for each in known if each.branch_of in of or each.parent in branched}.difference(of)


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
