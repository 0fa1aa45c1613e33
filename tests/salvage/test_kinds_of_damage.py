"""Every kind of damage, on both search layouts, alone and with an older copy."""

import os

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import findings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Unreadable

from testbed.damage import KINDS
from testbed.scene import Scene
from tests.support.judging import salvaged_and_judged
from tests.support.oddities import examined
from tests.support.stores import tree

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("STATEDB_SEEDS", "1")))


def test_the_histories_have_trees_of_two_and_of_three_levels(inline, external):
    assert len(tree(inline.newest, "messages").interior) == 1
    assert len(tree(external.newest, "messages").interior) > 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", KINDS)
def test_every_surviving_row_is_exact_and_no_altered_row_passes(either, tmp_path, name, seed):
    kind, scene = KINDS[name], Scene(either, tmp_path, seed)
    kind.apply(scene)
    scene.save()

    if kind.verdict:
        assert findings.verdict(examined(scene.store, as_hermes=True)["findings"]) == kind.verdict
    for with_older in (False, True):
        if name == "file of zeros" and not with_older:
            with pytest.raises(Unreadable, match="filled with zeros"):
                salvaged_and_judged(scene, with_older=False)
            continue
        judgement, report = salvaged_and_judged(
            scene, with_older=with_older, with_hermes=kind.loses_schema and not with_older
        )
        assert judgement.wrong == []
        # Where two copies differ by a bit and nothing says which is right, the newest stays, as partial.
        assert judgement.missed == [] or (kind.silent and with_older)
        assert len(judgement.unmarked) <= (5 if kind.silent else 0)
        assert judgement.reached > 100
        if kind.verdict in ("healthy", "search_damaged") and "UTF-8" not in name:
            assert report["complete"]
