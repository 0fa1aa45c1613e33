"""Letting SQLite copy what is sound is a short cut, and must not show in the result."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.merge.sound_tables import SoundTables
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.table_writer import TableWriter

from testbed import judge
from testbed.damage import KINDS
from testbed.scene import Scene
from tests.support.stores import query, salvage

INDEXED = "SELECT rowid FROM messages_fts_trigram WHERE messages_fts_trigram MATCH 'the' ORDER BY 1"


@pytest.mark.parametrize(
    "name", ["the incident", "flipped bits", "overflow half written", "invalid UTF-8 and NUL bytes"]
)
def test_the_page_reader_alone_gives_the_same(either, tmp_path, monkeypatch, name):
    scene, copied, copy_from = Scene(either, tmp_path, 0), [], TableWriter.copy_from
    KINDS[name].apply(scene)
    scene.save()
    monkeypatch.setattr(TableWriter, "copy_from", lambda *arguments: copied.append(1) or copy_from(*arguments))
    quick, its_report = salvage(scene.store)
    assert copied

    monkeypatch.setattr(SoundTables, "find", lambda *_, **__: None)
    slow, report = salvage(scene.store)

    assert judge.read_rows(quick) == judge.read_rows(slow) and its_report["tables"] == report["tables"]
    assert query(quick, INDEXED) == query(slow, INDEXED) != []
