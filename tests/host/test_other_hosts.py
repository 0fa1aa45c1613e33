"""Hosts that differ from the usual one: in their filesystem, their /proc, or their system."""

import errno
import json
import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles

from testbed import incident, judge
from testbed.hermes import REPO, hermes_python
from testbed.host_state import kept_for
from tests.support.holders import holding
from tests.support.snapshots import snapshot
from tests.support.stores import STATEDB, destroy, tree
from tests.support.users import NOBODY, SYSTEM_PYTHON, as_nobody, home_of_nobody

NOT_LINUX = """
import fcntl, os, platform, sys, time
for name in ("sendfile copy_file_range getxattr setxattr listxattr removexattr O_PATH O_TMPFILE posix_fadvise "
             "posix_fallocate sched_getaffinity fdatasync getresuid pipe2 memfd_create").split():
    vars(os).pop(name, None)
del time.CLOCK_BOOTTIME
platform.system = lambda: "Darwin"
def unknown(*_):
    raise OSError(22, "Invalid argument")
fcntl.fcntl = unknown
open(os.environ["LOADED"], "a").write("x")
"""


def with_proc(mount, *command, **options):
    """In mounts of its own."""
    script = f"{mount} && exec {shlex.join(map(str, command))}"
    return subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True, **options)


def test_a_filesystem_without_hard_links_is_refused_before_anything_is_stopped(host, monkeypatch):
    def link(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    host.damage_unseen()
    host.start()
    monkeypatch.setattr(os, "link", link)
    result = host.prepare()
    assert result["outcome"] == "refused" and "has no hard links" in result["msg"]
    assert not host.incidents and len(host.pids) == 1


@pytest.mark.slow
def test_a_swap_is_known_after_a_reboot_has_changed_the_number_of_the_device(host):
    host.damage_unseen()
    host.recover()
    for name, field, more in (("report", "new_file", {}), ("journal", "old_file", {"state": "start"})):
        path = host.incidents[0] / f"{name}.json"
        facts = json.loads(path.read_text())
        path.write_text(json.dumps({**facts, **more, field: [facts[field][0] + 1, facts[field][1]]}))
    result = host.prepare()
    assert result["outcome"] == "recovered" and "The new store is in place" in result["msg"]


@pytest.fixture
def btrfs():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        script = "truncate -s 120M disk && mkfs.btrfs -q disk && mkdir on && mount -o loop disk on"
        subprocess.run(script, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        yield Path(folder, "on")
        subprocess.run(["umount", "--lazy", f"{folder}/on"], check=True)


@pytest.mark.root
def test_holders_on_btrfs_without_root(btrfs, store):
    for words in (["create", "one"], ["create", "other"]):
        subprocess.run(["btrfs", "-q", "subvolume", *words], cwd=btrfs, check=True)
    ours, twin = (Path(shutil.copy(store, btrfs / name)) for name in ("one", "other"))
    subprocess.run(["chown", "-R", "nobody", ours.parent], check=True)
    assert ours.stat().st_ino == twin.stat().st_ino

    def holders():
        result = as_nobody(handles.check, path=str(ours))
        return result["verdict"], [each["pid"] for each in result["holders"]]

    with holding(twin):
        assert holders() == ("healthy", [])
    with holding(ours, python=SYSTEM_PYTHON, user=NOBODY.uid, group=NOBODY.gid) as own:
        assert holders() == ("healthy", [own.pid])
    with holding(ours) as roots:
        assert holders() == ("unknown", [roots.pid])
        assert not handles.check(str(ours))["advisories"]


@pytest.mark.root
def test_a_holder_that_hidepid_hides_is_unknown(store):
    code = (
        "import json, os; from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles; "
        f"import sys; os.setgroups([]); os.setgid({NOBODY.gid}); os.setuid({NOBODY.uid}); "
        "print(json.dumps(handles.check(sys.argv[1])))"
    )

    def check(path):
        return json.loads(with_proc("mount -t proc -o hidepid=2 proc /proc", sys.executable, "-c", code, path).stdout)

    with home_of_nobody(store) as theirs:
        assert "holders among them are unknown" in check(theirs)["not_checked"][0]
        with holding(theirs) as hidden:
            result = check(theirs)
    assert (result["verdict"], [each["pid"] for each in result["holders"]]) == ("unknown", [hidden.pid])


@pytest.mark.root
@pytest.mark.parametrize("command", ["probe", "fd-check"])
def test_without_proc_the_holders_are_unknown(store, command):
    done = with_proc("mount -t tmpfs none /proc", STATEDB, command, store, "--hermes-python", hermes_python())
    assert done.returncode == 3 and "the holders of the store are unknown" in done.stdout, done


@pytest.mark.root
def test_salvage_into_a_file_needs_nothing_of_linux(store, inline, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NOT_LINUX)
    incident.damage(store, tables=["sessions"], trigram_pages=3)
    output, variables = tmp_path / "new.db", {"PYTHONPATH": str(tmp_path), "LOADED": str(tmp_path / "loaded")}
    command = [STATEDB, "recover", "--source", store, "--source", inline.newest, "--output", output, "--find-copies"]
    variables.update(PATH=f"{hermes_python().parent}:{os.defpath}")
    done = with_proc("mount -t tmpfs none /proc", *command, env=variables, cwd=REPO)
    assert done.returncode == 0, done
    assert judge.read_rows(output)["messages"] == judge.read_rows(inline.newest)["messages"]
    assert not json.loads(Path(f"{output}.recovery.json").read_text())["not_checked"]
    assert len((tmp_path / "loaded").read_text()) > 2, "the workers, too, ran without Linux"


@pytest.mark.root
def test_a_default_acl_on_the_home_opens_none_of_our_files(host):
    def has_acl(path):
        return any(name.startswith("system.posix_acl") for name in os.listxattr(path))

    host.store.chmod(0o640)
    # user::rwx user:nobody:rwx group::rwx mask::rwx other::r-x
    entries = ((1, 7, -1), (2, 7, NOBODY.uid), (4, 7, -1), (16, 7, -1), (32, 5, -1))
    acl = b"\2\0\0\0" + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    for folder in (host.home, host.home.parent):
        os.setxattr(folder, "system.posix_acl_default", acl)
    snapshot(host.store)
    destroy(host.store, tree(host.store, "messages").leaves[:1])

    assert host.recover()["outcome"] == "recovered"

    ours = [path for path in kept_for(host.home).rglob("*") if path.parent.name != "replaced"]
    assert len(ours) > 6 and not [path for path in ours if has_acl(path) or path.stat().st_mode & 0o077]
    assert not has_acl(host.store) and host.store.stat().st_mode & 0o777 == 0o640
