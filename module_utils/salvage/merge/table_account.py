"""The record of one table's salvage: where its rows came from, and which are lost, partial or uncertain."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...writer.table_writer import Key
from ..formats import Renumbering, TableEntry
from ..read.rowids import RowidSet

PLACEHOLDER = "placeholder"


@dataclass
class TableAccount:
    rows_by_source: Counter[str] = field(default_factory=Counter)
    lost: set[Key] = field(default_factory=set)
    partial: set[Key] = field(default_factory=set)
    placeholders: set[Key] = field(default_factory=set)
    uncertain: dict[Key, str] = field(default_factory=dict)  # each key's source
    outdated: set[Key] = field(default_factory=set)
    withheld: set[Key] = field(default_factory=set)
    renumbered: list[Renumbering] = field(default_factory=list)
    from_older: RowidSet = field(default_factory=RowidSet)
    quarantined: int = 0
    oddities: Counter[str] = field(default_factory=Counter)  # oddities of rows that were saved exactly
    unnamed: int | None = 0  # how many more rows, with unknown keys, may be lost; None if there is no bound
    dropped: str | None = None  # why the table was left empty on purpose
    _moved: dict[int, Renumbering] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(self.rows_by_source.values())

    @property
    def complete(self) -> bool:
        return self.unnamed == 0 and not (self.lost or self.partial or self.outdated or self.withheld)

    def move(self, old: int, new: int) -> None:
        """Record that a row already in the new store was renumbered."""
        for listed in (self.partial, self.outdated):
            if (old,) in listed:
                listed.remove((old,))
                listed.add((new,))
        if (old,) in self.uncertain:
            self.uncertain[(new,)] = self.uncertain.pop((old,))
        entry = self._moved.pop(old, None)
        if not entry:
            entry = {"source": None, "from": old, "to": new}
            self.renumbered.append(entry)
        entry["to"], self._moved[new] = new, entry

    def as_dict(self) -> TableEntry:
        return {
            "rows": self.rows,
            "rows_by_source": dict(+self.rows_by_source),
            "lost_keys": keys(self.lost),
            "partial_keys": keys(self.partial),
            "placeholder_keys": keys(self.placeholders),
            "uncertain_keys": keys(self.uncertain),
            "outdated_keys": keys(self.outdated),
            "withheld_keys": keys(self.withheld),
            "more_may_be_lost": self.unnamed != 0,
            "renumbered": self.renumbered,
            "quarantined": self.quarantined,
            "dropped": self.dropped,
        }


def keys(found: Iterable[Key]) -> list[Any]:
    """Returns the keys sorted and ready for JSON: a one-column key as its value, a longer one as a list."""
    plain = [[_plain(part) for part in key] for key in found]
    plain.sort(key=lambda key: [(isinstance(part, str), 0 if part is None else part) for part in key])
    return [key[0] if len(key) == 1 else key for key in plain]


def _plain(part: Any) -> Any:
    if isinstance(part, bytes):
        return f"x'{part.hex()}'"
    return str(part) if isinstance(part, float) and math.isinf(part) else part
