"""Reads and edits what is known of a backup. A chain has that in a file of its own, and a snapshot in its manifest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from ..errors import Busy
from ..hermes.tables import MESSAGES
from ..host import files, locks, records
from .increments import chains
from .increments.chains import Chain
from .past import doubts
from .past.formats import KNOWN_FORMAT, Known, Setback
from .past.lineage import WENT_BACK
from .snapshots import manifests
from .snapshots.formats import ManifestFields

_PATIENCE = 60


def nothing() -> Known:
    return Known(format=KNOWN_FORMAT, passed=0, passed_at=0, doubts=[], setbacks=[])


def of_snapshot(manifest: ManifestFields) -> Known:
    """In 0.2.0, each manifest listed the setbacks so far."""
    earlier = list(manifest.get("setbacks", ()))
    return manifest["known"] if "known" in manifest else {**nothing(), "setbacks": earlier}


def of_chain(chain: Chain) -> Known:
    """A chain of 0.2.0 has what little it knew in its head."""
    try:
        stored = records.read(chain.path(chains.KNOWN), Known, KNOWN_FORMAT)
        if not stored and chain.head and chain.is_in_sequence:  # it is written before the head
            raise records.BadRecord(f"{chain.path(chains.KNOWN)} is missing")
    except records.BadRecord as error:
        unseen = Setback(kind=doubts.UNREAD, evidence=str(error), copy=chains.HEAD)
        return {**nothing(), "doubts": [doubts.new(doubts.UNREAD, "", 0, 0)], "setbacks": [unseen]}
    found, head = stored or nothing(), chain.head
    if head and not stored:
        found["passed_at"] = manifests.taken_at(chain.manifest) if chain.manifest else head["started_at"]
        for number in head.get("before_alterations", ())[:1]:
            found["doubts"].append(doubts.new(doubts.CONTRADICTED, MESSAGES, number, found["passed_at"]))
        if head.get("went_back"):
            evidence, copy = "it lacks messages that it once had", os.path.basename(chain.source(head["last"]))
            found["setbacks"].append(Setback(kind=WENT_BACK, evidence=evidence, copy=copy))
    return found


def is_unread(found: Known) -> bool:
    return any(each["kind"] == doubts.UNREAD for each in found["doubts"])


@contextmanager
def editing(source: str) -> Iterator[Known]:
    """Saves the changes that are made within, to the backup that has this point. A record that cannot be read is
    replaced only if that doubt is taken out of it."""
    chain, _ = chains.named(source) or (None, None)
    folder = chain.folder if chain else os.path.dirname(source)
    with locks.on_folder(folder, _PATIENCE) as is_alone:
        if not is_alone:
            raise Busy(f"Another run is writing to {folder}. Try again in a minute.", code="other_run")
        manifest = None if chain else manifests.read(source + manifests.SUFFIX)
        before = of_chain(chain) if chain else of_snapshot(manifest) if manifest else nothing()
        found = deepcopy(before)
        yield found
        if found != before and chain and not is_unread(found):
            files.write_json(chain.path(chains.KNOWN), found)
        elif found != before and manifest:
            manifests.write({**manifest, "known": found, "snapshot": source})
