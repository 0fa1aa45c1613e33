"""Starts the installed program as cron does, but without waiting for the minutes to pass."""

import json
import os
import subprocess
import sys
import time

from testbed.hermes import TESTBED

DAY = 86400


class Scheduler:
    """Its clock begins at 03:00 UTC on a later day, after the time of the daily snapshot."""

    def __init__(self, program, scratch):
        self.program, self._library = program, scratch / "clock.so"
        self.now = (int(time.time()) // DAY + 1) * DAY + 3 * 3600
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._library, TESTBED / "clock.c"], check=True)

    @property
    def memory(self):
        return json.loads(self.program.with_name("memory.json").read_text())

    def environment(self):
        return {**os.environ, "LD_PRELOAD": str(self._library), "CLOCK_SHIFT": str(self.now - int(time.time()) + 1)}

    def tick(self, seconds=60, program=None):
        """Returns what the run has used."""
        self.now += seconds
        command = [sys.executable, "-I", program or self.program, "run", "--due"]
        with subprocess.Popen(command, env=self.environment(), stdin=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        assert not status
        return usage

    def is_idle(self, seconds=60):
        """Ticks, and returns whether that did without the engine, which always makes its picture anew."""
        picture = self.program.with_name("idle.cache")
        before = picture.exists() and picture.read_bytes()
        self.tick(seconds)
        return bool(before) and picture.exists() and picture.read_bytes() == before

    def settle(self):
        """Goes on until a whole interval of the watch job has needed no engine, and ends just after such a job."""
        idle = 0
        for _ in range(30):
            time.sleep(0.7 * (not idle))  # the jobs do not rely on the time of a file that has just been written
            idle = idle + 1 if self.is_idle() else 0
            if idle and not self.now % 300:
                return
        raise AssertionError(f"The jobs never rest: {self.memory['problems']}")
