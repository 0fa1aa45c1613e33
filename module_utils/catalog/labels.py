"""Labels. A snapshot with a label can be restored by that name, and is kept until it is unpinned."""

from __future__ import annotations

import os
from typing import TypedDict

from .. import dates
from ..errors import BadSetting, StatedbError
from ..hermes.store import Store
from ..host import locks
from ..next_step import step
from ..text import counted
from .points import points
from .snapshots import manifests
from .snapshots.formats import Manifest

LATEST = ("latest", "newest", "now")

_LONGEST = 100
_PATIENCE = 60


class Unpinned(TypedDict):
    changed: bool
    unpinned: list[str]
    summary: str


def checked(label: str) -> str:
    label = label.strip()
    if not (0 < len(label) <= _LONGEST and label.isprintable()):
        raise BadSetting(f"A label has 1 to {_LONGEST} characters, on one line. Give another.")
    if label.lower() in LATEST or dates.end_of(label):
        raise BadSetting(
            f"A restore would take the label {label!r} for a time. Give another, such as 'before-{label}'."
        )
    return label


def named(among: list[Manifest], label: str) -> list[Manifest]:
    return [each for each in among if each.get("label") == label.strip()]


def unpin(store: Store, label: str, *, dry_run: bool = False) -> Unpinned:
    """Leaves the snapshots to rotation, which may have removed them already."""
    present = points(store).manifests
    pinned = [each for each in named(present, label) if each.get("pinned")]
    if not named(present, label):
        known = sorted({each["label"] for each in present if each.get("pinned")})
        offer = f"These are pinned: {', '.join(map(repr, known))}." if known else "None is pinned."
        raise StatedbError(
            f"No snapshot of {store.path} has the label {label!r}. {offer}",
            step("{catalog} shows every label."),
            code="no_copy",
        )
    if not dry_run:
        with store.account.acting():
            for path in (each["snapshot"] for each in pinned):
                # A job may be noting a setback in it.
                with locks.on_folder(os.path.dirname(path), _PATIENCE):
                    if manifest := manifests.read(path + manifests.SUFFIX):
                        manifests.write({**manifest, "snapshot": path, "pinned": False})
    verb = "would unpin" if dry_run else "unpinned"
    line = f"{verb} {counted(len(pinned), 'snapshots')} labelled {label!r}, for rotation to remove in its turn"
    return {
        "changed": bool(pinned),
        "unpinned": [each["snapshot"] for each in pinned],
        "summary": line if pinned else f"{label!r} is not pinned any more",
    }
