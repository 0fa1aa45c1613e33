"""Random use of a store through Hermes' own code. Every increment must restore the rows of its time."""

import os
import random
import subprocess
import time

import pytest

from testbed import incident
from testbed.hermes import TESTBED, hermes_python
from tests.support.conversations import save
from tests.support.increments import chains_of, increment, restored, rows

pytestmark = [pytest.mark.slow, pytest.mark.faces_hermes]

USES = ("append", "rewrite", "rename", "delete", "prune", "vacuum", "plugin", "new_column")
EVENTS = ("snapshot", "damage", "restore", "wipe")


class Life:
    def __init__(self, host, rng):
        self.host, self.store, self.rng = host, host.store, rng
        self.truths, self._actor = [], None

    def use(self, action):
        if not self._actor:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            environment = {"HERMES_HOME": str(self.host.home), "HOME": str(self.host.outside)}
            self._actor = subprocess.Popen([hermes_python(), TESTBED / "actor.py"], env=environment, **pipes)
            self._actor.stdout.readline()
        print(action, self.rng.random(), file=self._actor.stdin, flush=True)
        assert self._actor.stdout.readline().strip() == action

    def close(self):
        if self._actor:
            self._actor.communicate()
        self._actor = None

    def tick(self):
        assert not increment(self.store)["broken"]
        self.truths.append((time.time(), rows(self.store)))

    def operate(self, **options):
        result = self.host.recover(settle_seconds=0, **options)
        assert result["outcome"] == "recovered", result["summary"]

    def snapshot(self):
        save(self.store)

    def damage(self):
        self.close()
        incident.damage(self.store, tables=["sessions", "messages"])
        increment(self.store, "damaged")
        self.operate(accept_loss=-1)
        assert rows(self.store)["messages"] == self.truths[-1][1]["messages"]

    def restore(self):
        self.close()
        at, truth = self.rng.choice(
            [each for each in self.truths if each[1]["messages"] != self.truths[-1][1]["messages"]]
        )
        self.operate(operation="restore", restore_from=repr(at), accept_loss=-1)
        assert rows(self.store)["messages"] == truth["messages"]

    def wipe(self):
        self.close()
        self.store.write_bytes(b"")
        increment(self.store, "wiped")
        self.operate(accept_loss=-1)
        assert all(rows(self.store)[name] == self.truths[-1][1][name] for name in ("sessions", "messages"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATEDB_SEEDS", 2))))
def test_each_increment_restores_the_rows_of_its_time(host, seed):
    rng = random.Random(seed)
    life, steps = Life(host, rng), [*USES, *EVENTS, *rng.choices(USES, k=6)]
    rng.shuffle(steps)
    if seed % 2:
        life.snapshot()
    try:
        life.tick()
        for step in ("append", *steps):
            if step in EVENTS:
                getattr(life, step)()
            else:
                for action in (step, *rng.choices(USES[:4], k=rng.randint(0, 2))):
                    life.use(action)
            life.tick()
    finally:
        life.close()
    assert len(chains_of(host.store)) > len(EVENTS)
    for step, (at, truth) in zip(("start", "append", *steps), life.truths):
        assert rows(restored(host.store, at)[0]) == truth, step
