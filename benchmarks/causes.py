"""For each kind of damage: the signature found against the true one, and whether the window holds the moment."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take as increments
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take as snapshots
from ansible_collections.hermes_ops.statedb.plugins.module_utils.diagnosis import signature
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import causes, store_probe

from testbed import history
from testbed.causes import ACCIDENTS, Accident
from testbed.hermes import hermes_python
from testbed.host_state import kept_for
from testbed.scene import Scene

SEEDS = 10
LEAST_RIGHT, MOST_WRONG = 0.9, 0.02
FILES = ("state.db", "state.db-wal", "state.db-journal")
UNKNOWN = "unknown"


class Trial(NamedTuple):
    kind: str
    truths: set[str]
    found: str
    found_alone: str  # without any backup
    window_holds: bool
    is_bounded: bool

    @property
    def truth(self) -> str:
        return self.found if self.found in self.truths else min(self.truths)


class Home:
    """A home with a full snapshot and increments, which is set back before each accident."""

    def __init__(self, past: history.History, folder: Path) -> None:
        self.past, self.folder, self.saved = past, folder / "home", folder / "saved"
        self.folder.mkdir(parents=True)
        self._land(past.newest.parent)
        self.store = discovery.store_at(str(self.folder / FILES[0]), Wanted(python=str(hermes_python())))
        snapshots.snapshot(self.store)
        # A worker would take longer to start than the work takes.
        vars(self.store)["runtime"] = runtime.here()._replace(in_process=True)
        increments.increment(self.store)
        shutil.copytree(kept_for(self.folder), self.saved)

    def suffer(self, kind: str, accident: Accident, seed: int) -> Trial | None:
        """Returns None if the probe finds no damage, so that there is nothing to explain."""
        scene = Scene(self.past, self.folder.with_name("scene"), seed)
        shutil.rmtree(scene.store.parent, ignore_errors=True)
        scene.store.parent.mkdir()
        accident.apply(scene)
        scene.save()
        shutil.rmtree(kept_for(self.folder))
        shutil.copytree(self.saved, kept_for(self.folder))
        self._land(self.past.newest.parent)
        moment = time.time()
        self._land(scene.store.parent)
        self._go_on(seed)
        found = probe.examine(self.store.path, probe.FULL)["findings"]
        cause = causes.of_store(self.store, found)
        if not cause:
            return None
        since, until = cause["last_sound_at"], cause["first_damaged_at"]
        holds = (since or moment) <= moment <= (until or moment)
        alone = signature.of_copy(str(scene.store), found)["signature"]
        return Trial(kind, accident.signatures(scene), cause["signature"], alone, holds, bool(since and until))

    def _go_on(self, seed: int) -> None:
        """The jobs that run after the damage. One that misses it must not pass for proof that there was none."""
        with suppress(StatedbError):
            if seed % 5 == 1:
                store_probe.examine(self.store, probe.QUICK)
            if seed % 5 in (1, 2, 3):
                increments.increment(self.store)
            if seed % 5 == 3:
                snapshots.snapshot(self.store, lean=True)

    def _land(self, source: Path) -> None:
        """Writes in place, since a new inode would be evidence of its own."""
        for name in FILES:
            if (source / name).exists():
                (self.folder / name).write_bytes((source / name).read_bytes())
            else:
                (self.folder / name).unlink(missing_ok=True)


def run(scratch: Path, first_seed: int = 0) -> bool:
    """Returns whether the goals are met. The seeds take turns between the two layouts of search."""
    pasts = {name: history.build(scratch / name, **options) for name, options in history.SHORT.items()}
    homes = [Home(past, scratch / f"{name}-host") for name, past in pasts.items()]
    seeds = range(first_seed, first_seed + SEEDS)
    tried = [homes[seed % len(homes)].suffer(*each, seed) for each in ACCIDENTS.items() for seed in seeds]
    print(f"{len(ACCIDENTS)} kinds of damage, {SEEDS} seeds each. The probe saw no damage in {tried.count(None)}.\n")
    return report(list(filter(None, tried)))


def report(trials: list[Trial]) -> bool:
    names = [*sorted({name for each in trials for name in (each.truth, each.found)} - {UNKNOWN}), UNKNOWN]
    pairs = Counter((each.truth, each.found) for each in trials)
    print(f"| True, and found as | {' | '.join(names)} |\n|---{'|--:' * len(names)}|")
    for truth in names:
        print(f"| {truth} | {' | '.join(str(pairs[truth, found] or '') for found in names)} |")
    print("\n| Backups | Right | Unknown | Wrong |\n|---|--:|--:|--:|")
    is_met = True
    for label, answers in (
        ("A snapshot and increments", [each.found for each in trials]),
        ("None", [each.found_alone for each in trials]),
    ):
        right = sum(found in each.truths for each, found in zip(trials, answers)) / len(trials)
        wrong = sum(found not in (*each.truths, UNKNOWN) for each, found in zip(trials, answers)) / len(trials)
        print(f"| {label} | {right:.1%} | {1 - right - wrong:.1%} | {wrong:.1%} |")
        is_met &= right >= LEAST_RIGHT and wrong <= MOST_WRONG
    missed = Counter(each.kind for each in trials if not each.window_holds)
    bounded = sum(each.is_bounded for each in trials)
    print(f"\nOf {len(trials)} windows, {len(trials) - sum(missed.values())} hold the moment of the damage.", end=" ")
    print(f"{bounded} have both ends.")
    mistaken = Counter(f"{each.kind}, as {each.found}" for each in trials if each.found not in (each.truth, UNKNOWN))
    for what, counts in (("Outside the window", missed), ("Mistaken", mistaken)):
        for kind, count in counts.items():
            print(f"- {what}: {kind} ({count})")
    return is_met and not missed
