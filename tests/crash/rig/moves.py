"""The harness for a move between two hosts. `move_trials.py` says what each trial does."""

from tests.crash.rig.harness import Harness

MOVES = ("move", "move-one-side", "move-back")


class MoveHarness(Harness):
    program = "tests.crash.rig.move_trials"
