"""Keeps erased conversations out of a store that is built from a copy which the erasure did not reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..errors import StatedbError
from ..hermes.tables import MESSAGES, OWNER_COLUMN, SESSIONS, TIME_COLUMNS, is_store
from . import belonging
from .apply import Target

Times = Mapping[str, float]  # when each conversation was erased


def refusal(session: str) -> StatedbError:
    return StatedbError(f"The conversation {session!r} has been erased, so it is not restored.", code="no_such_session")


def drop(store: Target, erased: Times) -> Counter[str]:
    """Hermes may use an id again, as when a chat goes on. What it has written under that id since the erasure stays.
    Returns the number of rows that went, by table."""
    if not (erased and is_store(store.schema)):
        return Counter()
    execute, counts, gone = store.connection.execute, Counter[str](), []
    theirs = f"{MESSAGES} WHERE {OWNER_COLUMN} = ?1"
    is_later = {
        name: f"typeof({column}) IN ('real', 'integer') AND {column} > ?2" for name, column in TIME_COLUMNS.items()
    }
    signs = [f"SELECT 1 FROM {theirs} AND {is_later[MESSAGES]}"]
    if SESSIONS in store.schema.tables:
        signs.append(f"SELECT 1 FROM {SESSIONS} WHERE id = ?1 AND {is_later[SESSIONS]}")
    for each in erased.items():
        if any(execute(f"{query} LIMIT 1", each).fetchall() for query in signs):
            counts[MESSAGES] += execute(f"DELETE FROM {theirs} AND NOT ({is_later[MESSAGES]})", each).rowcount
        else:
            gone.append(each[0])
    return counts + belonging.remove(store, gone, with_mentions=True)
