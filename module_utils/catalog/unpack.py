"""Which file has a point's rows?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress

from ..host.records import BadRecord
from . import archives, conversations, known
from .increments import chains, replay
from .past import doubts
from .past.earlier import EarlierRows
from .snapshots import manifests
from .sources import Unpacked


def unpack(name: str, scratch: str, only: Sequence[str] = ()) -> Unpacked:
    """Takes the name of any copy, and returns a database that will not change. What is in doubt lies beside it,
    as `EarlierRows`. With `only`, it has just those conversations, and what they refer to."""
    chain, number = chains.named(name) or (None, None)
    found = replay.of_chain(chain, number, known.of_chain(chain), scratch) if chain else _of_file(name, scratch)
    return conversations.cut_down(found, only, name, scratch) if only else found


def _of_file(name: str, scratch: str) -> Unpacked:
    path, notes = archives.fetch(name, scratch)
    with suppress(BadRecord):
        manifest = manifests.read(name + manifests.SUFFIX)
        if manifest and path.startswith(scratch):
            is_intact = manifests.is_intact({**manifest, "snapshot": name})
            with closing(EarlierRows(path)) as earlier:
                earlier.add_doubts(known.of_snapshot(manifest)["doubts"])
                # Of an archive that is only cut short, the notes tell.
                earlier.add_doubts([] if is_intact or notes else [doubts.new(doubts.MISMATCHED, "", -1, 0)])
    return Unpacked(path, notes)
