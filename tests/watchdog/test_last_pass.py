"""The hourly check makes no copy of a store that has the bytes that passed the last one."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import extend
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture

from tests.support.conversations import say
from tests.support.stores import destroy, tree


@pytest.fixture
def hourly(watchdog, monkeypatch):
    """Runs the check, and returns whether it made a copy. No file's time ever changes."""
    copies, real = [], capture.capture
    monkeypatch.setattr(extend, "stamp", lambda _: "the same")
    monkeypatch.setattr(
        capture, "capture", lambda path, *rest, **named: copies.append(path) or real(path, *rest, **named)
    )

    def hourly():
        copies.clear()
        watchdog.age(3600, "health")
        watchdog.alerts = watchdog.run("health", due=True)
        assert watchdog.job("health")["succeeded"] == watchdog.job("health")["started"]
        return str(watchdog.home / "state.db") in copies

    assert hourly() and not hourly()
    return hourly


def test_silent_damage_in_a_search_index_is_found_in_the_same_hour_and_never_passes(watchdog, store, hourly):
    destroy(store, [tree(store, "messages_fts_data").leaves[1]])
    assert hourly() and "search" in watchdog.alerts[0]["headline"]
    assert hourly()


def test_new_rows_or_other_settings_of_hermes_get_the_whole_check(watchdog, store, hourly):
    say(store, "new", "hello")
    assert hourly() and not hourly()
    (store.parent / "config.yaml").write_text("database: {journal_mode: delete}")
    assert hourly() and "journal" in watchdog.alerts[0]["headline"]
