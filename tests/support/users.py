"""Work as a user other than root, with a Python that any user can run."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import worker

SYSTEM_PYTHON = "/usr/bin/python3"
NOBODY = accounts.by_name("nobody")
NEIGHBOUR = accounts.by_name("daemon")


@contextmanager
def open_folder():
    """Root's, and outside pytest's folders, which only their owner can enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def folder_of(account, path, mode=0o755):
    path.mkdir(parents=True)
    path.chmod(mode)
    os.chown(path, account.uid, account.gid)
    return path


def link_of(account, path, target):
    path.symlink_to(target)
    os.lchown(path, account.uid, account.gid)
    return path


@contextmanager
def home_of_nobody(store):
    """Outside pytest's folders, which only their owner can enter."""
    with tempfile.TemporaryDirectory() as home:
        copy = Path(shutil.copy(store, Path(home) / "state.db"))
        for path in (home, copy):
            os.chown(path, NOBODY.uid, NOBODY.gid)
        yield copy


def as_nobody(function, **arguments):
    return worker.call(SYSTEM_PYTHON, NOBODY, {}, partial(function, **arguments))
