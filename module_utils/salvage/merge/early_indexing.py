"""Starts building the slowest search index from the source while its pages are still being read. Search takes longest
to build, and most damage spares the messages. The index is kept only if its input is unchanged in the new store."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Collection
from contextlib import closing
from itertools import zip_longest

from ...hermes.tables import MESSAGES
from ...host import disk
from ...writer.blueprint import intact_families
from ...writer.connection import connect
from ...writer.indexing import IndexBuild
from ...writer.table_writer import TableWriter
from ..read.source import Source
from .table_output import TableOutput


class EarlyIndexing:
    def __init__(self, source: Source) -> None:
        self._source, self._copy = source, ""
        self.part: IndexBuild | None = None

    def begin(self, copy: str) -> None:
        """`copy` is a copy of the source that SQLite can open. It must exist for as long as `part` is set."""
        source, folder, self._copy = self._source, os.path.dirname(copy), copy
        families = intact_families(source.schema)
        if source.is_store and families and disk.free_bytes(folder) > 2 * disk.file_size(copy) + disk.reserve():
            # With external content, the trigram index leaves out most of the text.
            slowest = families[0] if families[-1].content else families[-1]
            self.part = IndexBuild(copy, slowest, folder, source.pages.header.encoding)
            trees = source.survey.trees  # the survey is slow, so it comes after the build has begun
            if not all(name in trees and trees[name].intact for name in self._relations()):
                self.close()

    def require_the_same_rows(self, outputs: dict[str, TableOutput], copied: Collection[str]) -> None:
        """Discard the index if its input has changed. `copied` names the tables that SQLite copied directly."""
        if not all(self._is_same(outputs.get(name), copied) for name in self._relations()):
            self.close()

    def close(self) -> None:
        if self.part:
            part, self.part = self.part, None
            part.discard()

    def _relations(self) -> set[str]:
        """The tables and views that the index's trigger may read."""
        if not self.part:
            return set()
        family, schema = self.part.family, self._source.schema
        words = _words(family.triggers[0].sql or "")
        relations = {each.name for each in (*schema.of_type("table"), *schema.of_type("view"))}
        return {name for name in relations if _words(name) <= words and name != family.table.name}

    def _is_same(self, output: TableOutput | None, copied: Collection[str]) -> bool:
        if not output:
            return False
        table, account = output.table, output.account
        if table.name == MESSAGES:
            untouched = account.complete and not (account.from_older or account.renumbered or account.quarantined)
            return MESSAGES in copied and untouched and account.rows == self._source.survey.trees[MESSAGES].cell_count
        try:
            with closing(connect(self._copy)) as connection:
                theirs = TableWriter(connection, self._source.schema.tables[table.name])
                return all(one == other for one, other in zip_longest(theirs.having(), output.writer.having()))
        except sqlite3.Error:
            return False


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
