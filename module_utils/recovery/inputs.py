"""The files that an operation works from, besides the store."""

from __future__ import annotations

import os

from ..backups.archived import age
from ..catalog import candidates, choice, erasures, history, labels
from ..catalog.archived import shelf
from ..catalog.past import landmarks
from ..catalog.past.losses import highest_id
from ..catalog.points import points
from ..catalog.snapshots import manifests
from ..catalog.sources import Origin
from ..errors import BadSetting, StatedbError
from ..findings import STALE_HANDLES, WIPED
from ..health.result import Probe
from ..hermes import transcripts
from ..hermes.store import Store
from ..hermes.transcripts import Progress
from ..host import disk, files
from ..next_step import name_of, step
from ..sqlitefile.pages import CONTENT, open_regular
from . import provenance
from .journal import AS_BUILT, CAPTURE, DELETED, REPLACED, Journal
from .operations import deleted_files
from .operations.request import BuildRequest
from .settings import Settings

_ARCHIVE = "an archive"


def request(store: Store, settings: Settings, planned: Probe, folder: str) -> BuildRequest:
    """Build the operation's request. A copy from the workstation or from off the host is put into `folder`."""
    found, past = {each["verdict"] for each in planned["findings"]}, history.history(store)
    chosen = chosen_copy(store, settings)
    source, chosen = chosen.fetched(store, folder) if chosen else (None, None)
    made = BuildRequest(
        settings.operation,
        database="" if store.has_sessions else store.name,
        named=[source] if source else named(store, settings),
        earlier_views=earlier_views(store) if settings.kind.repairs else [],
        is_sound=found <= {STALE_HANDLES},
        is_wiped=WIPED in found,
        highest_id=highest_id(past),
        remembered=landmarks.remembered(past) if past else [],
        sessions=list(settings.sessions),
        notes=[f"It is made from {chosen}.", *chosen.gaps, *chosen.notes] if chosen else [],
        home=store.folder if store.has_sessions else "",
        turns_done=turns_done(store),
    )
    if store.has_sessions:
        made.shelves, made.erased = shelf.folders_of(store), erasures.times(store)
    if settings.kind.archives and store.has_sessions:
        shelf.require_lasting(store)
        made.cutoff = age.cutoff(store, settings.archive_after)
    if chosen and chosen.reason == _ARCHIVE and settings.kind.from_an_archive:
        made.operation, made.notes = settings.kind.from_an_archive, []
    if chosen and chosen.remote:
        made.labels[made.named[0]] = chosen.source
    if settings.uploaded:
        made.named = [_receive(store, settings.uploaded, folder)]
        made.named = [provenance.checked(store, made.named[0])]
        made.labels[made.named[0]] = settings.upload_label or ""
    with store.account.acting():
        made.found = [] if settings.kind.undoes else candidates.of(store)
        made.found = _since_the_last_choice(store, made.found) if made.is_wiped else made.found
        if made.database and not settings.kind.undoes:
            _order_backups(store, made, past["copy"] if past else None)
        made.origins = candidates.origins(store, [*made.named, *made.found])
    if made.database and chosen and chosen.remote:
        made.origins[made.named[0]] = Origin(highest_id=0, has_search=False, is_spare=False)
    return made


def _order_backups(store: Store, made: BuildRequest, last_good: str | None) -> None:
    present = points(store).all
    made.last_good = next((each.backup.source for each in present if each.source == last_good), "")
    if made.last_good and made.last_good not in made.found:
        made.found.append(made.last_good)
    made.backups = [
        each.backup.source for each in reversed(present) if each.is_last and each.backup.source in made.found
    ]


def chosen_copy(store: Store, settings: Settings) -> choice.Choice | None:
    """Returns the copy on the host that a restore or a merge is to use."""
    if not settings.kind.from_a_copy:
        return None
    if settings.kind.from_an_archive and not settings.upload_label and (archive := _archive_of(store, settings)):
        return choice.Choice(archive.path, archive.record["archived_at"], _ARCHIVE)
    if bool(settings.restore_from) == bool(settings.upload_label):
        either = step(
            "Name it with one of {restore_from} (a snapshot's name or label, a path on the host, a time, or latest) "
            "and {restore_upload} (a file on the workstation).",
            otherwise=step("Give {restore_from} a snapshot's name or label, a path, a time, or latest."),
        )
        raise BadSetting("Say which copy is meant.", either)
    chosen = choice.choose(store, settings.restore_from) if settings.restore_from else None
    return chosen._replace(source=provenance.checked(store, chosen.source)) if chosen and not chosen.remote else chosen


def _archive_of(store: Store, settings: Settings) -> shelf.Archive | None:
    """Returns the archive that is named, or else one that has the conversations, if no other copy is asked for."""
    present, wanted = shelf.of(store), (settings.restore_from or "").strip()
    if wanted and wanted.lower() not in labels.LATEST:
        meant = (wanted, os.path.normpath(store.account.expand(wanted)))
        return next((each for each in present.all if {each.path, each.folder, each.record["name"]} & {*meant}), None)
    with store.account.acting():
        known = present.left() if wanted else present.holders()
    others = [each for each in settings.sessions if each not in known]
    if others and present.unread and not wanted:
        raise StatedbError(f"{others[0]!r} may be archived, but {present.unread[0]}.", shelf.MEND, code="bad_archive")
    if others and len(others) < len(settings.sessions):
        raise BadSetting(
            f"{others[0]!r} is not archived, as other conversations in {name_of('sessions')} are. Check its id, or "
            "restore it in a run of its own."
        )
    return None if others else present.last_with(settings.sessions)


def turns_done(store: Store) -> dict[str, Progress]:
    """Returns how far earlier imports have dealt with each transcript. A turn that was deleted since stays deleted,
    and so does one of an erased conversation."""
    imports = (journal.data.get("imported_turns") for journal in Journal.all(store))
    done = {session: progress for each in imports if each for session, progress in each["progress"].items()}
    erased = erasures.times(store) if store.has_sessions else {}
    with store.account.acting():
        return {**done, **transcripts.up_to(store.folder, erased, done)} if erased else done


def named(store: Store, settings: Settings) -> list[str]:
    if settings.kind.undoes:
        return _to_undo(store)
    paths = [store.account.expand(path) for path in settings.extra_sources] if settings.kind.repairs else []
    for path in paths:
        if not os.path.isabs(path):
            raise BadSetting(
                f"{name_of('extra_sources')} holds {path!r}. Give full paths on the host, or ones that start with ~."
            )
    return [provenance.checked(store, path) for path in paths]


def earlier_views(store: Store) -> list[str]:
    """Returns the views that earlier runs saved but did not get into the store, oldest first."""
    return [view for journal in Journal.all(store) if journal.data.get("unsaved_views") for view in views_of(journal)]


def views_of(journal: Journal, places: tuple[str, ...] = (CAPTURE, DELETED)) -> list[str]:
    folders = [journal.path(place) for place in (*places, *journal.data.get("more_deleted", ()))]
    with journal.store.account.acting():
        return [
            view
            for folder in folders
            for view in deleted_files.beside(os.path.join(folder, os.path.basename(journal.store.path)))
        ]


def _since_the_last_choice(store: Store, found: list[str]) -> list[str]:
    """Drop copies from before the last restore or reset, so that a wipe does not bring back what it discarded."""
    installed = [each for each in Journal.all(store) if each.data.get("installed")]
    chosen = [each for each in installed if each.kind.starts_over]
    if not chosen or any(each.kind.undoes for each in installed[installed.index(chosen[-1]) :]):
        return candidates.since_a_new_start(store, found, 0)
    position = chosen[-1].data.get("position")  # JSON has made a list of it
    later = candidates.since_a_new_start(store, found, chosen[-1].ended_at, (*position,) if position else None)
    return later + [path for path in [chosen[-1].path(AS_BUILT)] if files.exists(path)]


def _to_undo(store: Store) -> list[str]:
    last = next((each for each in reversed(Journal.all(store)) if each.data.get("installed")), None)
    if not last:
        raise StatedbError(
            f"No incident beside {store.path} has installed a store.",
            step("To go back to a snapshot, run {restore}."),
            code="nothing_to_roll_back",
        )
    if last.kind.undoes:
        return []
    if last.kind.erases:
        cause = f"The last operation was an erasure (incident {last.id}), which cannot be undone."
        raise StatedbError(cause, step("To go back to a snapshot, run {restore}."), code="nothing_to_roll_back")
    old, as_built = last.path(REPLACED, os.path.basename(store.path)), last.path(AS_BUILT)
    fate = "has expired" if last.data.get("expired") else "was missing, or has been removed"
    with store.account.acting():
        if not (files.size(old) and files.size(as_built)):
            raise StatedbError(
                f"Incident {last.id} has no old store: it {fate}.",
                step("Run {restore}."),
                code="nothing_to_roll_back",
            )
    return [old, as_built]


def _receive(store: Store, uploaded: str, folder: str) -> str:
    """Copy the upload out of the login user's temporary folder, which the Hermes user cannot read."""
    target = os.path.join(folder, "uploaded.db")
    for suffix in (each for each in (*CONTENT, manifests.SUFFIX) if files.exists(uploaded + each)):
        with open(open_regular(uploaded + suffix), "rb") as source, store.account.acting():
            files.make_folder(folder)
            disk.require(folder, os.fstat(source.fileno()).st_size, "the copy from the workstation")
            files.copy(source.fileno(), target + suffix)
    return target
