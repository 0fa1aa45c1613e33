"""Reads which sessions a store or a copy has, and what each descends from."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from ..hermes import relatives
from ..hermes.relatives import Descent
from ..hermes.store import Store
from ..hermes.tables import SESSIONS
from ..host import capture, files
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from .increments.parts import ChainFile


def of_store(store: Store) -> list[Descent]:
    def read() -> list[Descent]:
        with capture.open_live(store.path) as pages:
            return in_pages(pages)

    with store.account.acting():
        return capture.frozen(store.path, read) if files.size(store.path) else []


def in_pages(pages: PageFile) -> list[Descent]:
    database = Database(pages)
    tree = database.survey_with(database.schema, only={SESSIONS}).trees.get(SESSIONS)
    if not tree:
        return []
    columns = database.schema.tables[SESSIONS].position
    rows = (row for node in pages.nodes(tree.leaves.pages) for row in database.rows_on(node, SESSIONS))
    return [relatives.descent(dict(zip(columns, row.values))) for row in rows if row.values]


def in_increments(parts: Iterable[ChainFile]) -> Iterator[Descent]:
    """A patch names its row by the rowid, so it is understood only of a session that these increments have begun."""
    starts, rows = (f'["put","{SESSIONS}"'.encode(), f'["patch","{SESSIONS}"'.encode()), dict[object, Descent]()
    for line in (line for part in parts for line in part.lines() if line.startswith(starts)):
        verb, _, key, values = json.loads(line)
        earlier = rows.get(key[0]) if verb == "patch" else None
        found = rows[key[0]] = relatives.descent({"id": earlier and earlier.id, **values})
        if found.id:
            yield found
