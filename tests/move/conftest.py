import os
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import containers

from testbed.hermes import hermes_python
from tests.hermes.test_fence import crontab  # noqa: F401
from tests.support.host import Host

SECRET = "s3cr3t-key-of-the-provider"


@pytest.fixture(autouse=True)
def searches(monkeypatch):
    """A module call begins without them, and a move changes them."""
    monkeypatch.setattr(containers, "searches", containers.Searches())


@pytest.fixture
def old(host):
    """A home in use, with a secret, a script and a link."""
    for name, text in {
        ".env": f"KEY={SECRET}\n",
        "scripts/run.sh": "true\n",
        "memories/MEMORY.md": "marmalade",
    }.items():
        (host.home / name).parent.mkdir(exist_ok=True)
        (host.home / name).write_text(text)
    (host.home / ".env").chmod(0o600)
    (host.home / "scripts/run.sh").chmod(0o750)
    os.symlink("run.sh", host.home / "scripts/again.sh")
    host.start_plainly()
    return host


@pytest.fixture
def new(tmp_path):
    (tmp_path / "other").mkdir()
    with Host(tmp_path / "other" / "arrived") as host:
        # A writer without Hermes starts ten times as fast.
        host.start_command = host.start_command.replace(str(hermes_python()), sys.executable)
        yield host
