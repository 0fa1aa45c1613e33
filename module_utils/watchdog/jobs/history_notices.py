"""Sends one notice when a store has gone back or was emptied. Only a person can say whether that was intended."""

from __future__ import annotations

import time

from ...catalog.past import history as past
from ...catalog.past import landmarks
from ...catalog.past.formats import Landmarks
from ...catalog.past.history import HEADLINES, History
from ...catalog.past.landmarks import Look
from ...catalog.past.lineage import WENT_BACK
from ...next_step import worded_by
from ...recovery.journal import Journal
from ..formats import Notes
from ..profiles import Profile


def remembered(notes: Notes) -> History | None:
    """Returns the store's history as the job last saw it. A state file from 0.1.0 has only the highest id."""
    if "highest_id" not in notes:
        return None
    early: Landmarks = {"identity": None, "highest_id": notes["highest_id"], "marks": []}
    return past.of_landmarks(notes.get("landmarks", early), "")


def tell(profile: Profile, now: Look, history: History | None) -> None:
    notes, _ = profile.recall()
    known = past.judge(now, history).setbacks
    with worded_by(profile.config.at_workstation()):
        new = [(each["kind"], past.explain(each)) for each in known if each["copy"] not in notes.get("setbacks", ())]
    # Only the job's own state knows about messages written since the last snapshot.
    recent = past.judge(now, remembered(notes))
    lost = [(WENT_BACK, each["message"]) for each in recent.findings]
    lost += [(each["kind"], each["evidence"]) for each in recent.setbacks]
    if lost and not new and not Journal.installed_since(profile.store, notes.get("highest_id_at", 0)):
        new = lost
    for kind, evidence in new:
        profile.notify(HEADLINES[kind], f"{evidence[0].upper()}{evidence[1:]}.")
    with profile.edit() as (notes, _):
        notes["setbacks"] = [each["copy"] for each in known]
        if now["highest_id"] is not None:
            notes["highest_id"], notes["highest_id_at"] = now["highest_id"], time.time()
            notes["landmarks"] = landmarks.kept(now)
