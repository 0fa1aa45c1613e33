"""The rules that every salvage is held to."""

import sqlite3
from contextlib import closing

from testbed import compare, judge
from tests.support.stores import digests, salvage


def salvaged_and_judged(scene, *, with_older, with_hermes=False):
    sources = [scene.store, *[scene.history.older] * with_older]
    before = digests(scene.store.parent), scene.history.older.read_bytes()
    output, report = salvage(*sources, with_hermes=with_hermes)
    assert before[0].items() <= digests(scene.store.parent).items() and before[1] == scene.history.older.read_bytes()
    judgement = judge.judge(scene, judge.read_rows(output), report, with_older=with_older)
    with closing(sqlite3.connect(output)) as db:
        assert list(compare.faults(db)) == []
    return judgement, report
