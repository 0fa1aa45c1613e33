"""A store with conversations that ended long ago."""

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.archived import shelf

from tests.support.conversations import hold
from tests.support.snapshots import store_at
from tests.support.stores import column, query, run_sql

DAY = 86400
ARCHIVE = {"operation": "compact", "archive_after": 90 * DAY}
ANCIENT = [f"old-{number}" for number in range(12)]


def backdate(store, names, days=200, *, ended=True):
    chosen, back = ", ".join(f"'{each}'" for each in names), days * DAY
    end = f"started_at - {back} + 60" if ended else "NULL"
    run_sql(
        store,
        f"UPDATE messages SET timestamp = timestamp - {back} WHERE session_id IN ({chosen});"
        f"UPDATE sessions SET started_at = started_at - {back}, ended_at = {end} WHERE id IN ({chosen})",
    )


def add_ended(store, prefix, conversations, days=200):
    hold(store, prefix, conversations)
    backdate(store, [f"{prefix}-{number}" for number in range(conversations)], days)


def archives_of(store):
    return shelf.of(store_at(store)).all


def sessions(store):
    return set(column(store, "SELECT id FROM sessions"))


def whole(store, name):
    """Every value of one conversation."""
    owners = {"sessions": "id", "messages": "session_id", "session_model_usage": "session_id"}
    return [
        query(store, f"SELECT * FROM {table} WHERE {owner} = ? ORDER BY 1, 2", name) for table, owner in owners.items()
    ]


def spoil(archive):
    with open(archive.path, "r+b") as file:
        file.seek(archive.record["size"] // 2)
        file.write(b"spoiled")
