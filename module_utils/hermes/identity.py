"""Which folder of backups is a profile's. That folder is never renamed.

A marker in the profile names the folder, and so follows a rename. A record in the folder names the profile, and
outlives it. A token in `profiles/` tells a profile that was deleted by itself from one that went with the whole home.
All of this runs with the Hermes user's rights.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from ..host import files, records
from ..host.records import BadRecord, TooNew
from . import homes
from .formats import HomeToken, ProfileMarker, ProfileRecord
from .homes import DEFAULT_PROFILE

T = TypeVar("T")

FORMAT = 1
MARKER, TOKEN, RECORD = ".statedb-profile.json", ".statedb-home.json", "profile.json"
_DRAFT = ".statedb-draft."


def resolve(folder: str, top: str | None) -> ProfileMarker:
    """Returns the marker that the profile has, or is to get. `top` has the backup folders of the home's profiles."""
    home, name = homes.split_profile(folder)
    if home == folder:
        return ProfileMarker(format=FORMAT, id="", folder=DEFAULT_PROFILE, names=[], inode=None)
    inode, marker = files.lasting_identity(folder), _marker(folder)
    if marker and marker["inode"] == inode:
        return _named(marker, name)
    others = [each for each in homes.profiles(home).values() if each not in (home, folder)]
    markers = [(each, its) for each in others if (its := _marker(each))]
    held = {its["folder"] for each, its in markers if its["inode"] == files.lasting_identity(each)}
    known = _records(top)
    # A profile that was restored or moved to another disk has another inode. So has a clone, but not the same name.
    if marker and marker["names"][-1:] == [name] and marker["folder"] not in held:
        record = known.get(marker["folder"])
        if not record or record["id"] == marker["id"]:
            return {**marker, "inode": inode}
    held |= {its["folder"] for each, its in markers if its["names"][-1:] == [os.path.basename(each)]}
    token, is_unread = _token(home), not marker and files.may_exist(os.path.join(folder, MARKER))
    free = {key: each for key, each in known.items() if key not in held}
    # Only the marker was lost. Without a generation, a new folder may have got the same inode.
    same = [key for key, each in free.items() if inode and inode[1] is not None and each["inode"] == inode]
    namesakes = {key: each for key, each in free.items() if each["names"][-1:] == [name] and not each["deleted"]}
    for key in (*same, *(key for key, each in namesakes.items() if is_unread or each["home"] != token)):
        found = ProfileMarker(format=FORMAT, id=known[key]["id"], folder=key, names=known[key]["names"], inode=inode)
        return _named(found, name)
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    key = next(each for each in names if each not in (DEFAULT_PROFILE, *held, *known))
    return ProfileMarker(format=FORMAT, id="", folder=key, names=[name], inode=inode)


def claim(folder: str, top: str | None) -> None:
    """Writes down what `resolve` says, where that is new. The default profile needs no file in the home."""
    home, marker, token = homes.split_profile(folder)[0], resolve(folder, top), None
    if home != folder:
        marker["id"] = marker["id"] or os.urandom(8).hex()
        _write(os.path.join(folder, MARKER), marker)
    if not top:
        return
    if home != folder and not (token := _token(home)):
        token = os.urandom(8).hex()
        _write(os.path.join(home, "profiles", TOKEN), HomeToken(format=FORMAT, token=token))
    kept_in = os.path.join(top, marker["folder"])
    files.make_folder(kept_in)
    paths = list(dict.fromkeys((*former_folders(kept_in), folder)))
    record: ProfileRecord = {**marker, "paths": paths, "home": token, "deleted": False}
    # The default profile's runs look for the others' deletion, which then need not read all records every minute.
    if _write(os.path.join(kept_in, RECORD), record) or home == folder:
        for key, each in deleted(home, top).items():
            _write(os.path.join(top, key, RECORD), {**each, "deleted": True})


def deleted(home: str, top: str) -> dict[str, ProfileRecord]:
    """Returns the records of the profiles that were deleted on purpose, by their folders' names."""
    token = _token(home)
    return {key: each for key, each in _absent(home, top).items() if each["deleted"] or each["home"] == token}


def lost(home: str, top: str) -> list[str]:
    """Returns the names of the profiles that went with an earlier home, and have not been made again."""
    token = _token(home)
    return [each["names"][-1] for each in _absent(home, top).values() if not each["deleted"] and each["home"] != token]


def former_folders(kept_in: str) -> list[str]:
    record = _read(os.path.join(kept_in, RECORD), ProfileRecord)
    return record["paths"] if record else []


def _absent(home: str, top: str) -> dict[str, ProfileRecord]:
    known = _records(top)
    if not known or homes.hides_profiles(home):
        return {}
    present = {resolve(each, top)["folder"] for each in homes.profiles(home).values()}
    return {key: each for key, each in known.items() if key not in present}


def _named(marker: ProfileMarker, name: str) -> ProfileMarker:
    return {**marker, "names": [*(each for each in marker["names"] if each != name), name]}


def _marker(folder: str) -> ProfileMarker | None:
    marker = _read(os.path.join(folder, MARKER), ProfileMarker)
    return _checked(marker) if marker else None


def _checked(marker: ProfileMarker) -> ProfileMarker | None:
    """The names become parts of paths."""
    names = (marker["folder"], *marker["names"])
    is_plain = all(each and each.isprintable() and "/" not in each and not each.startswith(".") for each in names)
    return marker if is_plain and marker["names"] and marker["folder"] != DEFAULT_PROFILE else None


def _records(top: str | None) -> dict[str, ProfileRecord]:
    with suppress(OSError):  # whoever reads the backups says why that fails
        keys = [each for each in files.names_in(top) if each != DEFAULT_PROFILE] if top else []
        found = {key: _read(os.path.join(top or "", key, RECORD), ProfileRecord) for key in keys}
        return {key: each for key, each in found.items() if each and _checked(each)}
    return {}


def _token(home: str) -> str | None:
    found = _read(os.path.join(home, "profiles", TOKEN), HomeToken)
    return found["token"] if found else None


def _read(path: str, shape: type[T]) -> T | None:
    """Without one of these files, a profile gets the backups of its name. At worst, it is then called wiped."""
    with suppress(BadRecord):
        return records.read(path, shape, FORMAT)
    return None


def _write(path: str, content: Mapping[str, object]) -> bool:
    """Returns whether the file has changed."""
    try:
        if records.read(path, dict, FORMAT) == content:
            return False
    except TooNew:
        return False
    except BadRecord:
        pass
    files.write_alone(path, files.json_bytes(content), _DRAFT)
    return True
