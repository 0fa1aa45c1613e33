"""Whether the WAL beside a database is its own. Nothing in a WAL says so; only the result can."""

from __future__ import annotations

from ..errors import Unreadable
from ..hermes.tables import MESSAGE_IDENTITY, MESSAGES, is_store
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile


def is_foreign(with_log: Database) -> bool:
    """A database's own log neither breaks a sound file nor changes whose it is."""
    if not with_log.pages.log.committed.offsets:
        return False
    try:
        pages = PageFile(with_log.pages.path, log="none")
    except Unreadable:
        return False
    with pages:
        alone = Database(pages)
        if not alone.schema_intact or not alone.schema.tables:
            return False
        ids = {each.pages.header.application_id for each in (alone, with_log)} - {0}
        if len(ids) > 1 or _first_messages_differ(alone, with_log):
            return True
        if with_log.pages.log.damaged_frames or _is_sound(with_log):
            return with_log.schema_intact and alone.schema.tables.keys().isdisjoint(with_log.schema.tables)
        return _is_sound(alone)


def _is_sound(database: Database) -> bool:
    whole = database.schema_intact and not database.pages.truncated
    return whole and not database.survey.faults and not any(database.survey.unclaimed())


def _first_messages_differ(one: Database, other: Database) -> bool:
    identities = []
    for database in (one, other):
        if not is_store(database.schema):
            return False
        places = [database.schema.tables[MESSAGES].position[name] for name in MESSAGE_IDENTITY]
        rows = database.edge_rows(MESSAGES) or []
        identities.append({row.rowid: [row.values[at] for at in places] for row in rows if not row.flaw})
    shared = identities[0].keys() & identities[1].keys()
    return bool(shared) and all(identities[0][rowid] != identities[1][rowid] for rowid in shared)
