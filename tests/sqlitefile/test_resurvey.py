"""A survey that skips unchanged leaves says what a full one says."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import progress
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Unreadable
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import resurvey
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.survey import Survey

from testbed.damage import KINDS
from testbed.scene import Scene
from tests.support.stores import column, run_sql, short_history


@pytest.fixture(scope="module")
def inline(built_once):
    return short_history(built_once, "inline")


def facts(survey):
    trees = {name: (list(tree.leaves), tree.holes, tree.unreadable, tree.intact) for name, tree in survey.trees.items()}
    return trees, set(survey.faults), [survey.owner(page) for page in range(1, survey.pages.count + 1)]


def both_ways(earlier, later):
    """The facts of the quick survey, or None if it gave up, and those of the full one."""
    with PageFile(str(earlier)) as before, PageFile(str(later)) as after:
        old, new = Database(before), Database(after)
        known = resurvey.unpacked(resurvey.packed(old.survey_with(new.schema)), before)
        try:
            quick = facts(new.survey_with(new.schema, by=resurvey.Resurvey(after, known, before.unlike(after))))
        except resurvey.Entangled:
            quick = None
        return quick, facts(new.survey)


@pytest.mark.parametrize("name", KINDS)
def test_when_damage_comes_stays_or_goes(inline, tmp_path, name):
    scene = Scene(inline, tmp_path, 0)
    KINDS[name].apply(scene)
    scene.save()
    if name == "file of zeros":
        with pytest.raises(Unreadable):
            both_ways(inline.newest, scene.store)
        return
    for earlier, later in ((inline.newest, scene.store), (scene.store, inline.newest), (scene.store, scene.store)):
        quick, full = both_ways(earlier, later)
        assert quick == full or (quick is None and full[1])


def test_only_the_changed_leaves_are_parsed(inline, store, monkeypatch):
    ids = column(store, "SELECT id FROM messages ORDER BY id")
    run_sql(store, f"UPDATE messages SET content = printf('%.9000c', 'x') WHERE id = {ids[40]}")
    run_sql(store, f"DELETE FROM messages WHERE id = {ids[9]}")
    parsed, add_rows = [], Survey.add_rows

    def counted(self, tree, *arguments):
        parsed.append((type(self), tree.name))
        add_rows(self, tree, *arguments)

    monkeypatch.setattr(Survey, "add_rows", counted)
    quick, full = both_ways(inline.newest, store)
    assert quick == full
    assert 0 < parsed.count((resurvey.Resurvey, "messages")) < len(full[0]["messages"][0]) / 5


@pytest.mark.slow
def test_a_long_survey_reports_its_progress(incident_home, monkeypatch):
    stages = []
    monkeypatch.setattr(progress, "_listeners", [lambda stage, *_: stages.append(stage)])
    with PageFile(str(incident_home / "state.db")) as pages:
        assert Database(pages).survey.trees and "reading pages" in stages
