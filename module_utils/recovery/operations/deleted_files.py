"""Handles a store that processes see differently, because files were deleted or replaced while they had them open.

A view is a copy of the database and the WAL that one such process had open. It is kept in a folder beside the copy of
the store itself, and is named after the deleted file.
"""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...catalog.past import landmarks
from ...errors import Unreadable
from ...findings import settled
from ...health import foreign_wal, probe, structure
from ...hermes.tables import LEASES, MESSAGES, is_store
from ...host import capture, disk, files
from ...host.processes import Process
from ...salvage.options import Options
from ...sqlitefile.database import Database
from ...sqlitefile.pages import SIDECARS, PageFile
from ...writer import row_identity
from ..diff import by_page

OWN_FILE, OWN_WAL = "held-file", "held-wal"
RETIRED = f"{OWN_WAL}-retired"  # a deleted WAL that Hermes itself saved before it exited


class Arrangement(NamedTuple):
    base: str | None  # the view that the new store is built on, if not the store itself
    named: list[str]
    options: Options
    labels: dict[str, str]


def name_for(kind: str, inode: int, holder: Process) -> str:
    """The name includes the holder, because an inode number is reused once its last holder has exited."""
    return f"{kind}-{inode}-pid-{holder.pid}-{holder.born}"


def name_of(view: str) -> str:
    return os.path.basename(os.path.dirname(view))


def beside(copy: str) -> list[str]:
    folder, name = os.path.split(copy)
    views = (os.path.join(folder, each, name) for each in files.names_in(folder) if each.startswith("held-"))
    return list(filter(files.exists, views))


def latest(views: list[str]) -> list[str]:
    return list({name_of(view): view for view in views}.values())


def at_stake(views: list[str]) -> list[str]:
    """Returns the views that may hold rows the store lacks: deleted databases, and WALs that change rows."""
    return [view for view in views if name_of(view).startswith(OWN_FILE) or _adds_rows(view)]


def arrange(current: str, views: list[str], label: str, scratch: str, options: Options) -> Arrangement:
    """Choose the base and the other sources. Only a view that passes every check is trusted as a database."""
    _disown_log(current, views)
    whole = {view: _fold(view, os.path.join(scratch, f"view-{at}.db")) for at, view in enumerate((current, *views))}
    readable = {view: path for view, path in whole.items() if path}
    sound = [view for view, path in readable.items() if _is_sound(path)]
    last = _last_message(readable[current]) if current in readable else None
    # If the store has no rows of its own, a view is simply its later state, with its edits and deletions. That does not
    # hold for a WAL that Hermes saved, since the store may have been used for weeks afterwards.
    live = [view for view in readable if not name_of(view).startswith(RETIRED)]
    holds = partial(_has_newest_rows, of=readable.get(current)) if options.database else partial(_holds, message=last)
    later = [view for view in live if view != current and holds(readable[view])]
    if _adds_rows(current):
        later = []
    later.sort(key=lambda view: -(_last_message(readable[view]) or (0,))[0])
    # Another database that was made anew adds its rows to those of the deleted one, which keep their ids.
    past = [view for view in live if options.database and name_of(view).startswith(OWN_FILE)]
    base = next(iter([each for each in (*later, *past, *live) if each in sound] + later), current)
    labels = {view: f"{label} as a process saw it ({name_of(view)})" for view in views}
    labels[current] = label
    labels.update({path: labels[view] for view, path in readable.items()})
    others = [view for view in readable if view != base and not (view == current and base in later and view in sound)]
    generations = {readable[view]: _shared_up_to(view) for view in others if view in sound or options.database}
    mixed = [view for view in (base, *others) if view in readable and view not in sound]
    # Another generation's checkpoint can make the store's own WAL look foreign. Its rows can still be carved.
    if current not in mixed and _has_misfit_log(current):
        mixed.append(current)
    mixed_base = base if base in mixed and base not in sound else None
    options = options._replace(generations=generations, mixed=mixed, mixed_base=mixed_base)
    return Arrangement(None if base == current else base, [readable.get(base, base), *generations], options, labels)


def _shared_up_to(view: str) -> int:
    """Returns the last message id that a retired view has without its WAL. The store once had those messages."""
    if not name_of(view).startswith(RETIRED):
        return 0
    with PageFile(view) as seen, PageFile(view, log="none") as alone:
        before = landmarks.look(Database(alone))
        return landmarks.relate(landmarks.look(Database(seen), [before]), before).fork


def _adds_rows(view: str) -> bool:
    try:
        with PageFile(view) as seen:
            if not seen.overlay.page_count:
                return False
            with PageFile(view, log="none") as alone:
                changes = by_page.between(Database(alone), Database(seen), LEASES)
    except Unreadable:
        return bool(files.size(view + "-wal"))
    return bool(changes.counts() or changes.doubts)


def _disown_log(current: str, views: list[str]) -> None:
    """Drop the copied WAL if it belongs to a deleted database, as when only state.db was deleted or replaced."""

    def head(path: str) -> bytes:
        with suppress(FileNotFoundError), open(path + "-wal", "rb") as file:
            return file.read(32)
        return b""

    if head(current) and head(current) in [head(view) for view in views if name_of(view).startswith(OWN_FILE)]:
        files.remove(current + "-wal")


def _fold(view: str, target: str) -> str | None:
    disk.require(os.path.dirname(target), 2 * disk.database_size(view), "a look at the deleted files")
    try:
        with PageFile(view) as pages:
            if name_of(view).startswith("held-") or not _has_misfit_log(view):
                return capture.copy_as_read(pages, target)
    except Unreadable:
        return None
    files.copy(view, target)
    return target


def _has_misfit_log(path: str) -> bool:
    with suppress(Unreadable), PageFile(path) as pages:
        return foreign_wal.judge(Database(pages)) == foreign_wal.FOREIGN
    return False


def _is_sound(path: str) -> bool:
    files.copy(path, path + ".checked")
    try:
        return not settled(probe.examine_copy(path + ".checked")["findings"])
    finally:
        for suffix in ("", *SIDECARS):
            files.remove(path + ".checked" + suffix)


def _last_message(path: str) -> tuple[int, float] | None:
    with suppress(Unreadable), PageFile(path) as pages:
        last = structure.facts(Database(pages))["last_message"]
        return (last["id"], last["at"]) if last else None
    return None


def _has_newest_rows(path: str, of: str | None) -> bool:
    with suppress(Unreadable), PageFile(path) as ours, PageFile(of or path) as theirs:
        return row_identity.has_newest_rows(Database(ours), Database(theirs))
    return False


def _holds(path: str, message: tuple[int, float] | None) -> bool:
    with suppress(Unreadable), PageFile(path) as pages:
        database = Database(pages)
        if not is_store(database.schema) or not message:
            return is_store(database.schema)
        row = database.row(MESSAGES, message[0])
        at = database.schema.tables[MESSAGES].position["timestamp"]
        return bool(row and row.values and row.values[at] == message[1])
    return False
