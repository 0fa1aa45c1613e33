"""A home with copies off the host, driven as the modules drive the engine."""

import json
import os
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import Place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import backup, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, restic
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import plan, steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.origin import LostHost
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access

from testbed import storage
from testbed.hermes import hermes_python
from testbed.host_state import snapshots_of
from tests.support import quick_key

PASSWORD = "s3cr3t pass'word$"
FOLDER, APPEND_ONLY, S3 = STORAGES = ("folder", "append-only", "s3")


class Offsite:
    def __init__(self, home, repository=None, **more):
        self.home, self.folder = home, home.with_name("repository")
        self.variable = {"repository": repository or str(self.folder), "password": PASSWORD, **more}

    @property
    def settings(self):
        return restic.ResticSettings.parse({**self.variable, "host": "one"})

    @property
    def place(self):
        return Place(self.settings, accounts.current())

    def make_repository(self, folder=None):
        """With a quick key, where this address or a server of `folder` has it."""
        quick_key.make_repository((folder or self.folder) / self.place.name, self.place.settings.password)
        return self

    def give_to(self, jobs):
        """As a rollout does, but for so long a time between two copies of the files that no test meets the second."""
        jobs.config.offsite = self.settings.of_repository(self.place.name).as_stored()
        jobs.config.every["offsite"], jobs.config.offsite_home_every, jobs.config.offsite_max_age = 300, 10**9, 3600
        jobs.save()
        return jobs

    def store(self, profile=""):
        given = {"path": str(self.home / profile), "hermes_python": str(hermes_python())}
        return options.store(
            {**given, "offsite": json.dumps({**self.variable, "host": "one"})}, offsite_access.with_held_keys
        )

    def back_up(self, *excluded, complete=True, watched=(), keep=None):
        result = backup.now(self.store(), excluded, watched, keep, dry_run=False)
        assert bool(result.get("failed")) != complete, result
        return result

    def lose_the_home(self):
        """Returns where it went, for comparisons."""
        shutil.rmtree(self.home.with_name(".statedb"), ignore_errors=True)  # as with a lost host
        return self.home.rename(self.home.with_name("lost"))

    def lose_the_copies(self):
        shutil.rmtree(snapshots_of(self.home))

    def request(self, at=None, origin=None, confirm=()):
        wanted = Wanted(accounts.current().name, str(self.home), str(hermes_python()))
        return plan.RebuildRequest(wanted, Controls(), self.settings, LostHost.parse(origin, "one"), at, confirm)

    def plan(self, **options):
        return plan.survey(self.request(**options))

    def rebuild(self, upto=steps.START, **options):
        """Returns what the operator reads."""
        planned = self.plan(**options)
        assert not planned["problem"], planned["problem"]
        (home,) = planned["homes"]
        lines = home["summary"]
        for step in steps.ALL[1 : steps.ALL.index(upto) + 1]:
            lines += steps.take(step, self.request(**options), Settings(), home["copy_id"])["summary"]
        return "\n".join(lines)

    def restic(self, *words):
        secrets = {"RESTIC_REPOSITORY": self.place.settings.repository, "RESTIC_PASSWORD": self.place.settings.password}
        secrets.update(self.variable.get("env", {}))
        command = ["restic", "--no-cache", *map(str, words)]
        return subprocess.run(command, env={**os.environ, **secrets}, capture_output=True, errors="replace")


@contextmanager
def stored_on(kind, home, program):
    offsite = Offsite(home)
    quick = quick_key.wrap(program, home.with_name("bin"), offsite.folder)
    offsite.variable.update(restic_path=str(quick), env=dict(storage.S3_KEYS) if kind == S3 else {})
    with ExitStack() as stack:
        if kind != FOLDER:
            server = storage.s3(offsite.folder) if kind == S3 else storage.rest(offsite.folder, append_only=True)
            offsite.variable["repository"] = stack.enter_context(server)
        yield offsite


def put(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


def make_database(path, cards=50):
    """Returns an open connection, with rows that only the WAL has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE cards (id INTEGER PRIMARY KEY, text)")
    db.executemany("INSERT INTO cards (text) VALUES (?)", [(f"card {each} " * 30,) for each in range(cards)])
    return closing(db)


def files_in(home):
    """Every file and link but the stores and our own, with its content and mode."""
    found = {}
    for path in home.rglob("*"):
        name, mode = path.relative_to(home), path.lstat().st_mode
        if not (stat.S_ISDIR(mode) or re.match(r"(profiles/\w+/)?state", str(name))):
            found[str(name)] = (os.readlink(path) if path.is_symlink() else path.read_bytes(), mode)
    return found


if __name__ == "__main__":
    # For Molecule: the repository of a host's user, in a server's folder.
    folder, host, user, password = sys.argv[1:]
    there = Place(
        restic.ResticSettings.parse({"repository": folder, "password": password, "host": host}),
        accounts.current(),
        user,
    )
    quick_key.make_repository(Path(there.settings.repository), there.settings.password)
