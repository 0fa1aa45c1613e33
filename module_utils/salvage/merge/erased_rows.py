"""Takes erased conversations out of what salvage has found: the new store, and the quarantine."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import NamedTuple

from ...hermes import search
from ...hermes.tables import MESSAGES, OWNER_COLUMN, PROMPTS, SESSIONS, TIME_COLUMNS, UNKNOWN_SESSION
from ...host import files
from ...writer import erased
from ...writer.apply import Target
from ...writer.builder import Builder
from ...writer.connection import connect, uri
from ...writer.erased import Times
from ..options import Options
from .table_output import TableAccount


class Sifted(NamedTuple):
    kept: int
    removed: int
    unknown: int  # of those kept: they may have text, and do not say whose


def from_store(builder: Builder, accounts: Mapping[str, TableAccount], options: Options, newest: str) -> bool:
    """Returns whether there were any. They count neither for their source, nor as doubtful."""
    if not options.erased:
        return False
    counts = erased.drop(Target(builder.connection, builder.blueprint.schema), options.erased)
    for name, count in counts.items():
        account, writer = accounts[name], builder.writers[name]
        # The store has been without them since the erasure, so it is the older copies that had them.
        for source in sorted(account.rows_by_source, key=lambda each: each == newest):
            share = min(count, account.rows_by_source[source])
            account.rows_by_source[source], count = account.rows_by_source[source] - share, count - share
        for listed in (account.partial, account.placeholders, account.outdated):
            listed -= {key for key in listed if not writer.meets(key, "1")}
        account.uncertain = {key: source for key, source in account.uncertain.items() if writer.meets(key, "1")}
    for each in (each for wanted in options.only.values() for each in wanted if each in options.erased):
        if not builder.writers[SESSIONS].meets((each,), "1"):
            raise erased.refusal(each)
    return bool(counts)


def from_quarantine(path: str, times: Times) -> None:
    if files.exists(path):
        left = sift(path, path + ".sifted", times).kept
        os.rename(path + ".sifted", path)
        if not left:
            files.remove(path)


def sift(path: str, target: str, times: Times) -> Sifted:
    """Writes a new quarantine without the records that are known to be theirs."""
    kept = removed = unknown = 0
    files.create(target).close()
    with closing(connect(target, disposable=True)) as new:
        new.execute("ATTACH ? AS old", (uri(path) + "?immutable=1",))
        new.execute(f"PRAGMA user_version = {new.execute('PRAGMA old.user_version').fetchone()[0]}")
        new.executescript("PRAGMA journal_mode = OFF; CREATE TABLE quarantine AS SELECT * FROM old.quarantine LIMIT 0")
        new.execute("BEGIN")
        for rowid, table, text in new.execute("SELECT rowid, table_name, row_json FROM old.quarantine"):
            is_theirs = _is_theirs(table, json.loads(text), times)
            if is_theirs:
                removed += 1
            else:
                new.execute("INSERT INTO main.quarantine SELECT * FROM old.quarantine WHERE rowid = ?", (rowid,))
                kept, unknown = kept + 1, unknown + (is_theirs is None)
        new.execute("COMMIT")
    return Sifted(kept, removed, unknown)


def _is_theirs(table: str | None, values: object, times: Times) -> bool | None:
    named = values if isinstance(values, dict) else {}
    owner, at = named.get("id" if table == SESSIONS else OWNER_COLUMN), named.get(TIME_COLUMNS.get(table or ""))
    if isinstance(owner, str) and owner != UNKNOWN_SESSION:
        return owner in times and not (isinstance(at, (int, float)) and at > times[owner])
    if _names_one(values if isinstance(values, list) else named.values(), times):
        return True
    return None if table in (None, MESSAGES, SESSIONS, PROMPTS, *search.INLINE_COPIES) else False


def _names_one(values: Collection[object], ids: Collection[str]) -> bool:
    return any(isinstance(each, str) and each in ids for each in values)
