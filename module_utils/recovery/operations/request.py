"""The operations, and the request that lists what a new store is built from."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...catalog.sources import Origin
from ...errors import StatedbError
from ...hermes.transcripts import Progress

RECOVER, RESTORE, MERGE, ROLLBACK, RESET, COMPACT = OPERATIONS = (
    "recover",
    "restore",
    "merge",
    "rollback",
    "reset",
    "compact",
)
# A restore of some conversations. It is no operation of its own to an operator, who names them in statedb_sessions.
RESTORE_SESSIONS = "restore_sessions"
FROM_A_COPY = (RESTORE, RESTORE_SESSIONS, MERGE)
# These operations also discard what Hermes wrote while they ran.
STARTS_OVER = (RESTORE, RESET)
# Any other operation would silently leave out the rows that a process holds in deleted files.
TAKES_DELETED_FILES = (RECOVER, RESET)


class NothingToDo(StatedbError):
    """The operation would not change the store."""

    code = "nothing_to_do"


@dataclass
class Request:
    operation: str = RECOVER
    named: list[str] = field(default_factory=list)  # for a rollback: the old store, and the new one as it was built
    found: list[str] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    earlier_views: list[str] = field(default_factory=list)  # deleted files saved earlier and not merged yet
    is_sound: bool = False  # the store's own file has no fault
    is_wiped: bool = False
    highest_id: int = 0  # the highest message id that the store is known to have used
    labels: dict[str, str] = field(default_factory=dict)  # what the report calls some of the sources
    sessions: list[str] = field(default_factory=list)  # the only conversations to take from the named copy
    notes: list[str] = field(default_factory=list)  # for the report
    home: str = ""  # the profile's folder, which has the turns that Hermes set aside
    turns_done: dict[str, Progress] = field(default_factory=dict)  # what earlier imports of those have dealt with

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Request:
        return cls(**{each.name: facts[each.name] for each in dataclasses.fields(cls) if each.name in facts})
