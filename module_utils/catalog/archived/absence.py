"""Keeps track of the conversations that a store lacks because they are archived. Those are no loss, and no repair
brings them back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from ...errors import Unreadable
from ...hermes.store import Store
from ...hermes.tables import MESSAGES, OWNER_COLUMN, PARENT_COLUMN, SESSIONS, is_store
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...writer import apply, belonging
from ...writer.connection import REFUSALS
from .. import conversations
from ..sources import Unpacked
from . import shelf
from .formats import ArchivedConversation

Absent = Mapping[str, ArchivedConversation]


def sessions_in(database: Database) -> set[object] | None:
    return values_in(database, ["id"])


def values_in(database: Database, columns: Sequence[str]) -> set[object] | None:
    """Returns what the sessions have in those columns, or None if they cannot all be read."""
    table = database.schema.tables.get(SESSIONS)
    tree = database.survey_with(database.schema, only={SESSIONS}).trees.get(SESSIONS)
    if not (table and tree and tree.intact and is_store(database.schema)):
        return None
    rows = (row for node in database.pages.nodes(tree.leaves.pages) for row in database.rows_on(node, SESSIONS))
    places = [table.position[each] for each in columns if each in table.position]
    return {row.values[at] for row in rows for at in places if at < len(row.values)}


def settle(store: Store, in_store: set[object] | None) -> None:
    """Call this once a store is installed. Of one that cannot be read, no conversation is known to be absent."""
    with store.account.acting():
        for archive in shelf.of(store).all:
            left = set() if in_store is None else archive.record["conversations"].keys() - in_store
            if left != archive.left():
                archive.note_left(left)


def kept_safe(folders: Sequence[str], store: str) -> Absent:
    """Returns the absent conversations whose archive is whole. For the others, an older copy may be all there is."""
    present = shelf.in_folders(folders, store)
    whole = {each.folder for each in present.all if each.left() and not each.problem()}
    holders = present.holders()
    return {name: each for name, each in present.left().items() if holders[name].folder in whole}


def left_out_of(made: Unpacked, absent: Absent, scratch: str) -> Unpacked:
    """Returns an older copy of the store without those conversations. A damaged copy stays as it is."""
    with suppress(Unreadable, *REFUSALS):
        with closing(PageFile(made.path)) as pages:
            there = [each for each in sessions_in(Database(pages)) or () if isinstance(each, str) and each in absent]
        if not there:
            return made
        edited = conversations.editable(made, made.path, scratch)
        with apply.editing(edited.path) as copy:
            going = {each for each in there if _has_no_more(copy, each, absent[each])}
            parents = dict(copy.connection.execute(f"SELECT id, {PARENT_COLUMN} FROM {SESSIONS}"))
            belonging.remove(copy, going - belonging.ancestors(parents.keys() - going, parents))
            apply.mark_search_stale(copy)
        return edited
    return made


def _has_no_more(copy: apply.Target, name: str, archived: ArchivedConversation) -> bool:
    """Hermes can begin a conversation again under the id of one that is archived."""
    _, highest_id, last_at, _ = archived
    later = f"SELECT 1 FROM {MESSAGES} WHERE {OWNER_COLUMN} = ?1 AND (id > ?2 OR timestamp > ?3)"
    query = f"SELECT 1 FROM {SESSIONS} WHERE id = ?1 AND started_at <= ?3 AND NOT EXISTS ({later})"
    return bool(copy.connection.execute(query, (name, highest_id, last_at)).fetchall())
