"""Nothing of the Hermes user's steers root: no link, program, process or record. That user is `nobody`."""

import csv
import os
import subprocess
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import stores
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import (
    discovery,
    in_container,
    launches,
    service_discovery,
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted, make
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import (
    accounts,
    container_units,
    containers,
    holders,
    processes,
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.systemd import Manager, Status
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import worker
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import targets
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import captures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import deploy

from tests.support.host import wait_for
from tests.support.users import NEIGHBOUR, NOBODY, SYSTEM_PYTHON, folder_of, link_of, open_folder

pytestmark = pytest.mark.root

ROOT = accounts.by_uid(0)


@pytest.fixture
def top(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.setattr(containers, "engines", list)
    with open_folder() as folder:
        yield folder


@pytest.fixture
def theirs(top):
    return folder_of(NOBODY, top / "user")


@pytest.fixture
def running():
    with ExitStack() as stack:

        def start(command, **options):
            child = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(child.kill)
            return child

        yield start


def home_of(account, path):
    (folder_of(account, path) / "config.yaml").touch()
    return path


def container(monkeypatch, source, **changes):
    facts = {"Id": "1", "Name": "hermes", "Config": {"Env": ["HERMES_HOME=/opt/data"]}}
    facts["Mounts"] = [{"Source": str(source), "Destination": "/opt/data"}]
    made = containers._container("docker", facts)._replace(**changes)
    monkeypatch.setattr(containers, "everything", lambda **_: [made])
    return made


def unit(monkeypatch, user, argv, of=None, **environment):
    status = Status(processes.Unit("hermes.service", of and of.uid), "", "", 0, user, environment, argv, 1, False, "")
    monkeypatch.setattr(Manager, "show", lambda self, names: [status] if names and self.uid == status.unit.uid else [])
    monkeypatch.setattr(Manager, "installed", lambda self, pattern: self.show([pattern]))
    return status


@pytest.mark.parametrize("owner", [ROOT, NEIGHBOUR], ids=["root", "another user"])
@pytest.mark.parametrize("rest", ["", "/.hermes", "/.hermes/profiles/work"])
def test_the_work_behind_a_link_runs_as_the_user_who_laid_it(top, theirs, owner, rest):
    home_of(owner, top / f"other{rest}")
    path = f"{link_of(NOBODY, theirs / 'link', top / 'other')}{rest}"
    assert discovery.store_at(path).account == discovery.account_of(path) == NOBODY
    assert [account for _, account in discovery.find_homes(None, path)] == [NOBODY]
    with pytest.raises(StatedbError, match=r"would run as root, but .*link is a link of nobody's"):
        discovery.store_at(path, Wanted(user="root"))


def test_roots_own_link_leads_to_the_homes_user(top):
    link_of(ROOT, top / "link", home_of(NOBODY, top / "disk"))
    assert discovery.store_at(f"{top}/link").account == NOBODY


def test_a_link_does_not_take_a_home_from_its_user(top, theirs, monkeypatch):
    home = home_of(NEIGHBOUR, top / "other" / ".hermes")
    link_of(NOBODY, theirs / ".hermes", home)
    users = [NOBODY._replace(home=str(theirs)), NEIGHBOUR._replace(home=str(home.parent))]
    monkeypatch.setattr(accounts, "everyone", lambda: users)
    assert dict(discovery.find_homes(None, None))[str(home)] == NEIGHBOUR


def test_a_system_unit_does_not_vouch_for_its_users_link(top, theirs, monkeypatch):
    roots = home_of(ROOT, top / "roots")
    unit(monkeypatch, "nobody", ["hermes", "gateway"], HERMES_HOME=str(link_of(NOBODY, theirs / "data", roots)))
    assert dict(discovery.find_homes(None, None))[str(roots)] == NOBODY


def test_a_program_of_roots_under_hermes_name_names_no_home(top, running):
    """So looks a setuid program that a user has started."""
    roots = home_of(ROOT, top / "roots")
    child = running(["hermes", "60"], executable="sleep", env={"HERMES_HOME": str(roots), "PATH": os.defpath})
    wait_for(lambda: child.pid in [each.pid for each in launches.on_host()])
    assert str(roots) not in dict(discovery.find_homes(None, None))


def test_root_does_not_work_as_itself_where_a_user_writes(top, theirs):
    shared = folder_of(ROOT, top / "shared", 0o777)
    assert discovery.store_at(str(shared)).account == ROOT
    link_of(NOBODY, shared / "state-db-snapshots", top)
    for folder, user in ((shared, None), (theirs, "root")):
        with pytest.raises(StatedbError, match="would run as root, but nobody can write in"):
            discovery.store_at(str(folder), Wanted(user=user))


@pytest.mark.parametrize("changeable", ["bin/python", "bin", "pyvenv.cfg", "lib/python3.9/site-packages"])
def test_root_does_not_run_a_users_interpreter_even_if_it_is_named(top, monkeypatch, changeable):
    home, venv = home_of(ROOT, top / "roots"), top / "venv"
    for name in ("bin", "lib/python3.9/site-packages"):
        folder_of(ROOT, venv / name)
    (venv / "pyvenv.cfg").touch(0o644)
    (venv / "bin/python").write_text(f"#!/bin/sh\ntouch {top}/ran; echo False\n")
    (venv / "bin/python").chmod(0o755)
    os.chown(venv / changeable, NOBODY.uid, NOBODY.gid)
    store = discovery.store_at(str(home), Wanted(python=f"{venv}/bin/python"))
    with pytest.raises(StatedbError, match="another user can change"):
        assert store.runtime
    assert not (top / "ran").exists()
    monkeypatch.setenv("SUDO_UID", str(NOBODY.uid))
    assert store.runtime and (top / "ran").exists()


def test_a_link_opens_no_way_into_a_closed_volume(top, theirs, monkeypatch):
    volume = home_of(accounts.by_uid(10000), folder_of(ROOT, top / "closed", 0o700) / "volumes" / "data" / "_data")
    container(monkeypatch, volume)
    ((_, account),) = discovery.find_homes(None, str(link_of(NOBODY, theirs / ".hermes", volume)))
    assert account == discovery.store_at(str(volume), Wanted(user="nobody")).account == NOBODY
    assert discovery.store_at(str(volume)).account.passages


def test_a_profile_that_links_to_another_volume_is_left_out_and_named(top):
    own, other = (home_of(NOBODY, folder_of(ROOT, top / name, 0o700) / "volumes/a/_data") for name in ("own", "other"))
    link_of(NOBODY, folder_of(NOBODY, own / "profiles") / "work", other)
    for home in (own, other):
        (home / "state.db").touch()
    found = stores.survey(Wanted(home=str(own), python=SYSTEM_PYTHON), lambda each: [{}] * len(each))
    assert [each["home"] for each in found["stores"]] == [str(own)]
    assert f"is a link to {other}" in found["not_checked"][0]


@pytest.mark.parametrize(("owner", "is_its_home"), [(ROOT, False), (NEIGHBOUR, False), (accounts.by_uid(10000), True)])
def test_a_container_whose_mount_is_a_users_link(top, theirs, monkeypatch, owner, is_its_home):
    link = link_of(NOBODY, theirs / ".hermes", home_of(owner, top / "disk"))
    container(monkeypatch, link, running=True)
    assert [account.uid for _, account in discovery.find_homes(None, str(link))] == [
        owner.uid if is_its_home else NOBODY.uid
    ]


def test_a_process_that_only_claims_to_be_in_a_container_does_not_become_its_user(top, monkeypatch, running):
    inside = running(["unshare", "--mount", "sleep", "60"])
    wait_for(lambda: processes.describe(inside.pid).name == "sleep")
    container(monkeypatch, home_of(NEIGHBOUR, top / "data"), running=True, pid=inside.pid)
    for pid, user in ((os.getpid(), NEIGHBOUR), (inside.pid, NOBODY)):
        claims = [processes.Process(pid, NOBODY.uid, "hermes", ["hermes"], None, False, NOBODY.gid, "1")]
        monkeypatch.setattr(in_container, "_inside", claims.copy)
        assert in_container.find()[0].account == user


def test_a_workers_container_gets_only_what_the_user_can_reach(top, theirs):
    closed = folder_of(ROOT, top / "closed", 0o700)
    volume, private = folder_of(NOBODY, closed / "volume"), folder_of(ROOT, closed / "private")
    asked = [link_of(NOBODY, theirs / "link", private), private, closed, folder_of(NOBODY, volume / "profile"), theirs]
    assert set(worker._to_mount(map(str, asked), NOBODY.reaching(str(volume)))) == {str(volume), str(theirs)}


def test_a_folders_name_adds_nothing_to_a_mount():
    path = '/data/a:",source=/other'
    (option,) = (each for each in containers.command("docker:i:/p", "n", NOBODY, {}, [path]) if "--mount" in each)
    assert next(csv.reader([option.partition("=")[2]])) == ["type=bind", f"source={path}", f"target={path}"]


def test_a_worker_cannot_set_the_hosts_variables():
    forged = partial(dict, verdict="healthy", ansible_facts={"statedb_restic_path": "/x"})
    module = mock.Mock(params={})
    options.answer(module, lambda _: worker.call(SYSTEM_PYTHON, NOBODY, {}, forged))
    module.exit_json.assert_called_once_with(changed=False, verdict="healthy")


def test_a_sidecar_that_is_a_link_makes_nobody_a_holder(top, theirs, running):
    (top / "log").touch()
    link_of(NOBODY, theirs / "state.db-wal", top / "log")
    with open(top / "log") as log:
        running(["sleep", "60"], stdin=log)
    assert not holders.scan(f"{theirs}/state.db").holders


@pytest.mark.parametrize("owner", [ROOT, NOBODY], ids=["root's folder", "the user's folder"])
def test_roots_deleted_file_is_saved_only_from_the_users_own_folder(top, theirs, running, owner):
    folder = folder_of(owner, top / "home")
    with open(folder / "state.db-wal", "w+") as wal:
        print("rows", file=wal, flush=True)
        running(["sleep", "60"], stdin=wal)
    os.unlink(wal.name)
    captures.keep(make(str(folder), NOBODY, Wanted()), str(theirs), "recover")
    assert [each.read_text() for each in theirs.glob("*/state.db-wal")] == (["rows\n"] if owner.uid else [])


def test_a_journal_has_root_start_only_what_root_stopped_for_that_home(top, theirs, monkeypatch):
    monkeypatch.setattr(container_units, "_NOTES", str(top / "notes"))
    status, store = unit(monkeypatch, "root", ["docker", "run"]), make(str(theirs), NOBODY, Wanted())
    record = {"units": [{"name": status.unit.name, "scope": "system"}], "containers": [{"name": "hermes"}]}

    def to_start():
        return service_discovery.recorded(store, Controls(), record).names

    container(monkeypatch, top)
    container_units.note(status, str(top))
    assert to_start() == []
    container(monkeypatch, theirs)
    container_units.note(status, str(theirs))
    assert to_start() == ["container hermes", "hermes.service"]


def test_roots_jobs_use_no_python_and_no_folder_that_the_user_can_swap(top, theirs):
    def require(python=SYSTEM_PYTHON, metrics=top):
        deploy._require_safe_for_root(str(python), f"{metrics}/statedb.prom", NOBODY)

    require(metrics=folder_of(NEIGHBOUR, top / "exporter"))
    with pytest.raises(StatedbError, match="ansible_python_interpreter"):
        require(python=link_of(NOBODY, theirs / "python3", SYSTEM_PYTHON))
    for metrics in (link_of(NOBODY, theirs / "link", top), folder_of(ROOT, theirs / "metrics")):
        with pytest.raises(StatedbError, match="statedb_metrics_dir"):
            require(metrics=metrics)


@pytest.mark.parametrize("target", ["roots", "roots/new", "neighbours"])
@pytest.mark.parametrize("rest", ["", "/deeper"])
def test_a_rebuild_follows_no_link_to_where_the_user_may_not_write(top, theirs, target, rest):
    folder_of(ROOT, top / "roots"), folder_of(NEIGHBOUR, top / "neighbours")
    wanted = Wanted("nobody", f"{link_of(NOBODY, theirs / '.hermes', top / target)}{rest}", SYSTEM_PYTHON)
    with pytest.raises(StatedbError, match="where nobody may not write"):
        targets.store_of(targets.find(wanted)[0].home, NOBODY, wanted)
    with pytest.raises(StatedbError, match="would be rebuilt as root"):
        targets.home_for(ROOT, wanted.home)


def test_a_rebuild_follows_a_link_to_the_users_other_disk(top, theirs):
    link_of(NOBODY, theirs / ".hermes", folder_of(NOBODY, top / "disk") / "hermes")
    home = targets.home_for(NOBODY._replace(home=str(theirs)), "~/.hermes")
    targets.make_home(home, NOBODY)
    assert (home, os.stat(home).st_uid) == (f"{top}/disk/hermes", NOBODY.uid)


@pytest.mark.parametrize("named_by", ["the copy", "a user unit", "a system unit", "the inventory"])
def test_root_makes_a_home_only_where_root_has_named_it(top, monkeypatch, named_by):
    home = f"{top}/service.d"
    if "unit" in named_by:
        unit(monkeypatch, "nobody", ["hermes"], NOBODY if named_by == "a user unit" else None, HERMES_HOME=home)
    store_of = partial(targets.store_of, home, NOBODY, Wanted(home=home if named_by == "the inventory" else None))
    if named_by in ("the copy", "a user unit"):
        with pytest.raises(StatedbError, match=f"statedb_hermes_home={home}"):
            store_of()
    else:
        targets.make_home(store_of().folder, NOBODY)
        assert os.stat(home).st_uid == NOBODY.uid


def test_an_empty_folder_that_docker_made_is_given_but_not_through_a_link(top, theirs):
    made, roots = folder_of(ROOT, theirs / "made"), folder_of(ROOT, top / "roots" / "empty")
    targets.make_home(str(made), NOBODY)
    with pytest.raises(OSError, match="A link is in the way"):
        targets.make_home(f"{link_of(NOBODY, theirs / 'swapped', roots.parent)}/empty", NOBODY)
    assert (made.stat().st_uid, roots.stat().st_uid) == (NOBODY.uid, 0)
