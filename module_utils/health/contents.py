"""Checks a copy of a store by reading every row, running searches and trying a write."""

from __future__ import annotations

import sqlite3
import typing
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from .. import progress
from ..findings import DAMAGED, RELEASE, SEARCH_DAMAGED, UNKNOWN, Advisory, Evidence, Finding, finding
from ..hermes import search, selftest, tables
from ..hermes.tables import MESSAGES, META, SESSIONS
from ..next_step import words
from ..sqlite_errors import is_malformed, may_need_another_sqlite, needs_application
from ..sqlitefile.database import Database
from ..sqlitefile.rows import IMPOSSIBLE, TORN, rows_on
from ..sqlitefile.schema import Schema, SchemaEntry, quote
from ..text import counted
from ..writer import blueprint, checks, trial
from ..writer.connection import REFUSALS, connect, drop_triggers
from . import expectations, other_sqlite

ORPHANS = "foreign_keys"  # the check that finds messages without their session

_SQLITE = f"SQLite {sqlite3.sqlite_version}"


@dataclass
class ContentCheck:
    """Read the pages with `read_rows` first: SQLite changes the copy as soon as it opens it."""

    schema: Schema
    findings: list[Finding]
    advisories: list[Advisory] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    takes_writes: bool | None = None
    rows_only: bool = False  # skip the test write, and check search only to judge a suspect row
    will_be_repaired: bool = False  # so once the rows are found damaged, search need not be compared with them
    _odd_rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    _reindexing: bool = False
    _copy: str = ""
    _written_by: int = 0
    _explained: list[Finding] = field(default_factory=list)  # by another SQLite, so the text is not in doubt
    _search_fails: bool = False  # whatever the cause, so that it cannot vouch for the messages
    _search_disagrees: bool = False  # and Hermes' own SQLite would say so too
    _is_hermes: bool = field(default_factory=lambda: selftest.has_hermes())

    def read_rows(self, database: Database) -> None:
        survey, self._written_by = database.survey, database.pages.header.written_by
        self._reindexing = any(key in (database.pairs(META) or {}) for key in tables.UNFINISHED_SEARCH_KEYS)
        for table in blueprint.data_tables(self.schema):
            leaves = survey.trees[table.name].leaves
            for done, leaf in enumerate(leaves):
                if not done % 512:
                    progress.report(f"reading {table.name}", done, len(leaves))
                node = database.pages.node(leaf.page)
                if node:
                    self._odd_rows.update((table.name, row.flaw) for row in rows_on(survey, node, table) if row.flaw)
        for (name, flaw), count in self._odd_rows.items():
            if flaw in (TORN, IMPOSSIBLE) and name not in self._faulty():
                self.findings.append(finding(DAMAGED, "rows", _odd(count, name, flaw), code="rows_damaged", table=name))

    def ask_sqlite(self, copy: str) -> None:
        self._copy = copy
        if self.schema.too_new:
            self._note_too_new()
        else:
            self._run_checks(is_last_try=False)
        self._weigh_odd_rows()

    def _note_too_new(self) -> None:
        """Records that this SQLite is too old for the schema. It would call the whole schema malformed."""
        cause = blueprint.too_old(self.schema)
        self.not_checked.append(f"{cause}, so pages and rows were read, but no index, search or write was tried")
        if self._is_hermes and tables.is_store(self.schema):
            self.takes_writes = False
            message = f"Hermes cannot open the store: its {cause}. Give Hermes a newer SQLite"
            self.findings.append(finding(UNKNOWN, "engine", message, code="sqlite_too_old"))
        elif tables.is_store(self.schema):
            self._doubt(f"{cause}, so it cannot tell whether search and writes work")

    def _run_checks(self, *, is_last_try: bool) -> None:
        before = len(self.findings), len(self.advisories), len(self.not_checked)
        try:
            with closing(connect(self._copy, disposable=True)) as connection:
                connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
                self._check_data(connection)
                if tables.is_store(self.schema):
                    self._check_search(connection)
                self._check_other_search(connection)
                if not (tables.is_store(self.schema) or self.rows_only or self.findings):
                    self._try_any_write(connection)
        except REFUSALS as error:
            if is_malformed(error) and not is_last_try:
                del self.findings[before[0] :], self.advisories[before[1] :], self.not_checked[before[2] :]
                self._run_checks(is_last_try=True)
                return
            message = f"SQLite cannot read it: {checks.said(error)}"
            self.takes_writes = False
            if not any(each["check"] in ("header", "schema", "size") for each in self.findings):
                self.findings.append(finding(DAMAGED, "open", message, code="cannot_open"))

    def _faulty(self) -> set[str]:
        """Returns the tables with a finding on their own pages or an index's. Asking SQLite would add nothing."""
        named = {each.get("table") for each in self.findings}
        return {
            table.name
            for table in self.schema.tables.values()
            if table.name in named or any(index.name in named for index in table.indexes)
        }

    def _check_data(self, connection: sqlite3.Connection) -> None:
        progress.report("checking integrity")
        faulty = self._faulty()
        if checks.CHECKS_SINGLE_TABLES:
            for name in (table.name for table in blueprint.data_tables(self.schema) if table.name not in faulty):
                for problem in _confirmed(partial(checks.integrity, connection, name))[:1]:
                    self._note_integrity(f"{name}: {problem}", table=name)
        elif faulty:
            self.not_checked.append(f"{_SQLITE} cannot check the other tables apart from the damaged ones")
        else:
            for problem in _confirmed(partial(checks.integrity, connection))[:1]:
                self._note_integrity(problem)
        if not self._is_damaged():
            self._check_references(connection)

    def _check_references(self, connection: sqlite3.Connection) -> None:
        """Dangling references are only advisories, except for a message without a session, which Hermes hides."""
        for pair, count in checks.dangling(connection, blueprint.data_tables(self.schema)).items():
            (message,) = checks.in_words(Counter({pair: count}))
            if pair == (MESSAGES, SESSIONS) and tables.is_store(self.schema):
                self.findings.append(finding(DAMAGED, ORPHANS, message, code="orphaned_messages"))
            else:
                self.advisories.append(Advisory(check="references", message=message))

    def _note_integrity(self, problem: str, **evidence: typing.Unpack[Evidence]) -> None:
        if needs_application(problem):
            self.not_checked.append(problem)
        else:
            self.findings.append(finding(DAMAGED, "integrity", problem, code="integrity_failed", **evidence))

    def _check_search(self, connection: sqlite3.Connection) -> None:
        families = blueprint.intact_families(self.schema)
        for name in blueprint.unbuildable_families(self.schema):
            self.not_checked.append(f"{_SQLITE} has no tokenizer for {name}, so it was not searched or written to")
            if not self.rows_only:
                self._check_blocks(self.schema.entries[name])
        if self._reindexing:
            self.not_checked.append(
                "Hermes is in the middle of rebuilding search, so the indexes were not compared with the messages"
            )
        in_doubt = any(name == MESSAGES for name, _ in self._odd_rows)
        if self.will_be_repaired and self._is_damaged() and not in_doubt:
            self.not_checked.append(
                "The search indexes were not compared with the messages, since a repair makes new ones"
            )
        elif in_doubt or not self.rows_only:
            for family in families:
                self._check_index(connection, family)
        self._check_inline_copies(connection, families)
        if not self._is_damaged():
            self.advisories += [
                Advisory(check="values", message=note) for note in checks.odd_times(connection, self.schema)
            ]
            self.advisories += expectations.of_hidden_messages(connection, self.schema)
            for each in expectations.obstacles(connection, self.schema):
                self.findings.append(finding(DAMAGED, "write", f"Hermes cannot write: {each}", code="write_fails"))
        if self.rows_only:
            self.not_checked.append("Of the search indexes, which this copy leaves out, only the pages were checked")
            return
        # If Hermes' own SQLite lacks the tokenizer, its writes fail just as ours would.
        bypassed = [] if self._is_hermes else blueprint.unbuildable_families(self.schema)
        if search.CJK in self.schema.entries:
            self.not_checked.append(f"{search.CJK} needs Hermes' own tokenizer, so it was not searched or written to")
            self._check_blocks(self.schema.entries[search.CJK])
            bypassed.append(search.CJK)
        if not any(each["check"] == "sequence" for each in self.findings):
            self._try_a_write(connection, [] if self._reindexing else families, bypassed)

    def _check_index(self, connection: sqlite3.Connection, family: search.Family) -> None:
        # If the messages are damaged, even an intact index would look broken.
        if MESSAGES in self._faulty() or (family.view and self._is_damaged()) or self._has_bad_pages(family.table):
            return
        if self._reindexing:
            self._check_blocks(family.table)
            return
        progress.report(f"checking {family.table.name}")
        lacking = checks.coverage(connection, family)
        self.findings += [finding(SEARCH_DAMAGED, "search", each, code="search_incomplete") for each in lacking]
        if lacking:
            return
        # Under another SQLite, searches can prove a fault that the failed check only suggests.
        missed = _confirmed(partial(checks.answers, connection, family))
        problems = _confirmed(partial(checks.agreement, connection, family)) or missed
        if problems and not self._blame_another_sqlite(connection, family.table, problems[0]):
            self._search_fails = True
            self._search_disagrees |= self._judge_index(family.table, problems[0], missed)

    def _blame_another_sqlite(self, connection: sqlite3.Connection, index: SchemaEntry, problem: str) -> bool:
        seen = self._is_hermes and other_sqlite.evidence(connection, self._copy, index, problem, self._written_by)
        if seen:
            self._note_search("search", f"{other_sqlite.cause(index.name)}, and so fails its check")
            self._explained.append(self.findings[-1])
            self.advisories.append(other_sqlite.advisory(index.name, seen))
        return bool(seen)

    def _judge_index(self, index: SchemaEntry, problem: str, missed: Sequence[str] = ()) -> bool:
        """Records that an index fails a check. Returns True if that speaks against the text under any SQLite."""
        if not self._is_hermes and self._check_blocks(index):
            return False
        if self._is_hermes or not (checks.depends_on_the_release(index) or may_need_another_sqlite(problem)):
            self._note_search("search", problem)
            return True
        proof = [each for each in missed if not may_need_another_sqlite(each)]
        if not proof and not may_need_another_sqlite(problem):
            proof = _confirmed(partial(checks.miscounted_tokens, self._copy, index))
        if proof:
            self._note_search("search", proof[0])
        else:
            self._doubt(problem)
        return False

    def _check_blocks(self, index: SchemaEntry) -> bool:
        """Returns True if some blocks cannot be read."""
        if index.module != "fts5" or self._has_bad_pages(index):
            return False
        problems = _confirmed(partial(checks.block_faults, self._copy, index))
        for problem in problems:
            self._note_search("search", problem)
        return bool(problems)

    def _has_bad_pages(self, index: SchemaEntry) -> bool:
        return any(each.rpartition("_")[0] == index.name for each in self._faulty())

    def _try_a_write(self, connection: sqlite3.Connection, families: list[search.Family], bypassed: list[str]) -> None:
        """The write leaves out the `bypassed` indexes, whose missing tokenizer would hide every other fault."""
        drop_triggers(connection, (f"{index}_{event}" for index in bypassed for event in search.EVENTS))
        written = trial.write(connection, self.schema, families)
        if is_malformed(written.failure):
            written = trial.write(connection, self.schema, families)
        apart = trial.failure_without_search(connection, self.schema) if written.failure else None
        if apart and not self._may_be_our_sqlite(apart):
            self.takes_writes = False
            self.findings.append(finding(DAMAGED, "write", f"a write fails: {apart}", code="write_fails"))
        elif written.failure and self._may_be_our_sqlite(written.failure):
            self._doubt(written.problems[0])
        else:
            self.takes_writes = None if bypassed and not written.failure else not written.failure
            for problem in written.problems:
                self._note_search("write", problem)

    def _try_any_write(self, connection: sqlite3.Connection) -> None:
        failure = trial.any_write(connection, commit=False)  # the caller may keep this copy
        self.takes_writes = not failure
        if failure:
            self.findings.append(finding(DAMAGED, "write", f"a write fails: {failure}", code="write_fails"))

    def _may_be_our_sqlite(self, problem: str) -> bool:
        return not self._is_hermes and may_need_another_sqlite(problem)

    def _note_search(self, check: str, problem: str) -> None:
        self.findings.append(finding(SEARCH_DAMAGED, check, problem, code="search_fails"))

    def _doubt(self, problem: str) -> None:
        """Records what may be a fault, or only a difference between our SQLite and Hermes' own."""
        cause = f"{_SQLITE} is not known to be Hermes' own, so this may be no fault"
        message = f"{problem}. {cause}. {words([blueprint.USE_HERMES_PYTHON]).rstrip('.')}"
        self.findings.append(finding(UNKNOWN, RELEASE, message, code="no_interpreter"))

    def _check_inline_copies(self, connection: sqlite3.Connection, families: list[search.Family]) -> None:
        """Compares each message with the copies of its text in the inline indexes, since pages have no checksums."""
        inline = [family.table.name for family in families if family.content is None]
        others = (each for each in self.findings if each not in self._explained)
        if len(inline) < 2 or any(each["check"] not in (ORPHANS, RELEASE) for each in others):
            return
        alike = f"SELECT 1 FROM {inline[0]}_content a JOIN {inline[1]}_content b USING (id, c0) WHERE id = ?"
        unlike = checks.unlike_their_copies(connection, inline[0])
        altered = array("q", (rowid for rowid in unlike if connection.execute(alike, (rowid,)).fetchall()))
        # If most messages differ, this Hermes indexes in a way that we do not know.
        if altered and len(altered) * 2 < connection.execute(f"SELECT count(*) FROM {MESSAGES}").fetchone()[0]:
            message = f"both copies in search differ from {counted(len(altered), 'messages')} (first: {altered[0]})"
            evidence = Evidence(table=MESSAGES, rowid=altered[0])
            self.findings.append(finding(DAMAGED, "rows", message, code="rows_damaged", **evidence))

    def _check_other_search(self, connection: sqlite3.Connection) -> None:
        lack = "this SQLite lacks its tokenizer, an option or its content"
        for name in blueprint.opaque_search_tables(self.schema):
            self.not_checked.append(f"{name}: {lack}, so it was not compared with its text")
            if not self.rows_only:
                self._check_blocks(self.schema.entries[name])
        for name in blueprint.other_search_tables(self.schema):
            try:
                connection.execute(f"INSERT INTO {quote(name)} ({quote(name)}) VALUES ('integrity-check')")
            except REFUSALS as error:
                self._judge_index(self.schema.entries[name], f"{name}: {checks.said(error)}")

    def _weigh_odd_rows(self) -> None:
        """Judges rows with zeros or invalid text, which may be what Hermes really stored. They are damage only if the
        search index, which saw the text when it was written, disagrees."""
        for (name, flaw), count in self._odd_rows.items():
            if flaw in (TORN, IMPOSSIBLE):
                continue
            message = _odd(count, name, flaw)
            if name == MESSAGES and self._search_disagrees:
                self.findings.append(finding(DAMAGED, "rows", message, code="rows_damaged", table=name))
            elif name == MESSAGES and self._search_fails:
                self._doubt(f"{message}, and search does not confirm that text")
            else:
                self.advisories.append(Advisory(check="values", message=message))

    def _is_damaged(self) -> bool:
        """True if there is damage that would make other checks fail. Messages without a session do not count."""
        return any(each["verdict"] == DAMAGED and each["check"] != ORPHANS for each in self.findings)


def _confirmed(check: Callable[[], list[str]]) -> list[str]:
    """Repeats a check that fails. SQLite reports a failed read as damage, but only real damage shows twice."""
    return check() and check()


def _odd(count: int, table: str, flaw: str) -> str:
    return f"{counted(count, 'rows')} of {table}: {flaw}"
