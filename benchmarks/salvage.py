"""For each kind of damage: the rows that each method saves, against the rows that physically survive."""

from __future__ import annotations

import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Unreadable
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.request import SalvageRequest

from benchmarks import rivals
from testbed import history, judge
from testbed.damage import KINDS, Kind
from testbed.hermes import hermes_python
from testbed.scene import Scene

COLUMNS = (
    "Survive",
    "statedb",
    "SQL copy",
    ".recover",
    "Survive in either",
    "statedb, both",
    "Restore",
    "Unmarked: statedb",
    "Unmarked: SQL copy",
    "Unmarked: .recover",
)


def run(scratch: Path, seeds: int, shell: str | None) -> None:
    histories = [history.build(scratch / name, **options) for name, options in history.LAYOUTS.items()]
    columns = [name for name in COLUMNS if shell or ".recover" not in name]
    print(f"| Damage | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    total: Counter[str] = Counter()
    for name, kind in KINDS.items():
        counts: Counter[str] = Counter()
        for each in histories:
            for seed in range(seeds):
                folder = scratch / "scene"
                folder.mkdir()
                counts.update(measure(kind, Scene(each, folder, seed), shell))
                shutil.rmtree(folder)
        total.update(counts)
        print(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in columns)} |", flush=True)
    print(f"| **All** | {' | '.join(f'{total[column]:,}' for column in columns)} |\n")


def measure(kind: Kind, scene: Scene, shell: str | None) -> Counter[str]:
    kind.apply(scene)
    scene.save()
    folder, truth = scene.store.parent, judge.read_rows(scene.truth)
    alone, both = (salvaged(kind, scene, with_older=with_older) for with_older in (False, True))
    counts = Counter(
        {
            "Survive": alone.limit,
            "statedb": alone.reached,
            "Survive in either": both.limit,
            "statedb, both": both.reached,
        }
    )
    counts["Unmarked: statedb"] = len(alone.unmarked)
    counts["Restore"] = judge.judge(scene, judge.read_rows(scene.history.older), None, with_older=True).reached
    others = {"SQL copy": rivals.row_by_row(scene.store, truth, folder / "sql")}
    if shell:
        others[".recover"] = rivals.dot_recover(shell, scene.store, truth, folder / "shell")
    for name, found in others.items():
        judgement = judge.judge(scene, found, None, with_older=False)
        counts.update({name: judgement.reached, f"Unmarked: {name}": len(judgement.unmarked)})
    return counts


def salvaged(kind: Kind, scene: Scene, *, with_older: bool) -> judge.Judgement:
    sources = [str(scene.store), *[str(scene.history.older)] * with_older]
    output = scene.store.with_name(f"output-{len(sources)}.db")
    with suppress(Unreadable):
        if kind.loses_schema:
            report = SalvageRequest(sources, str(output), Wanted(python=str(hermes_python()))).recover(
                allow_partial=True
            )
        else:
            report = recover.recover(sources, [], str(output), True)
        return judge.judge(scene, judge.read_rows(output), report, with_older=with_older)
    return judge.judge(scene, {}, None, with_older=with_older)
