"""Work that needs no worker fails as it would in one."""

import sqlite3
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.runtime import Runtime
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.connection import connect


@pytest.mark.parametrize("in_process", [True, False])
def test_an_error_of_the_disk_inside_sqlite_is_explained(tmp_path, in_process):
    runtime = Runtime(python=sys.executable, account=accounts.current(), is_hermes=False, in_process=in_process)
    path = str(tmp_path / "missing" / "copy.db")
    with pytest.raises(sqlite3.OperationalError):
        connect(path)
    with pytest.raises(StatedbError) as caught:
        runtime.call(connect, path)
    assert caught.value.code == "io_error"
