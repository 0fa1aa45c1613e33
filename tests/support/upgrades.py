"""An install of real Hermes that can be upgraded. Its next release is this one with a migration added."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.upgrade import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.upgrade.settings import UpgradeSettings

from testbed.hermes import TESTBED, hermes_python
from tests.support.stores import column

_NEXT_RELEASE = """

_open = SessionDB.__init__


def _migrating(self, *given, **named):
    import os, sys
    _open(self, *given, **named)
    db, is_service = self._conn, sys.argv[0].endswith("writer.py")
    if not db.execute("SELECT 1 FROM state_meta WHERE key = 'has_tempers'").fetchone():
        db.execute("BEGIN")
        db.execute("ALTER TABLE messages ADD COLUMN temper TEXT")
        db.execute("INSERT INTO state_meta VALUES ('has_tempers', '1')")
        {migration}
        db.execute("COMMIT")
    if is_service:
        {as_a_service}


SessionDB.__init__ = _migrating
"""


def next_release(source, migration="pass", as_a_service="pass"):
    """Takes the text of hermes_state.py, and a line of Python for each of the two occasions."""
    later = re.sub(r"(?m)^SCHEMA_VERSION = \d+", r"\g<0> + 1", source)
    return later + _NEXT_RELEASE.format(migration=migration, as_a_service=as_a_service)


class Installed:
    """A venv of the host's own, in which a file can take the place of Hermes' hermes_state.py. Unless it `is_real`, it
    has a stand-in for Hermes, which starts ten times as fast."""

    def __init__(self, host, *, is_real=True):
        self.host, venv, base = (
            host,
            host.outside / "venv",
            (hermes_python() if is_real else Path(sys.executable)).resolve(),
        )
        if is_real:
            (packages,) = hermes_python().parents[1].glob("lib/python*/site-packages")
        else:
            packages = host.outside / "stand-in"
            packages.mkdir()
            shutil.copy(TESTBED / "plain_hermes.py", packages / "hermes_state.py")
        subprocess.run([base, "-m", "venv", "--without-pip", venv], check=True)
        (own,) = venv.glob("lib/python*/site-packages")
        (own / "hermes.pth").write_text(f"{packages}\n")
        self.python, self._newer = venv / "bin" / "python", own / "hermes_state.py"
        self._source = (packages / "hermes_state.py").read_text()
        host.start_command = host.start_command.replace(str(hermes_python()), str(self.python))
        self.downgrade = shlex.join(["rm", "-f", str(self._newer)])

    def command(self, **faults):
        """Returns the command that installs the next release."""
        release = Path(self.host.outside, f"release-{len(list(self.host.outside.glob('release-*')))}.py")
        release.write_text(next_release(self._source, **faults))
        return shlex.join(["cp", str(release), str(self._newer)])

    @property
    def state(self):
        """Whether the code is the newer, and whether the store has its column and its mark."""
        store = self.host.store
        columns, keys = (
            column(store, query)
            for query in ("SELECT name FROM pragma_table_info('messages')", "SELECT key FROM state_meta")
        )
        return self._newer.exists(), "temper" in columns, "has_tempers" in keys

    def arguments(self, command="", **options):
        controls = Controls((), self.host.stop_command, self.host.start_command)
        recovery = Settings(
            controls, settle_seconds=options.pop("settle_seconds", 0), start_timeout=options.pop("start_timeout", 60)
        )
        settings = UpgradeSettings(recovery, command, **{"downgrade_command": self.downgrade, **options})
        return discovery.store_at(str(self.host.home), Wanted(python=str(self.python))), settings

    def pin(self, command="", **options):
        return run.begin(*self.arguments(command, **options))

    def conclude(self, pinned, command="", **options):
        assert pinned["outcome"] == "ready", pinned["msg"]
        store, settings = self.arguments(command, **options)
        return run.conclude(store, pinned["incident"], settings)

    def upgrade(self, command="", **options):
        pinned = self.pin(command, **options)
        return self.conclude(pinned, command, **options) if pinned["outcome"] == "ready" else pinned


OLDER, NEWER = (False, False, False), (True, True, True)
