"""A journal, a report or a manifest that cannot be read never passes for one that says that all is well."""

import json
import shutil
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import retention, store_probe

from testbed import judge
from testbed.host_state import snapshots_of
from tests.support.host import Host
from tests.support.snapshots import snapshot
from tests.support.stores import statedb


def cut(path):
    path.write_bytes(path.read_bytes()[:200])


def edit(**fields):
    return lambda path: path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


def unlink(path):
    path.unlink()


def at(home):
    return discovery.store_at(str(home), Wanted(python=sys.executable))


@pytest.fixture(scope="module")
def twice_recovered(inline, tmp_path_factory):
    home = tmp_path_factory.mktemp("records") / "user" / "home"
    home.mkdir(parents=True)
    shutil.copy(inline.newest, home / "state.db")
    host = Host(home)
    for _ in range(2):
        host.damage_unseen()
        assert host.recover(python=sys.executable)["outcome"] == "recovered"
    shutil.copytree(home.parent, home.parent.with_name("kept"))
    return host


@pytest.fixture
def recovered(twice_recovered):
    """A journal names its store by its path, so each test gets the same one."""
    top = twice_recovered.home.parent
    shutil.rmtree(top)
    shutil.copytree(top.with_name("kept"), top)
    return twice_recovered


@pytest.mark.parametrize(
    ("spoil", "said"),
    [(cut, "cut short"), (unlink, "missing"), (edit(steps="x"), "wrong kind"), (edit(format=2), "a later release")],
    ids=["cut", "missing", "wrong kind", "too new"],
)
def test_a_journal(recovered, spoil, said):
    last = recovered.incidents[-1]
    spoil(last / "journal.json")

    result = store_probe.examine(at(recovered.home), "quick")

    assert result["verdict"] == "unknown" and said in result["summary"] and last.name in result["summary"]
    # Else it would undo the incident before.
    assert recovered.prepare(operation="rollback", python=sys.executable)["outcome"] == "refused"


def test_a_garbled_journal_does_not_stand_in_the_way_of_a_recovery(recovered):
    cut(recovered.incidents[0] / "journal.json")
    recovered.damage_unseen()
    assert recovered.prepare(python=sys.executable)["outcome"] == "ready"


def pruned(host, *, dry_run):
    result = {"summary": [], "changed": False}
    retention.prune(at(host.home), result, dry_run=dry_run)
    return result["pruned"]


@pytest.mark.parametrize(
    "spoil", [cut, unlink, edit(complete="yes"), edit(format=2)], ids=["cut", "missing", "kind", "new"]
)
def test_an_incident_is_not_pruned_on_the_word_of_a_report_that_cannot_be_read(recovered, monkeypatch, spoil):
    monkeypatch.setattr(retention, "YOUNGEST", 0)
    first = recovered.incidents[0]
    edit(complete=True)(first / "report.json")
    assert pruned(recovered, dry_run=True) == [str(first)]
    spoil(first / "report.json")
    assert pruned(recovered, dry_run=False) == [] and (first / "replaced").exists()


@pytest.mark.parametrize("spoil", [cut, unlink])
def test_a_report_that_is_lost_before_the_swap_is_made_again(host, inline, spoil):
    host.damage_unseen()
    prepared = host.prepare(python=sys.executable)
    spoil(host.incidents[0] / "report.json")

    result = host.commit(prepared, python=sys.executable)

    assert result["outcome"] == "recovered" and result["report"]["rebuilt_after_stop"]
    assert store_probe.examine(at(host.home), "full")["verdict"] == "healthy"
    assert judge.read_rows(host.store)["messages"] == judge.read_rows(inline.newest)["messages"]


@pytest.mark.parametrize("spoil", [cut, unlink])
def test_a_report_that_is_lost_after_the_swap_fails_the_resumed_run(recovered, spoil):
    last = recovered.incidents[-1]
    edit(state="start", installed=False, old_file=[0, 0])(last / "journal.json")
    spoil(last / "report.json")
    result = recovered.prepare(python=sys.executable)
    assert result["outcome"] == "failed" and "The new store is in place" in result["msg"]
    assert "report.json is" in result["msg"]


def test_manifests(store):
    path = snapshots_of(store.parent) / (snapshot(store)["snapshot"].rpartition("/")[2] + ".manifest.json")
    sound, where = path.read_text(), at(store.parent)
    for field in ("format", "kind", "taken_at", "counts", "newest_message_at", "first_message", "highest_message_id"):
        edit(**{field: ["x"]})(path)
        result = store_probe.examine(where, "quick")
        assert result["verdict"] == "unknown" and "a wipe would not be seen" in result["summary"], field
        path.write_text(sound)
    cut(path)
    snapshot(store)
    assert store_probe.examine(where, "quick")["verdict"] == "healthy"


def test_a_mistyped_path_is_a_usage_error_and_a_missing_store_is_wiped(store):
    (store.parent / "config.yaml").touch()
    for path in (store.with_name("stat.db"), store.parent.parent):
        done = statedb("probe", path)
        assert (done.returncode, done.stdout) == (3, "") and "nothing shows that there was" in done.stderr
    store.unlink()
    assert statedb("probe", store.parent).stdout.startswith("wiped")


def test_a_probe_of_a_home_names_the_profiles_that_it_did_not_check(store):
    (store.parent / "profiles" / "work").mkdir(parents=True)
    assert "store of its own: work." in store_probe.examine_named(at(store.parent), "quick")["not_checked"][-1]
    assert "profiles" not in str(
        store_probe.examine_named(at(store.parent / "profiles" / "work"), "quick")["not_checked"]
    )
