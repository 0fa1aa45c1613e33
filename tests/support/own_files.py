"""A home with Hermes' own files, and the operations that put them back."""

import os
import stat
import subprocess
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.files import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.files import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed.hermes import hermes_python
from tests.support.snapshots import store_at

MEMORY = "memories/MEMORY.md"
USUAL = {
    MEMORY: "The ladder is in the shed.\n",
    "config.yaml": "model: small\n",
    ".env": "TOKEN=secret-canary\n",
    "SOUL.md": "Speak like a gardener.\n",
    "skills/garden/prune/SKILL.md": "Cut above a bud.\n",
    "skills/garden/prune/cut.sh": "echo snip\n",
}


class FilesHome:
    def __init__(self, folder, files=USUAL):
        self.folder = Path(folder)
        self.put(files)

    @property
    def store(self):
        return store_at(self.folder / "state.db").files

    def __truediv__(self, name):
        return self.folder / name

    def put(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)
            (self / name).chmod(0o755 if name.endswith(".sh") else 0o600 if name == ".env" else 0o644)

    def save(self):
        """Returns the point's name."""
        take.increment(self.store)
        return points(self.store).newest().source

    def restore(self, point, *names, do=run.carry_out):
        return do(self.store, Settings(operation="restore", restore_from=point, files=names))

    def roll_back(self, *names):
        return run.carry_out(self.store, Settings(operation="rollback", files=names))

    def recover(self):
        return run.carry_out(self.store, Settings())

    def tree(self):
        return tree(self.folder)


def tree(top):
    """All but the session store and our own folders, with modes and contents."""

    def facts(path):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return stat.filemode(path.lstat().st_mode), content

    found = {str(each.relative_to(top)): each for each in top.rglob("*")}
    ours = ("state.db", "state-db-", ".statedb-scratch-")
    return {name: facts(each) for name, each in found.items() if not name.startswith(ours)}


def said(result):
    return "\n".join(result["summary"])


def in_hermes(home, code, **variables):
    """Returns the last line that the code prints."""
    environment = {**os.environ, "HERMES_HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true", **variables}
    done = subprocess.run([hermes_python(), "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip().rpartition("\n")[2]
