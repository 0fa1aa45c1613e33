"""The trials of an upgrade: one that works, one that fails and goes back, and going back later."""

from __future__ import annotations

from typing import Any

from tests.support.host import Host
from tests.support.own_files import USUAL, FilesHome
from tests.support.stores import column
from tests.support.upgrades import NEWER, OLDER, Installed

# How each ends, and on which release.
OPERATIONS = {
    "upgrade": (("recovered", "healthy"), NEWER),
    "upgrade-fails": (("rolled_back",), OLDER),
    "upgrade-back": (("recovered", "healthy"), OLDER),
}

# The operator's commands are not on trial.
_PLAINLY = "env -u LD_PRELOAD sh -c"
_SETTINGS = {name: USUAL[name] for name in ("config.yaml", "memories/MEMORY.md")}


class UpgradeTrial:
    def __init__(self, host: Host, operation: str) -> None:
        self.host, self.operation, self.hermes = host, operation, Installed(host, is_real=False)
        # The service of the bad release takes messages too, which must outlast it.
        fault = {"as_a_service": "db.execute('DELETE FROM messages WHERE id = 1')"} if "fails" in operation else {}
        migrates = f"{self.hermes.command(**fault)}; echo _config_version: 9 >> {host.home}/config.yaml"
        self.command, self.hermes.downgrade = (f"{_PLAINLY} '{each}'" for each in (migrates, self.hermes.downgrade))
        FilesHome(host.home, _SETTINGS)
        host.start()
        if operation == "upgrade-back":
            assert self.hermes.upgrade(self.command)["outcome"] == "recovered"

    def operate(self) -> dict[str, Any]:
        return dict(self.hermes.upgrade(self.command, go_back=self.operation == "upgrade-back"))

    def check_what_is_left(self, answer: dict[str, Any], fault: str) -> None:
        """Hermes is left stopped only by a run that says so."""
        if fault != "kill" and not any(each in answer.get("msg", "") for each in ("is stopped", "may be stopped")):
            self.host.wait_for_commits()
        if answer.get("outcome") == "rolled_back":
            assert self.hermes.state == OLDER, answer

    def check_a_second_run(self, original: set[str], messages: str) -> None:
        host, (outcomes, release), result = self.host, OPERATIONS[self.operation], self.operate()
        if self.operation == "upgrade" and result["outcome"] == "rolled_back":
            result = self.operate()  # that run has finished the way back, which the first had begun
        assert result["outcome"] in outcomes and self.hermes.state == release, result["summary"]
        host.wait_for_commits()
        host.assert_no_commit_lost()
        assert original <= set(column(host.store, messages)), "the history is not whole"
        assert sum(map(host._is_writer, host.pids)) == 1, "Hermes runs twice"
        assert release == NEWER or {name: (host.home / name).read_text() for name in _SETTINGS} == _SETTINGS
        host.assert_healthy()
