import fcntl
import json
import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import settings

from testbed import history, incident, shared_builds
from testbed.receiver import Receiver
from tests.support import conversations
from tests.support.host import Host
from tests.support.watchdog import Watchdog

settings.register_profile("ci", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("long", deadline=None, max_examples=1500)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "ci"))


# These run whole recoveries, playbooks or gateways.
SLOW = ("tests/crash/", "tests/recovery/", "tests/installs/", "tests/backups/offsite/", "tests/playbooks/")


def pytest_configure(config):
    run = ExitStack()
    run.enter_context(shared_builds.for_this_run())
    config.add_cleanup(run.close)


@pytest.fixture(scope="session", autouse=True)
def no_backups_are_left_on_this_machine(tmp_path_factory):
    """As root, a test whose user cannot write beside its home gets a folder in /var/lib/statedb."""
    yield
    for record in Path("/var/lib/statedb").glob("*/*/profile.json"):
        with suppress(OSError):
            if Path(json.loads(record.read_text())["paths"][0]).is_relative_to(tmp_path_factory.getbasetemp()):
                shutil.rmtree(record.parents[1])


@pytest.fixture(autouse=True)
def _usual_umask():
    """A job that an earlier test ran in this process has set its own."""
    os.umask(0o022)


def pytest_itemcollected(item):
    if "small_disk" in item.fixturenames:
        item.add_marker("root")
    if item.nodeid.startswith(SLOW):
        item.add_marker("slow")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with long tests go first, so that no worker is left alone with one at the end."""
    long = {item.path for item in items if item.get_closest_marker("slow") or item.get_closest_marker("root")}
    items.sort(key=lambda item: item.path not in long)


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """A folder that `build` fills once for all of pytest's workers. Tests only read it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def get(name, build):
        folder = shared / name
        with open(shared / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "built").exists():
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                (folder / "built").touch()
        return folder

    return get


@pytest.fixture(scope="session")
def history_of(built_once):
    def get(name, **options):
        options = options or history.LAYOUTS[name]
        return history.History(built_once(f"history-{name}", lambda folder: history.build(folder, **options)))

    return get


@pytest.fixture(scope="session")
def inline(history_of):
    return history_of("inline")


@pytest.fixture(scope="session", params=history.LAYOUTS)
def either(request, history_of):
    return history_of(request.param)


@pytest.fixture
def chats(built_once, tmp_path):
    """A small, closed store in a home of its own. Conversations old-0 to old-19 have 20 messages each, from today."""
    (tmp_path / "home").mkdir()
    return shutil.copy(built_once("chats", conversations.build) / "state.db", tmp_path / "home" / "state.db")


@pytest.fixture(scope="session")
def incident_home(built_once):
    return built_once("incident", incident.build)


@pytest.fixture
def store(inline, tmp_path):
    """A healthy, closed store in a home of its own."""
    (tmp_path / "home").mkdir()
    return shutil.copy(inline.newest, tmp_path / "home" / "state.db")


@pytest.fixture
def host(store):
    with Host(store.parent) as host:
        yield host


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def watchdog(store, receiver):
    """Jobs that have had their first look at the store."""
    watchdog = Watchdog(store.parent, receiver)
    watchdog.run("watch")
    return watchdog


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "small"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "small", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
