"""Who decides where a path leads, and what a program of another user's gets from root."""

import os
import pty
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, mounts, routes

from tests.support.users import NOBODY, folder_of, link_of, open_folder

pytestmark = pytest.mark.root

ROOT = accounts.by_uid(0)


@pytest.fixture
def top():
    with open_folder() as folder:
        (folder_of(ROOT, folder / "roots") / "file").touch(0o644)
        folder_of(NOBODY, folder / "users")
        yield folder


def test_roots_own_files_links_and_missing_names_are_roots_alone(top):
    link_of(ROOT, top / "link", "roots/../roots")
    assert all(accounts.is_roots_alone(f"{top}/{name}") for name in ("roots/file", "link/file", "link/new/deep"))


@pytest.mark.parametrize("mode", [0o775, 0o757])
@pytest.mark.parametrize("name", ["roots", "roots/file", "roots/new"])
def test_a_folder_that_others_can_write_is_not(top, mode, name):
    os.chown(top / "roots", 0, NOBODY.gid)
    (top / "roots").chmod(mode)
    assert not accounts.is_roots_alone(f"{top}/{name}")


def test_nor_a_file_that_a_group_but_roots_own_can_write(top):
    (top / "roots" / "file").chmod(0o664)
    assert accounts.is_roots_alone(f"{top}/roots/file")
    os.chown(top / "roots" / "file", 0, NOBODY.gid)
    assert not accounts.is_roots_alone(f"{top}/roots/file")


def test_a_sticky_folder_protects_only_what_is_there(top):
    (top / "roots").chmod(0o1777)
    assert accounts.is_roots_alone(f"{top}/roots/file") and not accounts.is_roots_alone(f"{top}/roots/new")


def test_a_users_link_in_the_middle_of_a_chain_counts(top):
    middle = link_of(NOBODY, top / "users" / "middle", "../roots")
    link_of(ROOT, top / "first", middle)
    assert routes.to(f"{top}/first/file") == (f"{top}/roots/file", {NOBODY.uid}, [(str(middle), NOBODY.uid)])
    assert not accounts.is_roots_alone(f"{top}/users/../roots/file")


def test_a_loop_of_links_ends(top):
    link_of(NOBODY, top / "users" / "loop", "loop")
    assert not accounts.is_roots_alone(f"{top}/users/loop/file")


def test_root_mounts_no_folder_that_has_become_a_link(top):
    closed = folder_of(ROOT, top / "closed", 0o700)
    link = link_of(NOBODY, closed / "home", top / "roots")
    with pytest.raises(OSError, match="A link is in the way"), mounts.through([mounts.Passage(str(closed), str(link))]):
        pass


def test_a_program_that_is_started_while_acting_cannot_become_root_again():
    with NOBODY.acting():
        status = subprocess.check_output(["cat", "/proc/self/status"], text=True, **NOBODY.spawn_options())
    assert "Uid:" + f"\t{NOBODY.uid}" * 4 in status and "Gid:" + f"\t{NOBODY.gid}" * 4 in status


def test_a_users_program_does_not_get_roots_terminal():
    code = (
        f"import os, subprocess, sys; from {accounts.__package__} import accounts; os.open(sys.argv[1], os.O_RDWR)\n"
        "for name in ('root', 'nobody'):\n"
        "    print(subprocess.call(['sh', '-c', 'true </dev/tty'], **accounts.by_name(name).spawn_options()) == 0)"
    )
    ends = pty.openpty()
    command = [sys.executable, "-c", code, os.ttyname(ends[1])]
    done = subprocess.run(command, start_new_session=True, capture_output=True, text=True)
    for fd in ends:
        os.close(fd)
    assert done.stdout.split() == ["True", "False"], done.stderr
