"""Which of a profile's databases does an operation work on, and does it work on its files?"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..catalog import members
from ..catalog.files import paths
from ..catalog.offsite import fetch
from ..catalog.points import points
from ..errors import BadSetting, StatedbError
from ..hermes.store import Store
from ..host import files
from ..next_step import advice, name_of, step
from .files import planning
from .journal import END, Journal
from .outcome import RECOVERED
from .settings import Settings


def of(store: Store, settings: Settings, *, known: Collection[str] = (), ignored: Sequence[str] = ()) -> list[Store]:
    """Returns them in the order of the work: the session store, the other databases, and then the files. `known` and
    `ignored` are as for `members.databases`."""
    if settings.files:
        return _named(store, settings)
    if settings.kind.undoes:
        return _of_the_last_run(store)
    if not settings.kind.repairs:
        return [store]
    found = [store, *members.databases(store, known=known, ignored=ignored)]
    found += (each.store for each in Journal.of_profile(store) if each.interrupted)
    lacks_files = _lacks_files(store)
    if store.offsite and (lacks_files or not files.may_exist(store.path)) and not points(store).all:
        with suppress(StatedbError, OSError):  # the session store's own recovery says why
            names = [each.name for each in fetch.other_databases(store)]
            found += members.databases(store, search=False, known=names, ignored=ignored)
    return _in_order([*found, store.files] if lacks_files else found)


def one_of(store: Store, settings: Settings) -> Store:
    """For a caller that works on one at a time, and may have named only the profile."""
    if not (settings.files and store.has_sessions):
        return store
    first, *more = _named(store, settings)
    if more:
        raise BadSetting(f"{name_of('files')} must name one database, or only plain files. Make a call for each.")
    return first


def settings_for(target: Store, settings: Settings, *, is_first: bool = True) -> Settings:
    """Leaves out what is meant for another target. The copies that the operator has named are the first one's."""
    named = []
    if settings.files:
        _named(target.main, settings)
        named = [path for path, owner in _owners(target.main, settings).items() if owner.name == target.name]
        if not named:
            raise BadSetting(f"{name_of('files')} does not name {target.named_path}. Nothing was changed.")
    return replace(
        settings,
        files=named,
        extra_sources=settings.extra_sources if is_first and not target.is_files else [],
        import_unsaved=settings.import_unsaved and target.has_sessions,
    )


def left_alone(store: Store, settings: Settings) -> list[str]:
    """A folder means its plain files. Returns a line for each database in it, since that stays as it is."""
    owners = _owners(store, settings)
    folders = tuple(os.path.join(path, "") for path, owner in owners.items() if owner.is_files)
    inside = (each.name for each in members.databases(store) if each.name.startswith(folders)) if folders else ()
    return [
        f"Note: {name} is a database, which its folder does not include. "
        + advice("To include it, name it in {files}.")
        for name in inside
        if name not in owners
    ]


def _owners(store: Store, settings: Settings) -> dict[str, Store]:
    named = (paths.within(store, each) for each in settings.files)
    return {path: paths.database_of(store, path) or store.files for path in named}


def _named(store: Store, settings: Settings) -> list[Store]:
    kind, option = settings.kind, name_of("files")
    if not (kind.from_a_copy or kind.undoes or kind.repairs):
        raise BadSetting(
            f"{option} is set, but a {kind.name} is only for the session store. Nothing was changed.",
            step("Leave it out, or run {restore}."),
        )
    if settings.sessions:
        raise BadSetting(f"Both {option} and {name_of('sessions')} are set. Restore one, and then the other.")
    owners = _owners(store, settings)
    found = _in_order(owners.values())
    plain = next((path for path, owner in owners.items() if owner.is_files), None)
    if plain is not None and kind.repairs:
        raise BadSetting(
            f"{plain} is no database, and only a database can be repaired.",
            step("To get an earlier version back, run {restore}.", files=[plain], restore_from="latest"),
        )
    if plain is not None and kind.needs_confirmation:
        raise BadSetting(f"{plain} is no database, so it cannot be merged. Leave out {name_of('merge')}.")
    if (settings.upload_label or settings.extra_sources) and (plain is not None or len(found) > 1):
        copy = name_of("restore_upload" if settings.upload_label else "extra_sources")
        raise BadSetting(f"{copy} names a copy of one database. Name only that database in {option}, or leave it out.")
    return found


def _of_the_last_run(store: Store) -> list[Store]:
    """A rollback is not such a run, so a second one finishes the first or does nothing, and never goes further back."""
    if Journal.doubts(store):
        return [store]  # its plan refuses, since the last run may be the one that cannot be read
    journals = [each for each in Journal.of_profile(store) if not each.kind.undoes]
    done = [each for each in journals if each.data.get("installed") or (each.store.is_files and each.state != END)]
    run = done[-1].data.get("run") if done else None
    _require_no_upgrade_since(store, done[-1] if done else None)
    last = [each for each in done if each.data.get("run") == run] if run else done[-1:]
    found = _in_order(each.store for each in last) or [store]
    if any(each.interrupted and found != [each.store] for each in journals):
        raise StatedbError("The last operation was interrupted.", step("Run {recover} first."), code="recover_first")
    return found


def _require_no_upgrade_since(store: Store, last: Journal | None) -> None:
    """The old files would be those of another release than the one that is installed."""
    for each in (each for each in Journal.of_profile(store) if each.kind.changes_hermes):
        is_later = each.sequence > (last.sequence if last else 0) and each.data.get("outcome") == RECOVERED
        is_its_own = last and last.data.get("run") == each.data.get("run")
        if is_its_own or (is_later and not each.data.get("upgrade", {}).get("is_unchanged")):
            raise StatedbError(
                "The last operation on this home changed Hermes' release, which a rollback cannot undo.",
                step("To take an upgrade back, run {upgrade}.", go_back=True),
                code="cannot_roll_back",
            )


def _lacks_files(store: Store) -> bool:
    try:
        return planning.is_needed(store.files)
    except (StatedbError, OSError):
        return True  # their own plan says why, and the databases are still looked at


def _in_order(stores: Iterable[Store]) -> list[Store]:
    by_name = {each.name: each for each in stores}
    return sorted(by_name.values(), key=lambda each: (not each.has_sessions, each.is_files, each.name))
