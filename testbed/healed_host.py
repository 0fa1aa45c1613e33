"""The steps of Molecule's healing scenario on a host. Run there as root, as `python -m testbed.healed_host STEP`."""

from __future__ import annotations

import fcntl
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testbed import host_state as state
from testbed import incident
from testbed.watched_host import FOLDER, REQUESTS, alerts, an_increment_is_taken, run, wait_for

LOAN = Path("/etc/sudoers.d/loan")
LANES = ("heal", "watch", "increment", "copies")


def furnish() -> None:
    run("systemd-run", "--unit=receiver", "/usr/bin/python3", Path(__file__).with_name("receiver.py"), 18099, REQUESTS)


def lend_sudo() -> None:
    """For a rollout alone. The healing has to do with what that grants."""
    LOAN.write_text("agent ALL=(ALL) NOPASSWD: ALL\n")


def has_only_its_units() -> None:
    units = state.Host().units
    assert _rights() == {f"/usr/bin/systemctl {verb} {unit}" for unit in units for verb in ("stop", "start")}


def has_no_rights() -> None:
    assert not _rights()


def has_no_heal_job() -> None:
    assert "heal" not in json.loads((FOLDER / "config.json").read_text())["every"]


def the_incident_is_healed() -> None:
    an_increment_is_taken()
    inode = state.identity("default")["inode"]
    with _jobs_paused(), _hermes_stopped():
        incident.damage(state.store("default"))
    wait_for(lambda: len(alerts()) >= 2, "the healing")
    assert [(each["event"], each["severity"]) for each in alerts()] == [("notice", "warning"), ("notice", "ok")], (
        alerts()
    )
    assert "Downtime: " in alerts()[1]["text"] and state.identity("default")["inode"] != inode
    assert all(state.starts(unit) == 3 for unit in state.Host().units)
    run(sys.executable, Path(__file__).with_name("host_checks.py"), "intact", "stores_a_turn")


def the_rest_goes_to_a_person() -> None:
    """A loss and a wipe each get a profile of their own. The default one has its second fault."""
    with _jobs_paused():
        for profile in ("lossy", "wiped"):
            state.home(profile).mkdir(parents=True)
            shutil.copy(state.original("default"), state.store(profile))
        incident.damage(state.store("lossy"), tables=["messages"], every_page=True)
        run("chown", "-R", "agent:", state.HOME / "profiles")
        run("runuser", "-u", "agent", "--", FOLDER / "statedb.pyz", "snapshot", state.home("wiped"))
        state.store("wiped").write_bytes(b"")
        with _hermes_stopped():
            incident.damage(state.store("default"), tables=["gateway_routing"], trigram_pages=0)
    reasons = {"default": "already tried", "lossy": "needs a person's decision", "wiped": "A wipe may be meant"}
    before = {profile: state.identity(profile) for profile in reasons}
    wait_for(lambda: all(words in _told(profile) for profile, words in reasons.items()), "an alert for each")
    assert {each["profile"] for each in alerts() if each["event"] == "alert"} == reasons.keys(), alerts()
    assert before == {profile: state.identity(profile) for profile in reasons}
    assert all(state.starts(unit) == 4 for unit in state.Host().units)
    assert len(list(state.incidents_of(state.HOME).glob("*/journal.json"))) == 1


def _told(profile: str) -> str:
    return " ".join(each["text"] for each in alerts() if each["profile"] == profile)


def _rights() -> set[str]:
    LOAN.unlink(missing_ok=True)
    listed = subprocess.run(["sudo", "--list", "-U", "agent"], capture_output=True, text=True).stdout
    return set(re.findall(r"^ +\(.*?\) (?:NOPASSWD: )?(.*)$", listed, re.MULTILINE))


@contextmanager
def _jobs_paused() -> Iterator[None]:
    """The test bed's own changes are not atomic, and no job must see one half made."""
    with ExitStack() as stack:
        for lane in LANES:
            fcntl.flock(stack.enter_context((FOLDER / f"{lane}.lock").open()), fcntl.LOCK_EX)
        yield


@contextmanager
def _hermes_stopped() -> Iterator[None]:
    host = state.Host()
    systemctl = ["systemctl", *(["--user", "--machine=agent@"] if host.scope == "user" else [])]
    run(*systemctl, "stop", *host.units)
    yield
    run(*systemctl, "start", *host.units)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
