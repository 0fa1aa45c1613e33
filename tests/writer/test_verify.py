"""Each check of a new store can fail, and an unverified store is never written."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.blueprint import Blueprint
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.verify import verify

from tests.support.stores import destroy, run_sql, statedb, tree


def problems(store, counts):
    with PageFile(str(store)) as pages:
        blueprint = Blueprint.of(Database(pages).schema, list)
    return " ".join(verify(str(store), blueprint, counts, str(store.with_name("copy.db"))).problems)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("DELETE FROM sessions WHERE rowid = 1", "a row of sessions is missing for"),
        ("DELETE FROM schema_version", "schema_version has 0 rows, not 1"),
        ("DELETE FROM messages_fts_trigram WHERE rowid < 4", "messages_fts_trigram lacks 3 messages"),
        ("UPDATE messages_fts SET content = 'other words'", "a search in messages_fts does not find message"),
        ("UPDATE sessions SET message_count = model", "most rows of sessions hold text where a number belongs"),
    ],
)
def test_each_check_can_fail(store, script, problem):
    assert problems(store, {"schema_version": 1}) == ""
    run_sql(store, script)
    assert problem in problems(store, {"schema_version": 1})


def test_integrity(store):
    destroy(store, tree(store, "plugin notes").leaves[:1])
    assert problems(store, {})


def test_a_store_that_hermes_cannot_write_to_is_not_written(store):
    run_sql(store, "ALTER TABLE messages ADD closed CONSTRAINT no CHECK (session_id NOT LIKE 'statedbcheck%')")
    run = statedb("recover", "--source", store, "--output", store.with_name("new.db"), "--allow-partial")
    assert run.returncode == 2 and "Hermes could not write to the store: CHECK constraint failed: no" in run.stdout
    assert not store.with_name("new.db").exists()
