"""Uploads for a home: each snapshot says who sent it, and goes to that home's own series."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from functools import cached_property

from ...catalog.offsite import place, series, tags
from ...catalog.offsite.formats import FORMAT, SERIES, OwnSeries
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentBy, SentCopy
from ...catalog.snapshots import manifests
from ...hermes import homes
from ...hermes.store import Store
from ...host import files
from ...host.restic_settings import REPOSITORY


class Sender:
    def __init__(self, there: Place, home: Store, its_stores: Mapping[str, Store], every: int) -> None:
        """`every` is the longest time between two uploads, if a schedule has started this one."""
        assert home.offsite
        self.there = there
        self.warnings: list[str] = []
        self._home, self._store, self._every = home, its_stores.get(homes.STORE), every
        self._job = series.digest(there.settings.password) if home.offsite.opens == REPOSITORY else ""

    def upload(self, folder: str, its_tags: Sequence[str], *options: str) -> tuple[str, int, list[str]]:
        record = self._series
        # Before the upload, so that a copy of ours is known as ours even if we are killed.
        record["until"] = max(record["until"], *(float(each[3:]) for each in its_tags if each.startswith("at=")))
        place.save_record(self._home, SERIES, record)
        machine = record["machine"], series.this_boot(), os.uname().nodename
        source = SentBy(record["id"], record["continues"], *machine, self._identity, self._job, self._every)
        return self.there.upload(folder, [*its_tags, *tags.of_source(source)], *options)

    @cached_property
    def _series(self) -> OwnSeries:
        there, present = self.there, self.there.copies()
        self._trim_cache(present)
        copies = place.usable(present, place.short_path(self._home.folder, self._home.account))
        record, continues = place.series_of(self._home, there), dict(place.own_limits(self._home, there, copies))
        if record and record["machine"] == series.this_machine():
            is_shared = any(each.source.series == record["id"] and each.at > record["until"] for each in copies)
            if not is_shared:
                del continues[record["id"]]
                return {**record, "continues": continues}
        for head in series.heads(copies) if not continues and self._identity else ():
            if (head.source.machine, head.source.store) == (series.this_machine(), self._identity):
                continues = series.limits_after(head)  # the same store, which has only lost our records
        others = [each for each in series.heads(copies) if not series.within([each], continues)]
        new = f"s{os.urandom(3).hex()}"  # with a letter, so that YAML reads no number
        if others:
            self.warnings.append(
                f"{there} also has copies from another home of this name: {'; '.join(map(series.describe, others))}. "
                f"This home's are kept apart, as the series {new}, and a rebuild will ask which is meant. If those are "
                "from another host, give it another name or another repository: each can read the other's copies."
            )
        machine = series.this_machine()
        return OwnSeries(format=FORMAT, repository=str(there), id=new, machine=machine, until=0, continues=continues)

    @cached_property
    def _identity(self) -> str:
        good = manifests.good_of(self._store) if self._store else []
        first = good[-1].get("first_message") if good else None
        return series.digest(first["id"], first["at"]) if first else ""

    def _trim_cache(self, present: Sequence[SentCopy]) -> None:
        """Before 0.17.1, restic never drops a removed snapshot from its cache."""
        ids = {each.id for each in present}
        with self._home.account.acting():
            for path in glob.glob(f"{glob.escape(place.cache_of(self._home))}/*/snapshots/*/*"):
                if os.path.basename(path) not in ids:
                    files.remove(path)
