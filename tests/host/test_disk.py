"""What depends on a store's size."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk


def test_waits_grow_with_the_store(tmp_path):
    store = tmp_path / "state.db"
    assert disk.patience(15, str(store)) == 15
    with store.open("wb") as file:
        file.truncate(37 * 10**9)
    assert disk.patience(15, str(store)) == pytest.approx(15 + 740, rel=0.05)
