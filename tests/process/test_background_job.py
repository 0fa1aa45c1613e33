"""Work that outlasts the call that began it."""

import os
import signal
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import progress
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import background_job

from tests.support.host import wait_for


def test_progress_and_then_a_result_larger_than_a_pipe(tmp_path):
    def work():
        progress.report("reading pages", 1, 4)
        wait_for((tmp_path / "go").exists)
        return {"text": "é" * 300_000}

    name = background_job.start(work, 0.01)["errand"]
    wait_for(lambda: background_job.follow(name, 0.01) == {"errand": name, "progress": "reading pages 25%"})
    (tmp_path / "go").touch()
    # The first to ask may have lost its own connection.
    assert background_job.follow(name, 60) == background_job.follow(name, 60) == {"text": "é" * 300_000}


def test_work_that_is_killed_is_an_error_and_no_endless_wait():
    with pytest.raises(StatedbError, match="ended without a result"):
        background_job.start(lambda: os.kill(os.getpid(), signal.SIGKILL), 600)
    with pytest.raises(StatedbError, match="ended without a result"):
        background_job.follow("statedb-none", 600)


@pytest.mark.slow
def test_work_that_nobody_follows_is_ended_and_cleans_up(tmp_path, monkeypatch):
    def work():
        try:
            time.sleep(600)
        finally:
            (tmp_path / "cleaned up").touch()

    monkeypatch.setattr(background_job, "ABANDONED_AFTER", 2)
    assert "errand" in background_job.start(work, 0.01)
    wait_for((tmp_path / "cleaned up").exists)
