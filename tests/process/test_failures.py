"""An error keeps its kind, its code and its next steps on the way from another process."""

import sys
from functools import partial

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Busy, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.next_step import step
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import background_job, detach, worker


def in_a_worker(work):
    return worker.call(sys.executable, accounts.current(), {}, work)


def in_the_background(work):
    return background_job.start(work, 600)


def detached(work):
    raise detach.run(work)


@pytest.mark.parametrize("elsewhere", [in_a_worker, in_the_background, detached])
def test_the_steps_are_still_data(elsewhere):
    work = partial(accounts.by_name, "no {such} user")
    with pytest.raises(StatedbError) as here:
        work()
    with pytest.raises(StatedbError) as there:
        elsewhere(work)
    assert here.value.steps and vars(there.value) == vars(here.value)


@pytest.mark.parametrize("elsewhere", [in_the_background, detached])
def test_an_error_that_is_larger_than_a_pipe(elsewhere):
    error = Busy("é\n\udcff" * 20_000, step("Run {restore}.", merge=True), code="foreign_holder")

    def work():
        raise error

    with pytest.raises(Busy) as there:
        elsewhere(work)
    assert vars(there.value) == vars(error)
