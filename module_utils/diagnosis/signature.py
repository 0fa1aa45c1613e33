"""Names the pattern of a store's damage, from a copy of its files. It looks first at the pages that the probe names,
and reads more only if they leave the answer open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from .. import findings
from ..errors import Unreadable
from ..findings import DAMAGED, SEARCH_DAMAGED, Finding
from ..hermes import search
from ..hermes.tables import MESSAGES
from ..host import files
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from ..sqlitefile.survey import Survey
from ..text import counted
from . import byte_signs, page_signs, row_signs, tree_signs
from .byte_signs import Clue
from .formats import (
    DELETED_FILES,
    FLIPPED_BITS,
    FOREIGN_BYTES,
    FOREIGN_WAL,
    MISPLACED_PAGE,
    SEARCH_ONLY,
    STALE_PAGE,
    TRUNCATED,
    UNKNOWN,
    UNREADABLE_SECTORS,
    ZEROED_PAGES,
    Damage,
)

Earlier = Callable[[], "str | None"]

_PAGES_LOOKED_AT = 32
_PAGES_NAMED = 10
_MOST_SENTENCES = 6
_SMALLEST_PAGE = 512
# Where as many signs speak for one as for another, the one that is hardest to mistake comes first.
_ORDER = (UNREADABLE_SECTORS, FOREIGN_BYTES, ZEROED_PAGES, MISPLACED_PAGE, FLIPPED_BITS, STALE_PAGE)
# The findings that need no look at a page.
_BY_CODE = {
    "unreadable_sectors": Clue(UNREADABLE_SECTORS, -1, "The disk could not read some sectors of the store."),
    "store_missing": Clue(DELETED_FILES, -1, "The store's file is gone."),
    "store_empty": Clue(TRUNCATED, -1, "The store's file has a length of zero."),
}
_TEXT_OR_SEARCH = Clue(UNKNOWN, -1, "Both search indexes contradict the messages, and either side may be wrong.")
_IF_NOTHING_ELSE = {
    "deleted_files_held": Clue(DELETED_FILES, -1, "A process holds files of the store that were deleted or replaced."),
    "history_replaced": Clue(DELETED_FILES, -1, "The store is a new one, without the rows that it had."),
    "ids_fell": Clue(DELETED_FILES, -1, "The store's message ids have fallen, as they do in a new or replaced file."),
}


def of_copy(copy: str, found: Sequence[Finding], unread: int = 0, earlier: Earlier = lambda: None) -> Damage:
    """Only reads. `copy` has its sidecars beside it, and SQLite has not opened it. `found` is what a probe found, and
    `unread` counts the bytes that could not be copied. `earlier` gives the last sound point, and is called at most
    once."""
    codes = {each["code"] for each in found} | ({"unreadable_sectors"} if unread else set())
    for code in (each for each in _BY_CODE if each in codes):
        return _damage([_BY_CODE[code]])
    faults = [each for each in found if each["verdict"] in (DAMAGED, SEARCH_DAMAGED)]
    doubts = [each for each in found if each["check"] == findings.RELEASE]
    signs = _signs(copy, faults + doubts, earlier) if faults else []
    lost = [sign for code, sign in _IF_NOTHING_ELSE.items() if code in codes]
    damage = _damage(signs)
    # A WAL that was deleted under its writer leaves pages of different ages.
    if lost and damage["signature"] in (UNKNOWN, STALE_PAGE, FOREIGN_WAL):
        return {**_damage(lost + signs), "signature": DELETED_FILES}
    is_in_a_row = damage["signature"] != UNKNOWN and not any(each.get("pages") for each in faults)
    if findings.verdict(faults) == SEARCH_DAMAGED and not is_in_a_row and _TEXT_OR_SEARCH not in signs:
        damage["seen"].insert(0, "Only the search indexes show damage.")
        damage["signature"] = SEARCH_ONLY
    damage["seen"] += [sign.what for sign in lost]
    return damage


def _signs(copy: str, faults: list[Finding], earlier: Earlier) -> list[Clue]:
    try:
        with PageFile(copy) as pages:
            return _of_files(pages, faults) or _of_pages(pages, faults, earlier)
    except FileNotFoundError:
        return []
    except Unreadable:
        sign = page_signs.of_other_file(copy)
        if sign.signature == UNKNOWN and files.size(copy) < _SMALLEST_PAGE:
            return [Clue(TRUNCATED, -1, "The file ends within its first page.")]
        return [sign]


def _of_files(pages: PageFile, faults: list[Finding]) -> list[Clue]:
    codes = {each["code"] for each in faults}
    if not pages.header.intact and (sign := page_signs.of_page(pages, 1)):
        return [sign]
    if "foreign_wal" in codes:
        return [Clue(FOREIGN_WAL, -1, "The WAL or journal is from another database, or another state of this one.")]
    if pages.log.damaged_frames:
        return [page_signs.of_wal(pages) or Clue(UNKNOWN, 0, "has a frame that does not match its checksum")]
    if not pages.truncated:
        return []
    is_whole = len(pages.page(pages.count)) == pages.page_size and not any(each.get("pages") for each in faults)
    if is_whole and byte_signs.is_one_bit(pages.claimed_count ^ pages.count):
        return [byte_signs.flipped(1)]
    what = f"The file ends at page {pages.count}, and should have {counted(pages.claimed_count, 'whole pages')}."
    return [Clue(TRUNCATED, -1, what)]


def _of_pages(pages: PageFile, faults: list[Finding], earlier: Earlier) -> list[Clue]:
    named = list(dict.fromkeys(page for each in faults for page in each.get("pages", ())))[:_PAGES_LOOKED_AT]
    looks = [page_signs.of_page(pages, page) for page in named]
    signs = list(filter(None, looks))
    is_search = findings.verdict(faults) == SEARCH_DAMAGED
    # The probe has found these by their ids and counters, which flipped bits can upset too.
    lost = [Clue(STALE_PAGE, -1, f"{_sentence(each['message'])}.") for each in faults if each["check"] == "lost_writes"]
    patterns = {each.signature for each in signs} - {UNKNOWN}
    # A page that the file grew by reads as zeros if its write was lost.
    if patterns - {ZEROED_PAGES} or (patterns and all(looks) and not lost) or (is_search and named):
        return signs
    if is_search and not any(each["code"] == "search_fails" and each["check"] == "search" for each in faults):
        return []
    for look in _closer_looks(Database(pages), faults, signs, lost, earlier):
        signs += islice(look, _PAGES_LOOKED_AT)
        if any(each.signature != UNKNOWN for each in signs):
            break
    return signs


def _closer_looks(
    database: Database, faults: list[Finding], signs: list[Clue], lost: list[Clue], earlier: Earlier
) -> Iterator[Iterable[Clue]]:
    """Each is dearer than the one before it."""
    schema, garbled = database.schema, [each.page for each in signs if each.signature == UNKNOWN]
    yield from (row_signs.of_message(database, each["rowid"]) for each in faults if "rowid" in each)
    if not database.schema_intact:
        yield row_signs.in_schema(database, database.survey_with(schema, only=()))
    if any(each.get("pages") or each["check"] in ("integrity", "lost_writes") for each in faults):
        trees = tree_signs.Contradictions(database, {each.get("table") for each in faults})
        yield (found := trees.signs() + lost)
        if trees.faults:
            if garbled or not found:
                yield _with(
                    earlier, lambda before: chain(_changes(database, before, garbled), trees.signs_from(before))
                )
            return
        survey: Survey = trees
    elif database.schema_intact:
        only = {MESSAGES, *search.INLINE_COPIES[:1], *(each.get("table") or "" for each in faults)}
        survey = database.survey_with(schema, only=only)
    else:
        return
    for fault in faults:
        if table := schema.tables.get(fault.get("table") or ""):
            yield row_signs.flawed(survey, table)
            indexes = (each for each in table.indexes if fault["message"].endswith(f" index {each.name}"))
            yield from (row_signs.against_index(database, survey, table, each) for each in indexes)
    if any(each["check"] == "search" or each.get("table") == MESSAGES for each in faults):
        yield row_signs.against_search(database, survey)
        yield _with(earlier, lambda before: row_signs.against_earlier(database, survey, Database(before)))
    failing = [each for each in faults if each["check"] in ("search", findings.RELEASE)]
    if len(failing) > 1 and search.INLINE_COPIES[0] not in schema.tables:
        yield [_TEXT_OR_SEARCH]


def _with(earlier: Earlier, compare: Callable[[PageFile], Iterable[Clue]]) -> Iterator[Clue]:
    if path := earlier():
        with suppress(Unreadable, OSError), PageFile(path) as before:
            yield from compare(before)


def _changes(database: Database, before: PageFile, numbers: list[int]) -> Iterable[Clue]:
    return filter(None, (byte_signs.changed(database.pages.page(each), before.page(each), each) for each in numbers))


def _damage(signs: list[Clue]) -> Damage:
    votes = Counter(each.signature for each in signs if each.signature != UNKNOWN)
    if votes[STALE_PAGE]:
        votes[STALE_PAGE] += votes.pop(ZEROED_PAGES, 0)
    rank = {name: -at for at, name in enumerate(_ORDER)}
    signature = max(+votes, key=lambda name: (votes[name], rank.get(name, 0)), default=UNKNOWN)
    signs = sorted(signs, key=lambda each: each.signature != signature)
    kinds = [each.foreign_kind for each in signs if each.foreign_kind and signature == FOREIGN_BYTES]
    alike: dict[str, dict[int, None]] = {}
    for sign in signs:
        alike.setdefault(sign.what, {})[sign.page] = None
    return {
        "signature": signature,
        # Of a long write, only the first page shows how it begins.
        "foreign_kind": min(kinds, key=lambda kind: (kind in ("binary", "text"), -kinds.count(kind)), default=None),
        "pages": sorted({each.page for each in signs if each.page > 0 and each.signature == signature})[:_PAGES_NAMED],
        "seen": [_observation(what, sorted(pages)) for what, pages in alike.items()][:_MOST_SENTENCES],
    }


def _observation(what: str, pages: list[int]) -> str:
    if pages[0] <= 0:
        return what if pages[0] else f"The WAL {what}."
    others = f" The same goes for at least {counted(len(pages) - 1, 'other pages')}." if pages[1:] else ""
    return f"Page {pages[0]} {what}.{others}"


def _sentence(message: str) -> str:
    """Leaves out what the probe infers."""
    seen = message.rpartition(": ")[0] or message
    return seen[0].upper() + seen[1:]
