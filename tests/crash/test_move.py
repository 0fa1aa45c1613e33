"""Kills a move where one host hands over to the other. `./dev bench crashes --operation move` tries every step."""

import os
import random

import pytest

from tests.crash.rig.moves import MOVES, MoveHarness

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("move-crashes")]

# For each kind of trial, a name, and which of the renames to that name the kill comes just before.
HANDOVERS = {
    "move": [("/new/.hermes/state.db", 0), ("/old/.statedb/hermes/fence.json", -1)],
    "move-one-side": [("/arrival.json", 1), ("/arrival.json", 3)],
    "move-back": [("/arrival.json", -2), ("/departure.json", -3), ("/old/.hermes/state.db", -1)],
}


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with MoveHarness(tmp_path_factory.mktemp("moves"), with_hermes=False) as harness:
        yield harness


@pytest.mark.parametrize("operation", MOVES)
def test_a_move_is_cut_off_and_run_again(harness, operation):
    whole = harness.trial(operation)
    assert whole["problem"] is None
    renamed = [path if call == "rename" else "" for call, path, _ in whole["steps"]]
    steps = [[at for at, path in enumerate(renamed, 1) if path.endswith(name)][n] for name, n in HANDOVERS[operation]]
    rng = random.Random(f"{operation} {os.environ.get('STATEDB_SEEDS', '')}")
    for step, fault in (*((each, "kill") for each in steps), (rng.randrange(1, len(renamed)), "EIO")):
        result = harness.trial(operation, step, fault)
        assert result["problem"] is None, (step, fault, result["steps"][step - 1 : step], result["problem"])
        # The number of steps varies a little with the writer's timing.
        assert len(result["steps"]) >= step - 20
