"""The checks that a new store passes before anyone may use it."""

from __future__ import annotations

import os
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from .. import progress
from ..hermes import runtime, selftest
from ..hermes.search import Family
from ..hermes.tables import TIME_COLUMNS, is_store
from ..host import files
from ..next_step import words
from ..process import threads
from ..sqlite_errors import may_need_another_sqlite
from ..sqlitefile.schema import quote
from . import checks, trial
from .blueprint import USE_HERMES_PYTHON, Blueprint, data_tables, unbuildable_families
from .connection import REFUSALS, connect


@dataclass
class Verification:
    passed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, check: str, problems: list[str]) -> None:
        self.problems += problems
        if not problems:
            self.passed.append(check)


@dataclass
class Inherited:
    """Oddities that come from the source, not from the rebuild. They are reported, but fail no check."""

    dangling: checks.Dangling = field(default_factory=Counter)
    layouts: set[str] = field(default_factory=set)  # the tables that were read by the source's own definitions


def verify(
    path: str, blueprint: Blueprint, counts: dict[str, int], copy: str, inherited: Inherited | None = None
) -> Verification:
    """Leaves the store as it was built: every check that commits runs on `copy`, a byte-for-byte copy."""
    result = Verification()
    files.copy(path, copy)
    # An inline trigram index takes as long to check as everything else, so the second thread gets only that one.
    here = blueprint.families[:-1] if blueprint.families and not blueprint.families[-1].content else []
    with threads.beside(partial(_check_search, path, blueprint.families[len(here) :])) as beside:
        searched = _check_search(copy, here)
        _check_rows(result, blueprint, counts, copy, inherited or Inherited())
        if is_store(blueprint.schema):
            _try_hermes(result, copy)
        progress.report("checking search")
        files.sync(path)  # needed later anyway, and free while the other thread works
    for name, problems in {**searched, **beside.result()}.items():
        result.add(f"search in {name}", problems)
    cause = f"SQLite {sqlite3.sqlite_version} can neither build nor check it"
    for name in unbuildable_families(blueprint.schema):
        result.not_checked.append(f"{name} is not in the result, since {cause}")
    return result


def _check_search(path: str, families: list[Family]) -> dict[str, list[str]]:
    with closing(connect(path, disposable=True)) as connection:
        connection.execute("BEGIN")  # FTS5's check is written as an INSERT, which is never committed
        return {family.table.name: checks.search_index(connection, family) for family in families}


def _check_rows(
    result: Verification, blueprint: Blueprint, counts: dict[str, int], copy: str, inherited: Inherited
) -> None:
    schema = blueprint.schema
    with closing(connect(copy, disposable=True)) as connection:
        progress.report("checking integrity")
        result.add("integrity", checks.integrity_of_all(connection, schema))
        try:
            found = checks.dangling(connection, data_tables(schema))
        except REFUSALS as error:
            result.add("foreign keys", [checks.said(error)])
        else:
            result.add("foreign keys", checks.in_words(found - inherited.dangling))
            result.notes += [f"As in the source, {each}." for each in checks.in_words(found & inherited.dangling)]
        result.add("row counts", _miscounts(connection, counts))
        if not is_store(schema):
            result.add("a committed write", trial.Written(trial.any_write(connection, commit=True)).problems)
            return
        shifted: list[str] = []
        for table in filter(None, map(schema.tables.get, TIME_COLUMNS)):
            listed_in = result.notes if table.name in inherited.layouts else shifted
            listed_in.extend(checks.shifted_columns(connection, table))
        result.add("plausible values", shifted)
        result.notes += checks.odd_times(connection, schema)
        written = trial.write(connection, schema, blueprint.families)
        problems = written.problems
        if may_need_another_sqlite(written.failure) and not selftest.has_hermes():
            problems = [f"{problems[0]}, which may be no fault under Hermes' SQLite. {words([USE_HERMES_PYTHON])}"]
        result.add("a committed write", problems)


def _try_hermes(result: Verification, copy: str) -> None:
    hermes = runtime.here()
    if hermes.is_hermes:
        progress.report("trying it with Hermes")
        problem, warning = hermes.in_home(os.path.dirname(copy)).call(selftest.try_new_store, path=copy)
        result.add("Hermes' own open, write and search", [problem] if problem else [])
        result.notes += filter(None, [warning])
    else:
        result.not_checked.append(runtime.NOT_HERMES)


def _miscounts(connection: sqlite3.Connection, counts: dict[str, int]) -> list[str]:
    query = "SELECT count(*) FROM {} NOT INDEXED"
    found = {name: connection.execute(query.format(quote(name))).fetchone()[0] for name in counts}
    return [f"{name} has {found[name]} rows, not {count}" for name, count in counts.items() if found[name] != count]
