"""A store with a history of daily snapshots."""

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take

from tests.support.snapshots import backdate, store_at
from tests.support.stores import run_sql


def grow_for_days(path, days, bytes_a_day, **wanted):
    """Returns the Store."""
    store = store_at(path)
    store = store.given(store.wanted._replace(**wanted))
    for ago in reversed(range(days)):
        run_sql(path, f"INSERT INTO state_meta VALUES ('day {ago}', randomblob({bytes_a_day}))")
        backdate(take.snapshot(store)["snapshot"], days=ago)
    return store
