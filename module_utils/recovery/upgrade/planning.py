"""What a run would do, and every refusal that can be known before Hermes is stopped. Nothing here changes the home."""

from __future__ import annotations

import dataclasses
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ... import dates
from ...errors import Busy, NoSpace, StatedbError
from ...findings import HEALTHY, UNKNOWN
from ...hermes import fence, homes, service_discovery, services
from ...hermes.services import Services, is_in_use
from ...hermes.store import Store
from ...host import disk, holders
from ...next_step import step
from .. import locking, plan
from ..cutover import run
from ..journal import Journal
from ..operations.request import DOWNGRADE, UPGRADE, NothingToDo
from ..outcome import RECOVERED
from ..settings import Settings
from . import home, install, pins, putting_back
from .install import Install
from .settings import UpgradeSettings

_SAME_ROLLOUT = 20 * 3600  # less than a day, so that a nightly upgrade runs each night


class UpgradePlan(NamedTuple):
    operation: str
    databases: list[Store]
    running: Services
    hermes: Install | None  # None only if an upgrade has failed and left none
    takes_up: Journal | None  # the upgrade that is undone, or that has failed and is tried again
    verdict: str


def make(root: Store, settings: UpgradeSettings) -> UpgradePlan:
    with root.account.acting():
        if homes.hides_profiles(root.folder):
            raise StatedbError(
                f"The profiles in {root.folder} cannot be listed. Correct that.", code="permission_denied"
            )
    if refusal := fence.refusal(root):
        raise refusal
    databases, standing = home.databases(root, settings.ignored), home.standing(root)
    if not any(each.has_sessions for each in databases):
        raise StatedbError(f"No profile of {root.folder} has had a store. Name a Hermes home.", code="no_home")
    if settings.go_back and not standing:
        raise NothingToDo("No upgrade of this home is left to take back.")
    facts = standing.data["upgrade"] if standing else None
    has_failed = bool(facts and facts["has_failed"])
    is_stranded = bool(facts and facts.get("is_left_stopped")) and not any(map(is_in_use, databases))
    if is_stranded and not (has_failed or settings.go_back):
        again = step("Run {upgrade} first, or start Hermes by hand.", go_back=True)
        raise StatedbError("Going back has failed, and has left Hermes stopped.", again, code="upgrade_unfinished")
    takes_up = standing if settings.go_back or is_stranded else None
    own = dataclasses.replace(settings.recovery, operation=DOWNGRADE if settings.go_back else UPGRADE)
    # What a failed upgrade has left is in any state, and is not believed.
    is_believed = not (takes_up and (has_failed or is_stranded))
    hermes = _hermes(root) if is_believed else None
    for each in databases if is_believed else ():
        _require_health(each, own)
    if hermes and not (settings.go_back or settings.upgrade_again or has_failed):
        _leave_alone_if_done(root, hermes, settings)
    running = services.merged(require_stoppable(databases, own))
    if takes_up and is_stranded:
        plan.require_startable(root, own, [takes_up.data.get("services", {})])
        running = service_discovery.recorded(root, own.controls, takes_up.data.get("services", {}))
    for process, other in install.other_users(root, hermes.python)[:1] if hermes else ():
        cause = f"pid {process.pid} serves {other} from the same install, whose code would change under it."
        raise StatedbError(f"{cause} Pin a snapshot of that home, stop it, and run this again.", code="shared_install")
    if facts and takes_up:
        _require_the_pin(databases, facts["pin"], own, is_believed=is_believed)
    else:
        _require_room(databases)
    return UpgradePlan(own.operation, databases, running, hermes, takes_up, HEALTHY if is_believed else UNKNOWN)


def require_no_other_run(root: Store) -> None:
    for each in filter(locking.is_taken, home.profiles(root)):
        cause = f"Another run is at work on {each.folder} ({locking.owner(each)})."
        raise Busy(f"{cause} Wait for it, then run this again.", code="other_run")


def require_stoppable(databases: Sequence[Store], settings: Settings) -> list[Services]:
    """Called again just before the stop. Returns the services of each."""
    each_running = [run.services_of(each, settings) for each in databases]
    for running in each_running:
        scan = holders.scan(running.store.path)
        for refusal in plan.stop_refusals(running, scan, settings)[:1]:
            raise refusal
        if scan.stale:
            cause = f"{scan.stale[0]} holds deleted files."
            raise StatedbError(cause, step("Run {recover} first."), code="recover_first")
    return each_running


def _hermes(root: Store) -> Install:
    if found := install.present(root):
        return found
    require_stoppable([root], Settings())  # only root can look into a container
    raise StatedbError(
        "Hermes' interpreter was not found, so nothing could show that the new Hermes works.",
        step("Set {hermes_python}."),
        code="no_interpreter",
    )


def _leave_alone_if_done(root: Store, hermes: Install, settings: UpgradeSettings) -> None:
    """A run is repeated after a halt or a kill. But a command such as `hermes update` also serves the next release."""
    version = hermes.release["version"]
    names_it = re.search(rf"=={re.escape(version)}(?![\w.*+!-])", settings.upgrade_command)
    for each in reversed(home.leads(root)):
        facts = each.data["upgrade"]
        is_the_same = (facts.get("command_sha256"), facts.get("after")) == (settings.checksum, hermes.release)
        if not is_the_same or each.data.get("outcome") != RECOVERED:
            continue
        is_recent = 0 <= time.time() - each.ended_at < _SAME_ROLLOUT
        if (facts.get("stands") and (names_it or is_recent)) or (facts.get("is_unchanged") and names_it):
            cause = f"This command ran here at {dates.text_of(each.ended_at)}, and Hermes {version} was verified."
            raise NothingToDo(cause, step("To repeat it, add {options}.", upgrade_again=True))


def _require_health(store: Store, settings: Settings) -> None:
    if any(each.interrupted for each in Journal.all(store)):
        raise StatedbError("An operation was interrupted.", step("Run {recover} first."), code="recover_first")
    planned = plan.make(store, settings)
    if reason := planned["reason"]:
        raise StatedbError(" ".join(planned["refusals"]), code=reason["code"] or "recover_first")
    if planned["verdict"] not in (HEALTHY, *settings.kind.tolerates):
        cause = f"{store.path} is not healthy: {planned['findings'][0]['message'].rstrip('.')}."
        raise StatedbError(cause, step("Run {recover} first."), code="recover_first")


def _require_the_pin(databases: Sequence[Store], label: str, settings: Settings, *, is_believed: bool) -> None:
    pinned = [each for each in databases if pins.has(each, label)]
    if not any(each.has_sessions for each in pinned):
        raise StatedbError(
            f"The point {label} has been removed, so the old layout of the store is not known.",
            step("{catalog} lists the copies that are left."),
            code="no_copy",
        )
    for each in pinned if is_believed else ():
        putting_back.rehearse(each, label, settings)


def _require_room(databases: Sequence[Store]) -> None:
    needs, folders = Counter[int](), dict[int, str]()
    with databases[0].account.acting():
        for each in databases:
            size, kept_in = disk.database_size(each.path), disk.nearest(each.work_dir or each.incident_folders[0])
            # The databases are put back in turn, but each keeps its files.
            wanted = [*disk.recovery_needs(each.path, each.work_dir).items(), (kept_in, size)]
            for folder, count in (*wanted, (disk.nearest(each.snapshots), size)):
                device = os.stat(disk.nearest(folder)).st_dev
                needs[device] += count
                folders.setdefault(device, disk.nearest(folder))
        try:
            for device, count in needs.items():
                disk.require(folders[device], count, "an upgrade and its way back")
        except NoSpace as error:
            elsewhere = step("A folder on another disk can take most of it: set {work_dir}.")
            raise NoSpace(error.cause, *error.steps, elsewhere) from None
