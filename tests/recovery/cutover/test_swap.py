import os
import shutil
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Busy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import files, holders, lease
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.lease import Lease
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover.swap import swap

from testbed import judge
from tests.support.holders import holding
from tests.support.host import wait_for
from tests.support.stores import column, run_sql


@pytest.fixture
def new(store):
    new = shutil.copy(store, store.with_name("new.db"))
    run_sql(new, "CREATE TABLE is_new (x)")
    return new


def is_new(store):
    return column(store, "SELECT count(*) FROM sqlite_master WHERE name = 'is_new'") == [1]


def read_despite_lease(path):
    """Opening a leased file would block, so it is read through the lease's own descriptor."""
    for fd in os.listdir("/proc/self/fd"):
        if holders.identity(f"/proc/self/fd/{fd}") == holders.identity(path):
            return os.pread(int(fd), path.stat().st_size, 0)
    return path.read_bytes()


def opener(path, held):
    child = subprocess.Popen([sys.executable, "-c", "import sys; open(sys.argv[1])", path])
    wait_for(lambda: held.broken and held.breakers() == [child.pid])
    return child


@pytest.mark.parametrize(
    "code", ["held = open(path)", "import mmap; f = open(path); held = mmap.mmap(f.fileno(), 0, prot=1); f.close()"]
)
def test_no_lease_while_another_process_has_the_file(store, code):
    assert lease.supported(str(store.parent))
    with holding(store, code), pytest.raises(Busy):
        Lease(str(store))


def test_at_every_instant_the_name_holds_a_store_with_every_commit(store, new, inline, monkeypatch, tmp_path):
    for suffix in ("", "-wal"):
        shutil.copy(f"{inline.unmerged}{suffix}", f"{store}{suffix}")
    states, new_bytes = [], new.read_bytes()

    def watched(change):
        def call(*paths):
            change(*paths)
            wal = store.with_name("state.db-wal")
            states.append((read_despite_lease(store), wal.read_bytes() if wal.exists() else b""))

        return call

    monkeypatch.setattr(files, "rename", watched(files.rename))
    monkeypatch.setattr(files, "remove", watched(files.remove))
    with Lease(str(store)) as held:
        swap(str(store), held, str(new), str(store.with_name("aside")))

    assert len(states) >= 3 and is_new(store)
    for number, (main, wal) in enumerate(states):
        assert not (main == new_bytes and wal)
        state = tmp_path / f"state{number}.db"
        state.write_bytes(main)
        state.with_name(f"{state.name}-wal").write_bytes(wal)
        run_sql(state, "PRAGMA wal_checkpoint")
        assert judge.read_rows(state)["messages"] == judge.read_rows(inline.newest)["messages"]
    for suffix in ("", "-wal"):
        assert (store.with_name("aside") / f"state.db{suffix}").read_bytes() == inline.unmerged.with_name(
            f"unmerged.db{suffix}"
        ).read_bytes()


def test_an_opener_before_the_swap_calls_it_off(store, new):
    with Lease(str(store)) as held:
        child = opener(store, held)
        with pytest.raises(Busy):
            swap(str(store), held, str(new), str(store.with_name("aside")))
    assert child.wait() == 0
    assert not is_new(store) and not store.with_name("aside").exists()


def test_an_opener_during_the_swap_never_gets_the_old_file(store, new, monkeypatch):
    children, rename = [], files.rename
    with Lease(str(store)) as held:
        monkeypatch.setattr(files, "rename", lambda *paths: (children.append(opener(store, held)), rename(*paths)))
        swap(str(store), held, str(new), str(store.with_name("aside")))
    assert children[0].wait() == -9 and is_new(store)


def test_a_visitor_that_waits_in_open_is_led_on_to_the_new_file(store, new):
    code = "import os, sys; print(os.fstat(os.open(sys.argv[1], os.O_RDWR)).st_ino)"
    with Lease(str(store)) as held:
        child = subprocess.Popen([sys.executable, "-c", code, store], stdout=subprocess.PIPE)
        wait_for(lambda: held.breakers() == [child.pid])
        swap(str(store), held, str(new), str(store.with_name("aside")), has_visitors=True)
    assert int(child.communicate()[0]) == store.stat().st_ino and is_new(store)


@pytest.mark.root
def test_owner_group_and_mode_stay(store, new):
    os.chown(store, 1234, 4321)
    store.chmod(0o660)
    with Lease(str(store)) as held:
        swap(str(store), held, str(new), str(store.with_name("aside")))
    status = store.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 4321, 0o660)
