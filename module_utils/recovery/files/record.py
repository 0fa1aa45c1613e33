"""An incident that concerns Hermes' own files. Its journal has no step at which Hermes is stopped."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...hermes.store import Store
from ...host import files, records
from ..journal import END, Journal
from . import replacing
from .formats import FORMAT, RECORD, FilesRecord, StoredReplacement
from .nodes import FILE


class FilesIncident:
    def __init__(self, journal: Journal, record: FilesRecord) -> None:
        self.journal, self.record = journal, record

    @classmethod
    def all(cls, store: Store) -> list[FilesIncident]:
        """Oldest first. One that has expired, or was killed before it had done anything, has an empty record."""
        found = []
        for journal in Journal.all(store):
            with store.account.acting():
                record = records.read(journal.path(RECORD), FilesRecord, FORMAT)
            found.append(cls(journal, record or new_record()))
        return found

    @property
    def is_open(self) -> bool:
        return self.journal.state != END

    @property
    def replacements(self) -> list[StoredReplacement]:
        return self.record["replacements"]

    def add(self, stored: Sequence[StoredReplacement]) -> None:
        """Records replacements before they are made. A half-made folder or link is not what a rollback wants back."""
        known = {each["place"]: each for each in self.replacements}
        for each in stored:
            earlier, has_a_file = known.get(each["place"]), each["old"] and each["old"]["kind"] == FILE
            if earlier and not has_a_file:
                each = {**each, "old": earlier["old"], "kept": earlier["kept"]}
            known[each["place"]] = each
        self.record["replacements"] = list(known.values())
        with self.journal.store.account.acting():
            files.write_json(self.journal.path(RECORD), self.record)

    def remove_drafts(self) -> None:
        with self.journal.store.account.acting():
            replacing.remove_drafts(self.replacements, os.path.realpath(self.journal.store.folder))
            for folder, _, names in os.walk(self.journal.folder):
                kept = {self.journal.path(each["kept"]) for each in self.replacements if each["kept"]}
                for draft in {os.path.join(folder, name) for name in names if name.endswith(".partial")} - kept:
                    files.remove(draft)


def new_record(named: Sequence[str] = (), restore_from: str | None = None, point: str | None = None) -> FilesRecord:
    return {"format": FORMAT, "files": list(named), "restore_from": restore_from, "point": point, "replacements": []}
