"""The operations, and the request that lists what a new store is built from."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional, TypedDict

from ...catalog.archived.formats import Cutoff
from ...catalog.past.formats import StoredMark
from ...catalog.sources import Origin
from ...errors import StatedbError
from ...findings import DAMAGED, SEARCH_DAMAGED, STALE_HANDLES, WIPED
from ...hermes.transcripts import Progress
from ...salvage.options import Options

RECOVER, RESTORE, MERGE, ROLLBACK, RESET = "recover", "restore", "merge", "rollback", "reset"
ERASE = "erase"
UPGRADE, DOWNGRADE = "upgrade", "downgrade"
GO_BACK, UNDO_UPGRADE = "go_back", "undo_upgrade"


class Operation(NamedTuple):
    """All that sets one operation apart. The sequence that installs its store is the same for all."""

    name: str
    builder: str = ""  # a function of this package, by name, since a plan must not import what builders need
    purpose: str = ""  # for the plan, with {} for the copy
    done: str = "recovered"
    finisher: str = ""  # like the builder; it puts in place what else that has made, if the store is verified
    tolerates: tuple[str, ...] = ()  # the faults that the store may have beforehand
    needs_confirmation: bool = False
    discards_all: bool = False  # the confirmation is then the consent to any loss
    repairs: bool = False  # it works from the store's faults, and draws on every copy for what they have cost
    undoes: bool = False  # it puts the last incident's old file back as it is
    from_a_copy: bool = False
    for_sessions: str | None = None  # the operation that does the same to single conversations
    with_an_age: str | None = None  # the operation that does the same, and archives the conversations of that age
    from_an_archive: str | None = None  # the operation that does the same if the copy is an archive
    archives: bool = False  # it moves old conversations out of the store
    erases: bool = False  # the named conversations are to be gone for good
    starts_over: bool = False  # it also discards what Hermes wrote while it ran
    keeps_the_rows: bool = False  # it has no choice to make, so several stores may be meant
    is_upkeep: bool = False  # it takes a snapshot first, and removes spent incidents afterwards
    has_older_layout: bool = False  # rows that Hermes writes meanwhile do not fit, so it is then built again
    changes_hermes: bool = False  # it runs the operator's command on the whole home, and builds no store itself
    goes_back: bool = False

    @property
    def takes_deleted_files(self) -> bool:
        """Any other operation would silently leave out the rows that a process holds in deleted files."""
        return STALE_HANDLES in self.tolerates


_ANY_FAULT = (WIPED, DAMAGED, SEARCH_DAMAGED, STALE_HANDLES)
_OFFERED = (
    Operation(RECOVER, "recover.mend", tolerates=_ANY_FAULT, repairs=True, keeps_the_rows=True),
    Operation(
        RESTORE,
        "restore.restore",
        "put {} in its place",
        "restored",
        tolerates=(WIPED, DAMAGED, SEARCH_DAMAGED),
        from_a_copy=True,
        for_sessions="restore_sessions",
        starts_over=True,
    ),
    Operation(
        MERGE,
        "recover.merge",
        "add the rows that only {} has",
        "merged",
        tolerates=(SEARCH_DAMAGED,),
        needs_confirmation=True,  # it can bring back what was deleted on purpose
        from_a_copy=True,
        for_sessions=MERGE,
    ),
    Operation(
        ROLLBACK,
        "restore.roll_back",
        "put {} back, with what was written since",
        "undone",
        tolerates=(SEARCH_DAMAGED,),
        undoes=True,
    ),
    Operation(
        RESET,
        "restore.reset",
        "put an empty store in its place",
        "reset",
        tolerates=_ANY_FAULT,
        needs_confirmation=True,
        discards_all=True,
        starts_over=True,
    ),
    Operation(
        ERASE,
        "erase.erase",
        "build it again without the conversations",
        "rebuilt",
        tolerates=(SEARCH_DAMAGED,),
        needs_confirmation=True,
        for_sessions=ERASE,
        erases=True,
    ),
    Operation(
        "compact",
        "compact.compact",
        "compact it, if there is enough to gain",
        "compacted",
        with_an_age="archive",
        keeps_the_rows=True,
        is_upkeep=True,
    ),
)
# To an operator this is a restore with some conversations named.
_OF_SESSIONS = Operation(
    "restore_sessions",
    "restore.restore_sessions",
    "put back only the named conversations, from {}",
    "restored",
    tolerates=(SEARCH_DAMAGED,),
    from_a_copy=True,
    for_sessions="restore_sessions",
    from_an_archive="restore_archived",
)
_OF_ARCHIVED = _OF_SESSIONS._replace(name="restore_archived", builder="archive.bring_back")
# And this is a compaction with an age set.
_ARCHIVE = Operation(
    "archive",
    "archive.archive",
    "move its old conversations into an archive, and compact it",
    "compacted",
    finisher="archive.shelve",
    with_an_age="archive",
    archives=True,
    keeps_the_rows=True,
    is_upkeep=True,
)
_OF_THE_HOME = (
    Operation(UPGRADE, purpose="pin it", done="upgraded", changes_hermes=True),
    Operation(DOWNGRADE, purpose="take it back", tolerates=(SEARCH_DAMAGED,), changes_hermes=True, goes_back=True),
)
# What becomes of each database when an upgrade is taken back: days later, or because it has failed.
_GO_BACK = Operation(
    GO_BACK,
    "going_back.days_later",
    "give it the layout of {} again, with what was written since",
    "taken back",
    tolerates=(SEARCH_DAMAGED,),
    from_a_copy=True,
    has_older_layout=True,
)
_UNDO_UPGRADE = _GO_BACK._replace(
    name=UNDO_UPGRADE, builder="going_back.after_a_failure", tolerates=(WIPED, DAMAGED, SEARCH_DAMAGED)
)
OPERATIONS = {each.name: each for each in (*_OFFERED, _OF_SESSIONS, _OF_ARCHIVED, _ARCHIVE, _GO_BACK, _UNDO_UPGRADE)}
OPERATIONS.update({each.name: each for each in _OF_THE_HOME})
CHOICES = [each.name for each in _OFFERED]


def operation_named(name: str) -> Operation:
    """A later release's journal can name one that we do not have."""
    return OPERATIONS.get(name) or Operation(name)


class NothingToDo(StatedbError):
    """The operation would not change the store."""

    code = "nothing_to_do"


class ImportedTurns(TypedDict):
    count: int
    progress: dict[str, Progress]  # by session
    problem: Optional[str]  # noqa: UP045 (reading a journal evaluates this, also on Python 3.9)


@dataclass
class BuildRequest:
    """A journal holds these fields by name."""

    operation: str = RECOVER
    database: str = ""  # its path within the profile, unless it is the session store
    backups: list[str] = field(default_factory=list)  # of such a database: those in `found`, the newest first
    last_good: str = ""  # the one of them that has its last good point
    named: list[str] = field(default_factory=list)  # for a rollback: the old store, and the new one as it was built
    found: list[str] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    earlier_views: list[str] = field(default_factory=list)  # deleted files saved earlier and not merged yet
    is_sound: bool = False  # the store's own file has no fault
    is_wiped: bool = False
    highest_id: int = 0  # the highest message id that the store is known to have used
    remembered: list[StoredMark] = field(default_factory=list)  # some messages that it is known to have had
    labels: dict[str, str] = field(default_factory=dict)  # what the report calls some of the sources
    sessions: list[str] = field(default_factory=list)  # the only conversations to take from the named copy
    notes: list[str] = field(default_factory=list)  # for the report
    shelves: list[str] = field(default_factory=list)  # the folders of snapshots with archives; a new one's comes first
    cutoff: Cutoff | None = None  # what is old enough to be archived
    staying: list[str] = field(default_factory=list)  # and what Hermes has used since the work began
    erased: dict[str, float] = field(default_factory=dict)  # the conversations that must not come back, and since when
    home: str = ""  # the profile's folder, which has the turns that Hermes set aside
    turns_done: dict[str, Progress] = field(default_factory=dict)  # what earlier imports of those have dealt with
    diagnosis: Mapping[str, object] | None = None  # why the store broke

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> BuildRequest:
        return cls(**{each.name: facts[each.name] for each in dataclasses.fields(cls) if each.name in facts})

    @property
    def options(self) -> Options:
        return Options(
            origins=self.origins,
            database=self.database,
            backups=self.backups,
            last_good=self.last_good,
            erased=self.erased,
        )

    @property
    def kind(self) -> Operation:
        return operation_named(self.operation)
