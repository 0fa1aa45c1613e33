"""An erasure's part in the copies off the host."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from ...backups.erasing import replacing, sweep
from ...backups.erasing.task import Swept
from ...backups.offsite import archived, send, upkeep
from ...catalog.archived import shelf
from ...catalog.offsite import erased, place
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...host import disk
from ...host.restic_errors import Denied, Missing, NoBucket
from ...next_step import advice, step
from ...text import counted
from . import parts
from .parts import ErasurePart

_PATIENCE = 3600  # for the job, if it is sending just now
_AGAIN = "Then run this again."


def before_the_sweep(store: Store, upload: Callable[[], bool]) -> None:
    """The last copy of a chain stands for all its earlier ones. So the chain that has the text is sent to its end now,
    and never again once it has been cleared on the host."""
    if store.offsite and place.last_sent(store):
        with suppress(StatedbError, OSError):  # the part off the host says why
            if upload():
                return
        send.unstage(store, _PATIENCE)


def after_the_sweep(store: Store, upload: Callable[[], bool]) -> None:
    if store.offsite and place.last_sent(store) and any(each.record["revision"] > 1 for each in shelf.of(store).all):
        with suppress(StatedbError, OSError):
            upload()


def with_its_own_login(store: Store, ids: Collection[str], *, dry_run: bool, only_adds: bool = False) -> ErasurePart:
    """With `only_adds` it sends the record and the cleared archives, and leaves the rest to another login."""
    if not store.offsite:
        sent = place.last_sent(store)
        if not sent:
            return {"changed": False, "summary": [], "left": []}
        remedy = advice(
            "Set {offsite} as it was, and run this again. If that repository is gone, remove {}.",
            place.folder_of(store),
        )
        return parts.only_left(sent["repository"], "copies were sent there, and this run has no login for it", remedy)
    there, home, key = place.of(store), place.home_of(store), place.key_of(store)

    def clear(folder: str) -> Swept:
        return store.runtime.call(sweep.in_folder, folder, list(ids), dry_run=dry_run)

    def work() -> ErasurePart:
        name = place.short_path(home.folder, home.account)
        if dry_run:
            with store.scratch() as scratch:
                return (
                    parts.together([]) if only_adds else _replace(there, name, key, ids, scratch, clear, dry_run=True)
                )
        with send.locked(home, there, _PATIENCE), store.scratch() as scratch:
            is_new = erased.send(store, there, key)
            send.forget_the_files(home)
            done = parts.together([]) if only_adds else _replace(there, name, key, ids, scratch, clear, dry_run=False)
        return {**done, "changed": done["changed"] or is_new, "left": [*done["left"], *_archives(store, there, name)]}

    return _explained(there, work, has_sent=bool(place.last_sent(store, there)))


def with_another_login(there: place.Place, home: str, key: str, ids: Collection[str], *, dry_run: bool) -> ErasurePart:
    """For the workstation, whose login may remove copies. `home` is as the copies name it."""

    def work() -> ErasurePart:
        with disk.scratch(tempfile.gettempdir()) as scratch:
            return _replace(
                there, home, key, ids, scratch, partial(sweep.in_folder, ids=ids, dry_run=dry_run), dry_run=dry_run
            )

    return _explained(there, work, has_sent=True)


def _replace(
    there: place.Place,
    home: str,
    key: str,
    ids: Collection[str],
    scratch: str,
    clear: replacing.Sweep,
    *,
    dry_run: bool,
) -> ErasurePart:
    outdated = archived.superseded(there)
    if not dry_run:
        upkeep.forget(there, outdated, replacing.PATIENCE)
    replaced = replacing.Replacing(there, home, key, ids, scratch, clear).run(dry_run=dry_run)
    count, done = replaced.copies + len(outdated), "would be" if dry_run else "were"
    line = f"{counted(count, 'copies')} {done} cleared" if count else "nothing to clear"
    remedy = f"Run restic check on it, and remove that copy with restic forget. {_AGAIN}"
    return {
        "changed": bool(count or replaced.has_freed),
        "summary": [f"Off the host, in {there}: {line}"],
        "left": [{"path": str(there), "reason": each, "step": remedy} for each in replaced.unread],
    }


def _archives(store: Store, there: place.Place, home: str) -> Iterator[parts.OutOfReach]:
    """An archive is cleared on the host, and then sent again."""
    local = {each.record["name"]: each.record["revision"] for each in shelf.of(store).all}
    ours = (each for each in there.archives() if (each.home, each.key) == (home, place.key_of(store)))
    for name, sent in {each.name: each for each in sorted(ours, key=lambda each: each.revision)}.items():
        if name not in local:
            remedy = f"If it may have them, remove it with restic forget --prune {sent.id[:8]}. {_AGAIN}"
            yield {"path": str(there), "reason": f"it has the archive {name}, which this host lacks", "step": remedy}
        elif sent.revision < local[name]:
            remedy = advice("Run {backup}.", otherwise=step("Wait for the next upload."))
            yield {"path": str(there), "reason": f"it lacks the cleared archive {name}", "step": f"{remedy} {_AGAIN}"}


def _explained(there: place.Place, work: Callable[[], ErasurePart], *, has_sent: bool) -> ErasurePart:
    left = partial(parts.only_left, str(there))
    try:
        return work()
    except Denied as error:
        remedy = advice(
            "Give a login that may remove copies in {offsite_maintenance}, and run this again.",
            otherwise=step("Let this host's login remove copies for one run, and run this again."),
        )
        return left(f"it may be append-only, and its copies stay as they are. {error.cause}", remedy)
    except (StatedbError, OSError) as error:
        if isinstance(error, Missing) and not (has_sent or isinstance(error, NoBucket)):
            return {"changed": False, "summary": [f"Off the host: nothing was ever sent to {there}"], "left": []}
        return left("its copies have not all been cleared", f"{explain(error)} {_AGAIN}")
