"""An archive is the only copy of its conversations, so it moves wherever it lies."""

import shutil

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.archived import shelf

from testbed.hermes import hermes_python
from tests.support.archiving import ANCIENT, backdate
from tests.support.host import Host
from tests.support.moves import Move
from tests.support.snapshots import store_at
from tests.support.stores import statedb


def test_one_in_the_folder_of_an_earlier_setting(chats, new, tmp_path):
    backdate(chats, ANCIENT)
    ran = statedb("archive", chats, "--dest", tmp_path / "earlier", "--hermes-python", hermes_python())
    assert ran.returncode == 0, ran.stdout + ran.stderr
    with Host(chats.parent) as old:
        old.start_plainly()
        assert Move(old, new).run()
    shutil.rmtree(tmp_path / "earlier")
    arrived = shelf.of(store_at(new.store))
    assert arrived.left().keys() == set(ANCIENT) and not list(arrived.problems())
