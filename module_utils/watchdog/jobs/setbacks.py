"""Sends one notice when a store has gone back or was emptied. Only a person can say whether that was intended."""

from __future__ import annotations

import os
import time
from urllib.parse import quote

from ...alerts.message import CRITICAL
from ...catalog.past import landmarks, losses
from ...catalog.past.formats import Landmarks, Setback
from ...catalog.past.lineage import WENT_BACK
from ...catalog.past.losses import HEADLINES, History
from ...catalog.points import points
from ...findings import Finding
from ...host import holders
from ...next_step import worded_by
from ...recovery.journal import Journal
from ..config import Remedy
from ..formats import Notes
from ..problems import Sign
from ..profiles import Profile

_REMEMBERED = 20


def tell(profile: Profile, setbacks: list[Setback]) -> bool:
    """Whichever job sees a setback first tells of it. Returns True if any was new."""
    with profile.edit() as (notes, _):
        told = notes.get("setbacks", [])
        new = [each for each in setbacks if _name(_record(each)) not in map(_name, told)]
        notes["setbacks"] = [*told, *map(_record, new)][-_REMEMBERED - len(setbacks) :]
    for each in new:
        with worded_by(profile.config.at_workstation()):
            evidence = losses.explain(each)
        _notify(profile, each["kind"], evidence, _remedy(profile, each))
    return bool(new)


def _remedy(profile: Profile, setback: Setback) -> Remedy:
    if setback["kind"] == losses.HOME_LOST:
        return profile.config.remedy("recover")
    if profile.store.is_files and "files" in setback:
        return profile.remedy("restore", files=setback["files"], restore_from=setback["copy"])
    return profile.config.remedy("health")


def _notify(profile: Profile, kind: str, clause: str, remedy: Remedy) -> None:
    # A clause that begins with a file's name must keep its case.
    evidence = f"{clause}." if profile.store.is_files else f"{clause[0].upper()}{clause[1:]}."
    profile.send_notice(Sign(CRITICAL, HEADLINES[kind].replace("the store", profile.title), [evidence], remedy))


def last_look(notes: Notes) -> History | None:
    """Returns the store's history as the watch job last saw it. A state file from 0.1.0 has only the highest id."""
    if "highest_id" not in notes and "landmarks" not in notes:
        return None
    early: Landmarks = {"identity": None, "highest_id": notes.get("highest_id"), "marks": []}
    now = time.time()
    return losses.of_landmarks(notes.get("landmarks", early), "", min(notes.get("highest_id_at", now), now))


def since_an_unsaved_look(database: Profile, now: landmarks.Look, seen: list[Finding]) -> list[Finding]:
    """Returns a finding if a database that was seen before it had any backup has been made anew since."""
    (notes, found), store = database.recall(), database.store
    before = last_look(notes)
    if not before or any(each.get("starts_over") for each in points(store).manifests) or Journal.has_installed(store):
        return []
    before["is_replaced"] = found.is_wiped or notes.get("looked_at", ("", 0))[1] != _inode(database)
    wiped = losses.judge(now, before, seen).findings
    return [{**each, "message": f"{each['message']}, before its first backup"} for each in wiped]


def watch(profile: Profile, now: landmarks.Look, past: History | None) -> None:
    """Where no point has been taken since its last look, only the job knows of the messages that it saw then."""
    notes, _ = profile.recall()
    judged, point, inode = losses.judge(now, past), past["copy"] if past else "", _inode(profile)
    if profile.database:
        tell(profile, judged.setbacks)
        with profile.edit() as (notes, _):
            notes.pop("landmarks", None)
            if not past:
                notes["landmarks"], notes["looked_at"] = landmarks.kept(now), (point, inode)
        return
    recent = losses.judge(now, last_look(notes))
    was_point, was_inode = notes.get("looked_at", (point, 0))
    lost = [(WENT_BACK, each["message"]) for each in recent.findings]
    lost += [(each["kind"], each["evidence"]) for each in recent.setbacks]
    is_told = tell(profile, judged.setbacks) or point != was_point or judged.new
    if lost and not is_told and not (inode != was_inode and Journal.has_installed(profile.store)):
        for kind, evidence in lost:
            _notify(profile, kind, evidence, profile.config.remedy("health"))
    if now["highest_id"] is not None:
        with profile.edit() as (notes, _):
            notes["highest_id"], notes["highest_id_at"] = now["highest_id"], time.time()
            notes["landmarks"], notes["looked_at"] = landmarks.kept(now), (point, inode)


def _inode(profile: Profile) -> int:
    return (holders.identity(profile.store.path) or (0, 0))[1]


def _record(setback: Setback) -> str:
    """One point can be the last to have several files."""
    paths = setback.get("files", ()) if "traces" in setback else ()
    return " ".join([setback["copy"], *(quote(each, safe="", errors="replace") for each in paths)])


def _name(copy: str) -> str:
    """It stays the same when the backups move."""
    folder, name = os.path.split(copy)
    return name if name.endswith(".gz") else f"{os.path.basename(folder)}/{name}"
