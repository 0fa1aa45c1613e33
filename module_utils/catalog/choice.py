"""Which point does a name, a label, a path, a time or `latest` mean?"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from .. import dates
from ..errors import BadSetting, StatedbError, explain
from ..hermes import places
from ..hermes.store import Store
from ..next_step import name_of, step
from . import archives, labels, timeline
from .increments import chains
from .offsite import fetch, place
from .offsite.fetch import FOREVER, Remote
from .offsite.tags import StoreSpan
from .points import Point, Points, missing, newest, points
from .snapshots import manifests

_LISTED = 8


class Choice(NamedTuple):
    source: str
    taken_at: float | None = None
    reason: str = ""  # why it was chosen, so that a misread date shows before anything is done
    gaps: Sequence[str] = ()  # a sentence for each fault that may have kept the right point from being chosen
    notes: Sequence[str] = ()  # how else it differs from what was asked for
    remote: Remote | None = None  # set if the copy is off the host; `source` then only describes it
    reach: float = 0  # up to when the store is known to have had just its rows

    def fetched(self, store: Store, folder: str) -> tuple[str, Choice]:
        """Returns a name to unpack. A copy that is off the host is fetched into `folder`, and then known exactly."""
        if not self.remote:
            return self.source, self
        found = self.remote.fetch(store, folder)
        gaps, moment = [*self.gaps, *found["gaps"]], found["moment"]
        return found["path"], Choice(self.source, moment, off_the_host(moment), gaps, found["notes"], self.remote)

    def __str__(self) -> str:
        return f"{self.source} ({self.reason})" if self.reason else self.source


def choose(store: Store, wanted: str) -> Choice:
    wanted, setting, present = wanted.strip(), name_of("restore_from"), points(store)
    until = _time_of_the_store(store, wanted) if not labels.named(present.manifests, wanted) else None
    with store.account.acting():
        chosen = None if until else _by_name(store, wanted, present)
    if chosen:
        _require_its_own(store, chosen.source, present)
        return chosen
    until = until or (FOREVER if wanted.lower() in labels.LATEST else dates.end_in_the_past(wanted, setting))
    chosen, gaps = _by_time(present, wanted, until) if until else (None, [])
    lost = [text for at, text in missing(store) if (chosen.reach if chosen else 0) < at <= (until or 0)]
    gaps += [f"A nearer copy may have been overlooked: {each.rstrip('.')}." for each in (*present.unread, *lost)]
    if until:
        try:
            remote = _better_off_the_host(store, present, chosen, until)
        except (StatedbError, OSError) as error:
            gaps, remote = [*gaps, f"The copies off the host were not looked at. {explain(error)}"], None
        if remote:
            moment = remote.offer.moment
            # What is missing on the host still counts, unless this copy goes past it.
            ends = max((each.until for each in present.good if each.gap and each.at <= until), default=0)
            lacking = gaps if moment < min(until, ends) - 1e-3 else []
            return Choice(str(remote), moment, off_the_host(moment), [*lacking, *remote.offer.gaps], remote=remote)
    if chosen:
        return chosen._replace(gaps=gaps)
    if until:
        understood = "" if until == FOREVER else f", which is {dates.text_of(until)},"
        kind = "backup of the files" if store.is_files else "snapshot"
        cause = f"{store.snapshots} has no good {kind} from {wanted!r}{understood} or before"
    else:
        cause = f"{setting} is {wanted!r}, which is no file on the host, no label and no date such as 2026-03-01 14:00"
    full = [each.snapshot for each in present.snapshots(manifests.FULL) if each.snapshot][-_LISTED:]
    names = [each.get("label") or os.path.basename(each["snapshot"]) for each in full]
    offer = f"Its full snapshots are {', '.join(names)}." if names else "It has no full snapshot."
    elsewhere = step(
        "For a copy on the workstation, set {restore_upload}.",
        otherwise=step("{catalog} lists every copy. If they are in another folder, name it with {snapshot_dir}."),
    )
    if store.is_files:
        older = "Release 0.2.0 sent the files only with the whole home."
        whole = step(
            "{} For those, move the home away and run {rebuild}.",
            older,
            otherwise=step("{} Use restic restore.", older),
        )
        steps = [step("To save them from now on, run {snapshot}."), *([whole] if store.offsite else [])]
        raise StatedbError(" ".join([f"{cause}.", *gaps]), *(steps if not present.all else steps[1:]), code="no_copy")
    raise StatedbError(" ".join([f"{cause}.", *gaps, offer]), elsewhere, code="no_copy")


def later_off_the_host(store: Store) -> Remote | None:
    """Returns a copy off the host that is newer than every intact one on it."""
    present = points(store)
    return _better_off_the_host(store, present, _by_time(present, labels.LATEST[0], FOREVER)[0], FOREVER)


def off_the_host(moment: float) -> str:
    return f"off the host, with the rows of {dates.text_of(moment)}"


def _better_off_the_host(store: Store, present: Points, chosen: Choice | None, until: float) -> Remote | None:
    """Nothing is fetched."""
    reach = chosen.reach if chosen else 0
    if not store.offsite or (chosen and reach >= min(until, time.time()) - timeline.SLACK and not chosen.gaps):
        return None
    there, copies = place.listed(store)
    best = fetch.best(store, there, copies, until, reach)
    if not best or (chosen and best.moment <= reach + 1e-3):
        return None
    if chosen and not best.plain and _is_on_the_host(best.copy.stores[place.key_of(store)], present):
        return None
    return Remote(there, best, until)


def _is_on_the_host(span: StoreSpan, present: Points) -> bool:
    """Whether the host still has the very points that were sent, whatever their times say."""
    sent = (each for each in present.all if each.number >= span.last and each.backup.sent_as == span.folder)
    return any(not each.gap for each in sent)


def _time_of_the_store(store: Store, wanted: str) -> float | None:
    """A point of the session store also stands for the profile's other databases and files, as they were then."""
    if not store.parent or wanted.lower() in labels.LATEST or dates.end_of(wanted):
        return None
    present = points(store.parent, trusting=True)
    with store.account.acting():
        named = _by_name(store.parent, wanted, present)
    chain, number = (chains.named(named.source) if named else None) or (None, None)
    if chain:
        row = [one for each in present.all if each.backup.path == chain.folder for one in each.unfolded()]
        return next((each.at for each in reversed(row) if number in (None, each.number)), None)
    return named.taken_at if named else None


def _require_its_own(store: Store, source: str, present: Points) -> None:
    """Two boards have the same tables, so only the place of a backup shows whose it is."""
    chain, _ = chains.named(source) or (None, None)
    path = chain.folder if chain else source
    is_its_own = any(each.path == path for each in present.backups)
    other = places.database_kept_in(chain.snapshots if chain else os.path.dirname(source))
    if not is_its_own and (other not in (None, store.name) or (store.is_files and not other)):
        what = "Hermes' files" if store.is_files else store.name
        raise StatedbError(
            f"{source} is no copy of {what}.",
            step("Name a time, or another copy, in {restore_from}."),
            code="unusable_copy",
        )


def _by_name(store: Store, wanted: str, present: Points) -> Choice | None:
    path, ours = store.account.expand(wanted), {each.source: each for each in present.snapshots()}
    folders = [""] if os.path.isabs(path) else [*store.snapshot_folders, store.folder]
    labelled = [each["snapshot"] for each in labels.named(present.manifests, wanted)[-1:]]
    namesakes = {
        each["sha256"]: each["snapshot"] for each in present.manifests if os.path.basename(each["snapshot"]) == wanted
    }
    if len(namesakes) > 1 and not labelled:
        raise BadSetting(
            f"Two different snapshots are named {wanted}: {' and '.join(namesakes.values())}. Give the whole path."
        )
    for candidate in (*labelled, *(os.path.join(each, path) for each in folders)):
        point = ours.get(candidate)
        if point and point.gap:
            raise StatedbError(f"{point.gap.reason}. Choose another copy.", code="bad_checksum")
        if os.path.isfile(archives.split(candidate)[0]) or chains.named(candidate):
            return Choice(
                candidate, point.at if point else None, f"labelled {wanted!r}" if candidate in labelled else ""
            )
    return None


def _by_time(present: Points, wanted: str, until: float) -> tuple[Choice | None, list[str]]:
    """Also returns a sentence for each fault that may have kept the right point from being chosen."""
    row, before, after, gaps = _around(present.good, until)
    last = newest(row[: before + 1])
    passed_over = row[row.index(last) + 1 if last else 0 : None if after is None else after + 1]
    broken = [each.gap for each in passed_over if each.gap and (each.gap.since <= until or until >= time.time())]
    if last and last.at < until - 1e-6:
        gaps += [
            f"The backups cannot be followed past {dates.text_of(last.at)}, because {each.reason}."
            for each in broken[:1]
        ]
    elif not last:
        gaps += [f"A backup cannot be used, because {each.reason}." for each in broken[:1]]
        return None, gaps
    reach = _reach(last, passed_over[0] if passed_over else None)
    notes = timeline.on_a_pause(reach, until) if until != FOREVER and not gaps else []
    point = _before_an_operation(row[: row.index(last) + 1]) if until == FOREVER else last
    when = "" if until == FOREVER else f" from {wanted!r}, which is {dates.text_of(until)}, or before"
    reason = (
        f"the increment of {dates.text_of(point.at)}, the last one"
        if point.chain
        else f"the snapshot of {dates.text_of(point.at)}, the last good one"
    )
    reason += when if point is last else " before the store was last replaced"
    return Choice(point.source, point.at, reason, gaps, notes, reach=min(reach, until, time.time())), gaps


def _around(row: list[Point], until: float) -> tuple[list[Point], int, int | None, list[str]]:
    """Returns the points, the places of those just before and just after a time, and any doubt about the clock."""
    # A time that has not ended yet, such as `today`, means the last point, whatever that is dated.
    if until >= time.time():
        return row, len(row) - 1, None, []
    # All the increments in a file are of one hour.
    row = [one for each in row for one in (each.unfolded() if each.at // 3600 == until // 3600 else [each])]
    weighed = [index for index, each in enumerate(row) for _ in range(each.stands_for)]
    found = timeline.nearest([row[index].at for index in weighed], until)
    before, after, rival = (None if each is None else weighed[each] for each in found)
    # Whichever time is wrong, a later point is the one that is meant if a job has seen its rows again in time.
    if before is not None and rival is not None and before < rival < (after or len(row)):
        following = row[rival + 1] if rival + 1 < len(row) else None
        if row[before].at <= _reach(row[rival], following) <= until:
            before, rival = rival, None
    gaps = [] if rival is None else [timeline.on_a_wrong_clock(row[rival].source, row[rival].at)]
    return row, -1 if before is None else before, after, gaps


def _reach(point: Point, following: Point | None) -> float:
    """An increment's rows hold until the last look before the next one. Format 1 does not say when that was."""
    if not (following and following.backup is point.backup and not following.gap):
        return point.until
    first = following.unfolded()[0]
    return timeline.held_until(point.at, first.header.get("since", first.at) if first.header else 0, first.at)


def _before_an_operation(row: list[Point]) -> Point:
    """Right after a reset or a merge, the operator wants the store from before it."""

    def is_its_result(point: Point) -> bool:
        manifest = point.backup.manifest
        if not (manifest and manifest.get("after_operation")):
            return False
        if point.snapshot:
            return True
        # Hermes writes a little to a store as it starts. In another database, any edit is news.
        is_first = point.number == 1 and not point.gap
        return is_first and (point.counts == manifest["counts"] if point.counts else not point.has_edits)

    end = len(row)
    while end and is_its_result(row[end - 1]):
        end -= 1
    return newest(row[:end]) or row[-1]
