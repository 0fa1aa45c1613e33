"""What a rollback puts back. All of this runs with the Hermes user's rights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from ...errors import StatedbError
from ...host import files, mounts
from ...next_step import step
from ...text import first_of
from . import nodes
from .formats import StoredReplacement
from .nodes import FILE, FOLDER, Replacement, kind_of
from .record import FilesIncident

_LISTED = 10


def wanted(incidents: Sequence[FilesIncident], named: Sequence[str]) -> tuple[list[Replacement], list[str]]:
    """For each named path, or else for all, it undoes the last operation that has touched it. Also returns notes."""
    undone = {(one["undoes"], one["place"]) for each in incidents if not each.is_open for one in each.replacements}
    found, edited = dict[str, Replacement](), []
    for path in named or [""]:
        incident = _last(incidents, path)
        places = _places(incident)
        for stored in incident.replacements:
            if _is_meant(stored, path) and (incident.journal.id, stored["place"]) not in undone:
                back = _back(incident, stored, places[stored["place"]])
                found[back.place] = back
                if kind_of(back.old) not in (None, FOLDER) and back.old not in (
                    back.new,
                    nodes.from_record(stored["new"]),
                ):
                    edited.append(back.name)
    listed = ", ".join(first_of(sorted(set(edited)), _LISTED))
    note = f"These files were edited after the operation that is undone, and those edits are set aside too: {listed}."
    return list(found.values()), [note] if edited else []


def _last(incidents: Sequence[FilesIncident], path: str) -> FilesIncident:
    for each in reversed(incidents):
        if each.journal.data.get("expired") and not path:
            cause = f"The old files of incident {each.journal.id} have expired."
            break
        if not each.journal.kind.undoes and any(_is_meant(one, path) for one in each.replacements):
            return each
    else:
        cause = f"No incident that is still kept has replaced {path or 'a file of Hermes'}."
    raise StatedbError(cause, step("To go back to a backup, run {restore}."), code="nothing_to_roll_back")


def _is_meant(stored: StoredReplacement, path: str) -> bool:
    return not path or mounts.is_within(stored["name"], path)


def _places(incident: FilesIncident) -> dict[str, str]:
    """A folder that the operation has left alone may have become a link since."""
    profile, found = os.path.realpath(incident.journal.store.folder), dict[str, str]()
    for place in sorted((each["place"] for each in incident.replacements), key=len):
        above, name = os.path.split(place)
        found[place] = os.path.join(found.get(above) or os.path.realpath(os.path.join(profile, above)), name)
    return found


def _back(incident: FilesIncident, stored: StoredReplacement, place: str) -> Replacement:
    now, then = nodes.at(place), nodes.from_record(stored["old"])
    back = Replacement(stored["name"], place, now, then, undoes=incident.journal.id)
    if not then or then.kind != FILE or now == then:
        return back
    kept = incident.journal.path(stored["kept"] or "")
    if not (os.path.isfile(kept) and files.sha256(kept) == then.content):
        raise StatedbError(
            f"{kept} is missing, or is not the file that was set aside.",
            step("To take it from a backup, run {restore}.", files=[stored["name"]]),
            code="nothing_to_roll_back",
        )
    return back._replace(read=partial(nodes.content_at, kept), size=files.size(kept))
