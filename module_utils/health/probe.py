"""One verdict on a store, with its evidence. The store itself is only ever read, and never by SQLite."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Optional

from .. import advisories, findings
from ..catalog.past import landmarks, losses
from ..catalog.past.formats import Landmarks
from ..catalog.past.losses import History
from ..errors import Busy, NoSpace, StatedbError, Unreadable, explain
from ..findings import DAMAGED, NOT_WRITABLE, UNKNOWN, WIPED, Finding, finding
from ..hermes import databases, runtime, selftest, service_discovery
from ..hermes.services import Controls
from ..hermes.store import Store
from ..host import capture, disk, files, holders
from ..next_step import advice
from ..quantities import size_text
from ..sqlitefile.database import Database
from ..sqlitefile.pages import CONTENT, PageFile
from ..text import counted, first_of
from . import environment, expectations, growth, handles, locking, services, structure
from .contents import ContentCheck
from .result import Examined, Probe

QUICK, FULL = "quick", "full"
DEPTHS = (QUICK, FULL)
# A full probe, but if the rows are damaged, it leaves out its longest check: that of search, which is then built anew.
BEFORE_A_REPAIR = "before a repair"

Asked = Sequence[Optional[Landmarks]]

_FINDINGS_SHOWN = 4
_LONGEST_LOCK = 5.0
_QUICK_LIMIT = "Quick depth reads the schema and the ends of each tree, not every row, and tries no search or write"


def probe(
    store: Store,
    depth: str,
    history: History | None = None,
    controls: Controls | None = None,
    *,
    insist: bool = False,
    also: Sequence[Finding] = (),
) -> Probe:
    """With `insist`, the store is copied even if that keeps a writer in DELETE mode waiting for long. `also` adds
    findings that the caller already has."""
    scan = holders.scan(store.path)
    look: Callable[..., Examined] = examine if store.has_sessions else examine_another
    look = partial(examine_profile, store.folder) if store.is_a_profile else look
    seen = store.runtime.call(look, store.path, depth, history, insist)
    seen["findings"] = _without_choices(store, seen["findings"])
    del seen["landmarks"]
    found = [*seen["findings"], *handles.judge(scan), *also]
    running = service_discovery.running(store, controls or Controls(), scan)
    # On a store that is not writable, permissions explain the gateway's trouble, and fixing them restarts it.
    if store.has_sessions and not any(each["verdict"] == NOT_WRITABLE for each in found):
        found += services.judge_gateway(running.gateway, store, scan)
    lost, unseen = locking.of_lost_locks(store.path, scan)
    with store.account.acting():
        seen["advisories"][:0] = [*lost, *locking.of_the_wal(store.path, scan)]
    if store.has_sessions:
        seen["advisories"] += [*(growth.forecast(store) or ()), *services.advisories(running)]
    result: Probe = {
        **seen,
        "findings": findings.ranked(found),
        "not_checked": seen["not_checked"] + handles.limits(scan) + unseen,
        "verdict": findings.verdict(found),
        "holders": [holder.as_dict() for holder in scan.holders],
        "services": running.names,
        "user": store.account.name,
        "hermes_python": store.runtime.hermes_python,
        "acknowledged": [],
        "summary": "",
    }
    return {**result, "summary": summary(result)}


def _without_choices(store: Store, found: list[Finding]) -> list[Finding]:
    """A plugin may keep its database read-only. Hermes writes to all its own."""
    verdicts = {each["verdict"] for each in found}
    with store.account.acting():
        if store.has_sessions or NOT_WRITABLE not in verdicts or store.name in databases.of_hermes(store.folder):
            return found
        is_readable = os.access(store.path, os.R_OK, effective_ids=True)
    return [each for each in found if each["verdict"] != NOT_WRITABLE or not is_readable]


def headline(result: Probe) -> str:
    counts = [counted(count, name) for name, count in result["counts"].items()]
    holding = counted(len(result["holders"]), "holders")
    return f"{result['verdict']}: {result['path']} ({', '.join([*counts, size_text(result['size']), holding])})"


def summary(result: Probe, *, with_advisories: bool = True) -> str:
    parts = [headline(result), *first_of([each["message"] for each in result["findings"]], _FINDINGS_SHOWN)]
    if with_advisories:
        parts += dict.fromkeys(f"note: {each['message']}" for each in result["advisories"])
    return "; ".join(parts)


def heeding(result: Probe, acknowledged: Collection[str]) -> Probe:
    """Returns the probe as an operator is to see it. A recovery and the search for a cause need every advisory."""
    told = advisories.to_tell(result["advisories"], acknowledged)
    quiet = {each["check"] for each in result["advisories"]} - {each["check"] for each in told}
    result = {**result, "advisories": told, "acknowledged": sorted(quiet)}
    return {**result, "summary": summary(result)}


def examine(path: str, depth: str, history: History | None = None, insist: bool = False, asked: Asked = ()) -> Examined:
    """The part of a probe that runs as the Hermes user, under Hermes' interpreter. The result's `landmarks` also cover
    the marks in `asked`, so that the caller can compare the two."""
    result, asked = _blank(path, depth), [history, *asked]
    result["findings"] += environment.permissions(path)
    if result["findings"] and not os.access(os.path.dirname(path), os.X_OK, effective_ids=True):
        return result
    try:
        if not files.exists(path, follow=False):
            result["findings"].append(finding(WIPED, "exists", "the store is missing", code="store_missing"))
            return result
        result["owner"], result["mode"] = environment.owner_and_mode(path)
        result["size"] = sum(files.size(path + each) for each in CONTENT)
        if not result["size"]:
            result["findings"].append(finding(WIPED, "exists", "the file is empty", code="store_empty"))
        elif depth == QUICK or not _examine_a_copy(path, result, insist, asked, depth == BEFORE_A_REPAIR):
            _merge(result, capture.frozen(path, lambda: _quick_look(path, asked)))
    except (StatedbError, OSError) as error:
        failure = explain(error)
        result["findings"].append(finding(UNKNOWN, "read", str(failure), code=failure.code))
    judged = losses.judge(result["landmarks"], history, result["findings"])
    result["findings"] += judged.findings
    result["advisories"] += map(losses.advisory, judged.setbacks)
    wal_mode = result["journal_mode"] == "wal"
    result["advisories"] += environment.advisories(path, wal_mode=wal_mode, is_hermes=selftest.has_hermes())
    return result


def examine_profile(folder: str, path: str, depth: str, history: History | None, insist: bool) -> Examined:
    result = examine(path, depth, history, insist)
    # Damage can look like a missing column, and a wiped store must not be told that nothing is lost.
    if findings.verdict(result["findings"]) not in (WIPED, DAMAGED):
        unexpected, unchecked = expectations.compare(path, folder)
        result["advisories"] += unexpected
        result["not_checked"] += unchecked
    return result


def examine_another(path: str, depth: str, history: History | None, insist: bool) -> Examined:
    """A plugin can keep its database to itself for as long as it runs, so that is not waited for."""
    if not capture.keeps_readers_out(path, _LONGEST_LOCK):
        return examine(path, depth, history, insist)
    leave_out = advice("To leave it out of the checks, name it in {health_ignore}")
    message = f"its program keeps it locked. Stop that program, then run this again. {leave_out}"
    return {**_blank(path, depth), "findings": [finding(UNKNOWN, "read", message, code=Busy.code)]}


def examine_copy(copy: str, *, rows_only: bool = False, asked: Asked = (), will_be_repaired: bool = False) -> Examined:
    """Runs every check on a copy, which the checks may change. With `rows_only`, they commit nothing."""
    result = _blank(copy, FULL)
    try:
        with PageFile(copy) as pages:
            database = Database(pages)
            found = [*structure.outline(database), *structure.every_page(database)]
            contents = ContentCheck(database.schema, found, rows_only=rows_only, will_be_repaired=will_be_repaired)
            contents.read_rows(database)
            result = {**result, **structure.facts(database), "counts": structure.row_counts(database)}
            result["landmarks"] = landmarks.look(database, asked) if asked else None
    except Unreadable as error:
        _require_readable(copy)
        return {**result, "findings": [unreadable(error, copy)], "takes_writes": False}
    from_pages = len(contents.findings)
    if from_pages:
        _require_readable(copy)
    contents.ask_sqlite(copy)
    if len(contents.findings) > from_pages:
        _require_readable(copy)
    if not selftest.has_hermes():
        contents.not_checked.append(runtime.NOT_HERMES)
    result.update({"findings": contents.findings, "advisories": contents.advisories})
    return {**result, "not_checked": contents.not_checked, "takes_writes": contents.takes_writes}


def _require_readable(copy: str) -> None:
    """Raises an error if our copy is unreadable, so that a bad sector under it is not blamed on the store."""
    for suffix in CONTENT:
        files.require_readable(copy + suffix)


def _blank(path: str, depth: str) -> Examined:
    return {
        "path": path,
        "depth": QUICK if depth == QUICK else FULL,
        "findings": [],
        "advisories": [],
        "not_checked": [],
        "size": disk.database_size(path),
        "free_bytes": disk.free_bytes(os.path.dirname(path)),
        "sqlite_version": sqlite3.sqlite_version,
        "counts": {},
        "owner": None,
        "mode": None,
        "journal_mode": None,
        "highest_message_id": None,
        "takes_writes": None,
        "first_message": None,
        "last_message": None,
        "landmarks": None,
        "is_blank": False,
    }


def _examine_a_copy(path: str, result: Examined, insist: bool, asked: Asked, will_be_repaired: bool) -> bool:
    folder = disk.work_folder(path)
    try:
        disk.require(folder, result["size"], "a full check")
        with disk.scratch(folder) as scratch:
            copy = os.path.join(scratch, "copy.db")
            unread = capture.capture(path, copy, insist=insist)
            result["findings"] += structure.unreadable(unread)
            seen = examine_copy(copy, asked=asked, will_be_repaired=will_be_repaired)
    except (NoSpace, OSError, sqlite3.Error) as error:
        failure = explain(error)
        if not isinstance(failure, NoSpace):
            raise failure from None
        result["findings"].append(finding(UNKNOWN, "space", str(failure), code=failure.code))
        result["depth"] = QUICK
        return False
    _merge(result, seen)
    return True


def quick_extents(path: str, asked: Asked) -> list[tuple[int, int]]:
    """Returns the start and length of each part of the main file that a quick probe reads. Empty if it has a fault."""
    extents: list[tuple[int, int]] = []
    seen = capture.frozen(path, lambda: _quick_look(path, asked, extents))
    return [] if seen["findings"] else extents


def _quick_look(path: str, asked: Asked, extents: list[tuple[int, int]] | None = None) -> Examined:
    result = _blank(path, QUICK)
    try:
        with capture.open_live(path) as pages:
            database = Database(pages)
            found = [*structure.outline(database), *structure.edges(database)]
            result = {**result, **structure.facts(database), "landmarks": landmarks.look(database, asked)}
            found = structure.unreadable(sum(pages.unread.values())) + found
            if extents is not None:
                extents[:] = pages.extents_read()
            return {**result, "findings": found, "not_checked": [_QUICK_LIMIT]}
    except Unreadable as error:
        return {**result, "findings": [unreadable(error, path)]}


def unreadable(error: Unreadable, path: str) -> Finding:
    return finding(DAMAGED, "header", str(error).replace(path, "the file").rstrip("."), code="header_damaged")


def _merge(result: Examined, seen: Examined) -> None:
    """Merges what the contents show into `result`, but keeps the real file's path, size, free space, owner and mode."""
    seen["findings"][:0] = result["findings"]
    seen.update({"path": result["path"], "size": result["size"], "free_bytes": result["free_bytes"]})
    result.update({**seen, "owner": result["owner"], "mode": result["mode"]})
