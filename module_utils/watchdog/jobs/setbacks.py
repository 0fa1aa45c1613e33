"""Sends one notice when a store has gone back or was emptied. Only a person can say whether that was intended."""

from __future__ import annotations

import os
import time

from ...catalog.past import landmarks, losses
from ...catalog.past.formats import Landmarks, Setback
from ...catalog.past.lineage import WENT_BACK
from ...catalog.past.losses import HEADLINES, History
from ...host import holders
from ...next_step import worded_by
from ...recovery.journal import Journal
from ..formats import Notes
from ..profiles import Profile

_REMEMBERED = 20


def tell(profile: Profile, setbacks: list[Setback]) -> bool:
    """Whichever job sees a setback first tells of it. Returns True if any was new."""
    with profile.edit() as (notes, _):
        told = notes.get("setbacks", [])
        new = [each for each in setbacks if _name(each["copy"]) not in map(_name, told)]
        notes["setbacks"] = [*told, *(each["copy"] for each in new)][-_REMEMBERED - len(setbacks) :]
    for each in new:
        with worded_by(profile.config.at_workstation()):
            evidence = losses.explain(each)
        profile.notify(HEADLINES[each["kind"]], evidence)
    return bool(new)


def last_look(notes: Notes) -> History | None:
    """Returns the store's history as the watch job last saw it. A state file from 0.1.0 has only the highest id."""
    if "highest_id" not in notes:
        return None
    early: Landmarks = {"identity": None, "highest_id": notes["highest_id"], "marks": []}
    now = time.time()
    return losses.of_landmarks(notes.get("landmarks", early), "", min(notes.get("highest_id_at", now), now))


def watch(profile: Profile, now: landmarks.Look, past: History | None) -> None:
    """Where no point has been taken since its last look, only the job knows of the messages that it saw then."""
    notes, _ = profile.recall()
    judged, recent = losses.judge(now, past), losses.judge(now, last_look(notes))
    point, inode = past["copy"] if past else "", (holders.identity(profile.store.path) or (0, 0))[1]
    was_point, was_inode = notes.get("looked_at", (point, 0))
    lost = [(WENT_BACK, each["message"]) for each in recent.findings]
    lost += [(each["kind"], each["evidence"]) for each in recent.setbacks]
    is_told = tell(profile, judged.setbacks) or point != was_point or judged.new
    if lost and not is_told and not (inode != was_inode and Journal.has_installed(profile.store)):
        for kind, evidence in lost:
            profile.notify(HEADLINES[kind], evidence)
    if now["highest_id"] is not None:
        with profile.edit() as (notes, _):
            notes["highest_id"], notes["highest_id_at"] = now["highest_id"], time.time()
            notes["landmarks"], notes["looked_at"] = landmarks.kept(now), (point, inode)


def _name(copy: str) -> str:
    """It stays the same when the backups move."""
    folder, name = os.path.split(copy)
    return name if name.endswith(".gz") else f"{os.path.basename(folder)}/{name}"
