"""Takes a point of a whole profile. The session store comes last, so the others reach up to each of its points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from .. import findings
from ..catalog import history, labels, members
from ..errors import Busy, StatedbError, explain
from ..findings import UNKNOWN, finding
from ..hermes import homes
from ..hermes.store import Store
from ..host import capture, files
from .files import take as own_files
from .files.take import FilesIncrement
from .increments import take as increments
from .increments.take import Increment
from .snapshots import take as snapshots
from .snapshots.take import Summarised

_PATIENCE = 3


class Increments(Increment):
    databases: dict[str, Increment]
    files: FilesIncrement | None


class Snapshots(Summarised):
    databases: dict[str, str]  # the snapshot of each other database
    problems: list[str]  # with those, and with the files


def increment(store: Store, was_installed: Callable[[Store], bool], ignored: Sequence[str] = ()) -> Increments:
    """The trouble of one database is a finding of its own, and holds up no other."""
    saved: FilesIncrement | None = None
    if store.is_a_profile:
        try:
            saved = own_files.increment(store)
        except (StatedbError, OSError) as error:
            saved = {**_failed(store.files, error), "left_out": []}
    others = {}
    for each in members.databases(store, ignored=ignored) if store.is_a_profile else ():
        try:
            _require_unlocked(each)
            others[each.name] = increments.increment(each, was_installed=partial(was_installed, each))
        except (StatedbError, OSError) as error:
            others[each.name] = _failed(each, error)
    return {
        **increments.increment(store, was_installed=partial(was_installed, store)),
        "databases": others,
        "files": saved,
    }


def snapshot(
    store: Store,
    *,
    lean: bool = False,
    dry_run: bool = False,
    label: str | None = None,
    accept: bool = False,
    ignored: Sequence[str] = (),
) -> Snapshots:
    """A label pins all of them, and `accept` covers all."""
    label = None if label is None else labels.checked(label)
    take = partial(snapshots.snapshot, lean=lean, dry_run=dry_run, label=label, accept=accept)
    taken, problems, said = dict[str, Summarised](), list[str](), list[str]()
    is_whole = store.is_a_profile
    if is_whole and not dry_run:
        try:
            said += _save_files(store, label, accept)
        except (StatedbError, OSError) as error:
            problems.append(f"Hermes' files were not saved. {explain(error)}")
    for each in members.databases(store, ignored=ignored) if is_whole else ():
        try:
            if accept and _is_gone(each):
                said.append(give_up(each, dry_run=dry_run))
            else:
                _require_unlocked(each)
                taken[each.name] = take(each)
        except (StatedbError, OSError) as error:
            problems.append(f"{each.name} got no snapshot. {explain(error)}")
    result = take(store)
    said += [f"{name}: {one}" for name, each in taken.items() for one in each["warnings"]]
    also = [f"also {', '.join(taken)}"] if taken else []
    return {
        **result,
        "changed": result["changed"] or any(each["changed"] for each in taken.values()),
        "databases": {name: each["snapshot"] for name, each in taken.items()},
        "problems": problems,
        "warnings": [*result["warnings"], *said, *problems],
        "summary": "; ".join([result["summary"], *also, *said, *problems]),
    }


def unpin(store: Store, label: str, *, dry_run: bool = False) -> labels.Unpinned:
    result = labels.unpin(store, label, dry_run=dry_run)
    for name in (homes.FILES, *members.with_backups(store)) if store.is_a_profile else ():
        with suppress(StatedbError):  # it has no snapshot with that label
            result["changed"] |= labels.unpin(store.database(name), label, dry_run=dry_run)["changed"]
    return result


def is_lost(database: Store) -> bool:
    """Whether this is another database than the session store, of which there is no file to take a snapshot of."""
    return not database.has_sessions and _is_gone(database)


def give_up(database: Store, *, dry_run: bool = False) -> str:
    if not dry_run:
        history.accept(database)
        members.give_up(database)
    return f"accepted: {database.name} is gone, and its backups stay in {database.snapshots} until you remove them"


def _save_files(store: Store, label: str | None, accept: bool) -> list[str]:
    saved = own_files.increment(store)
    if label:
        snapshots.snapshot(store.files, label=label)
    if accept:
        return [f"accepted: {each}" for each in history.accept(store.files)]
    return [*filter(None, [saved["went_back"]]), *(f"not saved: {each}" for each in saved["left_out"])]


def _is_gone(database: Store) -> bool:
    with database.account.acting():
        return not files.size(database.path)


def _require_unlocked(database: Store) -> None:
    with database.account.acting():
        if capture.keeps_readers_out(database.path, _PATIENCE):
            raise Busy(f"A program keeps {database.path} locked, so it cannot be read. Try again once that has ended.")


def _failed(store: Store, error: Exception) -> Increment:
    failure = explain(error)
    result = increments.nothing(
        store, f"{UNKNOWN}: no increment of {'the files' if store.is_files else store.name} was taken"
    )
    return {
        **result,
        "verdict": findings.UNKNOWN,
        "findings": [finding(UNKNOWN, "error", str(failure), code=failure.code)],
    }
