"""The recovery report's format (see docs/reference/formats.md), apart so that readers need not import salvage."""

from typing import Optional, TypedDict

REPORT_FORMAT = 1
QUARANTINED = "quarantine.db"

Renumbering = TypedDict("Renumbering", {"source": Optional[str], "from": int, "to": int})

ChangeCounts = dict[str, dict[str, int]]  # by table, the rows `written` and `deleted`


class SourceEntry(TypedDict):
    path: str
    relation: Optional[str]
    messages: Optional[int]
    newest_message_at: Optional[float]
    problem: Optional[str]
    notes: list[str]
    rows_used: int


class TableEntry(TypedDict):
    rows: int
    rows_by_source: dict[str, int]
    lost_keys: list[object]
    partial_keys: list[object]
    placeholder_keys: list[object]
    uncertain_keys: list[object]
    outdated_keys: list[object]
    withheld_keys: list[object]
    more_may_be_lost: bool
    renumbered: list[Renumbering]
    quarantined: int
    dropped: Optional[str]


class Loss(TypedDict):
    lost: int
    partial: int
    at_most: Optional[int]


class LeftBehind(TypedDict, total=False):
    messages: int
    sessions: int
    session_ids: list[str]
    first_at: Optional[float]
    last_at: Optional[float]
    rows: dict[str, int]  # in place of the above, for a database without messages: by table
    keys: dict[str, list[object]]  # the first of those rows


class Archived(TypedDict):
    conversations: int
    messages: int
    ended_before: float
    folders: list[str]


class PageMap(TypedDict):
    path: str
    page_size: int
    pages: int
    pages_per_cell: int
    owners: dict[str, str]
    cells: str
    damaged: list[int]
    cut_off: list[int]


class _Always(TypedDict):
    format: int
    verified: bool
    complete: bool
    output: Optional[str]
    quarantine: Optional[str]
    message_loss: Loss
    sources: list[SourceEntry]
    tables: dict[str, TableEntry]
    checks_passed: list[str]
    problems: list[str]
    not_checked: list[str]
    notes: list[str]


class Explanation(TypedDict, total=False):
    cause: object  # why the store broke, as diagnosis/formats.py describes it
    why: list[str]  # the same in words


class ErasedRows(TypedDict):
    sessions: list[str]
    messages: int
    newest_at: float  # the latest time that one of their messages had
    copied_into: list[str]  # the conversations that stay, and have some of their text


class Report(_Always, Explanation, total=False):
    database: str  # its path within the profile, unless it is the session store
    counts_rows: bool  # it has no messages, so message_loss counts the rows of all its tables
    loss_span: dict[str, Optional[float]]
    loss_sessions: list[str]
    history_lost: bool
    in_doubt: list[str]
    certain_until: Optional[float]
    turns_to_import: int
    page_map: PageMap
    sha256: str
    inputs: dict[str, list[int]]
    new_file: Optional[tuple[int, int]]
    catch_up: ChangeCounts
    caught_up_early: bool
    rebuilt_after_stop: bool
    united: bool
    base_view: Optional[str]
    left_behind: LeftBehind
    added: dict[str, int]
    carried: ChangeCounts
    sizes: dict[str, int]
    erased: ErasedRows
    archived: Archived
    already_done: dict[str, list[str]]  # by table, work that older rows held as owed, and that has been finished since
    may_repeat: dict[str, list[str]]  # by table, work that they hold as owed, and of which nothing newer knows


def unit_of(report: Report) -> str:
    """Returns what the report's loss counts."""
    return "rows" if report.get("counts_rows") else "messages"
