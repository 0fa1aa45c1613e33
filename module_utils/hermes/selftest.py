"""Tests a store with Hermes' own code. These functions run under Hermes' interpreter, in a worker process."""

from __future__ import annotations

import importlib
import importlib.util
import re
import secrets
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypedDict

from ..sqlite_errors import is_busy, is_of_the_disk, quotes_a_value
from .search import BASE
from .tables import MESSAGES, META, SESSIONS, STALE_SEARCH_KEYS, UNFINISHED_SEARCH_KEYS, VERSION, VISIBILITY_COLUMN

HERMES_MODULE = "hermes_state"


class Trial(TypedDict):
    problem: str | None
    store_at_fault: bool


def has_hermes() -> bool:
    return importlib.util.find_spec(HERMES_MODULE) is not None


def new_token() -> str:
    return f"statedbcheck{secrets.token_hex(8)}"


def create_store(path: str) -> None:
    """Creates an empty store with the schema of the installed Hermes."""
    _open(path).close()


def read_and_search(path: str, counts: dict[str, int]) -> str | None:
    """Open a copy, count what is in it, and search for words that it holds. Returns the problem, if any."""
    try:
        with closing(_open(path)) as store:
            if store.message_count() != counts.get(MESSAGES, 0):
                return f"Hermes counts {store.message_count()} messages in it, not {counts.get(MESSAGES, 0)}"
            words = _stored_words(path)
            # One hit is enough: Hermes leaves some messages out of its results.
            if words and not any(_finds(store, word) for word in words):
                return f"Hermes' search finds none of {len(words)} words from its messages"
    except sqlite3.Error as error:
        return f"Hermes could not read it: {_said(error)}"
    return None


def write_and_search(path: str) -> Trial:
    """Stores a message, finds it, and deletes it again. `store_at_fault` distinguishes a failing store from a failing
    test: only a failing store is a reason to roll back."""
    token = new_token()
    step = "open"
    try:
        with closing(_open(path)) as store:
            step = "write to"
            store.create_session(token, "cli")
            try:
                store.append_message(token, "user", token)
                step = "search"
                found = store.search_messages(token)
                # With a stale marker, Hermes scans the messages instead of the index, and still finds the token.
                marked = _select(path, f"SELECT 1 FROM {META} WHERE key IN (?, ?)", *STALE_SEARCH_KEYS)
            finally:
                store.delete_session(token)
    except sqlite3.Error as error:
        elsewhere = is_busy(error) or is_of_the_disk(error)
        return {"problem": f"Hermes could not {step} the store: {_said(error)}", "store_at_fault": not elsewhere}
    except Exception as error:
        return {"problem": f"Hermes' own code failed with {type(error).__name__}", "store_at_fault": False}
    if not found or marked:
        return {"problem": "Hermes' search index did not find a new message", "store_at_fault": True}
    return {"problem": None, "store_at_fault": False}


def try_new_store(path: str) -> tuple[str | None, str | None]:
    """Returns the problem that a write or a search has met, and the warning of `if_too_new`."""
    return write_and_search(path)["problem"], if_too_new(path)


def if_too_new(path: str) -> str | None:
    """Returns a warning if a later release than the installed one has migrated the store."""
    with suppress(sqlite3.Error, ImportError):
        ((found,),) = _select(path, f"SELECT max(version) FROM {VERSION}")
        # Later releases have moved the number to a module of its own, which the main one imports.
        modules = (importlib.import_module(HERMES_MODULE), sys.modules.get(f"{HERMES_MODULE}_common"))
        known = max(getattr(each, "SCHEMA_VERSION", 0) for each in modules)
        if isinstance(found, int) and found > known > 0:
            return (
                f"A newer Hermes has migrated this store to layout {found}, and the installed one knows only "
                f"layout {known}. Upgrade Hermes: what it stores until then will not be migrated."
            )
    return None


def _open(path: str) -> Any:
    return importlib.import_module(HERMES_MODULE).SessionDB(Path(path))


def _finds(store: Any, word: str) -> bool:
    try:
        return bool(store.search_messages(word))
    except sqlite3.OperationalError as error:
        if quotes_a_value(error):
            return True  # it has found a message, whose text was invalid when Hermes stored it
        raise


def _said(error: sqlite3.Error) -> str:
    return "it holds text that is not valid" if quotes_a_value(error) else str(error)


def _stored_words(path: str) -> list[str]:
    """Returns words that Hermes' search should find. It leaves out a message that is hidden or has no session, and
    one that an unfinished rebuild has not reached."""
    shown = ["role = 'user'", f"session_id IN (SELECT id FROM {SESSIONS})"]
    if _select(path, "SELECT 1 FROM pragma_table_info(?) WHERE name = ?", MESSAGES, VISIBILITY_COLUMN):
        shown.append(f"{VISIBILITY_COLUMN} = 1")
    if _select(path, f"SELECT 1 FROM {META} WHERE key IN (?, ?)", *UNFINISHED_SEARCH_KEYS):
        shown.append(f"id IN (SELECT id FROM {BASE}_docsize)")
    query = f"SELECT CAST(substr(content, 1, 500) AS BLOB) FROM {MESSAGES} WHERE {' AND '.join(shown)} ORDER BY id"
    texts = [text for order in ("ASC", "DESC") for (text,) in _select(path, f"{query} {order} LIMIT 20")]
    words = (re.search(rb"(?:^| )([a-z]{4,30})(?: |$)", text or b"") for text in texts)
    return [word[1].decode() for word in words if word]


def _select(path: str, query: str, *parameters: str) -> list[Any]:
    with closing(sqlite3.connect(Path(path).as_uri() + "?mode=ro", uri=True, timeout=30)) as connection:
        return connection.execute(query, parameters).fetchall()
