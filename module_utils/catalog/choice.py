"""Picks the copy that an operator means by a name, a label, a path or a time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .. import dates
from ..errors import BadSetting, StatedbError, explain
from ..hermes.store import Store
from ..next_step import name_of, step
from . import archives
from .increments import chains
from .offsite.fetch import FOREVER, Remote, better_than
from .snapshots import labels, manifests
from .snapshots.formats import Manifest

_LISTED = 8


class Choice(NamedTuple):
    source: str
    taken_at: float | None = None
    reason: str = ""  # why it was chosen, so that a misread date shows before anything is done
    gaps: Sequence[str] = ()  # a sentence for each broken link that kept a later moment from being chosen
    remote: Remote | None = None  # set if the copy is off the host; `source` then only describes it

    def path(self, store: Store, folder: str) -> str:
        """Returns a name that salvage takes. A copy that is off the host is fetched into `folder`."""
        return self.remote.fetch(store, folder) if self.remote else self.source

    def __str__(self) -> str:
        return f"{self.source} ({self.reason})" if self.reason else self.source


def choose(store: Store, wanted: str) -> Choice:
    wanted, setting = wanted.strip(), name_of("restore_from")
    with store.account.acting():
        ours = manifests.of_store(store)
        chosen = _by_name(store, wanted, ours)
        if chosen:
            return chosen
        until = FOREVER if wanted.lower() in labels.LATEST else dates.end_in_the_past(wanted, setting)
        chosen, gaps = _by_time(store, wanted, until, ours) if until else (None, [])
    if until:
        try:
            remote = better_than(store, _reach(store, chosen, until), until)
        except (StatedbError, OSError) as error:
            gaps, remote = [*gaps, f"The copies off the host were not looked at. {explain(error)}"], None
        if remote:
            return Choice(str(remote), remote.offer.moment, remote.reason, remote=remote)
    if chosen:
        return chosen._replace(gaps=gaps)
    if until:
        understood = "" if until == FOREVER else f", which is {dates.text_of(until)},"
        cause = f"{store.snapshots} has no good snapshot from {wanted!r}{understood} or before"
    else:
        cause = f"{setting} is {wanted!r}, which is no file on the host, no label and no date such as 2026-03-01 14:00"
    full = [each for each in ours if each["kind"] == manifests.FULL][-_LISTED:]
    names = [each.get("label") or os.path.basename(each["snapshot"]) for each in full]
    offer = f"Its full snapshots are {', '.join(names)}." if names else "It has no full snapshot."
    elsewhere = step(
        "For a copy on the workstation, set {restore_upload}.",
        otherwise=step("{catalog} lists every copy. If they are in another folder, name it with {snapshot_dir}."),
    )
    raise StatedbError(" ".join([f"{cause}.", *gaps, offer]), elsewhere, code="no_copy")


def later_off_the_host(store: Store) -> Remote | None:
    """Returns a copy off the host that is newer than every intact one on it."""
    with store.account.acting():
        chosen, _ = _by_time(store, labels.LATEST[0], FOREVER, manifests.of_store(store))
    return better_than(store, _reach(store, chosen, FOREVER), FOREVER)


def _reach(store: Store, chosen: Choice | None, until: float) -> float:
    """Returns how near a copy on the host comes to `until`. An increment holds until the next, if nothing is lost."""
    reached = (chosen.taken_at or 0) if chosen else 0
    if not store.offsite:
        return reached
    with store.account.acting():
        found = chains.named(chosen.source) if chosen else None
        reaching = [found[0]] if found else []
        # `latest` passes over the copies from right after an operation, and those were sent off the host too.
        if until == FOREVER:
            reaching, newest = chains.of_store(store)[-1:] + reaching, manifests.newest(manifests.of_store(store))
            reached = max(reached, manifests.taken_at(newest) if newest else 0)
        for chain in reaching:
            reached = max(reached, min(until, chain.certain_until(chain.links()) or 0))
    return reached


def _by_name(store: Store, wanted: str, ours: list[Manifest]) -> Choice | None:
    path = store.account.expand(wanted)
    places = [""] if os.path.isabs(path) else [*manifests.folders_of(store), store.folder]
    labelled = [each["snapshot"] for each in labels.named(ours, wanted)[-1:]]
    namesakes = {each["sha256"]: each["snapshot"] for each in ours if os.path.basename(each["snapshot"]) == wanted}
    if len(namesakes) > 1 and not labelled:
        raise BadSetting(
            f"Two different snapshots are named {wanted}: {' and '.join(namesakes.values())}. Give the whole path."
        )
    for candidate in (*labelled, *(os.path.join(place, path) for place in places)):
        known = next((each for each in ours if each["snapshot"] == candidate), None)
        if known and not manifests.is_intact(known):
            raise StatedbError(f"{candidate} does not match its checksum. Choose another copy.", code="bad_checksum")
        if os.path.isfile(archives.split(candidate)[0]) or chains.named(candidate):
            reason = f"labelled {wanted!r}" if candidate in labelled else ""
            return Choice(candidate, manifests.taken_at(known) if known else None, reason)
    return None


def _by_time(store: Store, wanted: str, until: float, ours: list[Manifest]) -> tuple[Choice | None, list[str]]:
    when = "" if until == FOREVER else f" from {wanted!r}, which is {dates.text_of(until)}, or before"
    in_time = [each for each in ours if manifests.taken_at(each) <= until]
    # Prefer snapshots not taken right after a reset or a merge: the operator wants the store from before it.
    preferred = (each for each in in_time if not each.get("after_operation"))
    snapshot = manifests.newest(preferred) or manifests.newest(in_time)
    chosen, gaps = None, list[chains.Gap]()
    if snapshot:
        chosen = Choice(snapshot["snapshot"], manifests.taken_at(snapshot), f"the newest good snapshot{when}")
    for chain in reversed(chains.of_store(store)):
        began = chain.head["started_at"] if chain.head else 0
        # Whatever the clock said, increments are later than their own snapshot.
        to_beat = (chosen.taken_at or 0) if chosen and chosen.source != chain.snapshot else 0
        if began > until or chain.ends_at <= to_beat:
            continue
        with chains.reading(chain.snapshots):
            links = chain.links()
            header = chain.last_sound(links.whole, until)
        gaps += [each._replace(until=chain.ends_at) for each in links.gaps[:1] if each.since <= until]
        is_an_operations = chain.manifest and chain.manifest.get("after_operation") and until == FOREVER
        if not header or (chosen and is_an_operations and header["number"] == 1):
            continue
        if header["taken_at"] > to_beat:
            reason = f"the increment of {dates.text_of(header['taken_at'])}, the last one{when}"
            chosen = Choice(chain.source(header["number"]), header["taken_at"], reason)
    reached = (chosen.taken_at or 0) if chosen else 0
    said = [
        f"The increments cannot be followed past {dates.text_of(reached)}, because {each.reason}."
        if chosen
        else f"The increments cannot be used, because {each.reason}."
        for each in gaps
        if reached < min(each.until, until - 1e-6)
    ]
    return chosen, said
