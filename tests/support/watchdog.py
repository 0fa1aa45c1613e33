"""The jobs of one home, run in this process, with a webhook on loopback."""

import json
import os
import time
from functools import partial
from types import SimpleNamespace
from unittest import mock

from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config, runner
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy.settings import parse
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import healing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.state_file import Memory

from testbed.hermes import hermes_python
from testbed.host_state import snapshots_of


def log_line(text, level="WARNING", logger="run_agent", at=None):
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(at))},123 {level} [a_1] {logger}: {text}\n"


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)


class Watchdog:
    """`config` has the fields of config.json, for a test to change."""

    def __init__(self, home, receiver, **settings):
        self.home, self.receiver = home, receiver
        self.snapshots = snapshots_of(home)
        self.folder = home.with_name(f"{home.name}-jobs")
        self.folder.mkdir(exist_ok=True)
        self.memory = Memory(str(self.folder))
        self._seen = 0
        self._settings = {"alerts": [{"type": "webhook", "url": receiver.url + "/hook"}], "disk_reserve": "1MB"}
        self.configure(**settings)

    def configure(self, **settings):
        self._settings.update(settings)
        facts = {"home": str(self.home), "user": "agent", "host": "one", "folder": str(self.folder)}
        self.config = SimpleNamespace(**parse(self._settings, hermes_python=str(hermes_python()), **facts).as_stored())
        self.config.quiet_period = 0

    @property
    def loaded(self):
        return config.of({**vars(self.config), "folder": str(self.folder)})

    def save(self):
        path = self.folder / "config.json"
        path.write_text(json.dumps(vars(self.config)))
        return path

    def run(self, *jobs, due=False):
        """The alerts that this run delivered."""
        self.remarks = runner.run(self.loaded, jobs or config.JOBS, only_due=due)
        new, self._seen = self.receiver.accepted[self._seen :], len(self.receiver.accepted)
        return new

    def events(self, *jobs, due=False):
        return [(alert["event"], alert["topic"]) for alert in self.run(*jobs, due=due)]

    def log(self, text, **options):
        append(self.home / "logs" / "errors.log", log_line(text, **options))

    def job(self, name, profile="default", database=None):
        notes = self.memory.read()["profiles"][profile]
        return (notes["others"][database] if database else notes)["jobs"].get(name, {})

    def age(self, seconds, *jobs):
        """As if these jobs had last run so much earlier, on a host that has been up for long."""
        with self.memory.edit() as state:
            state.update(awake_since=1, last_tick=time.time())
            for notes in (
                each for own in state["profiles"].values() for each in (own, *own.get("others", {}).values())
            ):
                notes["first_seen"] = 1
                for record in (notes["jobs"].get(job, {}) for job in jobs or notes["jobs"]):
                    record.update({name: record[name] - seconds for name in record.keys() & _TIMES})

    def replace_store(self, content):
        (self.home / "new").write_bytes(content)
        os.replace(self.home / "new", self.home / "state.db")


_TIMES = {"started", "finished", "succeeded"}


class Healer(Watchdog):
    """Jobs that heal the store of a Host, with its commands."""

    def __init__(self, host, receiver, **settings):
        self.host = host
        super().__init__(host.home, receiver, **{"heal": "lossless", **settings})

    def configure(self, **settings):
        super().configure(**settings)
        self.config.stop_command, self.config.start_command = self.host.stop_command, self.host.start_command

    def run(self, *jobs, due=False):
        with mock.patch.object(healing, "Settings", partial(Settings, settle_seconds=0.5)):
            return super().run(*jobs, due=due)

    def tick(self):
        """The jobs that run every minute. Gives the headlines of their alerts."""
        self.alerts = self.run("watch", "increment", "heal")
        return [alert["headline"] for alert in self.alerts]
