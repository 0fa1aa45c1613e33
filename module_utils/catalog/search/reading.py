"""Reads the conversations of a database from its pages, however damaged it is."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...errors import Busy, StatedbError
from ...hermes import homes
from ...hermes.store import Store
from ...hermes.tables import MESSAGES, SESSIONS, is_store
from ...host import capture, disk, files
from ...sqlitefile import btree, record
from ...sqlitefile.btree import Node
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.rows import INVALID_TEXT, ZEROS, rows_on
from ...sqlitefile.survey import Survey
from .contents import Contents, Values
from .words import Words, as_text

_PATIENCE = 1.0


@dataclass
class Reading:
    contents: Contents
    is_whole: bool = True
    knows_every_id: bool = True
    unread_ids: set[str] = field(default_factory=set)  # conversations that only an index shows

    def has(self, name: str) -> bool | None:
        """Returns None if that cannot be told."""
        conversation = self.contents.conversations.get(name)
        if conversation and conversation.heading:
            return True
        return False if self.knows_every_id and name not in self.unread_ids else None


def of_store(store: Store, words: Words) -> Reading:
    """A store that is missing has no conversations. Call it with the Hermes user's rights."""

    def in_place(pause: Callable[[], None]) -> Reading:
        with capture.open_live(store.path) as pages:
            return _read(pages, words, pause)

    if not files.size(store.path):
        # A WAL that is left may hold any of them.
        is_certain = not files.size(store.path + "-wal")
        return Reading(Contents(words), is_certain, is_certain)
    try:
        return capture.yielding(store.path, in_place, _PATIENCE)
    except Busy:
        # Without a WAL, each write of Hermes' ends the reading. A copy takes far less time.
        with store.scratch() as scratch:
            disk.require(scratch, disk.database_size(store.path), "a copy of the store")
            capture.capture(store.path, os.path.join(scratch, homes.STORE))
            return of_file(os.path.join(scratch, homes.STORE), words)


def of_file(path: str, words: Words) -> Reading:
    with PageFile(path) as pages:
        return _read(pages, words, lambda: None)


def _read(pages: PageFile, words: Words, pause: Callable[[], None]) -> Reading:
    database, contents = Database(pages), Contents(words)
    schema = database.schema
    if database.schema_intact and schema.tables and not (is_store(schema) or SESSIONS in schema.tables):
        raise StatedbError(f"{pages.path} is no session store. Name a Hermes home.", code="bad_path")
    if not schema.entries:
        return Reading(contents, database.schema_intact, database.schema_intact)
    indexes = schema.tables[SESSIONS].indexes if SESSIONS in schema.tables else ()
    by_id = [each.name for each in indexes if each.columns == ("id",) and not each.partial][:1]
    survey = database.survey_with(schema, only={SESSIONS, MESSAGES, *by_id})
    damaged = {name for name in (SESSIONS, MESSAGES) if name not in survey.trees or not survey.trees[name].intact}

    def rows(name: str) -> Iterator[tuple[int, Values]]:
        for node in _leaves(database, survey, name):
            pause()
            for row in rows_on(survey, node, schema.tables[name]):
                if row.flaw not in (None, ZEROS, INVALID_TEXT):
                    damaged.add(name)
                if row.values:
                    yield row.rowid, dict(zip(schema.tables[name].position, row.values))

    for rowid, values in rows(SESSIONS):
        contents.set_heading(rowid, contents.heading_after(rowid, values, False))
    for rowid, values in rows(MESSAGES):
        contents.put_message(rowid, values)
    # A page from an earlier state looks sound, and so does a flipped letter. The index still has the conversation.
    indexed = _ids_in(survey, by_id[0]) if by_id else None
    unread = (indexed or set()) - {each.id for each in contents.headings.values()}
    has_every_commit = not (pages.log.damaged_frames or pages.foreign_sidecar or pages.journal_has_gaps)
    is_whole = has_every_commit and not damaged and not unread
    return Reading(contents, is_whole, has_every_commit and (SESSIONS not in damaged or indexed is not None), unread)


def _leaves(database: Database, survey: Survey, name: str) -> Iterator[Node]:
    """After a fault in the tree of messages, it also yields the leaves that nothing points to any more."""
    pages, tree = database.pages, survey.trees.get(name)
    if not tree:
        return
    if tree.holes and name == MESSAGES:
        for number in database.survey.unclaimed():
            types = btree.first_record(pages.page(number), pages.usable)
            node = btree.sound_table_leaf(pages.page(number), number, pages.usable)
            if node and types and tree.fits(types):
                yield node
    yield from pages.nodes(tree.leaves.pages)


def _ids_in(survey: Survey, index: str) -> set[str] | None:
    """Returns None if the index is damaged."""
    tree, encoding = survey.trees[index], survey.pages.header.encoding
    entries = (survey.payload(node, cell) for node in survey.pages.nodes(tree.leaves.pages) for cell in node.cells)
    try:
        return {as_text(record.decode(each, encoding)[0]) for each in entries} if tree.intact else None
    except record.MalformedRecord:
        return None
