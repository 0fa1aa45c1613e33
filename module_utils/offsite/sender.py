"""A repository as a home sends to it."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..hermes.store import Store
from . import place
from .place import Place


class Sender(Place):
    def __init__(self, home: Store, its_stores: Mapping[str, Store], every: int) -> None:
        assert home.offsite
        super().__init__(home.offsite, home.account, cache=os.path.join(place.folder_of(home), "cache"))
        self.warnings: list[str] = []
