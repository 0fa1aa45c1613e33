"""The checks that a new store passes before anyone may use it."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from .. import progress
from ..hermes import runtime, selftest
from ..hermes.search import Family
from ..hermes.tables import is_store
from ..host import files, parallel
from ..sqlitefile.schema import quote
from . import checks
from .blueprint import Blueprint, data_tables
from .connection import connect


@dataclass
class Verification:
    passed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, check: str, problems: list[str]) -> None:
        self.problems += problems
        self.passed += [check] * (not problems)


def verify(path: str, blueprint: Blueprint, counts: dict[str, int], copy: str) -> Verification:
    """The store stays just as it was built: whatever commits runs on `copy`, byte for byte the same."""
    result = Verification()
    files.copy(path, copy)
    # An inline trigram index takes as long as all the rest.
    here = blueprint.families[:-1] if blueprint.families and not blueprint.families[-1].content else []
    with parallel.beside(partial(_check_search, path, blueprint.families[len(here) :])) as beside:
        searched = _check_search(copy, here)
        _check_rows(result, blueprint, counts, copy)
        _try_hermes(result, blueprint, copy)
        progress.report("checking search")
        files.sync(path)  # it is due anyway, and now costs no time
    for name, problems in {**searched, **beside.result()}.items():
        result.add(f"search in {name}", problems)
    return result


def _check_search(path: str, families: list[Family]) -> dict[str, list[str]]:
    with closing(connect(path, disposable=True)) as connection:
        connection.execute("BEGIN")  # the check takes the form of a write, and is never committed
        return {family.table.name: checks.search_index(connection, family) for family in families}


def _check_rows(result: Verification, blueprint: Blueprint, counts: dict[str, int], copy: str) -> None:
    schema = blueprint.schema
    with closing(connect(copy, disposable=True)) as connection:
        progress.report("checking integrity")
        result.add("integrity", checks.integrity(connection))
        result.add("foreign keys", checks.foreign_keys(connection, data_tables(schema)))
        result.add("row counts", _miscounts(connection, counts))
        if is_store(schema):
            result.add("plausible values", checks.shifted_columns(connection, schema))
            result.notes += checks.odd_times(connection, schema)
            result.add("a committed write", checks.write(connection, schema, blueprint.families))


def _try_hermes(result: Verification, blueprint: Blueprint, copy: str) -> None:
    if not is_store(blueprint.schema):
        return
    hermes = runtime.here()
    if hermes.is_hermes:
        progress.report("trying it with Hermes")
        answer = hermes.call(selftest.write_and_search, hermes_home=os.path.dirname(copy), path=copy)
        result.add("Hermes' own open, write and search", [answer["problem"]] if answer["problem"] else [])
    else:
        result.not_checked.append(runtime.NOT_HERMES)


def _miscounts(connection: sqlite3.Connection, counts: dict[str, int]) -> list[str]:
    found = {
        name: connection.execute(f"SELECT count(*) FROM {quote(name)} NOT INDEXED").fetchone()[0] for name in counts
    }
    return [f"{name} has {found[name]} rows, not {count}" for name, count in counts.items() if found[name] != count]
