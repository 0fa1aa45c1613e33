"""Root and restic, where the Hermes user or a server's user owns something."""

import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import maintenance
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, restic_errors

from testbed import storage
from tests.support.offsite import Offsite

pytestmark = pytest.mark.root

OTHER = pwd.getpwnam("nobody")


@pytest.fixture
def theirs():
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        (folder := Path(top, "theirs")).mkdir()
        os.chown(folder, OTHER.pw_uid, OTHER.pw_gid)
        yield folder


def test_root_never_runs_a_restic_that_another_user_can_change(theirs, tmp_path, monkeypatch):
    program, log = theirs / "restic", theirs / "uids"
    program.write_text(f'#!/bin/sh\nid -u >>{log}\nexec {storage.OLD_RESTIC} "$@"\n')
    program.chmod(0o755)
    offsite = Offsite(tmp_path / "home", str(theirs / "repository"))

    monkeypatch.setenv("PATH", f"{theirs}:{os.environ['PATH']}")
    with pytest.raises(restic_errors.Missing):
        offsite.place.copies()
    offsite.variable["restic_path"] = str(program)
    with pytest.raises(StatedbError, match="Root does not run"):
        offsite.place.copies()
    with pytest.raises(restic_errors.Missing):
        offsite.request().place_for(accounts.by_uid(OTHER.pw_uid), is_guess=True).copies()

    assert set(log.read_text().split()) == {str(OTHER.pw_uid)}


def test_maintenance_leaves_every_file_to_the_server_or_refuses(theirs, chats, tmp_path, in_process):
    as_other = {"user": OTHER.pw_uid, "group": OTHER.pw_gid, "extra_groups": [], "cwd": "/", "env": {"HOME": "/"}}
    # This is what the ssh of a login as root comes to.
    (tmp_path / "ssh").write_text("#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n")
    (tmp_path / "ssh").chmod(0o755)
    over_sftp = Offsite(chats.parent, f"sftp:root@localhost:{theirs}")
    over_sftp.variable["env"] = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    over_sftp.make_repository(theirs)
    subprocess.run(["chown", "-R", f"{OTHER.pw_uid}:{OTHER.pw_gid}", theirs], check=True)
    subprocess.run(["chmod", "-R", "go=", *theirs.iterdir()], check=True)
    with storage.rest(theirs, append_only=True, **as_other) as address:
        offsite = Offsite(chats.parent, address)
        offsite.back_up()
        offsite.back_up()

        with pytest.raises(restic_errors.Denied, match=r"belong to the user (nobody|65534), .* Nothing was removed"):
            maintenance.run(over_sftp.place, 0, dry_run=False)
        assert maintenance.run(Offsite(chats.parent, str(theirs)).place, 0, dry_run=False)["removed"]

        assert {each.stat().st_uid for each in theirs.rglob("*")} == {OTHER.pw_uid}
        assert offsite.place.run("check").status == 0
    subprocess.run(["chown", "-R", "0", theirs], check=True)
    assert maintenance.run(over_sftp.place, 0, dry_run=False)["summary"][0].startswith("removed 0 ")
