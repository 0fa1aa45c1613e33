"""Uses the copies off the host for one store, where they have more than those on the host."""

from __future__ import annotations

import os
import tempfile
import time
from typing import NamedTuple

from .. import dates
from ..hermes.store import Store
from ..host import files
from .offsite import fetch, place
from .offsite.fetch import Offer
from .offsite.place import Place

# A copy on the host that comes so near to the wanted time is as good as any that was sent.
_NEAR = 60


class Remote(NamedTuple):
    there: Place
    offer: Offer
    until: float

    def __str__(self) -> str:
        return f"the copy {self.offer.copy.id[:8]} in {self.there}"

    @property
    def reason(self) -> str:
        return f"off the host, with the rows of {dates.text_of(self.offer.moment)}"

    def fetch(self, store: Store, folder: str) -> str:
        """Returns a database in `folder` that has the store's rows."""
        with store.account.acting():
            files.make_folder(folder)
            top = os.path.realpath(tempfile.mkdtemp(dir=folder))
        staged = fetch.one_store(store, self.there, self.offer.copy, top)
        return store.runtime.call(fetch.as_of, top, staged, self.until)["path"]


def better_than(store: Store, local: float, until: float) -> Remote | None:
    """`local` is the nearest time to `until` that the host's own copies reach. Nothing is fetched."""
    if not store.offsite or local >= min(until, time.time()) - _NEAR:
        return None
    there, copies = place.listed(store)
    offer = fetch.offer(copies, place.key_of(store), until)
    return Remote(there, offer, until) if offer and offer.moment > local + 1e-3 else None
